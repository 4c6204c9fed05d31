"""Settings that nothing reads. One that we do not know is refused, and one that a model ignores is named."""

from collections.abc import Iterable, Iterator, Sequence

from gensweep.errors import InputError
from gensweep.runs.compose import Job, flatten, within
from gensweep.runs.settings import Run
from gensweep.targets import nearest

PARTS = ("generator", "discriminator", "optimizer", "generator_optimizer", "discriminator_optimizer")
KNOWN = ("model", *PARTS, "recipe", "size", "lr.level", "lr.ratio", "steps", "epochs", "batch_size", "betas")
"""What some models read, and others do not."""


def _is_read(name: str, run: Run) -> bool:
    return any(within(name, key) or within(key, name) for key in run.reads)


def _refuse(name: str, job: Job) -> None:
    settings = [key for key, _ in flatten(job.config) if key != name and not within(key, name)]
    raise InputError(f"Nothing reads the setting {name}.{nearest(name, settings)}")


def _ignored(runs: Sequence[Run]) -> Iterator[tuple[str, Run]]:
    for run in runs:
        for name in run.job.overridden:
            # A group's name stands for its choice, which may well work through other settings.
            chosen = name in run.job.choices and name not in PARTS
            if not chosen and not _is_read(name, run) and name not in run.job.deleted:
                yield name, run


def check_settings(runs: Iterable[Run]) -> list[str]:
    """Raise for a key that is not ours and that no run reads. Return a note for each override that a model ignores."""
    kinds = list({(*run.job.choices.values(), *run.job.overridden, run.reads): run for run in runs}.values())
    for run in kinds:
        for name, _ in flatten(run.job.config):
            added = any(within(name, key) for key in run.job.added)
            if (added or not any(within(name, key) for key in KNOWN)) and not any(_is_read(name, r) for r in kinds):
                _refuse(name, run.job)
    models: dict[str, dict[str, None]] = {}
    for name, run in _ignored(kinds):
        models.setdefault(name, {})[run.title] = None
    notes = [f"{name} has no effect on {', '.join(titles)}." for name, titles in models.items()]
    if any("steps" in run.job.overridden and run.job.config["epochs"] is not None for run in kinds):
        notes.append("steps has no effect while epochs is set. Add epochs=null.")
    return notes
