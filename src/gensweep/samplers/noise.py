"""A generator's noise as a mixture that is learned with it (Gurumurthy, Sarvadevabhatla and Babu 2017)."""

import math

import torch
from torch import Tensor, nn

from gensweep.stack.streams import Streams, initial_streams

MEAN_RATE, WIDTH_RATE, SHEAR_RATE = 20, 40, 10
"""Parameters are stored divided by these, so Adam moves them that much faster: a component has the data to cross."""
FREE_FROM = 0.4
"""The progress by which instance noise has faded enough for the modes to show."""


class LearnedMixture(nn.Module):
    """z = μₖ + Lₖ σₖ ε, with k drawn evenly.

    A network maps connected noise to a connected set, so it has to bridge the gaps between modes. Components need not.

    With `full_covariance`, Lₖ is unit lower-triangular in the first `dim` coordinates, and else the identity. A
    component can then lie flat along a slanted surface, where an upright one has to shrink to a lump.

    Attributes:
        spacing: About how far apart the components start, which is also their first width.
        weight: Of `narrowness`. Many components cover a mode with less width, and many columns add up more terms.
    """

    below: Tensor

    def __init__(self, members: int, components: int, latent: int, dim: int, full_covariance: bool = False) -> None:
        super().__init__()
        self.spacing = components ** (-1 / max(2, dim))
        self.weight = 2 / (components * dim)
        self.means = nn.Parameter(initial_streams(members).normal(latent, components) / MEAN_RATE)
        self.log_widths = nn.Parameter(torch.full(self.means.shape, math.log(self.spacing) / WIDTH_RATE))
        side = min(dim, latent) * full_covariance
        self.register_buffer("below", torch.tril_indices(side, side, -1), persistent=False)
        self.shears = nn.Parameter(torch.zeros(members, self.below.shape[1], components)) if side > 1 else None

    def forward(self, noise: Tensor, random: Streams) -> Tensor:
        """(members, latent, n) -> (members, latent, n)"""
        components = self.means.shape[-1]
        k = (random.uniform(1, noise.shape[-1]) * components).long().clamp_(max=components - 1)

        def own(parameter: Tensor) -> Tensor:
            return parameter.gather(2, k.expand(-1, parameter.shape[1], -1))

        z = own((WIDTH_RATE * self.log_widths).exp()) * noise
        if self.shears is not None:
            z = z.index_add(1, self.below[0], own(self.shears) * z.index_select(1, self.below[1]), alpha=SHEAR_RATE)
        return z.add(own(self.means), alpha=MEAN_RATE)

    def narrowness(self, progress: float) -> Tensor:
        """Each member's mean over k of KL(N(0, σₖ²) ‖ N(0, s²)), times 2 / (components × dim).

        A component climbs to a peak of the discriminator, and there it gains by shrinking. Left alone, each mode ends
        as a few lumps. With this in the loss, a component is as wide as the discriminator lets it be. s is 1, but at
        first `spacing`: a component that grows while the modes are hidden ends astride two of them.
        """
        excess = WIDTH_RATE * self.log_widths - math.log(self.spacing if progress < FREE_FROM else 1)
        return self.weight * ((2 * excess).expm1() / 2 - excess).sum(dim=1).mean(dim=-1)
