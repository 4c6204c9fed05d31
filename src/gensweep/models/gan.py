"""A generative adversarial network (Goodfellow et al. 2014). WGAN and LSGAN are other objectives on this module."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gensweep.errors import require, whole, within
from gensweep.models.base import MakeOptimizer, Members, Model
from gensweep.models.objectives import LeastSquares, Logistic, Objective, Wasserstein
from gensweep.samplers.generator import Generator
from gensweep.stack.mlp import MLP
from gensweep.stack.optimizers import Optimizer

if TYPE_CHECKING:
    from gensweep.stack.critic import Critic

WIDTHS = (  # Gürsu 2023, Table 4.2
    ([7, 13], [11, 29]),
    ([3, 5, 7, 13], [5, 7, 11, 29]),
    ([14, 26], [22, 58]),
    ([6, 10, 14, 26], [10, 14, 22, 58]),
    ([35, 65], [55, 145]),
    ([15, 25, 35, 65], [25, 35, 55, 145]),
    ([70, 130], [110, 290]),
    ([30, 50, 70, 130], [50, 70, 110, 290]),
    ([105, 165], [165, 435]),
    ([45, 75, 105, 195], [75, 105, 165, 435]),
    ([256, 512, 1024], [1024, 512, 256]),
)
NUDGE = 1e-3


class GAN(Model):
    """
    Args:
        generator, discriminator: Hidden widths. With `mirrored`, [7, 13] stands for [7, 13, 7].
        latent: The noise's dimension; `half` of the data's, or `auto`.
        output: The generator's last activation; `auto` is tanh for images and linear otherwise.
        gain: The factor on the hidden layers' initial weights.
        critic_steps: The discriminator learns from every batch, and the generator from one in this many.
        instance_noise: The sd of noise on all that the discriminator sees, at the start (Sønderby et al. 2017).
        slope_penalty: The weight of E ‖∇D‖² on real and generated rows (Mescheder, Geiger and Nowozin 2018).
        gradient_penalty: The weight of E (‖∇D‖ - 1)² between them (Gulrajani et al. 2017).
        weight_clip: A bound on each of the discriminator's weights (Arjovsky, Chintala and Bottou 2017).
    """

    ladder = tuple({"generator": g, "discriminator": d} for g, d in WIDTHS)
    uses = Model.uses | {"lr.ratio"}
    dequantises = False
    kernels = "critic"
    sampler: Generator

    def __init__(
        self,
        members: Members,
        objective: Objective,
        generator: Sequence[int],
        discriminator: Sequence[int],
        generator_optimizer: MakeOptimizer,
        discriminator_optimizer: MakeOptimizer,
        mirrored: bool = True,
        latent: int | str = "half",
        noise: str = "normal",
        centred_noise: bool = False,
        activation: str = "leaky_relu",
        discriminator_activation: str | None = None,
        output: str = "auto",
        gain: float = 1,
        dropout: float = 0,
        critic_steps: int = 1,
        instance_noise: float = 0,
        slope_penalty: float = 0,
        gradient_penalty: float = 0,
        weight_clip: float = 0,
        **training: Any,
    ) -> None:
        super().__init__(members, **training)
        require(not self.keep_best, "model.keep_best needs a loss on validation rows, and a GAN has none.")
        whole("model.critic_steps", critic_steps)
        within("model.dropout", dropout, 0, 1)
        within("model.instance_noise", instance_noise, 0)
        within("model.slope_penalty", slope_penalty, 0)
        within("model.gradient_penalty", gradient_penalty, 0)
        within("model.weight_clip", weight_clip, 0)
        self.objective, self.critic_steps, self.dropout = objective, critic_steps, dropout
        self.instance_noise, self.weight_clip = instance_noise, weight_clip
        self.slope_penalty, self.gradient_penalty = slope_penalty, gradient_penalty
        self.makers = generator_optimizer, discriminator_optimizer

        def hidden(name: str, widths: Sequence[int]) -> list[int]:
            require(isinstance(widths, list | tuple), f"model.{name} is {widths!r}, not a list of widths like [32,32].")
            return [*widths, *widths[-2::-1]] if mirrored else list(widths)

        dim = members.dim
        inputs: Any = {"half": max(1, dim // 2), "auto": min(128, 2 * dim + 2)}.get(str(latent), latent)
        output = output if output != "auto" else "tanh" if members.images else "linear"
        self.sampler = Generator(
            len(members), dim, hidden("generator", generator), inputs, noise, activation, output, centred_noise
        )
        self.discriminator = MLP(
            len(members), [dim, *hidden("discriminator", discriminator), 1], discriminator_activation or activation
        )
        self.sampler.network.initialise(self.random, gain)
        self.discriminator.initialise(self.random, gain)

    def make_optimizers(self) -> list[Optimizer]:
        return [
            make(network.parameters(), [rates[player] for rates in self.members.rates], self.clip)
            for player, (make, network) in enumerate(zip(self.makers, (self.sampler, self.discriminator), strict=True))
        ]

    def step(self, real: Tensor) -> dict[str, Tensor]:
        generator, discriminator = self.stacked_optimizers
        generators_turn = (self.steps_done + 1) % self.critic_steps == 0
        with torch.set_grad_enabled(generators_turn):
            fake = self.sampler.draw(self.random, real.shape[-1], self.drop if self.dropout else None)
            real, fake = self.blur(real), self.blur(fake)

        losses = {"discriminator": self.train_discriminator(discriminator, real, fake.detach())}
        if self.weight_clip:
            discriminator.weights.clamp_(-self.weight_clip, self.weight_clip)
        if generators_turn:
            losses["generator"] = self.train_generator(generator, fake)
        return losses

    def train_discriminator(self, optimizer: Optimizer, real: Tensor, fake: Tensor) -> Tensor:
        if self.kernel and not self.slope_penalty and not self.gradient_penalty:
            loss = self.kernel.discriminator(real, fake, gradient := torch.zeros_like(optimizer.weights))
            self.follow(optimizer, gradient)
            return loss
        both = torch.cat([real, fake], dim=-1)
        scores = self.score(both)
        loss = self.objective.discriminator(*scores.chunk(2, dim=-1)).mean(dim=-1)
        self.descend(optimizer, self.penalised(loss, both, scores))
        return loss

    def train_generator(self, optimizer: Optimizer, fake: Tensor) -> Tensor:
        if self.kernel:
            loss, slope = self.kernel.generator(fake)
            self.follow(optimizer, optimizer.gradient(fake, slope))
            return loss
        loss = self.objective.generator(self.score(fake, frozen=True)).mean(dim=-1)
        self.descend(optimizer, loss)
        return loss

    @cached_property
    def kernel(self) -> "Critic | None":
        """A quicker way to the built-in objectives and their gradients. A subclass may have changed them."""
        games = (Logistic, Wasserstein, LeastSquares)  # In the kernel's order.
        if type(self) is not GAN or type(self.objective) not in games or self.dropout or not self.discriminator.fused:
            return None
        from gensweep.stack.critic import Critic

        return Critic(self.discriminator, games.index(type(self.objective)))

    def score(self, x: Tensor, **how: bool) -> Tensor:
        return self.discriminator(x, dropout=self.drop if self.dropout else None, **how).flatten(1)

    def drop(self, h: Tensor) -> Tensor:
        return h * ((self.random.uniform(*h.shape[1:]) >= self.dropout) / (1 - self.dropout))

    def blur(self, x: Tensor) -> Tensor:
        """Early noise lets the generator see distant modes. It fades geometrically, to a thousandth.

        Half of the rows lag behind, at any earlier level. Without them, sharp modes drift to the wrong weights.
        """
        if not self.instance_noise:
            return x
        faded = self.progress * (2 * self.random.uniform(1, x.shape[-1])).clamp(max=1)
        return x.addcmul(self.random.normal(*x.shape[1:]), faded.mul(math.log(1e-3)).exp(), value=self.instance_noise)

    def penalised(self, loss: Tensor, both: Tensor, scores: Tensor) -> Tensor:
        if self.slope_penalty:
            # For u ~ N(0, I), E (u·∇D)² = ‖∇D‖². A difference along u needs no second derivative.
            nudged = both.add(self.random.normal(*both.shape[1:]), alpha=NUDGE)
            rise = self.discriminator(nudged).flatten(1)
            rise = rise - (self.discriminator(both).flatten(1) if self.dropout else scores)
            loss = loss.add(rise.square().mean(dim=-1), alpha=self.slope_penalty / NUDGE**2)
        if self.gradient_penalty:
            real, fake = both.chunk(2, dim=-1)
            between = real.lerp(fake, self.random.uniform(1, real.shape[-1])).requires_grad_()
            total = self.score(between, twice_differentiable=True).sum()
            (slope,) = torch.autograd.grad(total, between, create_graph=True)
            loss = loss.add((slope.norm(dim=1) - 1).square().mean(dim=-1), alpha=self.gradient_penalty)
        return loss
