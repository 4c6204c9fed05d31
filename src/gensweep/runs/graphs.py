"""A stack's steps as CUDA graphs. A small model's step is hundreds of kernels, each quicker to run than to launch.

A step is first taken as usual, on a tape, and watched for anything that a replay would leave out. Only if there is
nothing is it captured.
"""

import pickle
import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor, nn

from gensweep.models.base import Model
from gensweep.stack.optimizers import Optimizer, Unstacked
from gensweep.stack.streams import Streams
from gensweep.stack.tape import Tape, per_step, unrepeatable

Losses = dict[str, Tensor]


@contextmanager
def _noting_synchronisation() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
    if any("called a synchronizing" in str(warning.message) for warning in caught):
        unrepeatable("moves numbers between the CPU and the GPU")


def _capture(step: Callable[[], Losses], pool: Any) -> tuple[Any, Losses]:
    """Nothing is computed. Each `replay` of the graph writes to those losses."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool, torch.cuda.current_stream()):
        return graph, step()


def _python_state(model: Model) -> list[Any]:
    """Every object that the model's modules and its own parts, such as its objective, refer to."""

    def leaves(value: Any) -> Iterator[Any]:
        if isinstance(value, Mapping | list | tuple):
            for part in value.values() if isinstance(value, Mapping) else value:
                yield from leaves(part)
        else:
            yield value

    ours = Optimizer, Streams, Trainer, nn.Module
    parts = [part for part in vars(model).values() if hasattr(part, "__dict__") and not isinstance(part, ours)]
    return list(leaves([vars(holder) for holder in (*model.modules(), *parts)]))


@contextmanager
def _noting_side_effects(model: Model) -> Iterator[None]:
    def on_the_cpu() -> bytes:
        versions = [part._version for part in before if isinstance(part, Tensor) and part.device != device]
        return pickle.dumps([versions, torch.get_rng_state().numpy(), np.random.get_state(), random.getstate()])

    before, device = _python_state(model), next(model.parameters()).device
    cpu = on_the_cpu()
    yield
    if list(map(id, before)) != list(map(id, _python_state(model))):
        unrepeatable("changes an attribute")
    if cpu != on_the_cpu():
        unrepeatable("counts or draws random numbers on the CPU")


class _TapedStreams(Streams):
    """Stands in for each block's streams in turn. torch's own generators are seeded once, around the whole step."""

    def __init__(self, model: Model) -> None:
        self.seeds, self.present = model.random.seeds, model.random

    def _next(self, law: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        return per_step(lambda: self.present._next(law, shape))

    @contextmanager
    def as_global(self) -> Iterator[None]:
        yield


class Graphs:
    """Takes the place of a model's `take_step`.

    Args:
        refused: Told why, if the model has to go on without graphs.
    """

    def __init__(self, model: Model, refused: Callable[[str], None]) -> None:
        self.model, self.refused, self.plain_step = model, refused, model.take_step
        self._streams, self._batch = _TapedStreams(model), torch.empty(0)
        self._graphs: list[tuple[Tape, Any, Losses]] = []
        self._obstacle = ""

    @contextmanager
    def _on(self, tape: Tape) -> Iterator[None]:
        self._streams.present, self.model.random = self.model.random, self._streams
        try:
            with tape.playing():
                yield
        finally:
            self.model.random = self._streams.present

    def _step(self) -> Losses:
        return self.plain_step(per_step(lambda: self._batch))

    def __call__(self, batch: Tensor) -> Losses:
        model, self._batch = self.model, batch
        if self._obstacle:
            return self.plain_step(batch)
        self._streams.present, optimizers = model.random, model.stacked_optimizers.values()
        with model.random.as_global():
            # An optimizer that has no norm is new, and will allocate its state, or has been asked to measure one.
            if any(optimizer.norm is None for optimizer in optimizers):
                with self._on(Tape(batch)):
                    return self._step()
            for tape, graph, losses in self._graphs:
                if tape.fits():
                    tape.refill()
                    graph.replay()
                    return {name: loss.clone() for name, loss in losses.items()}
            return self._record(Tape(batch))

    def _record(self, tape: Tape) -> Losses:
        model, optimizers = self.model, self.model.stacked_optimizers.values()
        with self._on(tape), _noting_side_effects(model), _noting_synchronisation():
            losses = self._step()
            if any(isinstance(optimizer, Unstacked) for optimizer in optimizers):
                unrepeatable("has an optimizer with no stacked form")
        if tape.obstacle:
            self._obstacle = tape.obstacle
            self.refused(tape.obstacle)
            return losses
        norms = [optimizer.norm for optimizer in optimizers]
        with self._on(tape):  # The graphs share their memory, so nothing of theirs may be read later.
            self._graphs.append((tape, *_capture(self._step, self._graphs[0][1].pool() if self._graphs else None)))
        for optimizer, norm in zip(optimizers, norms, strict=True):
            optimizer.norm = norm
        return losses
