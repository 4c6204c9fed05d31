"""A GAN's generator."""

from collections.abc import Callable, Sequence

from torch import Tensor

from gensweep.errors import one_of, whole
from gensweep.samplers.base import Sampler
from gensweep.stack.mlp import MLP
from gensweep.stack.streams import Streams


class Generator(Sampler):
    """x = G(z), with z from N(0, 1) or U(0, 1). With `centred`, G first standardises uniform noise."""

    def __init__(
        self,
        members: int,
        dim: int,
        hidden: Sequence[int],
        latent: int,
        noise: str,
        activation: str,
        output: str,
        centred: bool,
    ) -> None:
        super().__init__(
            members,
            dim,
            hidden=list(hidden),
            latent=latent,
            noise=noise,
            activation=activation,
            output=output,
            centred=centred,
        )
        whole("model.latent", latent)
        one_of("model.noise", noise, ("normal", "uniform"))
        one_of("model.output", output, ("linear", "tanh"))
        self.latent, self.noise, self.output, self.centred = latent, noise, output, centred
        self.network = MLP(members, [latent, *hidden, dim], activation)
        if output == "tanh":
            self.bounds = (-1.0, 1.0)

    def draw(self, random: Streams, n: int, dropout: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        z = random.normal(self.latent, n) if self.noise == "normal" else random.uniform(self.latent, n)
        if self.centred and self.noise == "uniform":
            z = (z - 0.5) * 12**0.5
        x = self.network(z, dropout=dropout).squeeze(1)
        return x.tanh() if self.output == "tanh" else x
