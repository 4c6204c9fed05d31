"""The thesis's ten 2D datasets and their lift to 4D (Gürsu 2023, section 3.3), mixtures, and 1D laws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import stats

from gensweep.data.dataset import Dataset
from gensweep.errors import InputError, one_of, positive, require, whole, within

Draw = Callable[[Generator, int], np.ndarray]

BLOB_CENTRES = np.array([[7.5, 9.4], [7.4, 0.6], [-5.3, -9.8]])
LIFT = np.array([[1.0, 0.3], [0.3, 0.5]])
HELD_OUT = 2000
MOST_ROWS = 10_000_000


def gmm(rng: Generator, n: int, variance: float) -> np.ndarray:
    second = rng.random((n, 1)) < 0.6
    sd = np.sqrt(variance * np.where(second, [0.1, 0.2], [0.05, 0.15]))
    return rng.normal(np.where(second, [1.0, 0.0], [-1.0, -1.0]), sd)


def blobs(rng: Generator, n: int, noise: float) -> np.ndarray:
    return rng.normal(BLOB_CENTRES[rng.integers(3, size=n)], noise)


def uniform(rng: Generator, n: int) -> np.ndarray:
    return rng.random((n, 2))


def circles(rng: Generator, n: int, noise: float) -> np.ndarray:
    """scikit-learn's `make_circles` with factor 0.5, but with independent rows: it spaces its angles evenly."""
    angle, radius = rng.uniform(0, 2 * np.pi, n), rng.choice([1.0, 0.5], (n, 1))
    return rng.normal(radius * np.column_stack([np.cos(angle), np.sin(angle)]), noise)


def moons(rng: Generator, n: int, noise: float) -> np.ndarray:
    """scikit-learn's `make_moons`, with independent rows."""
    angle = rng.uniform(0, np.pi, n)
    arc = np.column_stack([np.cos(angle), np.sin(angle)])
    return rng.normal(np.where(rng.random((n, 1)) < 0.5, arc, [1.0, 0.5] - arc), noise)


def t_mixture(rng: Generator, n: int) -> np.ndarray:
    drawn = 2 * n + 100
    rows = rng.choice([-5.0, 5.0], (drawn, 1)) + rng.normal(size=(drawn, 2)) / np.sqrt(rng.chisquare(2, (drawn, 1)) / 2)
    return rows[(np.abs(rows) <= 200).all(axis=1)][:n]


SHAPES: dict[str, Callable[..., np.ndarray]] = {f.__name__: f for f in (gmm, blobs, uniform, circles, moons, t_mixture)}


def lift(rows: np.ndarray) -> np.ndarray:
    """(x₁, x₂) -> (x₁, x₂, q, exp √q), with q = x A xᵀ."""
    q = np.einsum("ni,ij,nj->n", rows, LIFT, rows)
    return np.column_stack([rows, q, np.exp(np.sqrt(q))])


def _splits(draw: Draw, rows: int, seed: int) -> list[np.ndarray]:
    whole("dataset.rows", rows, 10)
    require(rows <= MOST_ROWS, f"dataset.rows is {rows:,}; the limit is {MOST_ROWS:,}.")
    whole("dataset.seed", seed, 0)
    return [draw(np.random.default_rng([seed, split]), n) for split, n in enumerate((rows, HELD_OUT, HELD_OUT))]


def planar(shape: str, dim: int = 2, rows: int = 10_000, seed: int = 0, **spread: float) -> Dataset:
    one_of("dataset.shape", shape, SHAPES)
    one_of("dataset.dim", dim, (2, 4))
    require(dim == 2 or shape != "t_mixture", "t_mixture has no 4D form: exp(√q) of its tails overflows float32.")
    for name, value in spread.items():
        positive(f"dataset.{name}", value)
    train, validation, test = (
        lift(s) if dim == 4 else s for s in _splits(partial(SHAPES[shape], **spread), rows, seed)
    )
    return Dataset(train, validation, test)


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture(Dataset):
    """Rows from isotropic Gaussians, with their `centres` (modes, dim), `stds` and `weights` (modes)."""

    centres: np.ndarray
    stds: np.ndarray
    weights: np.ndarray


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    try:
        numbers = np.asarray(values, float)
    except TypeError, ValueError:
        raise InputError(f"dataset.{name} is {values!r}, not numbers in lists of equal length.") from None
    require(numbers.size and np.isfinite(numbers).all(), f"dataset.{name} is {values!r}, not finite numbers.")
    return numbers


