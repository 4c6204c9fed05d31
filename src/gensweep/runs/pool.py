"""Stacks on this machine, in worker processes: a crash takes only one stack, and no wait for one is unbounded."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing.connection import wait
from typing import Any, Self

import cloudpickle
import psutil

from gensweep.runs import processes
from gensweep.runs.backend import Work
from gensweep.runs.finishing import write_failure
from gensweep.runs.plan import Resources, Stack
from gensweep.runs.settings import Machine
from gensweep.runs.signals import Stopped
from gensweep.runs.training import fit_isolating_failures
from gensweep.runs.worker import STOP, Task, serve

ATTEMPTS = 2
"""Times that a stack is started before a dead worker counts as its runs' failure."""
POLL_SECONDS = 0.2
SAVING_SECONDS = 30
"""How long workers get to save after a signal. Then they are killed, and their last checkpoints stand."""


class _Worker:
    def __init__(self) -> None:
        self.process, self.connection = processes.start(serve, dict(os.environ))
        self._sender = ThreadPoolExecutor(1)  # Sending waits for the worker to read.
        self._datasets: set[str] = set()
        self._cpu_seconds, self._checked, self._idle_seconds = 0.0, time.monotonic(), 0.0

    def send(self, message: Any) -> None:
        self._sender.submit(self.connection.send, message)

    def assign(self, stack: Stack, work: Work, gpu: int | None, pickled: Callable[[str], bytes]) -> None:
        datasets = {run.data: None if run.data in self._datasets else pickled(run.data) for run in stack.runs}
        self._datasets, self._idle_seconds = set(datasets), 0
        self.send(Task(stack, work.sweep.folder.resolve(), datasets, work.threads, gpu))

    def _family(self) -> list[psutil.Process]:
        process = psutil.Process(self.process.pid)
        return [process, *process.children(recursive=True)]

    def idle_seconds(self) -> float:
        """For how long it has used next to no processor time. A step may take any time, but a deadlock sleeps."""
        if (passed := time.monotonic() - self._checked) > 1:
            with suppress(psutil.Error):
                used = sum(sum(process.cpu_times()[:2]) for process in self._family())
                # At most two seconds count at a time: the whole machine may have been asleep.
                self._idle_seconds = 0 if abs(used - self._cpu_seconds) > 0.02 else self._idle_seconds + min(passed, 2)
                self._cpu_seconds, self._checked = used, time.monotonic()
        return self._idle_seconds

    def kill(self) -> None:
        self.process.kill()
        self.process.join(SAVING_SECONDS)
        self._sender.shutdown(wait=False, cancel_futures=True)
        self.connection.close()


class Local:
    """The backend for this machine. Inside a `with` block its workers stay, ready for the next plan.

    Args:
        in_process: Train in the caller's process, where a debugger can follow.
    """

    def __init__(self, in_process: bool = False) -> None:
        self.in_process = in_process or not processes.can_start()
        self._workers: dict[int, _Worker] = {}
        self._kept = False

    def __enter__(self) -> Self:
        self._kept = True
        return self

    def __exit__(self, *_: object) -> None:
        self._kept = False
        self._kill(self._workers)

    def _kill(self, slots: Iterable[int]) -> None:
        for slot in list(slots):
            self._workers.pop(slot).kill()

    def resources(self, machine: Machine, cores: int) -> Resources:
        return Resources.here(machine, cores)

    def train(self, work: Work) -> None:
        if self.in_process:
            _train_here(work)
            return
        try:
            _Schedule(work, self._workers).run()
        finally:
            self._kill([] if self._kept else self._workers)


def _train_here(work: Work) -> None:
    class GivenUp(Stopped):
        pass

    shares = [0.0] * len(work.stacks)

    def report(share: float) -> None:
        shares[place] = share
        work.show(shares)
        if work.give_up():
            raise GivenUp(0)

    with suppress(GivenUp):
        for place, stack in enumerate(work.stacks):  # noqa: B007
            gpu = work.resources.of(stack.shape).gpu_of(0)
            fit_isolating_failures(stack, work.datasets, work.sweep, work.threads, gpu, work.stop, report)


