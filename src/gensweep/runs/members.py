"""A stack's members, each as the model that `gensweep.load` would give."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from gensweep import weights
from gensweep.data.dataset import Dataset
from gensweep.kernels.door import fuse
from gensweep.models.base import Model
from gensweep.pictures import picture
from gensweep.runs.plan import Stack
from gensweep.runs.prepared import PreparedData
from gensweep.samplers.base import Stored
from gensweep.trained import Trained


class Snapshot:
    """A copy of a stack's weights as they would be stored now: `best` if given, else their EMA if there is one."""

    def __init__(self, model: Model, stack: Stack, best: Tensor | None = None) -> None:
        self.stack, self.device = stack, next(model.parameters()).device
        self.networks = {name: child for name, child in model.named_children() if isinstance(child, Stored)}
        with model.evaluating(best):
            self.state = {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()}

    def weights(self, member: int) -> dict[str, Tensor]:
        return weights.of_member(self.state, member, len(self.stack.runs))

    def _network(self, name: str, member: int) -> Any:
        run, stacked = self.stack.runs[member], self.networks[name]
        own = weights.under(name, self.weights(member))
        network = weights.rebuild(type(stacked), stacked.dim, stacked.arguments, own, run.seed).to(self.device)
        if run.machine.kernels:
            fuse(network)
        return network

    def trained(self, member: int, prepared: PreparedData) -> Trained:
        discriminator = partial(self._network, "discriminator", member) if "discriminator" in self.networks else None
        units = prepared.units(self.stack.runs[member].scaling)
        return Trained(self._network("sampler", member), units, discriminator=discriminator)


def picture_of(model: Trained, dataset: Dataset, samples: np.ndarray, landscape: bool) -> bytes:
    """With `landscape`, data in the plane lie over the discriminator's scores or the model's log-density."""
    if dataset.image:  # The same noise every time, so that each image can be followed. A line for each class.
        labels = [name for name, share in (model.units.labels or {}).items() if share and model.sampler.classes][:10]
        lines = [model.rows(10, k, {"label": label}) for k, label in enumerate(labels)]
        samples = np.concatenate(lines) if lines else model.rows(100)
    critic = model.discriminator if model.has_discriminator and not model.sampler.classes else None
    heights = critic or (model.log_prob if model.sampler.has_density() else None)
    plane = landscape and dataset.dim == 2 and not dataset.schema
    return picture(dataset.shown, samples, dataset.names, dataset.image, heights if plane else None)
