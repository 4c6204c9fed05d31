"""From a job's config to that of its model: the family, its networks, its optimizers and the rung of its size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gensweep.errors import require
from gensweep.models.base import Model
from gensweep.models.ordinary import Ordinary
from gensweep.runs.compose import Job
from gensweep.stack.modules import is_stacked
from gensweep.targets import locate, names

OPTIMIZERS = ("optimizer", "generator_optimizer", "discriminator_optimizer")


@dataclass(frozen=True)
class ModelConfig:
    """
    Attributes:
        config: For `gensweep.runs.plan.model_for`.
        reads: The job's settings that went into it, by their dotted names or the name of their group.
        trained_with: Those of `size`, `lr.level`, `lr.ratio` and `steps` that it depends on by itself.
    """

    dequantises: bool
    config: dict[str, Any]
    reads: frozenset[str]
    trained_with: frozenset[str]
    scaling: str | None = None


def _extends(config: Mapping[str, Any], base: type) -> bool:
    return isinstance(found := locate(config["_target_"]), type) and issubclass(found, base)


def _group(job: Job, group: str) -> dict[str, Any]:
    config = job.config[group]
    require(isinstance(config, dict) and "_target_" in config, f"The config of {group} has no _target_.")
    return config


def _without_inherited(job: Job, group: str) -> dict[str, Any]:
    """If the command line has replaced `_target_`, the other keys of the group's file were meant for another class."""
    config = _group(job, group)
    if f"{group}._target_" not in job.overridden:
        return config
    given = {name.split(".")[1] for name in job.overridden if name.startswith(f"{group}.")}
    suits = (lambda key: names(locate(config["_target_"]), key)) if group in OPTIMIZERS else lambda key: False
    return {key: value for key, value in config.items() if key in given or suits(key)}


def _with_optimizers(job: Job, model: Mapping[str, Any]) -> dict[str, Any]:
    groups = [group for group in OPTIMIZERS if job.config.get(group)]
    found = {key: group for key, value in model.items() for group in groups if value == job.config[group]}
    return {**model, **{key: _without_inherited(job, group) | {"_partial_": True} for key, group in found.items()}}


def _on_ladder(job: Job, config: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """With the rung's arguments wherever the config has none, and whether there was any such place."""
    ladder: Sequence[Mapping[str, Any]] = getattr(locate(config["_target_"]), "ladder", ())
    size = job.config["size"]
    if not ladder:
        return config, False
    on_ladder = type(size) is int and 1 <= size <= len(ladder)
    require(on_ladder, f"size is {size!r}, but {job.choices['model']} has sizes 1 to {len(ladder)}.")
    rung = {key: value for key, value in ladder[size - 1].items() if config.get(key) is None}
    return config | rung, bool(rung) or not ladder[size - 1]


def model_config(job: Job) -> ModelConfig:
    if not _extends(_group(job, "model"), Model):
        module, sized = _on_ladder(job, _with_optimizers(job, _without_inherited(job, "model")))
        rated = names(locate(module["_target_"]), "lr") and "lr" not in module
        rated |= any(map(Ordinary.is_optimizer, module.values()))
        used = {"steps", *["size"] * sized, *["lr.level"] * rated}
        config = {"_target_": f"{Ordinary.__module__}.Ordinary", "module": module}
        dense = hasattr(locate(module["_target_"]), "log_prob")  # A density would collapse onto rounded pixels.
        return ModelConfig(dense, config, frozenset(f"model.{key}" for key in module), frozenset(used))

    family = locate(job.config["model"]["_target_"])
    own = {key: value for key, value in job.config["model"].items() if key not in family.network_settings}
    config, sized = _on_ladder(job, _with_optimizers(job, own))
    reads = {f"model.{key}" for key in own}
    for group in family.injected:
        network = _group(job, group) if is_stacked(_group(job, group)) else _without_inherited(job, group)
        config[group], also_sized = _on_ladder(job, network)
        reads, sized = reads | {f"{group}.{key}" for key in network}, sized or also_sized
    return ModelConfig(
        family.dequantises, config, frozenset(reads), family.trained_with | {*["size"] * sized}, family.scaling
    )
