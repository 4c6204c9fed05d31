"""A GAN's discriminator, around the network that it is handed."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from gensweep.errors import require, whole
from gensweep.samplers.base import Stored
from gensweep.samplers.context import one_hot, with_context
from gensweep.samplers.fourier import fourier_features
from gensweep.stack import modules
from gensweep.stack.streams import Streams
from gensweep.targets import Config, locate, names

MOST_OCTAVES = 16
"""Finer waves would be lost in float32's rounding."""


def packed(x: Tensor, pack: int) -> Tensor:
    """(members, dim, batch) -> (members, pack × dim, batch / pack). The first rows fill up the last pack."""
    batch = x.shape[-1]
    if batch % pack:
        x = x[..., torch.arange(batch + -batch % pack, device=x.device) % batch]
    return x.unflatten(-1, (pack, -1)).transpose(1, 2).flatten(1, 2)


def can_be_conditional(network: Config, pack: int) -> bool:
    return modules.is_stacked(network) or (names(locate(network["_target_"]), "classes") and pack == 1)


class Discriminator(Stored):
    """
    Args:
        octaves: Of Fourier features.
        pack: The rows that it judges at once, which shows it a lack of variety (PacGAN, Lin et al. 2018).
        clusters: It is conditioned on the nearest of this many `centres`, in place of `classes`.
    """

    centres: Tensor

    def __init__(
        self,
        members: int,
        dim: int,
        network: Config,
        shape: Sequence[int],
        latent: int,
        octaves: int = 0,
        pack: int = 1,
        classes: int = 0,
        clusters: int = 0,
    ) -> None:
        own = {"latent": latent, "octaves": octaves, "pack": pack, "classes": classes, "clusters": clusters}
        super().__init__(members, dim, network=network, shape=list(shape), **own)
        whole("model.fourier_features", octaves, 0)
        require(octaves <= MOST_OCTAVES, f"model.fourier_features is {octaves}; the limit is {MOST_OCTAVES} octaves.")
        whole("model.pack", pack)
        self.octaves, self.pack, self.clusters, classes = octaves, pack, clusters, classes or clusters
        if clusters:
            self.register_buffer("centres", torch.zeros(members, clusters, dim))
        # A built-in perceptron reads the class as an input. A module gives a score for each, and the class picks one.
        self.picks = classes if classes and not modules.is_stacked(network) else 0
        if self.picks:
            problem = f"To be conditional, {network['_target_']} must take `classes`, and model.pack must be 1."
            require(can_be_conditional(network, pack), problem)
        shape = (shape[0] * (1 + 2 * octaves) * pack, *shape[1:])
        shape = (math.prod(shape) + classes * pack,) if classes and not self.picks else shape
        offered = {"latent": latent, "shape": shape, "classes": classes}
        self.network = modules.network(network, "discriminator", members, shape, (self.picks or 1,), **offered)

    def cluster_of(self, x: Tensor) -> Tensor:
        """(members, dim, batch) -> one-hot, (members, clusters, batch)"""
        return one_hot(torch.cdist(self.centres, x.mT).argmin(dim=1), self.clusters).to(x.dtype)

    def inputs(self, x: Tensor, noise: Tensor | None = None, context: Tensor | None = None) -> Tensor:
        """What the network reads of rows (members, dim, batch) that carry instance noise of this sd."""
        if self.octaves:
            x = fourier_features(x, self.octaves, noise)
        x = with_context(x, context)
        return packed(x, self.pack) if self.pack > 1 else x

    def score(self, inputs: Tensor, random: Streams) -> Tensor:
        """Raw scores (members, batch), higher for `inputs` that look real."""
        if not self.picks:
            return self.network(inputs, random).flatten(1)
        rows, context = inputs.split([inputs.shape[1] - self.picks, self.picks], dim=1)
        return (self.network(rows, random) * context.detach()).sum(dim=1)

    def both(self, real: Tensor, fake: Tensor, random: Streams) -> Sequence[Tensor]:
        """The scores of each. They go through as one batch only if that changes nothing, as BatchNorm would."""
        if self.network.pure:
            return self.score(torch.cat([real, fake], dim=-1), random).chunk(2, dim=-1)
        return self.score(real, random), self.score(fake, random)

    def forward(self, x: Tensor, random: Streams, context: Tensor | None = None) -> Tensor:
        """The score of each row, in a pack of its own copies: (members, dim, batch) -> (members, batch)."""
        context = self.cluster_of(x) if self.clusters else context
        return self.score(
            self.inputs(x.tile(self.pack), None, None if context is None else context.tile(self.pack)), random
        )
