"""Invertible maps from a dataset's own units to a model's, fitted on training rows and applied column by column."""

import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gensweep.data.axes import Axis


def ndtri(u: np.ndarray) -> np.ndarray:
    """Φ⁻¹, from torch: importing SciPy would slow `gensweep sample` down."""
    return torch.special.ndtri(torch.as_tensor(u)).numpy()


def ndtr(z: np.ndarray) -> np.ndarray:
    return torch.special.ndtr(torch.as_tensor(z)).numpy()


def _open(rows: np.ndarray) -> list[Axis]:
    """The axes of data that are no table."""
    return [Axis("", -np.inf, np.inf)] * rows.shape[1]


def _empty_stretches(values: np.ndarray, axis: Axis) -> np.ndarray:
    """The middles of the stretches with no value that take a fifth of the range, and have five rows on each side."""
    inner = np.sort(values.clip(axis.low, axis.high))[4:-4]
    widths = np.diff(inner)
    return (inner[:-1] + widths / 2)[widths > max(1.5 * axis.step, widths.sum() / 5)]


class Scaling:
    """The identity, and the interface of the others. `state` is all that a scaling has learned."""

    def __init__(self, **state: np.ndarray) -> None:
        self.state = state

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        return cls()

    def forward(self, x: np.ndarray) -> np.ndarray:
        return x

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return z

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        """log dz/dx of each cell."""
        return np.zeros_like(x)

    def cells(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray | float | None]:
        """(low, width), such that a model is trained on `link(low + width × U(0, 1))`, with fresh noise each time.

        A density fitted to rounded values would collapse onto them. Without a width, it is trained on `low`.
        """
        return self.forward(x), None

    def link(self, u: Tensor) -> Tensor:
        """The rest of `forward`, after `cells`, for a tensor whose last axis is the column."""
        return u


class Standard(Scaling):
    """z = (x - mean) / sd"""

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        sd = rows.std(axis=0, dtype=float)
        return cls(centre=rows.mean(axis=0, dtype=float), spread=np.where(sd > 0, sd, 1))

    def forward(self, x: np.ndarray) -> np.ndarray:
        return (x - self.state["centre"]) / self.state["spread"]

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return z * self.state["spread"] + self.state["centre"]

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return np.zeros_like(x) - np.log(self.state["spread"])


class Robust(Standard):
    """z = c asinh(t / c), with t = (x - median) / (IQR / 1.35): nearly linear in the bulk, logarithmic in the tails.

    Each column gets the bend c under which it is likeliest as a Gaussian. One with light tails is not bent at all.
    """

    BENDS = (1e9, 2.0, 1.0)

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        low, centre, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0).astype(float)
        fallback = Standard.fit(rows, axes).state["spread"]
        spread = np.where(high > low, (high - low) / 1.349, fallback)
        trials = (cls(centre=centre, spread=spread, bend=np.array(bend)) for bend in cls.BENDS)
        fits = [t.log_slope(rows).mean(axis=0) - np.log(t.forward(rows).std(axis=0) + 1e-300) for t in trials]
        return cls(centre=centre, spread=spread, bend=np.take(cls.BENDS, np.argmax(fits, axis=0)))

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self.state["bend"] * np.arcsinh(super().forward(x) / self.state["bend"])

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return super().inverse(self.state["bend"] * np.sinh((z / self.state["bend"]).clip(-100, 100)))

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return super().log_slope(x) - np.log(np.hypot(1, super().forward(x) / self.state["bend"]))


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
        axes = axes or _open(rows)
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
        chosen[np.add.outer(np.searchsorted(x, _empty_stretches(values[~missing], axis)), [-1, 0])] = True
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


