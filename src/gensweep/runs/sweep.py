"""The one way from jobs to finished runs, for single runs, launchers, `score` and `select` alike."""

import json
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gensweep import files, store
from gensweep.data.dataset import Dataset
from gensweep.errors import InputError, require
from gensweep.runs import checkpoints, notebook, users_metrics, watchers
from gensweep.runs.backend import Backend, Work
from gensweep.runs.compose import Job
from gensweep.runs.image_scores import OFFLINE, PIXELS
from gensweep.runs.machine import arithmetic, cores
from gensweep.runs.naming import named
from gensweep.runs.placement import placed
from gensweep.runs.plan import Shape, Stack, model_for, partition, refuse_what_cannot_fit
from gensweep.runs.prepared import PreparedData
from gensweep.runs.scoring import RANKABLE, unreachable
from gensweep.runs.settings import ABOUT_THE_SWEEP, Run, digest, run_of
from gensweep.runs.signals import StopFlag
from gensweep.runs.unread import check_settings
from gensweep.targets import instantiate, nearest

RESULTS_SECONDS = 20
SCORED_AT_ONCE = 64
PICTURES_IN_ALL, PICTURE_SECONDS = 150, 0.005
"""A sweep gets this many pictures over time for nothing, and more where they cost under 1% of its runs' time."""


def load_data(config: Mapping[str, Any]) -> PreparedData:
    dataset = instantiate(config)
    require(isinstance(dataset, Dataset), f"{config['_target_']} must return a gensweep.data.dataset.Dataset.")
    return PreparedData(dataset, config.get("path"))


