"""What every dataset looks like to the rest of the program."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gensweep.data.axes import Axis
from gensweep.data.labels import Labels
from gensweep.errors import require

if TYPE_CHECKING:
    from gensweep.data.schema import Schema

FEWEST_HELD_OUT = 6
"""Rows that the nearest-neighbour estimator needs in a validation or test split."""
LAW_LEVELS = np.arange(1, 2000) / 2000


@dataclass(frozen=True, eq=False)
class Dataset:
    """Three splits of shape (rows, dim), in the data's own units.

    Attributes:
        schema: For a table, the way between its cells and these rows.
        image: For images, (height, width) or, in colour, (3, height, width). Pixels lie in [-1, 1].
        law: For a 1D law, the frozen SciPy distribution that the rows were drawn from.
        labels: The rows' classes, for `conditional=true`.
        notes: What was understood of a user's file, to be shown before training.
        private: No real row may be written to a sweep's folder.
    """

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    schema: Schema | None = None
    image: tuple[int, ...] | None = None
    law: Any = None
    labels: Labels | None = None
    notes: tuple[str, ...] = ()
    private: bool = False

    def __post_init__(self) -> None:
        for name in ("train", "validation", "test"):
            rows = getattr(self, name)
            shaped = rows.ndim == 2 and rows.shape[1:] == self.train.shape[1:] and len(rows) >= FEWEST_HELD_OUT
            require(shaped, f"The {name} split has shape {rows.shape}; it needs {FEWEST_HELD_OUT} or more rows.")
            require(np.isfinite(rows).all(), f"The {name} split holds NaN or infinite values.")
            labelled = self.labels is None or len(getattr(self.labels, name, ())) == len(rows)
            require(labelled, f"labels must be a gensweep.data.labels.Labels, with one for each row of {name}.")

    @property
    def dim(self) -> int:
        return self.train.shape[1]

    @property
    def axes(self) -> list[Axis]:
        """For a table, what each of the splits' columns can hold."""
        return self.schema.modelled if self.schema else []

    @property
    def names(self) -> list[str]:
        """Of the splits' columns."""
        return [axis.name for axis in self.axes] or [f"x{j + 1}" for j in range(self.dim)]

    @property
    def shown(self) -> np.ndarray:
        """The real rows that may be written to a sweep's folder, in pictures and for reports."""
        return self.test[: 0 if self.private else 100 if self.image else 2000]

    def for_reports(self) -> dict[str, np.ndarray]:
        """What a sweep's folder keeps of the data."""
        kept = {"test": self.shown, "names": np.array(self.names)}
        if self.image:
            kept["image"] = np.array(self.image)
        if self.law is not None:
            # SciPy inverts a law without a quantile function point by point, which takes seconds.
            x = np.linspace(self.law.ppf(1e-5), self.law.ppf(1 - 1e-5), 20_001)
            kept["law"] = np.stack([LAW_LEVELS, np.interp(LAW_LEVELS, self.law.cdf(x), x)])
        return kept

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content, so that scores are never reused for edited data."""
        digest = hashlib.sha256(repr(self.schema or ()).encode())
        for rows in (self.train, self.validation, self.test):
            digest.update(repr(rows.shape).encode())
            digest.update(np.ascontiguousarray(rows).data)
        if self.labels and not self.labels.digits:  # MNIST's follow from its pixels.
            labels = self.labels
            digest.update(
                repr(
                    [list(labels.names), *(s.tolist() for s in (labels.train, labels.validation, labels.test))]
                ).encode()
            )
        return digest.hexdigest()[:16]
