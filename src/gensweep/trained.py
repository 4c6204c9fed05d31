"""A finished run's model: saved, loaded and sampled."""

from __future__ import annotations

import importlib
import itertools
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from gensweep import files, store
from gensweep.data.units import Units
from gensweep.errors import InputError, require, whole
from gensweep.samplers.base import Sampler
from gensweep.stack.mlp import fuse
from gensweep.stack.streams import Streams

if TYPE_CHECKING:
    import pandas as pd

CELLS_AT_ONCE = 2**18
FUSE_FROM = 10**9
"""Rows × parameters from which the kernels repay the time that they take to load."""


class Trained:
    """
    Attributes:
        settings: The run's settings, by their dotted names.
        scores: Its row of results.csv.
    """

    def __init__(self, sampler: Sampler, units: Units, record: store.Record | None = None) -> None:
        self.sampler, self.units, self._record = sampler, units, record or {}
        self.settings: dict[str, Any] = record["settings"] if record else {}
        self.scores: dict[str, Any] = record["scores"] if record else {}

    def _piece(self, n: int, seed: int, number: int) -> np.ndarray:
        random = Streams([seed], "sample", number, like=next(self.sampler.parameters()))
        rows = self.units.decode(self.sampler.sample(random, n)[0].numpy())
        if not np.isfinite(rows).all():
            raise FloatingPointError("The model's samples are not finite. Train it with a lower lr.level.")
        return rows

    def pieces(self, n: int, seed: int = 0) -> Iterator[np.ndarray]:
        """`rows`, in arrays of bounded size."""
        whole("n", n)
        whole("seed", seed, 0)
        size = max(1, CELLS_AT_ONCE // self.sampler.dim)
        asked = [(min(size, n - done), seed, number) for number, done in enumerate(range(0, n, size))]
        if n * sum(p.numel() for p in self.sampler.parameters()) < FUSE_FROM:
            yield from itertools.starmap(self._piece, asked)
            return
        fuse(self.sampler)
        threads = torch.get_num_threads()
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            for first in range(0, len(asked), threads):
                yield from pool.map(lambda piece: self._piece(*piece), asked[first : first + threads])
        torch.set_num_threads(threads)

    def rows(self, n: int, seed: int = 0) -> np.ndarray:
        """Samples in the form of a dataset's splits: categories as codes, and no constant columns."""
        return np.concatenate(list(self.pieces(n, seed)))

    def sample(self, n: int, seed: int = 0) -> np.ndarray | pd.DataFrame:
        """n rows in the data's own units: a DataFrame if it was trained on a table, else an (n, D) array."""
        return self.units.present(self.rows(n, seed))

    def was_trained_on(self, path: Path) -> bool:
        """Whether `path` is the data's file, or a copy of it."""
        if known := self._record.get("file"):
            return files.has_fingerprint(path, known)
        named = self.settings.get("dataset.path")  # All that format 1 has, and relative to an unknown folder.
        parts = [part for part in Path(named or "").parts if part not in ("..", "~")]
        return bool(parts) and path.exists() and list(path.resolve().parts[-len(parts) :]) == parts

    @torch.no_grad()
    def log_prob(self, data: Any) -> np.ndarray:
        """The log-density of each row, in the data's own units. GANs and flow matching have none."""
        rows = self.units.rows_of(data)
        rows = rows.reshape(-1, 1) if self.sampler.dim == 1 and rows.ndim == 1 else np.atleast_2d(rows)
        require(rows.shape[1:] == (self.sampler.dim,), f"Expected shape (n, {self.sampler.dim}), not {rows.shape}.")
        z = torch.as_tensor(self.units.scaling.forward(rows)).to(next(self.sampler.parameters()))
        scaled = torch.cat([self.sampler.log_prob(some.T[None])[0] for some in z.split(4096)])
        return scaled.cpu().numpy() + self.units.scaling.log_slope(rows).sum(axis=1)


def member_of(stack: Sampler, member: int) -> Sampler:
    """One member as a stack of its own."""
    sampler = type(stack)(1, stack.dim, **stack.arguments)
    sampler.load_state_dict({name: value[member, None] for name, value in stack.state_dict().items()}, assign=True)
    if any(getattr(module, "fused", None) for module in stack.modules()):
        fuse(sampler)
    return sampler.to(next(stack.parameters()).device).eval()


def save_model(folder: Path, model: Trained) -> dict[str, Any]:
    """Write the weights, and return the description that `load` needs in the run's record."""
    sampler, (units, scaling) = model.sampler, model.units.stored()
    arrays = {f"sampler.{name}": value.cpu().numpy() for name, value in sampler.state_dict().items()}
    arrays |= {f"scaling.{name}": value for name, value in scaling.items()}
    files.write(folder / store.WEIGHTS, save({name: np.ascontiguousarray(value) for name, value in arrays.items()}))
    return {
        "class": f"{type(sampler).__module__}:{type(sampler).__name__}",
        "dim": sampler.dim,
        "arguments": sampler.arguments,
        **units,
    }


def _sampler_class(path: str) -> type[Sampler]:
    """A run may name a class, but never makes us import a module that is not our own."""
    module, _, name = path.partition(":")
    if module.rpartition(".")[0] == "gensweep.samplers":
        importlib.import_module(module)
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not (isinstance(found, type) and issubclass(found, Sampler)):
        raise InputError(f"This run needs the sampler {path}. If you trust it, import it first (--import {module}).")
    return found


def _run_folder(path: Path) -> Path:
    require(path.is_dir(), f"There is no run folder {path}.")
    if (path / store.RECORD).exists():
        return path
    sweep = store.Sweep(path)
    if (sweep.best / store.RECORD).exists():
        return sweep.best
    rows = sweep.rows()
    require(rows, f"{path} holds no finished run.")
    best = path / min((row for row in rows if row["data"] == rows[0]["data"]), key=store.validation_error)["run"]
    require(len(rows) == 1, f"{path} is a sweep of {len(rows)} runs. Name one, such as {best}.")
    return best


def load(run: Path | str, device: str = "cpu") -> Trained:
    """Open a run's folder, a study's, or that of a sweep of one run. No code from it is executed."""
    folder = _run_folder(Path(run))
    record = store.read_json(folder / store.RECORD)
    require(record["status"] == "ok", f"{folder} has no model: its status is {record['status']}.")
    saved = record["sampler"]
    sampler = _sampler_class(saved["class"])(1, saved["dim"], **saved["arguments"])
    try:
        arrays = load_file(folder / store.WEIGHTS)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{folder / store.WEIGHTS} cannot be read: {error}") from error

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}

    sampler.load_state_dict({name: torch.from_numpy(value) for name, value in under("sampler.").items()}, assign=True)
    units = Units.restore(saved, under("scaling."))
    return Trained(sampler.to(device).eval(), units, record)
