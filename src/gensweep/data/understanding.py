"""Which kind each column is. This is the one place that chooses a codec."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from gensweep.data import dtypes
from gensweep.data.columns import Category, Column, Duration, Identifier, Moment, Number
from gensweep.data.columns.identifier import EMAIL, UUID, as_text
from gensweep.data.columns.number import AMOUNT, CURRENCY, units
from gensweep.data.grid import Cells
from gensweep.data.missing import is_missing, shares_of
from gensweep.data.numbers import MISSING, NO_NUMBER, TEXT, Notation, as_floats, looks_numeric, matches, probe
from gensweep.data.options import Options
from gensweep.data.schema import read_column
from gensweep.errors import InputError, require

FEW_LEVELS = 20
CODE = r"(?:[A-Za-z][\w ./-]*\d|\d+[./-]?[A-Za-z]\b)[\w ./-]*"
"""Such as V57, A/5 21171 or 12B."""
PERSONAL = (
    r"(.* )?(id|uuid|guid|ssn|iban|passport|e ?mail|(tele)?phone|mobile|address|surname|username|account (number|no))"
    r"|((first|last|full|given|family|user|customer|client|patient|employee|student|contact) ?)?name"
    r"|(person|user|customer|client|patient|member|employee|student|subject|order|account)id"
)
"""Names, as `_words` gives them, of columns that identify even if their values repeat."""
NUMBERED = rf"{PERSONAL}|(.* )?(index|idx|key|row ?(names?|numbers?|no)?|no|nr|unnamed \d+|(phone|card|serial) number)"
"""Names of columns that identify if no value repeats."""
MEASURED = r"(.* )?(year|yr|date|time(stamp)?|day|week|month|hour|age|seconds?)( .*)?"
POSTAL = r"(.* )?(zip|zip ?code|post(al)? ?code|plz)"


@dataclass(frozen=True)
class Table:
    """
    Attributes:
        values: For each column, as `Column.read` gives them, with NaN where a cell is missing.
        identifiers: The cells of each column of identifiers, as text. They are never stored.
    """

    columns: list[Column]
    values: list[np.ndarray]
    identifiers: dict[str, pd.Series]
    notation: Notation
    notes: list[str]


def _words(name: str) -> str:
    """
    >>> _words("customerID"), _words("E-Mail_Address")
    ('customer id', 'e mail address')
    """
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def _recurring_identifiers(name: str, cells: pd.Series) -> bool:
    """Such as the customers in a table of orders."""
    personal = re.fullmatch(PERSONAL, _words(name))
    if not personal and (cells.dtype != TEXT or matches(probe(cells, 200), f"{EMAIL}|{UUID}").mean() < 0.5):
        return False
    return cells.nunique() > min(100, max(FEW_LEVELS, len(cells) / 10))


def _numbers_identify(name: str, values: np.ndarray) -> bool:
    distinct = pd.Series(values)
    if _recurring_identifiers(name, distinct):
        return True
    if len(values) < FEW_LEVELS or not (distinct[:5000].is_unique and distinct.is_unique):
        return False
    if re.fullmatch(NUMBERED, _words(name)) or (name.isupper() and name.endswith("ID")):
        return True
    # Measurements this close together would have repeated, about n² / (2 × range) times.
    return len(values) ** 2 / (2 * np.ptp(values)) > 8 and not re.fullmatch(MEASURED, _words(name))


@dataclass(frozen=True)
class _Reader:
    """Chooses the codec of one column.

    Attributes:
        cells: In one of the dtypes of `dtypes.plain`.
        declared: The categories of a categorical dtype.
    """

    name: str
    cells: pd.Series
    declared: pd.Index | None
    options: Options
    notation: Notation

    def present(self, usual: frozenset[str]) -> pd.Series:
        return self.cells[~is_missing(self.cells, self.options.missing, usual, self.notation)]

    def labels(self) -> Column:
        asked = self.name in self.options.categories
        cells = self.present(frozenset() if asked or self.declared is not None else MISSING)
        if cells.dtype.kind == "f" and (cells % 1 == 0).all() and (cells.abs() < 2**53).all():
            cells = cells.astype(np.int64)
        nearly_distinct = cells.nunique() > max(10, len(cells) / 2) and self.options.min_count > asked
        if nearly_distinct or (not asked and _recurring_identifiers(self.name, cells)):
            return Identifier.of(self.name, cells)
        merge = not asked and self.declared is None
        return Category.of(self.name, cells, self.options.min_count, merge, self.declared)

    def numbers(self, cells: pd.Series, values: np.ndarray) -> Column:
        """For cells that are all numbers."""
        whole = bool((values % 1 == 0).all())
        if not whole or self.name in self.options.numbers:
            return Number(name=self.name, whole=bool(whole and np.abs(values).max() < 2**53))
        if np.abs(values).max() >= 2**53:  # A float cannot tell these apart.
            exact = cells.dtype.kind in "iu" or (cells.dtype == TEXT and matches(cells, r"-?\d+").all())
            return self.labels() if exact else Number(name=self.name)
        some = probe(cells).astype(TEXT)
        if values.min() > 1e7 and not re.fullmatch(NUMBERED, _words(self.name)):
            moment = Moment.of_text(self.name, as_text(cells), self.options.day_first)
            if moment and np.isfinite(moment.read(cells, self.notation)).all():
                return moment
        padded = matches(some, r"0\d+").any() and (some.str.len().nunique() == 1 or some.str.len().min() > 2)
        if padded or re.fullmatch(POSTAL, _words(self.name)):
            return self.labels()
        if _numbers_identify(self.name, values):
            return Identifier.of(self.name, cells if cells.dtype == TEXT else pd.Series(values.astype(np.int64)))
        return Number(name=self.name, whole=True)

    def amounts(self, cells: pd.Series, stray: pd.Series) -> Column | None:
        """For text in which the `stray` cells are no plain numbers."""
        amounts = probe(stray)[matches(probe(stray), AMOUNT) & ~looks_numeric(probe(stray))]
        if 2 * len(amounts) <= len(probe(stray)):
            return None
        found, many = sorted(units(amounts).unique(), key=len, reverse=True), cells.nunique() > FEW_LEVELS
        symbols = all(re.fullmatch(f"|[%‰]|{CURRENCY}", unit) for unit in found)
        spaced = bool(amounts.str.contains(r"\d\s").all()) or len(found[0]) > 1
        if not symbols and not (many and spaced and 2 * len(stray) > len(cells)):
            return None
        if len(found := [unit for unit in found if unit]) <= 1:
            return Number.of_amounts(self.name, cells[matches(cells, AMOUNT)], self.notation)
        require(
            not many or len(found) > 4 or any(unit.istitle() and len(unit) > 2 for unit in found),
            f"Column {self.name!r} mixes units: {', '.join(found)}. Convert them to one, or pass --exclude.",
        )
        return None

    def text(self, cells: pd.Series) -> Column:
        """For text that is not known to be labels."""
        values = np.full(len(cells), np.nan)
        if self.notation.decimal != "," and (quick := as_floats(cells)) is not None and np.isfinite(quick).all():
            return self.numbers(cells, quick)
        if matches(probe(cells), r"\D*").all() and self.name not in self.options.numbers:
            return self.labels()
        if looks_numeric(probe(cells)).any():
            mostly = looks_numeric(probe(cells, 200)).mean() > 0.5
            decimal = self.notation.decimal_in(self.name, cells) if mostly else self.notation.decimal or "."
            values = self.notation.parse(cells, decimal)
        stray = cells[np.isnan(values)]
        if stray.empty:
            return self.numbers(cells, values)
        for column in (
            lambda: Moment.of_text(self.name, cells, self.options.day_first),
            lambda: Duration.of(self.name, cells) if cells.nunique() > FEW_LEVELS else None,
            lambda: self.amounts(cells, stray),
        ):
            if found := column():
                return found
        codes = stray[matches(stray, CODE)] if 2 * len(stray) <= len(cells) else stray
        scale = cells.nunique() <= FEW_LEVELS and len(stray) > 2  # Such as 1, 2, 3, 4+.
        if self.name not in self.options.numbers and (scale or len(codes) > 2 or len(stray) > len(cells) / 2):
            return self.labels()
        return Number(name=self.name)

    def column(self) -> Column:
        cells, kind = self.present(NO_NUMBER), self.cells.dtype.kind
        if cells.empty and self.present(MISSING).empty and self.declared is None:
            return Number(name=self.name)
        if self.name in self.options.identifiers:
            return Identifier.of(self.name, self.present(MISSING))
        if self.name in self.options.categories or self.declared is not None or kind == "b" or cells.empty:
            return self.labels()
        if kind in "iuf":
            values = cells.to_numpy(float)
            return self.numbers(cells, values) if np.isfinite(values).all() else Number(name=self.name)
        if kind == "M":
            return Moment.of_datetimes(self.name, cells)
        return (kind == "m" and Duration.of(self.name, cells)) or self.text(cells)

    def read(self) -> tuple[Column, np.ndarray]:
        column = self.column()
        values = read_column(column, self.cells, self.notation, self.options.missing)
        if (unread := np.isinf(values[:, 0])).any():
            row = int(unread.argmax())
            cell, more = str(self.cells.iloc[row]), f" (and {unread.sum() - 1:,} more)" * int(unread.sum() > 1)
            raise InputError(
                f"Column {self.name!r} holds {column.kind}s, but row {row + 1} has {cell!r}{more}. If it marks a "
                f"missing value, pass --missing {cell!r}; if they are labels, --categories {self.name!r}."
            )
        missing = np.isnan(values[:, 0])
        return replace(column, markers=shares_of(self.cells[missing]), missing_share=float(missing.mean())), values


def _chosen(cells: Cells, options: Options, problems: list[str]) -> list[str]:
    names = list(cells.frame.columns)
    kinds = [*options.categories, *options.numbers, *options.identifiers]
    for name in dict.fromkeys([*(options.columns or ()), *options.exclude, *kinds]):
        if name not in names:
            close = get_close_matches(name, names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has: {', '.join(names[:30])}."
            problems.append(f"{cells.title} has no column {name!r}. {hint}")
        elif kinds.count(name) > 1:
            problems.append(f"Column {name!r} can be only one of --categories, --numbers and --identifiers.")
    return [name for name in dict.fromkeys(options.columns or names) if name in names and name not in options.exclude]


def _require_split(cells: Cells) -> None:
    """Refuse one column of text that is really several, with a separator that we do not know."""
    only = probe(dtypes.texts_in(cells.frame.iloc[:, 0]), 2000)
    if cells.frame.shape[1] == 1 and not cells.typed and len(only):
        several = matches(only, r".*\S[\s,;|:]+\S.*") & ~matches(only, r"\D*|.*\d:\d\d.*|.*[A-Za-z]{3}.*\d{4}")
        plain = np.isfinite(Notation().parse(only, ",")) | np.isfinite(Notation().parse(only, "."))
        require(
            (several & ~plain & ~(matches(only, AMOUNT) & ~looks_numeric(only))).mean() <= 0.5,
            f"{cells.title} reads as one column of text, such as {only.iloc[0][:60]!r}. Name the separator with "
            "--separator, or the lines above the header with --skip.",
        )


def notation_of(frame: pd.DataFrame, options: Options, usual: str | None = None) -> Notation:
    """How the text in a table writes its numbers."""
    texts = (dtypes.texts_in(cells) for name, cells in frame.items() if name not in options.categories)
    return Notation.of(texts, options.decimal, options.thousands, usual)


def understand(cells: Cells, options: Options) -> Table:
    """Choose each column's codec and read it. An error lists all the table's problems."""
    problems: list[str] = []
    names, notes = _chosen(cells, options, problems), list(cells.notes)
    if not options.categories and not options.separator:
        _require_split(cells)
    notation = notation_of(cells.frame[names], options)
    if notation.decimal == ",":
        notes.append("Numbers have decimal commas.")
    table = Table([], [], {}, notation, notes)
    for name in names:
        given = cells.frame[name]
        declared = given.cat.categories if given.dtype == "category" else None
        if isinstance(given.dtype, pd.IntervalDtype):
            declared = pd.IntervalIndex(given.dropna().unique())
        try:
            reader = _Reader(name, dtypes.plain(name, given, notation), declared, options, notation)
            column, values = reader.read()
        except InputError as problem:
            problems.append(str(problem))
            continue
        if isinstance(column, Identifier):
            table.identifiers[name] = as_text(reader.cells).where(~np.isnan(values[:, 0]))
        elif (
            isinstance(column, Category)
            and len(column.levels) + column.pooled - bool(column.pooled)
            < reader.cells[~np.isnan(values[:, 0])].nunique()
        ):
            notes.append(f"In {name}, levels that differ only in letter case were merged (--categories keeps them).")
        table.columns.append(replace(column, dtype=dtypes.name_of(given)) if cells.typed else column)
        table.values.append(values)
    require(len(problems) < 2, "\n- ".join([f"{cells.title} has {len(problems)} problems:", *problems]))
    require(not problems, "".join(problems))
    require(names, f"No column of {cells.title} is left.")
    return table
