"""`search=halving`: short trials pick the settings that are trained in full (Jamieson and Talwalkar 2016).

A trial is a whole run of fewer steps, and not the start of the long one: with annealed rates and noise, that tells
more for its cost. So trials are ordinary runs in a sweep of their own, and they stack, resume and go to Slurm as any
do. The survivors are exactly the runs that the grid would have trained.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from gensweep import store
from gensweep.errors import require
from gensweep.report.summary import REPLICATES
from gensweep.runs.backend import Backend
from gensweep.runs.compose import Job
from gensweep.runs.finishing import new_record
from gensweep.runs.plan import Stack, partition
from gensweep.runs.settings import Run, digest, section
from gensweep.runs.sweep import Plan

FEWEST_STEPS = 50
"""A shorter trial says nothing, and is left out."""
FINALISTS = 2

Setting = Sequence[Run]
"""Runs that differ only in their seeds. They go on or stop together."""


@dataclass(frozen=True)
class Search:
    trials: Sequence[float] = ()
    keep: Sequence[float] = ()

    def __post_init__(self) -> None:
        for name, shares in vars(self).items():
            valid = isinstance(shares, Sequence) and all(type(s) is float and 0 < s < 1 for s in shares)
            require(valid, f"search.{name} is {shares!r}, not a list of shares between 0 and 1, such as [0.1,0.3].")
        require(len(self.trials) == len(self.keep), "search.trials and search.keep need a share each for every round.")

    def places(self, settings: int, stage: int) -> int:
        """For those that go on from a round. Of a small grid, enough are kept for the later rounds to choose from."""
        return max(math.ceil(settings * self.keep[stage]), FINALISTS * (len(self.keep) - stage))


def _brackets(runs: Sequence[Run]) -> list[list[Setting]]:
    """The settings that compete: those of one dataset, family and size."""
    found: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        settings = {name: value for name, value in run.settings().items() if name not in REPLICATES}
        data = {name: value for name, value in settings.items() if name.partition(".")[0] == "dataset"}
        found[digest(data, run.title, settings["size"], run.monitor)][digest(settings)].append(run)
    return [list(bracket.values()) for bracket in found.values()]


def _trial_job(run: Run, share: float) -> Job:
    config = run.job.config
    quiet = config["trainer"] | {"checks": 0, "pictures": 0, "keep_optimizers": False}
    own = {"steps": round(run.steps * share), "epochs": None, "trainer": quiet, "logger": {}}
    kl_only = run.monitor.metric == "kl"
    own |= {"metrics": {}} if kl_only else {}
    return replace(run.job, config=config | own, overridden=(*run.job.overridden, "steps"), kl_only=kl_only)


class Halving(Plan):
    """Until it is trained, its `stacks` are only like those that will be, for an estimate.

    Attributes:
        stopped: For each run that has been, the record of its last trial.
    """

    def __init__(self, jobs: Sequence[Job], sweep: store.Sweep, backend: Backend, search: Search) -> None:
        self.search, self.stopped = search, dict[str, store.Record]()
        super().__init__(jobs, sweep, backend)

    def _cut(self) -> list[Stack]:
        self._brackets = _brackets(list(self.distinct.values()))
        left, stacks, self._seconds = list(self._brackets), list[Stack](), []
        for stage, share in enumerate(self.search.trials):
            tried = []
            for place, places in self._contests(left, stage):
                tried += [replace(run, steps=round(run.steps * share)) for setting in left[place] for run in setting]
                left[place] = left[place][:places]
            stacks += (own := partition(tried, self.shapes, self.resources))
            self._seconds.append(sum(stack.seconds for stack in own))
        final = partition(_runs(left), self.shapes, self.resources)
        self._seconds.append(sum(stack.seconds for stack in final))
        self._finalists = len(_runs(left))
        return [] if all(map(self.sweep.record, self.distinct)) else stacks + final

    def _contests(self, left: Sequence[Sequence[Setting]], stage: int) -> Iterator[tuple[int, int]]:
        """The brackets in which a round has a choice to make, and how many settings go on in each."""
        for place, settings in enumerate(left):
            runs, places = _runs([settings]), self.search.places(len(self._brackets[place]), stage)
            long_enough = min(run.steps for run in runs) * self.search.trials[stage] >= FEWEST_STEPS
            if len(settings) > places and long_enough and not all(self.sweep.is_finished(run.name) for run in runs):
                yield place, places

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self._finalists < len(self.distinct):
            yield f"Short trials will pick {self._finalists:,} of the runs to be trained in full."
        elif self.stacks:
            yield "search=halving stops no run: each dataset, family and size has too few settings, or too few steps."

    def _round(
        self, left: list[list[Setting]], stage: int, show: Callable[[float], None], give_up: Callable[[], bool]
    ) -> None:
        if not (contests := dict(self._contests(left, stage))):
            return
        runs = _runs([left[place] for place in contests])
        jobs = [_trial_job(run, self.search.trials[stage]) for run in runs]
        trials = Plan(jobs, store.Sweep(self.sweep.folder / "trials"), self.backend, self.load)
        trials.train(show, give_up)
        records = dict(zip((run.name for run in runs), trials.records(), strict=True))

        def error(setting: Setting) -> float:
            return fmean(run.monitor.error(records[run.name]["scores"]) for run in setting)

        for place, places in contests.items():
            # A setting that raised, or that nothing ranks, is not known to be behind. Its full run will say why.
            judged = [s for s in left[place] if all(_is_judged(records[run.name], run.monitor) for run in s)]
            behind = sorted(judged, key=error)[places:]
            self.stopped |= {run.name: records[run.name] for setting in behind for run in setting}
            left[place] = [setting for setting in left[place] if setting not in behind]

    def train(
        self, show: Callable[[float], None] = lambda share: None, give_up: Callable[[], bool] = lambda: False
    ) -> None:
        def showing(stage: int) -> Callable[[float], None]:
            return lambda share: show((sum(self._seconds[:stage]) + share * self._seconds[stage]) / sum(self._seconds))

        left = list(self._brackets)
        with self.backend:
            for stage in range(len(self.search.trials)):
                self._round(left, stage, showing(stage), give_up)
            self._whole = self._placed(_runs(left))
            super().train(showing(len(self.search.trials)), give_up)

    def _prepare(self) -> None:
        super()._prepare()
        training = {run.name for stack in self.stacks for run in stack.runs}
        for name, trial in self.stopped.items():
            if name not in training and not self.sweep.is_finished(name):
                run, scores = self.distinct[name], trial["scores"]
                own = {"stopped_at": trial["settings"]["steps"], "trial_score": scores.get(run.monitor.column)}
                record = new_record(run, "stopped") | {"scores": {"parameters": scores["parameters"], **own}}
                store.write_json(self.sweep.runs / name / store.RECORD, record)


def _runs(brackets: Sequence[Sequence[Setting]]) -> list[Run]:
    return [run for bracket in brackets for setting in bracket for run in setting]


def _is_judged(record: Mapping[str, Any], monitor: store.Monitor) -> bool:
    return record.get("status") == "diverged" or (record.get("status") == "ok" and monitor.column in record["scores"])


def plan_for(jobs: Sequence[Job], sweep: store.Sweep, backend: Backend) -> Plan:
    """By the jobs' `search`."""
    search = section(Search, "search", jobs[0].config["search"])
    require(all(job.config["search"] == jobs[0].config["search"] for job in jobs), "A sweep takes one `search`.")
    return Halving(jobs, sweep, backend, search) if search.trials else Plan(jobs, sweep, backend)
