"""What is measured while a stack trains: losses, rates, gradient norms, validation KL, pictures, best weights."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from gensweep import store
from gensweep.data.batches import leading_rows
from gensweep.models.base import Model
from gensweep.runs.events import EventLog
from gensweep.runs.loaders import VALIDATION_ROWS, rows_of
from gensweep.runs.members import Snapshot, picture_of
from gensweep.runs.plan import Stack
from gensweep.runs.prepared import PreparedData
from gensweep.samplers.context import drawn_context

LOSS_POINTS, READING_POINTS = 100, 25
BEST_CHECKS = 50
FLUSH_SECONDS = 10
KL_CURVE = "kl/validation"


class _Periodic(Callback):
    def __init__(self, model: Model, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        self.model, self.stack, self.datasets = model, stack, datasets
        self.steps, self.length = stack.runs[0].steps, stack.shape.block
        self.blocks = math.ceil(self.steps / self.length)

    @property
    def block(self) -> int | None:
        """The block that has just ended, if one has."""
        done = self.model.steps_done
        return (done - 1) // self.length if done % self.length == 0 or done == self.steps else None

    def is_due(self, block: int, times: int) -> bool:
        """True after `times` evenly spaced blocks, of which the last is one."""
        return (block + 1) * times // self.blocks > block * times // self.blocks


class Curves(_Periodic):
    """For TensorBoard, the run's record, and a user's callbacks and loggers.

    Attributes:
        points: Each is a step, a tag, a value for each member, and the time.
        pictures: Each is a step, a member, a PNG, and the time.
    """

    def __init__(self, model: Model, stack: Stack, datasets: Mapping[str, PreparedData], sweep: store.Sweep) -> None:
        super().__init__(model, stack, datasets)
        self.points: list[list[Any]] = []
        self.pictures: list[list[Any]] = []
        self.diverged = [False] * len(stack.runs)
        self.logs = {
            m: EventLog(sweep.runs / r.name) for m, r in enumerate(stack.runs) if not sweep.is_finished(r.name)
        }
        names = [*store.LEADING, *sweep.describe()["settings"]]
        for member, log in self.logs.items():
            settings = stack.runs[member].settings()
            log.settings({name: settings.get(name) for name in names})
        self.checks, self._watched = stack.runs[0].machine.checks if self.blocks > 1 else 0, stack.runs[0].watched
        self._losses: dict[str, list[Tensor]] = {}
        self._passed, self._flushed, self._kl = (0, 0), time.monotonic(), math.nan

    def state_dict(self) -> dict[str, Any]:
        own = {"points": self.points, "pictures": self.pictures, "diverged": self.diverged, "losses": self._losses}
        return {"steps_done": self.model.steps_done, **own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.steps_done, self.points, self.diverged = state["steps_done"], state["points"], state["diverged"]
        self.pictures, self._losses = state.get("pictures", []), state.get("losses", {})

    def _add(self, values: Mapping[str, list[float]]) -> None:
        self.points += [[self.model.steps_done, tag, own, time.time()] for tag, own in values.items()]

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if not self.model.steps_done and self.checks:
            self._check(draw=self.stack.pictures > 1)

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Any) -> None:
        self.model.before_optimizer_step(optimizer)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        latest = self.model.account(outputs)
        for name, losses in latest.items():
            self._losses.setdefault(name, []).append(losses)
        if (block := self.block) is not None:
            self._after_block(block)
        if self._watched and module is self.model:
            # Lightning counts only the optimizer steps that it takes itself, and its callbacks go by that count.
            trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.total.completed = self.model.steps_done
            module.log_dict({f"loss/{name}": losses[0] for name, losses in latest.items()}, batch_size=1)
        if all(self.diverged) or self.model.steps_done == self.steps:
            trainer.should_stop = True

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if self._watched:
            monitored = any(getattr(callback, "monitor", None) == "val_kl" for callback in trainer.callbacks)  # type: ignore[attr-defined]
            if monitored or (self.checks and self.model.steps_done == self.steps):
                self._kl = self._validation_kl()[0][0]
            if not math.isnan(self._kl):
                module.log("val_kl", self._kl, batch_size=1)
            self._kl = math.nan

    def _after_block(self, block: int) -> None:
        if self.is_due(block, LOSS_POINTS):
            means = {
                f"loss/{name}": torch.stack([t.cpu() for t in own], dim=1).mean(dim=1)
                for name, own in self._losses.items()
            }
            self._add({tag: mean.tolist() for tag, mean in means.items()})
            for mean in means.values():
                self.diverged = (torch.tensor(self.diverged) | ~mean.isfinite()).tolist()
            self._losses = {}
        if self.is_due(block, READING_POINTS):
            self._add({tag: values for tag, values in self.model.readings().items() if tag != "val_kl"})
        if self.is_due(block + 1, READING_POINTS):
            self.model.measure_gradients()
        if self.is_due(block, self.checks) and block + 1 < self.blocks:  # The last point is the run's `val_kl`.
            check = (block + 1) * self.checks // self.blocks
            drawn = min(self.stack.pictures, self.checks)
            self._check(draw=check * drawn // self.checks > (check - 1) * drawn // self.checks)
        if time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.pass_to_logs()
            for log in self.logs.values():
                log.flush()
            self._flushed = time.monotonic()

    def _validation_kl(self) -> tuple[list[float], list[np.ndarray]]:
        """And the samples that it is of."""
        runs, data = self.stack.runs, [self.datasets[run.data] for run in self.stack.runs]
        references = [prepared.reference("validation", runs[0].scoring) for prepared in data]
        random, n = self.model.streams("curve"), max(reference.quick_samples for reference in references)
        shares = [[*(prepared.units(runs[0].scaling).labels or {}).values()] for prepared in data]
        with self.model.evaluating():
            context = drawn_context(torch.tensor(shares), random, n) if runs[0].classes else None
            drawn = self.model.sampler.sample(random, n, context)
        samples = [prepared.units(runs[0].scaling).decode(z) for prepared, z in zip(data, drawn.numpy(), strict=True)]
        return [r.quick(x[: r.quick_samples]) for r, x in zip(references, samples, strict=True)], samples

    def _check(self, draw: bool) -> None:
        values, samples = self._validation_kl()
        self._add({KL_CURVE: values})
        self._kl = values[0]
        if draw:
            snapshot = Snapshot(self.model, self.stack)
            for member in self.logs:
                prepared = self.datasets[self.stack.runs[member].data]
                with suppress(Exception):  # If the last picture fails too, the run's record says why.
                    png = picture_of(snapshot.trained(member, prepared), prepared.dataset, samples[member], True)
                    self.pictures.append([self.model.steps_done, member, png, time.time()])

    def pass_to_logs(self) -> None:
        points, pictures = self._passed
        moments: dict[int, list[list[Any]]] = {}
        for point in self.points[points:]:
            moments.setdefault(point[0], []).append(point)
        for step, own in moments.items():
            for member, log in self.logs.items():
                log.scalars(step, {tag: values[member] for _, tag, values, _ in own}, own[0][-1])
        for step, member, png, when in self.pictures[pictures:]:
            if member in self.logs:
                self.logs[member].image(step, "samples", png, when)
        self._passed = len(self.points), len(self.pictures)

    def of(self, member: int) -> dict[str, list[tuple[int, float]]]:
        """What the run's record keeps."""
        curves: dict[str, list[tuple[int, float]]] = {}
        for step, tag, values, _ in self.points:
            if not tag.startswith("training/"):
                curves.setdefault(tag, []).append((step, float(f"{values[member]:.4g}")))
        return curves


class BestWeights(_Periodic):
    """Early stopping for each member on its own: all train on, and each ends with its own best weights."""

    def __init__(self, model: Model, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        super().__init__(model, stack, datasets)
        self.best: dict[str, Tensor] = {}
        self._rows: Tensor | None = None

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = dict(state)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        model, block = self.model, self.block
        # Few rows are overfitted within a few blocks, so the first ones are all checked.
        if not (model.keep_best and block is not None and (block < 20 or self.is_due(block, BEST_CHECKS))):
            return
        weights = next(iter(model.stacked_optimizers.values())).weights
        if self._rows is None:
            self._rows = leading_rows(rows_of(self.stack.runs, self.datasets, "validation", weights), VALIDATION_ROWS)
        model.random = model.streams("validation")
        with model.evaluating():
            loss = model.loss(*model.split(self._rows)).nan_to_num(math.inf).unsqueeze(1)
            better = loss <= self.best.get("loss", loss).to(loss)
            for name, value in {"weights": weights, "loss": loss}.items():
                self.best[name] = torch.where(better, value, self.best.get(name, value).to(value))
