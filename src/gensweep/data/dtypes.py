"""From pandas's many dtypes to the few that columns are read from, and back."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gensweep.data.numbers import TEXT, Notation
from gensweep.errors import InputError

NUMBERS = ("integer", "integer-na", "floating", "mixed-integer-float", "decimal")
DATES = ("date", "datetime", "datetime64")


def texts_in(cells: pd.Series) -> pd.Series:
    """The cells that are text."""
    if cells.dtype == object:
        return cells[[isinstance(cell, str) for cell in cells]].astype(TEXT)
    return cells.astype(TEXT) if cells.dtype.kind in "OU" and _kind(cells) == "string" else pd.Series(dtype=TEXT)


def _kind(cells: pd.Series) -> str:
    return pd.api.types.infer_dtype(cells.dropna().astype(object) if cells.dtype == object else cells)


def _beside_text(name: str, cells: pd.Series, notation: Notation) -> pd.Series:
    """Numbers among text are written as the text writes them, so that they keep their values."""
    comma = notation.decimal_in(name, texts_in(cells)) == ","

    def spelled(cell: Any) -> str:
        if isinstance(cell, list | dict | set | np.ndarray):
            raise InputError(f"Column {name!r} holds nested values. Leave it out with --exclude.")
        if comma and isinstance(cell, float):
            return re.sub(r",(\d{3})$", r",\g<1>0", str(cell).replace(".", ","))  # 1,911 could be 1911.
        return str(cell)

    return cells.map(spelled, na_action="ignore").astype(TEXT)


def _of_objects(name: str, cells: pd.Series, notation: Notation) -> pd.Series:
    cells = cells.where([not isinstance(cell, str) or cell != "" for cell in cells], None)
    kind = _kind(cells)
    if kind in ("bytes", "complex"):
        raise InputError(f"Column {name!r} holds {kind} values. Leave it out with --exclude.")
    if kind in NUMBERS:
        whole = kind.startswith("integer")
        if whole and cells.dropna().map(abs).max() >= 2**63:
            return cells.astype(TEXT)
        return cells.astype("Int64" if whole else "Float64") if kind != "decimal" else cells.astype(float)
    if kind == "boolean":
        return cells.astype("boolean")
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(cells)
    if kind in DATES and not any(getattr(cell, "tzinfo", None) for cell in cells):
        return cells.astype("datetime64[us]")
    return cells.astype(TEXT) if kind in ("string", "empty") else _beside_text(name, cells, notation)


def plain(name: str, cells: pd.Series, notation: Notation) -> pd.Series:
    """The same values as text, booleans, numbers, datetimes or timedeltas."""
    dtype = cells.dtype
    if isinstance(dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    elif isinstance(dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    elif isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "iub":
        cells = pa.chunked_array(pa.array(cells)).to_pandas()
    if cells.dtype.kind not in "biufmM" and not isinstance(cells.dtype, pd.StringDtype):
        cells = _of_objects(name, cells.astype(object), notation)
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.astype(TEXT).str.strip()
    if cells.dtype.kind != "f":
        return cells
    if cells.dtype.itemsize < 8:  # Through text, float32's 0.1 stays 0.1 and does not become 0.10000000149.
        short = pa.array(cells.to_numpy(np.float32, na_value=np.nan))
        return pd.Series(short.cast(pa.string()).cast(pa.float64()).to_numpy())
    return pd.Series(cells.to_numpy(float, na_value=np.nan))


def name_of(cells: pd.Series | pd.Index) -> str:
    """A dtype, as `restored` takes it. For `object`, it says what the objects are."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return f"{'ordered' if dtype.ordered else 'category'}:{name_of(dtype.categories)}"
    if isinstance(dtype, pd.StringDtype) and dtype.na_value is pd.NA:
        return f"string[{dtype.storage}]"
    if isinstance(dtype, pd.ArrowDtype):
        return f"arrow:{dtype.pyarrow_dtype}"
    return f"object:{pd.api.types.infer_dtype(cells.dropna())}" if cells.dtype == object else str(dtype)


def _arrow_type(name: str) -> pa.DataType | None:
    if found := re.fullmatch(r"timestamp\[(\w+), tz=(.+)\]", name):
        return pa.timestamp(*found.groups())
    if found := re.fullmatch(r"decimal128\((\d+), (\d+)\)", name):
        return pa.decimal128(*map(int, found.groups()))
    try:
        return pa.type_for_alias(name)
    except ValueError:
        return None


def _objects(values: pd.Series, kind: str) -> pd.Series:
    if kind == "decimal":
        values = values.astype(object).map(lambda value: Decimal(str(value)), na_action="ignore")
    elif kind == "time":
        values = values.astype(object).map(lambda text: pd.Timestamp(text).timetz(), na_action="ignore")
    elif kind == "date" and values.dtype.kind == "M":
        values = values.dt.date
    return values.astype(object).where(values.notna(), None)


def _intervals(texts: pd.Series, name: str) -> pd.Series:
    dtype = pd.api.types.pandas_dtype(name)
    left, right = (texts.str.slice(1, -1).str.split(", ").str[side] for side in (0, 1))
    ends = [side.astype(float if dtype.subtype.kind in "iu" else dtype.subtype) for side in (left, right)]
    return pd.Series(pd.arrays.IntervalArray.from_arrays(*ends, closed=dtype.closed).astype(dtype))


def restored(values: pd.Series, name: str) -> pd.Series:
    """Values in the dtype that `name_of` named, if it can hold them."""
    family, _, detail = name.partition(":")
    if family == "object":
        return _objects(values, detail)
    if family == "arrow":
        if (kind := _arrow_type(detail)) is None:
            return values
        plainer = (
            _objects(values, "decimal" if "decimal" in detail else "time")
            if detail[:5] in ("decim", "time3", "time6")
            else values
        )
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(plainer, from_pandas=True).cast(kind, safe=False)))
    if name.startswith("interval"):
        return _intervals(values, name)
    if name == "str":  # Before pandas 3, this would turn a missing value into the text "nan".
        return values.astype(name).where(values.notna())
    if name.startswith("period") and values.dtype.kind == "M":
        return values.dt.to_period(pd.api.types.pandas_dtype(name).freq)
    if whole := re.fullmatch(r"(u?int\d+)", name.lower()):
        values = values if values.dtype.kind in "iuf" else pd.Series(pd.array(values.map(int, "ignore").tolist()))
        if values.notna().any() and values.max() > np.iinfo(whole[1]).max:
            return values
    return values.astype(name)
