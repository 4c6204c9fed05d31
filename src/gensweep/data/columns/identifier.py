"""IDs, names and free text. Only their form is kept, and samples get fresh placeholders."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from gensweep.data.axes import Axis
from gensweep.data.columns.base import Column, commonest, each_distinct
from gensweep.data.numbers import MISSING, TEXT, Notation, matches, probe

EMAIL = r"[^@\s]+@[^@\s]+\.\w+"
UUID = "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
LEAST_ROOM = 500


def as_text(cells: pd.Series) -> pd.Series:
    """Identifiers in one spelling, whether they were read as text, as integers or, beside gaps, as floats."""
    return cells.astype(TEXT).str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def _form(name: str, cells: pd.Series) -> tuple[list[str], list[int]]:
    some = probe(cells)
    shapes = some.str.replace(r"\d+", "\0", regex=True)
    shape = commonest(shapes)
    if "\0" in shape and some[shapes == shape].nunique() > max(10, 0.9 * some.nunique()):
        groups = [re.findall("[0-9]+", cell) for cell in some[shapes == shape][:1000]]
        lengths = np.array([[len(group) for group in found] for found in groups])
        if lengths.shape[1] == 1 or (lengths == lengths[0]).all():
            return shape.split("\0"), lengths.min(axis=0).tolist()
    if matches(some, UUID).mean() > 0.5:
        return ["00000000-0000-4000-8000-", ""], [12]
    return (["person", "@example.com"] if matches(some, EMAIL).mean() > 0.5 else [f"{name}-", ""]), [1]


def _unused(taken: np.ndarray, fewest_digits: int) -> tuple[int, int, int]:
    """The widest stretch of free numbers as long as the real ones, rounded inwards; and where longer ones start."""
    if not len(taken):
        return 1, 1, 1
    beyond = 10 ** max(fewest_digits, len(str(taken.max())))
    edges = np.concatenate([[min(beyond // 10 - 1, taken.min())], np.sort(taken), [beyond]])
    widest = int(np.argmax(np.diff(edges)))
    low, high = int(edges[widest]), int(edges[widest + 1])
    if high - low < LEAST_ROOM:
        return beyond, beyond, beyond
    unit = 10 ** (len(str(high - low)) - 2)
    return (low // unit + 2) * unit, (high // unit - 1) * unit, beyond


@dataclass(frozen=True, kw_only=True)
class Identifier(Column):
    """Its one axis says whether the cell is filled.

    Attributes:
        pieces: The text around a placeholder's groups of digits.
        widths: The digits in each group. The first can grow.
        numbers: Placeholders count up from the first of these. At the second, they go on from the third. No real
            cell has any of those numbers.
    """

    kind: ClassVar[str] = "identifier"
    pieces: Sequence[str]
    widths: Sequence[int]
    numbers: Sequence[int]

    @classmethod
    def of(cls, name: str, cells: pd.Series) -> Identifier:
        """Learn the form of the cells, and numbers that none of them has."""
        cells = as_text(cells)
        pieces, widths = _form(name, cells)
        quoted = [re.sub(r"([^\w\s])", r"\\\1", piece) if piece.isascii() else f"\\Q{piece}\\E" for piece in pieces]
        alike = cells[matches(cells, r"\d+".join(quoted))]
        digits = alike.str.slice(len(pieces[0])).str.replace(r"\D", "", regex=True)
        short = digits.empty or digits.str.len().max() < 18
        taken = (
            digits.astype("int64[pyarrow]").to_numpy(np.int64) if short else np.array(list(map(int, digits)), object)
        )
        return cls(name=name, pieces=pieces, widths=widths, numbers=list(_unused(taken, sum(widths))))

    @property
    def usual_markers(self) -> Collection[str]:
        return MISSING

    def read(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        return np.zeros((len(cells), 1))

    def _placeholder(self, place: int) -> str:
        start, stop, beyond = self.numbers
        digits = str(start + place if start + place < stop else beyond + place - (stop - start)).zfill(sum(self.widths))
        text = self.pieces[-1]
        for piece, width in zip(self.pieces[-2:0:-1], self.widths[:0:-1], strict=True):
            text, digits = piece + digits[-width:] + text, digits[:-width]
        return self.pieces[0] + digits + text

    def write(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        texts = self.spell(values, places)
        start, _, beyond = self.numbers
        numeric = not any(self.pieces) and len(str(start)) >= self.widths[0] and beyond <= 10**18
        return texts.astype("int64[pyarrow]").astype(np.int64) if numeric else texts

    def spell(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        return each_distinct(self._placeholder, places)

    def label(self, value: float, part: int = 0) -> str:
        return "(filled)"

    def describe(self, axes: Sequence[Axis]) -> str:
        return f"identifier or free text, replaced by placeholders such as {self._placeholder(0)}"
