"""Finding the table in a grid of cells: among titles, blank rows and totals, with or without a header."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data.numbers import NO_NUMBER, TEXT, looks_numeric
from gensweep.data.options import Options
from gensweep.errors import InputError, require

MOST_CELLS = 50_000_000
MOST_COLUMNS = 1000
MOST_NOTE_LINES = 30

TOTAL = r"(?:(?:grand )?totals?|sum):?"


@dataclass(frozen=True)
class Cells:
    """Named columns, each of text or of the type that it came with.

    Attributes:
        named: Whether the columns' names came with the table.
        typed: Whether the columns' dtypes came with it, as in a DataFrame or a Parquet file.
        empty_rows: Rows with nothing in them that were taken for layout.
    """

    frame: pd.DataFrame
    title: str
    named: bool
    notes: list[str]
    typed: bool = False
    empty_rows: int = 0


@dataclass(frozen=True)
class Grid:
    """Cells as they lie in a file.

    Attributes:
        text: Indexed by line, so a blank line leaves a hole in the index. An empty cell is "".
        uneven: The lines that have more or fewer cells than the rest, and how many.
        values: For a worksheet, the same cells with their types.
    """

    text: pd.DataFrame
    notes: list[str]
    uneven: Mapping[int, int] = field(default_factory=dict)
    values: pd.DataFrame | None = None


def within_limits(rows: int, columns: int, title: str) -> None:
    require(rows and columns, f"{title} is empty.")
    require(columns <= MOST_COLUMNS, f"{title} has {columns:,} columns; the limit is {MOST_COLUMNS:,}.")
    require(rows * columns <= MOST_CELLS, f"{title} has {rows * columns:,} cells; the limit is {MOST_CELLS:,}.")


def with_names(frame: pd.DataFrame, names: Sequence[Any] | None) -> pd.DataFrame:
    """Give each column a name of its own: x1, x2, ... where it has none."""
    distinct: dict[str, None] = {}
    for place, name in enumerate([""] * frame.shape[1] if names is None else names, start=1):
        name = str(name).strip() or f"x{place}"
        while name in distinct:
            name = f"{name}_{place}"
        distinct[name] = None
    return frame.set_axis(list(distinct), axis=1).reset_index(drop=True)


def _is_gap(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(NO_NUMBER)


def _is_numeric(cells: pd.Series) -> bool:
    return bool(2 * looks_numeric(cells).sum() > (~_is_gap(cells)).sum())


def _shapes(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"\d+", "9", regex=True)


def _has_header(text: pd.DataFrame) -> bool:
    first, body = text.iloc[0].astype(TEXT), text.iloc[1:1001]
    body = body.iloc[: max(50, 100_000 // text.shape[1])]
    cells = pd.concat([cells for _, cells in body.items()] or [first[:0]])  # One pass, however many columns.
    counts = [
        own.to_numpy(bool).reshape(text.shape[1], -1).sum(axis=1) for own in (looks_numeric(cells), ~_is_gap(cells))
    ]
    numeric, words = 2 * counts[0] > counts[1], ~(looks_numeric(first) | _is_gap(first)).to_numpy()
    if (words & numeric).any():
        return True
    labels = first[first != ""].tolist()
    if len(labels) > 1 and labels == [str(j) for j in range(len(labels))]:  # As pandas names an array's columns.
        return True
    if not words.any():
        return False
    # A name is a word that does not come again in its column, not even with other digits.
    shapes = _shapes(cells).to_numpy(object).reshape(text.shape[1], -1)
    again = (shapes == _shapes(first).to_numpy(object)[:, None]).any(axis=1)[words]
    if not numeric.any():
        return bool(2 * again.sum() < len(again))
    # Numbers can be names too, such as years, if the other names stand above a few categories or above dates.
    regular = np.array([10 * len(set(own)) <= len(own) for own in shapes])[words]
    named = looks_numeric(first)[numeric].all() and first[numeric].is_unique and first[numeric].str.isdigit().all()
    return bool(named and numeric.sum() > 1 and regular.all() and not again.any())


def _is_note(text: pd.DataFrame, place: int, body: pd.DataFrame, set_apart: bool) -> bool:
    """Whether a row with few cells is a remark, and not a record with gaps."""
    row = text.iloc[place]
    label = (row != "").idxmax()
    cell, column = pd.Series([row[label]], dtype=TEXT), body[label]
    if _is_gap(cell)[0] or (_shapes(column) == _shapes(cell)[0]).any():
        return False
    if _is_numeric(column):
        return not looks_numeric(cell)[0]
    return set_apart or len(cell[0]) > column.str.len().max()


def _end(grid: Grid, filled: np.ndarray, rows: np.ndarray) -> int:
    """How many of the table's `rows` come before its totals and notes."""
    text, end = grid.text, len(rows)
    tail = rows[-MOST_NOTE_LINES:]
    full = tail[filled[tail] > filled[rows].max() / 2]
    last = full[-1] if len(full) else rows[-1]
    body = text.iloc[rows[rows <= last][1:1001]]
    while rows[end - 1] > last and len(body):
        place = rows[end - 1]
        line = text.index[place]
        set_apart = line in grid.uneven or line - text.index[last] > end - 1 - np.searchsorted(rows, last)
        if not _is_note(text, place, body, set_apart):
            break
        end -= 1
    closing = text.iloc[rows[end - 1]].astype(TEXT)
    labels = closing[closing.str.fullmatch(TOTAL, case=False).astype(bool)]
    return end - any((text[j] == label).sum() == 1 for j, label in labels.items())


