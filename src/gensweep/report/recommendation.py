"""What `gensweep select` found, for somebody who is handed the study: the verdict first, and the evidence after."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gensweep import store
from gensweep.report.parts import DATA_COLOUR, SAMPLE_COLOUR, Picture, Section, Table, panels, plain_log_axis
from gensweep.report.profile import profile
from gensweep.report.results import Results
from gensweep.report.scores import pareto_front
from gensweep.trained import load

Found = Mapping[str, Any]
SIDES = ("real", "synthetic")


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else f"{100 * share:.1g}%"


def _short(labels: Sequence[str], most: int = 14) -> list[str]:
    return [label if len(label) <= most else label[: most - 1] + "…" for label in labels]


class _Sheet:
    """Panels of one size, in inches, drawn on a single axes. Matplotlib takes seconds over dozens with their ticks."""

    def __init__(self, count: int, across: int, size: tuple[float, float], margins: tuple[float, float]) -> None:
        across, (self.width, self.height), (left, below) = min(across, count), size, margins
        row = self.height + below + 0.3
        wide, tall = across * (self.width + left) + 0.2, math.ceil(count / across) * row + 0.15
        self.figure = Figure(figsize=(wide, tall))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, wide), ylim=(0, tall), autoscale_on=False)
        self.axes.set_axis_off()
        tops = (tall - 0.45 - k // across * row for k in range(count))
        self.corners = [(k % across * (self.width + left) + left, top - self.height) for k, top in enumerate(tops)]

    def title(self, x: float, y: float, text: str) -> None:
        self.axes.text(x + self.width / 2, y + self.height + 0.05, text, ha="center", va="bottom", fontsize=8.5)

    def below(self, places: np.ndarray, y: float, labels: Sequence[str]) -> None:
        slant: Any = {"rotation": 35 if len(labels) < 9 else 65, "rotation_mode": "anchor"}
        for x, label in zip(places, labels, strict=True):
            self.axes.text(x, y - 0.05, label, ha="right", va="center", fontsize=6.5, **slant)


def _distributions(axes: Sequence[Found]) -> Picture:
    sheet = _Sheet(len(axes), 5, (2.05, 1.15), (0.3, 0.7))
    for (x, y), axis in zip(sheet.corners, axes, strict=True):
        count, heights = len(axis["labels"]), np.array(axis["shares"]) * sheet.height / (np.max(axis["shares"]) or 1)
        edges, width = np.linspace(x, x + sheet.width, count + 1, retstep=True)
        for own, colour, side in zip(heights, (DATA_COLOUR, SAMPLE_COLOUR), (0.1, 0.5), strict=True):
            if axis["levels"]:
                bars = np.add.outer(edges[:-1], [side * width, (side + 0.4) * width]).ravel()
                sheet.axes.stairs(
                    y + np.column_stack([own, 0 * own]).ravel()[:-1],
                    bars,
                    baseline=y,
                    color=colour,
                    fill=True,
                    linewidth=0,
                )
            else:
                sheet.axes.stairs(y + own, edges, baseline=y, color=colour, fill=True, alpha=0.55, linewidth=0)
        ticks = np.unique(np.linspace(0, count - 1, count if axis["levels"] else 4).round().astype(int))
        sheet.below(edges[ticks] + width / 2, y, _short([axis["labels"][k] for k in ticks]))
        sheet.title(x, y, axis["name"][:32])
    caption = "The share of rows with each value. Real rows are blue and synthetic ones orange."
    return Picture.of("Each column", sheet.figure, caption)


def _heat_maps(pairs: Sequence[Found]) -> Picture:
    sheet = _Sheet(len(pairs), 3, (2.75, 1.35), (1.1, 0.9))
    for (x, y), pair in zip(sheet.corners, pairs, strict=True):
        down, across = pair["labels"]
        real, fake = (np.reshape(shares, (len(down), len(across))) for shares in pair["shares"])
        both = np.sqrt(np.hstack([real, np.full((len(down), 1), np.nan), fake]))
        xs, ys = np.linspace(x, x + sheet.width, both.shape[1] + 1), np.linspace(y, y + sheet.height, len(down) + 1)
        sheet.axes.pcolormesh(xs, ys, both, cmap="Blues", vmin=0)
        for middle, label in zip((ys[1:] + ys[:-1]) / 2, _short(down), strict=True):
            sheet.axes.text(x - 0.05, middle, label, ha="right", va="center", fontsize=6.5)
        sheet.below(np.delete((xs[1:] + xs[:-1]) / 2, len(across)), y, _short(across, 11) * 2)
        sheet.title(x, y, "{} (up) by {}\nreal | synthetic".format(*_short(pair["names"], 24)))
    caption = "Darker cells hold more rows. Pairs that differ come first, then those that depend most on each other."
    return Picture.of("Pairs of columns", sheet.figure, caption)


def _side_by_side(title: str, first: Sequence[str], rows: Sequence[Sequence[Any]], caption: str = "") -> list[Table]:
    return [Table(title, pd.DataFrame(rows, columns=[*first, *SIDES]), caption)] if rows else []


def _likeness(counts: Found) -> Section:
    axes = counts["axes"]
    drawn = [axis for axis in axes if "labels" in axis]
    rates = [
        (axis["name"], label, *map(_percent, shares))
        for axis in drawn
        if axis["levels"]
        for label, *shares in zip(axis["labels"], *axis["shares"], strict=True)
    ]
    gaps = [(axis["name"], *map(_percent, axis["missing"])) for axis in axes if "missing" in axis]
    means = [(axis["name"], *axis["means"]) for axis in axes if "means" in axis]
    lost = pd.DataFrame(
        [(name, len(own), ", ".join(own[:30])) for name, own in counts["lost"].items()],
        columns=["column", "lost", "levels"],
    )
    items: list[Table | Picture] = [
        _distributions(drawn),
        *_side_by_side("Missing values", ["column"], gaps, "The share of rows in which the cell is missing."),
        *([Table("Lost levels", lost, "The real rows have these, and no synthetic row does.")] if len(lost) else []),
        *([_heat_maps(counts["pairs"])] if counts["pairs"] else []),
        *_side_by_side("Rates", ["column", "value"], rates, "The share of rows with each of the commonest values."),
        *_side_by_side("Means", ["column"], means, "Of the cells that are not missing."),
    ]
    text = ["{:,} real rows beside {:,} synthetic ones.".format(*counts["rows"]) + " No level is lost." * lost.empty]
    if len(drawn) < len(axes):
        text.append(f"{len(drawn)} of the {len(axes)} columns are drawn, among them those that differ most.")
    return Section("Real beside synthetic", items, text)


def _front(runs: pd.DataFrame, best: str) -> Picture:
    figure, (panel,) = panels(1, side=5)
    x, y = runs["parameters"].to_numpy(float), runs["val_auc"].to_numpy()
    front = pareto_front(x, y)
    panel.step(x[front], y[front], where="post", color="0.6", linewidth=1)
    for model, own in runs.groupby("model"):
        panel.errorbar(
            own["parameters"].astype(float), own["val_auc"], own["val_auc_se"], fmt="o", markersize=4, label=model
        )
    pick = (runs["run"] == best).to_numpy()
    panel.plot(x[pick], y[pick], "o", markersize=13, markerfacecolor="none", color="black", label="picked")
    panel.axhline(0.5, color="0.3", linestyle=":", linewidth=1)
    panel.set(xscale="log", xlabel="parameters", ylabel="validation AUC (0.5 is perfect)")
    plain_log_axis(panel.xaxis)
    panel.legend()
    return Picture.of("Quality against size", figure, "Bars are one standard error. The grey line is the Pareto front.")


def _evidence(found: Found, runs: pd.DataFrame, best: str) -> Section:
    test = found["test"]
    standing = runs["run"].map({f"runs/{run}": "tied" for run in found["tied"]} | {best: "picked"})
    ranking = runs[["model", "size", "steps", "parameters", "val_auc", "val_auc_se", "val_kl", "val_mdl", "run"]]
    ranking.insert(0, "standing", standing.fillna(runs["copies"].map({1: "copies", 0: ""})))
    measures = [("classifier AUC", *test["classifier"].values()), ("MMD²", *test["mmd"].values())]
    measures += [(name, test[name], None) for name in ("kl", "kl_se", "kl_floor", "precision", "recall")]
    for kind, copies in {"exact": test["copying"].get("exact"), "near": test["copying"]}.items():
        measures += [(f"{kind} copies, {name}", copies[name], None) for name in ("share", "expected") if copies]
    measures += [(f"column {name}", *result.values()) for name, result in test["columns"].items()]
    tables = [
        Table("Candidates", ranking, "On validation rows. KL is in nats and MDL in bits; lower is better."),
        Table("On test rows", pd.DataFrame(measures, columns=["measure", "value", "p"]), " ".join(test["notes"])),
    ]
    return Section(
        "How the model was chosen",
        [_front(runs, best), *tables],
        [*found.get("choice", []), *[f"To train it again: {found.get('command')}"] * ("command" in found)],
    )


def _profile_of_format1(results: Results, found: Found, data: str) -> Found:
    """Such a study holds test rows in place of counts."""
    model = load(results.sweep.runs / found["best"])
    assert model.units.schema
    return profile(model.units.schema, results.data(data)["test"], model.rows(5000), found["test"], 1)


def recommendation(results: Results) -> list[Section]:
    """The sections of a study's report."""
    found = store.read_json(results.sweep.selection)
    best = f"runs/{found.get('raced', found['best'])}"
    data = results.ok.set_index("run")["data"][best]
    runs = results.ok[results.ok["data"] == data].dropna(subset="val_auc").sort_values("val_auc")
    columns = pd.DataFrame(found.get("columns", {}).items(), columns=["column", "understood as"])
    rules = pd.DataFrame({"rule": found.get("rules", [])})
    tables = [Table("Columns", columns), Table("Rules", rules, "Every real row keeps these, and so does every sample.")]
    return [
        Section("Verdict", [], found["summary"]),
        *([Section("What the verdict covers", [], found["covers"])] if "covers" in found else []),
        _likeness(found.get("profile") or _profile_of_format1(results, found, data)),
        Section("The table as it was understood", [table for table in tables if len(table.frame)], found["table"]),
        _evidence(found, runs, best),
    ]
