"""KL(data ‖ model) from two sets of rows, by nearest neighbours (Wang, Kulkarni and Verdú 2009)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma

from gensweep.errors import require, whole
from gensweep.metrics.neighbours import kth_distance

MOST_SAMPLES_PER_ROW = 10
FAR = 1e100
"""Samples are held within this, so that squared distances do not overflow."""


@dataclass(frozen=True)
class Estimate:
    """In nats. `float(estimate)` is its value."""

    value: float
    standard_error: float

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class Estimator:
    """KL ≈ (D / n) Σᵢ log(νᵢ / ρᵢ) + log(m / (n - 1)) + ψ(k) - ψ(l)

    ρᵢ is the distance from row i to its k-th neighbour among the other rows, and νᵢ to its l-th among the m samples.
    With k = l = 1 and the rest turned off, this is Eq. 3.2 of Gürsu 2023.

    Attributes:
        k: The neighbour's rank among the data.
        rows: The most rows of data that are used.
        samples_per_row: The samples that a sweep draws for each of them.
        match_radii: Take l = k m / n, not k. Both balls then have the same size, and their biases cancel for a right
            model in any dimension.
        standardise: Drop constant columns, divide the others by their spread, and spread tied values over their cells.
        radial_bound: Never report less than the KL of the rows' distances from the centre. That is a lower bound on
            the KL, and easy to estimate. Without it, a model that is too narrow scores below zero in many dimensions.
    """

    k: int = 5
    rows: int = 2000
    samples_per_row: int = 2
    match_radii: bool = True
    standardise: bool = True
    radial_bound: bool = True

    def __post_init__(self) -> None:
        whole("score.k", self.k)
        whole("score.rows", self.rows, self.k + 1)
        whole("score.samples_per_row", self.samples_per_row)

    def samples_for(self, rows: int) -> int:
        """A small split gets more samples for each row, as they are cheap."""
        rows = min(rows, self.rows)
        return min(self.rows, MOST_SAMPLES_PER_ROW // 2 * rows if self.match_radii else rows) * self.samples_per_row


THESIS = Estimator(k=1, samples_per_row=1, match_radii=False, standardise=False, radial_bound=False)


def as_rows(name: str, values: ArrayLike) -> np.ndarray:
    rows = np.asarray(values, dtype=float)
    require(rows.ndim in (1, 2) and len(rows), f"The {name} have shape {rows.shape}, not (rows, columns).")
    return rows.reshape(len(rows), -1)


def spread_of(rows: np.ndarray) -> np.ndarray:
    """Each column's scale: its sd, with the outer 1% on each side pulled in unless that leaves nothing."""
    ordered = np.sort(rows, axis=0)
    trimmed = ordered.clip(ordered[len(rows) // 100], ordered[-1 - len(rows) // 100])
    return np.where(trimmed[0] < trimmed[-1], trimmed.std(axis=0), rows.std(axis=0))


def _grid_step(column: np.ndarray) -> float:
    """The spacing of a column whose values are tied because they were rounded; otherwise 0."""
    distinct = np.unique(column)
    if len(distinct) > 0.999 * len(column):
        return 0.0
    gaps = np.diff(distinct)
    ticks = gaps / max(gaps.min(), 1e-9 * gaps.max())
    return float(gaps.min()) if np.abs(ticks - np.rint(ticks)).max() < 0.01 else 0.0


class Reference:
    """Rows of data with their own neighbours found, ready to score any number of models."""

    def __init__(self, data: ArrayLike, estimator: Estimator) -> None:
        rows = as_rows("data", data)
        require(np.isfinite(rows).all(), "The data hold NaN or infinite values.")
        require(len(rows) > estimator.k, f"KL needs more than k={estimator.k} rows of data, and got {len(rows)}.")
        self.estimator, self.columns = estimator, rows.shape[1]
        rng = np.random.default_rng(0)
        if len(rows) > estimator.rows:
            rows = rng.choice(rows, estimator.rows, replace=False)
        if estimator.standardise:
            self.varying = rows.min(axis=0) < rows.max(axis=0)
            require(self.varying.any(), "Every column of the data is constant.")
            varying = rows[:, self.varying]
            self.origin, self.spread = np.sort(varying, axis=0)[len(rows) // 2], spread_of(varying)
            self.cell = np.array([_grid_step(column) for column in varying.T]) / self.spread
        self.views = [(view, self._log_distance(view, view, estimator.k + 1)) for view in self._views(rows, rng)]

    def _views(self, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The rows as the estimator sees them and, for the bound, their distances from the data's centre."""
        if self.estimator.standardise:
            rows = (rows[:, self.varying] - self.origin) / self.spread
            if self.cell.any():
                rows = np.where(self.cell > 0, np.rint(rows / np.where(self.cell, self.cell, 1)) * self.cell, rows)
            rows = rows + (rng.random(rows.shape) - 0.5) * np.maximum(self.cell, 1e-6)
        if not self.estimator.radial_bound or rows.shape[1] == 1:
            return [rows]
        return [rows, np.linalg.norm(rows, axis=1, keepdims=True)]

    @staticmethod
    def _log_distance(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(kth_distance(queries, points, k))

    def divergence(self, samples: ArrayLike) -> Estimate:
        rows, k, n = as_rows("samples", samples), self.estimator.k, len(self.views[0][0])
        require(rows.shape[1] == self.columns, f"The data have {self.columns} columns and the samples {rows.shape[1]}.")
        require(len(rows) >= k, f"KL needs at least k={k} samples, and got {len(rows)}.")
        if not np.isfinite(rows).all():
            return Estimate(math.inf, math.nan)
        rng = np.random.default_rng(1)
        if len(rows) > MOST_SAMPLES_PER_ROW * self.estimator.rows:
            rows = rng.choice(rows, MOST_SAMPLES_PER_ROW * self.estimator.rows, replace=False)
        rank = max(1, round(k * len(rows) / n)) if self.estimator.match_radii else k
        offset = math.log(len(rows) / (n - 1)) + digamma(k) - digamma(rank)
        estimates = []
        for (data, log_rho), model in zip(self.views, self._views(rows.clip(-FAR, FAR), rng), strict=True):
            with np.errstate(invalid="ignore"):
                terms = data.shape[1] * (self._log_distance(data, model, rank) - log_rho)
                estimates.append(Estimate(float(terms.mean() + offset), float(terms.std() / math.sqrt(n))))
        return max(estimates, key=float)


def kl_divergence(data: ArrayLike, samples: ArrayLike, estimator: Estimator | None = None) -> Estimate:
    """KL(data ‖ model) in nats, from (n, D) rows of data and (m, D) samples. Infinite if a sample is not finite.

    By default it uses up to 10,000 rows. Pass `THESIS` for the thesis's setting.

    >>> rng = np.random.default_rng(0)
    >>> round(float(kl_divergence(rng.normal(size=(5000, 2)), rng.normal([1, 0], size=(5000, 2)))), 1)
    0.5
    """
    return Reference(data, estimator or Estimator(rows=10_000)).divergence(samples)


def kl_floor(data: ArrayLike, rows: int, estimator: Estimator | None = None, repeats: int = 16) -> float:
    """The estimator's resolution with `rows` rows: twice the root mean square of real rows scored against real rows.

    A perfect model scores below it about 19 times in 20.
    """
    estimator, pool, rng = estimator or Estimator(), np.asarray(data), np.random.default_rng(0)
    n = min(rows, estimator.rows, len(pool) // 2)
    drawn = (pool[rng.choice(len(pool), min(len(pool), n + estimator.samples_for(n)), False)] for _ in range(repeats))
    scores = [Reference(some[:n], estimator).divergence(some[n:]).value for some in drawn]
    return 2 * math.sqrt(np.mean(np.square(scores)))
