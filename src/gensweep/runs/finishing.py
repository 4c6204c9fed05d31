"""From trained weights to a run's folder, and scoring a stored run again."""

import math
import time
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from pytorch_lightning import Callback, Trainer

from gensweep import files, store, weights
from gensweep.kernels.door import fuse
from gensweep.metrics.diagnosis import DIVERGED
from gensweep.models.base import Model
from gensweep.runs import scoring
from gensweep.runs.compose import flatten
from gensweep.runs.curves import KL_CURVE, BestWeights, Curves
from gensweep.runs.events import EventLog
from gensweep.runs.image_scores import DISTANCES
from gensweep.runs.members import Snapshot, picture_of
from gensweep.runs.prepared import PreparedData
from gensweep.runs.settings import BUILT_IN_SCORES, Run
from gensweep.runs.signals import StopFlag
from gensweep.runs.users_metrics import measure
from gensweep.targets import targets_in
from gensweep.trained import Trained, load

CHARTED = ("val_kl", "kl", "mdl", "log_likelihood", "bits_per_dim", "label_accuracy", *DISTANCES)
NEIGHBOURS_KEPT = 12


def _write_config(folder: Path, config: Mapping[str, Any]) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    files.write(folder / store.CONFIG, yaml.dump(config, Dumper=dumper, sort_keys=False))


def new_record(run: Run, status: str) -> store.Record:
    return {"status": status, "settings": run.settings(), "data": run.data, "scores": {}, "diagnosis": None}


def write_failure(sweep: store.Sweep, run: Run, text: str) -> None:
    """A run that has a record keeps it."""
    if sweep.write_failure(run.name, new_record(run, "failed") | {"diagnosis": text.strip().splitlines()[-1]}, text):
        _write_config(sweep.runs / run.name, run.job.config)


def _score(
    sweep: store.Sweep, run: Run, prepared: PreparedData, model: Trained, record: store.Record, parts: Sequence[str]
) -> np.ndarray | None:
    """Bring these parts of the record's scores up to date. Return some samples, if the built-in scores are among them.

    A user's metric that raises costs only its own columns.
    """
    folder, samples, failures = sweep.runs / run.name, None, []
    scores, scored, columns = record["scores"], record.setdefault("scored", {}), record.setdefault("metrics", {})
    if BUILT_IN_SCORES in parts:
        measured, samples = scoring.score(run, prepared, model, scores["parameters"])
        scores.update(measured)
        if points := record["curves"].get(KL_CURVE):
            points[-1] = points[-1][0], measured["val_kl"]
        curve = [np.nan if value is None else value for _, value in record["curves"].get(KL_CURVE, [])]
        record["diagnosis"] = scoring.diagnosis(run, prepared, model.sampler.bounds, measured, samples, curve)
        record["built_in"], scored[BUILT_IN_SCORES] = list(measured), run.scored[BUILT_IN_SCORES]
    arrays = store.read_arrays(folder / store.ARRAYS) if record.get("arrays") else {}
    for name in (part for part in parts if part != BUILT_IN_SCORES):
        scored.pop(name, None)
        for column in columns.pop(name, ()):
            scores.pop(column, None)
        try:
            taken = {*record.get("built_in", ()), *store.SCORES, *(c for own in columns.values() for c in own)}
            measured = measure(name, run, prepared.dataset, model, taken)
        except Exception:
            if run.machine.debug:
                raise
            failures.append(traceback.format_exc())
            continue
        arrays |= {column: value for column, value in measured.items() if np.ndim(value)}
        columns[name], scored[name] = [column for column in measured if column not in arrays], run.scored[name]
        scores.update({column: measured[column] for column in columns[name]})
    if arrays:
        store.write_arrays(folder / store.ARRAYS, arrays)
    record |= {"arrays": bool(arrays), "failure": failures[0].strip().splitlines()[-1] if failures else None}
    if failures:
        files.write(folder / store.TRACEBACK, "\n".join(failures))
    else:
        files.remove([folder / store.TRACEBACK])
    return samples


def _charted(record: store.Record) -> dict[str, float]:
    names = [*CHARTED, *(column for columns in record["metrics"].values() for column in columns)]
    tags = {f"score/{name}": name for name in names} | ({KL_CURVE: "val_kl"} if KL_CURVE in record["curves"] else {})
    return {tag: record["scores"][name] for tag, name in tags.items() if record["scores"].get(name) is not None}


def score_again(sweep: store.Sweep, run: Run, prepared: PreparedData) -> None:
    """The parts of a stored run's scores that are new, or have other settings now."""
    folder = sweep.runs / run.name
    record = store.read_record(folder)
    try:
        model = load(folder, trust=run.trusted)
        if run.machine.kernels:
            fuse(model.sampler)
        _score(sweep, run, prepared, model, record, list(dict.fromkeys([*run.stale(record), *run.rescore])))
    except OSError:
        raise
    except Exception as error:
        if run.machine.debug:
            raise
        files.write(folder / store.TRACEBACK, traceback.format_exc())
        store.write_json(folder / store.RECORD, store.read_record(folder) | {"failure": repr(error)})
        return
    config, choices = store.read_config(folder), run.job.choices
    config |= {"score": run.job.config["score"], "metrics": config["metrics"] | run.metrics}
    record["settings"] |= dict(flatten({"score": config["score"]})) | {k: choices[k] for k in choices if k == "score"}
    log = EventLog(folder, replacing=False)
    log.scalars(record.get("steps_done", record["settings"]["steps"] or 1), _charted(record))
    log.flush()
    _write_config(folder, config)
    store.write_json(folder / store.RECORD, record)


