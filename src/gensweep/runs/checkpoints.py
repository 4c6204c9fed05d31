"""A stack's whole training state, as a Lightning checkpoint. Random streams need no saving: the step names them."""

import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from safetensors import SafetensorError

from gensweep import files, store
from gensweep.models.base import Model
from gensweep.runs import format1
from gensweep.runs.plan import Stack
from gensweep.runs.signals import StopFlag

EPOCH_PATIENCE = 10
"""Seconds that a fit by epochs gets after a signal, to reach the end of one."""

# What a user's scheduler or callback may well have in its state, and runs no code when it is loaded.
torch.serialization.add_safe_globals([np.float64(0).__reduce__()[0], np.dtype, np.dtypes.Float64DType])  # type: ignore[list-item]


def read(path: Path) -> dict[str, Any] | None:
    """None if the file is missing or damaged, and the stack has to start again."""
    try:
        if path.suffix == ".safetensors":
            return format1.checkpoint(path) | {"pytorch-lightning_version": pytorch_lightning.__version__}
        return torch.load(path, "cpu", weights_only=True, mmap=True)
    except OSError, RuntimeError, pickle.UnpicklingError, SafetensorError:
        return None


def runs_in(path: Path) -> list[str]:
    return (read(path) or {}).get("runs", [])


def to_resume(sweep: store.Sweep, stack: Stack) -> Path | None:
    """The stack's checkpoint, if it has one that can be read."""
    path = sweep.checkpoint(stack.name)
    if (old := path.with_suffix(".safetensors")).exists() and (migrated := read(old)):
        with files.replacing(path) as scratch:
            torch.save(migrated, scratch)
        old.unlink()
    return path if read(path) else None


class Checkpoints(Checkpoint):
    """Saves now and then, and after a signal. Lightning calls it after every other callback.

    A stack is one epoch of blocks, and is saved between any two: never between a GAN's two updates. A fit by epochs is
    saved between two of those. Lightning's state of its loops is left out, since it resumes from that a few steps off.
    """

    def __init__(
        self, model: Model, stack: Stack, sweep: store.Sweep, stop: StopFlag, report: Callable[[float], None]
    ) -> None:
        self.model, self.stack, self.stop, self.report = model, stack, stop, report
        self.path, self.by_epochs = sweep.checkpoint(stack.name), stack.by_epochs
        self._saved = self._unsignalled = time.monotonic()
        self._saving = False

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.stop.listen()  # Lightning has just put in its own SIGTERM handler, which exits with status 0.

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.report(self.model.progress)
        if not self.by_epochs:
            self._save_if_due(trainer, ended=self.model.progress == 1)
        elif not self.stop.signal:
            self._unsignalled = time.monotonic()
        elif time.monotonic() - self._unsignalled > EPOCH_PATIENCE:
            self.stop.check()

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        if self.by_epochs and self.model.steps_done:
            self._save_if_due(trainer, ended=False)

    def _save_if_due(self, trainer: Trainer, ended: bool) -> None:
        """At the end too, so that a crash while the runs are scored loses no training."""
        late = time.monotonic() - self._saved > self.stack.runs[0].machine.checkpoint_seconds
        if late or ended or self.stop.signal:
            self._saving = True
            with files.replacing(self.path) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
            self._saving, self._saved = False, time.monotonic()
        self.stop.check()

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        if self._saving:  # And not a user's ModelCheckpoint.
            checkpoint["runs"] = [run.name for run in self.stack.runs]
            # The module is built from its config, and its arguments may be objects that loading would refuse.
            for key in ("hyper_parameters", "loops"):
                checkpoint.pop(key, None)

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        loop = trainer.fit_loop
        for counts in (loop.epoch_progress.total, loop.epoch_progress.current):
            counts.ready = counts.started = counts.processed = counts.completed = checkpoint.get("epoch", 0)  # type: ignore[attr-defined]
        loop.epoch_loop._batches_that_stepped = checkpoint["callbacks"]["Curves"]["steps_done"]  # Loggers count by it.
