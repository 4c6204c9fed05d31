"""Random numbers that depend on a member's own seed and on nothing else in the stack."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

AHEAD = 2**14
"""Numbers drawn for a seed at a time, so that small draws do not cost a Python call for each seed."""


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
        keys = (np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), counter]) for seed in distinct)
        self._generators = [torch.Generator().manual_seed(int(key.generate_state(1)[0])) for key in keys]
        self._like = torch.empty(0) if like is None else like
        self._owners = torch.tensor([distinct.index(seed) for seed in seeds], device=self._like.device)
        self._drawn: dict[object, Iterator[Tensor]] = {}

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
        return draw if len(draw) == len(self._owners) else draw.index_select(0, self._owners)
