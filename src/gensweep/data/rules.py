"""Rules that every real row keeps, and that every sample is made to keep. They work on a schema's rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

from gensweep.data.axes import Axis
from gensweep.data.dates import CALENDAR

Label = Callable[[int, float], str]
KEYS = CALENDAR | {"hour": lambda seconds: seconds // 3600, "value": lambda values: values}


@dataclass(frozen=True)
class Rule:
    """
    Attributes:
        places: Of the axes that it is about, in a row.
        axes: Those axes.
    """

    kind: ClassVar[str]
    places: Sequence[int]
    axes: Sequence[Axis]

    @property
    def decides(self) -> int | None:
        """The axis that follows from the others in every row, if one does."""
        return None

    @property
    def reads(self) -> Sequence[int]:
        """The axes that decide it."""
        return self.places[:-1]

    def stored(self) -> dict[str, Any]:
        """As JSON."""
        return {"kind": self.kind} | {f.name: getattr(self, f.name) for f in fields(self) if f.name != "axes"}

    def present(self, rows: np.ndarray) -> np.ndarray:
        """The rows in which none of its axes is missing."""
        return ~np.any([axis.is_missing(rows[:, j]) for j, axis in zip(self.places, self.axes, strict=True)], axis=0)

    def broken(self, rows: np.ndarray) -> np.ndarray:
        """Which rows break it."""
        raise NotImplementedError

    def repair(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Change rows in place, so that they keep it where that can be done."""
        raise NotImplementedError

    def describe(self, label: Label) -> str:
        """In words. `label` spells a value of an axis."""
        raise NotImplementedError


@dataclass(frozen=True)
class Sum(Rule):
    """The last axis is the others, each added or subtracted, plus a constant."""

    kind: ClassVar[str] = "sum"
    signs: Sequence[int]
    constant: float = 0.0

    @property
    def decides(self) -> int | None:
        return self.places[-1] if all(axis.missing is None for axis in self.axes) else None

    def _total(self, rows: np.ndarray) -> np.ndarray:
        total = rows[:, self.reads] @ np.array(self.signs, float) + self.constant
        return total.round(self.axes[-1].decimals) + 0.0 if self.axes[-1].step else total

    def broken(self, rows: np.ndarray) -> np.ndarray:
        exact = rows[:, self.reads] @ np.array(self.signs, float) + self.constant
        allowed = self.axes[-1].step / 100 or 1e-7 * np.abs(rows[:, self.places]).sum(axis=1)
        return self.present(rows) & (np.abs(exact - rows[:, self.places[-1]]) > allowed)

    def repair(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        present = self.present(rows)
        rows[present, self.places[-1]] = self._total(rows[present])

    def describe(self, label: Label) -> str:
        terms = sorted(zip(self.signs, (axis.name for axis in self.axes), strict=False), key=lambda term: -term[0])
        number = [(int(np.sign(self.constant)), f"{abs(self.constant):g}")] * bool(self.constant)
        terms = number + terms if terms[0][0] < 0 else terms + number
        written = " ".join(f"{'+' if sign > 0 else '-'} {name}" for sign, name in terms)
        return f"{self.axes[-1].name} = {written.removeprefix('+ ')}"


@dataclass(frozen=True)
class Lookup(Rule):
    """The first axis decides the second.

    Attributes:
        via: What counts of the first: its "value", or a part of a date such as its "weekday".
        keys: In order.
    """

    kind: ClassVar[str] = "lookup"
    via: str
    keys: Sequence[float]
    values: Sequence[float]

    @property
    def decides(self) -> int | None:
        return self.places[1]

    def key(self, rows: np.ndarray) -> np.ndarray:
        """What is looked up for each row."""
        own = rows[:, self.places[0]]
        return own if self.via == "value" else np.where(self.axes[0].is_missing(own), -1e9, KEYS[self.via](own))

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        keys = np.array(self.keys)
        return np.searchsorted((keys[1:] + keys[:-1]) / 2, self.key(rows))

    def broken(self, rows: np.ndarray) -> np.ndarray:
        nearest = self._nearest(rows)
        known = np.take(self.keys, nearest) == self.key(rows)
        return known & (np.take(self.values, nearest) != rows[:, self.places[1]])

    def repair(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        nearest = self._nearest(rows)
        rows[:, self.places[1]] = np.take(self.values, nearest)
        if self.via == "value":
            rows[:, self.places[0]] = np.take(self.keys, nearest)

    def describe(self, label: Label) -> str:
        part = "" if self.via == "value" else f"the {self.via} of "
        return f"{part}{self.axes[0].name} decides {self.axes[1].name}"


@dataclass(frozen=True)
class Forced(Rule):
    """Where the first axis has one of some values, the second is zero, or missing.

    Attributes:
        only: It is so nowhere else.
    """

    kind: ClassVar[str] = "forced"
    when: Sequence[float]
    value: float
    only: bool

    def _applies_and_has(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.isin(rows[:, self.places[0]], self.when), rows[:, self.places[1]] == self.value

    def broken(self, rows: np.ndarray) -> np.ndarray:
        applies, has = self._applies_and_has(rows)
        return applies != has if self.only else applies & ~has

    def repair(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        applies, has = self._applies_and_has(rows)
        if self.only and not has.all():  # A row that needs a value borrows another row's.
            rows[has & ~applies, self.places[1]] = rng.choice(rows[~has, self.places[1]], (has & ~applies).sum())
        rows[applies, self.places[1]] = self.value

    def describe(self, label: Label) -> str:
        when = [label(self.places[0], value) for value in self.when]
        listed = " or ".join(when[:4]) + f" or {len(when) - 4:,} others" * (len(when) > 4)
        outcome = f"{self.axes[1].name} is {label(self.places[1], self.value)}"
        text = f"{outcome} {'exactly ' * self.only}when {self.axes[0].name} is {listed}"
        return text.replace("(missing)", "missing")


@dataclass(frozen=True)
class Order(Rule):
    """The first axis is at most the second. For timestamps, two more axes hold their times of day."""

    kind: ClassVar[str] = "order"
    strict: bool = False

    def lead(self, rows: np.ndarray) -> np.ndarray:
        """Positive where the second is ahead of the first."""
        lead, *times = (rows[:, self.places[1::2]] - rows[:, self.places[::2]]).T
        return np.where(lead == 0, times[0], lead) if times else lead

    def broken(self, rows: np.ndarray) -> np.ndarray:
        return self.present(rows) & (self.lead(rows) <= 0 if self.strict else self.lead(rows) < 0)

    def repair(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        wrong = np.flatnonzero(self.broken(rows))
        before = rows[wrong][:, self.places]
        for place, (j, axis) in enumerate(zip(self.places, self.axes, strict=True)):
            rows[wrong, j] = axis.snap(np.maximum(before[:, place ^ 1], axis.low))
        tied = wrong[self.broken(rows[wrong])]
        rows[tied, self.places[-1]] = self.axes[-1].snap(rows[tied, self.places[-1]] + self.axes[-1].step)

    def describe(self, label: Label) -> str:
        return f"{self.axes[0].name} {'<' if self.strict else '≤'} {self.axes[1].name}"


def restore_rule(stored: Mapping[str, Any], axes: Sequence[Axis]) -> Rule:
    """The inverse of `Rule.stored`, given a row's axes."""
    kind = next(rule for rule in (Sum, Lookup, Forced, Order) if rule.kind == stored["kind"])
    return kind(axes=[axes[j] for j in stored["places"]], **{key: stored[key] for key in stored if key != "kind"})
