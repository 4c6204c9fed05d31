"""The parts of a date, from days since 1970."""

from collections.abc import Callable

import numpy as np


def _floored(days: np.ndarray, unit: str) -> np.ndarray:
    return np.floor(days).astype(np.int64).astype("datetime64[D]").astype(f"datetime64[{unit}]")


def _since(days: np.ndarray, unit: str) -> np.ndarray:
    return np.floor(days) - _floored(days, unit).astype("datetime64[D]").astype(float)


def _weekday(days: np.ndarray) -> np.ndarray:
    return (np.floor(days) + 3) % 7


CALENDAR: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weekday": _weekday,
    "month": lambda days: _floored(days, "M").astype(float) % 12,
    "year": lambda days: _floored(days, "Y").astype(float),
    "day": lambda days: _since(days, "M"),
    "week": lambda days: _since(days - _weekday(days) + 3, "Y") // 7,  # ISO 8601: by the week's Thursday.
}
"""Each counts from 0: Monday, January, 1970, the first of the month, and the first week."""
