"""A user's ordinary `LightningModule` as a family. The `Trainer` fits it as it is, and this stands beside it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from gensweep.errors import require
from gensweep.models.base import Block, Members, Model
from gensweep.models.twins import accepted
from gensweep.samplers.module import ModuleSampler, labels_of
from gensweep.stack.modules import PROBE_ROWS, cost_of
from gensweep.stack.network import Stacking
from gensweep.stack.streams import Streams, seed_globally
from gensweep.targets import Config, locate, names


class Ordinary(Model):
    """
    Args:
        module: Its config. `training_step` gets a (batch, *shape) tensor in scaled units, and `sample(n)` returns one.
    """

    injected = ("module",)
    takes_context = True
    longest_block = 1
    sampler: ModuleSampler

    def __init__(self, members: Members, module: Config) -> None:
        super().__init__(members)
        conditional = names(locate(module["_target_"]), "classes")
        require(conditional or not members.classes, f"To be conditional, {module['_target_']} must take `classes`.")
        rate = members.rates[0][0] if members.rates else 1e-3
        module = {key: {"lr": rate} | value if self.is_optimizer(value) else value for key, value in module.items()}
        self.sampler = ModuleSampler(1, members.dim, module, members.shape, rate, members.classes)
        name, fitted = self.sampler.name, accepted(self.sampler.module, LightningModule)
        suits = isinstance(fitted, LightningModule) and hasattr(fitted, "sample")
        require(suits, f"{name} is neither a LightningModule with sample(n), nor a gensweep.models.base.Model.")
        require(list(fitted.parameters()), f"{name} has no parameters after its constructor.")
        self.stacking = Stacking(f"{name} is an ordinary LightningModule", alone=True)
        self._reached: set[int] = set()
        self._norms: dict[int, float] | None = {}
        if not members:
            context = torch.ones(1, members.classes, PROBE_ROWS) if members.classes else None
            with self.evaluating():
                self.cost = cost_of(
                    fitted, partial(self.sampler.draw, Streams([0], "probe"), PROBE_ROWS, context), PROBE_ROWS
                )

    @staticmethod
    def is_optimizer(value: Any) -> bool:
        """An argument such as `${optimizer}` is a partial, and gets the run's rate."""
        return isinstance(value, dict) and str(value.get("_target_")).rpartition(".")[0] == "torch.optim"

    @property
    def lightning_module(self) -> LightningModule:
        return self.sampler.module

    @property
    def parameters_per_member(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return self.lightning_module.trainer.optimizers

    def make_optimizers(self) -> dict[str, Any]:
        return {}

    def as_batch(self, batch: Tensor) -> Any:
        """What its steps get: rows (batch, *shape) or, if it is conditional, those and their labels (batch,)."""
        real, *context = self.split(batch)
        rows = real[0].T.reshape(-1, *self.members.shape).contiguous()
        return (rows, *labels_of(*context)) if context else rows

    def one_by_one(self, block: Block) -> Iterator[Any]:
        seed_globally(self.streams("training", block.number).key)
        return map(self.as_batch, block.batches)

    def before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        stepped = [p for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        self._reached.update(map(id, stepped))
        if self._norms is not None and stepped:
            norm = torch.stack([p.grad.norm() for p in stepped]).norm()
            self._norms[self._optimizers.index(optimizer)] = float(norm)

    def account(self, outputs: Any) -> Mapping[str, Tensor]:
        self.steps_done += 1
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        return {"train": loss.detach().mean()[None]} if isinstance(loss, Tensor) else {}

    def readings(self) -> dict[str, list[float]]:
        """And whatever the module has logged."""
        found = {name: [float(value)] for name, value in self.lightning_module.trainer.callback_metrics.items()}
        for place, optimizer in enumerate(self._optimizers):
            name = "train" if len(self._optimizers) == 1 else f"optimizer{place}"
            found[f"training/lr/{name}"] = [float(optimizer.param_groups[0]["lr"])]
            if self._norms and place in self._norms:
                found[f"training/gradient_norm/{name}"] = [self._norms[place]]
        self._norms = None
        return found

    def measure_gradients(self) -> None:
        self._norms = {}

    def untrained(self) -> list[str]:
        named = self.lightning_module.named_parameters() if self._optimizers else ()
        return [name for name, p in named if p.requires_grad and id(p) not in self._reached]

    def optimizer_states(self, member: int) -> list[dict[str, Any]]:
        return [optimizer.state_dict()["state"] for optimizer in self._optimizers]

    def load_optimizer_states(self, states: Sequence[dict[str, Any]]) -> None:
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
