"""A worker's side of its connection: it trains one stack after another."""

import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gensweep import store
from gensweep.runs.plan import Stack
from gensweep.runs.prepared import PreparedData
from gensweep.runs.signals import StopFlag, Stopped
from gensweep.runs.training import fit_isolating_failures

STOP = "stop"
REPORT_SECONDS = 0.1


@dataclass(frozen=True)
class Task:
    """
    Attributes:
        datasets: Pickled, by fingerprint. None for one that the worker has from its last task.
    """

    stack: Stack
    folder: Path
    datasets: Mapping[str, bytes | None]
    threads: int
    gpu: int | None


def _listen(connection: Any, tasks: queue.SimpleQueue[Task | None], stop: StopFlag) -> None:
    try:
        while True:
            if (message := connection.recv()) == STOP:
                stop.set(signal.SIGTERM)
                tasks.put(None)
            else:
                tasks.put(message)
    finally:
        os._exit(1)  # The sweep's own process has ended, even if by `kill -9`.


def serve(connection: Any, environment: Mapping[str, str]) -> None:
    """While it trains, it sends the share that is done. It answers each task with None, or with an `OSError`."""
    stop, tasks, reported = StopFlag(), queue.SimpleQueue[Task | None](), 0.0
    stop.listen()
    os.environ.clear()  # The server's is that of the moment when it was started.
    os.environ.update(environment)
    threading.Thread(target=_listen, args=(connection, tasks, stop), daemon=True).start()

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            connection.send(share)
            reported = time.monotonic()

    datasets: dict[str, PreparedData] = {}
    while task := tasks.get():
        datasets = {name: pickle.loads(data) if data else datasets[name] for name, data in task.datasets.items()}
        try:
            fit_isolating_failures(task.stack, datasets, store.Sweep(task.folder), task.threads, task.gpu, stop, report)
            sys.stdout.flush()  # What a user's code has printed. An idle worker is killed without notice.
            connection.send(None)
        except Stopped:
            return
        except OSError as error:
            connection.send(error)
