"""A stack of MLPs, forward and backward, in Numba. `mlp.py` has the reference that these kernels must match.

One network at a time works through the batch a tile of columns at a time, so its activations stay in cache. A tile
holds one vector for each unit of the network, inputs first. The last axis of every array must be contiguous.
"""

from typing import Any

import numpy as np
from numba import boolean, float32, int64, njit, types
from numpy.typing import NDArray

from gensweep.stack.simd import LANES, REGISTERS, TILE, add_totals, if_above, into_exponent, load, peek, splat, store

Floats = NDArray[np.float32]
Widths = NDArray[np.int64]
Vec = Any  # A `simd.Vector`, which exists only inside Numba.

RECTIFIER, TANH, SILU, LINEAR = range(4)
GROUP = -(-256 // TILE)
"""Tiles whose weight gradients are summed in registers before they go to memory."""

_part = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)


def _entry(*arguments: types.Type) -> Any:
    """Compile for any strides, so that a stack of one needs no second version."""
    return njit(types.void(*arguments), cache=True, nogil=True, error_model="numpy", _nrt=False)


_3D, _4D, _FLAT, _WIDTHS = float32[:, :, :], float32[:, :, :, :], float32[::1], int64[::1]


@_part
def _sigmoid(z: Vec) -> Vec:
    """1 / (1 + 2^t), with 2^t as a power of two times a polynomial on [-1/2, 1/2]."""
    t = z * -1.4426950408889634
    t = if_above(-60.0, t, -60.0, if_above(t, 60.0, 60.0, t))
    magic = 1.5 * 2**23 + 127  # Adding it rounds t, and leaves the biased exponent in the lowest bits.
    rounded = t + magic
    f = t - (rounded - magic)
    power = 1.0 + f * (0.69314718 + f * (0.24022210 + f * (0.05550357 + f * (0.00967077 + f * 0.00133909))))
    return 1.0 / (1.0 + power * into_exponent(rounded))


@_part
def _four_sums(weights: Floats, start: int, across: int, along: int, rows: Floats, at: int, count: int) -> Vec:
    """Four weighted sums of the same `count` vectors."""
    a = b = c = d = splat(0.0)
    for k in range(count):
        row = load(rows, at + k * TILE, LANES)
        w = start + k * along
        a += peek(weights, w) * row
        b += peek(weights, w + across) * row
        c += peek(weights, w + 2 * across) * row
        d += peek(weights, w + 3 * across) * row
    return a, b, c, d


@_part
def _one_sum(weights: Floats, start: int, along: int, rows: Floats, at: int, count: int) -> Vec:
    a = splat(0.0)
    for k in range(count):
        a += peek(weights, start + k * along) * load(rows, at + k * TILE, LANES)
    return a


@_part
def _activate(z: Vec, kind: int, leak: float, values: Floats, at: int, slopes: int) -> None:
    """Store a unit's value. SiLU's slope cannot be told from its value, so it is stored `slopes` floats on."""
    if kind == RECTIFIER:
        z = if_above(z, 0.0, z, z * leak)
    elif kind == TANH:
        z = 2.0 * _sigmoid(2.0 * z) - 1.0
    elif kind == SILU:
        gate = _sigmoid(z)
        z = z * gate
        store(values, at + slopes, gate + z * (1.0 - gate))
    store(values, at, z)


@_part
def _times_slope(delta: Vec, kind: int, leak: float, values: Floats, at: int, slopes: int) -> Vec:
    if kind == LINEAR:
        return delta
    if kind == SILU:
        return delta * load(values, at + slopes, LANES)
    value = load(values, at, LANES)
    if kind == TANH:
        return delta * (1.0 - value * value)
    return if_above(value, 0.0, delta, delta * leak)


@_part
def _read(matrix: Floats, column: int, tile: Floats, at: int) -> None:
    """Copy a tile's columns in, with zeros past the end of the batch."""
    columns = matrix.shape[1] - column
    for row in range(matrix.shape[0]):
        if columns >= TILE:
            store(tile, at + row * TILE, load(matrix[row], column, LANES))
        else:
            store(tile, at + row * TILE, splat(0.0))
            for k in range(columns):
                tile[at + row * TILE + k] = matrix[row, column + k]


@_part
def _write(matrix: Floats, column: int, tile: Floats, at: int, add: bool) -> None:
    columns = matrix.shape[1] - column
    for row in range(matrix.shape[0]):
        if columns >= TILE:
            value = load(tile, at + row * TILE, LANES)
            store(matrix[row], column, value + load(matrix[row], column, LANES) if add else value)
        else:
            for k in range(columns):
                matrix[row, column + k] = tile[at + row * TILE + k] + (matrix[row, column + k] if add else 0)


@njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
def _forward_tile(weights: Floats, widths: Widths, kind: int, leak: float, values: Floats, at: int, units: int) -> None:
    start, slopes = 0, units * TILE
    for layer in range(len(widths) - 1):
        n_in, n_out = widths[layer], widths[layer + 1]
        activation = kind if layer < len(widths) - 2 else LINEAR
        bias, out = start + n_in * n_out, at + n_in * TILE
        for o in range(0, n_out - 3, 4):
            a, b, c, d = _four_sums(weights, start + o * n_in, n_in, 1, values, at, n_in)
            _activate(a + peek(weights, bias + o), activation, leak, values, out + o * TILE, slopes)
            _activate(b + peek(weights, bias + o + 1), activation, leak, values, out + (o + 1) * TILE, slopes)
            _activate(c + peek(weights, bias + o + 2), activation, leak, values, out + (o + 2) * TILE, slopes)
            _activate(d + peek(weights, bias + o + 3), activation, leak, values, out + (o + 3) * TILE, slopes)
        for o in range(n_out - n_out % 4, n_out):
            a = _one_sum(weights, start + o * n_in, 1, values, at, n_in)
            _activate(a + peek(weights, bias + o), activation, leak, values, out + o * TILE, slopes)
        start, at = bias + n_out, out


