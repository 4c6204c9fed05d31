"""A discriminator's scores, loss and gradients in one Numba kernel. `models/objectives.py` has the reference."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from numba import float32, int64
from torch import Tensor

from gensweep.kernels.jit import entry, part
from gensweep.kernels.layers import (
    COLUMNS,
    Floats,
    Vec,
    Widths,
    add_gradient,
    backward_group,
    exp,
    forward_group,
    read,
    tiles_from,
    write,
)
from gensweep.kernels.mlp import UNWANTED, as_array, plan_for, shares_of
from gensweep.kernels.simd import LANES, TILE, if_above, load, splat, store, total
from gensweep.stack.mlp import MLP
from gensweep.stack.optimizers import Optimizer

GAMES = LOGISTIC, WASSERSTEIN, LEAST_SQUARES, HINGE = range(4)
_3D, _FLAT = float32[:, :, :], float32[::1]


@part
def _loss_and_slope(score: Vec, game: int, sign: float) -> Vec:
    """`sign` is -1 for rows that should pass as real, and 1 for the others."""
    if game == WASSERSTEIN:
        return score * sign, splat(sign)
    if game == LEAST_SQUARES:
        miss = score - (1 - sign) / 2
        return 0.5 * miss * miss, miss
    x = score * sign
    if game == HINGE:
        return if_above(x, -1.0, x + 1.0, 0.0), if_above(x, -1.0, sign, 0.0)
    small = exp(if_above(x, 0.0, x * -1.0, x))
    u = small / (2.0 + small)  # log(1 + small) = 2 atanh u
    v = u * u
    log1p = u * (2.0 + v * (2 / 3 + v * (2 / 5 + v * (2 / 7 + v * (2 / 9 + v * (2 / 11))))))
    return if_above(x, 0.0, x, 0.0) + log1p, if_above(x, 0.0, 1.0, small) / (1.0 + small) * sign


@entry(_3D, _3D, _3D, _3D, _FLAT, int64, float32, int64[::1], int64, float32, _FLAT, _FLAT, _FLAT, int64)
def _kernel(
    x: Floats,
    weights: Floats,
    dx: Floats,
    gradient: Floats,
    losses: Floats,
    game: int,
    sign: float,
    widths: Widths,
    kind: int,
    leak: float,
    values: Floats,
    deltas: Floats,
    shares: Floats,
    pitch: int,
) -> None:
    """Add to `losses` and `gradient`, and fill `dx`. An empty array is skipped."""
    units = 0
    for width in widths:
        units += width
    for member in range(len(weights)):
        own, sums = weights[member, 0], splat(0.0)
        for first in range(0, x.shape[2], COLUMNS):
            tiles = tiles_from(first, x.shape[2])
            read(x[member], first, values, 0, pitch)
            forward_group(own, widths, kind, leak, values, tiles, pitch, units)
            for tile in range(tiles):
                out, share = tile * pitch + (units - 1) * TILE, load(shares, first + tile * TILE, LANES)
                loss, slope = _loss_and_slope(load(values, out, LANES), game, sign)
                sums += loss * share
                store(deltas, out, slope * share)
            backward_group(own, widths, kind, leak, values, deltas, tiles, pitch, units, dx.size > 0)
            if dx.size:
                write(dx[member], first, deltas, 0, pitch, False)
            if gradient.size:
                add_gradient(gradient[member, 0], widths, values, deltas, tiles, pitch)
        losses[member] += total(sums)


class Critic:
    """Each member's mean losses in one of the games, with their gradients. Rows are (members, dim, batch)."""

    def __init__(self, network: MLP, game: int, generator_penalty: Callable[[], Tensor | float]) -> None:
        self.generator_penalty = generator_penalty
        self.network, self.game, self.weights = network, game, as_array(network.weights)

    def _add(self, game: int, x: Tensor, sign: int, dx: Floats, gradient: Floats, losses: Tensor) -> None:
        plan = plan_for(x, len(self.weights), self.network.widths, self.network.activation)
        arrays = as_array(x), self.weights, dx, gradient, losses.numpy()
        scratch = plan.values, plan.deltas, shares_of(x.shape[2])
        _kernel(*arrays, game, np.float32(sign), *plan.network, *scratch, plan.pitch)

    def discriminator_loss(self, optimizer: Optimizer, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        losses, gradient = real.new_zeros(real.shape[0]), torch.zeros_like(optimizer.weights)
        for rows, sign in ((real, -1), (fake, 1)):
            self._add(self.game, rows, sign, UNWANTED, gradient.numpy()[:, None], losses)
        optimizer.unreached.clear()
        return losses, gradient

    def generator_loss(self, optimizer: Optimizer, real: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
        losses, dx = fake.new_zeros(fake.shape[0]), torch.empty_like(fake, memory_format=torch.contiguous_format)
        self._add(WASSERSTEIN if self.game == HINGE else self.game, fake, -1, dx.numpy(), UNWANTED, losses)
        penalty = self.generator_penalty()
        if not isinstance(penalty, Tensor):
            return losses + penalty if penalty else losses, optimizer.gradient(fake, dx)
        return losses + penalty, optimizer.gradient([fake, penalty], [dx, torch.ones_like(penalty)])


def gradients(model: Any, game: int, losses: Collection[str]) -> dict[str, Any]:
    """For a GAN's `gradients`, once it has its optimizers."""
    critic = Critic(model.discriminator.network.mlp, game, model.generator_penalty)
    return {name: getattr(critic, name) for name in losses}
