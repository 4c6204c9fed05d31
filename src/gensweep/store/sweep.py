"""What a sweep and its runs look like on disk. docs/sweeps.md describes the format."""

import csv
import io
import json
import math
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gensweep import files
from gensweep.errors import InputError, require

FORMAT = 1

RECORD = "run.json"
"""Written last: a run is finished once it has one."""
CONFIG = "config.yaml"
WEIGHTS = "weights.safetensors"
PICTURE = "samples.png"
ARRAYS = "arrays.npz"
TRACEBACK = "error.txt"

LEADING = ("model", "dataset", "size", "seed", "recipe", "lr.level", "lr.ratio", "steps")
SCORES = ("parameters", "dim", "n_test", "val_kl", "kl", "kl_se", "kl_floor", "val_mdl", "mdl")

Record = dict[str, Any]


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    files.write(path, json.dumps(_finite({"format": FORMAT, **content}), separators=(",", ":")))


def read_json(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, and run the sweep again.") from error
    require(version <= FORMAT, f"{path} has format {version}, from a newer gensweep. This one reads up to {FORMAT}.")
    return content


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with files.replacing(path) as scratch:
        np.savez(scratch, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def validation_error(scores: Mapping[str, Any]) -> float:
    """What runs are ranked by. An estimate below zero is as far from right as one above it."""
    value = scores.get("val_kl")
    return math.inf if value is None or math.isnan(value) else abs(value)


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from reading text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


class Sweep:
    """A sweep's folder. A single run is a sweep of one."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self.runs, self.checkpoints = self.folder / "runs", self.folder / "checkpoints"
        self.manifest, self.results = self.folder / "sweep.json", self.folder / "results.csv"
        self.selection = self.folder / "selection.json"
        self._finished: dict[str, Record] = {}

    @contextmanager
    def locked(self, patience: float = 5) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=patience)
        except Timeout:
            raise InputError(
                f"Another sweep is writing to {self.folder}. Wait for it, or use another folder."
            ) from None
        with lock:
            yield

    def describe(self) -> Record:
        """The settings that have been overridden, and the runs that have been asked for."""
        return read_json(self.manifest) if self.manifest.exists() else {"settings": [], "runs": []}

    def announce(self, settings: Iterable[str], runs: Iterable[str]) -> None:
        known = self.describe()
        asked = {"settings": settings, "runs": runs}
        write_json(self.manifest, {key: list(dict.fromkeys([*known[key], *new])) for key, new in asked.items()})

    def forget(self, runs: Collection[str]) -> None:
        known = self.describe()
        write_json(self.manifest, known | {"runs": [name for name in known["runs"] if name not in runs]})
        for name in runs:
            shutil.rmtree(self.runs / name, ignore_errors=True)

    def checkpoint(self, stack: str) -> Path:
        return self.checkpoints / f"{stack}.safetensors"

    def record(self, name: str) -> Record | None:
        if name not in self._finished:
            if not (self.runs / name / RECORD).exists():
                return None
            record = read_json(self.runs / name / RECORD)
            record.pop("curves", None)  # They are most of it, and thousands of records may be held.
            if record["status"] == "failed":
                return record
            self._finished[name] = record
        return self._finished[name]

    def is_finished(self, name: str) -> bool:
        """A failed run is tried again."""
        return self.record(name) is not None and name in self._finished

    def rows(self) -> list[Record]:
        """A row for each run that has ended."""
        described = self.describe()
        settings = list(dict.fromkeys([*LEADING, *described["settings"]]))
        return [
            {"run": f"runs/{name}", "status": record["status"]}
            | {key: record["settings"].get(key) for key in settings}
            | dict.fromkeys(SCORES)
            | record["scores"]
            | {"data": record["data"], "diagnosis": record["diagnosis"]}
            for name in described["runs"]
            if (record := self.record(name))
        ]

    def write_results(self) -> None:
        rows, text = self.rows(), io.StringIO()
        columns = dict.fromkeys(key for row in rows for key in row) or ("run", "status", *LEADING, *SCORES)
        writer = csv.DictWriter(text, list(columns), lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: inert(cell) for key, cell in row.items()} for row in rows)
        files.write(self.results, text.getvalue())

    def save_data(self, data: str, **arrays: np.ndarray) -> None:
        """Keep what a report needs of a dataset, so that it never opens the user's file."""
        path = self.folder / "data" / f"{data}.npz"
        if not path.exists():
            write_arrays(path, arrays)

    def data(self, data: str) -> Mapping[str, np.ndarray]:
        return read_arrays(self.folder / "data" / f"{data}.npz")
