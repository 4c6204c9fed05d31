"""Finding the rules that hold in every row, and that chance cannot explain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import permutations
from typing import Any

import numpy as np

from gensweep.data.axes import Axis
from gensweep.data.dates import CALENDAR
from gensweep.data.rules import Forced, Lookup, Order, Rule, Sum

MOST_AXES, SCREENED_ROWS = 100, 1000
LEVEL = 1e-6
"""The chance of any false rule of one kind, if the columns are independent."""
FEW_VALUES = 32
LEAST_COVERED = 0.98
"""The share of the rows whose keys a lookup may store."""


@dataclass(frozen=True)
class _Search:
    rows: np.ndarray
    axes: Sequence[Axis]

    def of(self, *places: int) -> tuple[list[int], list[Axis]]:
        return list(places), [self.axes[j] for j in places]

    def is_surprising(self, log_chance: float, tries: int = 1) -> bool:
        return bool(log_chance + np.log(tries * len(self.axes) ** 2) < np.log(LEVEL))

    def _complete(self) -> tuple[list[int], np.ndarray]:
        """Numeric axes, without the emptiest, and rows in which they are all present."""
        gaps = {j: a.is_missing(self.rows[:, j]) for j, a in enumerate(self.axes) if a.unit in ("number", "day")}
        places = sorted(gaps, key=lambda j: gaps[j].sum())
        while places and (complete := ~np.any([gaps[j] for j in places], axis=0)).sum() < min(
            len(self.rows) / 2, 10 * len(places) + 100
        ):
            places.pop()
        return sorted(places), self.rows[complete][:20_000, sorted(places)] if places else self.rows[:0]

    def sums(self) -> Iterator[Sum]:
        """Each axis is regressed on the independent ones before it. No residual, and weights of ±1, make a sum."""
        places, values = self._complete()
        if len(values) < len(places) + 20:
            return
        centred, basis = values - values.mean(axis=0), list[int]()
        gram, sizes = centred.T @ centred, np.linalg.norm(centred, axis=0)
        for k in np.flatnonzero(sizes).tolist():
            scaled = gram[np.ix_(basis, basis)] / np.outer(sizes[basis], sizes[basis])
            weights = np.linalg.solve(scaled, gram[basis, k] / sizes[basis]) / sizes[basis]
            if np.linalg.norm(centred[:, k] - centred[:, basis] @ weights) > 1e-6 * sizes[k]:
                basis.append(k)
                continue
            signs = {j: int(w) for j, w in zip(basis, weights.round(), strict=True) if w} | {k: -1}
            # A term that is the same in nearly all rows could belong to any sum.
            varied = all((values[:, j] != np.median(values[:, j])).sum() >= 5 for j in signs)
            if set(signs.values()) <= {1, -1} and varied and len(signs) > 1:
                alone = [j for j in reversed(signs) if list(signs.values()).count(signs[j]) == 1]
                total = (alone or [k])[0]
                parts = {j: -sign * signs[total] for j, sign in signs.items() if j != total}
                offset = np.median(values[:, total] - values[:, list(parts)] @ list(parts.values()))
                constant = round(float(offset), 6) + 0.0
                yield Sum(*self.of(*(places[j] for j in (*parts, total))), list(parts.values()), constant)

    def _lookups_from(self, place: int, via: str) -> Iterator[Lookup]:
        axis, probe = self.axes[place], Lookup(*self.of(place, place), via, [], [])
        keys, first, codes, counts = np.unique(probe.key(self.rows), True, True, True)
        stored = counts >= (axis.min_count if via == "value" else 1)
        if not 1 < len(keys) <= len(self.rows) / 2 or counts[stored].sum() < LEAST_COVERED * len(self.rows):
            return
        some = self.rows[:SCREENED_ROWS]
        for other in np.flatnonzero((some == self.rows[first[codes[: len(some)]]]).all(axis=0)).tolist():
            values = self.rows[first, other]
            if other == place or (values[codes] != self.rows[:, other]).any():
                continue
            # Under independence, a key's n rows agree with the chance Σ pⁿ over the other's values.
            shares = np.unique(self.rows[:, other], return_counts=True)[1] / len(self.rows)
            sizes, times = np.unique(counts, return_counts=True)
            log_chance = times @ np.logaddexp.reduce(np.outer(sizes, np.log(shares)), axis=1)
            # A rare value is not stored, so it must not be one that is looked up.
            safe = stored & (self.axes[other].snap(values) == values)
            if self.is_surprising(log_chance, 1 + len(CALENDAR)) and counts[safe].sum() >= LEAST_COVERED * len(
                self.rows
            ):
                yield Lookup(*self.of(place, other), via, keys[safe].tolist(), values[safe].tolist())

    def lookups(self) -> list[Lookup]:
        """The simplest first: those with the fewest keys, and among equals those that start from a category."""
        ways = {"day": ["value", *CALENDAR], "time of day": ["value", "hour"]}
        found = [
            rule
            for j, a in enumerate(self.axes)
            for via in ways.get(a.unit, ["value"])
            for rule in self._lookups_from(j, via)
        ]
        return sorted(found, key=lambda rule: (rule.via == "value", len(rule.keys), not rule.axes[0].nominal))

    def _empty_values(self, place: int) -> list[float]:
        axis = self.axes[place]
        zero = axis.unit == "number" and axis.low <= 0 <= axis.high
        return [0.0] * zero + ([] if axis.missing is None else [axis.missing])

    def forced(self) -> Iterator[Forced]:
        """Zeros and gaps that another axis's value forces."""
        targets = [
            (j, value, self.rows[:, j] == value) for j in range(len(self.axes)) for value in self._empty_values(j)
        ]
        targets = [target for target in targets if 0 < target[2].mean() < 1]
        for place, axis in enumerate(self.axes if targets else ()):
            keys, codes, counts = np.unique(self.rows[:, place], return_inverse=True, return_counts=True)
            usable = (counts >= axis.min_count) & (
                axis.nominal or len(keys) <= FEW_VALUES or np.isin(keys, self._empty_values(place))
            )
            for other, value, has in targets if usable.any() else ():
                always = usable & (np.bincount(codes, has) == counts)
                if other == place or not always.any():
                    continue
                share, only = has.mean(), bool(counts[always].sum() == has.sum())
                if only:
                    log_chance = len(has) * (share * np.log(share) + (1 - share) * np.log1p(-share))
                    always &= self.is_surprising(log_chance + len(keys) * np.log(2))
                else:
                    always &= [self.is_surprising(n * np.log(share), len(keys)) for n in counts * always]
                if always.any():
                    yield Forced(*self.of(place, other), keys[always].tolist(), value, only)

    def orders(self) -> Iterator[Order]:
        """Between numbers, or between dates, whose ranges overlap."""
        some, axes = self.rows[:SCREENED_ROWS], self.axes
        for a, b in permutations(range(len(axes)), 2):
            if axes[a].unit != axes[b].unit or axes[a].nominal or (axes[a].name + axes[b].name).count(" (time)"):
                continue
            timed = all(j + 1 < len(axes) and axes[j + 1].name == f"{axes[j].name} (time)" for j in (a, b))
            rule = Order(*self.of(a, b, *[a + 1, b + 1] * timed))
            if rule.broken(some).any() or rule.broken(self.rows).any():
                continue
            rows = self.rows[rule.present(self.rows)]
            # The chance that a row is in order, if the two are independent.
            chance = np.searchsorted(np.sort(rows[:, a]), rows[:, b], "right").mean() / len(rows) if len(rows) else 1
            flag = any(len(np.unique(rows[:, j])) <= 2 for j in (a, b))
            if chance <= 0.95 and not flag and self.is_surprising(len(rows) * np.log(chance)):
                yield replace(rule, strict=bool((rule.lead(rows) > 0).all()))


