"""Between a model's output and the data as a user knows them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gensweep.data.columns import Column, modelled, to_frame, to_rows
from gensweep.data.dataset import Dataset
from gensweep.data.scaling import SCALINGS, Pixels, Scaling


@dataclass(frozen=True, eq=False)
class Units:
    """All that a run keeps of its data. Nothing outside `data/` needs to know what a column is."""

    scaling: Scaling
    columns: Sequence[Column] = ()
    image: Sequence[int] | None = None

    @classmethod
    def fit(cls, dataset: Dataset, scaling: str) -> "Units":
        return cls(SCALINGS[scaling].fit(dataset.train, modelled(dataset.columns)), dataset.columns, dataset.image)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description that is JSON, and arrays."""
        scaling = next(name for name, kind in SCALINGS.items() if kind is type(self.scaling))
        description = {"scaling": scaling, "columns": [asdict(column) for column in self.columns], "image": self.image}
        return description, self.scaling.state

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Units":
        """The inverse of `stored`."""
        columns = [Column(**column) for column in description["columns"]]
        return cls(SCALINGS[description["scaling"]](**arrays), columns, description["image"])

    def decode(self, z: np.ndarray) -> np.ndarray:
        """Undo the scaling, then keep to each column's bounds and precision. What is not finite becomes NaN."""
        rows = self.scaling.inverse(np.where(np.isfinite(z), z, np.nan).astype(float))
        if self.image:
            return np.rint((rows.clip(-1, 1) + 1) / Pixels.STEP) * Pixels.STEP - 1
        for place, column in enumerate(modelled(self.columns)):
            rows[:, place] = column.snap(rows[:, place])
        return rows

    def present(self, rows: np.ndarray) -> Any:
        """Rows of a split as a user knows them: a DataFrame for a table, else as they are."""
        return to_frame(rows, self.columns) if self.columns else rows

    def rows_of(self, data: Any) -> np.ndarray:
        """The inverse of `present`."""
        if self.columns and hasattr(data, "columns"):
            return to_rows(data, self.columns)
        rows = np.asarray(data, dtype=float)
        if rows.ndim == 2 and len(modelled(self.columns)) < len(self.columns) == rows.shape[1]:
            return rows[:, [column.kind != "constant" for column in self.columns]]
        return rows
