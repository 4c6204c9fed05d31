"""Scalings of images, which dequantise their pixels."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gensweep.data.axes import Axis
from gensweep.data.scaling.base import Scaling, Standard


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
