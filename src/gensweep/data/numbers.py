"""Numbers as people write them: 1234.5, 1234,5, 1,234.5, 1.234,5, 1 234,5."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gensweep.errors import require

TEXT = pd.StringDtype("pyarrow")
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", "\\n"})
NO_NUMBER = MISSING | {"-", "--", "–", "—", ".", "..", "none", "n.a.", "missing", "unknown", "#div/0!", "#value!"}
"""Among numbers or dates, these mean a missing value too. Among words they may be a category."""
SPACES = " \u00a0\u202f'’"
SIGN = "[-+−]?"
PROBED = 20_000


def _fits(texts: pa.Array, pattern: str) -> np.ndarray:
    """Straight through Arrow: pandas's own methods cost a millisecond a call, which a wide table feels."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False).to_numpy(zero_copy_only=False)


def matches(cells: pd.Series, pattern: str) -> pd.Series:
    """Whether the whole of each cell fits the pattern."""
    return pd.Series(_fits(pa.array(cells if cells.dtype == TEXT else cells.astype(TEXT)), pattern), cells.index)


def as_floats(cells: pd.Series) -> np.ndarray | None:
    """None unless the cells are all numbers as a program writes them, which is the usual case and ten times quicker."""
    try:
        (texts := pa.array(cells))[:50].cast(pa.float64())  # Arrow is slow to fail on many cells.
        return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def probe(cells: pd.Series, most: int = PROBED) -> pd.Series:
    """Cells from all over a column, few enough for slow checks."""
    return cells.iloc[:: max(1, len(cells) // most)].dropna()


def looks_numeric(cells: pd.Series) -> pd.Series:
    """In any of the spellings."""
    return matches(cells, rf"{SIGN}[.,]?\d[\d.,{SPACES}]*([eE][-+]?\d+)?")


def _thousands(decimal: str) -> str:
    return ".,".replace(decimal, "") + SPACES


def _pattern(decimal: str, thousands: str) -> str:
    point, group = re.escape(decimal), "[" + re.sub(r"([-\\\]^])", r"\\\1", thousands) + "]"
    grouped = rf"|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"{SIGN}((\d+{grouped})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"


def _evidence(cells: pd.Series) -> tuple[int, int, list[str]]:
    """How many cells can only have a decimal point, and how many only a comma; and one like 1,234, if there is any."""
    texts = pa.chunked_array(pa.array(cells)).combine_chunks()
    marked = [texts.filter(pc.match_substring(texts, mark)) for mark in ".,"]
    some = pa.concat_arrays([own[:: max(1, len(own) // 1000)] for own in marked])
    if not len(marked[1]):
        return int(_fits(some, r"[-+]?((0|\d{4,})?\.\d+|\d+\.(\d\d?|\d{4,}))([eE][-+]?\d+)?").sum()), 0, []
    point, comma = (_fits(some, _pattern(mark, _thousands(mark))) for mark in ".,")
    doubtful = some.filter(pa.array(point & comma & _fits(some, ".*,.*")))[:1].to_pylist()
    return (point & ~comma).sum(), (comma & ~point).sum(), doubtful


@dataclass(frozen=True)
class Notation:
    """How a table writes its numbers.

    Attributes:
        decimal: None if no cell shows it.
        given: The user has said so, and no column's own cells overrule it.
    """

    decimal: str | None = None
    thousands: str | None = None
    given: bool = False

    @classmethod
    def of(
        cls, columns: Iterable[pd.Series], decimal: str | None, thousands: str | None, usual: str | None = None
    ) -> Notation:
        """From the cells that can be read only one way. If there are none, `usual` says what 1,234 has."""
        if decimal or thousands in (".", ","):
            return cls(decimal or ".,".replace(str(thousands), ""), thousands, given=True)
        evidence = [_evidence(cells) for cells in columns]
        points, commas = sum(found[0] for found in evidence), sum(found[1] for found in evidence)
        if points or commas:
            return cls("," if commas > points else ".", thousands)
        return cls(usual if any(len(found[2]) for found in evidence) else None, thousands)

    def decimal_in(self, name: str, cells: pd.Series) -> str:
        """One column's decimal mark."""
        points, commas, doubtful = _evidence(cells)
        if not self.given and (points or commas):
            return "," if commas > points else "."
        require(
            self.decimal or not len(doubtful),
            f"In column {name!r}, {''.join(doubtful)} could have a decimal comma or a thousands comma. "
            "Pass --decimal , or --thousands ,",
        )
        return self.decimal or "."

    def parse(self, cells: pd.Series, decimal: str) -> np.ndarray:
        """Floats, with NaN for each cell that is not a finite number."""
        thousands = self.thousands or _thousands(decimal)
        if (floats := as_floats(cells) if decimal == "." else None) is None:
            plain = pa.array(cells.where(matches(cells, _pattern(decimal, thousands))))
            for old, new in (*((mark, "") for mark in thousands + "+"), (decimal, "."), ("−", "-")):
                plain = pc.replace_substring(plain, old, new)
            floats = plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(floats), floats, np.nan)