def _for_each_mode(name: str, values: ArrayLike, modes: int) -> np.ndarray:
    numbers = _numbers(name, values)
    valid = numbers.shape in ((), (modes,)) and (numbers > 0).all()
    require(valid, f"dataset.{name} is {values!r}. Give one positive number, or one for each of the {modes} modes.")
    return np.broadcast_to(numbers, modes)


def mixture(centres: ArrayLike, std: ArrayLike, weights: ArrayLike = 1, rows: int = 10_000, seed: int = 0) -> Mixture:
    """Isotropic Gaussians in any dimension. `weights` are relative."""
    means = _numbers("centres", centres)
    require(means.ndim == 2, f"dataset.centres is {centres!r}, not a list of points like [[0,0],[4,1]].")
    stds, shares = _for_each_mode("std", std, len(means)), _for_each_mode("weights", weights, len(means))
    shares = shares / shares.sum()

    def draw(rng: Generator, n: int) -> np.ndarray:
        mode = rng.choice(len(means), n, p=shares)
        return rng.normal(means[mode], stds[mode, None])

    train, validation, test = _splits(draw, rows, seed)
    return Mixture(train, validation, test, centres=means, stds=stds, weights=shares)


def grid(side: int, spacing: float, start: float, std: float, rows: int = 10_000, seed: int = 0) -> Mixture:
    """side × side equal Gaussians, the first at (start, start)."""
    whole("dataset.side", side)
    positive("dataset.spacing", spacing)
    within("dataset.start", start, -1e300)
    return mixture(start + spacing * np.indices((side, side)).reshape(2, -1).T, std, 1, rows, seed)


def ring(modes: int, radius: float, std: float, rows: int = 10_000, seed: int = 0) -> Mixture:
    """Equal Gaussians, evenly spaced on a circle about the origin."""
    whole("dataset.modes", modes)
    positive("dataset.radius", radius)
    angle = 2 * np.pi * np.arange(modes) / modes
    return mixture(radius * np.column_stack([np.cos(angle), np.sin(angle)]), std, 1, rows, seed)


class TwoModes(stats.rv_continuous):
    """An equal mixture of N(-gap / 2, 1) and N(gap / 2, 1)."""

    def _pdf(self, x: np.ndarray, gap: float) -> np.ndarray:
        return (stats.norm.pdf(x + gap / 2) + stats.norm.pdf(x - gap / 2)) / 2

    def _cdf(self, x: np.ndarray, gap: float) -> np.ndarray:
        return (stats.norm.cdf(x + gap / 2) + stats.norm.cdf(x - gap / 2)) / 2

    def _rvs(self, gap: float, size: Any, random_state: Generator) -> np.ndarray:
        return random_state.normal(gap * random_state.choice([-0.5, 0.5], size))

    def _stats(self, gap: float) -> tuple[float, float, float, float]:
        variance = 1 + gap**2 / 4
        return 0.0, variance, 0.0, -2 * (gap**2 / 4 / variance) ** 2


def from_law(law: Any, rows: int, seed: int) -> Dataset:
    """A dataset drawn from a frozen SciPy distribution, which the tests of fit then take as their target."""
    train, validation, test = _splits(lambda rng, n: law.rvs((n, 1), random_state=rng), rows, seed)
    return Dataset(train, validation, test, law=law)


def normal(mean: float, std: float, rows: int = 10_000, seed: int = 0) -> Dataset:
    within("dataset.mean", mean, -1e300)
    positive("dataset.std", std)
    return from_law(stats.norm(mean, std), rows, seed)


def exponential(scale: float, rows: int = 10_000, seed: int = 0) -> Dataset:
    positive("dataset.scale", scale)
    return from_law(stats.expon(scale=scale), rows, seed)


def student_t(df: float, rows: int = 10_000, seed: int = 0) -> Dataset:
    positive("dataset.df", df)
    return from_law(stats.t(df), rows, seed)


def two_modes(gap: float, rows: int = 10_000, seed: int = 0) -> Dataset:
    positive("dataset.gap", gap)
    return from_law(TwoModes(name="two_modes")(gap), rows, seed)
