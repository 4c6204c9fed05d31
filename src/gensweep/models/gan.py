"""A generative adversarial network (Goodfellow et al. 2014). WGAN and LSGAN are other objectives on this module."""

import inspect
from typing import Any

import torch
from torch import Tensor

from gensweep.errors import require, whole
from gensweep.models.base import MakeOptimizer, Members, Model
from gensweep.models.objectives import Objective
from gensweep.models.regularisers import Regularisers
from gensweep.samplers.discriminator import Discriminator
from gensweep.samplers.generator import Generator
from gensweep.stack.optimizers import Optimizer, stacked
from gensweep.targets import Config


class GAN(Model):
    """
    Args:
        generator, discriminator: The networks' configs. Any `nn.Module` will do.
        latent: The noise's dimension; `half` of the data's, or `auto`.
        critic_steps: The discriminator learns from every batch, and the generator from one in this many.
        settings: Those of `Regularisers` and of `Model`.
    """

    trained_with = Model.trained_with | {"lr.ratio"}
    injected = ("generator", "discriminator")
    network_settings = frozenset(
        {
            "generator",
            "discriminator",
            "mirrored",
            "activation",
            "discriminator_activation",
            "output",
            "gain",
            "dropout",
        }
    )
    dequantises = False
    sampler: Generator

    def step(self, real: Tensor) -> dict[str, Tensor]:
        generators_turn = (self.steps_done + 1) % self.critic_steps == 0
        with torch.set_grad_enabled(generators_turn):
            fake = self.generator.draw(self.random, real.shape[-1])
            real, fake = self.regularisers.with_instance_noise(real, fake, self.progress, self.random)

        losses = {"discriminator": self.minimise("discriminator", self.discriminator_loss, real, fake.detach())}
        self.regularisers.clip_weights(self.stacked_optimizers["discriminator"].weights)
        if generators_turn:
            losses["generator"] = self.minimise("generator", self.generator_loss, real, fake)
        return losses

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        scores = self.discriminator.both(real, fake, self.random)
        penalty = self.regularisers.penalty(self.discriminator, real, fake, scores, self.random)
        return self.objective.discriminator(*scores).mean(dim=-1) + penalty

    def generator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        if self.relativistic:
            return self.objective.generator(*self.discriminator.both(real, fake, self.random)).mean(dim=-1)
        return self.objective.generator(self.discriminator(fake, self.random)).mean(dim=-1)

    def __init__(
        self,
        members: Members,
        objective: Objective,
        generator: Config,
        discriminator: Config,
        generator_optimizer: MakeOptimizer,
        discriminator_optimizer: MakeOptimizer,
        latent: int | str = "half",
        noise: str = "normal",
        centred_noise: bool = False,
        critic_steps: int = 1,
        **settings: Any,
    ) -> None:
        regularisers = Regularisers.taken_from(settings)
        super().__init__(members, **settings)
        require(not self.keep_best, "model.keep_best needs a loss on validation rows, and a GAN has none.")
        whole("model.critic_steps", critic_steps)
        self.objective, self.regularisers, self.critic_steps = objective, regularisers, critic_steps
        self.relativistic = len(inspect.signature(objective.generator).parameters) > 1
        self.makers = {"generator": generator_optimizer, "discriminator": discriminator_optimizer}
        count, dim = len(members), members.dim
        inputs: Any = {"half": max(1, dim // 2), "auto": min(128, 2 * dim + 2)}.get(str(latent), latent)
        self.sampler = Generator(count, dim, generator, members.shape, inputs, noise, centred_noise)
        self.discriminator = Discriminator(count, dim, discriminator, members.shape, inputs)

    @property
    def generator(self) -> Generator:
        return self.sampler

    def make_optimizers(self) -> dict[str, Optimizer]:
        return {
            name: stacked(make, getattr(self, name).parameters(), [r[player] for r in self.members.rates], self.clip)
            for player, (name, make) in enumerate(self.makers.items())
        }
