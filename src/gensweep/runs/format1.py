"""Resuming a sweep of format 1: which of its runs a job is, and its checkpoints."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file

from gensweep.runs.settings import Run, digest
from gensweep.store import format1
from gensweep.weights import under

TARGETS = {
    "gensweep.models.realnvp.model.RealNVP": "gensweep.models.flows.RealNVP",
    "gensweep.models.spline.model.Spline": "gensweep.models.flows.Spline",
    "gensweep.models.flow_matching.model.FlowMatching": "gensweep.models.flow_matching.FlowMatching",
    "gensweep.models.gmm.model.GMM": "gensweep.models.gmm.GMM",
    **{f"torch.optim.{name}": f"gensweep.stack.optimizers.{name}" for name in ("Adam", "RMSprop", "SGD")},
}
SCORING = ("k", "rows", "samples_per_row", "match_radii", "standardise", "radial_bound", "redraws", "floored")
GAN_SETTINGS = (
    *("_target_", "objective", "generator_optimizer", "discriminator_optimizer", "schedule", "noise", "latent", "clip"),
    *("centred_noise", "average", "critic_steps", "instance_noise", "slope_penalty", "gradient_penalty", "weight_clip"),
)
MLP_SETTINGS = ("mirrored", "activation", "output", "gain", "dropout")


def _retargeted(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: TARGETS.get(value, value) if key == "_target_" else _retargeted(value) for key, value in config.items()
    }


def _models(run: Run) -> Iterator[dict[str, Any]]:
    model = _retargeted(run.model)
    if "generator" not in model:
        yield model
        return
    generator, discriminator = model.pop("generator"), model.pop("discriminator")
    newer = [value for key, value in model.items() if key not in GAN_SETTINGS and (key, value) != ("pack", 1)]
    for network in (generator, discriminator):
        newer += [value for key, value in network.items() if key not in ("_target_", "hidden", *MLP_SETTINGS)]
    if not any(newer) and all(n["_target_"].startswith("gensweep.networks.mlp.") for n in (generator, discriminator)):
        old = {key: model[key] for key in GAN_SETTINGS} | {key: generator[key] for key in MLP_SETTINGS}
        old |= {"generator": generator["hidden"], "discriminator": discriminator["hidden"]}
        yield old | {"discriminator_activation": discriminator["activation"]}
        if discriminator["activation"] == generator["activation"]:
            yield old | {"discriminator_activation": None}


def identities(run: Run) -> Iterator[str]:
    """The digests that format 1 may have named this run by. They covered its scoring, with or without its metrics."""
    config = run.job.config
    if run.start or run.classes or any(config["callbacks"].values()):
        return
    scoring = f"Scoring({', '.join(f'{key}={getattr(run.scoring, key)!r}' for key in SCORING)})"
    lr = [config["lr"][key] if f"lr.{key}" in run.reads else None for key in ("level", "ratio")]
    whole_split = run.batch_size is None and run.data
    for model in _models(run):
        shape = digest(model, run.dim, len(run.row_shape) > 1, run.batch_size, run.machine.precision, whole_split)
        for metrics in (config["metrics"], dict[str, Any]()):
            shared = digest(shape, run.steps, run.scaling, scoring, {"metrics": metrics})
            yield digest(shared, run.dataset_settings, run.data, run.seed, lr)


def checkpoint_notes(path: Path) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["notes"])


def checkpoint(path: Path) -> dict[str, Any]:
    """As `gensweep.runs.checkpoints` would have written it."""
    notes, tensors = checkpoint_notes(path), {name.replace("/", ".", 1): t for name, t in load_file(path).items()}
    state, buffers = under("model", tensors), [under(f"optimizer{k}", tensors) for k in range(len(notes["updates"]))]
    points = [[*point, path.stat().st_mtime] for point in notes["points"]]
    return {
        "runs": notes["runs"],
        "state_dict": format1.gan_weights(state) if "discriminator.weights" in state else state,
        "ema": buffers[0].pop("average", None) if buffers else None,
        "optimizer_states": [{"updates": n, "buffers": own} for n, own in zip(notes["updates"], buffers, strict=True)],
        "lr_schedulers": [],
        "callbacks": {
            "Curves": {"steps_done": notes["steps_done"], "points": points, "diverged": notes["diverged"]},
            "BestWeights": under("best", tensors),
        },
    }
