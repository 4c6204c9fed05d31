"""Missing values, and the markers that stand for them."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from gensweep.data.numbers import TEXT, Notation


def _values(markers: Sequence[str]) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series([marker.replace(",", ".") for marker in markers], dtype=object), errors="coerce")
    return numbers.dropna().to_numpy(float)


def is_missing(cells: pd.Series, markers: Sequence[str], usual: Collection[str], notation: Notation) -> np.ndarray:
    """Which cells are empty, one of the `markers` or, in any letter case, one of the `usual` ones.

    A marker that is a number matches by value: -200 also matches -200,0.
    """
    missing, numbers = cells.isna().to_numpy(), _values(markers)
    if cells.dtype == TEXT:
        missing = missing | (cells.isin(["", *markers]) | cells.str.lower().isin(list(usual))).to_numpy(bool)
        if len(numbers):
            missing |= np.isin(notation.parse(cells, notation.decimal or "."), numbers)
    elif cells.dtype.kind in "iuf" and len(numbers):
        missing = missing | np.isin(cells.to_numpy(float, na_value=np.nan), numbers)
    return missing


def shares_of(markers: pd.Series) -> dict[str, float]:
    """How the missing cells were written, with "" for an empty one."""
    counts = markers.astype(TEXT).fillna("").value_counts(sort=False).sort_index()
    return {marker: round(count / len(markers), 4) for marker, count in zip(counts.index, counts.tolist(), strict=True)}
