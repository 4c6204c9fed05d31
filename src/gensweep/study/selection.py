"""`gensweep select`: the smallest model that fits a table, and whether to trust it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from gensweep import store
from gensweep.data.options import Options
from gensweep.data.table import refitted, table
from gensweep.errors import positive, require, whole
from gensweep.runs import processes
from gensweep.study.commands import train_command
from gensweep.study.comparison import Comparison, compare_rows
from gensweep.study.utility import MOST_ROWS as TARGET_ROWS
from gensweep.study.utility import place_of, utility
from gensweep.trained import Trained, load
lazy from gensweep.report.page import write_report
lazy from gensweep.report.profile import profile
lazy from gensweep.runs import console
lazy from gensweep.runs.machine import cores
lazy from gensweep.runs.pool import Local
lazy from gensweep.runs.prepared import PreparedData
lazy from gensweep.runs.signals import Stopped
lazy from gensweep.study import verdict
lazy from gensweep.study.entrants import read_entrants
lazy from gensweep.study.race import Race, pick_of, tied

CLOSING_SECONDS = 15
"""Kept back for start-up, the verdict and the report."""
SHOWN_ROWS, SHOWN_CELLS = 20_000, 500_000
"""The samples behind the report's rates."""


@dataclass(frozen=True)
class Selection:
    """
    Attributes:
        best: The recommended model, which is also in `folder / "best"`.
        tied: The runs that are statistically tied with the best on validation rows, smallest first.
        mdl_pick: The run with the least description length on validation rows.
        comparison: The recommended model against the test rows.
        poor: Even this model's samples are easy to tell from real rows.
        command: The `gensweep train` command that repeats it.
    """

    folder: Path
    best: Trained
    model: str
    size: int | None
    tied: list[str]
    mdl_pick: str
    comparison: Comparison
    poor: bool
    command: str

    @property
    def verdict(self) -> str:
        return self.comparison.verdict

    def sample(self, n: int, seed: int = 0) -> Any:
        return self.best.sample(n, seed)


def _ranking(candidates: Sequence[Any], ties: Sequence[Any], pick: Any) -> Table:
    ranking = Table("model", "size", "steps", "parameters", "validation AUC", "", box=None)
    for c in sorted(candidates, key=lambda c: c.judgement.auc):
        remark = "picked" if c is pick else "copies its rows" if c.judgement.copies else "tied" if c in ties else ""
        auc = f"{c.judgement.auc:.3f} ± {c.judgement.standard_error:.3f}"
        ranking.add_row(c.model, str(c.size or ""), f"{c.steps:,}" if c.steps else "", f"{c.parameters:,}", auc, remark)
    return ranking


