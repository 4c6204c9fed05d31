"""From a file, an array or a DataFrame to named columns of cells."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gensweep.data.delimited import read_delimited
from gensweep.data.grid import Cells, Grid, find_table, with_names, within_limits
from gensweep.data.numbers import TEXT
from gensweep.data.options import Options
from gensweep.errors import InputError, require

MOST_BYTES = 2_000_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT_OPTIONS, GRID_OPTIONS = ("separator", "encoding"), ("skip", "header")


def _sheet_cell(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell.strip() if isinstance(cell, str) else cell


def _read_sheet(path: Path, options: Options) -> Grid:
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    wanted = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if options.sheet is not None:
        known = {str(number): name for number, name in enumerate(names, start=1)} | {name: name for name in names}
        require(str(options.sheet) in known, f"{path} has no sheet {options.sheet!r}, only {', '.join(names)}.")
        wanted = [known[str(options.sheet)]]
    for name in wanted:
        sheet = book.get_sheet_by_name(name)
        if sheet.start is not None:
            within_limits(sheet.height, sheet.width, str(path))
            rows = sheet.to_python()[max(0, (options.skip or 0) - sheet.start[0]) :]
            require(rows, f"{path} is empty.")
            values = pd.DataFrame([[_sheet_cell(cell) for cell in row] for row in rows], dtype=object)
            notes = [f"Read sheet {name!r}, of {len(names)}. --sheet picks another."] * (len(names) > 1)
            return Grid(values.map(str).astype(TEXT), notes, values=values)
    raise InputError(f"{path} is empty.")


def _from_memory(source: Any, title: str) -> Cells:
    typed = isinstance(source, pd.DataFrame | pd.Series)
    if typed:
        frame = pd.DataFrame(source)
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
    else:
        array = np.asarray(source)
        require(array.ndim in (1, 2), f"{title} has shape {array.shape}, not (rows, columns).")
        within_limits(len(array), array.shape[1] if array.ndim == 2 else 1, title)
        frame = pd.DataFrame(array).infer_objects()
    within_limits(len(frame), frame.shape[1], title)
    names = None if isinstance(frame.columns, pd.RangeIndex) else frame.columns
    return Cells(with_names(frame, names), title, names is not None, [], typed)


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:  # Given a name, Arrow would take one with a colon for a URL.
        stored = parquet.ParquetFile(file)
        within_limits(stored.metadata.num_rows, stored.metadata.num_columns, str(path))
        table = stored.read()
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and name in frame and frame[name].dtype.kind == "f":
            frame[name] = pd.array(column, pd.ArrowDtype(column.type))  # Gaps would make floats of whole numbers.
    return frame


def _refuse_unused(options: Options, names: tuple[str, ...], what: str) -> None:
    given = [f"--{name}" for name in names if getattr(options, name) != getattr(Options(), name)]
    require(not given, f"{' and '.join(given)} cannot apply to {what}.")


def read_cells(source: Any, options: Options, where_they_apply: bool = False) -> Cells:
    """Open a CSV file, a workbook, a Parquet or .npy file, an array or a DataFrame.

    An option that does not apply to the source is refused, unless the options are only meant `where_they_apply`.
    """
    asked = Options() if where_they_apply else options
    if not isinstance(source, str | Path):
        _refuse_unused(asked, ("sheet", *TEXT_OPTIONS, *GRID_OPTIONS), "a table in memory")
        return _from_memory(source, "The table")
    path = Path(source).expanduser()
    require(path.is_file(), f"There is no file {path}.")
    size, suffix = path.stat().st_size, path.suffix.lower()
    require(size, f"{path} is empty.")
    require(size <= MOST_BYTES, f"{path} has {size / 1e9:.1f} GB; the limit is {MOST_BYTES / 1e9:g} GB.")
    if suffix not in (*WORKBOOKS, ".npy", ".parquet", ".pq"):
        _refuse_unused(asked, ("sheet",), "a text file")
        return find_table(read_delimited(path, options), str(path), options)

    unused = TEXT_OPTIONS if suffix in WORKBOOKS else ("sheet", *TEXT_OPTIONS, *GRID_OPTIONS)
    _refuse_unused(asked, unused, f"a {suffix} file")
    try:
        if suffix in WORKBOOKS:
            return find_table(_read_sheet(path, options), str(path), options)
        if suffix == ".npy":
            return _from_memory(np.load(path, mmap_mode="r", allow_pickle=False), str(path))
        return _from_memory(_read_parquet(path), str(path))
    except InputError:
        raise
    except (ValueError, OSError, CalamineError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as a {suffix} file: {error}") from error
