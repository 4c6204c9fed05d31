"""Samples out to a file, a piece at a time."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gensweep import files
from gensweep.data.columns import Column, to_frame
from gensweep.data.formulas import guarded
from gensweep.errors import one_of, require

SHEET_ROWS = 1_048_575


def _tables(pieces: Iterable[np.ndarray], columns: Sequence[Column]) -> Iterator[pa.Table]:
    for rows in pieces:
        if columns:
            yield pa.Table.from_pandas(to_frame(rows, columns), preserve_index=False).replace_schema_metadata()
        else:
            yield pa.table({f"x{j + 1}": values for j, values in enumerate(rows.T)})


def _without_formulas(table: pa.Table) -> pa.Table:
    texts = (pa.string(), pa.large_string())
    columns = [guarded(column) if column.type in texts else column for column in table.columns]
    return pa.table(columns, guarded(pa.array(table.column_names)).to_pylist())


def _write_arrow(target: Any, suffix: str, tables: Iterator[pa.Table]) -> None:
    tables = tables if suffix == ".parquet" else map(_without_formulas, tables)
    first = next(tables)
    if suffix == ".parquet":
        from pyarrow import parquet

        writer = parquet.ParquetWriter(target, first.schema)
    else:
        from pyarrow import csv

        writer = csv.CSVWriter(
            target, first.schema, write_options=csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
        )
    with writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _write_workbook(path: Path, tables: Iterator[pa.Table]) -> None:
    from xlsxwriter import Workbook

    first = next(tables)
    with Workbook(path, {"constant_memory": True, "strings_to_formulas": False, "strings_to_urls": False}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(
            str, type(sheet).write_string
        )  # Even with the options, `write` reads {=...} as a formula.
        cells = (
            row for table in itertools.chain([first], tables) for row in zip(*table.to_pydict().values(), strict=True)
        )
        for number, row in enumerate(itertools.chain([first.column_names], cells)):
            sheet.write_row(number, 0, row)


def write_rows(path: Path | None, pieces: Iterable[np.ndarray], columns: Sequence[Column], n: int) -> None:
    """In the format that the suffix names. Without a path, CSV goes to standard output."""
    tables = _tables(pieces, columns)
    if path is None:
        _write_arrow(sys.stdout.buffer, ".csv", tables)
        return
    suffix = path.suffix.lower()
    one_of("The output's suffix", suffix, (".csv", ".tsv", ".parquet", ".xlsx", ".npy"))
    with files.replacing(path) as scratch:
        if suffix == ".xlsx":
            require(n <= SHEET_ROWS, f"A worksheet holds {SHEET_ROWS:,} rows. Write a .csv or .parquet file.")
            _write_workbook(scratch, tables)
        elif suffix == ".npy":
            texts = [c.name for c in columns if any(isinstance(level, str) for level in c.levels)]
            require(
                not texts, f"A .npy file cannot hold the text in {', '.join(texts)}. Write a .csv or .parquet file."
            )
            with scratch.open("wb") as target:
                np.save(target, np.concatenate([np.column_stack(table.columns) for table in tables]))
        else:
            _write_arrow(str(scratch), suffix, tables)
