"""A sweep's folder."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from gensweep import files
from gensweep.errors import InputError, require
from gensweep.store import format1, records
from gensweep.store.monitor import Monitor
from gensweep.store.ownership import PRIVATE, Ownership
from gensweep.store.records import LEADING, RECORD, RUN_FILES, SCORES, Damaged, Record

MANIFEST, RESULTS, SELECTION, REPORT = "sweep.json", "results.csv", "selection.json", "report.html"
BEST = [f"best/{name}" for name in RUN_FILES]


def read_record(run: Path) -> Record:
    """Of a run's folder, in today's form whatever its format."""
    return format1.migrated(records.read_json(run / RECORD))


class Sweep:
    """A sweep's folder. A single run is a sweep of one.

    Args:
        study: What `select` is asked to do here. A folder holds one study, or else any number of sweeps.
    """

    def __init__(self, folder: Path | str, study: Mapping[str, Any] | None = None) -> None:
        self.folder, self.study = Path(folder), study
        self.runs, self.checkpoints, self.best = (self.folder / name for name in ("runs", "checkpoints", "best"))
        self.manifest, self.results, self.selection = (self.folder / name for name in (MANIFEST, RESULTS, SELECTION))
        self._ownership = Ownership(self.folder)
        self._finished: dict[str, Record] = {}

    def check(self) -> None:
        """Refuse a folder in which training would replace somebody else's files, or mix two studies."""
        self._ownership.check([MANIFEST, RESULTS, *([SELECTION, REPORT, *BEST] if self.study else [])])
        if self.manifest.exists():
            known = self.describe()
            theirs = known.get("study") or (known["format"] == 1 and self.selection.exists()) or None
            kind = (
                "a sweep"
                if theirs is None
                else "a study of another table, or with other options"
                if self.study
                else "a study"
            )
            require(theirs == self.study, f"{self.folder} already holds {kind}. Choose another folder.")

    @contextmanager
    def locked(self, name: str = "sweep", patience: float = 5) -> Iterator[None]:
        self._ownership.claim()
        try:
            lock = FileLock(self.folder / PRIVATE / f"{name}.lock").acquire(timeout=patience)
        except Timeout:
            raise InputError(
                f"Another sweep is writing to {self.folder}. Wait for it, or use another folder."
            ) from None
        with lock:
            yield

    def describe(self) -> Record:
        """The settings that have been overridden, and the runs that have been asked for."""
        return records.read_json(self.manifest) if self.manifest.exists() else {"settings": [], "runs": []}

    def names(self) -> list[str]:
        """Of the runs that have been asked for or, if the list of those was lost, that have a folder."""
        folders = (path.name for path in self.runs.glob("*-" + "[0-9a-f]" * 12))
        return self.describe()["runs"] if self.manifest.exists() else sorted(folders)

    def monitors(self) -> Mapping[str, Monitor]:
        """What each dataset's runs are ranked by."""
        known = self.describe().get("monitors", {})
        return defaultdict(Monitor, {data: Monitor(**monitor) for data, monitor in known.items()})

    def announce(self, settings: Iterable[str], runs: Iterable[str], monitors: Mapping[str, Monitor]) -> None:
        """`monitors` are by dataset. The latest count."""
        known = self.describe()
        known["monitors"] = known.get("monitors", {}) | {data: asdict(monitor) for data, monitor in monitors.items()}
        asked = {"settings": settings, "runs": runs}
        known |= {key: list(dict.fromkeys([*known[key], *new])) for key, new in asked.items()}
        self._ownership.publish({MANIFEST: records.as_json(known | {"study": self.study})})

    def forget(self, runs: Collection[str]) -> None:
        known = self.describe()
        known["runs"] = [name for name in known["runs"] if name not in runs]
        self._ownership.publish({MANIFEST: records.as_json(known)})
        for folder in (self.runs / name for name in runs):
            files.remove(files.matching(folder, *map(re.escape, RUN_FILES), records.EVENTS, files.SCRATCH), folder)

    def checkpoint(self, stack: str) -> Path:
        return self.checkpoints / f"{stack}.ckpt"

    def saved_checkpoints(self) -> list[Path]:
        return files.matching(self.checkpoints, r"[0-9a-f]{12}\.(ckpt|safetensors)")  # The second is format 1's.

    def record(self, name: str) -> Record | None:
        """None unless the run has ended, and its files are whole."""
        if name not in self._finished:
            try:
                record = read_record(self.runs / name)
            except FileNotFoundError, Damaged:
                return None
            record.pop("curves", None)  # They are most of it, and thousands of records may be held.
            if record["status"] in ("failed", "stopped"):
                return record
            if record["status"] == "ok" and not records.has_weights(self.runs / name):
                return None
            self._finished[name] = record
        return self._finished[name]

    def refresh(self) -> None:
        """Read the records again: some have been scored anew."""
        self._finished.clear()

    def is_finished(self, name: str) -> bool:
        """A run that failed is tried again, and one that halving stopped may yet be trained."""
        return self.record(name) is not None and name in self._finished

    def reopen(self, name: str) -> None:
        """Before another attempt at a run, remove the record of the last, which must not pass for the new one's."""
        if (self.runs / name / RECORD).exists() and not self.is_finished(name):
            files.remove([self.runs / name / RECORD])

    def write_failure(self, name: str, record: Record, text: str) -> bool:
        """False if the run has a record. On NFS only the server knows that, and an exclusive create asks it."""
        (self.runs / name).mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError), (self.runs / name / RECORD).open("xb") as file:
            files.write(self.runs / name / records.TRACEBACK, text)
            file.write(records.as_json(record))
            return True
        return False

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
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows(map(records.inert, cells) for cells in (columns, *(map(row.get, columns) for row in rows)))
        self._ownership.publish({RESULTS: text.getvalue().encode()})

    def write_report(self, page: str, parts: Mapping[str, bytes]) -> Path:
        """The page, and its tables and figures. Those of an earlier report go."""
        contents = {f"report/{name}": content for name, content in parts.items()}
        self._ownership.publish(contents | {REPORT: page.encode()})
        earlier = (f"report/{path.name}" for path in files.matching(self.folder / "report", ".*"))
        self._ownership.retract(name for name in earlier if name not in contents)
        return self.folder / REPORT

    def write_selection(self, best: str, selection: Mapping[str, Any]) -> None:
        """`select`'s verdict, and a copy of the run that it recommends."""
        originals = (self.runs / best / name for name in RUN_FILES if name != records.OPTIMIZERS)
        copies = {f"best/{path.name}": path.read_bytes() for path in originals if path.exists()}
        self._ownership.publish(copies | {SELECTION: records.as_json({"best": best, **selection})})
        self._ownership.retract(name for name in BEST if name not in copies)

    def save_data(self, data: str, make: Callable[[], Mapping[str, np.ndarray]]) -> None:
        """Keep what a report needs of a dataset, so that it never opens the user's file."""
        try:
            self.data(data)
        except Damaged:
            records.write_arrays(self.folder / "data" / f"{data}.npz", make())

    def data(self, data: str) -> Mapping[str, np.ndarray]:
        return records.read_arrays(self.folder / "data" / f"{data}.npz")
