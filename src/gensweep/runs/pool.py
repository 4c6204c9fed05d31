"""Stacks on this machine: a process for each, so that memory stays flat and a crash takes only one stack."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, Protocol

from gensweep import store
from gensweep.runs.callbacks import write_failure
from gensweep.runs.plan import Resources, Stack
from gensweep.runs.settings import Machine
from gensweep.runs.signals import StopFlag, Stopped
from gensweep.runs.source import Source
from gensweep.runs.training import Seat, fit_or_blame

ATTEMPTS = 2
"""Times that a stack is started before a dead worker counts as its runs' failure."""
SYSTEM_ERROR = 64
"""A worker's exit status is this plus `errno` when it could not write."""


@dataclass(frozen=True)
class Work:
    """
    Attributes:
        show: Called now and then with the share of each stack that is done.
        threads: The cores that each stack may use.
    """

    stacks: Sequence[Stack]
    sources: Mapping[str, Source]
    sweep: store.Sweep
    resources: Resources
    threads: int
    stop: StopFlag
    show: Callable[[Sequence[float]], None]


class Backend(Protocol):
    def resources(self, machine: Machine, cores: int) -> Resources: ...

    def train(self, work: Work) -> None:
        """Return once every run has a record. Raise `Stopped` once all have saved, if `work.stop` is set."""


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(stack: Stack, sources: Mapping[str, Source], sweep: store.Sweep, seat: Seat, shares: Any, place: int) -> None:
    stop = StopFlag()
    stop.listen()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, stop.numbers)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        fit_or_blame(stack, sources, sweep, seat, stop, lambda share: shares.__setitem__(place, share))
    except Stopped as stopped:
        sys.exit(128 + stopped.number)
    except OSError as error:
        if not error.errno:
            raise
        sys.exit(SYSTEM_ERROR + min(error.errno, 63))


class Local:
    def __init__(self, in_process: bool = False) -> None:
        """With `in_process`, a lone stack trains in the caller's process, where a debugger can follow it."""
        self.in_process = in_process

    def resources(self, machine: Machine, cores: int) -> Resources:
        return Resources.here(machine, cores)

    def train(self, work: Work) -> None:
        if self.in_process and len(work.stacks) == 1:
            seat = Seat(work.threads)
            fit_or_blame(work.stacks[0], work.sources, work.sweep, seat, work.stop, lambda share: work.show([share]))
        else:
            _Pool(work).run()


class _Pool:
    def __init__(self, work: Work) -> None:
        self.work = work
        # A fork starts at once, with Lightning imported and the data loaded. CUDA and macOS do not survive one.
        forks = sys.platform == "linux" and not work.resources.on_gpu
        self.context: Any = multiprocessing.get_context("fork" if forks else "forkserver")
        self.context.set_forkserver_preload([__name__])
        self.shares = self.context.RawArray("d", len(work.stacks))
        self.waiting = deque((place, 1) for place in range(len(work.stacks)))
        self.running: dict[int, tuple[Any, int, int]] = {}
        self.trouble: OSError | None = None

    def run(self) -> None:
        try:
            while (self.waiting or self.running) and not (self.work.stop.signal or self.trouble):
                while self.waiting and self._has_room(self.work.stacks[self.waiting[0][0]]):
                    self._start(*self.waiting.popleft())
                wait([process.sentinel for process, _, _ in self.running.values()], timeout=0.2)
                for seat in [seat for seat, (process, _, _) in self.running.items() if not process.is_alive()]:
                    self._collect(*self.running.pop(seat))
                self.work.show(self.shares[:])
        finally:
            for process, _, _ in self.running.values():
                process.terminate()
            for process, _, _ in self.running.values():
                process.join()
        self.work.stop.check()
        if self.trouble:
            raise self.trouble

    def _has_room(self, stack: Stack) -> bool:
        used = sum(self.work.stacks[place].memory for _, place, _ in self.running.values())
        resources = self.work.resources
        return not self.running or (len(self.running) < resources.workers and used + stack.memory <= resources.memory)

    def _start(self, place: int, attempt: int) -> None:
        work, stack = self.work, self.work.stacks[place]
        seat = min(set(range(work.resources.workers)) - self.running.keys())
        sources = {run.data: work.sources[run.data] for run in stack.runs}
        arguments = stack, sources, store.Sweep(work.sweep.folder), Seat(work.threads, seat), self.shares, place
        process = self.context.Process(target=_work, args=arguments)
        # Held back until the worker has its own handlers, or an early signal would be lost.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, work.stop.numbers)
        try:
            process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.running[seat] = process, place, attempt

    def _collect(self, process: Any, place: int, attempt: int) -> None:
        status, sweep = process.exitcode, self.work.sweep
        process.close()
        if status == 0:
            self.shares[place] = 1
        elif SYSTEM_ERROR < status < 128:
            self.trouble = OSError(status - SYSTEM_ERROR, os.strerror(status - SYSTEM_ERROR), str(sweep.folder))
        elif attempt < ATTEMPTS or self.work.stop.signal:
            self.waiting.appendleft((place, attempt + 1))
        else:
            cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            for run in self.work.stacks[place].runs:
                if not sweep.is_finished(run.name):
                    write_failure(sweep, run, f"Its worker {cause}, on each of {ATTEMPTS} attempts.\n")
