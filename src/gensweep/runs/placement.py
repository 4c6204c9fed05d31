"""With `trainer.accelerator=auto` and a GPU, a short timing says where each shape trains.

A small model is often quicker on the cores, which have the kernels, than on a GPU.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from gensweep import store
from gensweep.runs.plan import Resources, Shape, Stack, makespan, partition
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run
from gensweep.runs.signals import StopFlag
from gensweep.runs.training import fit

TIMING_SECONDS = 0.3
GPU_START_SECONDS = 10
"""Allowed for a worker to start CUDA. A shape that needs less than that on the cores is not timed."""


def seconds_per_step(
    stack: Stack,
    datasets: Mapping[str, PreparedData],
    gpu: int | None,
    threads: int = 1,
    seconds: float = TIMING_SECONDS,
) -> float:
    """Of the stack's real training, once it has started. Nothing is kept, and no callback or logger hears of it."""
    marks: list[tuple[float, float]] = []

    class Enough(Exception):
        pass

    def watch(share: float) -> None:
        marks.append((time.perf_counter(), share))
        if marks[-1][0] - marks[0][0] > seconds or share == 1:
            raise Enough

    def quiet(run: Run) -> Run:
        job = replace(run.job, config=run.job.config | {"callbacks": {}, "logger": {}})
        return replace(run, job=job, machine=replace(run.machine, checks=0, pictures=0))

    began, steps = time.perf_counter(), stack.runs[0].steps
    with tempfile.TemporaryDirectory() as scratch, suppress(Enough):
        trial = Stack(tuple(map(quiet, stack.runs)), stack.shape)
        fit(trial, datasets, store.Sweep(Path(scratch)), threads, gpu, StopFlag(), watch)
    (start, before), (end, after) = marks[0] if len(marks) > 1 else (began, 0), marks[-1]
    return (end - start) / ((after - before) * steps)


def _seconds(runs: list[Run], shape: Shape, resources: Resources, datasets: Mapping[str, PreparedData]) -> float:
    """Until these runs would all have been trained there."""
    stacks = partition(runs, {runs[0].shape: shape}, resources)
    threads = max(1, resources.workers // len(stacks))
    try:
        step = seconds_per_step(stacks[0], datasets, resources.gpu_of(0), threads)
    finally:
        torch.cuda.empty_cache()
    return makespan((step * stack.runs[0].steps for stack in stacks), resources.workers)


def placed(
    runs: Iterable[Run], shapes: Mapping[str, Shape], resources: Resources, datasets: Mapping[str, PreparedData]
) -> dict[str, Shape]:
    """The shapes, with those moved whose runs end sooner on the GPUs than on all the cores."""
    groups, found = defaultdict(list), dict(shapes)
    if not (gpus := resources.alternative):
        return found
    for run in runs:
        groups[run.shape].append(run)
    for key, group in groups.items():
        shape = shapes[key]
        rough = makespan((stack.seconds for stack in partition(group, shapes, resources)), resources.workers)
        if group[0].batch_size and rough > GPU_START_SECONDS:  # What is fitted in one go stays on the cores.
            with suppress(Exception):  # It stays on the cores, and a fault of its own is reported by the run.
                on_cores, on_gpus = (_seconds(group, shape, where, datasets) for where in (resources, gpus))
                if on_gpus + GPU_START_SECONDS < on_cores:
                    note = f"{group[0].title} trains on the GPU, where a short timing finds it quicker."
                    found[key] = replace(shape, moved=True, notes=(*shape.notes, note))
    return found
