"""One stack in one Lightning `Trainer`."""

import logging
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from gensweep import store
from gensweep.data.batches import batches, leading_rows
from gensweep.models.base import Block, Model
from gensweep.runs.callbacks import BestWeights, Checkpoints, Curves, Scores, rows_of, write_failure
from gensweep.runs.machine import arithmetic, without_cuda
from gensweep.runs.plan import MOST_ROWS_AT_ONCE, Stack, model_for
from gensweep.runs.prepared import PreparedData
from gensweep.runs.signals import StopFlag
from gensweep.stack.mlp import fuse

THREADS_PAY_FROM = 100_000
"""Parameters from which a stack gains from more threads. The kernels use one, and are as fast as BLAS on two."""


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

    def __init__(self, model: Model, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        self.model, self.runs, self.length, self.datasets = model, stack.runs, stack.shape.block, datasets

    def __len__(self) -> int:  # Without a length, Lightning would read ahead, before a checkpoint is restored.
        return -(-self.runs[0].steps // self.length)

    def __iter__(self) -> Iterator[Block]:
        steps, size = self.runs[0].steps, self.runs[0].batch_size
        members = rows_of(self.runs, self.datasets, "train", next(self.model.parameters()))
        for first in range(self.model.steps_done, steps, self.length):
            if size is None:
                yield Block(0, [leading_rows(members, min(MOST_ROWS_AT_ONCE, len(members[0][0])))])
            else:
                number = first // self.length
                yield Block(number, batches(members, size, number, min(self.length, steps - first)))


def fit(
    stack: Stack,
    datasets: Mapping[str, PreparedData],
    sweep: store.Sweep,
    threads: int,
    gpu: int | None,
    stop: StopFlag,
    report: Callable[[float], None] = lambda share: None,
) -> None:
    """Train and score a stack, from its checkpoint if it has one."""
    machine = stack.runs[0].machine
    threads = threads if stack.shape.parameters >= THREADS_PAY_FROM else 1
    fused = machine.fused and machine.precision == "32-true" and gpu is None and threads <= 2
    with arithmetic(threads), _quiet(), without_cuda() if gpu is None else nullcontext():
        model = model_for(stack.runs, stack.runs[0])
        if fused:
            fuse(model)
        curves, best = Curves(stack, datasets, sweep), BestWeights(stack, datasets)
        saver = Checkpoints(stack, sweep, curves, best, stop, report)
        trainer = Trainer(
            accelerator="cpu" if gpu is None else "cuda",
            devices=1 if gpu is None else [gpu],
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
        trainer.fit(model, Blocks(model, stack, datasets))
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
    try:
        fit(stack, datasets, sweep, threads, gpu, stop, report)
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
        fit_isolating_failures(Stack(half, stack.shape), datasets, sweep, threads, gpu, stop)
