"""The files of one run."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from safetensors import SafetensorError, safe_open
lazy import yaml

from gensweep import files
from gensweep.errors import InputError, require

FORMAT = 2

RECORD = "run.json"
"""Written last: a run is finished once it has one."""
CONFIG = "config.yaml"
WEIGHTS = "weights.safetensors"
PICTURE = "samples.png"
ARRAYS = "arrays.npz"
OPTIMIZERS = "optimizers.pt"
SAMPLES = "samples.npz"
TRACEBACK = "error.txt"
RUN_FILES = (CONFIG, WEIGHTS, PICTURE, ARRAYS, SAMPLES, TRACEBACK, OPTIMIZERS, RECORD)
EVENTS = r"events\.out\.tfevents\.\d+(\.scores\d+)?"
NETWORKS = ("sampler", "discriminator")
"""The keys of a record that describe a network."""

LEADING = ("model", "dataset", "size", "seed", "recipe", "lr.level", "lr.ratio", "steps")
SCORES = ("parameters", "dim", "n_test", "val_kl", "kl", "kl_se", "kl_floor", "val_mdl", "mdl")

Record = dict[str, Any]


class Damaged(InputError):
    """A file of ours that has been cut short or garbled."""


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(content: Mapping[str, Any]) -> bytes:
    return json.dumps(_finite({**content, "format": FORMAT}), separators=(",", ":")).encode()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    files.write(path, as_json(content))


def read_json(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise Damaged(f"{path} is damaged, or is not gensweep's ({error}).") from error
    require(version <= FORMAT, f"{path} has format {version}, from a newer gensweep. This one reads up to {FORMAT}.")
    return content


def read_config(run: Path) -> dict[str, Any]:
    return yaml.load((run / CONFIG).read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with files.replacing(path) as scratch:
        np.savez(scratch, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (FileNotFoundError, EOFError, ValueError, BadZipFile) as error:
        raise Damaged(f"{path} is missing or damaged. Run the sweep's command again to mend it.") from error


def has_weights(folder: Path) -> bool:
    """Whether a run's weights are there, and whole."""
    try:
        with safe_open(folder / WEIGHTS, "np"):
            return True
    except OSError, SafetensorError:
        return False


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from reading text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
