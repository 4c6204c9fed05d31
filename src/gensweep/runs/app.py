"""`gensweep train`: the Hydra application."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException, HydraException, MissingConfigException, OverrideParseException
from hydra.utils import instantiate
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from gensweep.errors import InputError
from gensweep.runs import processes
from gensweep.runs.command_line import Command, for_hydra
from gensweep.runs.compose import CONF, Job, compose_jobs, flatten, job_of, refuse_shadowed
from gensweep.targets import nearest
lazy from gensweep import store
lazy from gensweep.runs import console
lazy from gensweep.runs.backend import Backend
lazy from gensweep.runs.halving import plan_for
lazy from gensweep.runs.pool import Local
lazy from gensweep.runs.signals import Stopped
lazy from gensweep.runs.sweep import Plan

_command: ContextVar[Command] = ContextVar("command")
_batches: ContextVar[list[Plan]] = ContextVar("batches")
"""What a sweeper that searches has had trained so far. They get one closing table."""


class RunFailed(Exception):
    """The closing list has already named the run and its traceback."""


def _folder(settings: Any, sweeping: bool) -> str:
    """Hydra has one setting for a sweep's folder and one for a run's, and would ignore the wrong one."""
    given = {override.partition("=")[0] for override in settings.overrides.hydra}
    kinds = ["sweep", "run"] if sweeping else ["run", "sweep"]
    return settings[next((kind for kind in kinds if f"hydra.{kind}.dir" in given), kinds[0])].dir


def backend_of(settings: Any) -> Backend | None:
    """That of Hydra's launcher, if it is ours and not for this machine."""
    ours = settings.launcher._target_.startswith("hydra_plugins.gensweep_stacks.")
    return instantiate(settings.launcher).backend() if ours else None


def execute(jobs: Sequence[Job], settings: Any, backend: Backend | None = None) -> list[float | Exception]:
    """Train the jobs under Hydra's `settings`. Each one's value is its monitored score, or its failure."""
    sweeping, config = settings.mode.name == "MULTIRUN", jobs[0].config
    in_process = not sweeping or config["trainer"].get("debug")
    if not (in_process or backend or config["dry_run"]):
        processes.warm_up()
    refuse_shadowed([Path(source.path) for source in settings.runtime.config_sources if source.schema == "file"])
    folder = Path(settings.runtime.cwd, _folder(settings, sweeping))
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    try:
        plan = plan_for(jobs, store.Sweep(folder), backend or Local(in_process))
        console.show_plan(plan, notes=not _batches.get())
        if config["dry_run"]:
            console.show_estimate(plan)
            return [run.monitor.value({}) for run in plan.runs]
        try:
            with console.progress_bar("Training", hidden=plan.runs[0].machine.debug) as show:
                plan.train(show)
        except (Stopped, KeyboardInterrupt, OSError) as reason:
            failed = isinstance(reason, OSError)
            if failed and plan.runs[0].machine.debug:
                raise
            cause = f"{reason.strerror}: {reason.filename or folder}" if isinstance(reason, OSError) else "Interrupted"
            again = _command.get().resuming(folder, sweeping)
            print(f"{cause}. Finished runs are kept. Resume with:\n{again}", file=sys.stderr)
            sys.exit(1 if failed else 128 + getattr(reason, "number", 2))
    finally:
        with suppress(OSError):
            if folder.is_dir() and folder.stat().st_mtime >= _command.get().started:
                folder.rmdir()  # Hydra makes it even for a dry run or an error. It goes only if it is empty.
    if sweeping and "grids" not in settings.sweeper:
        _batches.get().append(plan)
    else:
        console.show_results(plan)
    failures = plan.failures()
    return [
        RunFailed(run.name) if run.name in failures else run.monitor.value(record["scores"])
        for run, record in zip(plan.runs, plan.records(), strict=True)
    ]


def task(config: DictConfig) -> float:
    settings = HydraConfig.get()
    try:
        (value,) = execute([job_of(config, settings)], settings, backend_of(settings))
    except InputError as error:  # Hydra would put a line of its own above ours.
        sys.exit(f"Error: {error}")
    if isinstance(value, Exception):
        raise value
    return value


def _in_short(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file == "hydra/sweeper/optuna":
        return 'Ranges need Optuna: pip install ".[optuna]" in the checkout.'
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return f"There is no {group} {name!r}. Choose from: {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return f"Hydra cannot parse {error.override!r}. Put a value with spaces, commas or brackets in quotes."
    lines = [line.strip() for line in str(error.__cause__ if not str(error) else error).splitlines() if line.strip()]
    if present := re.match(
        r"(?:Multiple values for |Could not append to config. An item is already at ')([\w.]*\w)", str(error)
    ):
        return f"{present[1]} is a setting already, so write it without the +."
    if unknown := re.match(r"Could not override '([\w.]+)'\.\s+To append to your config use (\S+)", str(error)):
        name, group = unknown[1], unknown[1].partition(".")[0]
        jobs = compose_jobs([[f"model={path.stem}"] for path in (CONF / "model").iterdir()])
        known = {key for job in jobs for key, _ in flatten(job.config)}
        advice = nearest(name, known - {name})
        if (
            group in ("model", "generator", "discriminator", "dataset", "callbacks", "logger", "metrics")
            or "optimizer" in group
        ):
            advice += f" If it is an argument that the config leaves out, write {unknown[2]}"
        return f"There is no setting {name} here.{advice}"
    return " ".join(lines[:2])


@contextmanager
def users_configs() -> Iterator[None]:
    """Inside, a `_target_` may be in the working directory, and Hydra's errors are told in short."""
    if str(Path.cwd()) not in sys.path:  # A console script does not look there.
        sys.path.append(str(Path.cwd()))
    try:
        yield
    except (CompactHydraException, HydraException, OmegaConfBaseException) as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(_in_short(error)) from error


def main(arguments: Sequence[str]) -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # So that errors reach us, and are not printed with Hydra's search path.
    _command.set(Command(arguments))
    _batches.set([])
    if "COMP_LINE" in os.environ:  # Hydra's completion would take `train` for an override.
        os.environ["COMP_LINE"] = re.sub(r"(gensweep)\s+train\b", r"\1", os.environ["COMP_LINE"], count=1)
    try:
        with users_configs():
            configs, words = for_hydra(arguments)
            sys.argv = [sys.argv[0], *words]
            hydra.main(str(configs), "config", version_base="1.3")(task)()
    except RunFailed:
        sys.exit(1)
    finally:
        if _batches.get():
            console.show_results(*_batches.get())
