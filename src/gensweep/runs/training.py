"""One stack in one Lightning `Trainer`."""

import ctypes
import logging
import platform
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from threadpoolctl import ThreadpoolController

from gensweep import store
from gensweep.data.batches import batches, leading_rows
from gensweep.models.base import Block, Model
from gensweep.runs.callbacks import BestWeights, Checkpoints, Curves, Scores, rows_of, write_failure
from gensweep.runs.plan import MOST_ROWS_AT_ONCE, Stack, gpus, model_for
from gensweep.runs.signals import StopFlag
from gensweep.runs.source import Source
from gensweep.stack.mlp import fuse

THREADS_PAY_FROM = 100_000
"""Parameters from which a stack gains from more threads. The kernels use one, and are as fast as BLAS on two."""


@dataclass(frozen=True)
class Seat:
    """Where a stack trains: on how many threads and, if there are GPUs, on which."""

    threads: int = 1
    number: int = 0


@contextmanager
def arithmetic(threads: int) -> Iterator[None]:
    """Set the process up for many small operations."""
    if platform.libc_ver()[0] == "glibc":  # Keep freed memory: faulting it in again at every step halves the speed.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with ThreadpoolController().limit(limits=threads):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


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


class Blocks:
    """Lightning's data loader. It starts from the step, and on the device, that the model has when it is first read."""

    def __init__(self, model: Model, stack: Stack, sources: Mapping[str, Source]) -> None:
        self.model, self.runs, self.length, self.sources = model, stack.runs, stack.shape.block, sources

    def __len__(self) -> int:  # Without a length, Lightning would read ahead, before a checkpoint is restored.
        return -(-self.runs[0].steps // self.length)

    def __iter__(self) -> Iterator[Block]:
        steps, size = self.runs[0].steps, self.runs[0].batch_size
        members = rows_of(self.runs, self.sources, "train", next(self.model.parameters()))
        for first in range(self.model.steps_done, steps, self.length):
            if size is None:
                yield Block(0, [leading_rows(members, min(MOST_ROWS_AT_ONCE, len(members[0][0])))])
            else:
                number = first // self.length
                yield Block(number, batches(members, size, number, min(self.length, steps - first)))


def fit(
    stack: Stack,
    sources: Mapping[str, Source],
    sweep: store.Sweep,
    seat: Seat,
    stop: StopFlag,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    """Train and score a stack, from its checkpoint if it has one."""
    machine = stack.runs[0].machine
    devices = gpus(machine)
    threads = seat.threads if stack.shape.parameters >= THREADS_PAY_FROM else 1
    fused = machine.fused and machine.precision == "32-true" and not devices and threads <= 2
    with arithmetic(threads), _quiet():
        model = model_for(stack.runs, stack.runs[0])
        if fused:
            fuse(model)
        curves, best = Curves(stack, sources, sweep), BestWeights(stack, sources)
        saver = Checkpoints(stack, sweep, curves, best, stop, report)
        trainer = Trainer(
            accelerator="cuda" if devices else "cpu",
            devices=[seat.number % devices] if devices else 1,
            precision=machine.precision,  # type: ignore[arg-type]
            max_epochs=1,
            callbacks=[curves, best, saver, Scores(sweep, curves, best, stop)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            default_root_dir=sweep.checkpoints,
            plugins=[LightningEnvironment()],  # Under Slurm, Lightning would take over signals and resuming.
        )
        trainer.fit(model, Blocks(model, stack, sources))
    saver.path.unlink(missing_ok=True)


def fit_or_blame(
    stack: Stack,
    sources: Mapping[str, Source],
    sweep: store.Sweep,
    seat: Seat,
    stop: StopFlag,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    """If the stack raises, train it in halves, until only the runs that are at fault have failed."""
    try:
        fit(stack, sources, sweep, seat, stop, report)
        return
    except OSError:
        raise  # Such as a full disk, which is no run's fault.
    except Exception:
        failure = traceback.format_exc()
    sweep.checkpoint(stack.name).unlink(missing_ok=True)
    runs = tuple(run for run in stack.runs if not sweep.is_finished(run.name))
    if len(stack.runs) == 1:
        for run in runs:
            write_failure(sweep, run, failure)
        return
    for half in filter(None, (runs[: len(runs) // 2], runs[len(runs) // 2 :])):
        fit_or_blame(Stack(half, stack.shape), sources, sweep, seat, stop)
