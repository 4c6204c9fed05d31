"""Samples out to a file, a piece at a time."""

import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow import parquet
lazy from xlsxwriter import Workbook

from gensweep import files
from gensweep.data.axes import Axis
from gensweep.data.columns import Number
from gensweep.data.formulas import guarded
from gensweep.data.schema import Schema
from gensweep.errors import one_of, require

SHEET_ROWS = 1_048_575

Pieces = Iterator[tuple[np.ndarray, int]]
"""Rows, and the number of the first."""


def _numbered(pieces: Iterable[np.ndarray]) -> Pieces:
    first = 0
    for rows in pieces:
        yield rows, first
        first += len(rows)


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    """Cells are quoted only where they must be. Arrow's own writer would quote every number beside a marker."""
    risky = f'["\r\n{separator}]' + "|^$" * (len(columns) == 1)
    cells = []
    for texts in columns:
        if pc.any(needs := pc.match_substring_regex(texts, risky)).as_py():
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
            texts = pc.if_else(needs, quoted, texts)
        cells.append(texts)
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, separator), "\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()


def _write_text(target: BinaryIO, separator: str, pieces: Pieces, schema: Schema) -> None:
    target.write(_lines([guarded(pa.array([column.name])) for column in schema.columns], separator))
    for rows, first in pieces:
        target.write(_lines([guarded(cells.combine_chunks()) for cells in schema.text(rows, first)], separator))


def _example(schema: Schema) -> pd.DataFrame:
    """A row with no gap, which shows the columns' types."""
    return schema.frame(np.array([[axis.low for axis in schema.modelled]]))


def _mixes_types(cells: pd.Series) -> bool:
    return cells.dtype == "category" and "mixed" in cells.cat.categories.inferred_type


def _write_parquet(target: BinaryIO, pieces: Pieces, schema: Schema) -> None:
    def arrow(frame: pd.DataFrame) -> pa.Table:
        for column in schema.columns:
            if isinstance((cells := frame[column.name]).dtype, pd.SparseDtype):
                frame[column.name] = cells.sparse.to_dense()
            elif re.search("mixed|:interval", column.dtype or "") or _mixes_types(cells):
                frame[column.name] = cells.astype("string")
        return pa.Table.from_pandas(frame, preserve_index=False)

    types = arrow(_example(schema)).schema
    for place, field in enumerate(types):
        if pa.types.is_decimal(field.type):  # One row does not show how many digits the others need.
            types = types.set(place, field.with_type(pa.decimal128(38, max(field.type.scale, 12))))
    with parquet.ParquetWriter(target, types) as writer:
        for rows, first in pieces:
            writer.write_table(arrow(schema.frame(rows, first)).cast(types))


def _sheet_cells(typed: pd.Series, texts: list[str]) -> list[Any]:
    """Numbers, flags and dates keep their types. A worksheet has no zones, and only 15 digits."""
    kind = typed.dtype.kind
    zoned = kind == "M" and any(getattr(cell, "tzinfo", None) for cell in typed.dropna()[:1])
    if kind not in "biufM" or zoned or (kind in "iu" and (typed >= 10**15).any()):
        return [text or None for text in texts]
    return [text or None if pd.isna(cell) else cell for cell, text in zip(typed.tolist(), texts, strict=True)]


def _write_workbook(target: BinaryIO, pieces: Pieces, schema: Schema) -> None:
    with Workbook(target, {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, type(sheet).write_string)  # `write` would look for formulas and links.
        sheet.write_row(0, 0, [column.name for column in schema.columns])
        for rows, first in pieces:
            frame, texts = schema.frame(rows, first), schema.text(rows, first).to_pydict()
            columns = [_sheet_cells(cells, texts[name]) for name, cells in frame.items()]
            for number, row in enumerate(zip(*columns, strict=True), start=first + 1):
                sheet.write_row(number, 0, row)


def _write_array(target: BinaryIO, pieces: Pieces, schema: Schema) -> None:
    texts = [name for name, cells in _example(schema).items() if not pd.api.types.is_numeric_dtype(cells)]
    require(not texts, f"A .npy file cannot hold the text in {', '.join(texts)}. Write a .csv or .parquet file.")
    frame = pd.concat([schema.frame(rows, first) for rows, first in pieces])
    plain = all(isinstance(dtype, np.dtype) for dtype in frame.dtypes)
    np.save(
        target,
        np.column_stack([c.to_numpy() if plain else c.to_numpy(float, na_value=np.nan) for _, c in frame.items()]),
    )


def write_rows(path: Path | None, pieces: Iterable[np.ndarray], schema: Schema | None, n: int) -> None:
    """In the format that the suffix names. Without a path, CSV goes to standard output."""
    suffix = path.suffix.lower() if path else ".csv"
    one_of("The output's suffix", suffix, (".csv", ".tsv", ".parquet", ".xlsx", ".npy"))
    require(suffix != ".xlsx" or n <= SHEET_ROWS, f"A worksheet holds {SHEET_ROWS:,} rows. Write .csv or .parquet.")
    numbered = _numbered(pieces)
    head = next(numbered)
    numbered = itertools.chain([head], numbered)
    if schema is None:
        names = [f"x{j + 1}" for j in range(head[0].shape[1])]
        schema = Schema([Number(name=name) for name in names], [Axis(name, 0, 0) for name in names])
    if path is None:
        _write_text(sys.stdout.buffer, ",", numbered, schema)
        return
    with files.replacing(path) as scratch, scratch.open("wb") as target:
        if suffix in (".csv", ".tsv"):
            _write_text(target, "," if suffix == ".csv" else "\t", numbered, schema)
        else:
            {".parquet": _write_parquet, ".xlsx": _write_workbook, ".npy": _write_array}[suffix](
                target, numbered, schema
            )
