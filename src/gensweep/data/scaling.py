"""Invertible maps from a dataset's own units to a model's, fitted on training rows and applied column by column."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gensweep.data.columns import Column


def ndtri(u: np.ndarray) -> np.ndarray:
    """Φ⁻¹, from torch: importing SciPy would slow `gensweep sample` down."""
    return torch.special.ndtri(torch.as_tensor(u)).numpy()


def ndtr(z: np.ndarray) -> np.ndarray:
    return torch.special.ndtr(torch.as_tensor(z)).numpy()


class Scaling:
    """The identity, and the interface of the others. `state` is all that a scaling has learned."""

    def __init__(self, **state: np.ndarray) -> None:
        self.state = state

    @classmethod
    def fit(cls, rows: np.ndarray, columns: Sequence[Column]) -> Self:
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
    def fit(cls, rows: np.ndarray, columns: Sequence[Column]) -> Self:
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
    def fit(cls, rows: np.ndarray, columns: Sequence[Column]) -> Self:
        low, centre, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0).astype(float)
        fallback = Standard.fit(rows, columns).state["spread"]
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
    def fit(cls, rows: np.ndarray, columns: Sequence[Column]) -> Self:
        steps = np.array([column.step for column in columns] or [0.0] * rows.shape[1], float)
        return cls(steps=steps, **{f"knots{j}": cls._knots(rows[:, j], step) for j, step in enumerate(steps)})

    @classmethod
    def _knots(cls, values: np.ndarray, step: float) -> np.ndarray:
        """Split a piece wherever its m rows stray from a straight line by more than chance would, about √m."""
        distinct, counts = np.unique(values.astype(float), return_counts=True)
        x = np.add.outer(distinct, [-step / 2, step / 2]).ravel()
        below = np.concatenate([[0], np.repeat(counts.cumsum(), 2)[:-1]]).astype(float)
        # Neighbouring cells share an edge.
        own = np.concatenate([[True], (np.diff(below) > 0) | (np.diff(x) > step / 2)])
        x, below = x[own], below[own]
        # The share of values seen once is the chance of a new one (Good 1953). If it is small, keep to those seen.
        all_seen = len(distinct) <= cls.FEW_VALUES or (counts == 1).sum() <= cls.UNSEEN * len(values)
        if not all_seen and cls._looks_normal(values, x, below):
            # Knots that followed its noise would bend a straight relation with another column.
            x = np.linspace(x[0], x[-1], 257)
            return np.stack([x, ndtr((x - values.mean()) / values.std())])
        chosen = np.full(len(x), bool(step) and all_seen)
        chosen[[0, -1]] = True
        pieces = [] if chosen.all() else [(0, len(x) - 1)]
        while pieces:
            a, b = pieces.pop()
            if b - a > 1 and x[b] > x[a]:
                stray = np.abs(below[a:b] - np.interp(x[a:b], x[[a, b]], below[[a, b]]))[1:]
                if stray.max() > max(1.5, cls.TOLERANCE * np.sqrt(below[b] - below[a])):
                    chosen[middle := a + 1 + int(stray.argmax())] = True
                    pieces += [(a, middle), (middle, b)]
        # A sliver of mass in each piece keeps F invertible across gaps, and half a row is left for each tail.
        mass = below[chosen] + 0.5 + 1e-3 * np.arange(chosen.sum())
        return np.stack([x[chosen], mass / (mass[-1] + 0.5)])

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
    def fit(cls, rows: np.ndarray, columns: Sequence[Column]) -> Self:
        some = rows[:10_000] + np.random.default_rng(0).uniform(-cls.STEP / 2, cls.STEP / 2, rows[:10_000].shape)
        return cls(**Standard.fit(torch.logit(torch.from_numpy(cls._share(some))).numpy(), columns).state)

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
    "pixels": Pixels,
    "logit": Logit,
}