class Finishing(Callback):
    """Scores each member as it will be stored, and writes its folder."""

    def __init__(
        self, sweep: store.Sweep, curves: Curves, best: BestWeights, stop: StopFlag, notes: Sequence[str]
    ) -> None:
        self.sweep, self.curves, self.best, self.stop, self.notes = sweep, curves, best, stop, notes
        self.model: Model = curves.model
        self.stack = curves.stack

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._start = time.perf_counter(), self.model.steps_done

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """The module's own `on_train_end` is still to come, so its weights are read in `finish`."""
        started, resumed_at = self._start
        steps = (self.model.steps_done - resumed_at) * len(self.stack.runs)
        self._seconds = (time.perf_counter() - started) / steps if steps else None
        self._snapshot = (
            Snapshot(self.model, self.stack, self.best.best.get("weights")) if module is self.model else None
        )

    def finish(self) -> None:
        snapshot = self._snapshot or Snapshot(self.model, self.stack)
        self.curves.pass_to_logs()
        for member, log in self.curves.logs.items():
            self.stop.check()
            run = self.stack.runs[member]
            try:
                record = self._finish(member, run, snapshot, log)
            except OSError:
                raise
            except Exception:
                if run.machine.debug:
                    raise
                write_failure(self.sweep, run, traceback.format_exc())
                continue
            log.flush()
            _write_config(self.sweep.runs / run.name, run.job.config)
            store.write_json(self.sweep.runs / run.name / store.RECORD, record)

    def _warnings(self, run: Run) -> list[str]:
        untrained = [name.replace("network.module.", "") for name in self.model.untrained()]
        listed = ", ".join(untrained[:4]) + (f" and {len(untrained) - 4} more" if len(untrained) > 4 else "")
        return [f"{run.title}: no gradient step reached {listed}, so it is untrained."] if untrained else []

    def _row_limit(self, run: Run, rows: int) -> list[str]:
        if run.batch_size or rows <= self.model.most_rows:
            return []
        return [f"{run.title} learned from {self.model.most_rows:,} of the {rows:,} training rows, which is its limit."]

    def _finish(self, member: int, run: Run, snapshot: Snapshot, log: EventLog) -> store.Record:
        prepared, folder = self.curves.datasets[run.data], self.sweep.runs / run.name
        dataset, trained = prepared.dataset, snapshot.trained(member, prepared)
        scores = {"parameters": self.model.parameters_per_member, "dim": dataset.dim, "n_test": len(dataset.test)}
        if self.model.steps_done < run.steps:
            scores["stopped_at"] = self.model.steps_done
        record: store.Record = new_record(run, "ok") | {
            "scores": dict(scores),
            "curves": self.curves.of(member),
            "device": snapshot.device.type,
            "seconds_per_step": self._seconds,
            "steps_done": self.model.steps_done + (run.start.steps if run.start else 0),
            "file": prepared.file,
            "notes": [*self.notes, *self._row_limit(run, len(dataset.train))],
            "warnings": self._warnings(run),
        }
        if (points := record["curves"].get(KL_CURVE)) and points[-1][0] < self.model.steps_done:
            points.append((self.model.steps_done, math.nan))  # Scoring fills it in.
        try:
            if self.curves.diverged[member]:
                raise FloatingPointError
            samples: Any = _score(self.sweep, run, prepared, trained, record, list(run.scored))
        except FloatingPointError:
            files.remove([folder / store.TRACEBACK])
            return record | {"status": "diverged", "scores": scores, "diagnosis": DIVERGED}

        units, scaling = trained.units.stored()
        weights.write(folder, snapshot.weights(member), scaling)
        record |= {
            name: weights.describe(network) for name, network in snapshot.networks.items() if name in store.NETWORKS
        }
        record["sampler"] |= units
        if run.machine.keep_optimizers and (states := self.model.optimizer_states(member)):
            with files.replacing(folder / store.OPTIMIZERS) as scratch:
                torch.save(states, scratch)
            record["optimizers"] = run.optimizers
        if not run.job.kl_only:
            self._show(trained, prepared, samples, folder, record, log)
        log.scalars(self.model.steps_done, _charted(record))
        return record

    def _show(
        self, trained: Trained, prepared: PreparedData, samples: Any, folder: Path, record: store.Record, log: EventLog
    ) -> None:
        """Write the run's picture, and the samples that a report could not draw."""
        dataset = prepared.dataset
        if dataset.image:
            neighbours = prepared.image_judge().nearest_training_images(samples[:NEIGHBOURS_KEPT])
            store.write_arrays(folder / store.SAMPLES, {"rows": samples[:64].astype(np.float16), "nearest": neighbours})
        elif not _is_ours(record["sampler"]):  # A report imports nobody's code, and could not draw them.
            store.write_arrays(folder / store.SAMPLES, {"rows": samples[:2000]})
        try:
            png = picture_of(trained, dataset, samples, self.stack.pictures > 0)
        except Exception as error:  # The weights and the scores are worth more than a picture.
            record["warnings"].append(f"{self.stack.runs[0].title}: the picture could not be drawn: {error!r}.")
        else:
            files.write(folder / store.PICTURE, png)
            log.image(self.model.steps_done, "samples", png)


def _is_ours(description: Mapping[str, Any]) -> bool:
    return all(name.startswith("gensweep.") for name in (description["class"], *targets_in(description["arguments"])))
