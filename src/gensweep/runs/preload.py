"""Imported only by the server that workers are forked from, so that they start with their modules loaded."""

import atexit
import gc
import importlib
import os
import signal

_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sweep's own process to answer.
try:
    for _module in ("gensweep.runs.worker", "numba"):
        importlib.import_module(_module)
finally:
    signal.signal(signal.SIGINT, _handler)
gc.freeze()  # A collection in a worker would touch, and so copy, every page that it shares with the server.
atexit.register(os._exit, 0)  # Unloading torch takes a second, during which the server would hold the terminal's pipe.
