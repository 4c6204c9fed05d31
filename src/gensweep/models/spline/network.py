"""Coupling layers of rational-quadratic splines."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from zuko.transforms import MonotonicRQSTransform

from gensweep.errors import whole
from gensweep.samplers.coupling import CouplingFlow
from gensweep.stack.mlp import MLP

BOUND, SLOPE = 5, 1e-3
"""The least slope of a spline. zuko's default depends on its version, and a stored density must not."""


class SplineLayer(nn.Module):
    """Each changed column goes through a monotone rational-quadratic spline on [-5, 5], whose knots a network sets.

    The spline is zuko's, which also inverts it. `forward` computes it with the batch last, in far fewer operations.
    """

    softness: Tensor

    def __init__(
        self, members: int, given: int, changed: int, width: int, bins: int, activation: str, **gains: Any
    ) -> None:
        super().__init__()
        self.bins = bins
        self.knots = MLP(members, [given, width, width, changed * (3 * bins - 1)], activation, **gains)
        self.register_buffer("softness", torch.tensor([2.0] * 2 * bins + [1.0] * (bins - 1))[:, None], persistent=False)

    def _raw(self, given: Tensor) -> Tensor:
        """(members, changed, 3 bins - 1, batch): the bins' widths, their heights, and the derivatives between them."""
        return self.knots(given).view(len(given), -1, 3 * self.bins - 1, given.shape[-1])

    def forward(self, x: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 4 and 5 of the paper, on the unit square, and measured from each bin's upper knot."""
        raw = self._raw(given)
        bounded = raw / raw.abs().mul(self.softness / -math.log(SLOPE)).add_(1)
        logits, log_derivatives = bounded.split(2 * self.bins, dim=2)
        sizes = logits.unflatten(2, (2, -1)).softmax(dim=3)
        ends, u = sizes.cumsum(dim=3), x.add(BOUND).div_(2 * BOUND)
        k = (ends.detach()[:, :, :1, :-1] < u.detach()[:, :, None, None]).sum(dim=3, keepdim=True)
        own = k.expand(-1, -1, 2, -1, -1)
        (width, height), (right, top) = (part.gather(3, own).flatten(2, 3).unbind(2) for part in (sizes, ends))
        below, above = (
            F.pad(log_derivatives, (0, 0, 1, 1)).gather(2, torch.cat([k, k + 1], 2)[:, :, :, 0]).exp().unbind(2)
        )

        slope, rest = height / width, ((right - u) / width).clamp(0, 1)
        upper, lower = above.lerp(slope, rest), slope.lerp(below, rest)
        fall = rest * upper
        denominator = fall.addcmul(1 - rest, lower)
        y = top.addcdiv(height * fall, denominator, value=-1).sub_(0.5).mul_(2 * BOUND)
        derivative = (slope / denominator).square() * upper.lerp(lower, rest)
        inside = x.abs() < BOUND
        return y.where(inside, x), derivative.log().where(inside, 0)

    def inverse(self, z: Tensor, given: Tensor) -> Tensor:
        parts = self._raw(given).mT.split(self.bins, dim=-1)
        return MonotonicRQSTransform(*parts, bound=BOUND, slope=SLOPE).inv(z)


class SplineFlow(CouplingFlow):
    def __init__(
        self,
        members: int,
        dim: int,
        width: int,
        couplings: int,
        bins: int,
        activation: str,
        shuffle: bool,
        classes: int = 0,
        **gains: Any,
    ) -> None:
        whole("model.bins", bins, 2)

        def layer(given: int, changed: int) -> SplineLayer:
            return SplineLayer(members, given, changed, width, bins, activation, **gains)

        super().__init__(
            members, dim, layer, couplings, shuffle, classes, width=width, bins=bins, activation=activation
        )
