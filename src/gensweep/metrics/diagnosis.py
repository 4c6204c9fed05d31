"""Why a run does not fit, in one sentence, or nothing where the samples do not show a cause.

A sentence starts with the kind of fault, up to a colon. Reports group runs by that part.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtrc

from gensweep.metrics.clusters import modes_of
from gensweep.metrics.kl import FAR, Frame
from gensweep.metrics.neighbours import intrinsic_dimension, kth_distance, nearest

DIVERGED = "Training went to NaN: lower lr.level."
ROWS, FEWEST_ROWS = 2000, 50
"""The most rows that are looked at, and the fewest that show a shape: that of the data, or of a mode's tails."""
NEIGHBOURS = 10
"""On a line it takes five times as many for chance not to cut a mode in two."""
SIGMAS = 4
"""A fault is named only if it is large enough to matter, and this many standard errors from chance."""
TAIL = 0.02


def out_of_reach(scaled_rows: np.ndarray, bounds: tuple[float, float]) -> str | None:
    share = np.mean(((scaled_rows < bounds[0] - 1e-6) | (scaled_rows > bounds[1] + 1e-6)).any(axis=1))
    if share < 0.005:
        return None
    return f"The target lies outside the generator's range: {share:.0%} of the data are beyond its tanh output."


def _exceeds(more: np.ndarray, fewer: np.ndarray) -> bool:
    """Whether the first set of yes-or-no answers has a larger share of yes than chance allows."""
    pooled = (more.sum() + fewer.sum()) / (len(more) + len(fewer))
    return bool(more.mean() - fewer.mean() > SIGMAS * np.sqrt(pooled * (1 - pooled) * (1 / len(more) + 1 / len(fewer))))


