"""Writes that happen whole or not at all, and the cache folder."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

SCRATCH = r"\.partial-[0-9a-f]{32}(\.\w+)?"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name leaves out `path.name`: TensorBoard opens anything with "tfevents" in it.
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def matching(folder: Path, *patterns: str) -> list[Path]:
    """The files in a folder whose whole name matches one of the regular expressions."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if any(re.fullmatch(pattern, path.name) for pattern in patterns) and path.is_file()]


def remove(paths: Iterable[Path], then_if_empty: Path | None = None) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
    if then_if_empty:
        with suppress(OSError):
            then_if_empty.rmdir()


def _content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _place_digest(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def fingerprint(path: Path) -> dict[str, Any]:
    """Enough to know a file or a folder again, moved or edited, without storing its path."""
    if path.is_dir():
        return {"place": _place_digest(path), "bytes": None}
    return {"place": _place_digest(path), "bytes": path.stat().st_size, "content": _content_digest(path)}


def has_fingerprint(path: Path, known: dict[str, Any]) -> bool:
    """For a folder's fingerprint: whether the path lies in it, where a new file would become part of the data."""
    if known["bytes"] is None:
        return known["place"] in map(_place_digest, (path, *path.resolve().parents))
    if not path.is_file():
        return False
    same_size = path.stat().st_size == known["bytes"]
    return _place_digest(path) == known["place"] or (same_size and _content_digest(path) == known["content"])


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gensweep"