def _start(grid: Grid, filled: np.ndarray, rows: np.ndarray) -> int:
    """How many of the table's `rows` are titles."""
    head = rows[: MOST_NOTE_LINES + 1]
    even = np.array([line not in grid.uneven for line in grid.text.index[head]])
    start = int(np.argmax(even & (filled[head] > filled[head].max() / 2)))
    body = grid.text.iloc[rows[start : start + 1001]]
    if not start or _has_header(body):
        return start
    while start and not _is_note(grid.text, rows[start - 1], body, True):
        start -= 1
    # A header with too few names is no title: its rows were split in the wrong places.
    return start - bool(start and (filled[rows[start - 1]] > 1 or grid.uneven.get(grid.text.index[start - 1], 0) > 1))


def find_table(grid: Grid, title: str, options: Options) -> Cells:
    """Leave out what is only layout, and name the columns."""
    text, notes = grid.text, list(grid.notes)
    present = np.column_stack([(cells != "").to_numpy(bool) for _, cells in text.items()])
    filled = present.sum(axis=1)
    rows = np.flatnonzero(filled)
    require(len(rows), f"{title} is empty.")
    require(len(rows) > 1, f"{title} has only one row.")
    if options.skip is None and (start := _start(grid, filled, rows)):
        notes.append(f"Left out: {start} line(s) above the table.")
        rows = rows[start:]
    if (end := _end(grid, filled, rows)) < len(rows):
        notes.append(f"Left out: {len(rows) - end} line(s) of totals or notes below the table.")
        rows = rows[:end]
    require(len(rows) > 1, f"{title} has only one row.")
    if len(uneven := text.index[rows].intersection(list(grid.uneven))):
        raise InputError(
            f"Line {uneven.min()} of {title} has {grid.uneven[uneven.min()]} cells, but most have {text.shape[1]}. "
            "Mend it, or pass --separator, or --skip for lines above the table."
        )

    used = present[rows].any(axis=0)
    named = _has_header(text.iloc[rows[:1001], used]) if options.header is None else options.header
    if not named:
        notes.append("There is no header, so the columns are named x1, x2, ... (--header overrides this).")
    names, records = text.iloc[rows[0], used].tolist() if named else None, rows[int(named) :]
    empty = np.flatnonzero(filled == 0)
    empty = empty[empty > rows[0]]
    # Where every column has gaps, some records have nothing else. Elsewhere, an empty row is layout.
    if used.sum() == 1 or not present[records][:, used].all(axis=0).any():
        inside = empty < (rows[-1] if filled[rows[-1] + 1 :].any() or len(empty) > len(records) else len(text))
        records, empty = np.union1d(records, empty[inside]), empty[~inside]
    if (empty < rows[-1]).any():
        notes.append(f"Left out: {np.count_nonzero(empty < rows[-1]):,} empty row(s).")
    cells = text if grid.values is None else grid.values
    unbroken = records[-1] - records[0] == len(records) - 1
    frame = cells.iloc[slice(records[0], records[-1] + 1) if unbroken else records, used]
    within_limits(len(frame), frame.shape[1], title)
    return Cells(with_names(frame, names), title, named, notes, empty_rows=len(empty))
