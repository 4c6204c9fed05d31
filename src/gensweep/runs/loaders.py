"""Lightning's data loaders. Each starts from the step, and on the device, that the model has when it is read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from gensweep.data.batches import Rows, batches, leading_rows
from gensweep.models.base import MOST_ROWS_AT_ONCE, Block, Model
from gensweep.runs.plan import Stack
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run

VALIDATION_ROWS = 2048
"""The most that a loss on validation rows is taken over."""


def rows_of(
    runs: Sequence[Run], datasets: Mapping[str, PreparedData], split: str, like: Tensor
) -> list[tuple[Rows, int]]:
    def of(prepared: PreparedData) -> Rows:
        dataset, classes = prepared.dataset, runs[0].classes
        context = getattr(dataset.labels, split)[:, None] == np.arange(classes) if classes else None
        return Rows(getattr(dataset, split), prepared.units(runs[0].scaling).scaling, like.detach(), context)

    rows = {data: of(datasets[data]) for data in {run.data for run in runs}}
    return [(rows[run.data], run.seed) for run in runs]


class Blocks:
    """The whole run as one epoch, with a block of steps as each batch."""

    epochs = 1

    def __init__(self, model: Model, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        self.model, self.runs, self.length, self.datasets = model, stack.runs, stack.shape.block, datasets
        self.steps = self.runs[0].steps

    @cached_property
    def _members(self) -> list[tuple[Rows, int]]:
        return rows_of(self.runs, self.datasets, "train", next(self.model.parameters()))

    def _blocks(self, end: int) -> Iterator[Block]:
        size, start = self.runs[0].batch_size, self.runs[0].start
        for first in range(self.model.steps_done, min(end, self.steps), self.length):
            if size is None:
                yield Block(0, [leading_rows(self._members, min(MOST_ROWS_AT_ONCE, len(self._members[0][0])))])
            else:
                number = first // self.length + (start.steps if start else 0)  # Not the earlier run's batches again.
                yield Block(number, batches(self._members, size, number, min(self.length, self.steps - first)))

    def __len__(self) -> int:  # Without a length, Lightning would read ahead, before a checkpoint is restored.
        return math.ceil(self.steps / self.length)

    def __iter__(self) -> Iterator[Any]:
        yield from self._blocks(self.steps)


class Epochs(Blocks):
    """A step as each batch, for code that is not ours. An epoch draws as many rows as there are, in whole blocks."""

    def __init__(self, model: Model, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        super().__init__(model, stack, datasets)
        if model.lightning_module is not model:  # Its blocks are single steps, too short to open streams for.
            self.length = len(self)

    def __len__(self) -> int:
        steps = len(self.datasets[self.runs[0].data].dataset.train) / (self.runs[0].batch_size or math.inf)
        return min(self.steps, max(1, math.ceil(steps / self.length)) * self.length)

    @property
    def epochs(self) -> int:  # type: ignore[override]
        return math.ceil(self.steps / len(self))

    def __iter__(self) -> Iterator[Any]:
        for block in self._blocks(self.model.steps_done + len(self)):
            yield from self.model.one_by_one(block)


class Validation:
    """For an ordinary module's `validation_step`."""

    def __init__(self, model: Any, stack: Stack, datasets: Mapping[str, PreparedData]) -> None:
        self.model, self.run, self.datasets = model, stack.runs[0], datasets
        self.rows = min(VALIDATION_ROWS, len(datasets[self.run.data].dataset.validation))

    @cached_property
    def _rows(self) -> Tensor:
        members = rows_of([self.run], self.datasets, "validation", next(self.model.parameters()))
        return leading_rows(members, self.rows)

    def __len__(self) -> int:
        return math.ceil(self.rows / (self.run.batch_size or self.rows))

    def __iter__(self) -> Iterator[Any]:
        yield from map(self.model.as_batch, self._rows.clone().split(self.run.batch_size or self.rows, dim=-1))
