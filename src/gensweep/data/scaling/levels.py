"""Scalings that keep a category's levels apart."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gensweep.data.axes import Axis
from gensweep.data.scaling.base import ndtri
from gensweep.data.scaling.quantile import Quantile, empty_stretches, open_axes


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
        between = np.unique(present)[1:] - 0.5 if axis.nominal else empty_stretches(present, axis)
        after_missing = [] if axis.missing is None else [(axis.missing + axis.low) / 2]
        return np.concatenate([after_missing, between if len(between) < cls.MOST_CUTS else []])

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        plain = Quantile.fit(rows, axes)
        found = [cls._cuts(values, axis) for values, axis in zip(rows.T, axes or open_axes(rows), strict=True)]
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


class OneHot(Quantile):
    """`Quantile` for numbers, and after them a column for each level of each category. The largest names the level.

    The levels then have no order, and none lies between two others. Rows fill no volume here, so they have no density.
    A category with more than `MOST_LEVELS` stays one column, as in `Quantile`.
    """

    MOST_LEVELS, HEIGHT = 64, 3.0

    @classmethod
    def _levels(cls, axes: Sequence[Axis]) -> np.ndarray:
        """0 for an axis that stays one column. Missing values are a level."""
        levels = np.array([axis.high + 1 + (axis.missing is not None) if axis.nominal else 0 for axis in axes], int)
        return np.where(levels <= cls.MOST_LEVELS, levels, 0)

    @classmethod
    def width(cls, dim: int, axes: Sequence[Axis]) -> int:
        return int(cls._levels(axes).clip(min=1).sum()) if axes else dim

    @classmethod
    def fit(cls, rows: np.ndarray, axes: Sequence[Axis]) -> Self:
        axes = axes or open_axes(rows)
        levels = cls._levels(axes)
        flagged = [
            (j, code)
            for j in np.flatnonzero(levels).tolist()
            for code in (*range(int(axes[j].high) + 1), axes[j].missing)
            if code is not None
        ]
        owners, codes = np.array(flagged, float).reshape(-1, 2).T
        shares = np.array([np.mean(rows[:, int(j)] == code) for j, code in zip(owners, codes, strict=True)])
        return cls(
            **Quantile.fit(rows, axes).state, levels=levels, owners=owners.astype(int), codes=codes, shares=shares
        )

    def _flags(self, x: np.ndarray) -> np.ndarray:
        return self.HEIGHT * ((x[:, self.state["owners"]] == self.state["codes"]) - self.state["shares"])

    def forward(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([super().forward(x)[:, self.state["levels"] == 0], self._flags(x)])

    def inverse(self, z: np.ndarray) -> np.ndarray:
        plain, owners = self.state["levels"] == 0, self.state["owners"]
        narrow = np.zeros((len(z), len(plain)))
        narrow[:, plain], flags = z[:, : plain.sum()], z[:, plain.sum() :] / self.HEIGHT + self.state["shares"]
        x = super().inverse(narrow)
        for j in np.flatnonzero(~plain):
            own = flags[:, owners == j]
            x[:, j] = np.where(np.isnan(own).any(axis=1), np.nan, self.state["codes"][owners == j][own.argmax(axis=1)])
        return x

    def cells(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A category's cell is its code, with no width."""
        (low, width), plain = super().cells(x), self.state["levels"] == 0
        return np.where(plain, low, x).astype(np.float32), width * plain

    def link(self, u: Tensor) -> Tensor:
        codes, shares = (torch.from_numpy(self.state[name]).to(u) for name in ("codes", "shares"))
        flags = (u[..., self.state["owners"]] == codes).to(u).sub_(shares).mul_(self.HEIGHT)
        return torch.cat([super().link(u[..., self.state["levels"] == 0]), flags], dim=-1)
