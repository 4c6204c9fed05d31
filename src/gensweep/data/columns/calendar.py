"""Days as text. A format is `strptime`'s, with %-d and %-m for numbers that are not padded, and %^b for JAN."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import numpy as np

EPOCH = date(1970, 1, 1)
DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "./-" for year in ("%Y", "%y")]
MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-." for year in ("%Y", "%y")]
_NAMED = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%d/%b/%Y", "%d. %b %Y", "%b %d, %Y", "%b %d %Y")
_WITH_NAMES = [form.replace("%b", month) for form in _NAMED for month in ("%b", "%B")]
PLAIN = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y-%b-%d", "%Y年%m月%d日"),
    *_WITH_NAMES,
    *("%a, %d %b %Y", "%a %d %b %Y", "%a %b %d %Y", "%a, %b %d, %Y", "%A, %B %d, %Y", "%A, %d %B %Y", "%A %d %B %Y"),
]
MONTHS = ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y", "%b-%y"]


def _day(text: str, form: str) -> float:
    if (form == "%Y%m%d" and not re.fullmatch(r"(19|20|99)\d{6}", text)) or (".%y" in form and len(text) < 8):
        return np.nan  # A number, or a version.
    try:
        return (datetime.strptime(text, form).date() - EPOCH).days
    except ValueError:
        return np.nan


def days_of(texts: Sequence[str], forms: Sequence[str]) -> np.ndarray:
    """Days since 1970 by the first format that fits, or NaN."""
    days = np.full(len(texts), np.nan)
    for form in forms:
        left, form = np.flatnonzero(np.isnan(days)), re.sub("%[-^]", "%", form)
        days[left] = [_day(texts[place], form) for place in left.tolist()]
    return days


def spell(day: float, form: str) -> str:
    """
    >>> spell(31, "%-m/%-d/%Y"), spell(31, "%d%^b%y")
    ('2/1/1970', '01FEB70')
    """
    when = EPOCH + timedelta(days=int(day))
    own = {"%-d": str(when.day), "%-m": str(when.month), "%Y": f"{when.year:04}", "%^b": f"{when:%b}".upper()}
    return re.sub("%[-^]?.", lambda code: own.get(code[0]) or when.strftime(code[0]), form)


def as_written(texts: Sequence[str], form: str) -> str:
    """The variant of a format that gives most of the texts back."""
    bare_day = form.replace("%d", "%-d")
    variants = [form, bare_day.replace("%m", "%-m"), bare_day, form.replace("%m", "%-m"), form.replace("%b", "%^b")]
    read = [(text, day) for text, day in zip(texts, days_of(texts, [form]), strict=True) if not np.isnan(day)]
    return max(variants, key=lambda variant: sum(spell(day, variant) == text for text, day in read))


def formats_of(texts: Sequence[str], order: Sequence[str]) -> list[str]:
    """The formats that the texts need, commonest first. `order` is `DAY_FIRST` or `MONTH_FIRST`."""
    forms: list[str] = []
    while len(texts):
        some = texts[:: max(1, len(texts) // 60)]
        form = max([*PLAIN, *order, *MONTHS], key=lambda form: np.isfinite(days_of(some, [form])).sum())
        unread = np.isnan(days_of(texts, [form]))
        if unread.all():
            break
        forms.append(as_written(texts[:: max(1, len(texts) // 400)], form))
        texts = [text for text, left in zip(texts, unread, strict=True) if left]
    return forms
