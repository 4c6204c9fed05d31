"""What this machine has to offer: cores, memory and GPUs."""

import ctypes
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import joblib
import psutil
import torch
from threadpoolctl import ThreadpoolController

from gensweep.errors import require, whole


def cores(workers: int | None = None) -> int:
    """The setting `workers`. By default, the cores that the process's affinity and its container's quota allow."""
    if workers is None:
        return joblib.cpu_count()
    whole("workers", workers)
    return workers


def memory(root: Path = Path("/")) -> int:
    """Bytes: the machine's, or the lowest limit of the process's control groups, as in a container or a Slurm job."""
    limits, groups = [psutil.virtual_memory().total], root / "proc/self/cgroup"
    places = {"": ("sys/fs/cgroup", "memory.max"), "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes")}
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller in places:
            (mount, file), group = places[controller], Path(name.lstrip("/"))
            paths = (root / mount / level / file for level in (group, *group.parents))
            limits += [int(text) for path in paths if path.exists() and (text := path.read_text().strip()).isdigit()]
    return min(limits)


@cache
def _gpu_problem() -> str | None:
    """Why the listed GPUs cannot be used, such as a driver that is too old, or a build without their kernels."""
    try:
        with warnings.catch_warnings(action="ignore"):
            for number in range(torch.cuda.device_count()):
                torch.ones(1, device=f"cuda:{number}").add(1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0]
    return None


def gpus(accelerator: str) -> tuple[int, str | None]:
    """The number of GPUs to use, and the reason if some are listed but do not work."""
    if accelerator == "cpu":
        return 0, None
    problem = _gpu_problem()
    found = 0 if problem else torch.cuda.device_count()
    require(found or accelerator == "auto", f"trainer.accelerator asks for a GPU, and {problem or 'there is none.'}")
    return found, problem


@contextmanager
def without_cuda() -> Iterator[None]:
    """Even for a fit on the CPU, Lightning would start CUDA on every GPU, to save its random state."""
    with mock.patch.object(torch.cuda, "is_available", lambda: False):
        yield


@contextmanager
def arithmetic(threads: int) -> Iterator[None]:
    """Set the process up for many small operations."""
    if platform.libc_ver()[0] == "glibc":  # Keep freed memory: faulting it in again at every step halves the speed.
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with ThreadpoolController().limit(limits=threads):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