class Plan:
    """Jobs that have been checked and put in stacks. Making one writes nothing.

    Args:
        load: Gives the data for a job's `dataset`.
        in_order: Start the first jobs first.
        stored: For runs that the folder holds and that are only to be scored: makes each from its job and its data.

    Attributes:
        runs: One for each job. Jobs that are the same run share it.
        ignored: A note for each override that some model does not read.
        stacks: What is left to train or to score.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        sweep: store.Sweep,
        backend: Backend,
        load: Callable[[Mapping[str, Any]], PreparedData] = load_data,
        in_order: bool = False,
        stored: Callable[[Job, Dataset], Run] | None = None,
    ) -> None:
        sweep.check()
        self.sweep, self.backend = sweep, backend
        self.datasets: dict[str, PreparedData] = {}
        self._load, self._loaded = load, dict[str, PreparedData]()
        runs = [(stored or run_of)(job, self.load(job.config["dataset"]).dataset) for job in jobs]
        self.ignored = [] if stored else check_settings(runs)
        self.runs = runs if stored else named(runs, sweep)
        self.distinct = {run.name: run for run in self.runs}
        self._check_users_code()
        examples = {} if stored else {run.shape: run for run in self.distinct.values()}
        self.shapes = self._unplaced = {shape: Shape.of(run) for shape, run in examples.items()}
        self.cores = cores(jobs[0].config["workers"])
        self.resources = backend.resources(self.runs[0].machine, self.cores)
        self._whole = [] if stored else self._cut()
        if in_order:
            self._whole.sort(key=lambda stack: self.runs.index(stack.runs[0]))
        self._definitions = notebook.definitions(self.distinct.values())
        self.stacks = self._remaining()
        refuse_what_cannot_fit([stack for stack in self.stacks if not stack.trained], self.resources, sweep.folder)

    def load(self, config: Mapping[str, Any]) -> PreparedData:
        """Each dataset once."""
        if (key := json.dumps(config, sort_keys=True)) not in self._loaded:
            found = self._load(config)
            self._loaded[key] = self.datasets.setdefault(found.dataset.fingerprint, found)
        return self._loaded[key]

    def _cut(self) -> list[Stack]:
        """From the whole grid, so that a resumed sweep has the stacks of an undisturbed one."""
        return self._placed(list(self.distinct.values()))

    def _placed(self, runs: Sequence[Run]) -> list[Stack]:
        untrained = (run for run in runs if not self.sweep.is_finished(run.name))
        self.shapes = placed(untrained, self._unplaced, self.resources, self.datasets)
        return partition(runs, self.shapes, self.resources)

    def _check_users_code(self) -> None:
        """A mistake that every run shares is reported once, and now."""
        groups = ("metrics", "monitor", "callbacks", "logger")
        for run in {digest(*map(run.job.config.get, groups)): run for run in self.distinct.values()}.values():
            for name, config in run.metrics.items():
                users_metrics.check(name, config)
            known = {*RANKABLE, *(self.sweep.record(run.name) or {}).get("scores", ())}
            metric = run.monitor.metric
            unknown = f"monitor.metric is {metric!r}, and there is no such score.{nearest(metric, RANKABLE)}"
            require(run.metrics or metric in known, unknown)
            if run.watched:
                with tempfile.TemporaryDirectory() as scratch:
                    watchers.callbacks_of(run, Path(scratch))
                    watchers.loggers_of(run, Path(scratch))
        for run in {(run.shape, run.start.digest): run for run in self.distinct.values() if run.start}.values():
            run.start.load_networks(model_for([run], run))  # type: ignore[union-attr]

    def _pictures(self, stack: Stack) -> int:
        if (asked := stack.runs[0].machine.pictures) is not None:
            return asked
        affordable = 0.01 * stack.seconds / len(stack.runs) / PICTURE_SECONDS
        return min(stack.runs[0].machine.checks, int(max(affordable, PICTURES_IN_ALL / len(self.distinct))))

    def _remaining(self) -> list[Stack]:
        records = {name: self.sweep.record(name) or {} for name in self.distinct if self.sweep.is_finished(name)}
        settled, stacks = set(records), list[Stack]()
        for path in self.sweep.saved_checkpoints() if self._whole else ():
            names = checkpoints.runs_in(path)
            if set(names) <= self.distinct.keys() and not set(names) <= settled:
                runs = tuple(self.distinct[name] for name in names)
                alike = len(runs) == 1 or not self.shapes[runs[0].shape].alone
                if alike and not any(run in stack.runs for stack in stacks for run in runs):
                    stacks.append(Stack(runs, self.shapes[runs[0].shape]))
                    settled.update(names)
        for stack in self._whole:
            if runs := tuple(run for run in stack.runs if run.name not in settled):
                stacks.append(Stack(runs, stack.shape))
        stale = [
            run for name, run in self.distinct.items() if name in records and (run.rescore or run.stale(records[name]))
        ]
        stale.sort(key=lambda run: run.data)
        size = max(1, min(SCORED_AT_ONCE, math.ceil(len(stale) / self.resources.workers)))
        stacks += [Stack(tuple(stale[k : k + size]), Shape(), trained=True) for k in range(0, len(stale), size)]
        return [replace(stack, pictures=self._pictures(stack), definitions=self._definitions) for stack in stacks]

    def notes(self) -> Iterable[str]:
        """What was understood of the data, how the runs will train, and set-ups that cannot succeed."""
        notes = [note for prepared in self.datasets.values() for note in prepared.dataset.notes]
        notes += [*self.resources.notes, *self.ignored]
        for run in self.distinct.values() if self.shapes else ():
            shape = self.shapes[run.shape]
            notes += [*shape.notes, *[OFFLINE] * (run.distance == PIXELS)]
            if reason := unreachable(self.datasets[run.data], run.scaling, shape.bounds):
                advice = "Use scaling=standard and model.output=linear."
                notes.append(f"{run.title} on {run.job.choices['dataset']}: {reason.partition(':')[0]}. {advice}")
            if run.start and not run.continues_optimizers:
                notes.append("The optimizers start afresh: ckpt_path holds none, or those of another class.")
        return dict.fromkeys(notes)

    def train(
        self, show: Callable[[float], None] = lambda share: None, give_up: Callable[[], bool] = lambda: False
    ) -> None:
        """Raises `Stopped` after a signal, once every stack has been saved.

        Args:
            show: Called now and then with the share that is done.
            give_up: Once it says yes, workers are killed at once, and the runs that have not ended are forgotten.
        """
        sweep, stop = self.sweep, StopFlag()
        with sweep.locked():
            sweep.check()  # Another sweep may have had the folder since the plan was made.
            self.stacks = self._remaining()
            overridden = (name for run in self.distinct.values() for name in run.job.overridden)
            settings = (name for name in overridden if name not in ABOUT_THE_SWEEP and not name.startswith("metrics"))
            sweep.announce(settings, self.distinct, {run.data: run.monitor for run in self.distinct.values()})
            try:
                self._prepare()
                if self.stacks:
                    with stop.listening():
                        self.backend.train(self._work(stop, show, give_up))
                if given_up := [name for name in self.distinct if not sweep.record(name) and give_up()]:
                    files.remove(sweep.checkpoint(stack.name) for stack in self.stacks)
                    sweep.forget(given_up)
                self._tidy()
            finally:
                if any(stack.trained for stack in self.stacks):
                    sweep.refresh()
                sweep.write_results()

    def _prepare(self) -> None:
        for data, prepared in self.datasets.items():
            self.sweep.save_data(data, prepared.dataset.for_reports)
        runs = [run for stack in self.stacks for run in stack.runs]
        for run in runs:
            self.sweep.reopen(run.name)
        with arithmetic(1):  # As in the workers, so that sums are rounded alike.
            for run in {(run.data, run.scaling, run.scoring): run for run in runs}.values():
                self.datasets[run.data].prepare(run)

    def _work(self, stop: StopFlag, show: Callable[[float], None], give_up: Callable[[], bool]) -> Work:
        weights, written = [stack.seconds for stack in self.stacks], time.monotonic()

        def on_progress(shares: Sequence[float]) -> None:
            nonlocal written
            show(sum(weight * share for weight, share in zip(weights, shares, strict=True)) / sum(weights))
            if time.monotonic() - written > RESULTS_SECONDS:
                # A spreadsheet may hold the file, or have saved it. That is no reason to stop training.
                with suppress(InputError, PermissionError):
                    self.sweep.write_results()
                written = time.monotonic()

        threads = max(1, self.cores // max(1, len(self._whole)))
        return Work(self.stacks, self.datasets, self.sweep, self.resources, threads, stop, on_progress, give_up)

    def _tidy(self) -> None:
        """Remove what a killed process left. Checkpoints of runs that are still to finish stay."""
        sweep = self.sweep
        for folder in (sweep.checkpoints, *(sweep.runs / run.name for stack in self.stacks for run in stack.runs)):
            files.remove(files.matching(folder, files.SCRATCH))
        saved = {path: checkpoints.runs_in(path) for path in sweep.saved_checkpoints()}
        spent = (path for path, names in saved.items() if names and all(map(sweep.is_finished, names)))
        files.remove(spent, then_if_empty=sweep.checkpoints)

    def records(self) -> list[store.Record]:
        """One for each job, in their order, once the plan has been trained."""
        return [{"run": run.name, **(self.sweep.record(run.name) or {})} for run in self.runs]

    def failures(self) -> dict[str, str]:
        """By run, why its training or a part of its scoring failed."""
        found = {}
        for name, run in self.distinct.items():
            record = self.sweep.record(name) or {"status": "failed", "diagnosis": "It has no record."}
            if record["status"] == "failed":
                found[name] = record["diagnosis"]
            elif run.stale(record) or (run.rescore and record.get("failure")):
                found[name] = f"It is kept, but could not be scored. {record.get('failure') or 'Its worker died.'}"
        return found
