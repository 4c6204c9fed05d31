"""Fourier features of rows (Tancik et al. 2020). A perceptron is slow to learn detail without them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def fourier_features(x: Tensor, octaves: int, noise: Tensor | None) -> Tensor:
    """x, then the sines and the cosines of 2x, 4x, ...

    A wave of frequency f is damped by exp(-f² σ² / 2) in a row with instance noise of sd σ. That is all of it that
    survives the noise on average, so the discriminator looks no closer than the noise lets it see.

    Args:
        x: (members, dim, batch)
        noise: σ, (members, 1, batch)
    """
    return _Features.apply(x, octaves, noise)


@cache
def _waves(octaves: int, dtype: torch.dtype, device: torch.device) -> Sequence[Tensor]:
    """Their frequencies and phases. A cosine is a sine that is a quarter of a turn ahead."""
    waves = [(2 ** (octave + 1), phase) for phase in (0, math.pi / 2) for octave in range(octaves)]
    return torch.tensor(waves, dtype=dtype, device=device).T[..., None, None].unbind()


class _Features(torch.autograd.Function):
    """The sines and cosines are each other's derivatives. Autograd would compute them all again."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, octaves: int, noise: Tensor | None) -> Tensor:
        frequencies, phases = _waves(octaves, x.dtype, x.device)
        waves = phases.addcmul(x.unsqueeze(1), frequencies).sin_()
        if noise is not None:
            waves *= (noise.unsqueeze(1) * frequencies).square_().mul_(-0.5).clamp_(min=-30).exp_()
        ctx.waves = waves, frequencies[:octaves]
        return torch.cat([x, waves.flatten(1, 2)], dim=1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (waves, frequencies), dim = ctx.waves, ctx.waves[0].shape[2]
        sines, cosines = waves.chunk(2, dim=1)
        of_sines, of_cosines = gradient[:, dim:].unflatten(1, (-1, dim)).chunk(2, dim=1)
        of_angles = (of_sines * cosines).addcmul_(of_cosines, sines, value=-1)
        return of_angles.mul_(frequencies).sum(dim=1).add_(gradient[:, :dim]), None, None
