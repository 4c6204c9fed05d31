"""`gensweep score`: a folder's runs, scored again. Nothing is trained."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from gensweep import store, targets
from gensweep.data.dataset import Dataset
from gensweep.errors import require
from gensweep.runs import processes
from gensweep.runs.app import users_configs
from gensweep.runs.compose import Job, compose_jobs, within
lazy from gensweep.runs import console
lazy from gensweep.runs.pool import Local
lazy from gensweep.runs.settings import BUILT_IN_SCORES, Run, scored_run
lazy from gensweep.runs.sweep import Plan
lazy from gensweep.trained import load

CHANGEABLE = ("score", "metrics", "monitor", "workers", "dataset.path", "dataset.root", "debug", "trainer")
OUR_DATASETS = (
    "gensweep.data.synthetic.",
    "gensweep.data.mnist.",
    "gensweep.data.images.images",
    "gensweep.data.table.table",
)


def _modules_named_in(config_dir: Path | None) -> set[str]:
    """The user has pointed at these configs, and so trusts what they name."""
    configs = [yaml.safe_load(path.read_bytes()) for path in config_dir.rglob("*.yaml")] if config_dir else []
    return {target.rpartition(".")[0] for target in targets.targets_in(configs)}


def _require_trusted(config: Any, modules: Collection[str]) -> None:
    for target in targets.targets_in(config):
        module = target.rpartition(".")[0]
        built_in = target.startswith(OUR_DATASETS) and targets.locate(target).__module__ == module
        require(built_in or module in modules, f"These runs need {target}. If you trust it, add --import {module}.")


def _job(stored: dict[str, Any], asked: Job, moved: dict[str, Any], monitor: store.Monitor) -> Job:
    """The stored config, with what the command line has changed."""

    def changed(group: str, before: dict[str, Any]) -> dict[str, Any]:
        new = asked.config[group]
        if group in asked.overridden:
            return new
        return new | before | {key: new[key] for key in new if f"{group}.{key}" in asked.overridden}

    config = stored | {key: asked.config[key] for key in ("trainer", "workers", "callbacks", "logger", "metrics")}
    config |= {"score": changed("score", stored["score"]), "monitor": changed("monitor", vars(monitor))}
    config["dataset"] = stored["dataset"] | {key: value for key, value in moved.items() if key in stored["dataset"]}
    choices = {key: choice for key, choice in asked.choices.items() if key in asked.overridden}
    return replace(asked, config=config, choices=choices, overridden=())


def score(folder: Path, overrides: Sequence[str], config_dir: Path | None, imports: Collection[str]) -> bool:
    """With metrics, add those or compute them again. With none, the built-in scores. False if any run failed."""
    sweep = store.Sweep(folder)
    require(sweep.manifest.exists(), f"{folder} is not a sweep's folder: it has no {sweep.manifest.name}.")
    sweep.study = sweep.describe().get("study") or None
    records = {name: record for name in sweep.names() if (record := sweep.record(name)) and record["status"] == "ok"}
    require(records, f"{folder} has no finished run to score.")
    with users_configs():
        parsed = OverridesParser.create().parse_overrides(list(overrides))
        for override in parsed:
            suits = any(within(override.key_or_group, name) for name in CHANGEABLE) and not override.is_sweep_override()
            takes = f"It takes one value for each of {', '.join(CHANGEABLE[:6])}."
            require(suits, f"score trains nothing, so it cannot take {override.input_line}. {takes}")
        moved = {
            o.key_or_group.removeprefix("dataset."): o.value() for o in parsed if within(o.key_or_group, "dataset")
        }
        (asked,) = compose_jobs(
            [[o.input_line or "" for o in parsed if not within(o.key_or_group, "dataset")]], config_dir
        )
    processes.warm_up()

    trusted, monitors, names = tuple({*imports, *_modules_named_in(config_dir)}), sweep.monitors(), {}
    for name, record in records.items():
        stored = store.read_config(sweep.runs / name)
        _require_trusted(stored["dataset"], trusted)
        job = _job(stored, asked, moved, monitors[record["data"]])
        names[id(job)] = job, name
    for name in {
        str(sorted(targets.targets_in(r["sampler"]))) + r["sampler"]["class"]: n for n, r in records.items()
    }.values():
        load(sweep.runs / name, trust=trusted)  # One that needs a module which is not trusted is refused now, once.
    only_ranking = bool(parsed) and not any(within(name, "score") for name in asked.overridden)
    parts = frozenset(asked.config["metrics"] or ([] if only_ranking and not moved else [BUILT_IN_SCORES]))

    def stored_run(job: Job, dataset: Dataset) -> Run:
        name = names[id(job)][1]
        require(
            dataset.fingerprint == records[name]["data"],
            f"The data are no longer those that {name} was trained on. If its file has moved, add dataset.path=FILE.",
        )
        run = scored_run(job, dataset, records[name]["settings"]["scaling"])
        return replace(run, name=name, rescore=parts, trusted=trusted)

    plan = Plan([job for job, _ in names.values()], sweep, Local(asked.config["trainer"]["debug"]), stored=stored_run)
    console.show_plan(plan)
    with console.progress_bar("Scoring") as show:
        plan.train(show)
    console.show_results(plan)
    return not plan.failures()
