"""Dates, timestamps and times of day, with or without zones."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gensweep.data.axes import LEVEL, Axis
from gensweep.data.columns import calendar
from gensweep.data.columns.base import Column, commonest, each_distinct
from gensweep.data.columns.clock import CLOCK, DAY, Clock, fields, seconds_of
from gensweep.data.columns.identifier import as_text
from gensweep.data.numbers import Notation, matches, probe

ZONE = r" ?(?:Z|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?|UTC|GMT|[A-Z]{1,3}[SDE]T)"
MOMENT = rf"(?:(?P<day>[^:]*?[^:\s,T])(?P<joiner>T|,? +|$))?(?:{CLOCK}(?P<zone>{ZONE})?)?"
COMPACT = r"^(\d{8})(T?)([0-2]\d)([0-5]\d)([0-5]\d)(Z?)$"
MONTH = "(?i:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
DATE_LIKE = rf"\d{{8}}(T?\d{{6}}Z?)?|.*\d[-/.年:]\d.*|.*{MONTH}.*\d\d.*"
SHORT_SPAN = 14
"""Days. Over more, the day and the time of day are two axes, so that models see the rhythm of a day."""


def _fields(cells: pd.Series) -> pd.DataFrame:
    return fields(as_text(cells).str.replace(COMPACT, r"\1T\3:\4:\5\6", regex=True), MOMENT)


def _offset(zone: str) -> float:
    """Seconds east of UTC; NaN for no zone, or an abbreviation."""
    zone = zone.strip().removeprefix("UTC").removeprefix("GMT").replace(":", "").replace("Z", "") if zone else "?"
    if zone[:1].isalpha() or zone == "?":
        return np.nan
    return (-1 if zone[:1] == "-" else 1) * (3600 * int(zone[1:3] or 0) + 60 * int(zone[3:] or 0))


def _day_and_time(stamps: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """On the wall clock."""
    wall = stamps.dt.tz_localize(None).to_numpy()
    days = wall.astype("datetime64[D]")
    return days.astype(float), (wall - days) / np.timedelta64(1, "s")


def _months(days: np.ndarray) -> np.ndarray:
    return days.astype(np.int64).astype("datetime64[D]").astype("datetime64[M]")


def _first_days(months: np.ndarray) -> np.ndarray:
    return months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]").astype(float)


@dataclass(frozen=True, kw_only=True)
class Moment(Column):
    """Its axes are the day, the time on the wall clock, and the zone.

    Attributes:
        days: The formats of the day, commonest first. A time of day has none.
        clock: The fields of a `Clock`, if there is a time.
        compact: The time is written without colons.
        zones: As they were written.
        text: The cells came as text, not as datetimes.
        tz: The zone of a column of datetimes.
        origin: Over a short span, time counts from this day, and the first axis is constant.
        monthly: 1 if all days are the first of a month, 0 if all are the last. The first axis then counts months.
        unsure: Day and month could not be told apart.
    """

    kind: ClassVar[str] = "date"
    days: Sequence[str] = ()
    joiner: str = " "
    clock: Sequence[Any] | None = None
    compact: bool = False
    zones: Sequence[str] = ("",)
    text: bool = True
    tz: str | None = None
    origin: int | None = None
    monthly: int | None = None
    unsure: bool = False

    @classmethod
    def of_datetimes(cls, name: str, cells: pd.Series) -> Moment:
        """For cells that have a datetime dtype."""
        seconds = _day_and_time(cells)[1]
        tz = cells.dt.tz and str(cells.dtype).partition(", ")[2][:-1]
        clock = astuple(Clock.fine_enough_for(seconds)) if tz or seconds.any() else None
        return cls(name=name, days=["%Y-%m-%d"], clock=clock, text=False, tz=tz)._scaled(*_day_and_time(cells))

    @classmethod
    def of_text(cls, name: str, cells: pd.Series, day_first: bool | None) -> Moment | None:
        """None unless most of the cells are dates or times."""
        if matches(as_text(probe(cells, 200)), DATE_LIKE).mean() <= 0.5:
            return None
        found = _fields(probe(cells, 200))
        some = found["day"].dropna().tolist()
        if any(some) and not any(
            calendar.formats_of(some[::10], order) for order in (calendar.MONTH_FIRST, calendar.DAY_FIRST)
        ):
            return None
        found = _fields(distinct := pd.Series(cells.unique()))
        texts = [text for text in found["day"].dropna().unique() if text]
        days, unsure = _formats(texts, day_first)
        timed = found[(found["hours"] != "").fillna(False)]
        compact = bool(matches(as_text(distinct), COMPACT).any())
        joiner = commonest(timed["joiner"]) if not compact or "T" in str(distinct[0]) else ""
        column = cls(name=name, days=days, joiner=joiner, compact=compact, unsure=unsure)
        if len(timed):
            column = replace(column, clock=astuple(Clock.of(timed)), zones=sorted(timed["zone"].unique()))
        day, time, _ = column._parse(found)
        read = np.isfinite(day + time)
        doubtful = not days or days[0].replace("%-", "%") in (*calendar.MONTHS, "%Y%m%d")
        if read.mean() <= (0.98 if doubtful else 0.5):
            return None
        return column._scaled(day[read], time[read])

    def _scaled(self, day: np.ndarray, time: np.ndarray) -> Self:
        if np.ptp(day) <= SHORT_SPAN and np.ptp(time) and self.days:
            return replace(self, origin=int(np.median(day)) // 32 * 32)
        for edge in (1, 0):
            if self.days and (_first_days(_months(day + 1 - edge)) == day + 1 - edge).all():
                return replace(self, monthly=edge)
        return self

    @property
    def parts(self) -> dict[str, str]:
        zone = {f"{self.name} (zone)": LEVEL}
        if self.origin is not None or not self.days:
            return {self.name: f"seconds since day {self.origin}" if self.days else "time of day"} | zone
        return {self.name: "day" if self.monthly is None else "month", f"{self.name} (time)": "time of day"} | zone

    def _parse(self, found: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, pd.Series]:
        codes, texts = pd.factorize(found["day"].fillna("?"))
        day = (
            calendar.days_of(texts.tolist(), [*self.days, "%Y-%m-%d"])
            if self.days
            else np.where(texts == "", 0, np.nan)
        )
        time = seconds_of(found)
        return day[codes], np.where(time < DAY, time, np.nan), found["zone"].fillna("")

    def _wall_clock(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Days, seconds and the zones' codes. A cell in another zone is moved to one of the column's."""
        if cells.dtype.kind == "M" and (self.tz or not cells.dt.tz):
            return *_day_and_time(cells.dt.tz_convert(self.tz) if cells.dt.tz else cells), np.zeros(len(cells))
        places, distinct = pd.factorize(cells)
        day, time, written = self._parse(_fields(pd.Series(distinct)))
        codes, zones = pd.factorize(written)
        theirs, ours = (np.array([_offset(zone) for zone in side]) for side in (zones, self.zones))
        same = [
            self.zones.index(z) if z in self.zones else (ours == o).argmax() for z, o in zip(zones, theirs, strict=True)
        ]
        zone, shift = np.array(same, int)[codes], np.nan_to_num(ours[same] - theirs)[codes]
        if self.tz and (known := np.isfinite(day + time + theirs[codes])).any():
            utc = (day * DAY + np.floor(time) - theirs[codes])[known].astype(np.int64).astype("datetime64[s]")
            wall = pd.DatetimeIndex(utc, tz="UTC").tz_convert(self.tz).tz_localize(None).to_numpy()
            shift[known] = (wall - utc) / np.timedelta64(1, "s") - theirs[codes][known]
        more, time = np.divmod(time + shift, DAY)
        return (day + more * bool(self.days))[places], time[places], zone[places]

    def read(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        day, time, zone = self._wall_clock(cells)
        unread = np.isnan(day + time)
        day[unread] = 0
        if self.monthly is not None:  # Any other day lies between two months.
            months = _months(day + 1 - self.monthly)
            day = months.astype(float) + (day + 1 - self.monthly - _first_days(months)) / 32
        parts = [day, time, zone] if len(self.parts) == 3 else [(day - (self.origin or 0)) * DAY + time, zone]
        return np.where(unread[:, None], np.inf, np.column_stack(parts))

    def _day_and_time_of(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(self.parts) == 2:
            day, time = np.divmod(values[:, 0], DAY)
            return day + (self.origin or 0), time
        day = values[:, 0] if self.monthly is None else _first_days(values[:, 0]) - 1 + self.monthly
        return day, values[:, 1]

    def _datetimes(self, values: np.ndarray) -> pd.Series:
        day, time = self._day_and_time_of(values)
        unit, ticks = ("ns", 1e9) if len(Clock(*self.clock or ()).fraction) > 7 else ("us", 1e6)
        since = np.rint(time * ticks).astype(np.int64).astype(f"timedelta64[{unit}]")
        stamps = pd.Series(day.astype(np.int64).astype("datetime64[D]") + since)
        return stamps.dt.tz_localize(self.tz, np.ones(len(stamps), bool), "shift_forward") if self.tz else stamps

    def write(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        return self.spell(values, places) if self.text else self._datetimes(values)

    def spell(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        day, time = self._day_and_time_of(values)
        zones = each_distinct(lambda code: self.zones[int(code)], values[:, -1])
        if self.tz:
            stamps = self._datetimes(values)
            day, time = _day_and_time(stamps)
            east = (stamps.dt.tz_localize(None) - stamps.dt.tz_convert(None)).dt.total_seconds().to_numpy()
            zones = each_distinct(lambda s: "+-"[s < 0] + Clock(seconds=False).spell(abs(s)), east)
        if self.unsure and self.monthly is None:  # Only the first twelve days of a month are valid in both readings.
            first = _first_days(_months(day))
            day = first + (day - first) % 12
        days = each_distinct(lambda day: calendar.spell(day, self.days[0]) if self.days else "", day)
        if self.clock is None:
            return days
        times = each_distinct(Clock(*self.clock).spell, time)
        return days + self.joiner * bool(self.days) + (times.str.replace(":", "") if self.compact else times) + zones

    def label(self, value: float, part: int = 0) -> str:
        if part == len(self.parts) - 1:
            return self.zones[min(int(value), len(self.zones) - 1)]
        if part or not self.days:
            return Clock(seconds=False).spell(value % DAY)
        day, time = self._day_and_time_of(np.array([[value, 0]]))
        when = str(np.datetime64(int(day[0]), "D"))
        return when if self.origin is None else f"{when} {Clock(seconds=False).spell(time[0])}"

    def describe(self, axes: Sequence[Axis]) -> str:
        kind = "date" if self.clock is None else "date and time" if self.days else "time of day"
        text = f"{kind}, {self.label(axes[0].low)} to {self.label(axes[0].high)}"
        if not self.unsure:
            return text
        order, other = ("day", "--no-day-first") if "d" in self.days[0][:3] else ("month", "--day-first")
        return f"{text}; day and month cannot be told apart, and the {order} is taken to come first ({other})"


def _formats(texts: Sequence[str], day_first: bool | None) -> tuple[list[str], bool]:
    """The formats of the days, and whether the other order of day and month would fit as well."""
    if day_first is not None:
        return calendar.formats_of(texts, calendar.DAY_FIRST if day_first else calendar.MONTH_FIRST), False
    first = calendar.formats_of(texts, calendar.MONTH_FIRST)
    if np.isfinite(calendar.days_of(texts, [f for f in first if not f.startswith(("%m", "%-m"))])).all():
        return first, False
    readings = [first, calendar.formats_of(texts, calendar.DAY_FIRST)]
    days = [calendar.days_of(texts, forms) for forms in readings]
    counts = [np.isfinite(found).sum() for found in days]
    if counts[0] != counts[1] or np.array_equal(days[0], days[1], equal_nan=True):
        return readings[int(counts[1] > counts[0])], False
    # Monthly dates, and dates with dots, are likelier than their other readings.
    monthly = [(_first_days(_months(d)) == d).all() for d in (found[np.isfinite(found)] for found in days)]
    return readings[int(monthly[1] or (not monthly[0] and "." in first[0]))], True
