"""CSV and its kin. The quote character is always ", as in RFC 4180, so only the separator has to be settled."""

import codecs
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gensweep.data.grid import MOST_CELLS, Grid, within_limits
from gensweep.data.numbers import TEXT, looks_numeric
from gensweep.data.options import Options
from gensweep.errors import InputError, require

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"
HEAD_CHARACTERS = 2**19
CELLS_AT_ONCE = 2**15


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if len(separator) > 1:
        lines, separator = (line.replace(separator, NO_SEPARATOR) for line in lines), NO_SEPARATOR
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _is_blank(record: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in record)


def _records(head: Sequence[str], separator: str) -> list[list[str]]:
    """The first records that hold something, as far as they can be read."""
    records = []
    try:
        for record in itertools.islice(_reader(head, separator), 1000):
            records += [] if _is_blank(record) else [record]
    except csv.Error:
        pass  # If this is the separator, reading the whole file names the line.
    return records


def _width(records: Sequence[Sequence[str]]) -> int:
    counts = Counter(map(len, records))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def _misfit(records: Sequence[Sequence[str]], separator: str) -> tuple[int, float]:
    """The records of unusual length, such as a header that is not split; the share of cells that look half split."""
    width = _width(records)
    cells = pd.Series([cell.strip() for record in records[:100] for cell in record], dtype=TEXT)
    half_split = cells.str.contains(f'["{SEPARATORS.replace(separator, "")}]') & ~looks_numeric(cells)
    return sum(len(record) != width for record in records), round(float(half_split.mean()), 1)


def _is_one_column(head: Sequence[str], path: Path, options: Options) -> bool:
    """Whether the commas are inside numbers: 37,63 can be one cell or two."""
    lines = pd.Series([line.strip() for line in head if line.strip()][:1000], dtype=TEXT)
    numeric = lines.str.fullmatch(r"[-+]?(?:[\d.]+,\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+)").astype(bool)
    if numeric.mean() < 0.5 or (lines[~numeric & (lines.index > numeric.idxmax())].str.contains(",")).any():
        return False
    if start := int(numeric.idxmax()):
        return len(next(_reader([lines[start - 1]], ","))) == 1
    if options.decimal == "," or options.thousands == ",":
        return True
    after = lines[numeric].str.extract(r",(\d+)$")[0].dropna()
    require(
        not after.str.fullmatch(r"0\d+").any() and not (after.str.len().nunique() == 1 and after.nunique() >= 9),
        f"{path} has no header to tell whether {lines[0]} is one number or two. Pass --decimal , or --separator ,",
    )
    return False


def _separator(head: Sequence[str], path: Path, options: Options) -> str:
    """The one that splits the header like the rows."""
    split = {separator: _records(head, separator) for separator in SEPARATORS}
    misfits = {separator: _misfit(records, separator) for separator, records in split.items() if _width(records) > 1}
    if not misfits:
        return NO_SEPARATOR
    best, *others = sorted(misfits, key=misfits.__getitem__)
    if others and misfits[others[0]] == misfits[best]:
        raise InputError(f"{path} can be split at {best!r} or at {others[0]!r}. Pass --separator.")
    return NO_SEPARATOR if best == "," and _is_one_column(head, path, options) else best


def _even_records(reader: Any, width: int, skipped: int, lines: list[int], uneven: dict[int, int]) -> Iterator[Any]:
    """Records of one length. Notes the line that each ends on, and those that had another length."""
    for record in reader:
        line = skipped + reader.line_num
        if len(record) != width:
            if _is_blank(record):
                continue
            if len(record) < width or not _is_blank(record[width:]):
                uneven[line] = len(record)
            record = (record + [""] * width)[:width]
        lines.append(line)
        yield record


def _read(file: Any, path: Path, options: Options) -> Grid:
    skipped = sum(1 for _ in itertools.islice(file, options.skip or 0))
    head = file.readlines(HEAD_CHARACTERS)
    require(not any("\0" in line for line in head), f"{path} is not text. If it is UTF-16, pass --encoding utf-16.")
    separator = options.separator and options.separator.replace("\\t", "\t")
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\n', head[0])):  # Excel's own hint.
        separator, head[0] = separator or declared[1], "\n"
    separator = separator or _separator(head, path, options)
    first = _records(head, separator)
    require(first or any(map(str.strip, head)), f"{path} is empty.")
    width = _width(first)
    within_limits(1, width, str(path))
    if path.stat().st_size > MOST_CELLS and not any('"' in line for line in head):  # Then each line is a row.
        with path.open("rb") as raw:
            breaks = sum(block.count(b"\n") for block in iter(lambda: raw.read(2**24), b""))
        within_limits(max(1, breaks - 1), width, str(path))

    lines: list[int] = []
    uneven: dict[int, int] = {}
    reader, blocks = _reader(itertools.chain(head, file), separator, strict=True), []
    records = _even_records(reader, width, skipped, lines, uneven)
    try:
        while some := list(itertools.islice(records, max(256, CELLS_AT_ONCE // width))):
            within_limits(max(1, len(lines) - 1), width, f"The start of {path}")
            blocks.append(pc.utf8_trim_whitespace(pa.array(list(itertools.chain.from_iterable(some)), pa.string())))
    except csv.Error as error:
        line = lines[-1] + 1 if lines else skipped + 1
        raise InputError(
            f"{path} cannot be read from line {line} ({error}). A cell that starts with a quote must end with one, "
            "and a quote inside it is written twice."
        ) from error
    require(blocks, f"{path} is empty.")
    columns = {
        j: pd.arrays.ArrowStringArray(pa.concat_arrays([block[j::width].cast(pa.large_string()) for block in blocks]))
        for j in range(width)
    }
    text = pd.DataFrame(columns, index=np.array(lines), copy=False)
    if uneven.get(lines[0]) == width - 1 and len(uneven) == 1 and text[0].iloc[1:].is_unique:
        text.iloc[0], uneven = ["", *text.iloc[0, :-1]], {}  # R gives its row names no header.
    return Grid(text, [], uneven)


def read_delimited(path: Path, options: Options) -> Grid:
    """Split a text file into cells, with the spaces around them removed."""
    try:
        encoding = "utf-8-sig" if codecs.lookup(options.encoding).name == "utf-8" else options.encoding
        with path.open(encoding=encoding) as file:
            return _read(file, path, options)
    except (UnicodeError, LookupError) as error:
        hint = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        raise InputError(f"{path} is not {options.encoding} text. {hint}") from error
