"""Missing values, and the markers that stand for them."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gensweep.data.numbers import TEXT, Notation


def _values(markers: Sequence[str]) -> list[float]:
    values = []
    for marker in markers:
        with suppress(ValueError):
            values.append(float(marker.replace(",", ".")))
    return [value for value in values if not np.isnan(value)]


def is_missing(cells: pd.Series, markers: Sequence[str], usual: Collection[str], notation: Notation) -> np.ndarray:
    """Which cells are empty, one of the `markers` or, in any letter case, one of the `usual` ones.

    A marker that is a number matches by value: -200 also matches -200,0.
    """
    missing, numbers = cells.isna().to_numpy(), _values(markers)
    if cells.dtype == TEXT:
        texts = pa.array(cells)
        for own, known in ((texts, ["", *markers]), (pc.ascii_lower(texts), list(usual))):
            missing = missing | pc.is_in(own, pa.array(known, texts.type)).to_numpy(zero_copy_only=False)
        if len(numbers):
            missing |= np.isin(notation.parse(cells, notation.decimal or "."), numbers)
    elif cells.dtype.kind in "iuf" and len(numbers):
        missing = missing | np.isin(cells.to_numpy(float, na_value=np.nan), numbers)
    return missing


def shares_of(markers: pd.Series) -> dict[str, float]:
    """How the missing cells were written, with "" for an empty one."""
    if markers.empty:
        return {}
    counts = markers.astype(TEXT).fillna("").value_counts(sort=False).sort_index()
    return {marker: round(count / len(markers), 4) for marker, count in zip(counts.index, counts.tolist(), strict=True)}
