"""The axes that models see. A column has one, or a few: a timestamp has its day and its time of day."""

from dataclasses import dataclass, replace

import numpy as np

LEVEL = "level"
DIGITS = 9
"""An axis that needs more significant digits than this counts as unrounded."""
ROUNDING = 1e-14
"""The relative error that arithmetic in float64 leaves in a rounded value."""


def precision(values: np.ndarray) -> tuple[float, int]:
    """The spacing of rounded values and their digits after the point, or (0, 0).

    >>> precision(np.array([3.25, 3.75, 3.5, 5.0]))
    (0.25, 2)
    """
    low, largest = values.min(), np.abs(values).max()
    # Whole numbers stay whole however large. Others may have up to DIGITS significant digits.
    most = max(0, DIGITS - 1 - int(np.floor(np.log10(largest or 1))))
    for decimals in range(min(most, 20) + 1 if largest < 2**53 else 0):
        if all(np.allclose(np.round(v, decimals), v, rtol=ROUNDING, atol=0) for v in (values[:100], values)):
            ticks = np.rint((values - low) * 10.0**decimals).astype(np.int64)
            return max(1, int(np.gcd.reduce(ticks))) / 10.0**decimals, decimals
    return 0.0, 0


def _top_coded(values: np.ndarray, step: float, min_count: int) -> float:
    """The largest value if enough rows have it, else the mean of the largest few, rounded down."""
    top = np.partition(values, -min_count)[-min_count:]
    least = top.min()
    if least == top.max():
        return float(least)
    return float(least + np.floor((top.mean() - least) / step + 1e-9) * step if step else top.mean())


@dataclass(frozen=True)
class Axis:
    """The values that one coordinate of a row can take.

    Attributes:
        step: The spacing of rounded values, which lie at `low` + k × `step`; 0 if they are unrounded.
        decimals: The digits after the point, for rounded values.
        unit: "number", "day", "time of day" and so on; `LEVEL` for the codes 0, 1, ... of a category.
        missing: The value that stands for a missing one, if there are any. It lies below `low`, so that a model
            learns it as it would any other spike.
        constant: The only value, if there is just one. Models then do not see the axis.
        min_count: A value that fewer rows have must not be stored exactly.
    """

    name: str
    low: float
    high: float
    step: float = 0.0
    decimals: int = 0
    unit: str = "number"
    missing: float | None = None
    constant: float | None = None
    min_count: int = 1

    @classmethod
    def fit(cls, name: str, values: np.ndarray, train: np.ndarray, unit: str = "number", min_count: int = 1) -> Axis:
        """Precision and levels are those of all `values`, and bounds those of `train`. NaN is a missing value."""
        known, seen = values[np.isfinite(values)], train[np.isfinite(train)]
        if not len(known):
            return cls(name, 0, 0, 1, 0, unit, -1, None if np.isinf(values).any() else -1)
        nominal = unit == LEVEL
        step, decimals = (1.0, 0) if nominal else precision(known)
        if nominal:
            low, high = 0.0, float(known.max())
        elif len(seen) >= min_count:
            low, high = -_top_coded(-seen, step, min_count) + 0.0, _top_coded(seen, step, min_count)
            low, high = (round(bound, decimals) if step else bound for bound in sorted((low, high)))
        else:
            low = high = float(f"{known.mean():.1g}")
        axis = cls(name, low, high, step, decimals, unit, min_count=1 if nominal else min_count)
        if np.isnan(values).any():
            return replace(axis, missing=low - axis.margin)
        return replace(axis, constant=low) if low == high and not np.isinf(values).any() else axis

    @property
    def nominal(self) -> bool:
        return self.unit == LEVEL

    @property
    def margin(self) -> float:
        """How far outside the bounds a missing value is put."""
        quarter = 1.0 if self.nominal else (self.high - self.low) / 4
        return max(1, round(quarter / self.step)) * self.step if self.step else quarter or abs(self.low) or 1.0

    def snap(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that the axis can hold."""
        held = values.clip(self.low, self.high)
        if self.step:
            held = np.round(self.low + np.rint((held - self.low) / self.step) * self.step, self.decimals) + 0.0
        if self.missing is None:
            return held
        return np.where(values < (self.missing + self.low) / 2, self.missing, held)

    def filled(self, values: np.ndarray) -> np.ndarray:
        """Finite values: `missing` for NaN, and one above the bounds for inf, which is an unreadable cell.

        A file may spell 10.35702 as 10.357019999999999. Left so, it would differ from every sample.
        """
        if self.decimals:
            rounded = np.round(values, self.decimals)
            values = np.where(np.isclose(rounded, values, rtol=ROUNDING, atol=0), rounded, values)
        if self.missing is not None:
            values = np.where((values < self.low - self.margin / 2) & (values != self.missing), self.low, values)
            values = np.where(np.isnan(values), self.missing, values)
        return np.where(np.isinf(values), self.high + self.margin, values)

    def is_missing(self, values: np.ndarray) -> np.ndarray:
        """Which of the values that `filled` or `snap` gave stand for a missing one."""
        return np.zeros(len(values), bool) if self.missing is None else values == self.missing

    def is_unreadable(self, values: np.ndarray) -> np.ndarray:
        """Which of the values that `filled` gave stand for an unreadable cell. Trimmed bounds leave no room for one."""
        return (values == self.high + self.margin) & (self.min_count == 1)
