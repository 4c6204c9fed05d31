"""A GAN's generator: its noise, and the network that it is handed."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gensweep.errors import one_of, whole
from gensweep.samplers.base import Sampler
from gensweep.samplers.context import drawn_context, with_context
from gensweep.samplers.noise import LearnedMixture
from gensweep.stack import modules
from gensweep.stack.streams import Streams
from gensweep.targets import Config


class Generator(Sampler):
    """x = G(z), with z from N(0, 1) or U(0, 1). With `centred`, G first standardises uniform noise.

    With `components`, z passes through a learned mixture of that many on its way to the network. With `clusters`, the
    network is also told one of that many, which are drawn at their `shares`.
    """

    shares: Tensor

    def __init__(
        self,
        members: int,
        dim: int,
        network: Config,
        shape: Sequence[int],
        latent: int,
        noise: str,
        centred: bool,
        components: int = 0,
        classes: int = 0,
        full_covariance: bool = False,
        clusters: int = 0,
    ) -> None:
        own = {"latent": latent, "noise": noise, "centred": centred, "components": components, "classes": classes}
        own |= {"full_covariance": full_covariance, "clusters": clusters}
        super().__init__(members, dim, network=network, shape=list(shape), **own)
        whole("model.components", components, 0)
        one_of("model.full_covariance", full_covariance, (True, False))
        whole("model.latent", latent)
        one_of("model.noise", noise, ("normal", "uniform"))
        self.latent, self.noise, self.centred, shape = latent, noise, centred, tuple(shape)
        self.classes, self.clusters, inputs = classes, clusters, latent + classes + clusters
        if clusters:
            self.register_buffer("shares", torch.full((members, clusters), 1 / clusters))
        self.network = modules.network(network, "generator", members, (inputs,), shape, latent=inputs, shape=shape)
        self.mixture = LearnedMixture(members, components, latent, dim, full_covariance) if components else None
        self.bounds = self.network.bounds

    def draw(self, random: Streams, n: int, context: Tensor | None = None) -> Tensor:
        z = random.normal(self.latent, n) if self.noise == "normal" else random.uniform(self.latent, n)
        if self.centred and self.noise == "uniform":
            z = (z - 0.5) * 12**0.5
        if self.clusters and context is None:
            context = drawn_context(self.shares, random, n)
        return self.network(with_context(self.mixture(z, random) if self.mixture else z, context), random)
