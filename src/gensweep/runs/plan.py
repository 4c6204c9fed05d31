"""Which runs train together, and in what order."""

import heapq
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from gensweep.errors import require
from gensweep.models.base import Members, Model
from gensweep.models.flows import RealNVP
from gensweep.runs.machine import gpus, memory
from gensweep.runs.settings import Machine, Run, build, digest
from gensweep.stack.mlp import MLP

MOST_ROWS_AT_ONCE = 20_000
"""For a model that is fitted to the whole training split, such as a Gaussian mixture."""
FILES_BYTES = 40_000
"""A run's folder without its weights."""
PROCESS_BYTES = 500_000_000


def model_for(runs: Sequence[Run], like: Run) -> Model:
    members = Members(like.dim, like.steps, [run.seed for run in runs], [run.rates for run in runs], like.images)
    return build(like.model, members=members)


@dataclass(frozen=True)
class Shape:
    """What one member of a stack takes. The times are rough, and serve only to size and order the stacks."""

    parameters: int
    stored_parameters: int
    memory: int
    python_seconds: float
    member_seconds: float
    block: int
    bounds: tuple[float, float]
    caveats: tuple[str, ...]

    @classmethod
    def of(cls, run: Run) -> "Shape":
        model = model_for([], run)  # A stack of none checks every setting, and allocates nothing.
        model.make_optimizers()
        networks = [module for module in model.modules() if isinstance(module, MLP)]
        units = sum(sum(network.widths) * network.weights.shape[1] for network in networks) + 8 * run.dim
        parameters, batch = model.parameters_per_member, run.batch_size or MOST_ROWS_AT_ONCE
        one_kernel = type(model) is RealNVP and run.machine.fused and run.machine.precision == "32-true"
        return cls(
            parameters=parameters,
            stored_parameters=sum(p.shape[1:].numel() for p in model.sampler.parameters()),
            memory=(8 if run.machine.precision == "64-true" else 4) * (10 * parameters + 6 * units * batch)
            + 40 * run.scoring.samples_for(run.scoring.rows) * run.dim,
            python_seconds=1e-4 * (1 if one_kernel else 1 + len(networks)) if run.batch_size else 0,
            member_seconds=batch * (6e-11 * parameters + 5e-10 * units),
            # The block's length names the random streams, so it may depend on nothing but the run's own settings.
            block=max(1, min(50, 2 * 10**9 // (parameters * batch))),
            bounds=model.sampler.bounds,
            caveats=tuple(model.caveats()),
        )

    def seconds(self, members: int, steps: int) -> float:
        return 0.05 + steps * (self.python_seconds + members * self.member_seconds) + 0.03 * members


@dataclass(frozen=True, eq=False)
class Stack:
    runs: tuple[Run, ...]
    shape: Shape

    @cached_property
    def name(self) -> str:
        return digest([run.name for run in self.runs])

    @property
    def seconds(self) -> float:
        return self.shape.seconds(len(self.runs), self.runs[0].steps)

    @property
    def memory(self) -> int:
        return len(self.runs) * self.shape.memory

    @property
    def disk(self) -> int:
        return len(self.runs) * (FILES_BYTES + 4 * self.shape.stored_parameters)


@dataclass(frozen=True)
class Resources:
    """
    Attributes:
        workers: Stacks that train at the same time.
        memory: Bytes for all of them together.
    """

    workers: int
    memory: float
    gpus: int = 0
    one_machine: bool = True
    notes: tuple[str, ...] = ()

    @classmethod
    def here(cls, machine: Machine, cores: int) -> "Resources":
        count, problem = gpus(machine.accelerator)
        total = sum(torch.cuda.get_device_properties(k).total_memory for k in range(count))
        allowed = machine.memory_gb * 1e9 if machine.memory_gb else 0.7 * (total or memory())
        notes = (f"Training on the CPU, because the GPU cannot be used: {problem}",) if problem else ()
        return cls(min(count, cores) or cores, allowed, count, notes=notes)

    def gpu_of(self, worker: int) -> int | None:
        return worker % self.gpus if self.gpus else None


def makespan(seconds: Iterable[float], workers: int) -> float:
    """The time until the last stack ends, if each free worker takes the longest that is left."""
    ends = [0.0] * workers
    for duration in sorted(seconds, reverse=True):
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def _most_members(run: Run, shape: Shape, resources: Resources) -> int:
    # Once Python's share of a step is small, more members would only push each other out of the cache.
    worthwhile = min(64, 30 * shape.python_seconds / shape.member_seconds)
    wanted = run.machine.most_members or (512 if resources.gpus and run.batch_size else worthwhile)
    return max(1, int(min(wanted, resources.memory / resources.workers / shape.memory)))


def partition(runs: Iterable[Run], shapes: Mapping[str, Shape], resources: Resources) -> list[Stack]:
    """Stacks in the order to start them: the longest first, so that no worker is left idle at the end."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.data, run.seed)):  # Neighbours can then share batches.
        groups[run.stack_key].append(run)
    pieces = {
        key: math.ceil(len(group) / _most_members(group[0], shapes[group[0].shape], resources))
        for key, group in groups.items()
    }

    def cut(key: str) -> list[Stack]:
        group, n = groups[key], pieces[key]
        ends = [len(group) * k // n for k in range(n + 1)]
        return [Stack(tuple(group[ends[k] : ends[k + 1]]), shapes[group[0].shape]) for k in range(n)]

    stacks = {key: cut(key) for key in groups}
    best: tuple[float, list[Stack]] = math.inf, []
    for _ in range(2 * resources.workers):
        candidate = [stack for key in stacks for stack in stacks[key]]
        if (seconds := makespan((stack.seconds for stack in candidate), resources.workers)) < 0.97 * best[0]:
            best = seconds, candidate
        if not (divisible := [key for key in groups if pieces[key] < len(groups[key])]):
            break
        longest = max(divisible, key=lambda key: stacks[key][-1].seconds)
        pieces[longest] += 1
        stacks[longest] = cut(longest)
    return sorted(best[1], key=lambda stack: -stack.seconds)


def refuse_what_cannot_fit(stacks: Sequence[Stack], resources: Resources, folder: Path) -> None:
    if not stacks:
        return
    largest = max(stacks, key=lambda stack: stack.shape.memory)
    allowed = resources.memory / (1 if resources.one_machine else resources.workers)
    require(
        largest.shape.memory <= allowed,
        f"{largest.runs[0].name} alone needs about {largest.shape.memory / 1e9:.3g} GB of memory, and there are "
        f"{allowed / 1e9:.3g} GB. Lower its size or batch_size.",
    )
    existing = next(parent for parent in (folder.resolve(), *folder.resolve().parents) if parent.exists())
    needed, free = disk_needed(stacks, resources), shutil.disk_usage(existing).free
    require(
        needed <= free, f"The sweep needs about {needed / 1e9:.3g} GB in {folder}, and {free / 1e9:.3g} GB are free."
    )


def disk_needed(stacks: Sequence[Stack], resources: Resources) -> int:
    checkpoints = sorted((40 * stack.shape.parameters * len(stack.runs) for stack in stacks), reverse=True)
    return sum(stack.disk for stack in stacks) + sum(checkpoints[: resources.workers])
