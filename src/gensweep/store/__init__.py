"""What a sweep and its runs look like on disk. docs/sweeps.md describes the format."""

from gensweep.store.records import (
    ARRAYS,
    CONFIG,
    FORMAT,
    LEADING,
    PICTURE,
    RECORD,
    SCORES,
    TRACEBACK,
    WEIGHTS,
    Record,
    inert,
    read_arrays,
    read_json,
    validation_error,
    write_arrays,
    write_json,
)
from gensweep.store.sweep import Sweep

__all__ = [
    "ARRAYS",
    "CONFIG",
    "FORMAT",
    "LEADING",
    "PICTURE",
    "RECORD",
    "SCORES",
    "TRACEBACK",
    "WEIGHTS",
    "Record",
    "Sweep",
    "inert",
    "read_arrays",
    "read_json",
    "validation_error",
    "write_arrays",
    "write_json",
]
