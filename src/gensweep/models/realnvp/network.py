"""RealNVP's affine coupling layers."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.samplers.coupling import CouplingFlow
from gensweep.stack.mlp import MLP


class AffineLayer(nn.Module):
    """z = x exp(a tanh s(given)) + t(given), where the one learned scalar a bounds the log-scale."""

    def __init__(self, given: int, changed: int, members: int, width: int, activation: str, **gains: Any) -> None:
        super().__init__()
        self.s_and_t = MLP(members, [given, width, width, width, changed], activation, heads=2, **gains)
        self.bound = nn.Parameter(torch.ones(members, 1, 1))

    def _log_scale_and_shift(self, given: Tensor) -> tuple[Tensor, Tensor]:
        s, t = self.s_and_t(given).unbind(1)
        return self.bound * s.tanh(), t

    def forward(self, x: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        log_scale, shift = self._log_scale_and_shift(given)
        return torch.addcmul(shift, x, log_scale.exp()), log_scale

    def inverse(self, z: Tensor, given: Tensor) -> Tensor:
        log_scale, shift = self._log_scale_and_shift(given)
        return (z - shift) * (-log_scale).exp()


class AffineFlow(CouplingFlow):
    """
    Args:
        gains: For `MLP`'s initial weights.
    """

    def __init__(
        self,
        members: int,
        dim: int,
        width: int,
        couplings: int,
        activation: str,
        shuffle: bool,
        classes: int = 0,
        **gains: Any,
    ) -> None:
        layer = partial(AffineLayer, members=members, width=width, activation=activation, **gains)
        super().__init__(members, dim, layer, couplings, shuffle, classes, width=width, activation=activation)
