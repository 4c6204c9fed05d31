"""A GAN's discriminator, around the network that it is handed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gensweep.samplers.base import Stored
from gensweep.stack import modules
from gensweep.stack.streams import Streams
from gensweep.targets import Config


class Discriminator(Stored):
    def __init__(self, members: int, dim: int, network: Config, shape: Sequence[int], latent: int) -> None:
        super().__init__(members, dim, network=network, shape=list(shape), latent=latent)
        shape = tuple(shape)
        self.network = modules.network(network, "discriminator", members, shape, (1,), latent=latent, shape=shape)

    def forward(self, x: Tensor, random: Streams) -> Tensor:
        """Raw scores, higher for rows that look real: (members, dim, batch) -> (members, batch)."""
        return self.network(x, random).flatten(1)

    def both(self, real: Tensor, fake: Tensor, random: Streams) -> Sequence[Tensor]:
        """The scores of each. They go through as one batch only if that changes nothing, as BatchNorm would."""
        if self.network.pure:
            return self(torch.cat([real, fake], dim=-1), random).chunk(2, dim=-1)
        return self(real, random), self(fake, random)
