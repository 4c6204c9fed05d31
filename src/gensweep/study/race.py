"""Spending a time budget on candidates: many short runs first, then long runs of those that still have a chance."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gensweep import store
from gensweep.data.dataset import Dataset
from gensweep.data.table import refitted
from gensweep.metrics.neighbours import TREE_UP_TO
from gensweep.models.base import MOST_ROWS_AT_ONCE
from gensweep.runs.compose import Job, compose_jobs
from gensweep.runs.model_config import model_config
from gensweep.runs.plan import Shape
from gensweep.runs.pool import Local
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import Run, run_of
from gensweep.runs.sweep import Plan
from gensweep.study.entrants import Entrant
from gensweep.study.judging import NATS_MARGIN, Judgement, is_worse, recommended, tied_with_best

FEW_ROWS = 4000
FEW_SPIKED = 4
"""With more categories and columns with gaps, their combinations are too many to be a cluster each."""
FIRST_SHARE = 0.2
LATER_ROUNDS = ((4, 0.3, 4), (2, 1.0, 15))
"""The candidates that go on, their share of the time that is left, and the most that their steps grow."""
MOST_EPOCHS = 2000
HOPELESS_LEVEL, HOPELESS_GAP = 1e-4, 0.12
PASSES = 100
"""What a fit in one go costs, in the steps of `Shape`'s rough clock."""
SCORING_SECONDS = 6
MOST_THREADS = 4
"""That a fit in one go is expected to keep busy."""
REFIT = 1.2
"""How many times longer a run takes with the validation rows too."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """
    Attributes:
        steps: None for a family that is fitted in one go.
        seconds: That its training took.
        threads: That it was given.
        trusted: The modules that its networks are built from.
    """

    entrant: Entrant
    size: int | None
    steps: int | None
    run: str
    scores: dict[str, Any]
    seconds: float
    judgement: Judgement
    threads: int = 1
    trusted: tuple[str, ...] = ()

    @property
    def model(self) -> str:
        return self.entrant.model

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

    entrants: Sequence[Entrant]
    prepared: PreparedData
    described: dict[str, Any]
    sweep: store.Sweep
    backend: Local
    deadline: float
    seed: int
    workers: int
    config_dir: Path | None
    tick: Callable[[], None]
    _composed: dict[tuple[str, ...], Job] = field(default_factory=dict)

    @property
    def dataset(self) -> Dataset:
        return self.prepared.dataset

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    @cached_property
    def _own_scaling(self) -> set[str]:
        """The models that work in one scaling only. Composing is slow, so it is done once."""
        models = list(dict.fromkeys(entrant.model for entrant in self.entrants))
        jobs = compose_jobs([[f"model={model}"] for model in models], self.config_dir)
        return {model for model, job in zip(models, jobs, strict=True) if model_config(job).scaling}

    def overrides(self, entrant: Entrant) -> list[str]:
        """All that `gensweep train` needs to repeat an entrant's run, but for the dataset's own settings."""
        own = entrant.settings(len(self.dataset.train) < FEW_ROWS)
        spiked = sum(axis.nominal or axis.missing is not None for axis in self.dataset.axes)
        if spiked <= FEW_SPIKED and entrant.model not in self._own_scaling:
            own += ["scaling=separated"] * all(not setting.startswith("scaling=") for setting in own)
        if self.dataset.dim > TREE_UP_TO:  # KL is slow there, and says little.
            own += ["score.rows=500"]
        return [*own, f"seed={self.seed}", "dataset=table"]

    def _jobs(self, entrants: Sequence[Entrant], refit: bool = False) -> list[Job]:
        shared = [f"workers={self.workers}", "trainer.checks=0", "trainer.pictures=0", "trainer.keep_optimizers=false"]
        shared += ["dataset.refit=true" if refit else "+metrics=judge"]
        asked = [(*self.overrides(entrant), *shared) for entrant in entrants]
        if new := [words for words in asked if words not in self._composed]:
            for words, job in zip(new, compose_jobs(new, self.config_dir), strict=True):
                config = job.config | {"dataset": job.config["dataset"] | self.described}
                self._composed[words] = replace(job, config=config, overridden=(), added=())
        return [self._composed[words] for words in asked]

    def _train(self, plan: Plan, until: float, patient: bool = False) -> list[store.Record]:
        """Until the time is up. If `patient`, go on until one run has finished, or until the deadline."""

        def out_of_time() -> bool:
            waiting = patient and not any(map(plan.sweep.is_finished, plan.distinct))
            return time.monotonic() > (self.deadline if waiting else until)

        plan.train(lambda share: self.tick(), out_of_time)
        return plan.records()

    def _candidate(self, entrant: Entrant, run: Run, record: store.Record, threads: int) -> Candidate:
        arrays, scores = store.read_arrays(self.sweep.runs / run.name / store.ARRAYS), record["scores"]
        judgement = Judgement(arrays["placements"], bool(scores["copies"]), arrays.get("log_likelihoods"))
        steps, seconds = run.batch_size and run.steps, run.steps * (record["seconds_per_step"] or 0)
        size = record["settings"]["size"]
        return Candidate(entrant, size, steps, run.name, scores, seconds, judgement, threads, run.trusted)

    def _round(self, entrants: Sequence[Entrant], until: float, patient: bool = False) -> list[Candidate]:
        plan = Plan(self._jobs(entrants), self.sweep, self.backend, lambda _: self.prepared, in_order=True)
        return [
            self._candidate(entrant, run, record, min(MOST_THREADS, max(1, self.workers // len(entrants))))
            for entrant, run, record in zip(entrants, plan.runs, self._train(plan, until, patient), strict=True)
            if "val_auc" in record.get("scores", ())
        ]

    def _feasible(self, entrants: Sequence[Entrant], seconds: float) -> list[Entrant]:
        """A family's smallest always enters. A larger one that is fitted in one go needs time, and rows."""
        rows, kept = len(self.dataset.train), list[Entrant]()
        for entrant, job in zip(entrants, self._jobs(entrants), strict=True):
            run = run_of(job, self.dataset)
            if not run.batch_size and any(entrant.model == other.model for other in kept):
                shape = Shape.of(run)
                fit = PASSES * shape.member_seconds * min(1, rows / MOST_ROWS_AT_ONCE)
                if fit > seconds / 4 or shape.parameters > rows * run.dim:
                    continue
            kept.append(entrant)
        return kept

    def _grown(self, candidate: Candidate, seconds: float, growth: float, threads: int = 1) -> Entrant | None:
        """The most that it can be trained further in that time."""
        entrant, times = candidate.entrant, seconds / max(candidate.seconds, 1e-3)
        if candidate.steps is None:
            times *= threads / candidate.threads
            # A size is reached in one leap if there is time: each one between would cost nearly as much.
            fitting = [(factor, size) for size, factor in entrant.then.items() if factor <= min(times, 2 * growth)]
            if not fitting:
                return None
            factor, size = max(fitting)
            return replace(entrant, size=size, then={k: f / factor for k, f in entrant.then.items() if f > factor})
        most = max(4000, MOST_EPOCHS * len(self.dataset.train) // 256)
        steps = min(most, int(candidate.steps * min(times, growth)) // 100 * 100)
        return replace(entrant, steps=steps) if steps >= 2 * candidate.steps else None

    def _contenders(self, everyone: Sequence[Candidate], latest: Sequence[Candidate], places: int) -> list[Candidate]:
        pick = pick_of(everyone)
        growing = [c for c in latest if not c.judgement.copies and self._grown(c, math.inf, 1000)]
        if pick.judgement.looks_perfect and any(
            c.parameters > pick.parameters for c in everyone if c.model == pick.model
        ):
            growing = [c for c in growing if c.parameters < pick.parameters]
        growing.sort(key=lambda c: c.judgement.auc)
        growing = [c for c in growing if c.judgement.auc < pick.judgement.auc + HOPELESS_GAP or c is growing[0]]
        slow = next((c for c in growing if c.entrant.slow_starter), None)
        growing[1:] = sorted(growing[1:], key=lambda c: c is not slow)
        # A short run can still overtake, so only those far behind the other short runs are hopeless.
        hopeful = [c for c in growing[2:places] if not is_worse(c.judgement, growing[1].judgement, HOPELESS_LEVEL)]
        return [*growing[:2], *hopeful]

    def _growth(self, contenders: Sequence[Candidate], share: float, growth: float) -> dict[Candidate, Entrant]:
        """Within that share of the time left. A run that misses the deadline is lost, so a tenth is kept in hand."""
        each = 0.9 * share * self.left / max(1, math.ceil(len(contenders) / self.workers)) - SCORING_SECONDS
        threads = min(MOST_THREADS, max(1, self.workers // max(1, len(contenders))))
        return {c: entrant for c in contenders if (entrant := self._grown(c, each, growth, threads))}

    def run(self) -> list[Candidate]:
        """Every candidate that has finished. Time is left for `refit`."""
        seconds = FIRST_SHARE * self.left
        entrants = self._feasible(self.entrants, seconds)
        latest = self._round(entrants, time.monotonic() + seconds, patient=True)
        if latest and not pick_of(latest).judgement.looks_perfect:
            # On a large table, those with the best chances may not have ended yet.
            leaders = [
                next((e for e in entrants if wanted(e)), None)
                for wanted in (lambda e: e.then, lambda e: e.slow_starter)
            ]
            unfinished = [e for e in leaders if e and all(e.model != c.model for c in latest)]
            if unfinished or not any(c.steps or c.entrant.then for c in latest):
                latest += self._round(unfinished or entrants, time.monotonic() + 0.7 * self.left)
        everyone = first = latest = list({candidate.run: candidate for candidate in latest}.values())
        for places, share, growth in LATER_ROUNDS if everyone else ():
            contenders = self._contenders(everyone, latest, places)
            # Time is kept for training the pick again, unless it would then never get beyond its first, short run.
            grown = self._growth(contenders, min(share if len(contenders) > 1 else 1, 1 / (1 + REFIT)), growth)
            if share == 1 and (pick := pick_of(everyone)) in contenders and pick in first and pick not in grown:
                grown = self._growth([pick], 1, growth) or grown
            if grown:
                until = self.deadline - REFIT * pick_of(everyone).seconds - SCORING_SECONDS
                finished = self._round(list(grown.values()), until)
                everyone, latest = everyone + finished, [c for c in latest if c not in grown] + finished
        return everyone

    def refit(self, pick: Candidate) -> store.Record | None:
        """The pick, trained again on the training and validation rows. None if the time or the run fails.

        It has failed too if it finds the validation rows less likely than the pick did, which had not seen them.
        """
        if pick.seconds * pick.threads / self.workers > self.left:
            return None
        prepared = PreparedData(refitted(self.dataset))
        prepared.file = self.prepared.file
        (record,) = self._train(
            Plan(self._jobs([pick.entrant], True), self.sweep, self.backend, lambda _: prepared), self.deadline
        )
        if record.get("status") != "ok":
            return None
        before, after = (scores.get("val_log_likelihood") for scores in (pick.scores, record["scores"]))
        return None if before is not None and after is not None and after < before - NATS_MARGIN else record
