"""Optimizers with a learning rate for each member. Their updates are those of `torch.optim`."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from gensweep.errors import positive, require, within


class Optimizer(torch.optim.Optimizer):
    """Keeps all its parameters in one (members, P) buffer, so an update is a few operations however deep the model.

    Args:
        parameters: Tensors whose first axis is the member. They become views of the buffer.
        rates: One learning rate for each member.
        clip: The largest gradient norm, applied to each member on its own.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], rates: Sequence[float], clip: float | None = None) -> None:
        self.parameters = list(parameters)
        super().__init__(self.parameters, {})
        rows = [parameter.detach().flatten(1) for parameter in self.parameters]
        sizes = [row.shape[1] for row in rows]
        # With whole SIMD registers to a row, a member's rounding does not depend on its place in the stack.
        self._padding = rows[0].new_zeros(len(rates), -sum(sizes) % 64)
        self.weights = torch.cat([*rows, self._padding], dim=1)
        for parameter, view in zip(self.parameters, self.weights[:, : sum(sizes)].split(sizes, dim=1), strict=True):
            parameter.data = view.view(parameter.shape)
        self.rates = self.weights.new_tensor(rates).unsqueeze(1)
        self.clip = clip
        self.updates = 0
        self.memory: dict[str, Tensor] = {}

    def gradient(self, losses: Tensor, upstream: Tensor | None = None) -> Tensor:
        """Of each member's loss, in the shape of `weights`. With `upstream`, of Σ losses × upstream."""
        # Summed, not averaged: each member's gradient must not depend on the stack's size.
        parts = torch.autograd.grad(losses, self.parameters, torch.ones_like(losses) if upstream is None else upstream)
        return torch.cat([*(part.flatten(1) for part in parts), self._padding], dim=1)

    def follow(self, gradient: Tensor, rate_factor: float = 1.0) -> None:
        """Take one step against a gradient, which may be overwritten."""
        if self.clip:
            gradient *= (self.clip / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp_(max=1)
        self.updates += 1
        direction, factor = self.direction(gradient)
        self.weights.addcmul_(direction, self.rates, value=-rate_factor * factor)

    def direction(self, gradient: Tensor) -> tuple[Tensor, float]:
        """The step for a rate of 1, as a tensor and a factor. May overwrite `gradient`."""
        raise NotImplementedError

    def remembered(self, name: str) -> Tensor:
        """A buffer that starts at zero and is saved in checkpoints."""
        if name not in self.memory:
            self.memory[name] = torch.zeros_like(self.weights)
        return self.memory[name]


class SGD(Optimizer):
    def __init__(
        self, parameters: Iterable[nn.Parameter], rates: Sequence[float], clip: float | None = None, momentum: float = 0
    ) -> None:
        within("optimizer.momentum", momentum, 0, 1)
        super().__init__(parameters, rates, clip)
        self.momentum = momentum

    def direction(self, gradient: Tensor) -> tuple[Tensor, float]:
        return (self.remembered("velocity").mul_(self.momentum).add_(gradient) if self.momentum else gradient), 1.0


class RMSprop(Optimizer):
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        rates: Sequence[float],
        clip: float | None = None,
        alpha: float = 0.99,
        eps: float = 1e-8,
    ) -> None:
        within("optimizer.alpha", alpha, 0, 1)
        positive("optimizer.eps", eps)
        super().__init__(parameters, rates, clip)
        self.alpha, self.eps = alpha, eps

    def direction(self, gradient: Tensor) -> tuple[Tensor, float]:
        square = self.remembered("square").mul_(self.alpha).addcmul_(gradient, gradient, value=1 - self.alpha)
        return gradient.div_(square.sqrt().add_(self.eps)), 1.0


class Adam(Optimizer):
    """Kingma and Ba 2015, Algorithm 1."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        rates: Sequence[float],
        clip: float | None = None,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
    ) -> None:
        require(isinstance(betas, Sequence) and len(betas) == 2, f"optimizer.betas is {betas!r}, not two numbers.")
        for beta in betas:
            within("Each of optimizer.betas", beta, 0, 1)
        positive("optimizer.eps", eps)
        super().__init__(parameters, rates, clip)
        self.betas, self.eps = betas, eps

    def direction(self, gradient: Tensor) -> tuple[Tensor, float]:
        first, second = self.betas
        mean = self.remembered("mean").lerp_(gradient, 1 - first)
        square = self.remembered("square").mul_(second).addcmul_(gradient, gradient, value=1 - second)
        unbias = (1 - second**self.updates) ** 0.5
        spread = torch.sqrt(square, out=gradient).add_(self.eps * unbias)
        return torch.div(mean, spread, out=spread), unbias / (1 - first**self.updates)
