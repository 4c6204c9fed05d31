"""A user's ordinary, batch-first `nn.Module`s as a stack: by `torch.func` where that works, else one at a time."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from gensweep.errors import require
from gensweep.stack.network import Network, Stacking
from gensweep.stack.streams import Streams, initial_streams, seeded
from gensweep.targets import Config, instantiate, locate

Shape = tuple[int, ...]
PROBE_ROWS = 5


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict(chain(module.named_parameters(), module.named_buffers()))


class _BatchLast(TorchFunctionMode):
    """Has `nn.Linear` lay its output out with the batch last, where narrow layers still fill whole SIMD registers."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.linear and len(args) == 3 and args[0].ndim == args[1].ndim == 2 and args[2] is not None:
            x, matrix, bias = args
            return (matrix @ x.T).add_(bias.unsqueeze(1)).T
        return function(*args, **kwargs or {})


class Modules(Network):
    """One module for each member. With several, `module` holds all their tensors, with the member as the first axis.

    Members share the random numbers that a module draws from torch, as for dropout. So such modules are stacked only
    across rates and datasets, and a run's result still depends on its own seed alone.
    """

    def __init__(self, modules: Sequence[nn.Module], inputs: Shape, randomness: str = "same") -> None:
        super().__init__()
        self.module, self.members, self.inputs, self.randomness = modules[0], len(modules), inputs, randomness
        self._dense = all(isinstance(m, nn.Linear) or not list(m.parameters(False)) for m in self.module.modules())
        if len(modules) > 1:
            for alike in zip(*(_tensors(module).values() for module in modules), strict=True):
                alike[0].data = torch.stack([tensor.detach() for tensor in alike])

    def forward(self, x: Tensor, random: Streams) -> Tensor:
        rows = x.mT.unflatten(-1, self.inputs)
        with random.as_global():
            if self.members == 1:
                y = self.module(rows[0].contiguous())[None]
            else:
                y = vmap(self._member, randomness=self.randomness)(_tensors(self.module), rows)
        return y.reshape(*rows.shape[:2], -1).mT.to(x.dtype)

    def _member(self, tensors: dict[str, Tensor], rows: Tensor) -> Tensor:
        if not self._dense:
            return functional_call(self.module, tensors, rows.contiguous())
        with _BatchLast():
            return functional_call(self.module, tensors, rows)


@dataclass(frozen=True)
class Cost:
    """Of one row's way through a module: the values that it makes, its multiplications, and the layers called."""

    units: int = 0
    products: int = 0
    layers: int = 0


def cost_of(module: nn.Module, call: Any, rows: int) -> Cost:
    """Measured while `call` passes `rows` rows through the module."""
    seen: list[tuple[int, int]] = []

    def count(layer: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor) and len(output.shape) > 1 and len(output) == rows:
            weights = sum(parameter.numel() for parameter in layer.parameters())
            seen.append((output[0].numel(), weights * output[0, 0].numel()))

    layers = [m for m in module.modules() if not [name for name, _ in m.named_children() if name != "parametrizations"]]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    try:
        call()
    finally:
        for hook in hooks:
            hook.remove()
    return Cost(sum(units for units, _ in seen), sum(products for _, products in seen), len(seen))


class Described(Network):
    """A stack of none: what planning needs to know of a module, found by trying it."""

    def __init__(self, module: nn.Module, stacking: Stacking, cost: Cost, bounds: tuple[float, float]) -> None:
        super().__init__()
        self.stacking, self.cost, self.bounds = stacking, cost, bounds
        self.weights = nn.ParameterList(
            nn.Parameter(p.new_empty(0, *p.shape), p.requires_grad) for p in module.parameters()
        )


def _behaviour(network: Modules, x: Tensor) -> list[Tensor]:
    """Outputs and gradients over two training steps, then in evaluation, and the buffers; by member."""
    seen, trained = [], [parameter for parameter in network.parameters() if parameter.requires_grad]
    random = Streams([0], "probe")
    for training in (True, True, False):
        y = network.train(training)(given := x.clone().requires_grad_(), random)
        seen += [y, *torch.autograd.grad(y.sin().sum(), [given, *trained], materialize_grads=True)]
    return [tensor.detach().reshape(len(x), -1).double() for tensor in (*seen, *network.buffers())]


