"""What holds a GAN's discriminator in check."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gensweep.errors import within
from gensweep.models.base import Members
from gensweep.samplers.discriminator import Discriminator
from gensweep.stack.streams import Streams, shared

NUDGE = 1e-3
"""The step of the finite difference."""
FADES_TO, FEW_ROWS = 1e-3, 1000


def input_gradient(discriminator: Discriminator, x: Tensor, random: Streams) -> Tensor:
    """∇D at each of its inputs, exactly, and itself differentiable."""
    x = x.detach().requires_grad_()
    return torch.autograd.grad(discriminator.score(x, random).sum(), x, create_graph=True)[0]


@dataclass(frozen=True)
class Regularisers:
    """Gradients are those with respect to what the discriminator's network reads: rows, their features, or packs.

    Attributes:
        instance_noise: The sd of noise on all that the discriminator sees, at the start (Sønderby et al. 2017).
        noise_floor: It fades no further than this many times the training rows' spacing: see `last_noise`.
        r1, r2: γ of the zero-centred gradient penalties γ/2 E ‖∇D‖², on real and on generated rows (Mescheder, Geiger
            and Nowozin 2018).
        slope_penalty: The weight of E ‖∇D‖² on both, by a finite difference: quicker than r1 and r2, but noisy.
        gradient_penalty: The weight of E (‖∇D‖ - 1)² between them (Gulrajani et al. 2017).
        weight_clip: A bound on each of the discriminator's weights (Arjovsky, Chintala and Bottou 2017).
    """

    instance_noise: float = 0
    noise_floor: float = 0
    r1: float = 0
    r2: float = 0
    slope_penalty: float = 0
    gradient_penalty: float = 0
    weight_clip: float = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            within(f"model.{name}", value, 0)

    @classmethod
    def taken_from(cls, settings: dict[str, Any]) -> Self:
        """Removes its own from `settings`."""
        return cls(**{field.name: settings.pop(field.name) for field in fields(cls) if field.name in settings})

    def last_noise(self, members: Members) -> list[float]:
        """For each member, the share of the instance noise that is left at the end.

        Below the spacing of the training rows there is nothing to learn but the rows themselves, and a GAN with few of
        them does learn them. With more, it has no room to, and thin structure needs the finer look.
        """
        if not (self.instance_noise and self.noise_floor and members.datasets):
            return [FADES_TO] * len(members)
        few = [min(1, FEW_ROWS / len(dataset.train)) for dataset in members.datasets]
        floors = self.noise_floor / self.instance_noise * np.multiply(few, [spacing() for spacing in members.spacings])
        return floors.clip(FADES_TO, 1).tolist()

    def with_instance_noise(
        self, x: Tensor, progress: float, log_last: Tensor, random: Streams
    ) -> tuple[Tensor, Tensor | None]:
        """The rows, and each one's sd of noise. Early noise lets the generator see distant modes.

        It fades geometrically. Half of the rows lag behind, at any earlier level. Without them, sharp modes drift to
        the wrong weights.

        Args:
            log_last: The log of `last_noise`, (members, 1, 1), or (1, 1, 1) if all have the same.
        """
        if not self.instance_noise:
            return x, None
        faded = (shared(random.uniform(1, x.shape[-1])) * (2 * progress)).clamp_(max=progress)
        sd = (faded * log_last).exp_().mul_(self.instance_noise)
        return x.addcmul(shared(random.normal(*x.shape[1:])), sd), sd

    def clip_weights(self, weights: Tensor) -> None:
        if self.weight_clip:
            weights.clamp_(-self.weight_clip, self.weight_clip)

    def penalty(
        self, discriminator: Discriminator, real: Tensor, fake: Tensor, scores: Sequence[Tensor], random: Streams
    ) -> Tensor | float:
        """For each member. `scores` are those of `real` and of `fake`."""
        total: Tensor | float = 0.0
        for gamma, x in ((self.r1, real), (self.r2, fake)):
            if gamma:
                total += gamma / 2 * input_gradient(discriminator, x, random).square().sum(dim=1).mean(dim=-1)
        if self.slope_penalty:
            total += self.slope_penalty * _mean_squared_gradient(discriminator, real, fake, scores, random)
        if self.gradient_penalty:
            between = real.lerp(fake, random.uniform(1, real.shape[-1]))
            norms = input_gradient(discriminator, between, random).norm(dim=1)
            total += self.gradient_penalty * (norms - 1).square().mean(dim=-1)
        return total


def _mean_squared_gradient(
    discriminator: Discriminator, real: Tensor, fake: Tensor, scores: Sequence[Tensor], random: Streams
) -> Tensor:
    """For u ~ N(0, I), E (u·∇D)² = ‖∇D‖², and a difference along u needs no second derivative.

    Any other change between the two passes would swamp it: dropout, BatchNorm, or the rounding of bfloat16.
    """
    network = discriminator.network
    if not network.pure or getattr(network, "dropout", None) or torch.is_autocast_enabled(real.device.type):
        gradients = torch.cat([input_gradient(discriminator, x, random) for x in (real, fake)], dim=-1)
        return gradients.square().sum(dim=1).mean(dim=-1)
    both = torch.cat([real, fake], dim=-1)
    nudged = discriminator.score(both.add(random.normal(*both.shape[1:]), alpha=NUDGE), random)
    return (nudged - torch.cat(list(scores), dim=-1)).square().mean(dim=-1) / NUDGE**2
