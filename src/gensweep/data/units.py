"""Between a model's output and the data as a user knows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.data.scaling import SCALINGS, Pixels, Scaling
from gensweep.errors import InputError, require

if TYPE_CHECKING:
    from gensweep.data.schema import Schema


def _schema(description: Mapping[str, Any]) -> Schema | None:
    if not (description.get("schema") or description.get("columns")):
        return None
    from gensweep.data.schema import Schema  # It brings in pandas, which other runs should not wait for.

    return (
        Schema.restore(description["schema"]) if "schema" in description else Schema.of_format1(description["columns"])
    )


@dataclass(frozen=True, eq=False)
class Units:
    """All that a run keeps of its data. Nothing outside `data/` needs to know what a column is."""

    scaling: Scaling
    schema: Schema | None = None
    image: Sequence[int] | None = None
    labels: Mapping[str, float] | None = None
    """Each class's share of the training rows, by name."""

    @classmethod
    def fit(cls, dataset: Dataset, scaling: str) -> Units:
        return cls(
            SCALINGS[scaling].fit(dataset.train, dataset.axes),
            dataset.schema,
            dataset.image,
            dataset.labels.shares() if dataset.labels else None,
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A description that is JSON, and arrays."""
        scaling = next(name for name, kind in SCALINGS.items() if kind is type(self.scaling))
        schema = self.schema and self.schema.stored()
        return {"scaling": scaling, "schema": schema, "image": self.image, "labels": self.labels}, self.scaling.state

    @classmethod
    def restore(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Units:
        """The inverse of `stored`."""
        return cls(
            SCALINGS[description["scaling"]](**arrays),
            _schema(description),
            description["image"],
            description.get("labels"),
        )

    def decode(self, z: np.ndarray) -> np.ndarray:
        """Undo the scaling, then keep to each column's bounds and precision, and to the rules.

        What is not finite becomes NaN.
        """
        rows = self.scaling.inverse(np.where(np.isfinite(z), z, np.nan).astype(float))
        if self.image:
            return np.rint((rows.clip(-1, 1) + 1) / Pixels.STEP) * Pixels.STEP - 1
        return self.schema.repair(self.schema.snap(rows)) if self.schema and np.isfinite(rows).all() else rows

    def class_of(self, label: Any) -> int:
        """The place of a label, given by its name in any letter case or, if no name is a number, by its place."""
        shares = self.labels or {}
        known = {name.casefold(): place for place, name in enumerate(shares)} | {
            name: k for k, name in enumerate(shares)
        }
        if not any(name.isdigit() for name in shares):
            known |= {str(place): place for place in range(len(shares))}
        place = known.get(str(label), known.get(str(label).casefold()))
        if place is None:
            raise InputError(f"There is no label {label!r}. Choose from: {', '.join(list(shares)[:30])}.")
        require([*shares.values()][place], f"No training row had the label {label!r}.")
        return place

    def present(self, rows: np.ndarray) -> Any:
        """Rows of a split as a user knows them: a DataFrame for a table, else as they are."""
        return self.schema.frame(rows) if self.schema else rows

    def rows_of(self, data: Any) -> np.ndarray:
        """The inverse of `present`."""
        if self.schema and hasattr(data, "columns"):
            return self.schema.read(data)
        rows = np.asarray(data, dtype=float)
        return self.schema.rows(rows) if self.schema and rows.shape[1:] == (len(self.schema.axes),) else rows
