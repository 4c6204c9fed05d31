"""From a file, an array or a DataFrame to named columns of cells. `understanding.py` says what they mean."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data.numbers import NO_NUMBER, looks_numeric
from gensweep.errors import InputError, one_of, require, whole

MOST_BYTES = 2_000_000_000
MOST_CELLS = 50_000_000
MOST_COLUMNS = 1000
MOST_TITLE_LINES = 30
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Options:
    """How to read a table. docs/tables.md describes each."""

    sheet: str | int | None = None
    columns: Sequence[str] | None = None
    categories: Sequence[str] = ()
    missing: Sequence[str] = ()
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip: int | None = None
    header: bool | None = None
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        one_of("decimal", self.decimal, (None, ".", ","))
        if self.skip is not None:
            whole("skip", self.skip, 0)
        for name in ("columns", "categories", "missing"):
            value = getattr(self, name)
            if value is not None:
                object.__setattr__(self, name, [str(v) for v in ([value] if np.isscalar(value) else value)])


@dataclass(frozen=True)
class Cells:
    """
    Attributes:
        named: Whether the columns' names came with the table.
    """

    frame: pd.DataFrame
    title: str
    named: bool
    notes: list[str]


def _within_limits(shape: Sequence[int], title: str) -> None:
    rows, columns = shape
    require(rows and columns, f"{title} is empty.")
    require(columns <= MOST_COLUMNS, f"{title} has {columns:,} columns; the limit is {MOST_COLUMNS:,}.")
    require(rows * columns <= MOST_CELLS, f"{title} has {rows * columns:,} cells; the limit is {MOST_CELLS:,}.")


def _text_grid(path: Path, options: Options, notes: list[str]) -> pd.DataFrame:
    import duckdb

    try:
        text = path.read_text(options.encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        hint = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        raise InputError(f"{path} is not {options.encoding} text. {hint}") from error
    require(text and not text.isspace(), f"{path} is empty.")
    require("\0" not in text[:4096], f"{path} is not text. If it is UTF-16, pass --encoding utf-16.")
    lines = text[: 2**22].splitlines()
    _within_limits((text.count("\n") + 1, max(lines[len(lines) // 2].count(mark) for mark in ",;\t|") + 1), str(path))
    given = {"delim": options.separator and options.separator.replace("\\t", "\t"), "skip": options.skip}
    given = {name: value for name, value in given.items() if value is not None}
    call = (
        "($path, header=false, all_varchar=true, comment='', compression='none'"
        + "".join(f", {k}=${k}" for k in given)
        + ")"
    )
    # DuckDB gets a copy: it would take a name for a pattern or a URL, and it knows few encodings and line ends.
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect(config={"temp_directory": scratch}) as database:
        given["path"] = str(Path(scratch, "table.csv"))
        Path(scratch, "table.csv").write_text(re.sub(r"\n[ \t]+(?=\n|\Z)", "\n", text), "utf-8", newline="\n")
        del text
        try:
            (skipped,) = database.execute(f"select SkipRows from sniff_csv{call}", given).fetchall()[0]
            grid = database.sql(f"select * from read_csv{call}", params=given).to_arrow_table()
        except duckdb.Error as error:
            cause = " ".join(str(error).replace(str(given["path"]), path.name).split("\n")[:3])[:300]
            raise InputError(f"{path} cannot be read as a table. Try --separator or --skip. {cause}") from error
    if options.skip is None and skipped:
        rows = sum(
            looks_numeric(pd.Series(line.replace(";", ",").split(","), dtype="str")).mean() > 0.5
            for line in lines[:skipped]
        )
        require(
            skipped <= MOST_TITLE_LINES and not rows,
            f"Line {skipped + 1} of {path} has more cells than those above. Mend it, or pass --skip or --separator.",
        )
        notes.append(f"Left out: {skipped} line(s) above the table.")
    return grid.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))


def _sheet_grid(path: Path, options: Options, notes: list[str]) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        known = {str(number): name for number, name in enumerate(names, start=1)} | {name: name for name in names}
        require(str(options.sheet or 1) in known, f"{path} has no sheet {options.sheet!r}, only {', '.join(names)}.")
        for name in names if options.sheet is None else [known[str(options.sheet)]]:
            grid = pd.read_excel(book, name, header=None, dtype=str, na_filter=False, skiprows=options.skip)
            if grid.size:
                break
    if len(names) > 1:
        notes.append(f"Read sheet {name!r}, of {len(names)}. --sheet picks another.")
    return grid.astype("string")


def _has_header(grid: pd.DataFrame) -> bool:
    first, body = grid.iloc[0].fillna(""), grid.iloc[1:1001]
    numeric = np.array([2 * looks_numeric(cells).sum() > cells.count() for _, cells in body.items()])
    words = ~(looks_numeric(first) | first.str.lower().isin(NO_NUMBER)).to_numpy()
    if (words & numeric).any():
        return True
    labels = first[first != ""].tolist()
    if len(labels) > 1 and labels == [str(j) for j in range(len(labels))]:  # As pandas names an array's columns.
        return True
    # Among categories, a name is a word that does not come again.
    return bool(words.any()) and not numeric.any() and not (body == first).any(axis=None)


def _from_grid(grid: pd.DataFrame, title: str, options: Options, notes: list[str]) -> Cells:
    """Find the table among blank rows, titles and totals."""
    _within_limits(grid.shape, title)
    grid = pd.DataFrame({j: cells.str.strip().replace("", None) for j, (_, cells) in enumerate(grid.items())})
    filled = grid.notna().sum(axis=1).to_numpy()
    require(filled.any(), f"{title} is empty.")
    full = np.flatnonzero(filled > np.median(filled[filled > 0]) / 2)
    first = full[0] if options.skip is None and full[0] <= MOST_TITLE_LINES else 0
    if filled[:first].any():
        notes.append(f"Left out: {np.count_nonzero(filled[:first])} line(s) above the table.")
    last = full[-1] if len(grid) - full[-1] <= MOST_TITLE_LINES else len(grid) - 1
    if grid.iloc[last].str.fullmatch(r"(grand )?totals?:?|sum", case=False).fillna(False).any():
        last -= 1
    if filled[last + 1 :].any():
        notes.append(f"Left out: {np.count_nonzero(filled[last + 1 :])} line(s) of totals or notes below the table.")
    grid = grid.iloc[first : last + 1]
    grid = grid if filled[first : last + 1].all() else grid[filled[first : last + 1] > 0]
    grid = grid.dropna(axis=1, how="all")
    require(len(grid) > 1, f"{title} has only one row.")
    named = _has_header(grid) if options.header is None else options.header
    if not named:
        notes.append("There is no header, so the columns are named x1, x2, ... (--header overrides this).")
    return _named(grid.iloc[int(named) :], grid.iloc[0].fillna("") if named else None, title, notes)


def _named(frame: pd.DataFrame, names: Any, title: str, notes: list[str]) -> Cells:
    _within_limits(frame.shape, title)
    distinct: list[str] = []
    for place, name in enumerate([""] * frame.shape[1] if names is None else names, start=1):
        name = str(name).strip() or f"x{place}"
        while name in distinct:
            name = f"{name}_{place}"
        distinct.append(name)
    return Cells(frame.set_axis(distinct, axis=1).reset_index(drop=True), title, names is not None, notes)


def _from_memory(source: Any, title: str) -> Cells:
    if not isinstance(source, pd.DataFrame):
        array = np.asarray(source)
        require(array.ndim in (1, 2), f"{title} has shape {array.shape}, not (rows, columns).")
        _within_limits((len(array), array.shape[1] if array.ndim == 2 else 1), title)
        source = pd.DataFrame(array).infer_objects()
    return _named(source, None if isinstance(source.columns, pd.RangeIndex) else source.columns, title, [])


def read_cells(source: Any, options: Options) -> Cells:
    if not isinstance(source, str | Path):
        return _from_memory(source, "The table")
    path, notes = Path(source).expanduser(), list[str]()
    require(path.is_file(), f"There is no file {path}.")
    size = path.stat().st_size
    require(size, f"{path} is empty.")
    require(size <= MOST_BYTES, f"{path} has {size / 1e9:.1f} GB; the limit is {MOST_BYTES / 1e9:g} GB.")
    suffix = path.suffix.lower()
    if suffix not in (*WORKBOOKS, ".npy", ".parquet", ".pq"):
        return _from_grid(_text_grid(path, options, notes), str(path), options, notes)
    from python_calamine import CalamineError

    try:
        if suffix in WORKBOOKS:
            return _from_grid(_sheet_grid(path, options, notes), str(path), options, notes)
        if suffix == ".npy":
            return _from_memory(np.load(path, mmap_mode="r", allow_pickle=False), str(path))
        from pyarrow import parquet

        about = parquet.read_metadata(path)
        _within_limits((about.num_rows, about.num_columns), str(path))
        return _from_memory(pd.read_parquet(path), str(path))
    except InputError:
        raise
    except (ValueError, OSError, CalamineError) as error:
        raise InputError(f"{path} cannot be read as a {suffix} file: {error}") from error
