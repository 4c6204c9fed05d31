"""Lengths of time: timedeltas, 37:12:05, 2 days 03:00:00 and PT1H30M."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gensweep.data.columns.base import Column, each_distinct
from gensweep.data.columns.clock import CLOCK, DAY, Clock, amount, fields, seconds_of
from gensweep.data.numbers import Notation, matches, probe

WRITTEN = rf"(?P<sign>-?)(?:(?P<days>\d+) days?(?:,? \+?|$))?(?:{CLOCK})?"
ISO = (
    r"'?(?P<sign>-?)P(?:(?P<days>\d+)D)?"
    r"(?:T(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>\d+(?:\.\d+)?)S)?)?"
)


def _seconds(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind == "m":
        return cells.to_numpy() / np.timedelta64(1, "s")
    written, iso = fields(cells, WRITTEN), fields(cells, ISO)
    sign, iso_sign = (np.where((found["sign"] == "-").fillna(False), -1, 1) for found in (written, iso))
    days, rest = DAY * amount(written["days"]), seconds_of(written)
    # In Python and pandas, the sign of "-1 days +23:00:00" belongs to the days alone.
    usual = np.where(days > 0, sign * days + rest, sign * rest)
    lengths = {"days": DAY, "hours": 3600, "minutes": 60, "seconds": 1}
    either = np.where(np.isnan(usual), iso_sign * sum(amount(iso[unit]) * n for unit, n in lengths.items()), usual)
    return np.where(cells.astype(str).str.contains(r"\d").to_numpy(bool), either, np.nan)


@dataclass(frozen=True, kw_only=True)
class Duration(Column):
    """Its axis is in seconds.

    Attributes:
        clock: The fields of a `Clock`; None if only whole days are written.
        style: "clock", whose hours go past 24; "days", as in pandas; or "iso".
        text: The cells came as text, not as timedeltas.
    """

    kind: ClassVar[str] = "duration"
    clock: Sequence[Any] | None
    style: str = "days"
    text: bool = True

    @classmethod
    def of(cls, name: str, cells: pd.Series) -> Duration | None:
        """None unless most of the cells are durations."""
        if cells.dtype.kind == "m":
            return cls(name=name, clock=astuple(Clock.fine_enough_for(_seconds(cells) % 1)), text=False)
        if matches(probe(cells, 200), r"'?-?(\d+ days?\b.*|\d+:\d\d.*|P(\d+D)?(T\d[\dHMS.]*)?)").mean() <= 0.5:
            return None
        found = fields(pd.Series(cells.unique()), WRITTEN).dropna()
        if np.isfinite(_seconds(probe(cells))).mean() <= 0.5:
            return None
        if found.empty:
            return cls(name=name, clock=None, style="iso")
        clock = astuple(Clock.of(found)) if (found["hours"] != "").any() else None
        return cls(name=name, clock=clock, style="days" if (found["days"] != "").any() else "clock")

    def read(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        return np.nan_to_num(_seconds(cells), nan=np.inf)[:, None]

    def _text(self, seconds: float) -> str:
        if self.style == "iso":
            minutes, rest = divmod(abs(seconds), 60)
            amounts = zip((*divmod(minutes, 60), rest), "HMS", strict=True)
            written = "".join(f"{n:.6f}".rstrip("0").rstrip(".") + unit for n, unit in amounts if n)
            return "-" * (seconds < 0) + "PT" + (written or "0S")
        if self.clock is None:
            return f"{seconds // DAY:.0f} days"
        if self.style == "clock":
            return "-" * (seconds < 0) + Clock(*self.clock).spell(abs(seconds))
        return f"{seconds // DAY:.0f} days {'+' * (seconds < 0)}{Clock(*self.clock).spell(seconds % DAY)}"

    def spell(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        return each_distinct(self._text, values[:, 0])

    def write(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        if self.text:
            return self.spell(values, places)
        unit, ticks = ("ns", 1e9) if len(Clock(*self.clock or ()).fraction) > 7 else ("us", 1e6)
        return pd.Series(np.rint(values[:, 0] * ticks).astype(np.int64).astype(f"timedelta64[{unit}]"))
