"""Starting a worker safely from any process: a notebook, a script without a guard, or one that has used OpenMP or CUDA.

The caller is never forked. On Linux, workers are forked from a server that has only imported their modules, and
elsewhere they are spawned. This module imports nothing heavy, so the server can import while its caller does.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any
from unittest import mock
lazy from multiprocessing import forkserver

START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"


def can_start() -> bool:
    """A daemonic process, such as a worker of `multiprocessing.Pool`, may have no children."""
    return not multiprocessing.current_process().daemon


def warm_up() -> None:
    """Start the server, if it is not running, and return at once."""
    if START_METHOD == "forkserver" and can_start():
        forkserver.set_forkserver_preload(["gensweep.runs.preload"])
        # Else it would look in the working directory first, where a file may have a library's name.
        with mock.patch.dict(os.environ, PYTHONSAFEPATH="1"):
            forkserver.ensure_running()


def start(target: Callable[..., None], *arguments: Any) -> tuple[Any, Any]:
    """Call `target(connection, *arguments)` in a new process. Return the process and our end of the connection."""
    warm_up()
    context: Any = multiprocessing.get_context(START_METHOD)
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(theirs, *arguments))
    # If multiprocessing saw the caller's script, it would run it again in the worker.
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        process.start()
    finally:
        sys.modules["__main__"] = script
        theirs.close()
    return process, ours
