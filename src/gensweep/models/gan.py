"""A generative adversarial network (Goodfellow et al. 2014). Its variants are other objectives on this module."""

from typing import Any

import torch
from torch import Tensor

from gensweep.errors import require, whole, within
from gensweep.models.base import MakeOptimizer, Members, Model
from gensweep.models.objectives import Objective
from gensweep.models.regularisers import Regularisers
from gensweep.networks import mlp
from gensweep.samplers.clusters import AUTO
from gensweep.samplers.discriminator import Discriminator, can_be_conditional
from gensweep.samplers.generator import Generator
from gensweep.stack.optimizers import Optimizer, stacked
from gensweep.stack.streams import shared
from gensweep.targets import Config, signature_of


class GAN(Model):
    """
    Args:
        generator, discriminator: The networks' configs. Any `nn.Module` will do.
        latent: The noise's dimension; `half` of the data's, or `auto`.
        components: Of the learned mixture that the noise is drawn from; 0 for none.
        full_covariance: Whether those components may slant.
        entropy_bonus: The weight of the term that keeps those components wide.
        clusters: Of the rows, which it is conditioned on; 0 for none. `auto` leaves them out where it cannot be.
        fourier_features, pack: The octaves that the discriminator reads of each row, and the rows it judges at once.
        critic_steps: The discriminator learns from every batch, and the generator from one in this many.
        settings: Those of `Regularisers` and of `Model`.
    """

    trained_with = Model.trained_with | {"lr.ratio"}
    injected = ("generator", "discriminator")
    network_settings = frozenset(
        {"generator", "discriminator", "mirrored", "activation", "discriminator_activation"}
        | {"output", "skip", "gain", "dropout"}
    )
    dequantises = False
    takes_context = True
    sampler: Generator
    log_last_noise: Tensor

    def step(self, real: Tensor, context: Tensor | None = None) -> dict[str, Tensor]:
        if self.generator.clusters:
            context = self.discriminator.cluster_of(real)
            self.generator.shares.lerp_(context.mean(dim=-1), 1 / (self.steps_done + 1))
        generators_turn = (self.steps_done + 1) % self.critic_steps == 0
        with torch.set_grad_enabled(generators_turn):
            fake = self.generator.draw(self.random, real.shape[-1], context)
            real, fake = self.as_seen(real, context), self.as_seen(fake, context)

        losses = {"discriminator": self.minimise("discriminator", self.discriminator_loss, real, fake.detach())}
        self.regularisers.clip_weights(self.stacked_optimizers["discriminator"].weights)
        if generators_turn:
            losses["generator"] = self.minimise("generator", self.generator_loss, real, fake)
        return losses

    def as_seen(self, rows: Tensor, context: Tensor | None) -> Tensor:
        """What the discriminator reads: the rows with instance noise, their Fourier features and classes, in packs."""
        noisy, sd = self.regularisers.with_instance_noise(shared(rows), self.progress, self.log_last_noise, self.random)
        return self.discriminator.inputs(noisy, sd, context).expand(len(rows), -1, -1)

    def discriminator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        scores = self.discriminator.both(real, fake, self.random)
        penalty = self.regularisers.penalty(self.discriminator, real, fake, scores, self.random)
        return self.objective.discriminator(*scores).mean(dim=-1) + penalty

    def generator_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        if self.relativistic:
            scores = self.discriminator.both(real, fake, self.random)
        else:
            scores = [self.discriminator.score(fake, self.random)]
        return self.objective.generator(*scores).mean(dim=-1) + self.generator_penalty()

    def generator_penalty(self) -> Tensor | float:
        mixture = self.generator.mixture
        return self.entropy_bonus * mixture.narrowness(self.progress) if mixture else 0.0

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
        components: int | str = 0,
        full_covariance: bool | str = False,
        entropy_bonus: float = 0,
        fourier_features: int | str = 0,
        pack: int = 1,
        critic_steps: int = 1,
        clusters: int | str = 0,
        **settings: Any,
    ) -> None:
        regularisers = Regularisers.taken_from(settings)
        super().__init__(members, **settings)
        require(not self.keep_best, "model.keep_best needs a loss on validation rows, and a GAN has none.")
        whole("model.critic_steps", critic_steps)
        within("model.entropy_bonus", entropy_bonus, 0)
        self.entropy_bonus = entropy_bonus
        self.ema_rate = min(1, self.ema_rate * critic_steps)  # The average moves only when the generator does.
        self.objective, self.regularisers, self.critic_steps = objective, regularisers, critic_steps
        floors = regularisers.last_noise(members)
        last_noise = torch.tensor(floors[:1] if len(set(floors)) == 1 else floors).view(-1, 1, 1)
        self.register_buffer("log_last_noise", last_noise.log(), persistent=False)
        self.relativistic = len(signature_of(objective.generator).parameters) > 1
        self.makers = {"generator": generator_optimizer, "discriminator": discriminator_optimizer}
        count, dim, classes = len(members), members.dim, members.classes
        inputs: Any = {"half": max(1, dim // 2), "auto": min(128, 2 * dim + 2)}.get(str(latent), latent)
        mixed: Any = mlp.components_for(generator) if components == "auto" else components
        octaves: Any = mlp.octaves_for(discriminator, dim) if fourier_features == "auto" else fourier_features
        full: Any = dim <= mlp.FEW_COLUMNS if full_covariance == "auto" else full_covariance
        groups: Any = (
            AUTO * (not classes and can_be_conditional(discriminator, pack)) if clusters == "auto" else clusters
        )
        whole("model.clusters", groups, 0)
        require(
            not (groups and classes), "With conditional=true, labels take the clusters' place. Set model.clusters=0."
        )
        shape = members.shape
        self.sampler = Generator(
            count, dim, generator, shape, inputs, noise, centred_noise, mixed, classes, full, groups
        )
        self.discriminator = Discriminator(count, dim, discriminator, shape, inputs, octaves, pack, classes, groups)
        for member, centres in enumerate(members.centres if groups else ()):
            self.discriminator.centres[member] = torch.as_tensor(centres(groups))

    @classmethod
    def auto_steps(cls, config: Config, dim: int) -> int:
        """Without a learned mixture, modes are slow to form. So are the thin sheets in which wider rows often lie."""
        components = config.get("components")
        mixed = mlp.components_for(config["generator"]) if components == "auto" else components
        return 45_000 if not mixed else 9000 if dim <= 2 else 27_000

    @property
    def generator(self) -> Generator:
        return self.sampler

    def make_optimizers(self) -> dict[str, Optimizer]:
        return {
            name: stacked(make, getattr(self, name).parameters(), [r[player] for r in self.members.rates], self.clip)
            for player, (name, make) in enumerate(self.makers.items())
        }
