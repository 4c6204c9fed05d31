"""Which columns are numbers, which are categories, and what has to be left out."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data import numbers
from gensweep.data.grid import Cells
from gensweep.data.options import Options
from gensweep.data.reading import read_cells
from gensweep.errors import InputError, require

MOST_LEVELS = 100
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DAY = rf"\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|\d{{1,2}}[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}}"
DATE = rf"({_DAY})([ T].*)?|\d{{1,2}}:\d\d(:\d\d.*)?( ?[ap]m)?"
WITH_UNIT = r"\(?[-+]?[$€£¥]\s?-?[\d.,]+\)?|[-+]?[\d.,]+(\s?[%$€£¥]|\s[a-zA-Z°µ/]+)|\([\d.,]+\)|[\d.,]+-"
ID_NAME = r"(?i:(.*[ _.-])?(id|index|idx|key|row ?(names?|numbers?|no)?|no\.?|unnamed: \d+))|.*[a-z]I[dD]"


@dataclass(frozen=True)
class Table:
    """Complete rows. Numbers are float64 columns, and categories are pandas categoricals."""

    frame: pd.DataFrame
    title: str
    notes: list[str]


class _LeftOut(Exception):
    pass


def _is_mostly(cells: pd.Series, pattern: str) -> bool:
    return bool(cells.iloc[:2000].str.fullmatch(pattern, case=False).astype(float).mean() > 0.5)


def _category(name: str, cells: pd.Series, asked: bool, notes: list[str]) -> pd.Series:
    if not all(isinstance(level, str | int | float) for level in cells.dropna().drop_duplicates().tolist()):
        cells = cells.astype("string")  # Levels are stored as JSON.
    counts = cells.value_counts()
    if not asked:
        if len(counts) > MOST_LEVELS or len(counts) > max(10, counts.sum() / 2):
            raise _LeftOut(
                "IDs"
                if len(counts) == counts.sum() and " " not in "".join(map(str, counts.index[:20]))
                else f"free text, {len(counts):,} different values"
            )
        usual = {str(level).casefold(): level for level in counts.index[::-1]}
        if len(usual) < len(counts):
            notes.append(
                f"In {name}, levels that differ only in letter case were merged (--categories keeps them apart)."
            )
            cells = cells.map({level: usual[str(level).casefold()] for level in counts.index})
    return cells.astype(object).astype("category")


def _numbers(name: str, values: np.ndarray, asked: bool) -> pd.Series:
    known = values[~np.isnan(values)]
    require(not (np.abs(known) > 1e100).any(), f"Column {name!r} has numbers above 1e100. Mark them with --missing.")
    if (
        not asked
        and len(known) >= 20
        and (known[:100] % 1 == 0).all()
        and (known % 1 == 0).all()
        and pd.Series(known).is_unique
    ):
        if np.ptp(known) < 1.5 * len(known):
            raise _LeftOut("row numbers")
        if re.fullmatch(ID_NAME, name):
            raise _LeftOut("IDs")
    return pd.Series(values)


def _from_text(name: str, cells: pd.Series, marks: tuple[str, str], options: Options, notes: list[str]) -> pd.Series:
    values = numbers.parse(cells, *marks)
    others = cells[np.isnan(values)].dropna()
    stray = others[~others.str.lower().isin(numbers.NO_NUMBER)]
    present = cells.dropna()
    if (
        present.iloc[:2000].str.fullmatch(r"0\d+").any()
        and _is_mostly(present, r"\d+")
        and present.str.len().nunique() == 1
    ):
        return _category(name, cells, False, notes)  # Codes, such as postcodes.
    if stray.empty:
        return _numbers(name, values, options.columns is not None)
    if _is_mostly(stray, DATE) and 2 * len(stray) > len(present):
        raise _LeftOut("dates")
    row, text = stray.index[0] + 1, stray.iloc[0]
    if np.isfinite(values).sum() >= len(stray) or (
        numbers.looks_numeric(stray.iloc[:2000]).mean() > 0.5 and stray.nunique() > 20
    ):
        way = (
            "Write it like the table's other numbers, or pass --decimal"
            if numbers.looks_numeric(stray.iloc[:1]).all()
            else f"If it marks a gap, pass --missing {text!r}"
        )
        raise InputError(
            f"Column {name!r} holds numbers, but row {row} has {text!r}. "
            f"{way}; if they are labels, --categories {name!r}."
        )
    require(
        stray.nunique() <= 20 or not _is_mostly(stray, WITH_UNIT),
        f"Column {name!r} holds numbers with a unit or an unusual sign, such as {text!r}. "
        "Write plain numbers, or leave it out with --columns.",
    )
    return _category(name, cells.mask(cells.str.lower().isin(numbers.MISSING)), False, notes)


def _typed(name: str, cells: pd.Series, marks: tuple[str, str], options: Options, notes: list[str]) -> pd.Series:
    if cells.dtype.kind in "mM":
        raise _LeftOut("dates")
    if name in options.categories or cells.dtype == "category" or cells.dtype.kind == "b":
        return _category(name, cells, True, notes)
    if cells.dtype.kind not in "iuf":
        return _from_text(name, cells, marks, options, notes)
    exact = cells.dtype.kind == "f" or not (cells.astype(float).abs() > 2**53).any()
    require(exact, f"Column {name!r} has whole numbers above 2^53. Pass --categories {name!r}, or leave it out.")
    # Through text, float32's 0.1 stays 0.1 and does not become 0.10000000149.
    values = cells.astype("string").astype(float) if cells.dtype == np.float32 else cells.astype(float)
    require(not np.isinf(values).any(), f"Column {name!r} is infinite in row {np.isinf(values).argmax() + 1}.")
    return _numbers(name, values.to_numpy(), options.columns is not None)


def _plain(name: str, cells: pd.Series) -> pd.Series:
    """A column in one of the usual dtypes. One that mixes numbers and text stays as it is."""
    if cells.dtype == object:
        cells = cells.where(cells != "").infer_objects()
    kind = pd.api.types.infer_dtype(cells)
    require(kind not in ("bytes", "complex"), f"Column {name!r} holds {kind} values. Leave it out with --columns.")
    if kind in ("decimal", "mixed-integer-float", "integer-na", "floating", "integer") and cells.dtype == object:
        return pd.to_numeric(cells) if kind != "decimal" else cells.astype(float)
    if kind in ("period", "date", "datetime", "time"):
        return pd.Series(pd.NaT, index=cells.index)
    return cells.astype("string").str.strip().replace("", None) if kind in ("string", "empty") else cells


def _spelled(cells: pd.Series, marks: tuple[str, str]) -> pd.Series:
    """Numbers beside text are written with the text's marks, so that they keep their values."""
    if cells.dtype != object:
        return cells
    return cells.map(
        lambda cell: str(cell).replace(".", marks[0]) if isinstance(cell, float) else cell, "ignore"
    ).astype("string")


