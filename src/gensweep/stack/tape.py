"""What changes from one training step to the next, marked so that a GPU can replay the step.

A CUDA graph repeats a step's kernels without its Python (`gensweep.runs.graphs`). So a number that Python computes,
such as a scheduled rate, goes through `per_step`, and a choice goes through `branch`. Where no step is being recorded,
as on a CPU, both just call their argument.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import Tensor

_open: ContextVar[Tape | None] = ContextVar("tape", default=None)


def shared(x: Tensor) -> Tensor:
    """If all members see the very same numbers, just one member's: what follows from them is then computed once."""
    return x[:1] if x.stride(0) == 0 else x


def per_step(make: Callable[[], Any]) -> Any:
    """`make()`, which a replay calls again: a float, a tensor with a member axis, or None.

    On a tape, a float comes back as a tensor of no dimensions.
    """
    return make() if (tape := _open.get()) is None else tape.value(make)


def branch(choose: Callable[[], bool]) -> bool:
    """`choose()`, which must change nothing. Each outcome gets a graph of its own."""
    return choose() if (tape := _open.get()) is None else tape.choice(choose)


def unrepeatable(reason: str) -> None:
    """The step that is being recorded, if any, cannot be replayed."""
    if (tape := _open.get()) is not None:
        tape.obstacle = tape.obstacle or reason


@contextmanager
def _opened(tape: Tape | None) -> Iterator[None]:
    token = _open.set(tape)
    try:
        yield
    finally:
        _open.reset(token)


class Tape:
    """One step's changing values, each in a tensor that stays where it is, and the choices that the step made.

    Attributes:
        obstacle: Why the step cannot be replayed, if it cannot.
    """

    def __init__(self, like: Tensor) -> None:
        self._like, self.obstacle = like, ""
        self._values: list[tuple[Callable[[], Any], Any]] = []
        self._choices: list[tuple[Callable[[], bool], bool]] = []
        self._rerun: tuple[Iterator[Any], Iterator[Any]] | None = None

    @contextmanager
    def playing(self) -> Iterator[None]:
        """The first step inside is recorded. A later one is handed the same tensors and choices, and makes none."""
        with _opened(self):
            yield
        self._rerun = iter(self._values), iter(self._choices)

    def value(self, make: Callable[[], Any]) -> Any:
        if self._rerun:
            return next(self._rerun[0])[1]
        with _opened(None):
            value = make()
        if isinstance(value, Tensor):
            value = shared(value).clone().expand_as(value)
        elif value is not None:
            value = self._like.new_full((), value)
        self._values.append((make, value))
        return value

    def choice(self, choose: Callable[[], bool]) -> bool:
        if self._rerun:
            return next(self._rerun[1])[1]
        with _opened(None):
            self._choices.append((choose, choose()))
        return self._choices[-1][1]

    def fits(self) -> bool:
        """Whether the present step would make the same choices."""
        return all(choose() == chosen for choose, chosen in self._choices)

    def refill(self) -> None:
        """With the present step's values."""
        for make, held in self._values:
            if isinstance(value := make(), Tensor):
                shared(held).copy_(shared(value))
            elif value is not None:
                held.fill_(value)
