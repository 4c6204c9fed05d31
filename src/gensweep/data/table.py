"""A user's table as a dataset."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data.columns import Column, modelled, to_rows
from gensweep.data.dataset import Dataset
from gensweep.data.options import Options
from gensweep.data.understanding import read_table
from gensweep.errors import require, whole

FEWEST_ROWS = 40
HELD_OUT_SHARE, MOST_HELD_OUT = 0.15, 10_000


def _main_direction(frame: pd.DataFrame) -> pd.Series:
    """The first principal component of the numeric columns' ranks."""
    ranks = frame.select_dtypes(float).rank(pct=True).to_numpy() - 0.5
    if not ranks.size:
        return pd.Series(0.0, index=frame.index)
    direction = np.linalg.eigh(ranks.T @ ranks)[1][:, -1]
    return pd.Series(ranks @ direction * np.sign(direction[np.abs(direction).round(6).argmax()]), index=frame.index)


def describe_columns(frame: pd.DataFrame, train: pd.DataFrame) -> tuple[Column, ...]:
    """Precision and levels are those of the whole table. Bounds come from the training rows alone."""
    some = train.iloc[:20_000]
    direction = _main_direction(some) if (frame.dtypes == "category").any() else None
    columns = []
    for name, cells in frame.items():
        if direction is not None and cells.dtype == "category":
            # A category is one axis of the model. With similar levels side by side, it is a smoother one.
            place = direction.groupby(some[name], observed=False).mean().round(9)
            order = place[cells.value_counts(sort=False) > 0].sort_values(kind="stable")
            columns.append(Column.of_levels(name, order.index.tolist()))
        elif cells.min() == cells.max():
            value = float(cells.iloc[0])
            columns.append(Column.of_levels(name, [int(value) if value.is_integer() and abs(value) < 2**53 else value]))
        else:
            column = Column.of_numbers(name, cells.to_numpy())
            columns.append(replace(column, low=float(train[name].min()), high=float(train[name].max())))
    return tuple(columns)


def table(path: Any, seed: int = 0, **options: Any) -> Dataset:
    """Split a file, a DataFrame or an array at random: 15% each, up to 10,000 rows, for validation and test."""
    require(path is not None, "dataset=table needs a file: add dataset.path=your.csv.")
    whole("dataset.seed", seed, 0)
    read = read_table(path, Options(**options))
    frame, n = read.frame, len(read.frame)
    require(
        n >= FEWEST_ROWS,
        f"{read.title} has {n} usable row(s), and at least {FEWEST_ROWS} are needed. {' '.join(read.notes)}".strip(),
    )
    held_out = min(MOST_HELD_OUT, round(HELD_OUT_SHARE * n))
    test, validation, train = np.split(np.random.default_rng(seed).permutation(n), [held_out, 2 * held_out])
    columns = describe_columns(frame, frame.iloc[train])
    require(modelled(columns), f"Every column of {read.title} is constant.")
    rows, width = to_rows(frame, columns), max(len(column.name) for column in columns)
    notes = (
        f"{read.title}: {n:,} rows ({len(train):,} training, {held_out:,} validation, {held_out:,} test).",
        *(f"  {column.name:{width}}  {column.describe()}" for column in columns),
        *read.notes,
    )
    return Dataset(rows[train], rows[validation], rows[test], columns=columns, notes=notes)
