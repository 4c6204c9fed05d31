"""A job's config, checked and reduced to what decides its result."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_class, instantiate

from gensweep.data.dataset import Dataset
from gensweep.data.scaling import SCALINGS
from gensweep.errors import InputError, one_of, positive, require, whole
from gensweep.metrics.kl import Estimator
from gensweep.models.base import Model
from gensweep.runs.compose import Job, flatten

MOST_BATCH = 2**20
ABOUT_THE_SWEEP = ("workers", "dry_run", "experiment")
WHERE_DATA_LIVE = ("path", "root")


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()[:12]


def build(config: Mapping[str, Any], **arguments: Any) -> Any:
    """Call a config's `_target_`, with errors that the user can correct left unwrapped."""
    try:
        return instantiate(dict(config), _convert_="all", _partial_=True)(**arguments)
    except InstantiationException as error:
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from None
        raise InputError(" ".join(str(error).split())) from error
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise InputError(f"The settings do not suit {config['_target_']}: {error}.") from error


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

    def __post_init__(self) -> None:
        one_of("trainer.accelerator", self.accelerator, ("auto", "cpu", "gpu", "cuda"))
        one_of("trainer.precision", self.precision, ("32-true", "64-true", "bf16-mixed"))
        positive("trainer.checkpoint_seconds", self.checkpoint_seconds)
        positive("trainer.stall_seconds", self.stall_seconds)
        whole("trainer.checks", self.checks, 0)
        if self.most_members is not None:
            whole("trainer.most_members", self.most_members)
        if self.memory_gb is not None:
            positive("trainer.memory_gb", self.memory_gb)


@dataclass(frozen=True, eq=False)
class Run:
    """
    Attributes:
        model: The model's config, with the ladder's rung filled in.
        data: The fingerprint of the dataset's content.
        batch_size: None if the model is fitted to all training rows at once.
        unused: Settings that the model ignores.
    """

    job: Job
    model: dict[str, Any]
    data: str
    dim: int
    images: bool
    scaling: str
    seed: int
    rates: tuple[float, float]
    steps: int
    batch_size: int | None
    scoring: Scoring
    machine: Machine
    unused: frozenset[str]

    @cached_property
    def shape(self) -> str:
        """Runs of one shape take the same time for a step."""
        whole_split = self.batch_size is None and self.data
        return digest(self.model, self.dim, self.images, self.batch_size, self.machine.precision, whole_split)

    @cached_property
    def _shared(self) -> str:
        # Everything that is not known to be a member's own, so a new setting can cost speed but never correctness.
        read = {"model", "dataset", "recipe", "score", "trainer", "lr", "seed", "size", "steps", "epochs", "batch_size"}
        read |= {
            "scaling",
            "label",
            "family",
            "domain",
            "optimizer",
            "generator_optimizer",
            "discriminator_optimizer",
            *ABOUT_THE_SWEEP,
        }
        rest = {key: value for key, value in self.job.config.items() if key not in read}
        return digest(self.shape, self.steps, self.scaling, self.scoring, rest)

    @cached_property
    def stack_key(self) -> str:
        """Runs with the same key differ only in seed, learning rates and dataset, and can train as one."""
        return digest(self._shared, self.machine)

    @cached_property
    def name(self) -> str:
        """The run's folder: readable, and unique to its settings and its data's content."""
        config, choices = self.job.config, self.job.choices
        dataset = {key: value for key, value in config["dataset"].items() if key not in WHERE_DATA_LIVE}
        lr = [None if key in self.unused else config["lr"][key[3:]] for key in ("lr.level", "lr.ratio")]
        identity = digest(self._shared, dataset, self.data, self.seed, lr)
        size = "" if "size" in self.unused else config["size"]
        return re.sub(r"[^\w-]", "_", f"{choices['model']}{size}-{choices['dataset']}-{identity}")

    def settings(self) -> dict[str, Any]:
        """By dotted name, as results.csv shows them."""
        flat = dict(flatten(self.job.config)) | self.job.choices | {"steps": self.steps, "scaling": self.scaling}
        shown = {key: value for key, value in flat.items() if "._" not in key and key not in ABOUT_THE_SWEEP}
        return shown | dict.fromkeys(self.unused)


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


@cache
def _family(target: str) -> type[Model]:
    try:
        family = get_class(target)
    except (ImportError, ValueError) as error:
        raise InputError(f"model._target_ is {target}, which cannot be imported: {error.__cause__ or error}") from error
    require(issubclass(family, Model), f"{target} is not a subclass of gensweep.models.base.Model.")
    return family


def _scaling(asked: str, dataset: Dataset, family: type[Model]) -> str:
    one_of("scaling", asked, ["auto", *SCALINGS])
    require(dataset.image or asked not in ("pixels", "logit"), f"scaling={asked} is only for images.")
    if dataset.image and family.dequantises:
        require(asked in ("auto", "none", "pixels", "logit"), f"scaling={asked} would not dequantise the pixels.")
        return {"auto": "logit", "none": "pixels"}.get(asked, asked)
    if asked != "auto":
        return asked
    return "none" if dataset.image else "quantile" if dataset.schema else "robust"


def _section(kind: Any, name: str, values: Mapping[str, Any]) -> Any:
    for key in values:
        one_of(f"A setting under {name}", key, [field.name for field in fields(kind)])
    return kind(**values)


def run_of(job: Job, dataset: Dataset) -> Run:
    config = job.config
    family, size, level = _family(config["model"]["_target_"]), config["size"], config["lr"]["level"]
    rungs = range(1, len(family.ladder) + 1)
    on_ladder = type(size) is int and size in rungs
    require(on_ladder, f"size is {size!r}, but {job.choices['model']} has sizes 1 to {len(rungs)}.")
    positive("lr.level", level)
    ratio = parse_ratio(config["lr"]["ratio"])
    whole("seed", config["seed"], 0)
    require(config["seed"] < 2**32, f"seed is {config['seed']}, but must be below 2^32.")
    whole("batch_size", config["batch_size"])
    require(config["batch_size"] <= MOST_BATCH, f"batch_size is {config['batch_size']:,}; the limit is {MOST_BATCH:,}.")
    if config["epochs"] is None:
        whole("steps", steps := config["steps"])
    else:
        positive("epochs", config["epochs"])
        steps = max(1, round(config["epochs"] * len(dataset.train) / config["batch_size"]))

    rung = {key: value for key, value in family.ladder[size - 1].items() if config["model"].get(key) is None}
    unused = {"lr.level", "lr.ratio", "steps"} - family.uses
    if "steps" in unused:
        unused |= {"epochs", "batch_size"}
    if family.ladder[size - 1] and not rung:
        unused.add("size")
    a, b = (1, 1) if "lr.ratio" in unused else ratio
    return Run(
        job=job,
        model=config["model"] | rung,
        data=dataset.fingerprint,
        dim=dataset.dim,
        images=dataset.image is not None,
        scaling=_scaling(config["scaling"], dataset, family),
        seed=config["seed"],
        rates=(a * level, b * level),
        steps=1 if "steps" in unused else steps,
        batch_size=None if "steps" in unused else config["batch_size"],
        scoring=_section(Scoring, "score", config["score"]),
        machine=_section(Machine, "trainer", config["trainer"]),
        unused=frozenset(unused),
    )
