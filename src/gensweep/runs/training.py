"""One stack in one Lightning `Trainer`."""

import errno
import logging
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.model_helpers import is_overridden

from gensweep import store
from gensweep.kernels import door
from gensweep.models.base import Model
from gensweep.runs import checkpoints, notebook
from gensweep.runs.curves import BestWeights, Curves
from gensweep.runs.finishing import Finishing, score_again, write_failure
from gensweep.runs.loaders import Blocks, Epochs, Validation
from gensweep.runs.machine import arithmetic, without_cuda
from gensweep.runs.plan import Stack, model_for
from gensweep.runs.prepared import PreparedData
from gensweep.runs.signals import StopFlag
from gensweep.runs.watchers import FolderLogger, callbacks_of, loggers_of
from gensweep.stack.streams import Streams, seeded

THREADS_PAY_FROM = 100_000
"""Multiplications a row from which a stack gains from more threads. The kernels use one, and match BLAS on two."""
NO_RUNS_FAULT = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO, errno.ESTALE)
"""These stop the sweep. Any other error fails only the runs that raise it."""


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("pytorch_lightning")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        logger.setLevel(level)


class Preparation(Callback):
    """Builds the model, and gives it what has to wait for its optimizers: the kernels, and the state of `ckpt_path`."""

    def __init__(self, stack: Stack, datasets: Mapping[str, PreparedData], kernels: bool) -> None:
        self.run, self.kernel = stack.runs[0], None
        self.model = model_for(stack.runs, self.run, [datasets[run.data] for run in stack.runs])
        if self.run.start:
            self.run.start.load_networks(self.model)
        self.notes: list[str] = []
        if kernels and door.fuse(self.model):
            self.kernel, refused = door.choose(model_for(stack.runs[:1], self.run))
            if refused:
                self.notes.append(f"{self.run.title}: no kernel computes this loss, so autograd did.")

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        if self.kernel:
            self.model.gradients = self.kernel(self.model)
        if self.run.start and self.run.continues_optimizers and not self.model.steps_done:
            self.run.start.load_optimizers(self.model)


def _trainer(
    model: Model, stack: Stack, sweep: store.Sweep, gpu: int | None, epochs: int, ours: list[Callback]
) -> Trainer:
    run, module = stack.runs[0], model.lightning_module
    folder = sweep.runs / run.name
    theirs, loggers = callbacks_of(run, folder), loggers_of(run, folder)
    for logger in loggers:
        logger.log_hyperparams({name: value for name, value in run.settings().items() if value is not None})
    return Trainer(
        accelerator="cpu" if gpu is None else "cuda",
        devices=1 if gpu is None else [gpu],
        precision=run.machine.precision,  # type: ignore[arg-type]
        max_epochs=epochs,
        max_steps=run.steps if module.automatic_optimization else -1,  # Otherwise it counts each optimizer's steps.
        callbacks=[*ours, *theirs],
        logger=loggers or (module is not model and FolderLogger(folder)),
        log_every_n_steps=min(50, max(1, run.steps // 20)),
        num_sanity_val_steps=0,
        inference_mode=False,
        enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in theirs),
        enable_model_summary=False,
        default_root_dir=folder,
        plugins=[LightningEnvironment()],  # Under Slurm, Lightning would take over signals and resuming.
    )


def _log_scores(trainer: Trainer, record: store.Record | None, step: int) -> None:
    for logger in (logger for logger in trainer.loggers if not isinstance(logger, FolderLogger)):
        scores = {
            f"score/{name}": value for name, value in (record or {}).get("scores", {}).items() if value is not None
        }
        logger.log_metrics(scores, step)
        logger.finalize("success")
        getattr(
            getattr(logger, "experiment", None), "finish", lambda: None
        )()  # Or wandb would take the worker's next run for this one.


def fit(
    stack: Stack,
    datasets: Mapping[str, PreparedData],
    sweep: store.Sweep,
    threads: int,
    gpu: int | None,
    stop: StopFlag,
    report: Callable[[float], None] = lambda share: None,
    callbacks: Callable[[Model], list[Callback]] = lambda model: [],
) -> None:
    """Train and score a stack, from its checkpoint if it has one."""
    run = stack.runs[0]
    threads = threads if stack.shape.products >= THREADS_PAY_FROM else 1
    device = without_cuda() if gpu is None else nullcontext()
    with arithmetic(threads), _quiet(), device, seeded(Streams([run.seed], "fit").key):
        preparation = Preparation(stack, datasets, run.machine.kernels and gpu is None and threads <= 2)
        model, module = preparation.model, preparation.model.lightning_module
        curves, best = Curves(model, stack, datasets, sweep), BestWeights(model, stack, datasets)
        saver = checkpoints.Checkpoints(model, stack, sweep, stop, report)
        finishing = Finishing(sweep, curves, best, stop, preparation.notes)
        loader = (Epochs if stack.by_epochs else Blocks)(model, stack, datasets)
        validation = Validation(model, stack, datasets) if is_overridden("validation_step", module) else None
        ours = [preparation, curves, best, finishing, *callbacks(model), saver]
        trainer = _trainer(model, stack, sweep, gpu, loader.epochs, ours)
        trainer.fit(module, loader, validation, ckpt_path=checkpoints.to_resume(sweep, stack), weights_only=True)
        stop.listen()
        finishing.finish()
        _log_scores(trainer, sweep.record(run.name), model.steps_done)
    saver.path.unlink(missing_ok=True)


def fit_isolating_failures(
    stack: Stack,
    datasets: Mapping[str, PreparedData],
    sweep: store.Sweep,
    threads: int,
    gpu: int | None,
    stop: StopFlag,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    """If the stack raises, train it in halves, until only the runs that are at fault have failed."""
    notebook.define(stack.definitions)
    if stack.trained:
        with arithmetic(1):
            for done, run in enumerate(stack.runs, start=1):
                stop.check()
                score_again(sweep, run, datasets[run.data])
                report(done / len(stack.runs))
        return
    try:
        fit(stack, datasets, sweep, threads, gpu, stop, report)
        return
    except Exception as error:
        if stack.runs[0].machine.debug or getattr(error, "errno", None) in NO_RUNS_FAULT:
            raise
        failure = traceback.format_exc()
    sweep.checkpoint(stack.name).unlink(missing_ok=True)
    runs = tuple(run for run in stack.runs if not sweep.is_finished(run.name))
    if len(stack.runs) == 1:
        for run in runs:
            write_failure(sweep, run, failure)
        return
    for half in filter(None, (runs[: len(runs) // 2], runs[len(runs) // 2 :])):
        fit_isolating_failures(replace(stack, runs=half), datasets, sweep, threads, gpu, stop)
