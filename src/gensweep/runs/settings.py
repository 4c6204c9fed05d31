"""A job's config, checked and reduced to what decides its result."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from gensweep.data.dataset import Dataset
from gensweep.data.labels import MOST_CLASSES
from gensweep.data.scaling import SCALINGS
from gensweep.errors import InputError, one_of, positive, require, whole
from gensweep.metrics.kl import Estimator
from gensweep.runs.compose import Job, flatten, within_any
from gensweep.runs.image_scores import distance_for
from gensweep.runs.model_config import model_config
from gensweep.runs.start import Start, optimizer_classes
from gensweep.store import Monitor
from gensweep.targets import locate, nearest, targets_in

MOST_BATCH = 2**20
ABOUT_THE_SWEEP: tuple[str, ...] = (
    "workers",
    "dry_run",
    "experiment",
    "debug",
    "domain",
    "monitor.metric",
    "monitor.mode",
)
ABOUT_THE_SWEEP += ("search", "search.trials", "search.keep")
ALWAYS_READ = frozenset(
    {"dataset", "seed", "scaling", "ckpt_path", "score", "metrics", "monitor", "trainer", "callbacks", "logger"}
    | {"conditional", "label", "search", "workers", "dry_run"}
)
WHERE_DATA_LIVE = ("path", "root")
BUILT_IN_SCORES = "built-in scores"
SCORES_VERSION = 2
"""Raise it when a built-in score changes its meaning: a sweep that is resumed then scores its earlier runs again."""


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Scoring(Estimator):
    """
    Attributes:
        redraws: KL is the mean over this many sets of samples.
        floored: MDL's error is max(|KL|, `kl_floor`). The thesis's is |KL|.
    """

    redraws: int = 1
    floored: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("score.redraws", self.redraws)


@dataclass(frozen=True)
class Machine:
    """The `trainer` settings. Of these, only `precision` is part of a run's identity."""

    accelerator: str
    precision: str
    fused: bool
    most_members: int | None
    memory_gb: float | None
    checkpoint_seconds: float
    stall_seconds: float
    checks: int
    pictures: int | None
    keep_optimizers: bool
    debug: bool

    def __post_init__(self) -> None:
        one_of("trainer.accelerator", self.accelerator, ("auto", "cpu", "gpu", "cuda"))
        one_of("trainer.precision", self.precision, ("32-true", "64-true", "bf16-mixed"))
        positive("trainer.checkpoint_seconds", self.checkpoint_seconds)
        positive("trainer.stall_seconds", self.stall_seconds)
        whole("trainer.checks", self.checks, 0)
        for name in ("fused", "keep_optimizers", "debug"):
            one_of(f"trainer.{name}", getattr(self, name), (True, False))
        if self.pictures is not None:
            whole("trainer.pictures", self.pictures, 0)
        if self.most_members is not None:
            whole("trainer.most_members", self.most_members)
        if self.memory_gb is not None:
            positive("trainer.memory_gb", self.memory_gb)

    @property
    def kernels(self) -> bool:
        """Whether the settings allow them."""
        return self.fused and self.precision == "32-true"


