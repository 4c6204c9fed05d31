"""How long a sweep will take, from a few timed steps of each shape."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gensweep.runs import scoring
from gensweep.runs.curves import BEST_CHECKS
from gensweep.runs.loaders import VALIDATION_ROWS, Blocks
from gensweep.runs.machine import arithmetic, gpus
from gensweep.runs.members import Snapshot
from gensweep.runs.plan import Stack
from gensweep.runs.prepared import PreparedData
from gensweep.runs.training import Preparation

SECONDS_IN_ALL = 2.0
LIGHTNING_SECONDS = 1e-3
"""What a `Trainer` adds to each of its batches."""
STACK_SECONDS, FILES_SECONDS = 0.1, 0.005
PROBED_ROWS = 2000


def measure(stack: Stack, datasets: Mapping[str, PreparedData], seconds: float) -> tuple[float, float]:
    """Seconds for one member's step in this stack, and for its checks and scores."""
    run, prepared = stack.runs[0], datasets[stack.runs[0].data]
    members = len(stack.runs)
    steps = 1 + int(min(200, seconds / (stack.shape.python_seconds + members * stack.shape.member_seconds)))
    on_gpu = stack.shape.moved or (run.machine.accelerator != "auto" and bool(gpus(run.machine.accelerator)[0]))
    share = 1.0 if run.batch_size else min(1, PROBED_ROWS / len(prepared.dataset.train))
    some = replace(prepared.dataset, train=prepared.dataset.train[: round(share * len(prepared.dataset.train))])
    probed = {data: PreparedData(some) for data in datasets}  # For a family that reads its dataset itself.
    preparation = Preparation(stack, probed, run.machine.kernels and not on_gpu)
    model = preparation.model.to("cuda" if on_gpu else "cpu")
    if model.lightning_module is not model:  # Its steps need a Trainer, so they are only counted, not timed.
        return LIGHTNING_SECONDS + stack.shape.python_seconds + stack.shape.member_seconds, STACK_SECONDS
    model.configure_optimizers()
    preparation.on_train_start()

    def seconds_for(count: int) -> float:
        model.steps_done = 0
        short = Stack(tuple(replace(member, steps=count) for member in stack.runs), stack.shape)
        blocks = iter(Blocks(model, short, datasets))
        first, start = next(blocks), time.perf_counter()
        for block in (first, *blocks):
            for losses in model.training_step(block)["losses"].values():
                losses.cpu()
        return (time.perf_counter() - start) / count

    first = seconds_for(1)  # It allocates, so it counts only if there is no time for more.
    if model.scaling:
        return first / share, STACK_SECONDS
    step = (seconds_for(steps) if run.batch_size and first < 2 * seconds else first) / members
    step += LIGHTNING_SECONDS * stack.by_epochs

    trained, start = Snapshot(model, stack).trained(0, prepared), time.perf_counter()
    try:
        scoring.score(replace(run, scoring=replace(run.scoring, redraws=1)), prepared, trained, stack.shape.parameters)
    except FloatingPointError:
        return step, FILES_SECONDS
    checks = min(run.machine.checks + 1, run.steps // stack.shape.block) / 10  # Each is a fifth of one of two KLs.
    best = (
        model.keep_best
        * min(BEST_CHECKS, run.steps / stack.shape.block)
        * VALIDATION_ROWS
        / (run.batch_size or 1)
        * step
        / 3
    )
    return step, (time.perf_counter() - start) * (run.scoring.redraws + checks) + best + FILES_SECONDS


def seconds_by_stack(stacks: Sequence[Stack], datasets: Mapping[str, PreparedData]) -> list[float]:
    examples = {stack.runs[0].shape: stack for stack in stacks if not stack.trained}
    with arithmetic(1):
        for stack in examples.values():
            run = stack.runs[0]
            datasets[run.data].prepare(replace(run, scoring=replace(run.scoring, redraws=1)))
        each = min(0.5, SECONDS_IN_ALL / max(1, len(examples)))
        measured = {shape: measure(stack, datasets, each) for shape, stack in examples.items()}
    times = ((stack, measured.get(stack.runs[0].shape, (0.0, STACK_SECONDS))) for stack in stacks)
    return [STACK_SECONDS + len(stack.runs) * (stack.runs[0].steps * step + rest) for stack, (step, rest) in times]
