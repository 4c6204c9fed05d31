"""Classes and functions that a notebook or a script has defined itself, and names as `__main__.Name`."""

import pickle
import sys
from collections.abc import Iterable

import cloudpickle

from gensweep.runs.settings import Run
from gensweep.targets import locate, targets_in


def definitions(runs: Iterable[Run]) -> bytes:
    """Pickled by value, since a worker cannot import them. Empty if the runs name none."""
    own = {target for run in runs for target in targets_in(run.job.config) if target.startswith("__main__.")}
    names = {target.split(".")[1] for target in own}
    return cloudpickle.dumps({name: locate(f"__main__.{name}") for name in names}) if names else b""


def define(pickled: bytes) -> None:
    for name, thing in pickle.loads(pickled).items() if pickled else ():
        setattr(sys.modules["__main__"], name, thing)
