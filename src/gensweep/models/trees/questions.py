"""One column's values, cut into cells, and the yes/no questions that lead to each cell.

A value that many rows share, a level and a missing value each have a cell of their own. Other values lie in cells of a
few rows, inside which samples are uniform, so that none of them is stored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gensweep.data.axes import Axis
from gensweep.data.scaling import ndtri

FEWEST_IN_CELL = 8
COMMON = 20
EMPTY_MASS = 0.02
"""In rows, the mass of a stretch in which no training row lies."""


def _stretch(values: np.ndarray, start: float, end: float, step: float, size: int) -> list[tuple[float, float]]:
    """(upper edge, mass) of the cells that tile start..end, where the sorted `values` are all rare."""

    def on_grid(x: float) -> float:
        return start + np.rint((x - start) / step) * step if step else x

    if len(values) < FEWEST_IN_CELL:
        return [(end, len(values) + EMPTY_MASS)]
    spacing = np.diff(values)
    # A gap far wider than those around it ends a cell, and is left nearly empty.
    padded = np.pad(spacing, 5, mode="reflect")
    around = np.convolve(padded, np.r_[np.ones(5), 0, np.ones(5)] / 10, "valid")
    inner = np.arange(len(spacing))
    breaks = np.flatnonzero((spacing > 20 * around + step) & (inner >= 4) & (inner < len(spacing) - 4)) + 1
    edges = []
    for group in np.split(values, breaks):
        few = min(5, len(group))
        margins = 2 * (group[few - 1] - group[0]) / few + step / 2, 2 * (group[-1] - group[-few]) / few + step / 2
        cuts = np.linspace(0, len(group), max(1, len(group) // size) + 1).astype(int)[1:-1]
        edges += [group[0] - margins[0], *((group[cuts - 1] + group[cuts]) / 2), group[-1] + margins[1]]
    uppers = np.unique([*(edge for edge in map(on_grid, edges) if start + step / 2 < edge < end - step / 2), end])
    counts = np.bincount(np.searchsorted(uppers, values).clip(max=len(uppers) - 1), minlength=len(uppers))
    return list(zip(uppers, counts + EMPTY_MASS, strict=True))


def _stand_out(distinct: np.ndarray, counts: np.ndarray, step: float) -> np.ndarray:
    """Values that are common, or commoner than rounding alone makes their neighbours."""
    places, total = np.arange(len(distinct)), np.r_[0, counts.cumsum()]
    first, last = (places - 10).clip(0), (places + 10).clip(max=len(distinct) - 1)
    usual = (total[last + 1] - total[first]) * step / (distinct[last] - distinct[first] + (step or 1))
    return counts >= np.minimum(COMMON, usual + 4 * np.sqrt(usual))


def _cells(values: np.ndarray, axis: Axis) -> tuple[np.ndarray, np.ndarray]:
    """The cells' edges and masses. The first cell is that of missing values, if there are any."""
    missing, half = axis.is_missing(values), axis.step / 2
    if axis.nominal:
        masses = np.bincount(values[~missing].astype(int), minlength=int(axis.high) + 1) + 0.5
        edges = np.arange(len(masses) + 1) - 0.5
    else:
        present = np.sort(values[~missing].clip(axis.low, axis.high))
        distinct, first, counts = np.unique(present, return_index=True, return_counts=True)
        size = max(FEWEST_IN_CELL, int(len(present) ** 0.5 / 4))
        shared = (counts >= max(5, axis.min_count, size // 8)) & _stand_out(distinct, counts, axis.step)
        cells: list[tuple[float, float]] = []
        at, done = axis.low - half, 0
        atoms = zip(distinct[shared].tolist(), first[shared].tolist(), counts[shared].tolist(), strict=True)
        for value, place, count in [*atoms, (axis.high + 2 * half, len(present), 0)]:
            if value - half > at + half / 2:
                cells += _stretch(present[done:place], at, value - half, axis.step, size)
            cells += [(value + half, count)] * bool(count)
            at, done = value + half, place + count
        uppers, masses = np.array(cells or [(axis.high + half, 1)]).T
        edges = np.r_[axis.low - half, uppers]
    if axis.missing is None:
        return edges, masses
    return np.r_[edges[0], edges], np.r_[missing.sum() + 0.5, masses]


@dataclass(frozen=True, eq=False)
class Questions:
    """A node is the run of cells `low` to `high` - 1, and asks whether the value lies from `middle` on.

    Attributes:
        edges: Of the cells. A cell of no width is one exact value.
        below: The share of the mass below each edge.
        tilts: For each edge, what is added to the log-odds of the question that it is the middle of.
    """

    axis: Axis
    edges: np.ndarray
    below: np.ndarray
    tilts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, axis: Axis) -> Questions:
        """From the training rows' values."""
        edges, masses = _cells(values, axis)
        return cls(axis, edges, np.r_[0, masses.cumsum()] / masses.sum(), np.zeros(len(edges)))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def first(self) -> int:
        """The first cell that holds a value."""
        return int(self.axis.missing is not None)

    def middle(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The edge that best halves each node's mass. The very first question is whether the value is missing."""
        half = (self.below[low] + self.below[high]) / 2
        above = np.searchsorted(self.below, half)
        middle = (above - (half - self.below[above - 1] < self.below[above] - half)).clip(low + 1, high - 1)
        return np.where(low < self.first, 1, middle)

    def cell(self, values: np.ndarray) -> np.ndarray:
        """The cell of each value."""
        edges = self.edges[self.first :]
        held = values.clip(self.axis.low, self.axis.high)
        cells = (np.searchsorted(edges, held, "right") - 1).clip(0, len(edges) - 2)
        exact = (cells > 0) & (edges[cells] == held) & (edges[cells - 1] == held)
        return np.where(self.axis.is_missing(values), 0, cells - exact + self.first)

    def log_width(self, cells: np.ndarray) -> np.ndarray:
        """Of cells. A missing value is one step wide; an exact one, on an axis with no steps, counts as 1."""
        widths = np.diff(self.edges)[cells]
        return np.log(np.where(widths > 0, widths, self.axis.step or 1))

    def beyond(self, distances: np.ndarray) -> np.ndarray:
        """The nats that values lose for lying this far outside the bounds. The little mass there is ignored."""
        widths = np.diff(self.edges)
        tails = widths[widths > 0][[0, -1]] / 4 if widths.any() else np.ones(2)
        return 2 * np.log1p(np.abs(distances) / np.where(distances < 0, *tails))

    def draw(self, low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A value in each node, by the column's own distribution there."""
        share = self.below[low] + rng.random(len(low)) * (self.below[high] - self.below[low])
        cells = (np.searchsorted(self.below, share, "right") - 1).clip(low, high - 1)
        inside = rng.uniform(1e-6, 1 - 1e-6, len(low))
        values = self.axis.snap(self.edges[cells] + inside * np.diff(self.edges)[cells])
        return np.where(cells < self.first, self.axis.missing or 0.0, values)

    def rank(self, values: np.ndarray) -> np.ndarray:
        """The share of the mass below each value, counting half of its own cell's."""
        centres = (self.edges[1:] + self.edges[:-1]) / 2
        return np.interp(values, centres[self.first :], ((self.below[1:] + self.below[:-1]) / 2)[self.first :])

    def normal_score(self, values: np.ndarray) -> np.ndarray:
        """Φ⁻¹ of the rank among the values that are present; 0 for a missing one."""
        absent = self.below[self.first]
        scores = ndtri(((self.rank(values) - absent) / (1 - absent)).clip(1e-5, 1 - 1e-5))
        return np.where(self.axis.is_missing(values), 0, scores)

    def value_at(self, scores: np.ndarray) -> np.ndarray:
        """The inverse of `normal_score`."""
        centres = ((self.edges[1:] + self.edges[:-1]) / 2)[self.first :]
        return np.interp(scores, self.normal_score(centres), centres)
