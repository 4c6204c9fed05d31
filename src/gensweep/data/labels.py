"""The classes of a dataset's rows, which a conditional model is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gensweep.errors import require

MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Labels:
    """For each row of each split, the place of its class among `names`.

    Attributes:
        digits: They are MNIST's, so a digit classifier can be trained on them.
    """

    names: Sequence[str]
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    digits: bool = False

    def __post_init__(self) -> None:
        for split in (self.train, self.validation, self.test):
            known = split.ndim == 1 and split.dtype.kind in "iu" and 0 <= split.min() <= split.max() < len(self.names)
            require(known, f"Labels must be whole numbers from 0 to {len(self.names) - 1}, one for each row.")

    def shares(self) -> dict[str, float]:
        """Of the training rows, by name."""
        counts = np.bincount(self.train, minlength=len(self.names))
        return {str(name): float(count / len(self.train)) for name, count in zip(self.names, counts, strict=True)}
