"""A Numba type for a few SIMD registers of float32.

LLVM's auto-vectoriser will not keep a block of sums in registers across a loop, which is what a fast matrix product
needs. With this type the kernels say so themselves, and LLVM maps it onto AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # Numba's annotations count the typing context among a call's arguments.

_chosen = vars(config)["CPU_FEATURES"]
_features = binding.get_host_cpu_features().flatten() if _chosen is None else _chosen
LANES = 16 if "+avx512f" in _features else 8 if "+avx" in _features else 4
"""Floats in one register."""
REGISTERS = 2 if LANES == 8 else 4
"""Registers in one vector. The kernels hold four vectors of sums, and AVX2 has only sixteen registers."""
TILE = REGISTERS * LANES
"""Floats in one vector."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_REGISTER, _VECTOR, _INTEGERS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_FLOAT, TILE), ir.VectorType(_INT, TILE)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


vector = Vector()


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _shuffle(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == vector:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), context.cast(builder, value, kind, types.float32), _INT(0))
    return _shuffle(builder, first, first, [0] * TILE)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, pointee: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), pointee.as_pointer())


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """The scalar in every lane."""
    return vector(value), lambda context, builder, _, args: _broadcast(context, builder, args[0], value)


@intrinsic
def peek(_: Any, array: Any, offset: Any) -> Any:
    """`array[offset]`, for a contiguous array, without the check for a negative index."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[0], args[1], _FLOAT))

    return types.float32(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Registers that lie `stride` floats apart: LANES reads a whole vector, and 0 repeats one register."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        starts = [builder.add(args[1], builder.mul(args[2], args[2].type(k))) for k in range(REGISTERS)]
        parts = [builder.load(_address(context, builder, array, args[0], s, _REGISTER), align=4) for s in starts]
        a, b, c, d = (parts * 2)[:4]
        halves = _shuffle(builder, a, b, range(2 * LANES)), _shuffle(builder, c, d, range(2 * LANES))
        return _shuffle(builder, *halves, range(TILE))

    return vector(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, args[0], args[1], _VECTOR), align=4)

    return types.void(array, types.intp, vector), emit


def _sum_runs(builder: Any, sums: Any, runs: int) -> Any:
    """Cut a vector into equal runs, and sum each."""
    width = TILE // runs
    while width > 1:
        half = width // 2
        low = [start + lane for start in range(0, runs * width, width) for lane in range(half)]
        high = [lane + half for lane in low]
        sums, width = builder.fadd(_shuffle(builder, sums, sums, low), _shuffle(builder, sums, sums, high)), half
    return sums


@intrinsic
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_element(_sum_runs(builder, args[0], 1), _INT(0))

    return types.float32(vector), emit


@intrinsic
def add_totals(_: Any, array: Any, offset: Any, value: Any, count: Any) -> Any:
    """Sum each register, and add the first `count` sums to `array[offset:]`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        sums = _sum_runs(builder, args[2], REGISTERS)
        for k in range(REGISTERS):
            with cgutils.if_likely(builder, builder.icmp_signed(">", args[3], args[3].type(k))):
                cell = _address(context, builder, array, args[0], builder.add(args[1], args[1].type(k)), _FLOAT)
                builder.store(builder.fadd(builder.load(cell), builder.extract_element(sums, _INT(k))), cell)

    return types.void(array, types.intp, vector, types.intp), emit


@intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left > right. A NaN takes `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c, d = (_broadcast(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered(">", a, b), c, d)

    return vector(left, right, then, otherwise), emit


@intrinsic
def into_exponent(_: Any, value: Any) -> Any:
    """Shift each float's lowest bits into its exponent field."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(args[0], _INTEGERS), _INTEGERS([23] * TILE)), _VECTOR)

    return vector(vector), emit


def _define(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b = (_broadcast(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
            return getattr(builder, instruction)(a, b, flags=("contract",))

        return vector(left, right), emit

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    def choose(left: Any, right: Any) -> Any:
        return implementation if vector in (left, right) else None

    for function in operators:
        overload(function)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub,), "fsub")
_define((operator.mul,), "fmul")
_define((operator.truediv,), "fdiv")
