"""What `gensweep select` found."""

from itertools import combinations

import numpy as np
import pandas as pd

from gensweep import store
from gensweep.data.columns import modelled
from gensweep.report.parts import DATA_COLOUR, SAMPLE_COLOUR, Picture, Section, Table, panels
from gensweep.report.results import Results
from gensweep.report.samples import LEGEND, draw
from gensweep.report.scores import MOST_PANELS, pareto_front, plain_log_axis
from gensweep.trained import load

MOST_PAIRS = 15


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
    panel.plot(x[pick], y[pick], "o", markersize=13, markerfacecolor="none", color="black", label="recommended")
    panel.axhline(0.5, color="0.3", linestyle=":", linewidth=1)
    panel.set(xscale="log", xlabel="parameters", ylabel="validation AUC (0.5 is perfect)")
    plain_log_axis(panel.xaxis)
    panel.legend()
    return Picture.of("Quality against size", figure, "Bars are one standard error. The grey line is the Pareto front.")


def recommendation(results: Results) -> list[Section]:
    found = store.read_json(results.sweep.selection)
    best, test = f"runs/{found['best']}", found["test"]
    runs = (
        results.ok[results.ok["data"] == results.ok.set_index("run")["data"][best]]
        .dropna(subset="val_auc")
        .sort_values("val_auc")
    )
    model, data = load(results.sweep.folder / best), results.data(runs["data"].iloc[0])
    samples, columns = model.rows(2000), modelled(model.units.columns)
    names = [column.name for column in columns]

    marginals, axes = panels(min(len(columns), MOST_PANELS))
    for j, (panel, column) in enumerate(zip(axes, columns, strict=False)):
        if column.kind == "category" or (column.step and column.high - column.low <= 30 * column.step):
            values = np.unique(np.concatenate([data["test"][:, j], samples[:, j]]))
            for rows, colour, side in ((data["test"], DATA_COLOUR, -1), (samples, SAMPLE_COLOUR, 1)):
                panel.bar(
                    values, (rows[:, [j]] == values).mean(axis=0), side * 0.4 * column.step, align="edge", color=colour
                )
            if column.levels and len(values) <= 12:
                panel.set_xticks(
                    values, [str(column.levels[int(code)])[:12] for code in values], rotation=30, ha="right"
                )
            panel.set(yticks=[])
        else:
            draw(panel, data, samples, [j])
        panel.set_title(column.name[:30])
    pictures: list[Table | Picture] = [Picture.of("Marginals", marginals, LEGEND)]

    flagged = [(names.index(a), names.index(b)) for a, b in test["differing_pairs"]]
    strength = pd.DataFrame(data["test"][:, :60]).corr("spearman").abs().fillna(0).to_numpy()
    numeric = [j for j, column in enumerate(columns[:60]) if column.kind != "category"]
    if pairs := list(dict.fromkeys([*flagged, *sorted(combinations(numeric, 2), key=lambda pair: -strength[pair])]))[
        :MOST_PAIRS
    ]:
        figure, axes = panels(len(pairs), side=2.2 if len(pairs) > 2 else 4)
        for panel, (i, j) in zip(axes, pairs, strict=True):
            draw(panel, data, samples, [i, j])
            panel.set(xlabel=names[i][:30], ylabel=names[j][:30])
        pictures.append(
            Picture.of("Pairs", figure, f"{LEGEND} Pairs that differ come first, then the most correlated.")
        )

    standing = runs["run"].map({f"runs/{run}": "tied" for run in found["tied"]} | {best: "recommended"})
    ranking = runs[["model", "size", "steps", "parameters", "val_auc", "val_auc_se", "val_kl", "val_mdl", "run"]]
    ranking.insert(0, "standing", standing.fillna(runs["copies"].map({1: "copies", 0: ""})))
    measures = [("classifier AUC", *test["classifier"].values()), ("MMD²", *test["mmd"].values())]
    measures += [(name, test[name], None) for name in ("kl", "kl_se", "kl_floor", "precision", "recall")]
    measures += [(f"near copies, {name}", test["copying"][name], None) for name in ("share", "expected")]
    measures += [(f"column {name}", *result.values()) for name, result in test["columns"].items()]
    confirmation = Table(
        "On test rows", pd.DataFrame(measures, columns=["measure", "value", "p"]), " ".join(test["notes"])
    )
    return [
        Section("Recommendation", pictures, found["summary"]),
        Section("Evidence", [_front(runs, best), Table("Candidates", ranking), confirmation]),
        Section("The table as it was understood", [], found["table"]),
    ]
