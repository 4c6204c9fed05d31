"""With `trainer.accelerator=auto` and a GPU, a short timing says where each shape trains.

A small model is often quicker on the cores, which have the kernels, than on a GPU. And a GPU that is quicker for each
of many shapes may be slower for all of them, while the cores stand idle.
"""

import gc
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import torch

from gensweep.runs.plan import GPU_START_SECONDS, Resources, Shape, Stack, partition
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run
from gensweep.runs.timing import measure

GAIN = 0.8
"""The share of the cores' time that a GPU must beat, since a short timing is rough."""
WORTH_TIMING = 0.02
"""The least share of the cores' work that a shape must have."""

Costs = Mapping[str, Sequence[tuple[Shape, float]]]
"""By a shape's key, the shape and the seconds of each of its stacks."""


def _by_shape(stacks: Iterable[Stack]) -> dict[str, list[Stack]]:
    groups = defaultdict(list)
    for stack in stacks:
        groups[stack.runs[0].shape].append(stack)
    return groups


def _work(costs: Iterable[tuple[Shape, float]]) -> float:
    return sum(seconds for _, seconds in costs)


def _worth_moving(on_cores: Costs, on_gpus: Costs, resources: Resources) -> list[str]:
    """Shapes move in the order of their gain, for as long as the whole sweep then ends sooner."""

    def seconds(moved: Sequence[str]) -> float:
        return resources.makespan(pair for key in on_cores for pair in (on_gpus if key in moved else on_cores)[key])

    order = sorted(on_gpus, key=lambda key: _work(on_gpus[key]) / _work(on_cores[key]))
    best = min((order[:count] for count in range(len(order) + 1)), key=seconds)
    return best if seconds(best) < GAIN * seconds([]) else []


def placed(
    runs: Iterable[Run], shapes: Mapping[str, Shape], resources: Resources, datasets: Mapping[str, PreparedData]
) -> dict[str, Shape]:
    """The shapes, with those moved to the GPUs that make these runs end sooner there."""
    found = dict(shapes)
    if not resources.alternative or not (runs := list(runs)):
        return found
    moved = {key: replace(shape, moved=True) for key, shape in shapes.items()}
    here, there = (_by_shape(partition(runs, own, resources)) for own in (shapes, moved))
    on_cores = {key: [(stack.shape, stack.seconds) for stack in own] for key, own in here.items()}
    if resources.makespan(pair for own in on_cores.values() for pair in own) < 2 * GPU_START_SECONDS:
        return found
    least = WORTH_TIMING * sum(map(_work, on_cores.values()))
    threads = max(1, resources.workers // sum(map(len, here.values())))
    # What is fitted in one go stays on the cores.
    timed = [key for key, own in here.items() if own[0].runs[0].batch_size and _work(on_cores[key]) > least]
    on_gpus = {}
    for key in timed:
        try:
            timing = measure(here[key][0], datasets, None, threads)
            on_cores[key] = [(stack.shape, timing.of(stack)) for stack in here[key]]
            timing = measure(there[key][0], datasets, 0)
            on_gpus[key] = [(stack.shape, timing.of(stack)) for stack in there[key]]
        except Exception as error:  # A fault of its own is reported by the run.
            cause = str(error).strip().partition("\n")[0]
            note = f"{here[key][0].runs[0].title} trains on the CPU, because it could not be timed on the GPU: {cause}"
            found[key] = replace(shapes[key], notes=(*shapes[key].notes, note))
        finally:
            gc.collect()  # A Trainer and its model refer to each other, and would hold the memory that a worker needs.
            torch.cuda.empty_cache()
    for key in _worth_moving(on_cores, on_gpus, resources):
        note = f"{here[key][0].runs[0].title} trains on the GPU, where a short timing finds it quicker."
        found[key] = replace(moved[key], notes=(*shapes[key].notes, note))
    return found
