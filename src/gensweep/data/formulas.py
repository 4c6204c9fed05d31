"""Keeping a spreadsheet from running a CSV file's text as a formula."""

import re

import pyarrow as pa
import pyarrow.compute as pc

RISKY = r"^[ \n]*[-+=@\t\r]"
HARMLESS = r"^(?:[-+]+|[-+] ?[$€£¥₹]? ?[\d.,:' ]*\d(?:[eE][-+]?\d+)? ?[%$€£¥₹\pL]*|-\d+ days \+[\d:.]+)$"
"""A sign alone, or a signed number, with or without a unit."""


def guarded(texts: pa.Array) -> pa.Array:
    """Put an apostrophe before each text that a spreadsheet would evaluate.

    >>> guarded(pa.array(["=1+1", "@SUM(1)", "-2+3", "-", "-$1,200.50", "tea"])).to_pylist()
    ["'=1+1", "'@SUM(1)", "'-2+3", '-', '-$1,200.50', 'tea']
    """
    risky = pc.match_substring_regex(texts, RISKY)
    if not pc.any(risky).as_py():
        return texts
    risky = pc.and_not(risky, pc.match_substring_regex(texts, HARMLESS))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def unguarded(text: str) -> str:
    """The inverse of `guarded`, for one text."""
    return text[1:] if text[:1] == "'" and re.match(RISKY, text[1:]) else text
