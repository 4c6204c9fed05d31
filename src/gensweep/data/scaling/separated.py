"""A scaling that keeps a category's levels apart, so that a network learns each as a cluster."""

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