@dataclass(frozen=True, eq=False)
class Run:
    """
    Attributes:
        data: The fingerprint of the dataset's content.
        distance: For images, the Fréchet distance that can be had of them.
        model: The model's config, with its networks and the rung of its size filled in.
        batch_size: None if the model is fitted to all training rows at once.
        classes: Of the labels that it is conditioned on; 0 for none.
        reads: The settings that have an effect, by their dotted names or the name of their group.
        name: Its folder. A `Plan` gives it one.
        rescore: Parts of its scores that are to be computed again, even if their settings are unchanged.
        trusted: Modules that its stored networks may be built from.
    """

    job: Job
    data: str
    row_shape: tuple[int, ...]
    scaling: str
    seed: int
    scoring: Scoring
    monitor: Monitor
    machine: Machine
    distance: str | None
    model: dict[str, Any] = field(default_factory=dict)
    rates: tuple[float, float] = (0, 0)
    steps: int = 1
    batch_size: int | None = None
    reads: frozenset[str] = ALWAYS_READ
    classes: int = 0
    start: Start | None = None
    name: str = ""
    rescore: frozenset[str] = frozenset()
    trusted: tuple[str, ...] = ()

    @property
    def dim(self) -> int:
        return math.prod(self.row_shape)

    @property
    def watched(self) -> bool:
        """Whether it has callbacks or loggers of the user's."""
        return any(any(self.job.config[group].values()) for group in ("callbacks", "logger"))

    @property
    def title(self) -> str:
        """Of its model: the name of its config, or of a class that the command line put in its place."""
        module = self.model.get("module") if "model._target_" in self.job.overridden else None
        return module["_target_"].rpartition(".")[2] if module else self.job.choices["model"]

    @cached_property
    def shape(self) -> str:
        """Runs of one shape take the same time for a step."""
        whole_split = self.batch_size is None and self.data
        return digest(
            self.model, self.row_shape, self.batch_size, self.machine.precision, whole_split, self.watched, self.classes
        )

    @cached_property
    def _training(self) -> str:
        """All that decides its weights, but for what each member of a stack has to itself."""
        callbacks = {name: config for name, config in self.job.config["callbacks"].items() if config}
        start = self.start and (self.start.digest, self.continues_optimizers)
        whole_split = self.batch_size is None and self.data
        precision = self.machine.precision
        return digest(
            self.model,
            self.batch_size,
            precision,
            whole_split,
            self.steps,
            self.scaling,
            callbacks,
            start,
            self.classes,
        )

    @cached_property
    def stack_key(self) -> str:
        """Runs with the same key differ only in seed, learning rates and dataset, and can train as one."""
        return digest(self.shape, self._training, self.scoring, self.machine)

    @cached_property
    def identity(self) -> str:
        """Unique to its training and its data's content. How it is scored is no part of it."""
        return digest(self._training, self.dataset_settings, self.data, self.seed, self.rates)

    @property
    def dataset_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.job.config["dataset"].items() if key not in WHERE_DATA_LIVE}

    @property
    def metrics(self) -> dict[str, Any]:
        return {name: config for name, config in self.job.config["metrics"].items() if config}

    @cached_property
    def scored(self) -> dict[str, str]:
        """The identity of each part of its scores."""
        own = {name: digest(config) for name, config in self.metrics.items()}
        partly = ["KL only"] * self.job.kl_only
        return {BUILT_IN_SCORES: digest(self.scoring, self.distance, SCORES_VERSION, *partly), **own}

    def stale(self, record: Mapping[str, Any]) -> list[str]:
        """The parts of its scores that a stored record lacks, or has by other settings."""
        stored = record.get("scored", {})
        return [part for part, key in self.scored.items() if stored.get(part) != key and record["status"] == "ok"]

    @property
    def optimizers(self) -> list[str]:
        return optimizer_classes(self.model.get("module", self.model))

    @property
    def continues_optimizers(self) -> bool:
        return bool(self.start and self.start.optimizers == self.optimizers)

    def settings(self) -> dict[str, Any]:
        """By dotted name, as results.csv shows them. One that has no effect is None."""
        flat = dict(flatten(self.job.config)) | {"steps": self.steps, "scaling": self.scaling}
        roots = {key.partition(".")[0] for key in self.reads} | {"recipe", "setup"}
        shown = {
            key: value if within_any(key, self.reads) else None
            for key, value in flat.items()
            if key not in ABOUT_THE_SWEEP and ("._" not in key or key in self.job.overridden)
        }
        unset = {key for key in shown if shown[key] is None and key.partition(".")[0] in ("generator", "discriminator")}
        choices: dict[str, Any] = {
            key: choice for key, choice in self.job.choices.items() if key not in ABOUT_THE_SWEEP
        }
        choices = {
            key: choice if key in roots or key not in self.job.config else None for key, choice in choices.items()
        }
        return {key: value for key, value in shown.items() if key not in unset} | choices | {"model": self.title}


def parse_ratio(ratio: object) -> tuple[float, float]:
    """
    >>> parse_ratio("2:3")
    (2.0, 3.0)
    """
    require(
        not isinstance(ratio, int | float),
        f'lr.ratio is {ratio}, not a ratio. YAML reads an unquoted 2:3 as a number: write "2:3".',
    )
    number = r"\s*(\d+\.?\d*|\.\d+)\s*"
    found = re.fullmatch(f"{number}:{number}", str(ratio))
    if not found or not all(map(float, found.groups())):
        raise InputError(f"lr.ratio is {ratio!r}. It takes two positive numbers, generator:discriminator, such as 2:3.")
    return float(found[1]), float(found[2])


def _scaling(asked: str, dataset: Dataset, dequantises: bool) -> str:
    one_of("scaling", asked, ["auto", *SCALINGS])
    require(dataset.image or asked not in ("pixels", "logit"), f"scaling={asked} is only for images.")
    if dataset.image and dequantises:
        require(asked in ("auto", "none", "pixels", "logit"), f"scaling={asked} would not dequantise the pixels.")
        return {"auto": "logit", "none": "pixels"}.get(asked, asked)
    if asked != "auto":
        return asked
    return "none" if dataset.image else "quantile" if dataset.schema else "robust"


