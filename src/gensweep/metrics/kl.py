"""KL(data ‖ model) from two sets of rows, by nearest neighbours (Wang, Kulkarni and Verdú 2009)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, ndtr

from gensweep.errors import require, whole
from gensweep.metrics.neighbours import balls, intrinsic_dimension, kth_distance

MOST_SAMPLES_PER_ROW = 10
FAR = 1e100
"""Samples are held within this, so that squared distances do not overflow."""
HALVINGS, QUICK_ROWS = 32, 500
ERROR_FROM_ROWS, ERROR_UP_TO_COLUMNS = 40, 32
"""The range in which the standard error has been found to match the spread. Outside it there is none."""


@dataclass(frozen=True)
class Estimate:
    """In nats. `float(estimate)` is its value.

    Attributes:
        standard_error: The sd of the value over fresh rows and fresh samples; NaN where that cannot be told.
    """

    value: float
    standard_error: float

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.3f}" + ("" if math.isnan(self.standard_error) else f" ± {self.standard_error:.3f}")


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
            D is then the data's intrinsic dimension, so that a column that the others decide adds nothing.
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


class Frame:
    """Drops the data's constant columns, centres and scales the others, and spreads tied values over their cells."""

    def __init__(self, data: np.ndarray) -> None:
        self.varying = data.min(axis=0) < data.max(axis=0)
        require(self.varying.any(), "Every column of the data is constant.")
        varying = data[:, self.varying]
        self.origin, self.spread = np.sort(varying, axis=0)[len(data) // 2], spread_of(varying)
        self.cell = np.array([_grid_step(column) for column in varying.T]) / self.spread

    def __call__(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows = (rows[:, self.varying].clip(-FAR, FAR) - self.origin) / self.spread
        if self.cell.any():
            rows = np.where(self.cell > 0, np.rint(rows / np.where(self.cell, self.cell, 1)) * self.cell, rows)
        return rows + (rng.random(rows.shape) - 0.5) * np.maximum(self.cell, 1e-6)


class _View:
    """The data's side of the estimator, in one set of coordinates."""

    def __init__(self, rows: np.ndarray, k: int, dimension: float) -> None:
        self.rows, self.k, self.dimension = rows, k, dimension
        self.log_rho = self._log_rho(rows)

    def _log_rho(self, rows: np.ndarray) -> np.ndarray:
        return np.log(kth_distance(rows, rows, self.k + 1))

    def mean(self, draws: list[np.ndarray], rank: int, every: int) -> float:
        """Of the terms D log(ν / ρ), over the draws and one row in `every`."""
        log_nu = np.log([kth_distance(self.rows[::every], samples, rank) for samples in draws])
        return self.dimension * float(np.mean(log_nu - self.log_rho[::every]))

    @cached_property
    def halvings(self) -> tuple[np.ndarray, np.ndarray]:
        """Random halvings of the rows as signs, and each one's signed sum of log ρ, with ρ found within a half."""
        rng, n = np.random.default_rng(2), len(self.rows)
        signs, sums = np.zeros((HALVINGS, n)), np.zeros(HALVINGS)
        # Half of a small mode may hold fewer than k rows. The leap to the next mode is no part of the whole's noise.
        furthest = self.log_rho + (1.5 + 4 / self.k) / self.dimension
        for halving in range(HALVINGS):
            for sign, half in zip((1, -1), rng.permutation(n)[: n - n % 2].reshape(2, -1), strict=True):
                signs[halving, half] = sign
                sums[halving] += sign * np.minimum(self._log_rho(self.rows[half]), furthest[half]).sum()
        return signs, sums

    def mean_and_variance(self, draws: list[np.ndarray], rank: int) -> tuple[float, float]:
        """`mean`, and its variance.

        The terms are not independent: rows are each other's neighbours, and they share samples. So the variance has
        two parts. That of fresh rows is a quarter of the squared difference between two halves of them. That of
        fresh samples is the jackknife's, less each row's own square, which the first part holds already.
        """
        n, log_nu, shared = len(self.rows), np.zeros(len(self.rows)), 0.0
        for samples in draws:
            nu, beyond, inside = balls(self.rows, samples, rank)
            log_nu += np.log(nu) / len(draws)
            rise = np.log(beyond / nu) / len(draws)  # Of a row's term, if a sample in its ball is left out.
            influence = np.bincount(inside.ravel(), rise.repeat(rank), len(samples))
            shared += len(samples) * influence.var() - (rank - rank**2 / len(samples)) * (rise @ rise)
        signs, sums = self.halvings
        variance = np.mean((signs @ log_nu - sums) ** 2) + max(0, shared)
        return self.dimension * float(np.mean(log_nu - self.log_rho)), float(variance) * (self.dimension / n) ** 2


def _variance_of_larger(first: tuple[float, float], second: tuple[float, float]) -> float:
    """Of the larger of two independent normal variables, each given as (mean, variance) (Clark 1961)."""
    (high, high_variance), (low, low_variance) = sorted((first, second), reverse=True)
    spread, gap = math.sqrt(high_variance + low_variance), high - low
    lead, overlap = ndtr(gap / spread), spread * math.exp(-((gap / spread) ** 2) / 2) / math.sqrt(2 * math.pi)
    mean = overlap - gap * (1 - lead)
    return high_variance * lead + (low_variance + gap**2) * (1 - lead) - gap * overlap - mean**2


class Reference:
    """Rows of data with their own neighbours found, ready to score any number of models."""

    def __init__(self, data: ArrayLike, estimator: Estimator) -> None:
        rows = as_rows("data", data)
        require(np.isfinite(rows).all(), "The data hold NaN or infinite values.")
        require(len(rows) > estimator.k, f"KL needs more than k={estimator.k} rows of data, and got {len(rows)}.")
        rng = np.random.default_rng(0)
        if len(rows) > estimator.rows:
            rows = rng.choice(rows, estimator.rows, replace=False)
        self.estimator, (self.n, self.columns) = estimator, rows.shape
        self.frame = Frame(rows) if estimator.standardise else None
        with np.errstate(divide="ignore"):
            self.views = [
                _View(seen, estimator.k, intrinsic_dimension(seen) if self.frame else seen.shape[1])
                for seen in self._coordinates(rows, rng)
            ]

    def _coordinates(self, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The rows as the estimator sees them and, for the bound, their distances from the data's centre."""
        rows = self.frame(rows, rng) if self.frame else rows.clip(-FAR, FAR)
        if not self.estimator.radial_bound or rows.shape[1] == 1:
            return [rows]
        return [rows, np.linalg.norm(rows, axis=1, keepdims=True)]

    @property
    def has_error(self) -> bool:
        few = self.n < max(ERROR_FROM_ROWS, 2 * self.estimator.k + 2)
        return not few and self.views[0].rows.shape[1] <= ERROR_UP_TO_COLUMNS

    def prepare_error(self) -> None:
        """Do now what the first standard error would. It takes as long as some 16 estimates; later ones cost little."""
        for view in self.views if self.has_error else ():
            view.halvings  # noqa: B018

    @property
    def quick_samples(self) -> int:
        """The fewest samples for `quick`: two in each of the full estimate's balls, whose size decides its bias."""
        full, k = self.estimator.samples_for(self.n), self.estimator.k
        return min(full, max(k, math.ceil(2 * self.n / k))) if self.estimator.match_radii else full

    def quick(self, samples: ArrayLike) -> float:
        """A noisier estimate of the same value as `divergence`, at a fifth of the cost."""
        return self.divergence(samples, error=False, every=max(1, self.n // QUICK_ROWS)).value

    def divergence(self, *draws: ArrayLike, error: bool = True, every: int = 1) -> Estimate:
        """KL(data ‖ model), averaged over one or more equally large sets of the model's samples."""
        sets, k, rng = [as_rows("samples", draw) for draw in draws], self.estimator.k, np.random.default_rng(1)
        m, columns = sets[0].shape
        require(columns == self.columns, f"The data have {self.columns} columns and the samples {columns}.")
        require(all(rows.shape == (m, columns) for rows in sets), "The sets of samples differ in shape.")
        require(m >= k, f"KL needs at least k={k} samples, and got {m}.")
        if not all(np.isfinite(rows).all() for rows in sets):
            return Estimate(math.inf, math.nan)
        if m > MOST_SAMPLES_PER_ROW * self.estimator.rows:
            m = MOST_SAMPLES_PER_ROW * self.estimator.rows
            sets = [rng.choice(rows, m, replace=False) for rows in sets]
        rank = max(1, round(k * m / self.n)) if self.estimator.match_radii else k
        offset = math.log(m / (self.n - 1)) + float(digamma(k) - digamma(rank))
        seen = zip(*(self._coordinates(rows, rng) for rows in sets), strict=True)
        pairs = list(zip(self.views, map(list, seen), strict=True))
        with np.errstate(divide="ignore", invalid="ignore"):
            if not (error and every == 1 and self.has_error and m >= max(ERROR_FROM_ROWS, rank + 1)):
                return Estimate(max(view.mean(own, rank, every) for view, own in pairs) + offset, math.nan)
            found = [view.mean_and_variance(own, rank) for view, own in pairs]
            variance = _variance_of_larger(*found) if len(found) == 2 else found[0][1]
        return Estimate(max(found)[0] + offset, math.sqrt(variance))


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
    scores = [Reference(some[:n], estimator).divergence(some[n:], error=False).value for some in drawn]
    return 2 * math.sqrt(np.mean(np.square(scores)))
