"""Numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5, 1 234,5."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from gensweep.errors import InputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
NO_NUMBER = MISSING | {"-", "--", "–", "—", ".", "none"}
"""Among numbers, these mean a gap too. Among words they may be a category."""
SPACES = " \u00a0\u202f'’"
SIGN = "[-+−]?"


def looks_numeric(cells: pd.Series) -> pd.Series:
    """In any of the spellings."""
    return (
        cells.astype("string").str.fullmatch(rf"{SIGN}[.,]?\d[\d.,{SPACES}]*([eE][-+]?\d+)?").fillna(False).astype(bool)
    )


def _pattern(decimal: str, thousands: str) -> str:
    point = re.escape(decimal)
    grouped = rf"|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+|[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return rf"{SIGN}((\d+{grouped})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"


def _marks(decimal: str, thousands: str | None = None) -> tuple[str, str]:
    return decimal, thousands or ".,".replace(decimal, "") + SPACES


def find_marks(columns: Mapping[str, pd.Series], decimal: str | None, thousands: str | None) -> tuple[str, str]:
    """The table's decimal mark and its marks between thousands, from the cells that can be read only one way."""
    if decimal or thousands in (".", ","):
        return _marks(decimal or ".,".replace(str(thousands), ""), thousands)
    votes, doubtful = {".": 0, ",": 0}, None
    for name, cells in columns.items():
        some = cells.iloc[:: max(1, len(cells) // 20_000)].dropna()
        point, comma = (some.str.fullmatch(_pattern(*_marks(mark))) for mark in ".,")
        votes["."] += (point & ~comma).sum()
        votes[","] += (comma & ~point).sum()
        either = some[point & comma & some.str.contains(",")]
        doubtful = doubtful or (len(either) and (name, either.iloc[0]))
    if doubtful and not any(votes.values()):
        raise InputError(
            f"In column {doubtful[0]!r}, {doubtful[1]} could have a decimal comma or a thousands comma. "
            "Pass --decimal , or --thousands ,"
        )
    return _marks("," if votes[","] > votes["."] else ".", thousands)


def parse(cells: pd.Series, decimal: str, thousands: str) -> np.ndarray:
    """Floats, with NaN for each cell that is not a finite number."""
    try:
        if decimal == ".":  # Most tables need nothing more, and this is ten times quicker.
            values = pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)
            return np.where(np.isfinite(values), values, np.nan)
    except pa.ArrowInvalid:
        pass
    plain = cells.where(cells.str.fullmatch(_pattern(decimal, thousands)).fillna(False))
    plain = plain.str.replace(f"[{thousands}+]", "", regex=True).str.replace(decimal, ".").str.replace("−", "-")
    values = pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(values), values, np.nan)