def _medians(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each group's median of each column of `values`. That of an empty group is arbitrary."""
    sizes = np.bincount(groups, minlength=count)
    middle = (sizes.cumsum() - sizes + sizes // 2).clip(max=len(groups) - 1)
    return np.column_stack([column[np.lexsort((column, groups))[middle]] for column in values.T])


class Landscape:
    """Held-out rows with their modes found, ready to diagnose any number of models.

    Attributes:
        gap, reach: For each row, the distance to its nearest neighbour, and that beyond which a sample is a stray.
        mode: Each row's mode.
        centre, width: Each mode's median, and its rows' median distance from that.
        radii, edge: Each row's distance from its centre in widths, and that beyond which the `outer` 2% lie.
    """

    def __init__(self, data: np.ndarray) -> None:
        data = data[:ROWS]
        self.frame = Frame(data)
        self.rows = self.frame(data, np.random.default_rng(0))
        self.dimension = intrinsic_dimension(self.rows)
        k = min(1 + len(data) // 4, NEIGHBOURS * (5 if self.dimension < 1.5 else 1))
        distances, neighbours = nearest(self.rows, self.rows, range(2, k + 2))
        self.mode = modes_of(-self.dimension * np.log(distances[:, -1])[neighbours].mean(axis=1), neighbours)
        self.gap, scale = distances[:, 0], distances[:, :NEIGHBOURS].max(axis=1)
        self.reach = scale * max(1, np.quantile(self.gap / scale[neighbours[:, 0]], 0.99))
        self.strays = self.gap > self.reach[neighbours[:, 0]]
        self.sizes = np.bincount(self.mode)
        self.centre = _medians(self.rows, self.mode, len(self.sizes))
        radii = np.linalg.norm(self.rows - self.centre[self.mode], axis=1, keepdims=True)
        self.width = _medians(radii, self.mode, len(self.sizes))[:, 0] + 1e-12
        self.radii = radii[:, 0] / self.width[self.mode]
        self.edge = np.quantile(self.radii, 1 - TAIL)
        self.outer = self.radii > self.edge

    def diagnose(self, samples: np.ndarray, curve: Sequence[float] = ()) -> str | None:
        """The cause of a bad fit, from samples and, if there is one, the validation KL from step 0 on."""
        if len(curve) > 2 and curve[0] > 0.5 and min(curve[1:]) > 0.9 * curve[0]:
            return f"The model is not learning: KL was {curve[0]:.2g} before training and {curve[-1]:.2g} after it."
        fault = _Samples(self, samples).fault() if min(len(self.rows), len(samples)) >= FEWEST_ROWS else None
        if len(curve) > 3 and curve[-1] < 0.8 * curve[-2] - 0.05 and curve[-1] < min(curve[:-1]):
            falling = f"KL fell from {curve[-2]:.2g} to {curve[-1]:.2g} between the last two checks, so add steps."
            return f"{fault} {falling}" if fault else f"It was still improving: {falling}"
        return fault


class _Samples:
    """A model's samples, each placed in the mode of its nearest row of data. Each check names a fault or passes."""

    def __init__(self, data: Landscape, samples: np.ndarray) -> None:
        self.data, self.rows = data, data.frame(samples[:ROWS], np.random.default_rng(1))
        self.gap, self.closest = (found[:, 0] for found in nearest(self.rows, data.rows, [1]))
        self.mode, self.strays = data.mode[self.closest], self.gap > data.reach[self.closest]
        self.sizes = np.bincount(self.mode, minlength=len(data.sizes))
        self.expected = data.sizes * len(self.rows) / len(data.rows)

    def fault(self) -> str | None:
        """The order matters: a grosser fault also trips the checks for the finer ones."""
        checks = self.between, self.lost, self.lumps, self.displaced, self.width, self.weights, self.tails, self.astray
        return next(filter(None, (check() for check in checks)), None)

    @cached_property
    def centre(self) -> np.ndarray:
        return _medians(self.rows, self.mode, len(self.sizes))

    @cached_property
    def radii(self) -> np.ndarray:
        """The distances from the samples' own centres, in widths of the data's modes."""
        return np.linalg.norm(self.rows - self.centre[self.mode], axis=1) / self.data.width[self.mode]

    @cached_property
    def ratio(self) -> float:
        """Of the samples' spread within modes to the data's."""
        return float(np.median(self.radii))

    @cached_property
    def outer(self) -> tuple[np.ndarray, np.ndarray]:
        """Which samples are surely in the tails, and which may be: the data's centres and their own both have noise."""
        data = self.data
        other = np.linalg.norm(self.rows - data.centre[self.mode], axis=1) / data.width[self.mode]
        beyond, unclear = np.stack([self.radii, other]) > data.edge, data.sizes[self.mode] < FEWEST_ROWS
        return beyond.all(axis=0) & ~unclear, beyond.any(axis=0) | unclear

    def _flanked(self, which: np.ndarray, anchors: np.ndarray, by_other_modes: bool) -> float:
        """The share of some samples with data on the side away from their anchors, and not ten times as far."""
        some, step = np.flatnonzero(which)[:100], 1 + len(self.data.rows) // 500
        samples, rows = self.rows[some], self.data.rows[::step]
        away = samples - anchors[some]
        length, distance = np.linalg.norm(away, axis=1, keepdims=True), cdist(samples, rows)
        ahead = (away @ rows.T - (away * samples).sum(axis=1, keepdims=True)) / length
        beyond = (ahead > 0.7 * distance) & (distance < 10 * length)
        if by_other_modes:
            beyond &= self.mode[some, None] != self.data.mode[::step]
        return float(np.mean(beyond.sum(axis=1) > 1))

    def between(self) -> str | None:
        """Either they lie in a void with data on both sides, or the modes' tails are swollen towards each other."""
        data, far = self.data, self.outer[0]
        straying = self.strays.mean() > 0.03 and _exceeds(self.strays, data.strays)
        if straying and self._flanked(self.strays, data.rows[self.closest], by_other_modes=False) > 0.35:
            where = "between the modes" if len(self.sizes) > 1 else "in the gaps of the data"
            return f"Samples fall {where}: {self.strays.mean():.0%} of them lie where there are no data."
        swollen = _exceeds(far, data.outer) and self.ratio < 1.25
        if swollen and self._flanked(far, self.centre[self.mode], by_other_modes=True) > 0.7:
            return f"Samples fall between the modes: {far.mean():.0%} of them lie far out, towards another mode."
        return None

    def lost(self) -> str | None:
        lost = (self.sizes < 0.1 * self.expected) & (np.minimum(self.expected, self.data.sizes) >= 12)
        if not lost.any():
            return None
        share = self.data.sizes[lost].sum() / len(self.data.rows)
        return f"Modes are missing: {lost.sum()} of {len(lost)}, with {share:.0%} of the data, get next to no samples."

    def displaced(self) -> str | None:
        """Only where the shift is the main fault: it dwarfs the samples' spread, or that spread is about right."""
        held = self.sizes >= 0.5 * self.expected
        shifts = (np.linalg.norm(self.centre - self.data.centre, axis=1) / self.data.width)[held]
        chance = np.sqrt(3.5 * (self.ratio**2 / self.sizes[held] + 1 / self.data.sizes[held]))  # Of two medians.
        shift, clear = np.median(shifts), np.median(shifts / chance) > 1 + (SIGMAS - 1) / len(shifts) ** 0.5
        if not (clear and shift > (0.5 if 0.8 < self.ratio < 1.25 else 1.5 * max(1, self.ratio))):
            return None
        return f"The samples are displaced: by {shift:.2g} times the typical distance of a row from its centre."

    def width(self) -> str | None:
        inner, own = self.radii < 1, self.data.radii < 1
        ratio = np.quantile(self.radii, [0.5, 0.9]) / np.quantile(self.data.radii, [0.5, 0.9])
        subject = "modes" if len(self.sizes) > 1 else "samples"
        if ratio.max() < 0.8 and _exceeds(inner, own):
            return f"The {subject} are too narrow: they have {ratio[0]:.2g} times the data's spread."
        if ratio.min() > 1.25 and _exceeds(own, inner):
            return f"The {subject} are too wide: they have {ratio[0]:.2g} times the data's spread."
        return None

    def weights(self) -> str | None:
        n, m = len(self.data.rows), len(self.rows)
        misfit = (self.sizes / m - self.data.sizes / n) ** 2 / (self.sizes + self.data.sizes) * n * m
        if np.abs(self.sizes - self.expected).sum() < 0.1 * m or chdtrc(len(misfit) - 1, misfit.sum()) > 1e-5:
            return None
        worst = misfit.argmax()
        return (
            f"The modes have the wrong weights: one holds {self.data.sizes[worst] / n:.1%} of the data "
            f"and {self.sizes[worst] / m:.1%} of the samples."
        )

    def tails(self) -> str | None:
        surely, maybe = self.outer
        rest = f"of the samples lie as far out as the outer {TAIL:.0%} of the data."
        if maybe.mean() < TAIL / 4 and _exceeds(self.data.outer, maybe):
            return f"The tails are cut short: {maybe.mean():.1%} {rest}"
        if surely.mean() > 2.5 * TAIL and _exceeds(surely, self.data.outer):
            return f"The tails are too heavy: {surely.mean():.1%} {rest}"
        return None

    def astray(self) -> str | None:
        if self.strays.mean() > 0.05 + self.data.strays.mean() and _exceeds(self.strays, self.data.strays):
            return f"Samples stray from the data: {self.strays.mean():.0%} of them lie where there are none."
        return None

    def lumps(self) -> str | None:
        """The samples lie closer to each other than rows do, and by more than their narrowness explains."""
        n = min(len(self.rows), len(self.data.rows))
        own = self.data.gap if n == len(self.data.rows) else kth_distance(self.data.rows[:n], self.data.rows[:n], 2)
        gaps, typical = kth_distance(self.rows[: min(n, 300)], self.rows[:n], 2), np.median(own)
        usual = typical * min(1, self.ratio) * 0.8 * 0.6 ** (1 / self.data.dimension)
        if self.ratio < 0.1 or not _exceeds(gaps < usual, own < typical):
            return None
        ratio = np.median(gaps) / typical
        return f"The samples lie in lumps or strands: their gaps are {ratio:.2g} times those of as many rows."


def diagnose_images(
    data: np.ndarray, samples: np.ndarray, classes_of: Callable[[np.ndarray], np.ndarray] | None = None
) -> str | None:
    """Images are too far apart for modes to be found among them, so only gross faults and lost classes are named."""
    data, samples = data[:1000], samples[:1000].astype(float).clip(-FAR, FAR)
    variety = np.sqrt(samples.var(axis=0).sum() / data.var(axis=0).sum())
    if variety < 0.5:
        return f"The samples have collapsed: they differ from each other {variety:.0%} as much as real images do."
    apart = np.median(kth_distance(samples, data, 1)) / np.median(kth_distance(data, data, 2))
    if apart > 1.5:
        return f"Samples stray from the data: they lie {apart:.2g} times as far from real images as those do."
    if classes_of is None:
        return None
    real, drawn = classes_of(data), classes_of(samples)
    lost = [
        str(label)
        for label in np.unique(real)
        if np.mean(drawn == label) < np.mean(real == label) / 5 and _exceeds(real == label, drawn == label)
    ]
    return f"Modes are missing: under a fifth of the due share of samples shows {', '.join(lost)}." if lost else None


def diagnose(data: np.ndarray, samples: np.ndarray, curve: Sequence[float] = ()) -> str | None:
    """The cause of a bad fit, from held-out rows and samples.

    >>> rows = np.random.default_rng(0).normal(size=(4000, 2))
    >>> diagnose(rows[:2000], rows[2000:] / 2)
    "The samples are too narrow: they have 0.5 times the data's spread."
    """
    return Landscape(data).diagnose(samples, curve)
