"""A table's columns and axes: the way from cells to the rows that models learn, and back.

Between the two lie a table's *values*: one float for each axis, NaN where a cell is missing, and inf where it cannot
be read. *Rows* are finite, and lack the axes that are constant.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gensweep.data import dtypes
from gensweep.data.axes import LEVEL, Axis
from gensweep.data.columns import KINDS, Category, Column, Number
from gensweep.data.missing import is_missing
from gensweep.data.numbers import TEXT, Notation
from gensweep.data.rules import Rule, restore_rule
from gensweep.errors import InputError, require

RANKED_CELLS = 2_000_000
NULLABLE = {"i": "Int64", "u": "UInt64", "b": "boolean"}


def read_column(column: Column, cells: pd.Series, notation: Notation, markers: Iterable[str] = ()) -> np.ndarray:
    """The values of cells from `dtypes.plain`, as (cells, parts)."""
    present = ~is_missing(cells, [*column.markers, *markers], column.usual_markers, notation)
    values = np.full((len(cells), len(column.parts)), np.nan)
    if present.any():
        values[present] = column.read(cells[present].reset_index(drop=True), notation)
    return values


def _main_direction(values: Sequence[np.ndarray], train: np.ndarray, n: int) -> np.ndarray:
    """For some training rows, the first principal component of the values' ranks. The other rows get NaN."""
    scores, some = np.full(n, np.nan), train[: RANKED_CELLS // max(1, len(values))]
    scores[some] = 0
    if values:
        ranks = pd.DataFrame(np.column_stack([axis[some] for axis in values])).rank(pct=True)
        centred = (ranks - ranks.mean()).fillna(0).to_numpy()
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        scores[some] = centred @ direction * np.sign(direction[np.abs(direction).round(6).argmax()])
    return scores


@dataclass(frozen=True)
class Schema:
    """
    Attributes:
        axes: Those of all the columns, in their order.
        rules: Those that samples must keep, in the order in which rows are repaired.
    """

    columns: Sequence[Column]
    axes: Sequence[Axis]
    rules: Sequence[Rule] = ()

    @classmethod
    def fit(
        cls, columns: Sequence[Column], values: Sequence[np.ndarray], train: np.ndarray, min_count: int = 1
    ) -> tuple[Schema, np.ndarray]:
        """From each column's values and the places of the training rows. Also gives all the values, recoded.

        A category is one axis of a model. With similar levels side by side, it is a smoother one.
        """
        ordered = [own[:, 0] for c, own in zip(columns, values, strict=True) if c.parts[c.name] != LEVEL]
        scores = _main_direction(ordered * (len(ordered) < len(columns)), train, len(values[0]))
        columns, values = zip(*(c.arranged(own, scores) for c, own in zip(columns, values, strict=True)), strict=True)
        axes = []
        for column, own in zip(columns, values, strict=True):
            for place, (name, unit) in enumerate(column.parts.items()):
                part = np.where(np.isfinite(own[:, place]), own[:, place], np.nan) if place else own[:, 0]
                whole = np.nan_to_num(part[~np.isnan(part)]) if place else part  # Gaps show on the first axis alone.
                axes.append(Axis.fit(name, whole if len(whole) else np.zeros(1), part[train], unit, min_count))
        return cls(columns, axes), np.hstack(values)

    @cached_property
    def modelled(self) -> list[Axis]:
        """The axes of a row."""
        return [axis for axis in self.axes if axis.constant is None]

    @cached_property
    def owners(self) -> list[tuple[Column, int]]:
        """For each axis of a row, its column and which of that column's parts it is."""
        parts = [(column, part) for column in self.columns for part in range(len(column.parts))]
        return [owner for owner, axis in zip(parts, self.axes, strict=True) if axis.constant is None]

    def spans(self) -> Iterator[tuple[Column, slice]]:
        """Each column, and where its axes lie among the values."""
        start = 0
        for column in self.columns:
            yield column, slice(start, start := start + len(column.parts))

    def describe(self) -> dict[str, str]:
        """What each column was understood to be."""
        described = {}
        for column, span in self.spans():
            first = self.axes[span.start]
            empty = first.constant is not None and first.constant == first.missing
            share = f"{column.missing_share:.1%}" if column.missing_share >= 0.001 else "under 0.1%"
            gaps = f"; {share} missing" * bool(column.markers)
            described[column.name] = "empty" if empty else column.describe(self.axes[span]) + gaps
        return described

    def label(self, place: int, value: float) -> str:
        """One value of a row's axis, for people."""
        column, part = self.owners[place]
        return "(missing)" if value == self.modelled[place].missing else column.label(value, part)

    def lost_levels(self, real: np.ndarray, fake: np.ndarray) -> dict[str, list[str]]:
        """The levels, commonest first, that the `fake` rows lack although chance cannot explain it."""
        lost = {}
        for place, axis in enumerate(self.modelled):
            if axis.nominal:
                codes, counts = np.unique(real[:, place], return_counts=True)
                # The chance that all of a level's rows fall among the real ones, times the number of levels.
                chance = len(codes) * (len(real) / (len(real) + len(fake))) ** counts
                gone = np.flatnonzero(~np.isin(codes, fake[:, place]) & (chance < 0.05))
                lost[axis.name] = [self.label(place, codes[k]) for k in sorted(gone, key=lambda k: -counts[k])]
        return {name: levels for name, levels in lost.items() if levels}

    def rows(self, values: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Where a timestamp is missing, its time is the lowest or, with `rng`, that of another row."""
        rows = np.empty((len(values), len(self.modelled)))
        varying = (own for axis, own in zip(self.axes, values.T, strict=True) if axis.constant is None)
        for place, (axis, own) in enumerate(zip(self.modelled, varying, strict=True)):
            if self.owners[place][1] and not (known := np.isfinite(own)).all():
                own = np.where(known, own, axis.low if rng is None else rng.choice(own[known], len(own)))
            rows[:, place] = axis.filled(own)
        return rows

    def snap(self, rows: np.ndarray) -> np.ndarray:
        """Move each value, in place, to the nearest that its axis can hold."""
        for place, axis in enumerate(self.modelled):
            rows[:, place] = axis.snap(rows[:, place])
        return rows

    def repair(self, rows: np.ndarray) -> np.ndarray:
        """Make snapped rows keep the rules, in place, as far as that can be done."""
        rng = np.random.default_rng(0)
        for rule in [*self.rules] * 2:  # One repair can undo another.
            rule.repair(rows, rng)
        return rows

    def is_valid(self, rows: np.ndarray) -> np.ndarray:
        """Which rows keep every rule, with totals that lie within their bounds."""
        valid = np.ones(len(rows), bool)
        for rule in self.rules:
            axis, own = rule.axes[-1], rows[:, rule.places[-1]]
            valid &= ~rule.broken(rows) & (axis.is_missing(own) | (own.clip(axis.low, axis.high) == own))
        return valid

    def values(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `rows`."""
        values, varying = np.empty((len(rows), len(self.axes)), order="F"), iter(rows.T)
        for place, axis in enumerate(self.axes):
            own = next(varying) if axis.constant is None else np.full(len(rows), axis.constant)
            values[:, place] = np.where(axis.is_missing(own), np.nan, own)
        return values

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """The rows of a table that has these columns."""
        blocks = []
        for column, span in self.spans():
            if all(axis.constant is not None for axis in self.axes[span]):
                blocks.append(np.zeros((len(frame), len(column.parts))))
                continue
            require(column.name in frame, f"The table has no column {column.name!r}.")
            cells = dtypes.plain(column.name, frame[column.name].reset_index(drop=True), Notation("."))
            blocks.append(values := read_column(column, cells, Notation(".")))
            known = np.isfinite(values[:, 0]) | (np.isnan(values[:, 0]) & (self.axes[span.start].missing is not None))
            if not known.all():
                raise InputError(f"Column {column.name!r} has an unknown value, {cells.iloc[known.argmin()]!r}.")
        return self.rows(np.hstack(blocks))

    def _cells(self, rows: np.ndarray, first: int, as_text: bool) -> Iterator[tuple[Column, pd.Series]]:
        values = self.values(rows)
        for column, span in self.spans():
            present = np.flatnonzero(~np.isnan(values[:, span.start]))
            cells = (column.spell if as_text else column.write)(values[present, span], first + present)
            if self.axes[span.start].missing is not None:
                cells = cells.astype(NULLABLE.get(cells.dtype.kind, cells.dtype))
                cells = cells.set_axis(present).reindex(pd.RangeIndex(len(rows)))
            yield column, cells

    @staticmethod
    def _markers(column: Column, n: int, first: int) -> pd.Series:
        """A marker for each row, at the rates that they had. The golden ratio spreads them evenly."""
        spread = np.arange(first, first + n) * 0.6180339887498949 % 1
        chosen = np.searchsorted(np.cumsum(list(column.markers.values()))[:-1], spread)
        return pd.Series(pd.array(list(column.markers), dtype=TEXT).take(chosen))

    def frame(self, rows: np.ndarray, first: int = 0) -> pd.DataFrame:
        """Rows as a DataFrame. `first` is the number of the first row, which keeps placeholders distinct."""
        frame = {}
        for column, cells in self._cells(rows, first, as_text=False):
            if cells.dtype == TEXT:
                cells = pd.Series(cells.to_numpy(object, na_value=None)).infer_objects()
            if column.dtype and any(column.markers):  # A DataFrame's own markers, such as -999, are values in it.
                markers = self._markers(column, len(rows), first).replace("", None)
                if pd.api.types.is_numeric_dtype(column.dtype.removeprefix("arrow:")):
                    markers = pd.to_numeric(markers.astype(object))
                cells = cells.astype(object).where(cells.notna(), markers.astype(object)).infer_objects()
            frame[column.name] = column.in_dtype(cells)
        return pd.DataFrame(frame)

    def text(self, rows: np.ndarray, first: int = 0) -> pa.Table:
        """Rows as a text file has them, with each missing value's marker."""
        table = {}
        for column, cells in self._cells(rows, first, as_text=True):
            texts = pa.array(cells.astype(TEXT) if cells.dtype.kind in "bO" else cells, from_pandas=True).cast(
                pa.string()
            )
            if texts.null_count and column.markers:
                texts = texts.fill_null(pa.array(self._markers(column, len(rows), first)).cast(pa.string()))
            table[column.name] = texts.fill_null("")
        return pa.table(table)

    def stored(self) -> dict[str, Any]:
        """As JSON."""
        columns = [{"kind": column.kind, **asdict(column)} for column in self.columns]
        rules = [rule.stored() for rule in self.rules]
        return {"columns": columns, "axes": [asdict(axis) for axis in self.axes], "rules": rules}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Schema:
        """The inverse of `stored`."""
        columns = [KINDS[c["kind"]](**{key: c[key] for key in c if key != "kind"}) for c in stored["columns"]]
        plain = cls(columns, [Axis(**axis) for axis in stored["axes"]])
        return cls(columns, plain.axes, [restore_rule(rule, plain.modelled) for rule in stored["rules"]])

    @classmethod
    def of_format1(cls, stored: Sequence[Mapping[str, Any]]) -> Schema:
        """Format 1 described each column by one axis, with its kind and its levels."""
        columns, axes = list[Column](), []
        for old in stored:
            name, kind, levels = old["name"], old["kind"], old["levels"]
            columns.append(Category(name=name, levels=levels) if levels else Number(name=name, whole=kind == "integer"))
            bounds = {key: old[key] for key in ("low", "high", "step", "decimals")}
            constant = 0 if kind == "constant" else None
            axes.append(Axis(name, unit=LEVEL if levels else "number", constant=constant, **bounds))
        return cls(columns, axes)
