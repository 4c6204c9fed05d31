"""The velocity field of a flow-matching model."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from gensweep.errors import whole
from gensweep.samplers.base import Sampler
from gensweep.samplers.context import with_context
from gensweep.stack.mlp import MLP
from gensweep.stack.streams import Streams

TIME_OCTAVES = 4
FAR = 1e6


def _fourier_features(x: Tensor, octaves: int, lowest: float) -> list[Tensor]:
    if not octaves:
        return []
    angles = torch.cat([x * (lowest * 2**octave) for octave in range(octaves)], dim=1)
    return [angles.sin(), angles.cos()]


class VelocityField(Sampler):
    """dx/dt = v(x, t) carries N(0, I) at t = 0 to the data at t = 1.

    Args:
        octaves: Of the Fourier features of x that the network also reads, which let it learn fine structure sooner.
        solver_steps: Steps of the midpoint method when sampling.
    """

    def __init__(
        self,
        members: int,
        dim: int,
        hidden: Sequence[int],
        activation: str,
        octaves: int,
        solver_steps: int,
        gain: float = 1,
        classes: int = 0,
    ) -> None:
        super().__init__(
            members,
            dim,
            hidden=list(hidden),
            activation=activation,
            octaves=octaves,
            solver_steps=solver_steps,
            classes=classes,
        )
        whole("model.octaves", octaves, 0)
        whole("model.solver_steps", solver_steps)
        self.octaves, self.solver_steps, self.classes = octaves, solver_steps, classes
        self.network = MLP(
            members, [dim * (1 + 2 * octaves) + 1 + 2 * TIME_OCTAVES + classes, *hidden, dim], activation, gain=gain
        )

    def forward(self, x: Tensor, t: Tensor, context: Tensor | None = None) -> Tensor:
        """x (members, dim, n) and t (members, 1, n) -> v (members, dim, n)."""
        # Early on, x is mostly noise and its features say nothing, so they fade in.
        fine = [feature * t**2 for feature in _fourier_features(x, self.octaves, 2.0)]
        inputs = torch.cat([x, *fine, 2 * t - 1, *_fourier_features(t, TIME_OCTAVES, math.pi)], dim=1)
        return self.network(with_context(inputs, context)).squeeze(1)

    def draw(self, random: Streams, n: int, context: Tensor | None = None) -> Tensor:
        noise = random.normal(self.dim, n)
        x = self._carry(noise, context)
        # Away from the data the field is untrained, and a rare path runs off. It starts again nearer the centre.
        lost = ~(x.abs() < FAR).all(dim=1, keepdim=True)
        if (again := lost.any(dim=0)[0]).any():
            anew = self._carry(noise[..., again] / 2, None if context is None else context[..., again])
            x[..., again] = torch.where(lost[..., again], anew, x[..., again])
        return x

    def _carry(self, x: Tensor, context: Tensor | None) -> Tensor:
        # The steps shorten towards t = 1, where fine structure forms.
        times = [1 - (1 - k / self.solver_steps) ** 2 for k in range(self.solver_steps + 1)]
        for start, end in pairwise(times):
            t, step = torch.full_like(x[:, :1], start), end - start
            x = x + step * self(x + step / 2 * self(x, t, context), t + step / 2, context)
        return x
