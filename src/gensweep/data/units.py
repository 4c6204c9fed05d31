"""From a model's output back to rows that could stand in the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gensweep.data.columns import Column, modelled
from gensweep.data.dataset import Dataset
from gensweep.data.scaling import SCALINGS, Pixels, Scaling


@dataclass(frozen=True, eq=False)
class Units:
    scaling: Scaling
    columns: Sequence[Column] = ()
    image: Sequence[int] | None = None

    @classmethod
    def fit(cls, dataset: Dataset, scaling: str) -> "Units":
        return cls(SCALINGS[scaling].fit(dataset.train, modelled(dataset.columns)), dataset.columns, dataset.image)

    def decode(self, z: np.ndarray) -> np.ndarray:
        """Undo the scaling, then keep to each column's bounds and precision. What is not finite becomes NaN."""
        rows = self.scaling.inverse(np.where(np.isfinite(z), z, np.nan).astype(float))
        if self.image:
            return np.rint((rows.clip(-1, 1) + 1) / Pixels.STEP) * Pixels.STEP - 1
        for place, column in enumerate(modelled(self.columns)):
            rows[:, place] = column.snap(rows[:, place])
        return rows
