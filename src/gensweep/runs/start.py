"""`ckpt_path`: a run that starts from a finished one's networks and optimizers."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gensweep import files, store, weights
from gensweep.errors import require
from gensweep.models.base import Model
from gensweep.runs.compose import Job
from gensweep.trained import run_folder

GROUPS = ("model", "generator", "discriminator", "recipe", "dataset")
"""With `size` and `scaling`, what the stored weights are meant for."""


def optimizer_classes(settings: Mapping[str, Any]) -> list[str]:
    return [value["_target_"] for key, value in settings.items() if key.endswith("optimizer") and value]


def _unasked_changes(job: Job, ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """The settings that differ although the command names neither them, nor another choice of their group."""
    differing = [key for key, value in theirs.items() if value is not None and ours.get(key) != value]
    unasked = [key for key in differing if key not in job.overridden and "optimizer" not in key]
    if groups := [key for key in unasked if key in GROUPS]:
        return groups
    switched = {key for key in differing if key in GROUPS}
    kept = {"model", "generator", "discriminator", "size", "scaling"} if switched <= {"dataset"} else set()
    kept = (kept | {"conditional"}) - {"scaling"} if switched else kept | {"conditional", "dataset"}
    # A built-in network's settings only repeat those under `model`.
    derived = {key for key, _ in job.references if key.partition(".")[0] in ("generator", "discriminator")}
    return [key for key in unasked if key.partition(".")[0] in kept and key not in derived]


@dataclass(frozen=True)
class Start:
    """
    Attributes:
        digest: Of the stored weights.
        steps: All that they have been trained for.
        optimizers: The classes whose state is stored; None if there is none.
    """

    folder: Path
    digest: str
    steps: int
    optimizers: list[str] | None

    @classmethod
    def of(cls, job: Job, settings: Mapping[str, Any]) -> Start:
        """`settings` are the new run's. It may differ from the stored run only where the command says so."""
        folder = run_folder(Path(str(job.config["ckpt_path"])).expanduser()).resolve()
        record = store.read_record(folder)
        require(record["status"] == "ok", f"ckpt_path is {folder}, whose status is {record['status']}.")
        theirs = record["settings"]
        asked = _unasked_changes(job, settings, theirs)
        words = shlex.join(f"{key}={str(theirs[key]).replace(' ', '')}" for key in asked)
        require(
            not asked, f"ckpt_path was trained with {words}. Add that to the command, or name what you want instead."
        )
        kept = record.get("optimizers") if (folder / store.OPTIMIZERS).exists() else None
        steps = record.get("steps_done", theirs["steps"] or 1)
        return cls(folder, files.fingerprint(folder / store.WEIGHTS)["content"], steps, kept)

    def load_networks(self, model: Model) -> None:
        stored, _ = weights.read(self.folder, store.read_record(self.folder))
        weights.assign(model, stored, len(model.members), f"ckpt_path={self.folder}")

    def load_optimizers(self, model: Model) -> None:
        model.load_optimizer_states(torch.load(self.folder / store.OPTIMIZERS, "cpu", weights_only=True))
