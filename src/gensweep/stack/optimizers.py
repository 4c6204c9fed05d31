"""Optimizers with a learning rate for each member. Their updates are those of `torch.optim`."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.errors import InputError, positive, require, within
from gensweep.stack.network import Stacking
from gensweep.targets import names


class Optimizer(torch.optim.Optimizer):
    """Keeps all its parameters in one (members, P) buffer, so an update is a few operations however deep the model.

    Args:
        parameters: Tensors whose first axis is the member. Those that are not frozen become views of the buffer.
        rates: One learning rate for each member.
        clip: The largest gradient norm, applied to each member on its own.

    Attributes:
        norm: Each member's gradient norm, before clipping. Set it to None to have the next step measure it.
        unreached: The places of the parameters that no gradient has reached yet.
    """

    stacking = Stacking()

    def __init__(self, parameters: Iterable[nn.Parameter], rates: Sequence[float], clip: float | None = None) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        require(self.parameters, "The model has no parameter to train.")
        super().__init__(self.parameters, {"lr": rates[0] if rates else 0})
        self.sizes = [p.numel() // len(rates) if rates else p.shape[1:].numel() for p in self.parameters]
        self._rows = [(len(rates), size) for size in self.sizes]
        # With whole SIMD registers to a row, a member's rounding does not depend on its place in the stack.
        self._padding = self.parameters[0].new_zeros(len(rates), -sum(self.sizes) % 64)
        self.weights = self._flat([parameter.detach() for parameter in self.parameters])
        for parameter, view in zip(self.parameters, self._parts(self.weights), strict=True):
            parameter.data = view.view(parameter.shape)
        self.rates, self._first_rate = self.weights.new_tensor(rates).unsqueeze(1), self.defaults["lr"]
        self.clip, self.updates, self.rate_factor = clip, 0, 1.0
        self.buffers: dict[str, Tensor] = {}
        self.norm: Tensor | None = None
        self.unreached = set(range(len(self.parameters)))

    def _flat(self, parts: Sequence[Tensor]) -> Tensor:
        rows = [part.reshape(shape) for part, shape in zip(parts, self._rows, strict=True)]
        return torch.cat([*rows, self._padding], dim=1)

    def _parts(self, flat: Tensor) -> Sequence[Tensor]:
        return flat[:, : sum(self.sizes)].split(self.sizes, dim=1)

    def gradient(self, losses: Any, upstream: Any = None) -> Tensor:
        """Of each member's loss, in the shape of `weights`. With `upstream`, of Σ losses × upstream, or of lists."""
        # Summed, not averaged: each member's gradient must not depend on the stack's size.
        upstream = torch.ones_like(losses) if upstream is None else upstream
        parts: Any = torch.autograd.grad(losses, self.parameters, upstream, allow_unused=True)
        if self.unreached:
            self.unreached = {place for place in self.unreached if parts[place] is None}
        return self._flat(
            [torch.zeros_like(p) if g is None else g for p, g in zip(self.parameters, parts, strict=True)]
        )

    def step(self, gradient: Tensor, rate_factor: float = 1.0) -> None:  # type: ignore[override]
        """Take one step against a gradient, which may be overwritten."""
        if self.clip or self.norm is None:
            self.norm = gradient.norm(dim=1, keepdim=True)
            if self.clip:
                gradient *= (self.clip / (self.norm + 1e-6)).clamp_(max=1)
        self.updates, self.rate_factor = self.updates + 1, rate_factor
        self.param_groups[0]["lr"] = self._first_rate * rate_factor  # For Lightning's LearningRateMonitor.
        self.update(gradient)

    step.hooked = True  # type: ignore[attr-defined]  # Or torch would wrap it for its profiler, at a tenth of a step.

    def update(self, gradient: Tensor) -> None:
        raise NotImplementedError

    def _move(self, direction: Tensor, factor: float = 1.0) -> None:
        self.weights.addcmul_(direction, self.rates, value=-self.rate_factor * factor)

    def buffer(self, name: str) -> Tensor:
        """A part of the optimizer's state, which starts at zero."""
        if name not in self.buffers:
            self.buffers[name] = torch.zeros_like(self.weights)
        return self.buffers[name]

    def state_dict(self, member: int | None = None) -> dict[str, Any]:
        buffers = {name: rows if member is None else rows[member, None].clone() for name, rows in self.buffers.items()}
        return {"updates": self.updates, "buffers": buffers, "unreached": sorted(self.unreached)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """One member's state goes to all."""
        self.updates, self.unreached = state["updates"], set(state.get("unreached", ()))
        self.buffers = {name: torch.empty_like(self.weights).copy_(rows) for name, rows in state["buffers"].items()}


class SGD(Optimizer):
    def __init__(
        self, parameters: Iterable[nn.Parameter], rates: Sequence[float], clip: float | None = None, momentum: float = 0
    ) -> None:
        within("optimizer.momentum", momentum, 0, 1)
        super().__init__(parameters, rates, clip)
        self.momentum = momentum

    def update(self, gradient: Tensor) -> None:
        self._move(self.buffer("velocity").mul_(self.momentum).add_(gradient) if self.momentum else gradient)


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

    def update(self, gradient: Tensor) -> None:
        square = self.buffer("square").mul_(self.alpha).addcmul_(gradient, gradient, value=1 - self.alpha)
        self._move(gradient.div_(square.sqrt().add_(self.eps)))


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

    def update(self, gradient: Tensor) -> None:
        first, second = self.betas
        mean = self.buffer("mean").lerp_(gradient, 1 - first)
        square = self.buffer("square").mul_(second).addcmul_(gradient, gradient, value=1 - second)
        unbias = (1 - second**self.updates) ** 0.5
        spread = torch.sqrt(square, out=gradient).add_(self.eps * unbias)
        self._move(torch.div(mean, spread, out=spread), unbias / (1 - first**self.updates))


class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter 2019)."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        rates: Sequence[float],
        clip: float | None = None,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        within("optimizer.weight_decay", weight_decay, 0)
        super().__init__(parameters, rates, clip, betas, eps)
        self.weight_decay = weight_decay

    def update(self, gradient: Tensor) -> None:
        self._move(self.weights, self.weight_decay)
        super().update(gradient)


