"""Coupling layers of rational-quadratic splines."""

from typing import Any

from torch import Tensor, nn
from zuko.transforms import MonotonicRQSTransform

from gensweep.errors import whole
from gensweep.samplers.coupling import CouplingFlow
from gensweep.stack.mlp import MLP

SLOPE = 1e-3
"""The least slope of a spline. zuko's default depends on its version, and a stored density must not."""


class SplineLayer(nn.Module):
    """Each changed column goes through a monotone rational-quadratic spline on [-5, 5], whose knots a network sets."""

    def __init__(
        self, members: int, given: int, changed: int, width: int, bins: int, activation: str, **gains: Any
    ) -> None:
        super().__init__()
        self.parts = [bins, bins, bins - 1]
        self.knots = MLP(members, [given, width, width, changed * sum(self.parts)], activation, **gains)

    def _spline(self, given: Tensor) -> MonotonicRQSTransform:
        knots = self.knots(given).squeeze(1).unflatten(1, (-1, sum(self.parts))).mT
        return MonotonicRQSTransform(*knots.split(self.parts, dim=-1), slope=SLOPE)

    def forward(self, x: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        return self._spline(given).call_and_ladj(x)

    def inverse(self, z: Tensor, given: Tensor) -> Tensor:
        return self._spline(given).inv(z)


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
