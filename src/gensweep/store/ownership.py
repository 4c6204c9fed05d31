"""The one place that decides what in a folder is ours to replace or delete.

A folder becomes ours only if none of our names is taken. From then on, two kinds of file are provably ours:

- those whose path holds a digest of ours, such as `runs/gan1-moons-4054d3652a53/run.json`;
- those with a plain name, such as `results.csv`, as long as we hold a receipt for exactly their content.
"""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from gensweep import files
from gensweep.errors import require
from gensweep.store import format1

PRIVATE = ".gensweep"
NAMES = (
    *("sweep.json", "results.csv", "selection.json", "report.html"),
    *("runs", "data", "checkpoints", "slurm", "report", "best"),
)


class Ownership:
    """A receipt is an empty file named by a digest of a path and its content, so no two writers can lose one."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.receipts = folder, folder / PRIVATE / "receipts"

    def _receipt(self, name: str, content: bytes) -> Path:
        return self.receipts / hashlib.sha256(name.encode() + b"\0" + content).hexdigest()[:32]

    def _present_receipt(self, name: str) -> Path | None:
        path = self.folder / name
        receipt = self._receipt(name, path.read_bytes()) if path.is_file() else None
        return receipt if receipt and receipt.exists() else None

    def _refuse(self, names: Iterable[str]) -> None:
        paths = [str(self.folder / name) for name in names]
        require(
            not paths,
            f"gensweep did not write {', '.join(paths[:5])}, or it has been changed since, and will not touch it. "
            "Move it away, or choose another folder.",
        )

    def check(self, names: Iterable[str] = ()) -> None:
        """Refuse a folder that is somebody else's, or in which one of `names` is. It writes nothing."""
        taken = [name for name in dict.fromkeys(names) if self._is_taken(name)]
        if self.receipts.is_dir():
            self._refuse(name for name in taken if not self._present_receipt(name))
        elif recognised := format1.recognised_files(self.folder):
            self._refuse(name for name in taken if name not in recognised)
        else:
            require(self.folder.is_dir() or not self.folder.exists(), f"{self.folder} is a file, not a folder.")
            self._refuse(name for name in NAMES if self._is_taken(name))

    def _is_taken(self, name: str) -> bool:
        return (self.folder / name).exists() or (self.folder / name).is_symlink()

    def claim(self, names: Iterable[str] = ()) -> None:
        """`check`, and then mark the folder as ours."""
        self.check(names)
        if not self.receipts.is_dir():
            recognised = format1.recognised_files(self.folder)
            self.receipts.mkdir(parents=True, exist_ok=True)
            for name in recognised:
                self._receipt(name, (self.folder / name).read_bytes()).touch()

    def publish(self, contents: Mapping[str, bytes]) -> None:
        """Write files under plain names: all of them, or none if one is not ours to replace."""
        self.claim(contents)
        for name, content in contents.items():
            old, new = self._present_receipt(name), self._receipt(name, content)
            if old != new:
                new.touch()
                files.write(self.folder / name, content)
                files.remove([old] if old else [])

    def retract(self, names: Iterable[str]) -> None:
        """Delete those of the files that are ours."""
        for name in names:
            if receipt := self._present_receipt(name):
                files.remove([self.folder / name, receipt])
