"""Random numbers that depend on a member's own seed and on nothing else in the stack."""

import math
import random
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

AHEAD = 2**14
"""Numbers drawn for a seed at a time, so that small draws do not cost a Python call for each seed."""

_initial: ContextVar[Streams | None] = ContextVar("initial streams", default=None)
_global_generators = threading.RLock()


def _torch_generators() -> list[torch.Generator]:
    cuda = [torch.cuda.default_generators[torch.cuda.current_device()]] if torch.cuda.is_initialized() else []
    return [torch.default_generator, *cuda]


def seed_globally(key: int) -> None:
    """Seed the generators that users' code draws from: torch's, NumPy's and Python's."""
    for generator in _torch_generators():
        generator.manual_seed(key)
    np.random.seed(key)
    random.seed(key)


@contextmanager
def _restoring_torch() -> Iterator[None]:
    with _global_generators:
        states = [(generator, generator.get_state()) for generator in _torch_generators()]
        try:
            yield
        finally:
            for generator, state in states:
                generator.set_state(state)


@contextmanager
def seeded(key: int) -> Iterator[None]:
    """`seed_globally`, with the generators put back afterwards."""
    with _restoring_torch():
        numpys, pythons = np.random.get_state(), random.getstate()
        seed_globally(key)
        try:
            yield
        finally:
            np.random.set_state(numpys)
            random.setstate(pythons)


def initial_streams(members: int) -> Streams:
    """What new networks draw their weights from: see `Streams.initialising`. Outside it, torch's global generator."""
    streams = _initial.get()
    if streams is not None and len(streams.seeds) == members:
        return streams
    return Streams(torch.randint(2**31, (members,)).tolist(), "weights")


def shared(x: Tensor) -> Tensor:
    """If all members see the very same numbers, just one member's: what follows from them is then computed once."""
    return x[:1] if x.stride(0) == 0 else x


class Streams:
    """One stream for each distinct seed, named by its purpose and a counter.

    Training opens new streams for each block of steps, so a checkpoint needs no generator state. Members with the
    same seed share their numbers. They are drawn on the CPU in float32, and so are the same on every device.

    >>> together, alone = Streams([1, 2], "noise").normal(4), Streams([2], "noise").normal(4)
    >>> torch.equal(together[1], alone[0])
    True
    """

    def __init__(self, seeds: Sequence[int], purpose: str, counter: int = 0, like: Tensor | None = None) -> None:
        distinct = list(dict.fromkeys(seeds))
        entropy = (np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), counter]) for seed in distinct)
        self.seeds, self._keys, self._calls = list(seeds), [int(each.generate_state(1)[0]) for each in entropy], 0
        self._generators = [torch.Generator().manual_seed(key) for key in self._keys]
        self._like = torch.empty(0) if like is None else like
        self._owners = torch.tensor([distinct.index(seed) for seed in seeds], device=self._like.device)
        self._drawn: dict[object, Iterator[Tensor]] = {}

    @property
    def key(self) -> int:
        """A seed for code that draws by itself. It is the first member's."""
        return self._keys[0] if self._keys else 0

    def next_key(self) -> int:
        """Like `key`, but another at each call."""
        self._calls += 1
        return (self.key + self._calls) % 2**32

    @contextmanager
    def as_global(self) -> Iterator[None]:
        """Inside, torch's global generator is seeded by `next_key`."""
        with _restoring_torch():
            key = self.next_key()
            for generator in _torch_generators():
                generator.manual_seed(key)
            yield

    @contextmanager
    def initialising(self) -> Iterator[None]:
        """Networks that are built inside draw their initial weights from these streams."""
        token = _initial.set(self)
        try:
            yield
        finally:
            _initial.reset(token)

    def normal(self, *shape: int) -> Tensor:
        """N(0, 1), of shape (members, *shape). The result may be a shared view: do not write to it."""
        return self._next(torch.randn, shape)

    def uniform(self, *shape: int) -> Tensor:
        """U(0, 1), of shape (members, *shape)."""
        return self._next(torch.rand, shape)

    def _next(self, law: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        if not self._generators:
            return self._like.new_empty(0, *shape)
        draw = next(self._drawn[law, shape], None) if (law, shape) in self._drawn else None
        if draw is None:
            count = min(32, max(1, AHEAD // max(1, math.prod(shape))))
            draws = [law(count, *shape, generator=generator, dtype=torch.float32) for generator in self._generators]
            ahead = torch.stack(draws, dim=1).to(self._like)
            if len(draws) == 1:
                ahead = ahead.expand(count, len(self._owners), *shape)
            self._drawn[law, shape] = iter(ahead.unbind())
            draw = next(self._drawn[law, shape])
        return draw if draw.shape[0] == len(self.seeds) else draw.index_select(0, self._owners)
