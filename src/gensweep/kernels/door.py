"""The one way in to the kernels. Each is tried against autograd on the model as it is, and steps aside if they differ.

So an edit to a loss or a layer simply takes effect, and a user's loss that a kernel happens to compute gets it.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gensweep.kernels import blas
from gensweep.stack import mlp as reference
from gensweep.stack.mlp import MLP
from gensweep.stack.streams import Streams
lazy from gensweep.kernels.affine import gradients as affine
lazy from gensweep.kernels.critic import GAMES, gradients
lazy from gensweep.kernels.mlp import KINDS, forward  # Compiles the kernels, or loads them from Numba's cache.

BLAS_FROM = 2**18
"""Weights in a layer from which they no longer fit a core's cache, and BLAS is quicker."""
PROBE_ROWS = 48
PROBE_SCALES = (1, 8)
"""Of the rows that are tried. The larger reaches an edit that only shows far out, such as a clamp."""
NEARER_SCALES, TAME = (4, 2, 1), 1e7
"""A deep flow blows far rows up until its gradient is mostly rounding. Past that norm, nearer rows are tried."""
TOLERANCE = 3e-4
MANY_WEIGHTS = 2**19
"""In a network with more, rounding flips some rectifier, and so its gradient has ten times the tolerance."""

Gradients = dict[str, Callable[..., tuple[Tensor, Tensor]]]
_verdicts: dict[Any, bool] = {}


def _agree(ours: Sequence[Tensor], theirs: Sequence[Tensor]) -> bool:
    if [tensor.shape for tensor in ours] != [tensor.shape for tensor in theirs]:
        return False
    allowed = (TOLERANCE * (10 if b.numel() > MANY_WEIGHTS else 1) * b.norm() + 1e-6 for b in theirs)
    close = [(a - b).norm() <= most for a, b, most in zip(ours, theirs, allowed, strict=True) if most.isfinite()]
    return bool(close) and all(close)


def _mlp_agrees(mlp: MLP, kernel: Callable[..., Tensor]) -> bool:
    probe, random = copy.copy(mlp), Streams([0], "probe")
    probe._parameters = {"weights": nn.Parameter(torch.empty(1, *mlp.weights.shape[1:]))}
    probe.initialise(random, gain=2)
    x = torch.cat([scale * random.normal(mlp.widths[0], PROBE_ROWS) for scale in PROBE_SCALES], dim=-1)

    def behaviour(forward: Callable[..., Tensor]) -> list[Tensor]:
        y = forward(probe, given := x.clone().requires_grad_())
        return [y, *torch.autograd.grad(y.square().sum(), [given, probe.weights])]

    with torch.enable_grad():
        return _agree(behaviour(kernel), behaviour(type(mlp).forward))


def fuse(module: nn.Module) -> bool:
    """Send the float32 CPU perceptrons in `module` through the MLP kernel. False if there is none that it suits."""
    fused = False
    for mlp in (m for m in module.modules() if isinstance(m, MLP)):
        if mlp.weights.is_cpu and mlp.weights.dtype == torch.float32:
            if max(mlp.sizes) >= BLAS_FROM:
                mlp.baddbmm = blas.baddbmm
                continue
            code = type(mlp).forward, type(mlp).layers, reference.ACTIVATIONS[mlp.activation], mlp.widths
            if code not in _verdicts:
                _verdicts[code] = mlp.activation in KINDS and _mlp_agrees(mlp, forward)
            if _verdicts[code]:
                mlp.forward, fused = partial(forward, mlp), True  # type: ignore[method-assign]
    return fused


def _trains_exactly(model: Any, player: str, parameters: Sequence[Tensor]) -> bool:
    """The kernels check no bounds, and write a gradient for just these parameters."""
    optimizer = model.stacked_optimizers.get(player)
    return optimizer is not None and set(map(id, optimizer.parameters)) == set(map(id, parameters))


def has_one_kernel(model: Any) -> bool:
    """Whether a whole step is likely to be one kernel, for a plan to size its stacks by. It loads none."""
    layers = getattr(model.sampler, "layers", ())
    perceptrons = [getattr(layer, "s_and_t", None) for layer in layers]
    narrow = all(isinstance(mlp, MLP) and max(mlp.sizes) < BLAS_FROM for mlp in perceptrons)
    return bool(layers) and narrow and model.members.dim > 1 and not model.members.classes


def _offers(model: Any) -> Iterator[Callable[[Any], Gradients]]:
    """The kernels for whole losses that the model has the parts for, each as a way to bind it to a model."""
    perceptrons = [m for m in model.modules() if isinstance(m, MLP) and "forward" in vars(m)]
    critic = getattr(getattr(getattr(model, "discriminator", None), "network", None), "mlp", None)
    if critic in perceptrons and _trains_exactly(model, "discriminator", [critic.weights]):
        players = [("generator_loss", "discriminator_loss"), ("generator_loss",)]  # The second, if D has a penalty.
        yield from (partial(gradients, game=game, losses=losses) for losses in players for game in GAMES)
    if has_one_kernel(model):
        layers = model.sampler.layers
        if _trains_exactly(model, "train", [p for layer in layers for p in (layer.bound, layer.s_and_t.weights)]):
            yield affine


def _behaviour(probe: Any, scales: Sequence[int]) -> list[Tensor]:
    """The losses and gradients of a few steps at the start and at the end of a run. No weight moves."""
    seen: list[Tensor] = []
    for optimizer in probe.stacked_optimizers.values():
        optimizer.step, optimizer.updates = lambda gradient, rate_factor: seen.append(gradient), 1
    turn, rows = getattr(probe, "critic_steps", 1), Streams([0], "probe")
    probe.random = probe.streams("probe")
    for scale, step in zip(scales, (turn, max(turn, probe.members.steps // turn * turn)), strict=True):
        probe.steps_done = step - 1
        batch = scale * rows.normal(probe.members.dim + probe.members.classes, PROBE_ROWS)
        seen += [loss.detach() for loss in probe.step(*probe.split(batch)).values()]
    return seen


def choose(probe: Any) -> tuple[Callable[[Any], Gradients] | None, bool]:
    """The kernel for whole losses, if any, that computes what this model of one member does; and whether all that
    were tried stepped aside. It spoils the model.
    """
    probe.configure_optimizers()
    with torch.no_grad():  # A flow that starts as the identity would hide any edit.
        for optimizer in probe.stacked_optimizers.values():
            count = optimizer.weights.shape[1]  # Many small changes add up, and would blow a large flow up.
            optimizer.weights += min(0.01, 4 / count**0.5) * Streams([0], "probe").normal(count)
    if not fuse(probe) or not (offers := list(_offers(probe))):
        return None, False
    near, far = PROBE_SCALES
    for scales in ((near, scale) for scale in (far, *NEARER_SCALES)):
        expected = _behaviour(probe, scales)
        if all(tensor.norm() < TAME for tensor in expected):
            break
    for offer in offers:
        probe.gradients = offer(probe)
        try:
            if _agree(_behaviour(probe, scales), expected):
                return offer, False
        except TypeError, ValueError:  # The losses have been given other arguments.
            continue
    return None, True
