"""Each column of a table mapped to a normal law, spikes and all."""

import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gensweep.data.axes import Axis
from gensweep.data.scaling.base import Scaling, ndtr, ndtri


def open_axes(rows: np.ndarray) -> list[Axis]:
    """The axes of data that are no table."""
    return [Axis("", -np.inf, np.inf)] * rows.shape[1]


def empty_stretches(values: np.ndarray, axis: Axis) -> np.ndarray:
    """The middles of the stretches with no value that take a fifth of the range, and have five rows on each side."""
    inner = np.sort(values.clip(axis.low, axis.high))[4:-4]
    widths = np.diff(inner)
    return (inner[:-1] + widths / 2)[widths > max(1.5 * axis.step, widths.sum() / 5)]


class Quantile(Scaling):
    """z = Φ⁻¹(F(x)), where F is a piecewise-linear fit to the column's distribution function.

    A rounded value, an integer or a category's code v stands for the cell v ± step / 2, and a spike is a steep piece
    of F. Past the outermost knots z goes on in a straight line, so that the density is positive everywhere.
    """

    FEW_VALUES = 16
    UNSEEN = 0.02
    TOLERANCE = 1.1

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        axes = axes or open_axes(rows)
        knots = {f"knots{j}": cls._knots(rows[:, j], axis) for j, axis in enumerate(axes)}
        return cls(steps=np.array([axis.step for axis in axes], float), **knots)

    @classmethod
    def _knots(cls, values: np.ndarray, axis: Axis) -> np.ndarray:
        """Split a piece wherever its m rows stray from a straight line by more than chance would, about √m."""
        step, missing = axis.step, axis.is_missing(values)
        values = np.where(missing, values, values.clip(axis.low, axis.high)).astype(float)
        distinct, counts = np.unique(values, return_counts=True)
        x = np.add.outer(distinct, [-step / 2, step / 2]).ravel()
        below = np.concatenate([[0], np.repeat(counts.cumsum(), 2)[:-1]]).astype(float)
        # Neighbouring cells share an edge.
        edge = np.concatenate([[True], (np.diff(below) > 0) | (np.diff(x) > step / 2)]).cumsum() - 1
        own = np.diff(edge, prepend=-1) > 0
        public = (counts >= axis.min_count) | np.isin(distinct, [axis.low, axis.high, axis.missing or np.nan])
        public = np.bincount(edge, np.repeat(public, 2)) > 0
        x, below = x[own], below[own]
        # The share of values seen once is the chance of a new one (Good 1953). If it is small, keep to those seen.
        all_seen = axis.nominal or len(distinct) <= cls.FEW_VALUES or (counts == 1).sum() <= cls.UNSEEN * len(values)
        if not all_seen and not missing.any() and cls._looks_normal(values, x, below):
            # Knots that followed its noise would bend a straight relation with another column.
            x = np.linspace(x[0], x[-1], 257)
            return np.stack([x, ndtr((x - values.mean()) / values.std())])
        chosen = public & (bool(step) and all_seen)
        chosen[[0, -1]] = True
        chosen[:3] |= missing.any()
        chosen[np.add.outer(np.searchsorted(x, empty_stretches(values[~missing], axis)), [-1, 0])] = True
        pieces = list(itertools.pairwise(np.flatnonzero(chosen)))
        while pieces:
            a, b = pieces.pop()
            if b - a > 1 and x[b] > x[a]:
                stray = np.abs(below[a:b] - np.interp(x[a:b], x[[a, b]], below[[a, b]]))[1:]
                if stray.max() > max(1.5, cls.TOLERANCE * np.sqrt(below[b] - below[a])):
                    chosen[middle := a + 1 + int(stray.argmax())] = True
                    pieces += [(a, middle), (middle, b)]
        public[[0, 1 if missing.any() else 0, -1]] = True
        x, below = cls._blurred(
            x[chosen], below[chosen], public[chosen], distinct[int(missing.any()) :], axis.min_count
        )
        # A sliver of mass in each piece keeps F invertible across gaps, and half a row is left for each tail.
        mass = below + 0.5 + 1e-3 * np.arange(len(x))
        return np.stack([x, mass / (mass[-1] + 0.5)])

    @staticmethod
    def _blurred(
        x: np.ndarray, below: np.ndarray, public: np.ndarray, distinct: np.ndarray, few: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move each knot that would give a rare value away to the mean of the closest few values around it."""
        if len(distinct) < few or public.all():
            return x[public], below[public]
        windows = np.lib.stride_tricks.sliding_window_view(distinct, few)
        nearest = np.searchsorted((distinct[1:] + distinct[:-1]) / 2, x)
        around = (nearest[:, None] - np.arange(few)).clip(0, len(windows) - 1)
        closest = around[np.arange(len(x)), np.ptp(windows[around], axis=-1).argmin(axis=1)]
        before = np.maximum.accumulate(np.where(public, x, -np.inf))
        after = np.minimum.accumulate(np.where(public, x, np.inf)[::-1])[::-1]
        return np.sort(windows[closest].mean(axis=1).clip(before, after)), below

    @staticmethod
    def _looks_normal(values: np.ndarray, x: np.ndarray, below: np.ndarray) -> bool:
        """It passes Lilliefors's test at 1%, and has neither a spike nor a value beyond what `link` can reach."""
        n, z = len(values), (x - values.mean()) / values.std()
        expected = n * ndtr(z)
        spike = (np.diff(below) > 2 * np.diff(expected) + 8).any()
        return bool(np.abs(below - expected).max() < 1.04 * n**0.5 and np.abs(z).max() < 4.7 and not spike)

    def _column(self, j: int) -> tuple[np.ndarray, np.ndarray, float]:
        """The knots, and dz/dx in the tails."""
        x, u = self.state[f"knots{j}"]
        return x, u, 6 / ((x[-1] - x[0]) or 1)

    def _cdf(self, values: np.ndarray, j: int, side: str = "right") -> tuple[np.ndarray, np.ndarray]:
        """F and its slope, held level past the ends. At a jump, `side` says which limit."""
        x, u, _ = self._column(j)
        values = values.clip(x[0], x[-1])
        place = np.searchsorted(x, values, side)  # type: ignore[call-overload]
        gaps = np.diff(x)
        slopes = np.concatenate([[0], np.divide(np.diff(u), gaps, out=np.zeros_like(gaps), where=gaps > 0), [0]])
        left = (place - 1).clip(0)
        inner = slopes[slopes > 0] if slopes.any() else np.ones(1)
        slope = np.where(place == len(x), inner[-1], slopes[place])
        return u[left] + slopes[place] * (values - x[left]), slope

    def forward(self, x: np.ndarray) -> np.ndarray:
        z = np.empty(x.shape)
        for j, values in enumerate(x.T):
            knots, _, tail = self._column(j)
            z[:, j] = ndtri(self._cdf(values, j)[0]) + tail * (values - values.clip(knots[0], knots[-1]))
        return z

    def inverse(self, z: np.ndarray) -> np.ndarray:
        x = np.empty(z.shape, order="F")
        for j, values in enumerate(np.asfortranarray(z).T):
            knots, u, tail = self._column(j)
            x[:, j] = np.interp(ndtr(values), u, knots) + (values - values.clip(*ndtri(u[[0, -1]]))) / tail
        return x

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        slopes = self.forward(x) ** 2 / 2 + np.log(2 * np.pi) / 2
        for j, values in enumerate(x.T):
            knots, _, tail = self._column(j)
            inside = (knots[0] <= values) & (values <= knots[-1])
            slopes[:, j] = np.where(inside, slopes[:, j] + np.log(self._cdf(values, j)[1]), np.log(tail))
        return slopes

    def cells(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, width = np.empty((2, *x.shape), np.float32)
        for j, step in enumerate(self.state["steps"]):
            start, end = self._cdf(x[:, j] - step / 2, j, "left")[0], self._cdf(x[:, j] + step / 2, j)[0]
            low[:, j], width[:, j] = start, end - start
        return low, width

    def link(self, u: Tensor) -> Tensor:
        return torch.erfinv((2 * u - 1).clamp_(-1 + 1e-6, 1 - 1e-6)).mul_(2**0.5)
