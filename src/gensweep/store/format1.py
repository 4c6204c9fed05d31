"""Format 1: its folders have no receipts, and its samplers had other homes."""

import csv
import html
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gensweep.store.records import LEADING, RECORD, RUN_FILES, SCORES, Damaged, Record, read_json


def _json_with(path: Path, *keys: str) -> Record:
    try:
        content = read_json(path)
    except Damaged, OSError:
        return {}
    return content if set(keys) <= content.keys() else {}


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _results_are_ours(folder: Path, manifest: Record) -> bool:
    """They hold the manifest's runs, and no column but those of the runs' records."""
    header, *rows = list(csv.reader(_text(folder / "results.csv").splitlines())) or [[]]
    runs = [f"runs/{name}" for name in manifest["runs"]]
    known = {"run", "status", "data", "diagnosis", *LEADING, *SCORES, *manifest["settings"]}
    for run in runs:
        if not known.issuperset(header):
            known.update(_json_with(folder / run / RECORD).get("scores", ()))
    return header[:2] == ["run", "status"] and known.issuperset(header) and {*runs} >= {row[0] for row in rows if row}


def recognised_files(folder: Path) -> set[str]:
    """The files with plain names that show by their content that gensweep wrote them. None if it is no sweep."""
    if not (manifest := _json_with(folder / "sweep.json", "settings", "runs")):
        return set()
    names = {"sweep.json"}
    if _results_are_ours(folder, manifest):
        names.add("results.csv")
    if "· gensweep</title>" in (page := _text(folder / "report.html")):
        titles = (html.unescape(title).lower() for title in re.findall(r"<h3>(.*?)</h3>", page))
        slugs = [re.sub(r"[^a-z0-9]+", "-", title).strip("-")[:80] for title in titles]
        names |= {"report.html", *(f"report/{slug}.{kind}" for slug in slugs for kind in ("csv", "tex", "png"))}
    if selection := _json_with(folder / "selection.json", "best", "tied"):
        names.add("selection.json")
        for name in RUN_FILES:
            copy, original = folder / "best" / name, folder / "runs" / selection["best"] / name
            if copy.is_file() and original.is_file() and copy.read_bytes() == original.read_bytes():
                names.add(f"best/{name}")
    return {name for name in names if (folder / name).is_file()}


SAMPLERS = {
    "gensweep.samplers.coupling:AffineFlow": "gensweep.models.realnvp.network:AffineFlow",
    "gensweep.samplers.spline:SplineFlow": "gensweep.models.spline.network:SplineFlow",
    "gensweep.samplers.velocity:VelocityField": "gensweep.models.flow_matching.network:VelocityField",
    "gensweep.samplers.mixture:Mixture": "gensweep.models.gmm.network:Mixture",
}


def migrated(record: Record) -> Record:
    """A run's record, with its sampler described as it is today."""
    if record["format"] > 1 or "sampler" not in record:
        return record
    sampler = record["sampler"] | {"class": SAMPLERS.get(record["sampler"]["class"], record["sampler"]["class"])}
    if sampler["class"] == "gensweep.samplers.generator:Generator":
        old = sampler["arguments"]
        network = {"_target_": "gensweep.networks.mlp.Generator", "mirrored": False}
        network |= {key: old[key] for key in ("hidden", "activation", "output")}
        kept = {key: old[key] for key in ("latent", "noise", "centred")}
        sampler |= {"arguments": {"network": network, "shape": [sampler["dim"]], **kept}, "weights": "format 1 GAN"}
    return record | {"sampler": sampler}


def gan_weights(weights: Mapping[str, Any]) -> dict[str, Any]:
    """Under today's names."""
    names = {
        "sampler.network.weights": "sampler.network.mlp.weights",
        "discriminator.weights": "discriminator.network.mlp.weights",
    }
    return {names[name]: value for name, value in weights.items()}
