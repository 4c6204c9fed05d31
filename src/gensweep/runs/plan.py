"""Which runs train together, and in what order."""

import heapq
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from gensweep.errors import require
from gensweep.kernels import door
from gensweep.models.base import MOST_ROWS_AT_ONCE, Members, Model
from gensweep.runs.machine import gpus, memory
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Machine, Run, digest
from gensweep.stack.mlp import MLP
from gensweep.stack.modules import Cost
from gensweep.stack.network import Stacking
from gensweep.stack.streams import Streams
from gensweep.targets import instantiate, locate

FILES_BYTES = 40_000
"""A run's folder without its weights."""
PICTURE_BYTES = 10_000
PROCESS_BYTES = 500_000_000
GPU_START_SECONDS = 10
"""Allowed for a worker to start CUDA."""


def model_for(runs: Sequence[Run], like: Run, data: Sequence[PreparedData] = ()) -> Model:
    seeds, rates = [run.seed for run in runs], [run.rates for run in runs]
    datasets, spacings = [own.dataset for own in data], [partial(own.spacing, like.scaling) for own in data]
    centres = [partial(own.centres, like.scaling) for own in data]
    members = Members(like.row_shape, like.steps, seeds, rates, datasets, like.classes, spacings, centres)
    # A network's config is stored with the run, so the model gets it as it is.
    as_they_are = {key: like.model[key] for key in locate(like.model["_target_"]).injected}
    config = {key: value for key, value in like.model.items() if key not in as_they_are}
    with Streams(members.seeds, "weights").initialising():
        model = instantiate(config, given={"members": members, **as_they_are})
    return model.double() if like.machine.precision == "64-true" else model


