"""A user's ordinary module with a `sample` method, as a stack of one."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gensweep.errors import require
from gensweep.samplers.base import Sampler
from gensweep.stack.streams import Streams, initial_streams, seeded
from gensweep.targets import Config, instantiate


def labels_of(context: Tensor | None) -> list[Tensor]:
    """What an ordinary module gets in its place: each row's class as a number, or nothing."""
    return [] if context is None else [context[0].float().argmax(dim=0)]


class ModuleSampler(Sampler):
    """
    Args:
        module: Its config. The constructor is also given `shape`, `lr` and `classes` if it names them.
    """

    def __init__(
        self, members: int, dim: int, module: Config, shape: Sequence[int], lr: float, classes: int = 0
    ) -> None:
        super().__init__(1, dim, module=module, shape=list(shape), lr=lr, classes=classes)
        self.shape, self.name, self.classes = tuple(shape), module["_target_"], classes
        with seeded(initial_streams(1).key):
            self.module: Any = instantiate(module, shape=self.shape, lr=lr, classes=classes)

    def draw(self, random: Streams, n: int, context: Tensor | None = None) -> Tensor:
        with seeded(random.next_key()):
            x = self.module.sample(n, *labels_of(context))
        found = tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__
        fits = isinstance(x, Tensor) and x.shape[:1] == (n,) and x.numel() == n * self.dim
        require(fits, f"{self.name}.sample({n}) gives {found}, not a tensor of shape {(n, *self.shape)}.")
        return x.reshape(1, n, self.dim).mT

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        if not self.has_density():
            return super().log_prob(x)
        with seeded(0):
            densities = self.module.log_prob(x[0].T.reshape(-1, *self.shape), *labels_of(context))
        require(densities.numel() == x.shape[-1], f"{self.name}.log_prob must give one number for each row.")
        return densities.reshape(1, -1)

    def has_density(self) -> bool:
        return hasattr(self.module, "log_prob")
