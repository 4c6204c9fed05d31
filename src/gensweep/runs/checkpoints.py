"""A stack's whole training state in one file. Random streams need no saving: they are named by the step."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from gensweep import files, store
from gensweep.models.base import Model


def write(path: Path, model: Model, best: dict[str, Tensor], notes: dict[str, Any]) -> None:
    groups = {"model": model.state_dict(), "best": best}
    groups |= {f"optimizer{k}": optimizer.memory for k, optimizer in enumerate(model.stacked_optimizers)}
    tensors = {f"{group}/{name}": t.cpu().contiguous().clone() for group in groups for name, t in groups[group].items()}
    updates = [optimizer.updates for optimizer in model.stacked_optimizers]
    notes = notes | {"format": store.FORMAT, "steps_done": model.steps_done, "updates": updates}
    files.write(path, save(tensors, {"notes": json.dumps(notes)}))


def read_notes(path: Path) -> dict[str, Any] | None:
    """None if the file is missing or damaged, and the stack has to start again."""
    try:
        with safe_open(path, "pt") as checkpoint:
            return json.loads(checkpoint.metadata()["notes"])
    except (OSError, SafetensorError):
        return None


def restore(path: Path, model: Model, notes: dict[str, Any]) -> dict[str, Tensor]:
    """Put the model and its optimizers back, and return `best`."""
    tensors = load_file(path, str(model.device))

    def group(name: str) -> dict[str, Tensor]:
        return {key.removeprefix(f"{name}/"): t.clone() for key, t in tensors.items() if key.startswith(f"{name}/")}

    model.load_state_dict(group("model"))
    model.steps_done = notes["steps_done"]
    for k, optimizer in enumerate(model.stacked_optimizers):
        optimizer.memory, optimizer.updates = group(f"optimizer{k}"), notes["updates"][k]
    return group("best")