def _text(cells: pd.Series) -> pd.Series:
    return cells[cells.map(type) == str].astype("string") if cells.dtype == object else cells  # noqa: E721


def _without_markers(cells: pd.Series, markers: Any, marks: tuple[str, str]) -> pd.Series:
    if not markers:
        return cells
    given = pd.Series(markers, dtype="string")
    as_numbers = np.concatenate([numbers.parse(given, *marks), numbers.parse(given, ".", ",")])
    values = cells if cells.dtype.kind in "iuf" else pd.Series(numbers.parse(cells.astype("string"), *marks))
    return cells.mask(cells.isin(markers) | values.isin(as_numbers[~np.isnan(as_numbers)]))


def understand(cells: Cells, options: Options) -> Table:
    frame, title, notes = cells.frame, cells.title, list(cells.notes)
    for name in [*(options.columns or ()), *options.categories]:
        require(name in frame, f"{title} has no column {name!r}. It has: {', '.join(frame.columns[:30])}.")
    raw = {name: _plain(name, frame[name]) for name in options.columns or frame.columns}
    if frame.shape[1] == 1 and frame.dtypes.iloc[0] in ("str", "string") and not options.categories:
        only = frame.iloc[:2000, 0].dropna()
        if (
            _is_mostly(only, r".*\S[\s,;|:]+\S.*")
            and numbers.parse(only, ",", ".").size - np.isfinite(numbers.parse(only, ",", ".")).sum() > len(only) / 2
        ):
            raise InputError(
                f"{title} reads as one column of text, such as {only.iloc[0][:60]!r}. Check that all lines have as "
                "many cells, or name the separator with --separator, or the lines above the header with --skip."
            )
    texts = {
        name: _text(column)
        for name, column in raw.items()
        if column.dtype in ("string", object) and name not in options.categories
    }
    marks = numbers.find_marks(texts, options.decimal, options.thousands)
    if marks[0] == ",":
        notes.append("Numbers have decimal commas.")

    kept, reasons = {}, []
    for name, column in raw.items():
        try:
            typed = _typed(
                name, _without_markers(_spelled(column, marks), options.missing, marks), marks, options, notes
            )
            if typed.isna().mean() > 0.5:
                raise _LeftOut(f"{typed.isna().mean():.0%} empty")
            kept[name] = typed
        except _LeftOut as reason:
            require(
                options.columns is None,
                f"Column {name!r} cannot be modelled ({reason}). --categories takes it as labels.",
            )
            reasons.append(f"{name} ({reason})")
    if reasons:
        notes.append(f"Left out: {', '.join(reasons)}.")
    require(kept, f"{title} has no column that can be modelled. {' '.join(notes)}")

    table = pd.DataFrame(kept)
    if (gaps := table.isna().any(axis=1)).any():
        worst = table.isna().sum().nlargest(3)
        where = ", ".join(f"{count:,} in {name}" for name, count in worst.items() if count)
        require(
            gaps.mean() <= 0.5, f"{gaps.mean():.0%} of the rows of {title} have gaps ({where}). Choose with --columns."
        )
        notes.append(f"Left out: {gaps.sum():,} row(s) with gaps ({where}).")
        table = table[~gaps].reset_index(drop=True)
    return Table(table, title, notes)


def without_double_entries(table: Table) -> Table:
    """Keep one of each record that was entered more than once, which would otherwise sit on both sides of a split.

    In coarse data, rows repeat by chance, and those stay. A repeat counts as an entry when its values are so rare
    together that chance would give it less than once in 1,000 tables.
    """
    frame = table.frame
    keys = pd.util.hash_pandas_object(frame, index=False)
    repeats = np.flatnonzero(keys.duplicated())
    if not len(repeats):
        return table
    expected = np.full(len(repeats), float(len(frame)))
    for _, column in frame.items():
        expected *= column.iloc[repeats].map(column.value_counts(normalize=True)).astype(float).to_numpy()
    # Columns that determine each other make any row look rare, but then it comes back far more than a few times.
    few = keys.iloc[repeats].map(keys.value_counts()).to_numpy() <= 10
    doubles = repeats[(expected < 1e-3) & few]
    if not len(doubles):
        return table
    note = f"Left out: {len(doubles):,} repeat(s) of records that were entered more than once."
    return Table(frame.drop(index=doubles).reset_index(drop=True), table.title, [*table.notes, note])


def read_table(source: Any, options: Options) -> Table:
    cells = source if isinstance(source, Cells) else read_cells(source, options)
    return without_double_entries(understand(cells, options))
