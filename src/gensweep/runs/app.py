"""`gensweep train`: the Hydra application."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from gensweep.errors import InputError
from gensweep.runs.compose import CONF, Job, job_of, refuse_shadowed
from gensweep.runs.grids import deferred

if TYPE_CHECKING:
    from gensweep.runs.workers import Backend


class RunFailed(Exception):
    """The closing list has already named the run and its traceback."""


def _resume_command(folder: Path, sweeping: bool) -> str:
    key = "hydra.sweep.dir" if sweeping else "hydra.run.dir"
    program = ["python", sys.argv[0]] if sys.argv[0].endswith("train.py") else ["gensweep", "train"]
    kept = [word for word in sys.argv[1:] if not word.startswith(f"{key}=")]
    plain = re.fullmatch(r"[\w./-]+", str(folder), re.ASCII)
    quoted = "'" + str(folder).replace("'", "\\'") + "'"
    return shlex.join([*program, f"{key}={folder if plain else quoted}", *kept])


def execute(jobs: Sequence[Job], settings: Any, backend: Backend | None = None) -> list[float | Exception]:
    """Train the jobs under Hydra's `settings`. Each one's value is its validation KL, or its failure."""
    # Imported late: they bring in Lightning, and a mistyped override should not have to wait for it.
    from gensweep import store
    from gensweep.runs import console
    from gensweep.runs.signals import Stopped
    from gensweep.runs.sweep import Plan
    from gensweep.runs.workers import Local

    refuse_shadowed([Path(source.path) for source in settings.runtime.config_sources if source.schema == "file"])
    sweeping = settings.mode.name == "MULTIRUN"
    folder = Path(settings.runtime.cwd, settings.sweep.dir if sweeping else settings.run.dir)
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    try:
        plan = Plan(jobs, folder, backend or Local(in_process=not sweeping))
        console.show_plan(plan)
        if jobs[0].config["dry_run"]:
            console.show_estimate(plan)
            return [float("inf")] * len(jobs)
        with console.progress_bar("Training") as show:
            plan.train(show)
    except (Stopped, KeyboardInterrupt, OSError) as reason:
        cause = f"{reason.strerror}: {reason.filename or folder}" if isinstance(reason, OSError) else "Interrupted"
        print(f"{cause}. Finished runs are kept. Resume with:\n{_resume_command(folder, sweeping)}", file=sys.stderr)
        sys.exit(1 if isinstance(reason, OSError) else 128 + getattr(reason, "number", 2))
    finally:
        with suppress(OSError):
            folder.rmdir()  # Hydra makes it even for a dry run or an error. It goes only if it is empty.
    console.show_results(plan)
    return [
        RunFailed(record["run"]) if record["status"] == "failed" else store.validation_error(record["scores"])
        for record in plan.records()
    ]


def task(config: DictConfig) -> float:
    settings = HydraConfig.get()
    (value,) = execute([job_of(config, settings)], settings)
    if isinstance(value, Exception):
        raise value
    return value


def _in_short(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"There is no {group} {name!r}. Choose from: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return f"Hydra cannot parse {error.override!r}. Put a value with spaces, commas or brackets in quotes."
    lines = [line.strip() for line in str(error.__cause__ if not str(error) else error).splitlines() if line.strip()]
    return " ".join(lines[:2])


def main(program: str, arguments: Sequence[str]) -> None:
    sys.path.append(str(Path.cwd()))  # For users' own `_target_`s: a console script does not look there.
    os.environ["HYDRA_FULL_ERROR"] = "1"  # So that errors reach us, and are not printed with Hydra's search path.
    try:
        sys.argv = [program, *deferred(arguments)]
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    except RunFailed:
        sys.exit(1)
    except (CompactHydraException, HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(_in_short(error)) from error
