"""Several tables read by the schema of the first, so that they can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data import dtypes
from gensweep.data.columns import Column
from gensweep.data.columns.category import RARE
from gensweep.data.columns.identifier import as_text
from gensweep.data.formulas import unguarded
from gensweep.data.grid import Cells
from gensweep.data.missing import is_missing
from gensweep.data.options import Options
from gensweep.data.reading import read_cells
from gensweep.data.schema import Schema, read_column
from gensweep.data.understanding import Table, notation_of, understand
from gensweep.errors import require

LAYOUT_SHARE = 0.02
"""A table may have this many more empty rows than the real one before they count as records."""


@dataclass(frozen=True)
class Matched:
    """
    Attributes:
        rows: Of each table.
        identifiers: For each column of identifiers that all the tables have, each table's.
    """

    schema: Schema
    rows: list[np.ndarray]
    identifiers: dict[str, list[pd.Series]]
    notes: list[str]


def _renamed(cells: Cells, real: Cells, kept: Sequence[str]) -> pd.DataFrame:
    """Match the columns to the real table's: by name, or by position if one of the tables has no names."""
    frame, known = cells.frame, {name.casefold(): name for name in kept if name not in cells.frame}
    frame = frame.rename(columns=lambda name: name if name in kept else known.pop(unguarded(name).casefold(), name))
    if not (cells.named and real.named) and (not cells.named or not set(kept) <= set(frame.columns)):
        for names in (real.frame.columns, kept):
            if frame.shape[1] == len(names):
                return frame.set_axis(names, axis=1)
    return frame


def _frame(cells: Cells, real: Cells, table: Table) -> pd.DataFrame:
    names = [column.name for column in table.columns]
    frame = _renamed(cells, real, names)
    lacking = [name for name in names if name not in frame and name not in table.identifiers]
    require(
        not lacking,
        f"{cells.title} has no column {', '.join(map(repr, lacking))}. To compare the rest, pass --exclude.",
    )
    frame = frame[[name for name in names if name in frame]]
    if cells.empty_rows / len(frame) > real.empty_rows / len(real.frame) + LAYOUT_SHARE:
        frame = frame.reindex(pd.RangeIndex(len(frame) + cells.empty_rows))
    return frame


def _pool_rare(column: Column, values: list[np.ndarray], min_count: int) -> bool:
    """If a generator has pooled the rare levels, as ours does, pool them in every table."""
    levels = list(getattr(column, "levels", ()))
    if RARE not in levels or (values[0] == levels.index(RARE)).any():
        return False
    counts = np.bincount(values[0][np.isfinite(values[0])].astype(int), minlength=len(levels))
    for own in values:
        own[np.isin(own, np.flatnonzero((counts > 0) & (counts < min_count)))] = levels.index(RARE)
    return True


def read_matched(real: Any, others: dict[str, tuple[Any, Options]], options: Options) -> Matched:
    """Read the real table, and then each of the `others`, given by its role, with the real one's codecs."""
    cells = read_cells(real, options)
    table = understand(cells, replace(options, min_count=1))
    notes, sides = [f"Real: {note}" for note in table.notes], []
    for role, (source, theirs) in others.items():
        own = read_cells(source, theirs, where_they_apply=True)
        frame = _frame(own, cells, table)
        sides.append((role, frame, notation_of(frame, theirs, table.notation.decimal)))
        notes += [f"{role}: {note}" for note in own.notes if len(frame) == len(own.frame) or "empty row" not in note]

    columns, pooled, identifiers = [], [], {}
    for column, first in zip(table.columns, table.values, strict=True):
        name, values = column.name, [first]
        if any(name not in frame for _, frame, _ in sides):
            notes.append(f"The identifiers in {name} are not compared: not every table has the column.")
            continue
        seen = [table.identifiers.get(name)]
        for role, frame, notation in sides:
            plain = dtypes.plain(name, frame[name], notation)
            present = plain[~is_missing(plain, [*column.markers, *options.missing], column.usual_markers, notation)]
            column = column.widened(present)
            values.append(read_column(column, plain, notation, options.missing))
            seen.append(as_text(present) if name in table.identifiers else None)
            if (unread := np.isinf(values[-1][:, 0])).any():
                example = str(plain.iloc[unread.argmax()])[:40]
                notes.append(f"{role}: {unread.sum():,} cell(s) of {name} are no {column.kind}s, such as {example!r}.")
        if _pool_rare(column, values, options.min_count):
            notes.append(f"In {name}, levels with under {options.min_count} real rows count as {RARE}.")
        if name in table.identifiers:
            identifiers[name] = [own.dropna() for own in seen if own is not None]
        columns.append(column)
        pooled.append(np.vstack(values))
    require(columns, f"{cells.title} has only identifiers. --numbers takes one as numbers.")
    # Bounds and the order of levels come from all the tables alike, so that they favour none.
    schema, everything = Schema.fit(columns, pooled, np.random.default_rng(0).permutation(len(pooled[0])))
    require(schema.modelled, f"Every column of {cells.title} is constant or an identifier.")
    ends = np.cumsum([len(cells.frame), *(len(frame) for _, frame, _ in sides)])
    return Matched(schema, np.split(schema.rows(everything), ends[:-1]), identifiers, notes)
