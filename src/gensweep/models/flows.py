"""Normalising flows, trained by maximum likelihood."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from torch import Tensor

from gensweep.models.base import Members, Model
from gensweep.samplers.coupling import AffineFlow, CouplingFlow
from gensweep.samplers.spline import SplineFlow
from gensweep.stack.mlp import MLP


class Flow(Model):
    """Minimises -log p(x) = -log N(f(x); 0, I) - log |det df/dx|.

    Args:
        gain: The factor on the hidden layers' initial weights.
        identity_start: Start each network's last layer at zero, so that a deep flow starts as the identity.
    """

    sampler: CouplingFlow

    def __init__(
        self, members: Members, flow: CouplingFlow, gain: float = 1, identity_start: bool = False, **training: Any
    ) -> None:
        super().__init__(members, **training)
        self.sampler = flow
        for network in flow.modules():
            if isinstance(network, MLP):
                network.initialise(self.random, gain, last_gain=0 if identity_start else 1)

    def loss(self, real: Tensor) -> Tensor:
        return -self.sampler.log_prob(real).mean(dim=-1)


class RealNVP(Flow):
    ladder = tuple(  # Gürsu 2023, Table 4.3
        {"width": width, "couplings": couplings}
        for width, couplings in ((2, 4), (5, 8), (10, 16), (20, 32), (40, 64), (50, 80), (60, 96), (70, 112))
    )
    kernels = "affine"

    def __init__(
        self, members: Members, width: int, couplings: int, activation: str, shuffle: bool, **training: Any
    ) -> None:
        flow = AffineFlow(len(members), members.dim, width, couplings, activation, shuffle)
        super().__init__(members, flow, **training)

    @cached_property
    def kernel(self) -> Callable[[Tensor], tuple[Tensor, Tensor]] | None:
        """A quicker way to `loss` and its gradient. A subclass may have changed the loss, so it gets none."""
        layers = [(layer.bound, layer.s_and_t) for layer in self.sampler.layers]
        if type(self) is not RealNVP or self.members.dim == 1 or not layers[0][1].fused:
            return None
        from gensweep.stack.affine import AffineGradient

        return AffineGradient(self.stacked_optimizers[0].weights, layers, self.sampler.columns())

    def step(self, real: Tensor) -> dict[str, Tensor]:
        if not self.kernel:
            return super().step(real)
        loss, gradient = self.kernel(real)
        self.follow(self.stacked_optimizers[0], gradient)
        return {"train": loss}

    def caveats(self) -> list[str]:
        if self.members.dim > 1:
            return []
        return ["On one column, RealNVP is only a Gaussian in the scaled units. model=spline can take any shape."]


class Spline(Flow):
    ladder = tuple(
        {"width": width, "couplings": couplings, "bins": bins}
        for width, couplings, bins in ((8, 2, 6), (16, 4, 8), (32, 4, 8), (64, 6, 12), (128, 8, 16), (256, 10, 16))
    )

    def __init__(
        self, members: Members, width: int, couplings: int, bins: int, activation: str, shuffle: bool, **training: Any
    ) -> None:
        flow = SplineFlow(len(members), members.dim, width, couplings, bins, activation, shuffle)
        super().__init__(members, flow, **training)