class Separated(Quantile):
    """`Quantile`, with room left between the levels of a category, after missing values, and across empty stretches.

    In `Quantile` all of these touch, so a smooth model blurs them, and a small group far from the rest looks like a
    tail. Here each is a cluster of its own. A sample that falls in the room is mirrored into the nearer side, so a
    density in these units is a lower bound.
    """

    MOST_CUTS, MOST_ROOM, ALL_ROOM = 15, 3.0, 8.0

    @classmethod
    def _cuts(cls, values: np.ndarray, axis: Axis) -> np.ndarray:
        """Where to leave room, in the data's units."""
        present = values[~axis.is_missing(values)]
        between = np.unique(present)[1:] - 0.5 if axis.nominal else _empty_stretches(present, axis)
        after_missing = [] if axis.missing is None else [(axis.missing + axis.low) / 2]
        return np.concatenate([after_missing, between if len(between) < cls.MOST_CUTS else []])

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        plain = Quantile.fit(rows, axes)
        found = [cls._cuts(values, axis) for values, axis in zip(rows.T, axes or _open(rows), strict=True)]
        cuts = np.full((rows.shape[1], max(map(len, found)) + 1), np.inf)
        for j, own in enumerate(found):
            cuts[j, : len(own)] = ndtri(plain._cdf(own, j)[0])
        room = np.minimum(cls.MOST_ROOM, cls.ALL_ROOM / np.maximum(1, list(map(len, found))))
        normal = ndtri(np.arange(0.5, 2000) / 2000)[:, None]
        apart = normal + room * (normal[..., None] > cuts).sum(axis=-1)
        return cls(**plain.state, cuts=cuts, room=room, centre=apart.mean(axis=0), spread=apart.std(axis=0))

    def _apart(self, z: Tensor) -> Tensor:
        cuts, room, centre, spread = (
            torch.from_numpy(self.state[k]).to(z) for k in ("cuts", "room", "centre", "spread")
        )
        return (z + room * (z.unsqueeze(-1) > cuts).sum(dim=-1) - centre) / spread

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self._apart(torch.from_numpy(super().forward(x))).numpy()

    def inverse(self, z: np.ndarray) -> np.ndarray:
        z = z * self.state["spread"] + self.state["centre"]
        for j, (cuts, room) in enumerate(zip(self.state["cuts"], self.state["room"], strict=True)):
            if len(cuts := cuts[np.isfinite(cuts)]):
                cell = np.searchsorted(cuts + room * np.arange(0.5, len(cuts)), z[:, j])
                low, high, own = np.r_[-1e6, cuts][cell], np.r_[cuts, 1e6][cell], z[:, j] - room * cell
                under, over = low + (low - own) % (high - low), high - (own - high) % (high - low)
                z[:, j] = np.where(own < low, under, np.where(own > high, over, own))
        return super().inverse(z)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return Quantile(**self.state).log_slope(x) - np.log(self.state["spread"])

    def link(self, u: Tensor) -> Tensor:
        return self._apart(super().link(u))


class Pixels(Scaling):
    """Leaves pixels in [-1, 1], but spreads each of the 256 levels over its cell."""

    STEP = 2 / 255

    def cells(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        return x - self.STEP / 2, self.STEP


class Logit(Pixels):
    """z = logit(α + (1 - 2α) u), standardised, where u = (level + noise) / 256 (Papamakarios et al. 2017)."""

    ALPHA = 1e-6
    SLOPE = (1 - 2 * ALPHA) / (256 * Pixels.STEP)

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        some = rows[:10_000] + np.random.default_rng(0).uniform(-cls.STEP / 2, cls.STEP / 2, rows[:10_000].shape)
        return cls(**Standard.fit(torch.logit(torch.from_numpy(cls._share(some))).numpy(), axes).state)

    @classmethod
    def _share(cls, x: np.ndarray) -> np.ndarray:
        return 0.5 + cls.SLOPE * x

    @classmethod
    def log_slope_of_logit(cls, x: np.ndarray) -> np.ndarray:
        share = cls._share(x)
        return np.log(cls.SLOPE / (share * (1 - share)))

    def forward(self, x: np.ndarray) -> np.ndarray:
        return self.link(torch.from_numpy(self._share(x))).numpy()

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return np.tanh(Standard(**self.state).inverse(z) / 2) / (2 * self.SLOPE)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return self.log_slope_of_logit(x) - np.log(self.state["spread"])

    def cells(self, x: np.ndarray) -> tuple[np.ndarray, float]:
        return self._share(x - self.STEP / 2), self.STEP * self.SLOPE

    def link(self, u: Tensor) -> Tensor:
        centre, spread = (torch.from_numpy(self.state[name]).to(u) for name in ("centre", "spread"))
        return torch.logit(u, self.ALPHA).sub_(centre).div_(spread)


SCALINGS: dict[str, type[Scaling]] = {
    "none": Scaling,
    "standard": Standard,
    "robust": Robust,
    "quantile": Quantile,
    "separated": Separated,
    "pixels": Pixels,
    "logit": Logit,
}
