"""Numbers, plain or with a unit: 12.5, $1,281.02, 43.7%, (12,50 €), 80 kg."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from gensweep.data.axes import Axis
from gensweep.data.columns.base import Column, commonest, each_distinct
from gensweep.data.numbers import SPACES, TEXT, Notation, matches, probe

CURRENCY = "[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\\.?|Rs\\.?"
SPACE = "[ \u00a0\u202f]?"
FIGURE = rf"[.,]?\d(?:[\d.,{SPACES}]*\d)?"
UNIT = rf"[%‰]|{CURRENCY}|[a-zA-Z°µłč][a-zA-Z°µłč²³/]{{0,11}}"
AMOUNT = rf"\(?[-+−]?(?:(?:{CURRENCY}){SPACE})?[-−(]?{FIGURE}(?:{SPACE}(?:{UNIT}))?\)?-?"
NEGATIVE = "[-−(]"


def figures(cells: pd.Series) -> pd.Series:
    """Amounts without their signs and units."""
    return cells.str.replace(rf"^(?:\D*?(?:kr|Rs)\.)?\D*?({FIGURE})\D*$", r"\1", regex=True)


def _forms(cells: pd.Series) -> pd.Series:
    return cells.str.replace(rf"^((?:\D*?(?:kr|Rs)\.)?\D*?){FIGURE}", r"\1#", regex=True)


def units(cells: pd.Series) -> pd.Series:
    """What is left of amounts without their figures and signs."""
    return _forms(cells).str.replace(f"[-+−()#{SPACES}]", "", regex=True)


@dataclass(frozen=True, kw_only=True)
class Number(Column):
    """
    Attributes:
        whole: Every value is a whole number.
        forms: For amounts, how a positive and a negative one are written, with # for the figure.
        figure: How an amount's figure is written: its decimal mark, its thousands mark, and the fewest and the
            most digits after the point.
    """

    kind: ClassVar[str] = "number"
    whole: bool = False
    forms: Sequence[str] = ()
    figure: tuple[str, str, int, int] = (".", "", 0, 0)

    @classmethod
    def of_amounts(cls, name: str, cells: pd.Series, notation: Notation) -> Number:
        """Learn the spelling of cells that fit `AMOUNT` and share a unit."""
        some = probe(cells)
        forms, digits = _forms(some), figures(some)
        if (with_unit := units(some) != "").any():
            forms = forms[with_unit]
        negative = forms.str.contains(NEGATIVE)
        positive = commonest(forms[~negative]) or re.sub("[-−()]", "", commonest(forms))
        if notation.decimal is None and re.match("[$£¥₹]", positive):  # Where these come first, 1,234 is a thousand.
            notation = Notation(".")
        decimal = notation.decimal_in(name, digits)
        after = digits.str.replace(rf"^[^{decimal}]*[{decimal}]?", "", regex=True).str.len()
        marks = digits.str.replace(rf"[\d{decimal}]", "", regex=True).str.slice(0, 1)
        figure = decimal, commonest(marks[marks != ""]), int(after.min()), int(after.max())
        return cls(name=name, forms=[positive, commonest(forms[negative], f"-{positive.lstrip('+')}")], figure=figure)

    def _amounts(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        unit = units(pd.Series([self.forms[0].replace("#", "0")], dtype=TEXT))[0]
        fits = matches(cells, AMOUNT) & units(cells).isin([unit, ""])
        values = notation.parse(figures(cells).where(fits), self.figure[0])
        return np.where(cells.str.contains(NEGATIVE).to_numpy(bool), -values, values) + 0.0

    def read(self, cells: pd.Series, notation: Notation) -> np.ndarray:
        if cells.dtype.kind in "iufb":
            values = cells.to_numpy(float)
        else:
            cells = cells.astype(TEXT)
            values = notation.parse(cells, notation.decimal_in(self.name, cells))
            if self.forms:
                values[np.isnan(values)] = self._amounts(cells[np.isnan(values)].str.removeprefix("'"), notation)
        return np.where(np.abs(values) < 1e100, values, np.inf)[:, None]

    def _amount(self, value: float) -> str:
        decimal, thousands, fewest, most = self.figure
        before, _, after = f"{abs(value):,.{most}f}".partition(".")
        after = after.rstrip("0").ljust(fewest, "0")
        return self.forms[int(value < 0)].replace("#", before.replace(",", thousands) + (after and decimal + after))

    def write(self, values: np.ndarray, places: np.ndarray) -> pd.Series:
        if self.forms:
            return each_distinct(self._amount, values[:, 0])
        return pd.Series(values[:, 0].astype(np.int64 if self.whole else float))

    def label(self, value: float, part: int = 0) -> str:
        return self._amount(value) if self.forms else f"{value:.{12 if self.whole or abs(value) >= 1e6 else 6}g}"

    def mean_label(self, value: float, part: int = 0) -> str:
        return self._amount(value) if self.forms else f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"

    def describe(self, axes: Sequence[Axis]) -> str:
        (axis,) = axes
        if axis.low == axis.high:
            return f"constant, {self.label(axis.low)}"
        steps = f" in steps of {axis.step:g}" if axis.step and (not self.whole or axis.step > 1) else ""
        return f"{'integer' if self.whole else 'number'}, {self.label(axis.low)} to {self.label(axis.high)}{steps}"
