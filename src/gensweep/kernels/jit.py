"""How the kernels are compiled: `entry` is called from Python, `routine` from kernels, and `part` is inlined."""

import zlib
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.registry import cpu_target

PROCESSOR = repr(cpu_target.target_context.codegen().magic_tuple())
"""Part of each kernel's name in the cache. Two kinds of node that wrote to one index could get each other's code."""

_njit: Any = numba.njit  # Its annotations lack the options that keep compilation short.
routine = _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)
part = _njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, _nrt=False)


def entry(*arguments: types.Type) -> Any:
    """Compile for any strides, so that a stack of one needs no second version."""

    def compiled(function: Any) -> Any:
        # Numba's cache watches only the function's own file. With this in its name, it watches the shared ones too.
        shared = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py", "layers.py"))
        function.__qualname__ += f"_{zlib.crc32(shared):x}_{zlib.crc32(PROCESSOR.encode()):x}"
        return _njit(types.void(*arguments), cache=True, nogil=True, error_model="numpy", _nrt=False)(function)

    return compiled
