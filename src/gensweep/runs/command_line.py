"""The words of `gensweep train`, on their way to Hydra and back to the user."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.utils import get_args_parser

from gensweep.runs.compose import search_order
from gensweep.runs.grids import deferred


def for_hydra(words: Sequence[str]) -> tuple[Path, list[str]]:
    """The config folder to search first, and the arguments.

    Hydra takes its overrides in one piece. Here its options, such as `-m`, may stand anywhere among them.
    """
    parsed, options = get_args_parser().parse_intermixed_args(words), list(words)
    for override in parsed.overrides:
        options.remove(override)
    first, *rest = search_order(Path(parsed.config_dir) if parsed.config_dir and not parsed.config_path else None)
    return first, [*deferred(parsed.overrides), *options, *(f"--config-dir={folder}" for folder in rest)]


def _program() -> list[str]:
    """How this process was started, such as `.venv/bin/python train.py`, as far as that ends in `train`."""
    started = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]
    script = Path(sys.argv[0])
    if sys.argv[1:2] != ["train"]:
        return started if script.name == "train.py" else ["gensweep", "train"]
    if script.stem == "gensweep":
        return ["gensweep" if Path(shutil.which("gensweep") or "").parent == script.parent else str(script), "train"]
    return [*started, "train"]


class Command:
    def __init__(self, words: Sequence[str]) -> None:
        self.program, self.words = _program(), list(words)
        self.started = time.time() - 1  # A file's time is coarser than the clock.

    def resuming(self, folder: Path, sweeping: bool) -> str:
        """The same command, on `folder`, as the user's shell would have it typed."""
        key = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
        plain = re.fullmatch(r"[\w./-]+", folder.as_posix(), re.ASCII)
        quoted = "'" + folder.as_posix().replace("'", "\\'").replace("${", "\\${") + "'"
        kept = [word for word in self.words if not word.startswith(f"{key}=")]
        words = [*self.program, *kept, f"{key}={folder.as_posix() if plain else quoted}"]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
