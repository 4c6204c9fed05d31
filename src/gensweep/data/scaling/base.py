"""The interface of a scaling, and those for plain numbers."""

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
