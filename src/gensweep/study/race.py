"""Spending a time budget on candidates: many short runs first, then long runs of those that still have a chance."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gensweep import store
from gensweep.runs.compose import Job, compose_jobs
from gensweep.runs.plan import MOST_ROWS_AT_ONCE, Shape
from gensweep.runs.pool import Local
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import run_of
from gensweep.runs.sweep import Plan
from gensweep.study.comparison import KL_COLUMNS
from gensweep.study.judging import Judgement, is_worse, log_likelihoods, recommended, tied_with_best
from gensweep.trained import load

FIRST_STEPS = {"gmm": 1, "flow_matching": 4000, "spline": 500, "realnvp": 1000, "gan": 6000}
ENTRANTS = (  # The likeliest winners first, in case the time runs out.
    *(("gmm", size) for size in (1, 2, 3, 4)),
    ("flow_matching", 4),
    ("gmm", 5),
    ("flow_matching", 3),
    ("spline", 2),
    ("gmm", 6),
    ("flow_matching", 2),
    ("realnvp", 2),
    ("gan", 3),
    ("spline", 3),
    ("gmm", 7),
    ("realnvp", 3),
    ("flow_matching", 5),
)
FEW_ROWS = 4000
FOR_FEW_ROWS = {"flow_matching": ("model.octaves=0", "model.keep_best=false")}
"""On few rows its waves learn noise, and its validation loss is lowest early, when its samples are still rough.

Here it is safe to train on, because every candidate is checked for copying.
"""
FEW_SPIKED = 4
"""With more categories and columns with gaps, their combinations are too many to be a cluster each."""
FIRST_SHARE = 0.3
LATER_ROUNDS = ((4, 0.3, 4), (2, 1.0, 15))
"""The candidates that go on, their share of the time that is left, and the most that their steps grow."""
MOST_EPOCHS = 2000
HOPELESS_LEVEL = 1e-4
EM_PASSES = 100
"""What fitting a mixture costs, in the steps of `Shape`'s rough clock."""


@dataclass(frozen=True, eq=False)
class Candidate:
    model: str
    size: int
    steps: int
    run: str
    scores: dict[str, Any]
    seconds_per_step: float | None
    judgement: Judgement

    @property
    def parameters(self) -> int:
        return self.scores["parameters"]


