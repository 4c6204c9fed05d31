"""A run's networks, to and from its record and its weights. Loading calls only code that the user has imported."""

import importlib.util
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from torch import Tensor, nn

from gensweep import files, store, targets
from gensweep.errors import InputError, require
from gensweep.samplers.base import Stored
from gensweep.stack.streams import Streams
from gensweep.store import format1

Weights = Mapping[str, Tensor]
OURS = ("gensweep.models.", "gensweep.networks.", "gensweep.samplers.")
HARMLESS = ("torch.nn.", "torch.optim.", "torch.distributions.")


def under(prefix: str, weights: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): value for name, value in weights.items() if name.startswith(f"{prefix}.")}


def of_member(state: Weights, member: int, members: int) -> dict[str, Tensor]:
    """From a stack's `state_dict`. In a stack of one, a user's module has no member axis."""
    return {name: value[member, None] if members > 1 else value for name, value in state.items()}


def describe(network: Stored) -> dict[str, Any]:
    kind = type(network)
    return {"class": f"{kind.__module__}:{kind.__name__}", "dim": network.dim, "arguments": network.arguments}


def rebuild(kind: type[Any], dim: int, arguments: Mapping[str, Any], weights: Weights, seed: int) -> Any:
    """A stack of one, in evaluation mode. Its seed brings back what its constructor drew and did not register."""
    with Streams([seed], "weights").initialising():
        network = kind(1, dim, **arguments)
    if any(value.dtype == torch.float64 for value in weights.values()) and not any(
        value.dtype == torch.float32 for value in weights.values()
    ):
        network.double()
    assign(network, weights, 1, f"The stored {kind.__name__}")
    return network.eval()


def assign(module: nn.Module, weights: Weights, members: int, title: str) -> None:
    """Give one member's weights to every member."""
    state = module.state_dict()
    sizes = {name: value.numel() * members for name, value in weights.items()}
    odd = sorted({name for name, _ in sizes.items() ^ {name: value.numel() for name, value in state.items()}.items()})
    require(not odd, f"{title} does not fit these networks: {', '.join(odd[:3])} is missing, or has another size.")
    module.load_state_dict({n: weights[n].reshape(1, -1).expand(members, -1).reshape(state[n].shape) for n in state})


def write(folder: Path, weights: Weights, scaling: Mapping[str, np.ndarray]) -> None:
    arrays = {name: (v.float() if v.dtype == torch.bfloat16 else v).cpu().numpy() for name, v in weights.items()}
    arrays |= {f"scaling.{name}": value for name, value in scaling.items()}
    files.write(folder / store.WEIGHTS, save({name: np.ascontiguousarray(value) for name, value in arrays.items()}))


def read(folder: Path, record: store.Record) -> tuple[dict[str, Tensor], dict[str, np.ndarray]]:
    """The networks' weights and the scaling's arrays."""
    try:
        arrays = load_file(folder / store.WEIGHTS)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{folder / store.WEIGHTS} cannot be read: {error}") from error
    weights = {name: torch.from_numpy(value) for name, value in arrays.items() if not name.startswith("scaling.")}
    if record["sampler"].get("weights") == "format 1 GAN":
        weights = format1.gan_weights(weights)
    return weights, under("scaling", arrays)


def trusted(target: str, modules: Collection[str]) -> Any:
    """What a stored run names, if it is safe to call.

    That is a class of network from a module that is already imported, the user's own code once imported, and anything
    in `modules`. Nothing is imported for a run's sake but our own networks.
    """
    module = str(target).rpartition(".")[0]
    if module in modules:
        return targets.locate(target)
    if str(target).startswith(OURS) and importlib.util.find_spec(module):
        importlib.import_module(module)
    found = targets.already_imported(target)
    if isinstance(found, type):
        home = f"{found.__module__}."
        if home.startswith(HARMLESS) or (issubclass(found, nn.Module) and not home.startswith("torch.")):
            return found
    if not targets.is_users_own(found):
        raise InputError(f"This run needs {target}. If you trust it, import it first (--import {module}).")
    return found


def restore(description: Mapping[str, Any], weights: Weights, seed: int, modules: Collection[str]) -> Any:
    """`rebuild`, from what `describe` gave and a file has held since."""
    kind = trusted(description["class"].replace(":", "."), modules)
    require(isinstance(kind, type) and issubclass(kind, Stored), f"{description['class']} is not a stored network.")
    for target in targets.targets_in(description["arguments"]):
        trusted(target, modules)
    return rebuild(kind, description["dim"], description["arguments"], weights, seed)