def _mismatch(make: Any, seeds: Sequence[int], inputs: Shape, randomness: str) -> str | None:
    """Why a stack of these seeds does not do what its modules do one by one."""
    x = Streams(range(len(seeds)), "probe").normal(math.prod(inputs), PROBE_ROWS)
    alone = [_behaviour(Modules([make(seed)], inputs), x[[member]]) for member, seed in enumerate(seeds)]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            together = _behaviour(Modules([make(seed) for seed in seeds], inputs, randomness), x)
    except Exception as error:
        return str(error).strip().partition("\n")[0].partition(". ")[0][:160]
    expected = [torch.cat(parts) for parts in zip(*alone, strict=True)]
    # Some gradients, such as a bias's before BatchNorm, are nothing but rounding error.
    noise = 1e-5 * max(tensor.norm() for tensor in expected)
    same = all((a - b).norm() <= 1e-3 * b.norm() + noise for a, b in zip(together, expected, strict=True))
    return None if same else "it gives other results there"


def _stacking(name: str, make: Any, inputs: Shape) -> Stacking:
    if not _mismatch(make, (0, 1), inputs, "error"):
        return Stacking(f"{name} is stacked by torch.func")
    if reason := _mismatch(make, (0, 0), inputs, "same"):
        normed = any("SpectralNorm" in type(part).__name__ for part in make(0).modules())
        reason = "it has spectral norm" if normed else reason
        return Stacking(f"{name} does not run under torch.func ({reason})", alone=True)
    return Stacking(f"{name} is stacked by torch.func, a seed at a time, as it draws random numbers", one_seed=True)


def _module(config: Config, role: str, inputs: Shape, offered: Config, seed: int) -> nn.Module:
    with seeded(Streams([seed], role).key):
        module = instantiate(config, **offered)
        require(isinstance(module, nn.Module), f"The {role} {config['_target_']} is not a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, _tensors(module).values())):
            module(torch.randn(PROBE_ROWS, *inputs))
        return module


def is_stacked(config: Config) -> bool:
    """Whether it names a `Network`, and not an ordinary module."""
    return isinstance(kind := locate(config["_target_"]), type) and issubclass(kind, Network)


def network(config: Config, role: str, members: int, inputs: Shape, outputs: Shape, **offered: Any) -> Network:
    """The stack that a config describes. Its constructor is given those of `offered` that it names."""
    if is_stacked(config):
        return instantiate(config, given={"members": members}, **offered)
    make = partial(_module, config, role, inputs, offered)
    for name in offered.keys() & config.keys():
        given = tuple(config[name]) if isinstance(config[name], list) else config[name]
        remedy = f"Set model.latent={given} instead." if name == "latent" else "Leave it out."
        require(given == offered[name], f"{role}.{name} is {given}, but the model's is {offered[name]}. {remedy}")
    if members:
        return Modules([make(seed) for seed in initial_streams(members).seeds], inputs)

    described = _described(make, name := f"the {role} {config['_target_']}", inputs, outputs)
    squashed = role == "discriminator" and described.bounds == (0, 1)
    require(not squashed, f"Remove the last sigmoid from {name}: the losses take raw scores, and would barely learn.")
    return described


def _described(make: Any, name: str, inputs: Shape, outputs: Shape) -> Described:
    module, x = make(0), torch.linspace(-1, 1, PROBE_ROWS * math.prod(inputs)).view(PROBE_ROWS, *inputs)
    require(any(p.requires_grad for p in module.parameters()), f"There is no parameter to train in {name}.")
    with seeded(0):
        try:
            y = module(x.clone().requires_grad_() + 0)
        except RuntimeError as error:
            error.add_note(
                f"That is {name}, given a batch of shape {tuple(x.shape)}. model.latent sets the noise's size."
            )
            raise
        cost = cost_of(module, partial(module, x), PROBE_ROWS)
    found = tuple(y.shape) if isinstance(y, Tensor) else type(y).__name__
    fits = isinstance(y, Tensor) and y.shape[:1] == (PROBE_ROWS,) and y[0].numel() == math.prod(outputs)
    require(fits, f"For an input of shape {tuple(x.shape)}, {name} gives {found}, not {(PROBE_ROWS, *outputs)}.")
    return Described(module, _stacking(name, make, inputs), cost, _bounds(y))


def _bounds(y: Tensor) -> tuple[float, float]:
    """Those of the last operation that computed `y`, but for a change of shape."""
    node: Any = y.grad_fn
    while node and node.name().startswith(("View", "Reshape", "Squeeze", "Unsqueeze")):
        node = node.next_functions[0][0]
    last = node.name().partition("Backward")[0] if node else ""
    return {"Tanh": (-1.0, 1.0), "Sigmoid": (0.0, 1.0)}.get(last, Network.bounds)
