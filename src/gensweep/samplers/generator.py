"""A GAN's generator: its noise, and the network that it is handed."""

from collections.abc import Sequence

from torch import Tensor

from gensweep.errors import one_of, whole
from gensweep.samplers.base import Sampler
from gensweep.stack import modules
from gensweep.stack.streams import Streams
from gensweep.targets import Config


class Generator(Sampler):
    """x = G(z), with z from N(0, 1) or U(0, 1). With `centred`, G first standardises uniform noise."""

    def __init__(
        self, members: int, dim: int, network: Config, shape: Sequence[int], latent: int, noise: str, centred: bool
    ) -> None:
        super().__init__(members, dim, network=network, shape=list(shape), latent=latent, noise=noise, centred=centred)
        whole("model.latent", latent)
        one_of("model.noise", noise, ("normal", "uniform"))
        self.latent, self.noise, self.centred, shape = latent, noise, centred, tuple(shape)
        self.network = modules.network(network, "generator", members, (latent,), shape, latent=latent, shape=shape)
        self.bounds = self.network.bounds

    def draw(self, random: Streams, n: int) -> Tensor:
        z = random.normal(self.latent, n) if self.noise == "normal" else random.uniform(self.latent, n)
        if self.centred and self.noise == "uniform":
            z = (z - 0.5) * 12**0.5
        return self.network(z, random)
