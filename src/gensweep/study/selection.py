"""`gensweep select`: the smallest model that fits a table, and whether to trust it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from gensweep import store
from gensweep.data.table import table
from gensweep.errors import one_of, positive, require, whole
from gensweep.runs import processes
from gensweep.study.comparison import Comparison, compare_rows
from gensweep.study.judging import COPY_ROWS, category_flags
from gensweep.trained import Trained, load

CLOSING_SECONDS = 15
"""Kept back for start-up, the verdict and the report."""


@dataclass(frozen=True)
class Selection:
    """
    Attributes:
        best: The recommended model, which is also in `folder / "best"`.
        tied: The runs that are statistically tied with the best on validation rows, smallest first.
        mdl_pick: The run with the least description length on validation rows.
        comparison: The recommended model against the test rows.
    """

    folder: Path
    best: Trained
    model: str
    size: int
    tied: list[str]
    mdl_pick: str
    comparison: Comparison

    @property
    def verdict(self) -> str:
        return self.comparison.verdict

    def sample(self, n: int, seed: int = 0) -> Any:
        return self.best.sample(n, seed)


def _summary(candidates: Sequence[Any], ties: Sequence[Any], by_mdl: Any) -> tuple[Table, list[str]]:
    ranking = Table("model", "size", "steps", "parameters", "validation AUC", "", box=None)
    for c in sorted(candidates, key=lambda c: c.judgement.auc):
        remark = (
            "recommended" if c is ties[0] else "tied" if c in ties else "copies its rows" if c.judgement.copies else ""
        )
        auc = f"{c.judgement.auc:.3f} ± {c.scores['val_auc_se']:.3f}"
        ranking.add_row(
            c.model, str(c.size), "" if c.model == "gmm" else f"{c.steps:,}", f"{c.parameters:,}", auc, remark
        )
    pick, others = ties[0], dict.fromkeys(f"{c.model} {c.size}" for c in ties)
    return ranking, [
        f"Recommended: {pick.model}, size {pick.size} ({pick.parameters:,} parameters).",
        f"Tied with the best on validation rows: {', '.join(others)}.",
        f"MDL would pick {by_mdl.model}, size {by_mdl.size} ({by_mdl.parameters:,} parameters).",
    ]


def select(
    data: Any,
    output: Path | str | None = None,
    *,
    budget: float = 300,
    seed: int = 0,
    workers: int | None = None,
    models: Sequence[str] | None = None,
    verbose: bool = False,
    **options: Any,
) -> Selection:
    """Race the candidates on a file, a DataFrame or an array for at most `budget` seconds, and test the winner.

    `options` are those of `gensweep.data.reading.Options`. The study is written to `output`, or under outputs/.
    """
    started = time.monotonic()
    positive("budget", budget)
    whole("seed", seed, 0)
    processes.warm_up()
    dataset = table(data, seed, **options)

    # Imported late: they bring in Lightning, and a file that is refused should not have to wait for it.
    from gensweep.report.page import write_report
    from gensweep.runs import console
    from gensweep.runs.machine import cores
    from gensweep.runs.pool import Local
    from gensweep.runs.prepared import PreparedData
    from gensweep.runs.signals import Stopped
    from gensweep.study.race import FIRST_STEPS, Race, tied

    for model in models or ():
        one_of("A model", model, FIRST_STEPS)
    study = {"data": dataset.fingerprint, "seed": seed, "models": sorted(set(models or FIRST_STEPS))}
    sweep = store.Sweep(output or Path("outputs", datetime.now().strftime("%Y-%m-%d/%H-%M-%S-%f")), study)
    sweep.check()
    screen = console.terminal()
    screen.quiet = not verbose
    screen.print("\n".join(dataset.notes))

    prepared = PreparedData(dataset, data)
    described = {"path": str(data) if isinstance(data, str | Path) else None, "seed": seed, **options}
    deadline = started + budget - min(CLOSING_SECONDS, budget / 4)
    with console.progress_bar("Budget", hidden=not verbose) as show, Local() as backend:
        race = Race(
            prepared,
            described,
            sweep,
            backend,
            deadline,
            seed,
            cores(workers),
            lambda: show((time.monotonic() - started) / budget),
        )
        try:
            candidates = race.run(models or list(FIRST_STEPS))
        except Stopped:
            raise KeyboardInterrupt from None
    cause = f"{sweep.results} gives the reasons" if sweep.rows() else f"A budget of {budget:g} s is too short for it"
    require(candidates, f"No candidate could be trained on this table. {cause}.")

    ties = tied(candidates)
    by_mdl = min(
        candidates, key=lambda c: (c.judgement.copies, np.inf if c.scores["val_mdl"] is None else c.scores["val_mdl"])
    )
    best = load(sweep.runs / ties[0].run)
    samples = best.rows(max(2000, len(dataset.test)), seed)
    comparison = compare_rows(
        dataset.test, samples, dataset.names, category_flags(dataset), seed, dataset.train[:COPY_ROWS]
    )
    ranking, lines = _summary(candidates, ties, by_mdl)
    lines.append(f"On {len(dataset.test):,} untouched test rows: {comparison.headline()}")
    if comparison.copying.flagged:
        lines.append("It copies its training rows. Do not share its samples in place of the data.")
    with sweep.locked():
        runs = {"tied": [c.run for c in ties], "mdl_pick": by_mdl.run}
        sweep.write_selection(
            ties[0].run, runs | {"summary": lines, "table": dataset.notes, "test": comparison.as_dict()}
        )
    report = write_report(sweep.folder)
    screen.print("", ranking, "", *lines, f"Model:  {sweep.folder / 'best'}", f"Report: {report}", sep="\n")
    return Selection(sweep.folder, best, ties[0].model, ties[0].size, [c.run for c in ties], by_mdl.run, comparison)
