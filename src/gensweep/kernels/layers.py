"""A stack of MLPs, forward and backward, in Numba. `stack/mlp.py` has the reference that these kernels must match.

One network at a time works through the batch a group of columns at a time, so its activations stay in cache. A group
is a run of tiles, `pitch` floats apart, and a tile holds one vector for each unit of the network, inputs first. The
last axis of every array must be contiguous.
"""

from typing import Any

import numpy as np
from numba import boolean, float32, int64
from numpy.typing import NDArray

from gensweep.kernels.jit import entry, part, routine
from gensweep.kernels.simd import LANES, REGISTERS, TILE, add_totals, if_above, into_exponent, load, peek, splat, store

Floats = NDArray[np.float32]
Widths = NDArray[np.int64]
Vec = Any  # A `simd.Vector`, which exists only inside Numba.

RECTIFIER, TANH, SILU, LINEAR = range(4)
COLUMNS = 256
"""Columns in a group. Their weight gradients are summed in registers before they go to memory."""
GROUP = COLUMNS // TILE
INPUTS_IN_CACHE = 32
"""Units whose values over a group fit in the first-level cache."""

_3D, _4D, _FLAT, _WIDTHS = float32[:, :, :], float32[:, :, :, :], float32[::1], int64[::1]


@part
def exp(z: Vec) -> Vec:
    """2^t as a power of two times a polynomial on [-1/2, 1/2]. It saturates beyond e^±83."""
    t = z * 1.4426950408889634
    t = if_above(-120.0, t, -120.0, if_above(t, 120.0, 120.0, t))
    magic = 1.5 * 2**23 + 127  # Adding it rounds t, and leaves the biased exponent in the lowest bits.
    rounded = t + magic
    f = t - (rounded - magic)
    power = 1.0 + f * (0.69314718 + f * (0.24022210 + f * (0.05550357 + f * (0.00967077 + f * 0.00133909))))
    return power * into_exponent(rounded)


@part
def tanh(z: Vec) -> Vec:
    return 2.0 / (1.0 + exp(z * -2.0)) - 1.0


@part
def _four_sums(weights: Floats, start: int, across: int, along: int, rows: Floats, at: int, count: int) -> Vec:
    """Four weighted sums of the same `count` vectors."""
    row = load(rows, at, LANES)
    a, b = peek(weights, start) * row, peek(weights, start + across) * row
    c, d = peek(weights, start + 2 * across) * row, peek(weights, start + 3 * across) * row
    for k in range(1, count):
        row = load(rows, at + k * TILE, LANES)
        w = start + k * along
        a += peek(weights, w) * row
        b += peek(weights, w + across) * row
        c += peek(weights, w + 2 * across) * row
        d += peek(weights, w + 3 * across) * row
    return a, b, c, d


@part
def _one_sum(weights: Floats, start: int, along: int, rows: Floats, at: int, count: int) -> Vec:
    a = peek(weights, start) * load(rows, at, LANES)
    for k in range(1, count):
        a += peek(weights, start + k * along) * load(rows, at + k * TILE, LANES)
    return a


@part
def _in_fours(units: int) -> int:
    """How many of a layer's units to compute four at a time. To do some twice is quicker than to do two alone."""
    return 0 if units < 4 else units - 1 if units % 4 == 1 else units


@part
def _activate(z: Vec, kind: int, leak: float, values: Floats, at: int, slopes: int) -> None:
    """Store a unit's value. SiLU's slope cannot be told from its value, so it is stored `slopes` floats on."""
    if kind == RECTIFIER:
        z = if_above(z, z * leak, z, z * leak)
    elif kind == TANH:
        z = tanh(z)
    elif kind == SILU:
        gate = 1.0 / (1.0 + exp(z * -1.0))
        z = z * gate
        store(values, at + slopes, gate + z * (1.0 - gate))
    store(values, at, z)


