"""Convolutional networks for images (Radford, Metz and Chintala 2016; Miyato et al. 2018).

They are ordinary modules, and take the same path as a user's own. Activations lie with their channels last, as a
CPU convolves them quickest. It is slow at a convolution with one or three channels, so the layer next to the image is
written as the same linear map of its 4 × 4 patches.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from gensweep.errors import require, whole

LADDER = tuple({"width": width} for width in (8, 16, 32, 64))
SMALLEST_SIDE = 4
MOST_DOUBLINGS = 3
"""Of the channels, on the way down to the smallest side."""


def _channels(shape: Sequence[int], width: int, halvings_beyond: int = 0) -> list[int]:
    """At each halving of the image, down to a side of 4 to 7."""
    require(len(shape) == 3, "Convolutional networks are for images. Use generator=mlp discriminator=mlp.")
    whole("A convolutional network's width", width)
    halvings = max(1, int(math.log2(max(1, min(shape[1:]) / SMALLEST_SIDE))))
    return [width * 2 ** min(level, MOST_DOUBLINGS) for level in range(halvings + halvings_beyond)]


class Generator(nn.Module):
    """(batch, latent) -> (batch, channels, height, width), in [-1, 1]."""

    ladder = LADDER

    def __init__(self, latent: int, shape: Sequence[int], width: int) -> None:
        super().__init__()
        channels, self.size = _channels(shape, width)[::-1], shape[1:]
        self.start = (*(math.ceil(side / 2 ** len(channels)) for side in self.size), channels[0])
        self.linear = nn.Linear(latent, math.prod(self.start), bias=False)
        self.layers = nn.Sequential(nn.BatchNorm2d(channels[0]), nn.ReLU(inplace=True))
        for inputs, outputs in pairwise(channels):
            doubling = nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1, bias=False)
            self.layers.extend([doubling, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])
        self.patches, self.bias = (
            nn.Linear(channels[-1], 16 * shape[0], bias=False),
            nn.Parameter(torch.zeros(shape[0], 1, 1)),
        )

    def forward(self, z: Tensor) -> Tensor:
        h = self.layers(self.linear(z).unflatten(1, self.start).permute(0, 3, 1, 2))
        patches = self.patches(h.permute(0, 2, 3, 1).flatten(1, 2)).mT
        x = F.fold(patches, (2 * h.shape[2], 2 * h.shape[3]), 4, padding=1, stride=2) + self.bias
        return x[..., : self.size[0], : self.size[1]].tanh()


class Discriminator(nn.Module):
    """(batch, channels, height, width) -> (batch, 1). Spectral norm bounds its gradient, so it needs no penalty.

    Args:
        classes: If it is conditional, it gives a score for each instead.
    """

    ladder = LADDER

    def __init__(self, shape: Sequence[int], width: int, classes: int = 0) -> None:
        super().__init__()
        channels = _channels(shape, width, halvings_beyond=min(shape[1:]) % 8 > 0)
        self.patches = spectral_norm(nn.Linear(16 * shape[0], channels[0]))
        self.layers, size = nn.Sequential(), [side // 2 for side in shape[1:]]
        for inputs, outputs in pairwise(channels):
            kernel = 3 if min(size) % 2 or min(size) < 4 else 4
            halving = spectral_norm(nn.Conv2d(inputs, outputs, kernel, stride=2, padding=1))
            self.layers.extend([halving, nn.LeakyReLU(0.2, inplace=True)])
            size = [(side + 2 - kernel) // 2 + 1 for side in size]
        self.linear = nn.Linear(channels[-1] * math.prod(size), max(1, classes))

    def forward(self, x: Tensor) -> Tensor:
        patches = F.pad(x, (1, 1, 1, 1)).unfold(2, 4, 2).unfold(3, 4, 2).permute(0, 2, 3, 1, 4, 5).flatten(3)
        h = self.layers(F.leaky_relu(self.patches(patches), 0.2).permute(0, 3, 1, 2))
        return self.linear(h.permute(0, 2, 3, 1).flatten(1))