def _deciding(found: Sequence[Rule]) -> list[Rule]:
    """At most one rule for each axis, with no circle, in an order in which each finds its inputs ready."""
    chosen: dict[int, Rule] = {}

    def ordered(rules: dict[int, Rule]) -> list[Rule]:
        inputs = {place: rule.reads for place, rule in rules.items()}
        return [rules[place] for place in TopologicalSorter(inputs).static_order() if place in rules]

    for rule in found:
        try:
            ordered(more := {rule.places[-1]: rule} | chosen)
        except CycleError:
            continue
        chosen = more
    return ordered(chosen)


def _implied_orders(deciding: Sequence[Rule], orders: Sequence[Order]) -> set[Any]:
    pairs = {(rule.places[0], rule.places[1]) for rule in orders}
    parts = {(j, rule.places[-1]) for rule in deciding if isinstance(rule, Sum) for j in rule.reads}
    lookups = {pair for rule in deciding if isinstance(rule, Lookup) for pair in permutations(rule.places)}
    return parts | lookups | {(a, c) for a, b in pairs for b2, c in pairs | parts if b == b2}


def find_rules(train: np.ndarray, rows: np.ndarray, axes: Sequence[Axis]) -> list[Rule]:
    """From training rows, of which no two are one record. A rule that any of the table's `rows` breaks is dropped."""
    search = _Search(train[:, :MOST_AXES], axes[:MOST_AXES])

    def holds(rule: Rule) -> bool:
        return not rule.broken(rows).any()

    deciding = _deciding([rule for rule in (*search.sums(), *search.lookups()) if holds(rule)])
    decided = {rule.places[-1] for rule in deciding}
    # What a rule decides takes no other repair, and it forces nothing that its inputs do not.
    looked_up = {rule.places[-1] for rule in deciding if isinstance(rule, Lookup)}
    forced: dict[frozenset[int], Forced] = {}
    for rule in sorted(search.forced(), key=lambda rule: (not rule.only, not rule.axes[0].nominal)):
        settled = any(
            other.only and other.places[1] == rule.places[1] and other.value == rule.value for other in forced.values()
        )
        echo = any(
            other.only and other.places[1] == rule.places[0] and rule.when == [other.value] for other in forced.values()
        )
        if (
            rule.places[1] not in decided
            and rule.places[0] not in looked_up
            and not settled
            and not echo
            and holds(rule)
        ):
            forced.setdefault(frozenset(rule.places), rule)
    orders = [rule for rule in search.orders() if holds(rule) and not looked_up.issuperset(rule.places)]
    implied = _implied_orders(deciding, orders)
    return [*forced.values(), *(rule for rule in orders if tuple(rule.places[:2]) not in implied), *deciding]