def tied(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those that are statistically tied with the best, smallest first."""
    ties = tied_with_best([candidate.judgement for candidate in candidates])
    return sorted(
        (c for c, tie in zip(candidates, ties, strict=True) if tie), key=lambda c: (c.parameters, c.judgement.auc)
    )


def pick_of(candidates: Sequence[Candidate]) -> Candidate:
    """The recommendation."""
    ties = tied(candidates)
    return ties[recommended([candidate.judgement for candidate in ties])]


@dataclass
class Race:
    """
    Attributes:
        described: The dataset's settings, for the runs' configs.
        deadline: On `time.monotonic`'s clock.
        tick: Called now and then.
    """

    prepared: PreparedData
    described: dict[str, Any]
    sweep: store.Sweep
    backend: Local
    deadline: float
    seed: int
    workers: int
    tick: Callable[[], None]

    def _jobs(self, entries: Sequence[tuple[str, int, int]]) -> list[Job]:
        shared = ["dataset=table", "+metrics=judge", f"seed={self.seed}", f"workers={self.workers}", "trainer.checks=0"]
        shared += ["score.rows=500"] * (self.prepared.dataset.dim > KL_COLUMNS)  # It is slow there, and says little.
        spiked = sum(axis.nominal or axis.missing is not None for axis in self.prepared.dataset.axes)
        shared += [f"scaling={'separated' if spiked <= FEW_SPIKED else 'quantile'}"]
        own = FOR_FEW_ROWS if len(self.prepared.dataset.train) < FEW_ROWS else {}
        jobs = compose_jobs(
            [[f"model={m}", f"size={size}", f"steps={steps}", *own.get(m, ()), *shared] for m, size, steps in entries]
        )
        return [
            replace(job, config=job.config | {"dataset": job.config["dataset"] | self.described}, overridden=())
            for job in jobs
        ]

    def _judgement(self, run: str, scores: dict[str, Any]) -> Judgement:
        folder = self.sweep.runs / run
        has_density = scores.get("log_likelihood") is not None
        likelihoods = log_likelihoods(load(folder), self.prepared.dataset) if has_density else None
        return Judgement(store.read_arrays(folder / store.ARRAYS)["placements"], bool(scores["copies"]), likelihoods)

    def _round(self, jobs: Sequence[Job], until: float, patient: bool = False) -> list[Candidate]:
        """Train until the time is up. If `patient`, go on until one run has finished, or until the deadline."""
        plan = Plan(jobs, self.sweep, self.backend, self.prepared, in_order=True)

        def out_of_time() -> bool:
            waiting = patient and not any(map(plan.sweep.is_finished, plan.distinct))
            return time.monotonic() > (self.deadline if waiting else until)

        plan.train(lambda share: self.tick(), out_of_time)
        return [
            Candidate(
                record["settings"]["model"],
                record["settings"]["size"],
                run.steps,
                run.name,
                record["scores"],
                record["seconds_per_step"],
                self._judgement(run.name, record["scores"]),
            )
            for run, record in zip(plan.runs, plan.records(), strict=True)
            if record.get("status") == "ok"
        ]

    def _is_feasible(self, job: Job, seconds: float) -> bool:
        """A mixture's fit cannot be stopped halfway, and each of its components needs rows."""
        run, rows = run_of(job, self.prepared.dataset), len(self.prepared.dataset.train)
        if run.batch_size or run.model["components"] == 1:
            return True
        fit = EM_PASSES * Shape.of(run).member_seconds * min(1, rows / MOST_ROWS_AT_ONCE)
        return 10 * run.model["components"] <= rows and fit < seconds / 4

    def _contenders(self, everyone: Sequence[Candidate], latest: Sequence[Candidate], places: int) -> list[Candidate]:
        pick, most_steps = pick_of(everyone), self._most_steps()
        growing = [c for c in latest if c.model != "gmm" and not c.judgement.copies and 2 * c.steps <= most_steps]
        if pick.judgement.looks_perfect:
            growing = [c for c in growing if c.parameters < pick.parameters]
        growing.sort(key=lambda c: c.judgement.auc)
        # Flow matching is the slowest to start and the best in the end, so its leader always goes on.
        late_starter = next((c for c in growing if c.model == "flow_matching"), None)
        growing.sort(key=lambda c: c is not late_starter)
        # A short run can still overtake, so only those far behind the other short runs are hopeless.
        hopeful = [c for c in growing[2:places] if not is_worse(c.judgement, growing[1].judgement, HOPELESS_LEVEL)]
        return [*growing[:2], *hopeful]

    def _most_steps(self) -> int:
        return max(4000, MOST_EPOCHS * len(self.prepared.dataset.train) // 256)

    def run(self, models: Sequence[str]) -> list[Candidate]:
        seconds = FIRST_SHARE * (self.deadline - time.monotonic())
        until = time.monotonic() + seconds
        jobs = self._jobs([(model, size, FIRST_STEPS[model]) for model, size in ENTRANTS if model in models])
        jobs = [job for job in jobs if self._is_feasible(job, seconds)]
        latest = self._round(jobs, until, patient=True)
        if latest and all(c.model == "gmm" for c in latest) and not pick_of(latest).judgement.looks_perfect:
            # On a large table no network may have ended yet, and later rounds would have none to go on with.
            latest = self._round(jobs, (time.monotonic() + 2 * self.deadline) / 3)
        everyone = list(latest)
        for places, share, growth in LATER_ROUNDS:
            if not (contenders := self._contenders(everyone, latest, places) if everyone else []):
                break
            seconds = share * (self.deadline - time.monotonic())
            # A fifth is kept in hand, and a few seconds for scoring: a run that misses the deadline is lost.
            each = 0.8 * seconds / math.ceil(len(contenders) / self.workers) - 4
            entries = [
                (c.model, c.size, steps)
                for c in contenders
                if (
                    steps := min(
                        growth * c.steps, self._most_steps(), int(each / (c.seconds_per_step or math.inf)) // 500 * 500
                    )
                )
                >= 2 * c.steps
            ]
            if entries:
                latest = self._round(self._jobs(entries), self.deadline)
                everyone += latest
        return everyone