@dataclass(frozen=True)
class Shape:
    """What one member of a stack takes, and how it trains. The times are rough, and only size and order the stacks.

    Attributes:
        products: Multiplications on one row's way through the networks.
        block: The steps that share their random streams.
        alone, one_seed: As in `Stacking`.
        by_epochs: Lightning is shown every step, in epochs, because a user's code expects that.
        notes: What the user should know before training.
        moved: It goes to the resources' `alternative`.
    """

    parameters: int = 0
    products: int = 0
    memory: int = 0
    python_seconds: float = 0
    member_seconds: float = 0
    block: int = 1
    bounds: tuple[float, float] = (-math.inf, math.inf)
    alone: bool = False
    one_seed: bool = False
    by_epochs: bool = False
    notes: tuple[str, ...] = ()
    moved: bool = False

    @classmethod
    def of(cls, run: Run) -> Shape:
        model = model_for([], run)  # A stack of none checks every setting, and allocates nothing.
        parts: list[Any] = [*model.modules(), *model.make_optimizers().values()]
        ways = [part.stacking for part in parts if isinstance(getattr(part, "stacking", None), Stacking)]
        ways += [Stacking("it has callbacks or loggers", alone=True)] * run.watched
        alone, one_seed = any(way.alone for way in ways), any(way.one_seed for way in ways)
        reasons = "; ".join(dict.fromkeys(way.note for way in ways if way.note and way.alone == alone))
        how = f"{run.title} trains one run to a worker: {reasons}." if alone else f"In {run.title}, {reasons}."

        networks = [module for module in model.modules() if isinstance(module, MLP)]
        costs = [part.cost for part in parts if isinstance(getattr(part, "cost", None), Cost)]
        units = sum(sum(network.widths) * network.weights.shape[1] for network in networks) + 8 * run.dim
        units += sum(cost.units for cost in costs)
        parameters, batch = model.parameters_per_member, run.batch_size or MOST_ROWS_AT_ONCE
        products = max(parameters, sum(cost.products for cost in costs))
        calls = 0 if run.machine.kernels and door.has_one_kernel(model) else len(networks)
        return cls(
            parameters=parameters,
            products=products,
            memory=(8 if run.machine.precision == "64-true" else 4) * (10 * parameters + 6 * units * batch)
            + 40 * run.scoring.samples_for(run.scoring.rows) * run.dim,
            python_seconds=1e-4 * (1 + calls + sum(cost.layers for cost in costs)) if run.batch_size else 0,
            member_seconds=batch * (6e-11 * products + 5e-10 * units),
            # The block's length names the random streams, so it may depend on nothing but the run's own settings.
            block=max(1, min(model.longest_block, 2 * 10**9 // (products * batch))),
            bounds=model.sampler.bounds,
            alone=alone,
            one_seed=one_seed,
            by_epochs=run.watched or model.lightning_module is not model,
            notes=(*model.caveats(), *[how] * bool(reasons)),
        )

    def seconds(self, members: int, steps: int) -> float:
        return 0.05 + steps * (self.python_seconds + members * self.member_seconds) + 0.03 * members


@dataclass(frozen=True, eq=False)
class Stack:
    """
    Attributes:
        trained: The runs are stored, and only to be scored again.
        pictures: How many each run draws over time, the last included.
        definitions: From `gensweep.runs.notebook`.
    """

    runs: tuple[Run, ...]
    shape: Shape
    trained: bool = False
    pictures: int = 0
    definitions: bytes = b""

    @property
    def by_epochs(self) -> bool:
        return self.shape.by_epochs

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
        copies = 3 if self.runs[0].machine.keep_optimizers else 1
        return len(self.runs) * (FILES_BYTES + PICTURE_BYTES * self.pictures + 4 * copies * self.shape.parameters)


@dataclass(frozen=True)
class Resources:
    """
    Attributes:
        workers: Stacks that train at the same time.
        memory: Bytes for all of them together.
        gpus: If there are any, every worker trains on one.
        alternative: With `trainer.accelerator=auto`, the GPUs, for the stacks that are quicker there.
    """

    workers: int
    memory: float
    gpus: int = 0
    one_machine: bool = True
    notes: tuple[str, ...] = ()
    alternative: Resources | None = None

    @classmethod
    def here(cls, machine: Machine, cores: int) -> Resources:
        def allowed(total: int) -> float:
            return machine.memory_gb * 1e9 if machine.memory_gb else 0.7 * total

        count, problem = gpus(machine.accelerator)
        notes = (f"Training on the CPU, because the GPU cannot be used: {problem}",) if problem else ()
        on_cpu = cls(cores, allowed(memory()), notes=notes)
        if not count:
            return on_cpu
        total = sum(torch.cuda.get_device_properties(k).total_memory for k in range(count))
        on_gpus = cls(min(count, cores), allowed(total), count)
        return replace(on_cpu, alternative=on_gpus) if machine.accelerator == "auto" else on_gpus

    def of(self, shape: Shape) -> Resources:
        """Those that its stacks train on."""
        return self.alternative if self.alternative and shape.moved else self

    def gpu_of(self, worker: int) -> int | None:
        return worker % self.gpus if self.gpus else None

    def makespan(self, stacks: Iterable[tuple[Shape, float]]) -> float:
        """The time until the last stack ends, from each one's shape and seconds."""
        own, moved = list[float](), list[float]()
        for shape, seconds in stacks:
            (moved if shape.moved else own).append(seconds)
        here = makespan(own, self.workers)
        if not (self.alternative and moved):
            return here
        there = GPU_START_SECONDS + makespan(moved, self.alternative.workers)
        return max(here, there, (sum(own) + sum(moved)) / self.workers)  # A stack on a GPU also holds a core.


def makespan(seconds: Iterable[float], workers: int) -> float:
    """The time until the last stack ends, if each free worker takes the longest that is left."""
    ends = [0.0] * workers
    for duration in sorted(seconds, reverse=True):
        heapq.heapreplace(ends, ends[0] + duration)
    return max(ends)


def _most_members(run: Run, shape: Shape, resources: Resources) -> int:
    if shape.alone:
        return 1
    # Once Python's share of a step is small, more members would only push each other out of the cache.
    worthwhile = min(64, 30 * shape.python_seconds / shape.member_seconds)
    wanted = run.machine.most_members or (512 if resources.gpus and run.batch_size else worthwhile)
    return max(1, int(min(wanted, resources.memory / resources.workers / shape.memory)))


def partition(runs: Iterable[Run], shapes: Mapping[str, Shape], resources: Resources) -> list[Stack]:
    """Stacks in the order to start them: the longest first, so that no worker is left idle at the end."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.data, run.seed)):  # Neighbours can then share batches.
        groups[run.stack_key + (f" {run.seed}" if shapes[run.shape].one_seed else "")].append(run)
    shape_of = {key: shapes[group[0].shape] for key, group in groups.items()}
    own = {key: resources.of(shape) for key, shape in shape_of.items()}
    pieces = {
        key: math.ceil(len(runs) / _most_members(runs[0], shape_of[key], own[key])) for key, runs in groups.items()
    }

    def cut(key: str) -> list[Stack]:
        group, n = groups[key], pieces[key]
        ends = [len(group) * k // n for k in range(n + 1)]
        return [Stack(tuple(group[ends[k] : ends[k + 1]]), shape_of[key]) for k in range(n)]

    stacks = {key: cut(key) for key in groups}
    best: tuple[float, list[Stack]] = math.inf, []
    for _ in range(2 * resources.workers):
        candidate = [stack for key in stacks for stack in stacks[key]]
        if (seconds := makespan((stack.seconds for stack in candidate), resources.workers)) < 0.97 * best[0]:
            best = seconds, candidate
        most = {key: own[key].workers if shape_of[key].moved else math.inf for key in groups}
        if not (divisible := [key for key in groups if pieces[key] < min(len(groups[key]), most[key])]):
            break
        longest = max(divisible, key=lambda key: stacks[key][-1].seconds)
        pieces[longest] += 1
        stacks[longest] = cut(longest)
    return sorted(best[1], key=lambda stack: -stack.seconds)


def refuse_what_cannot_fit(stacks: Sequence[Stack], resources: Resources, folder: Path) -> None:
    if not stacks:
        return
    largest = max(stacks, key=lambda stack: stack.shape.memory / resources.of(stack.shape).memory)
    allowed = resources.of(largest.shape).memory / (1 if resources.one_machine else resources.workers)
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