@part
def _times_slope(delta: Vec, kind: int, leak: float, values: Floats, at: int, slopes: int) -> Vec:
    if kind == LINEAR:
        return delta
    if kind == SILU:
        return delta * load(values, at + slopes, LANES)
    value = load(values, at, LANES)
    if kind == TANH:
        return delta * (1.0 - value * value)
    return if_above(value, 0.0, delta, delta * leak)


@part
def tiles_from(column: int, batch: int) -> int:
    return min(GROUP, (batch - column + TILE - 1) // TILE)


@routine
def read(matrix: Floats, first: int, group: Floats, at: int, pitch: int) -> None:
    """Copy a group's columns in, with zeros past the end of the batch."""
    whole, rest = divmod(min(COLUMNS, matrix.shape[1] - first), TILE)
    for row in range(matrix.shape[0]):
        source, here = matrix[row], at + row * TILE
        for tile in range(whole):
            store(group, here + tile * pitch, load(source, first + tile * TILE, LANES))
        if rest:
            store(group, here + whole * pitch, splat(0.0))
            for k in range(rest):
                group[here + whole * pitch + k] = source[first + whole * TILE + k]


@routine
def write(matrix: Floats, first: int, group: Floats, at: int, pitch: int, add: bool) -> None:
    whole, rest = divmod(min(COLUMNS, matrix.shape[1] - first), TILE)
    for row in range(matrix.shape[0]):
        target, here = matrix[row], at + row * TILE
        for tile in range(whole):
            value, column = load(group, here + tile * pitch, LANES), first + tile * TILE
            store(target, column, value + load(target, column, LANES) if add else value)
        for k in range(rest):
            column = first + whole * TILE + k
            target[column] = group[here + whole * pitch + k] + (target[column] if add else 0)


@part
def _forward_layer(
    weights: Floats, n_in: int, n_out: int, kind: int, leak: float, values: Floats, tiles: range, slopes: int
) -> None:
    bias, fours = n_in * n_out, _in_fours(n_out)
    for at in tiles if fours else range(0):
        for block in range(0, fours, 4):
            o = min(block, fours - 4)
            a, b, c, d = _four_sums(weights, o * n_in, n_in, 1, values, at, n_in)
            unit = at + (n_in + o) * TILE
            _activate(a + peek(weights, bias + o), kind, leak, values, unit, slopes)
            _activate(b + peek(weights, bias + o + 1), kind, leak, values, unit + TILE, slopes)
            _activate(c + peek(weights, bias + o + 2), kind, leak, values, unit + 2 * TILE, slopes)
            _activate(d + peek(weights, bias + o + 3), kind, leak, values, unit + 3 * TILE, slopes)
    for o in range(fours, n_out):
        for at in tiles:
            a = _one_sum(weights, o * n_in, 1, values, at, n_in) + peek(weights, bias + o)
            _activate(a, kind, leak, values, at + (n_in + o) * TILE, slopes)


@routine
def forward_group(
    weights: Floats, widths: Widths, kind: int, leak: float, values: Floats, tiles: int, pitch: int, units: int
) -> None:
    """Compute every unit's value from the inputs'."""
    start = at = 0
    for layer in range(len(widths) - 1):
        n_in, n_out = widths[layer], widths[layer + 1]
        activation, places = kind if layer < len(widths) - 2 else LINEAR, range(at, tiles * pitch, pitch)
        if activation == RECTIFIER:  # The commonest case gets a copy of the loops without the branches.
            _forward_layer(weights[start:], n_in, n_out, RECTIFIER, leak, values, places, 0)
        else:
            _forward_layer(weights[start:], n_in, n_out, activation, leak, values, places, units * TILE)
        start, at = start + (n_in + 1) * n_out, at + n_in * TILE


@part
def _backward_layer(
    weights: Floats,
    n_in: int,
    n_out: int,
    kind: int,
    leak: float,
    values: Floats,
    deltas: Floats,
    tiles: range,
    slopes: int,
) -> None:
    fours = _in_fours(n_in)
    for at in tiles if fours else range(0):
        for block in range(0, fours, 4):
            i = min(block, fours - 4)
            a, b, c, d = _four_sums(weights, i, 1, n_in, deltas, at + n_in * TILE, n_out)
            unit = at + i * TILE
            store(deltas, unit, _times_slope(a, kind, leak, values, unit, slopes))
            store(deltas, unit + TILE, _times_slope(b, kind, leak, values, unit + TILE, slopes))
            store(deltas, unit + 2 * TILE, _times_slope(c, kind, leak, values, unit + 2 * TILE, slopes))
            store(deltas, unit + 3 * TILE, _times_slope(d, kind, leak, values, unit + 3 * TILE, slopes))
    for i in range(fours, n_in):
        for at in tiles:
            a = _one_sum(weights, i, n_in, deltas, at + n_in * TILE, n_out)
            store(deltas, at + i * TILE, _times_slope(a, kind, leak, values, at + i * TILE, slopes))


@routine
def backward_group(
    weights: Floats,
    widths: Widths,
    kind: int,
    leak: float,
    values: Floats,
    deltas: Floats,
    tiles: int,
    pitch: int,
    units: int,
    to_inputs: bool,
) -> None:
    """Carry the outputs' deltas back to every unit."""
    start, at = len(weights), (units - widths[-1]) * TILE
    for layer in range(len(widths) - 2, -1 if to_inputs else 0, -1):
        n_in, n_out = widths[layer], widths[layer + 1]
        start, at = start - (n_in + 1) * n_out, at - n_in * TILE
        activation, places = kind if layer else LINEAR, range(at, tiles * pitch, pitch)
        if activation == RECTIFIER:
            _backward_layer(weights[start:], n_in, n_out, RECTIFIER, leak, values, deltas, places, 0)
        else:
            _backward_layer(weights[start:], n_in, n_out, activation, leak, values, deltas, places, units * TILE)


@routine
def add_gradient(gradient: Floats, widths: Widths, values: Floats, deltas: Floats, tiles: int, pitch: int) -> None:
    """Add delta × value, summed over a group, in blocks of 6 outputs × REGISTERS inputs.

    A block may reach up to three units past its layer. Those sums are dropped, and the tile is padded for them.
    """
    start = at = 0
    for layer in range(len(widths) - 1):
        n_in, n_out = widths[layer], widths[layer + 1]
        bias, out = start + n_in * n_out, at + n_in * TILE
        for o in range(0, n_out, REGISTERS):
            a = splat(0.0)
            for tile in range(tiles):
                b = load(deltas, tile * pitch + out + o * TILE, TILE)
                for lane in range(LANES, TILE, LANES):
                    b += load(deltas, tile * pitch + out + o * TILE + lane, TILE)
                a += b
            add_totals(gradient, bias + o, a, n_out - o)
        sixes = n_out if n_out % 6 >= 3 else n_out - n_out % 6
        for first in range(0, n_in, INPUTS_IN_CACHE):
            inputs = range(first, min(n_in, first + INPUTS_IN_CACHE), REGISTERS)
            for o in range(0, sixes, 6):
                for i in inputs:
                    a = b = c = d = e = f = splat(0.0)
                    for tile in range(tiles):
                        for lane in range(0, TILE, LANES):
                            value = load(values, tile * pitch + at + i * TILE + lane, TILE)
                            delta = tile * pitch + out + o * TILE + lane
                            a += load(deltas, delta, 0) * value
                            b += load(deltas, delta + TILE, 0) * value
                            c += load(deltas, delta + 2 * TILE, 0) * value
                            d += load(deltas, delta + 3 * TILE, 0) * value
                            e += load(deltas, delta + 4 * TILE, 0) * value
                            f += load(deltas, delta + 5 * TILE, 0) * value
                    cell = start + o * n_in + i
                    add_totals(gradient, cell, a, n_in - i)
                    add_totals(gradient, cell + n_in, b, n_in - i)
                    add_totals(gradient, cell + 2 * n_in, c, n_in - i)
                    if o + 3 < n_out:
                        add_totals(gradient, cell + 3 * n_in, d, n_in - i)
                    if o + 4 < n_out:
                        add_totals(gradient, cell + 4 * n_in, e, n_in - i)
                    if o + 5 < n_out:
                        add_totals(gradient, cell + 5 * n_in, f, n_in - i)
            for o in range(sixes, n_out):
                for i in inputs:
                    a = b = splat(0.0)
                    for tile in range(tiles):
                        for lane in range(0, TILE, 2 * LANES):
                            here, delta = tile * pitch + at + i * TILE + lane, tile * pitch + out + o * TILE + lane
                            a += load(deltas, delta, 0) * load(values, here, TILE)
                            b += load(deltas, delta + LANES, 0) * load(values, here + LANES, TILE)
                    add_totals(gradient, start + o * n_in + i, a + b, n_in - i)
        start, at = bias + n_out, out


def tile_floats(units: int, kind: int) -> int:
    """The room that a tile needs: values, SiLU's slopes, and the padding that `add_gradient` reads.

    It is an odd number of vectors, so that a group's tiles do not compete for the same places in the cache.
    """
    return ((units * (2 if kind == SILU else 1) + 3) | 1) * TILE


@entry(_3D, _3D, _4D, _WIDTHS, int64, float32, _FLAT, int64, boolean)
def forward(
    x: Floats,
    weights: Floats,
    y: Floats,
    widths: Widths,
    kind: int,
    leak: float,
    values: Floats,
    pitch: int,
    keep: bool,
) -> None:
    """Fill y (members, heads, outputs, batch) from x (members, inputs, batch) and weights (members, heads, P).

    With `keep`, `values` receives every group in turn. Otherwise it is room for one.
    """
    units = at = 0
    for width in widths:
        units += width
    for member in range(weights.shape[0]):
        for head in range(weights.shape[1]):
            for first in range(0, x.shape[2], COLUMNS):
                tiles, group = tiles_from(first, x.shape[2]), values[at:]
                read(x[member], first, group, 0, pitch)
                forward_group(weights[member, head], widths, kind, leak, group, tiles, pitch, units)
                write(y[member, head], first, group, (units - widths[-1]) * TILE, pitch, False)
                at += tiles * pitch * keep


@entry(_3D, _3D, _4D, _3D, _3D, _WIDTHS, int64, float32, _FLAT, _FLAT, int64, boolean)
def backward(
    x: Floats,
    weights: Floats,
    dy: Floats,
    dx: Floats,
    gradient: Floats,
    widths: Widths,
    kind: int,
    leak: float,
    values: Floats,
    deltas: Floats,
    pitch: int,
    kept: bool,
) -> None:
    """Fill `dx` and add to `gradient`; an empty one is skipped. Values that were not kept are computed again."""
    units = at = 0
    for width in widths:
        units += width
    for member in range(weights.shape[0]):
        for head in range(weights.shape[1]):
            for first in range(0, x.shape[2], COLUMNS):
                tiles, group, own = tiles_from(first, x.shape[2]), values[at:], weights[member, head]
                if not kept:
                    read(x[member], first, group, 0, pitch)
                    forward_group(own, widths, kind, leak, group, tiles, pitch, units)
                read(dy[member, head], first, deltas, (units - widths[-1]) * TILE, pitch)
                backward_group(own, widths, kind, leak, group, deltas, tiles, pitch, units, dx.size > 0)
                if dx.size:
                    write(dx[member], first, deltas, 0, pitch, head > 0)
                if gradient.size:
                    add_gradient(gradient[member, head], widths, group, deltas, tiles, pitch)
                at += tiles * pitch * kept