def section(kind: Any, name: str, values: Mapping[str, Any]) -> Any:
    require(
        isinstance(values, Mapping),
        f"{name} is {values!r}, but holds several settings, such as {name}.{fields(kind)[0].name}.",
    )
    known = [f"{name}.{field.name}" for field in fields(kind)]
    for key in (f"{name}.{key}" for key in values):
        if key not in known:
            raise InputError(f"Nothing reads the setting {key}.{nearest(key, known)}")
    return kind(**values)


def _monitor(asked: Monitor, dataset: Dataset) -> Monitor:
    """Between images, nearest neighbours favour a blur, so KL does not rank them unless it is asked to."""
    return replace(asked, metric=distance_for(dataset) if dataset.image else "kl") if asked.metric == "auto" else asked


def _classes(conditional: bool, dataset: Dataset) -> int:
    one_of("conditional", conditional, (True, False))
    if not conditional:
        return 0
    if dataset.labels is None:
        table = " A table needs no conditional model: `sample --given` fixes any column." * bool(dataset.schema)
        raise InputError(f"conditional=true needs labelled data, such as mnist28 or a folder with subfolders.{table}")
    classes = len(dataset.labels.names)
    require(classes <= MOST_CLASSES, f"The data have {classes:,} labels; the limit is {MOST_CLASSES:,}.")
    return classes


def scored_run(job: Job, dataset: Dataset, scaling: str) -> Run:
    """With all that scoring needs, and nothing of its training."""
    config = job.config
    whole("seed", config["seed"], 0)
    require(config["seed"] < 2**32, f"seed is {config['seed']}, but must be below 2^32.")
    for group in ("metrics", "callbacks", "logger"):
        named = isinstance(config[group], dict) and all(isinstance(v, dict | None) for v in config[group].values())
        require(
            named, f"{group} takes named configs, as in +{group}.NAME._target_=module.Class, not {config[group]!r}."
        )
    return Run(
        job=job,
        data=dataset.fingerprint,
        row_shape=(1, *dataset.image)[-3:] if dataset.image else (dataset.dim,),
        scaling=scaling,
        seed=config["seed"],
        scoring=section(Scoring, "score", config["score"]),
        monitor=_monitor(section(Monitor, "monitor", config["monitor"]), dataset),
        machine=section(Machine, "trainer", config["trainer"]),
        distance=distance_for(dataset) if dataset.image else None,
    )


def _steps(config: Mapping[str, Any], model: Mapping[str, Any], dataset: Dataset) -> int:
    whole("batch_size", config["batch_size"])
    require(config["batch_size"] <= MOST_BATCH, f"batch_size is {config['batch_size']:,}; the limit is {MOST_BATCH:,}.")
    if config["epochs"] is None:
        if config["steps"] == "auto":
            return locate(model["_target_"]).auto_steps(model, dataset.dim)
        whole("steps", config["steps"])
        return config["steps"]
    positive("epochs", config["epochs"])
    return max(1, round(config["epochs"] * len(dataset.train) / config["batch_size"]))


def run_of(job: Job, dataset: Dataset) -> Run:
    config, model = job.config, model_config(job)
    require(isinstance(config["lr"], dict), f"lr is {config['lr']!r}, but has two parts. Set lr.level={config['lr']}.")
    positive("lr.level", level := config["lr"]["level"])
    ratio, steps, used = parse_ratio(config["lr"]["ratio"]), _steps(config, model.config, dataset), model.trained_with
    a, b = ratio if "lr.ratio" in used else (1, 1)
    level = level if "lr.level" in used else 1e-3
    stepping = {"batch_size", "epochs"} if "steps" in used else set()
    if model.scaling:
        one_of(f"For {job.choices['model']}, scaling", config["scaling"], ("auto", model.scaling))
    run = replace(
        scored_run(job, dataset, _scaling(model.scaling or config["scaling"], dataset, model.dequantises)),
        model=model.config,
        rates=(a * level, b * level),
        steps=steps if stepping else 1,
        batch_size=config["batch_size"] if stepping else None,
        classes=_classes(config["conditional"], dataset),
        reads=job.reached_from(ALWAYS_READ | model.reads | used | stepping),
        trusted=tuple({target.rpartition(".")[0] for target in targets_in(model.config)}),
    )
    return replace(run, start=Start.of(job, run.settings())) if config["ckpt_path"] else run
