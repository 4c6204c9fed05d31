"""The things that a report is made of."""

import io
import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gensweep import store
from gensweep.report.summary import Mean

MOST_ROWS = 200
"""Of a table on the page. Its files have them all."""
DATA_COLOUR, SAMPLE_COLOUR = "#3f83c6", "#f0821e"
STYLE: Any = {
    "text.parse_math": False,  # A column's name is text, even with a $ in it.
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def shown(cell: Any) -> str:
    """
    >>> [shown(cell) for cell in (0.01234, 12345.6, 3, None, 0.0001)]
    ['0.012', '12,346', '3', '–', '0.0001']
    """
    if pd.isna(cell):
        return "–"
    if isinstance(cell, int | np.integer):
        return f"{cell:,}"
    if not isinstance(cell, float):
        return str(cell)
    if abs(cell) >= 100 or cell.is_integer():
        return f"{cell:,.0f}"
    return f"{cell:.3f}" if abs(cell) >= 0.001 else f"{cell:.2g}"


def _slug(title: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:80]


@dataclass(frozen=True)
class Table:
    title: str
    frame: pd.DataFrame
    caption: str = ""

    def cells(self) -> pd.DataFrame:
        return self.frame.astype(object).map(shown).rename(columns=shown)

    def left_aligned(self) -> list[bool]:
        return [any(isinstance(cell, str) for cell in column) for _, column in self.frame.items()]

    def _numbers(self) -> pd.DataFrame:
        """With each mean's standard error, if there is any, as a column of its own."""
        columns = {}
        for name, column in self.frame.astype(object).items():
            columns[name] = [cell.value if isinstance(cell, Mean) else store.inert(cell) for cell in column]
            errors = [cell.error if isinstance(cell, Mean) else math.nan for cell in column]
            if not np.isnan(errors).all():
                columns[f"{name}_se"] = errors
        return pd.DataFrame(columns, dtype=object).rename(columns=store.inert)

    def files(self) -> dict[str, bytes]:
        csv, cells = self._numbers().to_csv(index=False), self.cells()
        with pd.option_context("styler.render.max_elements", max(1, cells.size)):
            style = cells.style.hide().format(escape="latex").format_index(escape="latex", axis=1)
            latex = style.to_latex(hrules=True, column_format="".join("rl"[left] for left in self.left_aligned()))
        latex = latex.translate(str.maketrans({"–": "--", "±": r"$\pm$", "★": r"$\star$", "≈": r"$\approx$"}))
        return {f"{_slug(self.title)}.csv": csv.encode(), f"{_slug(self.title)}.tex": latex.encode()}


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    caption: str = ""

    @classmethod
    def of(cls, title: str, figure: Figure, caption: str = "") -> Picture:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=110)
        return cls(title, png.getvalue(), caption)

    def files(self) -> dict[str, bytes]:
        return {f"{_slug(self.title)}.png": self.png}


@dataclass(frozen=True)
class Section:
    title: str
    items: list[Table | Picture]
    text: list[str] = field(default_factory=list)


def panels(count: int, across: int = 5, side: float = 2.2) -> tuple[Figure, list[Any]]:
    across = min(across, count)
    down = math.ceil(count / across)
    figure = Figure(figsize=(side * across + 0.4, 0.95 * side * down + 0.2), layout="tight")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def plain_log_axis(axis: Any) -> None:
    """Labels at 1, 2 and 5 times each power of ten, or at the powers alone where the axis spans many."""
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else "all"))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())
