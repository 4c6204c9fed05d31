"""Labels, from two to many thousands."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from gensweep.data import dtypes
from gensweep.data.axes import LEVEL, Axis
from gensweep.data.columns.base import Column
from gensweep.data.formulas import unguarded
from gensweep.data.numbers import MISSING, Notation

RARE = "(rare)"
MOST_UNUSED = 100
"""A larger categorical dtype loses the categories that no row has: they may be the names of filtered-out rows."""


def _key(level: Any) -> str:
    """The same for all the ways in which other programs write a level back: 7 and 7.0, 01 and 1, True and TRUE."""
    text = unicodedata.normalize("NFKC", unguarded(str(level))).casefold().strip()
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", text)


def _levels(distinct: pd.Index) -> list[Any]:
    """As JSON values."""
    return [level if isinstance(level, str | int | float) else str(level) for level in distinct.tolist()]


@dataclass(frozen=True, kw_only=True)
class Category(Column):
    """
    Attributes:
        levels: Coded 0, 1, ...
        rare: The level that stands for all those that too few rows have.
        pooled: How many levels it stands for.
        declared: The categories of a categorical dtype, in its order.
    """

    kind: ClassVar[str] = "category"
    levels: Sequence[Any]
    rare: Any = None
    pooled: int = 0
    declared: Sequence[Any] = ()

    @classmethod
    def of(cls, name: str, cells: pd.Series, min_count: int, merge: bool, declared: pd.Index | None) -> Category:
        """With `merge`, levels that differ only in letter case or Unicode form take the commonest spelling."""
        counts = cells.value_counts(sort=False).sort_index().sort_values(ascending=False, kind="stable")
        totals: dict[Any, int] = {}
        usual: dict[Any, Any] = {}
        for level, count in zip(_levels(counts.index), counts.tolist(), strict=True):
            fold = unicodedata.normalize("NFKC", level).casefold() if merge and isinstance(level, str) else level
            spelled = usual.setdefault(fold, level)
            totals[spelled] = totals.get(spelled, 0) + count
        # A flag or an interval that the user has cut gives no row's secret away.
        public = cells.dtype.kind == "b" or (declared is not None and isinstance(declared, pd.IntervalIndex))
        levels = [level for level, count in totals.items() if count >= min_count or public]
        rare = None
        if hidden := totals.keys() - levels:
            rare = RARE if isinstance(next(iter(hidden)), str) else min(-1, int(min(levels, default=0)) - 1)
            while rare in hidden and rare != RARE:
                rare -= 1  # type: ignore[operator]
            levels += [] if rare in levels else [rare]
        order: list[Any] = []
        if declared is not None:
            known, gone = {_key(level): level for level in levels}, set(map(_key, hidden))
            unused = len(declared) <= MOST_UNUSED
            named = [c for c in _levels(declared) if _key(c) in known or (unused and _key(c) not in gone)]
            spelled_as = {str(category).strip(): category for category in named}
            levels = [spelled_as.get(str(level), level) for level in levels]
            order = list(dict.fromkeys([*named, *levels]))
        return cls(name=name, levels=levels, rare=rare, pooled=len(hidden), declared=order)

    @property
    def parts(self) -> dict[str, str]:
        return {self.name: LEVEL}

    @property
    def usual_markers(self) -> Collection[str]:
        return MISSING - {str(level).lower() for level in self.levels}

    @cached_property
    def _codes(self) -> tuple[dict[str, int], dict[str, int]]:
        numbered = list(enumerate(self.levels))[::-1]
        return {str(level).strip(): code for code, level in numbered}, {_key(level): code for code, level in numbered}

    def _code(self, level: Any) -> int | None:
        exact, loose = self._codes
        return exact[str(level)] if str(level) in exact else loose.get(_key(level))

    def read(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        places, distinct = pd.factorize(cells)
        other = np.inf if self.rare is None else self._code(self.rare)
        codes = [other if (code := self._code(level)) is None else code for level in _levels(distinct)]
        return np.array(codes, float)[places, None]

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels)

    def write(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        return pd.Series(self._index.take(values[:, 0].astype(np.int64)))

    def label(self, value: float, part: int = 0) -> str:
        return str(self.levels[int(value)]) if value < len(self.levels) else "(unreadable)"

    def describe(self, axes: Sequence[Axis]) -> str:
        if self.pooled:
            kept = len(self.levels) - 1
            return f"category, {kept:,} levels, and {self.pooled:,} rare that come back as {self.rare}"
        return f"category, {len(self.levels):,} levels" if len(self.levels) > 1 else f"constant, {self.levels[0]}"

    def widened(self, cells: pd.Series) -> Self:
        new = {_key(level): level for level in _levels(pd.Index(cells.unique())) if self._code(level) is None}
        return replace(self, levels=[*self.levels, *new.values()])

    def arranged(self, values: np.ndarray, scores: np.ndarray) -> tuple[Self, np.ndarray]:
        present = np.isfinite(values[:, 0])
        codes, scored = values[present, 0].astype(np.int64), np.isfinite(scores[present])
        counts, sums = (np.bincount(codes[scored], w, len(self.levels)) for w in (None, scores[present][scored]))
        order = np.lexsort((np.array(list(map(str, self.levels))), -counts, (sums / (counts + 1)).round(9)))
        recoded = values.copy()
        recoded[present, 0] = order.argsort()[codes]
        return replace(self, levels=[self.levels[code] for code in order]), recoded

    def in_dtype(self, cells: pd.Series) -> pd.Series:
        family, _, inner = (self.dtype or "").partition(":")
        if family not in ("category", "ordered"):
            return super().in_dtype(cells)
        declared = list(dict.fromkeys([*self.declared, *filter(None, self.markers)]))
        categories = pd.Series(declared)
        if RARE not in declared or inner in ("str", "object:string"):
            categories = dtypes.restored(categories, inner)
        codes = pd.Index(declared, dtype=object).get_indexer(cells.astype(object))
        return pd.Series(
            pd.Categorical.from_codes(codes, pd.Index(categories, dtype=categories.dtype), family == "ordered")
        )
