"""A table's columns: what kind each is, and the way between its cells and numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gensweep.errors import require

if TYPE_CHECKING:
    import pandas as pd

DIGITS = 9
"""A column that needs more significant digits than this counts as unrounded."""


@dataclass(frozen=True)
class Column:
    """
    Attributes:
        step: The spacing of a rounded column's values, which lie at `low` + k × `step`; 0 if it is unrounded.
        decimals: The digits after the point, for a rounded column.
        levels: A category's values, coded 0, 1, ...; or a constant's one value.
    """

    name: str
    kind: Literal["number", "integer", "category", "constant"]
    low: float = 0.0
    high: float = 0.0
    step: float = 0.0
    decimals: int = 0
    levels: Sequence[Any] = ()

    @classmethod
    def of_numbers(cls, name: str, values: np.ndarray) -> Column:
        """
        >>> column = Column.of_numbers("mass", np.array([3.25, 3.75, 3.5, 5.0]))
        >>> column.kind, column.step, column.decimals
        ('number', 0.25, 2)
        """
        low, high = float(values.min()), float(values.max())
        # Whole numbers stay whole however large. Others may have up to DIGITS significant digits.
        most = max(0, DIGITS - 1 - int(np.floor(np.log10(max(-low, high)))))
        for decimals in range(min(most, 20) + 1 if max(-low, high) < 2**53 else 0):
            if all(np.allclose(np.round(v, decimals), v, rtol=1e-14, atol=0) for v in (values[:100], values)):
                ticks = np.rint((values - low) * 10.0**decimals).astype(np.int64)
                step = max(1, int(np.gcd.reduce(ticks))) / 10.0**decimals
                return cls(name, "number" if decimals else "integer", low, high, step, decimals)
        return cls(name, "number", low, high)

    @classmethod
    def of_levels(cls, name: str, levels: Sequence[Any]) -> Column:
        return cls(name, "category" if len(levels) > 1 else "constant", 0, len(levels) - 1, 1, levels=list(levels))

    def snap(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that the column can hold."""
        values = values.clip(self.low, self.high)
        if not self.step:
            return values
        return np.round(self.low + np.rint((values - self.low) / self.step) * self.step, self.decimals) + 0.0

    def describe(self) -> str:
        if self.kind == "constant":
            return f"constant, {self.levels[0]}"
        if self.kind == "category":
            return f"category, {len(self.levels)} levels"
        precision = f" in steps of {self.step:g}" if self.step and (self.kind == "number" or self.step > 1) else ""
        return f"{self.kind}, {self.low:.10g} to {self.high:.10g}{precision}"


def modelled(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.kind != "constant"]


def to_rows(frame: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """The modelled columns as floats, with categories as their codes."""
    import pandas as pd

    rows = np.empty((len(frame), len(modelled(columns))))
    for place, column in enumerate(modelled(columns)):
        require(column.name in frame, f"The table has no column {column.name!r}.")
        cells = frame[column.name]
        if column.kind == "category":
            rows[:, place] = codes = pd.Index(column.levels).get_indexer(cells)
            require((codes >= 0).all(), f"Column {column.name!r} has an unknown level, {cells.iloc[codes.argmin()]!r}.")
        else:
            rows[:, place] = cells
    return rows


def to_frame(rows: np.ndarray, columns: Sequence[Column]) -> pd.DataFrame:
    """The inverse of `to_rows`, with the constants put back."""
    import pandas as pd

    cells: dict[str, Any] = {}
    numbers = iter(rows.T)
    for column in columns:
        values = np.zeros(len(rows)) if column.kind == "constant" else next(numbers)
        if column.levels:
            cells[column.name] = pd.Index(column.levels).take(values.astype(np.int64))
        else:
            cells[column.name] = values.astype(np.int64) if column.kind == "integer" else values
    return pd.DataFrame(cells)