def select(
    data: Any,
    output: Path | str | None = None,
    *,
    budget: float = 300,
    seed: int = 0,
    workers: int | None = None,
    models: Sequence[str] | None = None,
    verbose: bool = False,
    target: str | None = None,
    entrants: Path | str | None = None,
    config_dir: Path | str | None = None,
    **options: Any,
) -> Selection:
    """Race the candidates on a file, a DataFrame or an array for at most `budget` seconds, and test the winner.

    Args:
        output: The study's folder. By default, a new one under outputs/.
        models: Race only these families.
        target: A column to predict, once from samples and once from real rows.
        entrants: A YAML file to race in place of conf/entrants.yaml.
        config_dir: A folder of your own configs, whose models can then race.
        options: Those of `gensweep.data.options.Options`.
    """
    started = time.monotonic()
    positive("budget", budget)
    whole("seed", seed, 0)
    processes.warm_up()
    asked = Options(**options)
    dataset = replace(table(data, seed, **options), private=True)
    schema = dataset.schema
    assert schema
    if target is not None:
        place_of(target, schema)

    config_dir = None if config_dir is None else Path(config_dir).resolve()
    require(not config_dir or config_dir.is_dir(), f"There is no folder {config_dir}.")
    field = read_entrants(entrants, models, config_dir)
    study = {"data": dataset.fingerprint, "seed": seed, "models": sorted({entrant.model for entrant in field})}
    sweep = store.Sweep(output or Path("outputs", datetime.now().strftime("%Y-%m-%d/%H-%M-%S-%f")), study)
    sweep.check()
    screen = console.terminal()
    screen.quiet = not verbose
    screen.print("\n".join(dataset.notes))

    prepared = PreparedData(dataset, data)
    described = {"seed": seed, **options}
    deadline = started + budget - min(CLOSING_SECONDS, budget / 4)
    with console.progress_bar("Budget", hidden=not verbose) as show, Local() as backend:
        race = Race(
            field,
            prepared,
            described,
            sweep,
            backend,
            deadline,
            seed,
            cores(workers),
            config_dir,
            lambda: show((time.monotonic() - started) / budget),
        )
        try:
            candidates = race.run()
            refit = race.refit(pick_of(candidates)) if candidates else None
        except Stopped:
            raise KeyboardInterrupt from None
    cause = f"{sweep.results} gives the reasons" if sweep.rows() else f"A budget of {budget:g} s is too short for it"
    require(candidates, f"No candidate could be trained on this table. {cause}.")

    ties, pick = tied(candidates), pick_of(candidates)
    by_mdl = min(
        candidates, key=lambda c: (c.judgement.copies, np.inf if c.scores["val_mdl"] is None else c.scores["val_mdl"])
    )
    run, scores = (refit["run"], refit["scores"]) if refit else (pick.run, pick.scores)
    best, trained_on = load(sweep.runs / run, trust=pick.trusted), (refitted(dataset) if refit else dataset).train
    wanted = max(2000, len(dataset.test), min(SHOWN_ROWS, SHOWN_CELLS // dataset.dim))
    samples = best.rows(max(wanted, min(len(trained_on), TARGET_ROWS) * bool(target)), seed)
    kl, judged = (scores["kl"], scores["kl_se"], scores["kl_floor"]), samples[: max(2000, len(dataset.test))]
    comparison = compare_rows(dataset.test, judged, schema, seed, trained_on, kl=kl, grouped=True)
    if target is not None:
        scored = utility(target, schema, trained_on, samples[: len(trained_on)], dataset.test)
        comparison = replace(comparison, utility=scored)
    settings = [*race.overrides(pick.entrant), f"workers={race.workers if refit else pick.threads}"]
    reading = described | {"refit": bool(refit)}
    path = str(data) if isinstance(data, str | Path) else "TABLE"
    command = train_command(settings, {"path": path} | reading, config_dir)
    real = np.vstack([dataset.test, dataset.validation, dataset.train])
    found: dict[str, Any] = {
        "tied": [c.run for c in ties],
        "mdl_pick": by_mdl.run,
        "summary": verdict.summary(pick, comparison),
        "choice": verdict.choice(pick, ties, by_mdl, bool(refit)) + store.read_record(sweep.runs / run)["notes"],
        "raced": pick.run,
        "command": train_command(settings, {"path": Path(path).name} | reading, config_dir and config_dir.name),
        "covers": verdict.coverage(dataset, schema, asked, comparison),
        "table": [note for note in dataset.notes if not note.startswith((" ", "Rules"))],
        "rules": [rule.describe(schema.label) for rule in schema.rules],
        "columns": schema.describe(),
        "test": comparison.as_dict(),
        "profile": profile(schema, real, samples, comparison.as_dict(), asked.min_count),
    }
    with sweep.locked():
        sweep.write_selection(run, found)
    report = write_report(sweep.folder)
    lines = [*found["summary"], *found["choice"], f"Model:  {sweep.best}", f"Report: {report}", f"Repeat: {command}"]
    screen.print("", _ranking(candidates, ties, pick), "", *lines, sep="\n")
    poor = verdict.is_poor(pick, comparison)
    return Selection(
        sweep.folder, best, pick.model, pick.size, [c.run for c in ties], by_mdl.run, comparison, poor, command
    )
