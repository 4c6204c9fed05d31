"""The Numba kernels as one autograd operation, for float32 on the CPU."""

import threading
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gensweep.kernels import layers
from gensweep.kernels.simd import TILE
from gensweep.stack.mlp import LEAK, MLP

KINDS = {
    "relu": (layers.RECTIFIER, 0.0),
    "leaky_relu": (layers.RECTIFIER, LEAK),
    "tanh": (layers.TANH, 0.0),
    "silu": (layers.SILU, 0.0),
}
CACHED_FLOATS = 2**22
"""Activations that a core can expect to find in cache when the backward pass comes."""

UNWANTED = np.empty((0, 0, 0), np.float32)


class _Plan:
    """What the kernels need to know of an architecture, and one thread's scratch space."""

    def __init__(self, widths: tuple[int, ...], activation: str, thread: int) -> None:
        kind, leak = KINDS[activation]
        self.network = np.array(widths, np.int64), kind, np.float32(leak)
        self.outputs = widths[-1]
        self.pitch = layers.tile_floats(sum(widths), kind)
        self.weights_per_unit = sum(a * b for a, b in pairwise(widths)) / sum(widths)
        # Torch aligns its memory to cache lines, and NumPy does not.
        self.values, self.deltas = torch.zeros(2, layers.GROUP * self.pitch, dtype=torch.float32).numpy()


_plan = cache(_Plan)


def plan_for(x: Tensor, members: int, widths: tuple[int, ...], activation: str) -> _Plan:
    if x.shape[:2] != (members, widths[0]):  # The kernels check no bounds.
        raise ValueError(f"Expected an input of shape ({members}, {widths[0]}, batch), not {tuple(x.shape)}.")
    return _plan(widths, activation, threading.get_ident())


@cache
def shares_of(batch: int) -> np.ndarray:
    """Each column's share of a mean over the batch. Those that fill the last tile have none."""
    return np.pad(np.full(batch, 1 / batch, np.float32), (0, TILE))


def as_array(tensor: Tensor) -> np.ndarray:
    return (tensor if tensor.stride(-1) == 1 else tensor.contiguous()).numpy(force=True)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, mlp: MLP, learning: bool) -> Tensor:
        plan = plan_for(x, weights.shape[0], mlp.widths, mlp.activation)
        (members, heads, _), batch = weights.shape, x.shape[-1]
        y = x.new_empty(members, heads, plan.outputs, batch)
        floats = members * heads * -(-batch // TILE) * plan.pitch
        # Narrow layers are computed again sooner than they are read back from main memory.
        keep = learning and (floats <= CACHED_FLOATS or plan.weights_per_unit >= 32)
        values = x.new_empty(floats).numpy() if keep else plan.values
        layers.forward(as_array(x), as_array(weights), y.numpy(), *plan.network, values, plan.pitch, keep)
        ctx.save_for_backward(x, weights)
        ctx.state = mlp, plan, values, keep
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weights = ctx.saved_tensors
        mlp, plan, values, kept = ctx.state
        if torch.is_grad_enabled():  # A second derivative will be taken, as for a gradient penalty, and we have none.
            wanted: Any = [t for t, needed in zip((x, weights), ctx.needs_input_grad, strict=False) if needed]
            found = iter(torch.autograd.grad(type(mlp).forward(mlp, x), wanted, dy, create_graph=True))
            return tuple(next(found) if needed else None for needed in ctx.needs_input_grad)
        dx = x.new_empty(x.shape) if ctx.needs_input_grad[0] else None
        gradient = weights.new_zeros(weights.shape) if ctx.needs_input_grad[1] else None
        wanted = (UNWANTED if tensor is None else tensor.numpy() for tensor in (dx, gradient))
        layers.backward(
            as_array(x), as_array(weights), as_array(dy), *wanted, *plan.network, values, plan.deltas, plan.pitch, kept
        )
        return dx, gradient, None, None


def forward(mlp: MLP, x: Tensor, dropout: Callable[[Tensor], Tensor] | None = None) -> Tensor:
    """Stands in for `MLP.forward`."""
    return type(mlp).forward(mlp, x, dropout) if dropout else _Fused.apply(x, mlp.weights, mlp, torch.is_grad_enabled())
