"""RealNVP's loss and its gradient in one Numba kernel. `models/realnvp/` has the reference.

A coupling layer is too small to repay torch's cost for each operation, and a flow has up to 112 of them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import float32, int64
from torch import Tensor

from gensweep.kernels.jit import entry
from gensweep.kernels.layers import (
    COLUMNS,
    GROUP,
    Floats,
    Widths,
    add_gradient,
    backward_group,
    exp,
    forward_group,
    read,
    tanh,
    tile_floats,
    tiles_from,
)
from gensweep.kernels.mlp import KINDS, as_array, shares_of
from gensweep.kernels.simd import LANES, TILE, load, splat, store, total
from gensweep.stack.mlp import MLP
from gensweep.stack.optimizers import Optimizer

_FLAT, _ROWS, _TABLE = float32[::1], float32[:, ::1], int64[:, ::1]


@entry(float32[:, :, :], _ROWS, _ROWS, _FLAT, _TABLE, _TABLE, _TABLE, int64, float32, _ROWS, _ROWS, _FLAT, _FLAT, int64)
def _kernel(
    x: Floats,
    weights: Floats,
    gradient: Floats,
    losses: Floats,
    starts: Widths,
    widths: Widths,
    orders: Widths,
    kind: int,
    leak: float,
    values: Floats,
    deltas: Floats,
    state: Floats,
    shares: Floats,
    pitch: int,
) -> None:
    """`state` holds a group's z, one tile after another, and is overwritten by dloss/dz on the way back."""
    units, dim = 0, x.shape[1]
    for width in widths[0]:
        units += width
    for member in range(len(weights)):
        own, sums, loss = weights[member], gradient[member], splat(0.0)
        for first in range(0, x.shape[2], COLUMNS):
            tiles = tiles_from(first, x.shape[2])
            read(x[member], first, state, 0, dim * TILE)

            for layer in range(len(widths)):
                bound, given = own[starts[layer, 0]], widths[layer, 0]
                s, t = values[2 * layer], values[2 * layer + 1]
                for tile in range(tiles):
                    for k in range(given):
                        z = load(state, (tile * dim + orders[layer, k]) * TILE, LANES)
                        store(s, tile * pitch + k * TILE, z)
                        store(t, tile * pitch + k * TILE, z)
                for head in range(2):
                    network = own[starts[layer, head + 1] : starts[layer, head + 2]]
                    forward_group(network, widths[layer], kind, leak, values[2 * layer + head], tiles, pitch, units)
                for tile in range(tiles):
                    for k in range(given, dim):
                        cell, out = (tile * dim + orders[layer, k]) * TILE, tile * pitch + (units - dim + k) * TILE
                        squashed = tanh(load(s, out, LANES))
                        scaled = load(state, cell, LANES) * exp(bound * squashed)
                        store(state, cell, scaled + load(t, out, LANES))
                        loss += -bound * squashed * load(shares, first + tile * TILE, LANES)
                        store(s, out, squashed)  # The way back needs these two, and not the networks' outputs.
                        store(t, out, scaled)

            for tile in range(tiles):
                for row in range(dim):
                    z = load(state, (tile * dim + row) * TILE, LANES)
                    dz = z * load(shares, first + tile * TILE, LANES)
                    loss += 0.5 * z * dz
                    store(state, (tile * dim + row) * TILE, dz)

            for layer in range(len(widths) - 1, -1, -1):
                bound, given, dbound = own[starts[layer, 0]], widths[layer, 0], splat(0.0)
                s, t, ds, dt = values[2 * layer], values[2 * layer + 1], deltas[0], deltas[1]
                for tile in range(tiles):
                    for k in range(given, dim):
                        cell, out = (tile * dim + orders[layer, k]) * TILE, tile * pitch + (units - dim + k) * TILE
                        dz, squashed = load(state, cell, LANES), load(s, out, LANES)
                        dlog_scale = dz * load(t, out, LANES) - load(shares, first + tile * TILE, LANES)
                        dbound += dlog_scale * squashed
                        store(ds, out, dlog_scale * bound * (1.0 - squashed * squashed))
                        store(dt, out, dz)
                        store(state, cell, dz * exp(bound * squashed))
                sums[starts[layer, 0]] += total(dbound)
                for head in range(2):
                    low, high, kept = starts[layer, head + 1], starts[layer, head + 2], values[2 * layer + head]
                    backward_group(
                        own[low:high], widths[layer], kind, leak, kept, deltas[head], tiles, pitch, units, layer > 0
                    )
                    add_gradient(sums[low:high], widths[layer], kept, deltas[head], tiles, pitch)
                for tile in range(tiles):
                    for k in range(given if layer else 0):
                        cell, at = (tile * dim + orders[layer, k]) * TILE, tile * pitch + k * TILE
                        store(state, cell, load(state, cell, LANES) + load(ds, at, LANES) + load(dt, at, LANES))
        losses[member] = total(loss) + dim * math.log(2 * math.pi) / 2


class AffineGradient:
    """Called with a batch (members, dim, n), it returns each member's mean -log p(x) and the gradient of that.

    Args:
        weights: An optimizer's buffer, of which the layers' parameters are views.
        layers: Each layer's bound on the log-scale, and its networks s and t.
        orders: For each layer, the data's columns that it is given, and then those that it changes.
    """

    def __init__(self, weights: Tensor, layers: Sequence[tuple[Tensor, MLP]], orders: Tensor) -> None:
        starts = [
            [bound.storage_offset(), *(mlp.weights.storage_offset() + k * sum(mlp.sizes) for k in range(3))]
            for bound, mlp in layers
        ]
        widths, (kind, leak) = [mlp.widths for _, mlp in layers], KINDS[layers[0][1].activation]
        self.weights, self.dim, self.pitch = weights, orders.shape[1], tile_floats(sum(widths[0]), kind)
        self.flow = np.array(starts), np.array(widths), orders.numpy(), kind, np.float32(leak)
        room = (2 * len(layers), GROUP * self.pitch), (2, GROUP * self.pitch), (self.dim * COLUMNS,)
        self.scratch = [weights.new_zeros(shape).numpy() for shape in room]

    def __call__(self, optimizer: Optimizer, x: Tensor) -> tuple[Tensor, Tensor]:
        members, dim, n = x.shape
        if (members, dim) != (self.weights.shape[0], self.dim):  # The kernel checks no bounds.
            raise ValueError(f"Expected a batch of shape ({len(self.weights)}, {self.dim}, n), not {tuple(x.shape)}.")
        losses, gradient = x.new_empty(members), torch.zeros_like(self.weights)
        arrays = as_array(x), self.weights.numpy(), gradient.numpy(), losses.numpy()
        _kernel(*arrays, *self.flow, *self.scratch, shares_of(n), self.pitch)
        optimizer.unreached.clear()
        return losses, gradient


def gradients(model: Any) -> dict[str, Any]:
    """For a RealNVP's `gradients`, once it has its optimizer."""
    layers = [(layer.bound, layer.s_and_t) for layer in model.sampler.layers]
    return {"loss": AffineGradient(model.stacked_optimizers["train"].weights, layers, model.sampler.columns())}
