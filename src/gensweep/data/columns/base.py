"""What every kind of column can do."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gensweep.data import dtypes
from gensweep.data.axes import Axis
from gensweep.data.numbers import NO_NUMBER, TEXT, Notation


@dataclass(frozen=True, kw_only=True)
class Column:
    """A codec. It sees only the cells that are present, and all its fields are JSON values.

    Attributes:
        dtype: The DataFrame's, if the table came with dtypes.
        markers: How missing values were written, and the share of them that each marker had.
    """

    kind: ClassVar[str]
    name: str
    dtype: str | None = None
    markers: dict[str, float] = field(default_factory=dict)
    missing_share: float = 0.0

    @property
    def parts(self) -> dict[str, str]:
        """The names of its axes, and their units."""
        return {self.name: self.kind}

    @property
    def usual_markers(self) -> Collection[str]:
        """In lower case, what means a missing value in a column of this kind."""
        return NO_NUMBER

    def read(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        """(cells, parts), with inf for a cell that cannot be read. The cells' dtype is one of `dtypes.plain`."""
        raise NotImplementedError

    def write(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        """The inverse of `read`. `places` are the rows' numbers in the whole sample."""
        raise NotImplementedError

    def spell(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        """Like `write`, for a text file."""
        return self.write(values, places)

    def label(self, value: float, part: int = 0) -> str:
        """One value of an axis, for people."""
        return str(self.spell(np.array([[value]]), np.zeros(1, int)).iloc[0])

    def mean_label(self, value: float, part: int = 0) -> str:
        """Like `label`, for a value that may lie between those that the column holds."""
        return self.label(value, part)

    def describe(self, axes: Sequence[Axis]) -> str:
        """What was understood, in a few words."""
        return f"{self.kind}, {self.label(axes[0].low)} to {self.label(axes[0].high)}"

    def widened(self, cells: pd.Series) -> Self:
        """A codec that also tells apart these cells of another table."""
        return self

    def arranged(self, values: np.ndarray, scores: np.ndarray) -> tuple[Self, np.ndarray]:
        """The codec and its values, recoded so that rows with like `scores` have like codes, where codes are free."""
        return self, values

    def in_dtype(self, cells: pd.Series) -> pd.Series:
        """Cells from `write`, in the dtype that the column came with."""
        return cells if self.dtype is None else dtypes.restored(cells, self.dtype)


def each_distinct(convert: Callable[[Any], str], values: np.ndarray) -> pd.Series:
    """Text for each value, at the cost of one call for each distinct one."""
    codes, distinct = pd.factorize(values)
    return pd.Series(pd.array([convert(value) for value in distinct.tolist()], dtype=TEXT).take(codes))


def commonest(cells: pd.Series, default: str = "") -> str:
    """The most frequent cell; among equals, the first."""
    return str(cells.value_counts(sort=False).idxmax()) if len(cells) else default
