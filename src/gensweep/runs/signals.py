"""Stopping on a signal, but only where the work can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Stopped(BaseException):
    """Not an `Exception`, so that nothing takes it for a run's failure."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class StopFlag:
    def __init__(self, *extra: int) -> None:
        self.signals: list[int] = []
        self.numbers = (signal.SIGINT, signal.SIGTERM, *extra)

    @property
    def signal(self) -> int:
        """The first that came, or 0."""
        return self.signals[0] if self.signals else 0

    def set(self, number: int, _: Any = None) -> None:
        self.signals.append(number)

    def listen(self) -> dict[int, Any]:
        """Return the handlers that were there before."""
        if threading.current_thread() is not threading.main_thread():
            return {}
        return {number: signal.signal(number, self.set) for number in self.numbers}

    @contextmanager
    def listening(self) -> Iterator[None]:
        earlier = self.listen()
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)

    def check(self) -> None:
        if self.signal:
            raise Stopped(self.signal)
