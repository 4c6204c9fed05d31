"""Sampling with some columns fixed, by rejection, so that the other columns follow their conditional law."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gensweep.data import dtypes
from gensweep.data.numbers import Notation
from gensweep.data.schema import Schema, read_column
from gensweep.errors import InputError, one_of, require

PILOT_ROWS, MOST_FRUITLESS = 30_000, 300_000
LEAST_SHARE = 2e-4
"""Of the rows drawn, those that must be kept. With fewer, sampling would seem to hang."""
NEAR_SHARE, WIDEST_WINDOW = 0.02, 0.25

Draw = Callable[[int], tuple[np.ndarray, np.ndarray | None]]
"""A numbered piece of rows. A model that can set the fixed values itself also gives each row's log-weight."""


def fixed_values(schema: Schema, given: Mapping[str, Any]) -> dict[int, float]:
    """From cells by column name, as a user writes them, to values by their place in a row."""
    spans, fixed = {column.name: (column, span) for column, span in schema.spans()}, {}
    for name, cell in given.items():
        one_of("A column to fix", name, spans)
        column, span = spans[name]
        require(column.kind != "identifier", f"{name} holds identifiers, and samples have only placeholders there.")
        cells = dtypes.plain(name, pd.Series([cell], dtype=object), Notation("."))
        values = read_column(column, cells, Notation("."))[0]
        unknown = getattr(column, "rare", None) is not None and column.widened(cells.dropna()) != column
        for axis, value in zip(schema.axes[span], values[: 1 if np.isnan(values[0]) else None], strict=False):
            held = axis.missing if np.isnan(value) else float(axis.snap(np.array([value]))[0])
            if held is None or unknown or abs(held - value) > 1e-9 * max(1, abs(held)):
                levels = ", ".join(map(str, getattr(column, "levels", [])[:20]))
                raise InputError(f"The model has no {name} of {cell!r}. It knows: {levels or schema.describe()[name]}.")
            if axis.constant is None:
                fixed[schema.modelled.index(axis)] = held
    return fixed


def _windows(schema: Schema, fixed: Mapping[int, float], pilot: np.ndarray) -> np.ndarray:
    """How far a row may lie from each fixed value. An exact number hardly ever comes up, so rows near it stand in."""
    windows = []
    for place, value in fixed.items():
        axis, own = schema.modelled[place], pilot[:, place]
        present = own[~axis.is_missing(own)]
        exact = axis.nominal or value == axis.missing or not len(present) or np.mean(own == value) > NEAR_SHARE / 4
        near = 0 if exact else np.quantile(np.abs(present - value), NEAR_SHARE)
        windows.append(near and min(near, WIDEST_WINDOW * present.std(), axis.margin / 2))
    return np.array(windows)


def conditional_pieces(schema: Schema, given: Mapping[str, Any], draw: Draw, n: int, seed: int) -> Iterator[np.ndarray]:
    """n rows with the `given` cells, in pieces."""
    fixed, rng = fixed_values(schema, given), np.random.default_rng(seed)
    places, values = list(fixed), np.array(list(fixed.values()))
    pieces, pilot = map(draw, itertools.count()), list[Any]()
    while sum(len(rows) for rows, _ in pilot) < PILOT_ROWS:
        pilot.append(next(pieces))
    windows = _windows(schema, fixed, np.vstack([rows for rows, _ in pilot]))
    heaviest = max(-np.inf if weights is None else weights.max() for _, weights in pilot)
    drawn = kept = 0
    for rows, weights in itertools.chain(pilot, pieces):
        drawn += len(rows)
        if weights is None:
            rows = rows[(np.abs(rows[:, places] - values) <= windows).all(axis=1)]
        else:
            rows = rows[weights > heaviest + np.log1p(-rng.random(len(rows)))]
        rows[:, places] = values
        rows = rows[schema.is_valid(schema.repair(rows)) & (rows[:, places] == values).all(axis=1)][: n - kept]
        kept += len(rows)
        if len(rows):
            yield rows
        if kept == n:
            return
        asked = ", ".join(f"{name}={cell}" for name, cell in given.items())
        require(
            drawn < MOST_FRUITLESS or kept >= LEAST_SHARE * drawn or (n - kept) * drawn < kept * MOST_FRUITLESS,
            f"Only {kept:,} of {drawn:,} samples fit {asked}. The model finds that too rare, or it breaks a rule of "
            "the table. Fix fewer columns, or ask for fewer rows.",
        )