class _Schedule:
    """One plan's stacks, handed out in order to the workers that are free."""

    def __init__(self, work: Work, workers: dict[int, _Worker]) -> None:
        self.work, self.workers = work, workers
        self.shares = [0.0] * len(work.stacks)
        self.waiting: dict[bool, deque[tuple[int, int]]] = {True: deque(), False: deque()}  # For the GPUs, or not.
        for place, stack in enumerate(work.stacks):
            self.waiting[stack.shape.moved].append((place, 1))
        self.running: dict[int, tuple[int, int]] = {}
        self.pickled = cache(lambda data: cloudpickle.dumps(work.datasets[data]))

    def run(self) -> None:
        work = self.work
        try:
            while (any(self.waiting.values()) or self.running) and not (work.stop.signal or work.give_up()):
                while ready := self._next():
                    self._start(*ready)
                wait([self.workers[slot].connection for slot in self.running], POLL_SECONDS)
                for slot in list(self.running):
                    self._hear(slot)
                work.show(self.shares)
        finally:
            if work.stop.signal or not work.give_up():
                self._let_save()
            for slot in self.running:
                self.workers.pop(slot).kill()
        work.stop.check()

    def _let_save(self) -> None:
        """A second Ctrl-C ends the wait."""
        busy, deadline = [self.workers[slot] for slot in self.running], time.monotonic() + SAVING_SECONDS
        for worker in busy:
            worker.send(STOP)
        while busy and time.monotonic() < deadline and self.work.stop.signals.count(signal.SIGINT) < 2:
            wait([worker.process.sentinel for worker in busy], POLL_SECONDS)
            busy = [worker for worker in busy if worker.process.is_alive()]

    def _next(self) -> tuple[int, int] | None:
        """Takes the first stack that waits for the GPUs, or else for the cores, if there is room for it."""
        if len(self.running) >= self.work.resources.workers:
            return None
        return next((line.popleft() for line in self.waiting.values() if line and self._has_room(line[0][0])), None)

    def _has_room(self, place: int) -> bool:
        stacks, stack = self.work.stacks, self.work.stacks[place]
        beside = [stacks[other] for other, _ in self.running.values() if stacks[other].shape.moved == stack.shape.moved]
        own = self.work.resources.of(stack.shape)
        return not beside or (len(beside) < own.workers and sum(s.memory for s in (stack, *beside)) <= own.memory)

    def _start(self, place: int, attempt: int) -> None:
        stack, resources = self.work.stacks[place], self.work.resources
        own, first = resources.of(stack.shape), resources.workers * stack.shape.moved  # Only these workers start CUDA.
        slot = min(set(range(first, first + own.workers)) - self.running.keys())
        if slot not in self.workers:
            self.workers[slot] = _Worker()
        self.workers[slot].assign(stack, self.work, own.gpu_of(slot - first), self.pickled)
        self.running[slot] = place, attempt

    def _hear(self, slot: int) -> None:
        worker, place = self.workers[slot], self.running[slot][0]
        try:
            messages = []
            while worker.connection.poll():
                messages.append(worker.connection.recv())
        except EOFError, OSError:
            worker.process.join(SAVING_SECONDS)
        for message in messages:
            self.shares[place] = message if isinstance(message, float) else 1.0
            if not isinstance(message, float):
                del self.running[slot]
                if message:
                    raise message
                return
        patience = self.work.stacks[place].runs[0].machine.stall_seconds
        if (status := worker.process.exitcode) is not None:
            self._lose(slot, f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")
        elif worker.idle_seconds() > patience:
            self._lose(slot, f"hung: it did nothing for trainer.stall_seconds={patience:g}")

    def _lose(self, slot: int, cause: str) -> None:
        self.workers.pop(slot).kill()
        place, attempt = self.running.pop(slot)
        if attempt < ATTEMPTS or self.work.stop.signal:
            self.waiting[self.work.stacks[place].shape.moved].appendleft((place, attempt + 1))
            return
        for run in self.work.stacks[place].runs:
            write_failure(self.work.sweep, run, f"Its worker {cause}, on each of {ATTEMPTS} attempts.\n")
