"""The bookkeeping that every family shares, so that its own file holds only the algorithm."""

import importlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from gensweep.errors import one_of, positive, within
from gensweep.samplers.base import Sampler
from gensweep.stack.optimizers import Optimizer
from gensweep.stack.streams import Streams

MakeOptimizer = Callable[..., Optimizer]

SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: min(1, 0.01 + progress / 0.03) * (1 + math.cos(math.pi * progress)) / 2,
}


@dataclass(frozen=True)
class Members:
    """The runs that a model trains side by side.

    Attributes:
        rates: For each member, a × level and b × level for `lr.ratio` a:b.
    """

    dim: int
    steps: int
    seeds: Sequence[int]
    rates: Sequence[tuple[float, float]]
    images: bool = False

    def __len__(self) -> int:
        return len(self.seeds)


class Block:
    """The steps that Lightning sees as one batch. Its hooks cost more than a small model's step."""

    def __init__(self, number: int, batches: Iterable[Tensor]) -> None:
        self.number, self.batches = number, batches


class Model(LightningModule):
    """A stack of runs of one family.

    A family builds `self.sampler` and defines `loss`. One with a second optimizer defines `step` and
    `make_optimizers` instead. Batches are (members, dim, batch), and a loss has one number for each member.

    Args:
        schedule: The factor on the learning rates over the run. `cosine` first warms up over 3% of it.
        average: The share of the run over which the sampler's weights are averaged, exponentially; 0 for none.
        clip: The largest norm of a member's gradient.
        keep_best: End with the weights that had the lowest `loss` on validation rows.
    """

    ladder: ClassVar[Sequence[Mapping[str, Any]]] = ({},)
    """The arguments that each `size` stands for."""
    uses: ClassVar[frozenset[str]] = frozenset({"lr.level", "steps"})
    """Settings outside this set do not make a new run. Without `steps`, the one batch is the whole training split."""
    dequantises: ClassVar[bool] = True
    """Whether it needs noise in place of pixels' rounding."""
    kernels: ClassVar[str] = "fused"
    """The module of `gensweep.stack` that has its Numba kernels."""

    sampler: Sampler

    def __init__(
        self,
        members: Members,
        optimizer: MakeOptimizer | None = None,
        schedule: str = "constant",
        average: float = 0,
        clip: float | None = None,
        keep_best: bool = False,
    ) -> None:
        super().__init__()
        one_of("model.schedule", schedule, SCHEDULES)
        within("model.average", average, 0, 1)
        if clip is not None:
            positive("model.clip", clip)
        self.automatic_optimization = False
        self.members, self.make_optimizer, self.clip, self.keep_best = members, optimizer, clip, keep_best
        self.schedule = SCHEDULES[schedule]
        self.averaging_rate = min(1, 1 / (average * members.steps)) if average else 0
        self.random = Streams(members.seeds, "weights")
        self.stacked_optimizers: list[Optimizer] = []
        self.steps_done = 0

    def loss(self, real: Tensor) -> Tensor:
        raise NotImplementedError

    def step(self, real: Tensor) -> dict[str, Tensor]:
        """Learn from one batch, and return the losses to plot."""
        loss = self.loss(real)
        self.descend(self.stacked_optimizers[0], loss)
        return {"train": loss}

    def make_optimizers(self) -> list[Optimizer]:
        """The sampler's comes first."""
        if self.make_optimizer is None:
            return []
        return [self.make_optimizer(self.sampler.parameters(), [rate for rate, _ in self.members.rates], self.clip)]

    def caveats(self) -> list[str]:
        """What a user should know before training."""
        return []

    def load_kernels(self) -> None:
        importlib.import_module(f"gensweep.stack.{self.kernels}")

    @property
    def progress(self) -> float:
        return self.steps_done / self.members.steps

    @property
    def parameters_per_member(self) -> int:
        return sum(parameter.shape[1:].numel() for parameter in self.parameters())

    def descend(self, optimizer: Optimizer, losses: Tensor) -> None:
        self.follow(optimizer, optimizer.gradient(losses))

    def follow(self, optimizer: Optimizer, gradient: Tensor) -> None:
        optimizer.follow(gradient, self.schedule(self.progress))
        if self.averaging_rate and optimizer is self.stacked_optimizers[0]:
            optimizer.remembered("average").lerp_(optimizer.weights, max(self.averaging_rate, 1 / optimizer.updates))

    def streams(self, purpose: str, counter: int = 0) -> Streams:
        return Streams(self.members.seeds, purpose, counter, like=next(self.parameters()))

    def configure_optimizers(self) -> Any:
        self.stacked_optimizers = self.make_optimizers()
        return self.stacked_optimizers or None

    def transfer_batch_to_device(self, batch: Block, device: torch.device, dataloader_idx: int) -> Block:
        return batch  # Its batches are made on the device.

    def training_step(self, block: Block) -> dict[str, Any]:
        self.random = self.streams("training", block.number)
        history: dict[str, list[Tensor]] = {}
        for real in block.batches:
            for name, loss in self.step(real).items():
                history.setdefault(name, []).append(loss.detach())
            self.steps_done += 1
        return {"losses": {name: torch.stack(losses, dim=1).mean(dim=1) for name, losses in history.items()}}

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside, the sampler has its averaged weights."""
        if not (self.stacked_optimizers and "average" in self.stacked_optimizers[0].memory):
            yield
            return
        optimizer = self.stacked_optimizers[0]
        latest = optimizer.weights.clone()
        optimizer.weights.copy_(optimizer.memory["average"])
        try:
            yield
        finally:
            optimizer.weights.copy_(latest)
