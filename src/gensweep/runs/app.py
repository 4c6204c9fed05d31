"""`gensweep train`: the Hydra application."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from gensweep.errors import InputError
from gensweep.runs import processes
from gensweep.runs.command_line import Command, for_hydra
from gensweep.runs.compose import CONF, Job, job_of, refuse_shadowed

if TYPE_CHECKING:
    from gensweep.runs.backend import Backend


class RunFailed(Exception):
    """The closing list has already named the run and its traceback."""


_command: ContextVar[Command] = ContextVar("command")


def execute(jobs: Sequence[Job], settings: Any, backend: Backend | None = None) -> list[float | Exception]:
    """Train the jobs under Hydra's `settings`. Each one's value is its validation KL, or its failure."""
    sweeping = settings.mode.name == "MULTIRUN"
    if sweeping and not backend and not jobs[0].config["dry_run"]:
        processes.warm_up()
    # Imported late: they bring in Lightning, and a mistyped override should not have to wait for it.
    from gensweep import store
    from gensweep.runs import console
    from gensweep.runs.pool import Local
    from gensweep.runs.signals import Stopped
    from gensweep.runs.sweep import Plan

    refuse_shadowed([Path(source.path) for source in settings.runtime.config_sources if source.schema == "file"])
    folder = Path(settings.runtime.cwd, settings.sweep.dir if sweeping else settings.run.dir)
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    try:
        plan = Plan(jobs, store.Sweep(folder), backend or Local(in_process=not sweeping))
        console.show_plan(plan)
        if jobs[0].config["dry_run"]:
            console.show_estimate(plan)
            return [float("inf")] * len(jobs)
        with console.progress_bar("Training") as show:
            plan.train(show)
    except (Stopped, KeyboardInterrupt, OSError) as reason:
        cause = f"{reason.strerror}: {reason.filename or folder}" if isinstance(reason, OSError) else "Interrupted"
        print(
            f"{cause}. Finished runs are kept. Resume with:\n{_command.get().resuming(folder, sweeping)}",
            file=sys.stderr,
        )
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


def main(arguments: Sequence[str]) -> None:
    sys.path.append(str(Path.cwd()))  # For users' own `_target_`s: a console script does not look there.
    os.environ["HYDRA_FULL_ERROR"] = "1"  # So that errors reach us, and are not printed with Hydra's search path.
    _command.set(Command(arguments))
    if "COMP_LINE" in os.environ:  # Hydra's completion would take `train` for an override.
        os.environ["COMP_LINE"] = re.sub(r"(gensweep)\s+train\b", r"\1", os.environ["COMP_LINE"], count=1)
    try:
        sys.argv = [sys.argv[0], *for_hydra(arguments)]
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    except RunFailed:
        sys.exit(1)
    except (CompactHydraException, HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(_in_short(error)) from error