class Unstacked(Optimizer):
    """Any `torch.optim` optimizer, for a stack of one. It is given each layer's matrix and bias in their own shapes."""

    def __init__(
        self, make: partial[Any], parameters: Iterable[nn.Parameter], rates: Sequence[float], clip: float | None
    ) -> None:
        super().__init__(parameters, rates, clip)
        name = ", ".join([make.func.__name__, *make.keywords])
        self.stacking = Stacking(f"the optimizer ({name}) has no stacked form", alone=True)
        if make.func is torch.optim.LBFGS:
            once = make.keywords.get("max_iter", 1) == 1 and not make.keywords.get("line_search_fn")
            require(once, "A step evaluates its batch once, so LBFGS takes only max_iter=1 and no line search.")
            make = partial(make, max_iter=1)
        own = (
            p.shape if p.numel() == size else p.shape[1:] for p, size in zip(self.parameters, self.sizes, strict=True)
        )
        self.shapes = [
            part for p, whole in zip(self.parameters, own, strict=True) for part in getattr(p, "shapes", [whole])
        ]
        # A stack of none still has the optimizer check its settings.
        self.leaves = self._leaves(self.weights) if rates else [torch.zeros([1] * len(shape)) for shape in self.shapes]
        try:
            self.inner = make(self.leaves, lr=self._first_rate or 1)
        except ValueError as error:
            raise InputError(f"{make.func.__name__} refuses its settings: {error}") from error

    def _leaves(self, flat: Tensor) -> list[Tensor]:
        parts = flat[0, : sum(self.sizes)].split([math.prod(shape) for shape in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def update(self, gradient: Tensor) -> None:
        for leaf, part in zip(self.leaves, self._leaves(gradient), strict=True):
            leaf.grad = part
        for group in self.inner.param_groups:
            group["lr"] = self._first_rate * self.rate_factor
        self.inner.step(lambda: 0.0)

    def state_dict(self, member: int | None = None) -> dict[str, Any]:
        return super().state_dict() | {"state": self.inner.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.inner.load_state_dict(self.inner.state_dict() | {"state": state.get("state", {})})


STACKED: dict[Any, type[Optimizer]] = {
    torch.optim.SGD: SGD,
    torch.optim.RMSprop: RMSprop,
    torch.optim.Adam: Adam,
    torch.optim.AdamW: AdamW,
}


def stacked(
    make: Callable[..., Any], parameters: Iterable[nn.Parameter], rates: Sequence[float], clip: float | None = None
) -> Optimizer:
    """The counterpart of a `torch.optim` class, or of a partial of one, for parameters with a member axis."""
    make = partial(make)
    require("lr" not in make.keywords, "An optimizer's rate is set by lr.level and lr.ratio, not by optimizer.lr.")
    ours = STACKED.get(make.func)
    if ours and all(names(ours, keyword) for keyword in make.keywords):
        return ours(parameters, rates, clip, **make.keywords)
    return Unstacked(make, parameters, rates, clip)