@_part
def _backward_tile(
    weights: Floats,
    widths: Widths,
    kind: int,
    leak: float,
    values: Floats,
    deltas: Floats,
    at: int,
    units: int,
    to_inputs: bool,
) -> None:
    """Carry the outputs' deltas back to every unit."""
    start, slopes = len(weights), units * TILE
    out = at + (units - widths[-1]) * TILE
    for layer in range(len(widths) - 2, -1 if to_inputs else 0, -1):
        n_in, n_out = widths[layer], widths[layer + 1]
        activation = kind if layer else LINEAR
        start, at = start - (n_in + 1) * n_out, out - n_in * TILE
        for i in range(0, n_in - 3, 4):
            a, b, c, d = _four_sums(weights, start + i, 1, n_in, deltas, out, n_out)
            unit = at + i * TILE
            store(deltas, unit, _times_slope(a, activation, leak, values, unit, slopes))
            store(deltas, unit + TILE, _times_slope(b, activation, leak, values, unit + TILE, slopes))
            store(deltas, unit + 2 * TILE, _times_slope(c, activation, leak, values, unit + 2 * TILE, slopes))
            store(deltas, unit + 3 * TILE, _times_slope(d, activation, leak, values, unit + 3 * TILE, slopes))
        for i in range(n_in - n_in % 4, n_in):
            a = _one_sum(weights, start + i, n_in, deltas, out, n_out)
            store(deltas, at + i * TILE, _times_slope(a, activation, leak, values, at + i * TILE, slopes))
        out = at


@_part
def _add_gradient(gradient: Floats, widths: Widths, values: Floats, deltas: Floats, tiles: int, pitch: int) -> None:
    """Add delta × value, summed over a group of tiles, in blocks of 4 outputs × REGISTERS inputs.

    A block may reach up to three units past its layer. Those sums are dropped, and the tile is padded for them.
    """
    start = at = 0
    for layer in range(len(widths) - 1):
        n_in, n_out = widths[layer], widths[layer + 1]
        bias, out = start + n_in * n_out, at + n_in * TILE
        for o in range(0, n_out, REGISTERS):
            a = splat(0.0)
            for tile in range(tiles):
                for lane in range(0, TILE, LANES):
                    a += load(deltas, tile * pitch + out + o * TILE + lane, TILE)
            add_totals(gradient, bias + o, a, n_out - o)
        for o in range(0, n_out, 4):
            for i in range(0, n_in, REGISTERS):
                a = b = c = d = splat(0.0)
                for tile in range(tiles):
                    for lane in range(0, TILE, LANES):
                        inputs = load(values, tile * pitch + at + i * TILE + lane, TILE)
                        delta = tile * pitch + out + o * TILE + lane
                        a += load(deltas, delta, 0) * inputs
                        b += load(deltas, delta + TILE, 0) * inputs
                        c += load(deltas, delta + 2 * TILE, 0) * inputs
                        d += load(deltas, delta + 3 * TILE, 0) * inputs
                cell = start + o * n_in + i
                add_totals(gradient, cell, a, n_in - i)
                if o + 1 < n_out:
                    add_totals(gradient, cell + n_in, b, n_in - i)
                if o + 2 < n_out:
                    add_totals(gradient, cell + 2 * n_in, c, n_in - i)
                if o + 3 < n_out:
                    add_totals(gradient, cell + 3 * n_in, d, n_in - i)
        start, at = bias + n_out, out


def tile_floats(units: int, kind: int) -> int:
    """The room that a tile needs: values, SiLU's slopes, and the padding that `_add_gradient` reads."""
    return (units * (2 if kind == SILU else 1) + 3) * TILE


@_entry(_3D, _3D, _4D, _WIDTHS, int64, float32, _FLAT, int64, boolean)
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

    With `keep`, `values` receives every tile in turn, `pitch` floats apart. Otherwise it is room for one.
    """
    units = at = 0
    for width in widths:
        units += width
    for member in range(weights.shape[0]):
        for head in range(weights.shape[1]):
            for column in range(0, x.shape[2], TILE):
                _read(x[member], column, values, at)
                _forward_tile(weights[member, head], widths, kind, leak, values, at, units)
                _write(y[member, head], column, values, at + (units - widths[-1]) * TILE, False)
                at += pitch * keep


@_entry(_3D, _3D, _4D, _3D, _3D, _WIDTHS, int64, float32, _FLAT, _FLAT, int64, boolean)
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
            for first in range(0, x.shape[2], GROUP * TILE):
                tiles = min(GROUP, (x.shape[2] - first + TILE - 1) // TILE)
                group, own = values[at:], weights[member, head]
                for tile in range(tiles):
                    column, here = first + tile * TILE, tile * pitch
                    if not kept:
                        _read(x[member], column, group, here)
                        _forward_tile(own, widths, kind, leak, values, here, units)
                    _read(dy[member, head], column, deltas, here + (units - widths[-1]) * TILE)
                    _backward_tile(own, widths, kind, leak, group, deltas, here, units, dx.size > 0)
                    if dx.size:
                        _write(dx[member], column, deltas, here, head > 0)
                if gradient.size:
                    _add_gradient(gradient[member, head], widths, group, deltas, tiles, pitch)
                at += tiles * pitch * kept
