"""How long stacks will take, from a few steps of their real training. Nothing is kept, and no logger hears of it."""

import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from gensweep import store
from gensweep.models.base import Model
from gensweep.runs import scoring
from gensweep.runs.curves import BEST_CHECKS
from gensweep.runs.loaders import VALIDATION_ROWS
from gensweep.runs.machine import arithmetic
from gensweep.runs.members import Snapshot
from gensweep.runs.plan import Resources, Stack
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run
from gensweep.runs.signals import StopFlag, Stopped
from gensweep.runs.training import fit

SECONDS_IN_ALL, SECONDS_EACH = 2.0, 0.3
STACK_SECONDS, FILES_SECONDS = 0.1, 0.005
PROBED_ROWS = 2000
"""For a model that is fitted in one go."""
CYCLE = 3
"""Steps that are timed together at the least, so that a default GAN's generator has its turn."""


@dataclass(frozen=True)
class Timing:
    """
    Attributes:
        step: Seconds for a step of all the `members`.
        rest: For each one's checks, scores and files.
    """

    members: int
    step: float
    rest: float
    on_gpu: bool = False

    def of(self, stack: Stack) -> float:
        """The seconds for another stack of that shape. On a GPU, one with fewer members may be no quicker."""
        share = len(stack.runs) / self.members
        step = self.step * (max(1, share) if self.on_gpu else share)
        return STACK_SECONDS + stack.runs[0].steps * step + len(stack.runs) * self.rest


class _Timed(Exception):
    """Ends the fit, with the model and the seconds that a step took."""


class _Stopwatch(Callback):
    def __init__(self, model: Model, seconds: float, on_gpu: bool) -> None:
        self.model, self.seconds, self.on_gpu = model, seconds, on_gpu
        self.keep_best, model.keep_best = model.keep_best, False  # Its checks are crowded into the first steps.

    def _now(self) -> tuple[float, int]:
        if self.on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter(), self.model.steps_done

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._start, self._warm = self._now(), False

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        (start, before), (now, done) = self._start, self._now()
        slow = not self.on_gpu and now - start > 2 * self.seconds
        if trainer.should_stop or slow or (self._warm and now - start > self.seconds):
            self.model.keep_best = self.keep_best
            raise _Timed(self.model, (now - start) / (done - before))
        if not self._warm:  # The first steps allocate, and a GPU loads its kernels.
            self._start, self._warm = (now, done), True


def _quiet(run: Run) -> Run:
    job = replace(run.job, config=run.job.config | {"callbacks": {}, "logger": {}})
    return replace(run, job=job, machine=replace(run.machine, checks=0, pictures=0))


def timed_steps(
    stack: Stack, datasets: Mapping[str, PreparedData], gpu: int | None, threads: int, seconds: float
) -> tuple[Model, float]:
    """The model after about that many seconds, and the seconds for each of its steps."""
    shape, stop = stack.shape, StopFlag()
    if not shape.by_epochs:
        affordable = int(seconds / 2 / (shape.python_seconds + len(stack.runs) * shape.member_seconds))
        shape = replace(shape, block=max(CYCLE, shape.block if gpu is not None else min(shape.block, affordable)))
    trial = Stack(tuple(map(_quiet, stack.runs)), shape)
    try:
        with tempfile.TemporaryDirectory() as scratch, stop.listening():
            sweep, on_gpu = store.Sweep(Path(scratch)), gpu is not None
            fit(trial, datasets, sweep, threads, gpu, stop, callbacks=lambda own: [_Stopwatch(own, seconds, on_gpu)])
    except _Timed as timed:
        return timed.args
    except Stopped as stopped:
        signal.raise_signal(stopped.number)  # There is nothing to save, so it goes to whoever listened before.
        raise
    raise RuntimeError(f"{stack.runs[0].title} ended its training before its first step.")


def _rest(model: Model, stack: Stack, prepared: PreparedData, step: float) -> float:
    run = stack.runs[0]
    if model.scaling:  # It has read a part of the dataset as the whole, and cannot be scored on the real one.
        return STACK_SECONDS
    once, scored = replace(run, scoring=replace(run.scoring, redraws=1)), 0.0
    with arithmetic(1), suppress(FloatingPointError):
        prepared.prepare(once)
        snapshot = Snapshot(model, stack)
        for _ in range(1 if snapshot.device.type == "cpu" else 2):  # A GPU first loads its kernels.
            start = time.perf_counter()
            scoring.score(once, prepared, snapshot.trained(0, prepared), stack.shape.parameters)
            scored = time.perf_counter() - start
    blocks = run.steps / stack.shape.block
    checks = min(run.machine.checks + 1, blocks) / 10  # Each is a fifth of one of two KLs.
    best = model.keep_best * min(BEST_CHECKS, blocks) * VALIDATION_ROWS / (run.batch_size or 1) / 3
    return scored * (run.scoring.redraws + checks) + best * step / len(stack.runs) + FILES_SECONDS


def measure(
    stack: Stack, datasets: Mapping[str, PreparedData], gpu: int | None, threads: int = 1, seconds: float = SECONDS_EACH
) -> Timing:
    run, prepared = stack.runs[0], datasets[stack.runs[0].data]
    rows = prepared.dataset.train
    if not run.batch_size:
        datasets = dict.fromkeys(datasets, PreparedData(replace(prepared.dataset, train=rows[:PROBED_ROWS])))
    model, step = timed_steps(stack, datasets, gpu, threads, seconds)
    if not run.batch_size:
        step *= max(1, min(len(rows), model.most_rows) / PROBED_ROWS)
    return Timing(len(stack.runs), step, _rest(model, stack, prepared, step), gpu is not None)


def estimated_seconds(stacks: Sequence[Stack], datasets: Mapping[str, PreparedData], resources: Resources) -> float:
    """Until the last of them ends."""
    examples = {stack.runs[0].shape: stack for stack in reversed(stacks) if not stack.trained}
    each = min(SECONDS_EACH, SECONDS_IN_ALL / max(1, len(examples)))
    timings = {
        shape: measure(stack, datasets, resources.of(stack.shape).gpu_of(0), seconds=each)
        for shape, stack in examples.items()
    }
    scored = Timing(1, 0, STACK_SECONDS)
    return resources.makespan((s.shape, (scored if s.trained else timings[s.runs[0].shape]).of(s)) for s in stacks)
