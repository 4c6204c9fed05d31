"""The bookkeeping that every family shares, so that its own file holds only the algorithm."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from gensweep.data.dataset import Dataset
from gensweep.errors import none_left, one_of, positive, require, within
from gensweep.samplers.base import Sampler
from gensweep.stack.optimizers import Optimizer, stacked
from gensweep.stack.streams import Streams

MakeOptimizer = Callable[..., torch.optim.Optimizer]
"""A `torch.optim` class, or a partial of one."""
Gradient = Callable[..., tuple[Tensor, Tensor]]
"""From an optimizer and a loss's inputs to each member's loss and its gradient."""

MOST_ROWS_AT_ONCE = 20_000
"""For a model that is fitted to the whole training split, such as a Gaussian mixture."""
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 1.0,
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: min(1, 0.01 + progress / 0.03) * (1 + math.cos(math.pi * progress)) / 2,
}


@dataclass(frozen=True)
class Members:
    """The runs that a model trains side by side.

    Attributes:
        shape: Of one row of data: (columns,), or (channels, height, width).
        rates: For each member, a × level and b × level for `lr.ratio` a:b.
        datasets: Each member's, for a family that needs more of them than batches.
        classes: Of the labels that it is conditioned on; 0 for none.
        spacings: For each dataset, gives a training row's typical distance from the nearest other, per scaled column.
        centres: For each dataset, gives those of so many clusters of its scaled rows.
    """

    shape: tuple[int, ...]
    steps: int
    seeds: Sequence[int]
    rates: Sequence[tuple[float, float]]
    datasets: Sequence[Dataset] = ()
    classes: int = 0
    spacings: Sequence[Callable[[], float]] = ()
    centres: Sequence[Callable[[int], np.ndarray]] = ()

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.seeds)


class Block:
    """Steps that share their random streams. To Lightning they are one batch: its hooks cost more than a step."""

    def __init__(self, number: int, batches: Iterable[Tensor]) -> None:
        self.number, self.batches = number, batches


class Model(LightningModule):
    """A stack of runs of one family.

    A family builds `self.sampler` and defines `loss`. One with a second optimizer defines `step` and
    `make_optimizers` instead. Batches are (members, dim, batch), and a loss has one number for each member.

    Args:
        schedule: The factor on the learning rates over the run. `cosine` first warms up over 3% of it.
        average: The share of the run that an exponential moving average (EMA) of the weights spans; 0 for none.
        clip: The largest norm of a member's gradient.
        keep_best: End with the weights that had the lowest `loss` on validation rows.

    Attributes:
        gradients: By a loss's name, a quicker way to it than autograd. `gensweep.kernels.door` fills this in.
    """

    ladder: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """The arguments that each `size` stands for."""
    trained_with: ClassVar[frozenset[str]] = frozenset({"lr.level", "steps"})
    """Which of `lr.level`, `lr.ratio` and `steps` it reads. Without `steps`, its one batch is the training split."""
    injected: ClassVar[Sequence[str]] = ()
    """Config groups, such as `generator`, whose configs its constructor is given."""
    network_settings: ClassVar[frozenset[str]] = frozenset()
    """Settings under `model` that only those configs read."""
    dequantises: ClassVar[bool] = True
    """Whether it needs noise in place of pixels' rounding."""
    scaling: ClassVar[str | None] = None
    """The only scaling that it works in, if there is just one."""
    takes_context: ClassVar[bool] = False
    """Whether it can be conditional. `step` and `loss` then also get each row's class, (members, classes, batch)."""
    longest_block: ClassVar[int] = 50
    most_rows: int = MOST_ROWS_AT_ONCE
    """The most training rows that it learns from, if it is fitted in one go."""

    sampler: Sampler

    def __init__(
        self,
        members: Members,
        optimizer: MakeOptimizer | None = None,
        schedule: str = "constant",
        average: float = 0,
        clip: float | None = None,
        keep_best: bool = False,
        **unknown: Any,
    ) -> None:
        super().__init__()
        none_left("model", unknown)
        require(self.takes_context or not members.classes, f"{type(self).__name__} cannot be conditional.")
        one_of("model.schedule", schedule, SCHEDULES)
        within("model.average", average, 0, 1)
        if clip is not None:
            positive("model.clip", clip)
        self.automatic_optimization = False
        self.members, self.make_optimizer, self.clip, self.keep_best = members, optimizer, clip, keep_best
        self.schedule = SCHEDULES[schedule]
        self.ema_rate = min(1, 1 / (average * members.steps)) if average else 0
        self.ema: Tensor | None = None
        self.random, self._block = Streams(members.seeds, "further weights"), -1
        self.stacked_optimizers: dict[str, Optimizer] = {}
        self._first: Optimizer | None = None
        self.gradients: dict[str, Gradient] = {}
        self.steps_done = 0

    # What a family defines.

    def loss(self, real: Tensor) -> Tensor:
        raise NotImplementedError

    def step(self, real: Tensor, *context: Any) -> dict[str, Tensor]:
        """Learn from one batch, and return the losses to plot."""
        return {"train": self.minimise("train", self.loss, real, *context)}

    def make_optimizers(self) -> dict[str, Optimizer]:
        """By name. The sampler's comes first."""
        if self.make_optimizer is None:
            require(
                "steps" not in self.trained_with, "The model has no optimizer: add `optimizer: ${optimizer}` to it."
            )
            return {}
        return {"train": stacked(self.make_optimizer, self.parameters(), [a for a, _ in self.members.rates], self.clip)}

    @classmethod
    def auto_steps(cls, config: Mapping[str, Any], dim: int) -> int:
        """What `steps=auto` stands for, with these arguments and this many columns."""
        return 9000

    def caveats(self) -> list[str]:
        """What a user should know before training."""
        return []

    # What a family calls.

    @property
    def progress(self) -> float:
        return self.steps_done / self.members.steps

    def minimise(self, player: str, loss: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        """One step of the optimizer of that name on `loss(*inputs)`, which is returned."""
        optimizer = self.stacked_optimizers[player]
        if quicker := self.gradients.get(loss.__name__):
            losses, gradient = quicker(optimizer, *inputs)
        else:
            with self._training_only(optimizer):
                losses = loss(*inputs)
            gradient = optimizer.gradient(losses)
        optimizer.step(gradient, self.schedule(self.progress))
        if self.ema_rate and optimizer is self._first:
            if self.ema is None:
                self.ema = optimizer.weights.clone()
            self.ema.lerp_(optimizer.weights, max(self.ema_rate, 1 / optimizer.updates))
        return losses

    @contextmanager
    def _training_only(self, optimizer: Optimizer) -> Iterator[None]:
        others = [p for other in self.stacked_optimizers.values() if other is not optimizer for p in other.parameters]
        for parameter in others:
            parameter.requires_grad = False
        try:
            yield
        finally:
            for parameter in others:
                parameter.requires_grad = True

    def streams(self, purpose: str, counter: int = 0) -> Streams:
        return Streams(self.members.seeds, purpose, counter, like=next(self.parameters()))

    # What Lightning and the engine call.

    @property
    def lightning_module(self) -> LightningModule:
        """What the `Trainer` fits."""
        return self

    @property
    def parameters_per_member(self) -> int:
        if self.members:  # In a stack of one, a user's module has no member axis.
            return sum(parameter.numel() for parameter in self.parameters()) // len(self.members)
        return sum(parameter.shape[1:].numel() for parameter in self.parameters())

    def configure_optimizers(self) -> Any:
        self.stacked_optimizers = self.make_optimizers()
        self._first = next(iter(self.stacked_optimizers.values()), None)
        if self._first and self.ema is not None:
            self.ema = self.ema.to(self._first.weights)
        return list(self.stacked_optimizers.values()) or None

    def transfer_batch_to_device(self, batch: Block, device: torch.device, dataloader_idx: int) -> Block:
        return batch  # Its batches are made on the device.

    def split(self, batch: Tensor) -> Sequence[Tensor]:
        """The arguments of `step` and `loss`. A loader puts the context below the rows."""
        return batch.split([self.members.dim, self.members.classes], dim=1) if self.members.classes else (batch,)

    def one_by_one(self, block: Block) -> Iterator[Any]:
        """A block as Lightning's batches of one step each, for a user's callbacks and loggers."""
        return (Block(block.number, [real]) for real in block.batches)

    def training_step(self, block: Block) -> dict[str, Any]:
        if block.number != self._block:
            self.random, self._block = self.streams("training", block.number), block.number
        history: dict[str, list[Tensor]] = {}
        for real in block.batches:
            for name, loss in self.step(*self.split(real)).items():
                history.setdefault(name, []).append(loss.detach())
            vars(self)["steps_done"] += 1  # A module's own `__setattr__` is slow.
        return {"losses": {name: torch.stack(losses, dim=1).mean(dim=1) for name, losses in history.items()}}

    def account(self, outputs: Any) -> Mapping[str, Tensor]:
        """After each of Lightning's batches: its losses, by name, with one number for each member."""
        return outputs["losses"]

    def before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Called where Lightning steps the optimizer, which it never does for a stack."""

    def readings(self) -> dict[str, list[float]]:
        """Each member's present rates and latest gradient norms, by their tags in TensorBoard."""
        found = {}
        for name, optimizer in self.stacked_optimizers.items():
            if optimizer.norm is not None:
                found[f"training/lr/{name}"] = (optimizer.rates * optimizer.rate_factor).flatten().tolist()
                found[f"training/gradient_norm/{name}"] = optimizer.norm.flatten().tolist()
        return found

    def measure_gradients(self) -> None:
        """Have the next step measure its gradients' norms."""
        for optimizer in self.stacked_optimizers.values():
            optimizer.norm = None

    def untrained(self) -> list[str]:
        """The names of the parameters that are not frozen, and that training has not reached."""
        reached = {
            id(parameter)
            for optimizer in self.stacked_optimizers.values()
            for place, parameter in enumerate(optimizer.parameters)
            if place not in optimizer.unreached
        }
        free = [(name, p) for name, p in self.named_parameters() if p.requires_grad and self.stacked_optimizers]
        return [name for name, parameter in free if id(parameter) not in reached]

    def optimizer_states(self, member: int) -> list[dict[str, Any]]:
        return [optimizer.state_dict(member) for optimizer in self.stacked_optimizers.values()]

    def load_optimizer_states(self, states: Sequence[dict[str, Any]]) -> None:
        for optimizer, state in zip(self.stacked_optimizers.values(), states, strict=True):
            optimizer.load_state_dict(state)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["ema"] = self.ema

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.ema = checkpoint["ema"]

    @contextmanager
    def evaluating(self, weights: Tensor | None = None) -> Iterator[None]:
        """Inside, the model is in evaluation mode. The first optimizer's `weights` are these, by default their EMA."""
        weights, modes = self.ema if weights is None else weights, [(m, m.training) for m in self.modules()]
        swapped = [] if weights is None or not self._first else [(self._first.weights, self._first.weights.clone())]
        for live, _ in swapped:
            live.copy_(weights)  # type: ignore[arg-type]
        self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for live, latest in swapped:
                live.copy_(latest)
            for module, mode in modes:
                module.training = mode
