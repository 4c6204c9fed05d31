"""Scores by size and by learning rate (Gürsu 2023, Tables 4.4-4.15 and A.1), and what went wrong."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from gensweep.report.parts import Picture, Section, Table, panels, plain_log_axis
from gensweep.report.results import Results, mean_of

MOST_PANELS = 30
CHOSEN = "Each cell's setting is chosen on validation rows, and shown on test rows as the mean over its seeds."
IMAGE_SCORES = [
    *(f"{features}_frechet{part}" for features in ("digit", "feature", "pixel") for part in ("", "_floor")),
    *("precision", "recall", "copied", "digit_score", "rarest_digit", "label_accuracy", "bits_per_dim"),
    "logit_log_likelihood",
]
VISIBLE_CONTRAST = 1.5
"""A heat map is drawn if its highest KL is this many times its lowest, or the floor."""


def pareto_front(parameters: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places, smallest model first, of those that beat every smaller one."""
    order = np.lexsort((scores, parameters))
    return order[scores[order] < np.minimum.accumulate(np.concatenate([[np.inf], scores[order]]))[:-1]]


def _values(rows: pd.DataFrame, column: str) -> np.ndarray:
    return np.array([mean.value for mean in mean_of(rows, column)])


def _with_means(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return rows.assign(**{column: mean_of(rows, column) for column in columns})


def _mdl_picks(results: Results) -> Table:
    means = results.means.assign(order=_values(results.means, "val_mdl")).sort_values("order", kind="stable")
    picks = means.drop_duplicates("task").sort_values("task", key=lambda tasks: tasks.map(results.tasks.index))
    picks = _with_means(picks, ["kl", "mdl"]).assign(setting=[setting.label for setting in picks["setting"]])
    return Table("What MDL picks", picks[["task", "setting", "parameters", "kl", "kl_floor", "mdl"]], CHOSEN)


def _against_parameters(results: Results, cells: pd.DataFrame) -> Picture:
    figure, axes = panels(len(tasks := list(cells["task"].unique())[:MOST_PANELS]), side=2.4 if len(tasks) > 2 else 4)
    for task, panel in zip(tasks, axes, strict=True):
        own = cells[cells["task"] == task]
        x, y = own["parameters"].to_numpy(float), np.maximum(_values(own, "kl"), own["kl_floor"].to_numpy())
        errors = np.array([mean.error for mean in mean_of(own, "kl")]) * (y > own["kl_floor"].to_numpy())
        front = pareto_front(x, np.abs(_values(own, "val_kl")))
        panel.step(x[front], y[front], where="post", color="0.6", linewidth=1)
        for place, variant in enumerate(results.variants):
            if (mine := (own["variant"] == variant).to_numpy()).any():
                panel.errorbar(x[mine], y[mine], errors[mine], fmt="o", color=f"C{place}", markersize=4, label=variant)
        panel.axhline(own["kl_floor"].iloc[0], color="0.3", linestyle=":", linewidth=1)
        panel.set(xscale="log", yscale="log", title=task, xlabel="parameters")
        if (low := own["kl_floor"].min()) > 0 and np.isfinite(y).all():
            panel.set_ylim(low / 2, max(2 * y.max(), 5 * low))
        plain_log_axis(panel.xaxis)
        plain_log_axis(panel.yaxis)
    axes[0].set(ylabel="test KL")
    axes[0].legend()
    caption = "The grey line is the Pareto front on validation rows. Scores below the dotted floor are drawn on it."
    return Picture.of("KL against parameters", figure, caption)


def by_size(results: Results) -> Section:
    items: list[Table | Picture] = []
    cells = results.best("variant", "task", "parameters")
    if (cells.groupby("task")["parameters"].nunique() > 1).any():
        items += [_against_parameters(results, cells), _mdl_picks(results)]
    for (variant, dim), own in _with_means(cells, ["kl", "mdl"]).groupby(["variant", "dim"], sort=False):
        for score, name in (("kl", "KL"), ("mdl", "MDL")) if own["parameters"].nunique() > 1 else ():
            table = own.pivot(index="task", columns="parameters", values=score).reindex(own["task"].unique())
            items.append(Table(f"{name} of {variant} in {dim:.0f}D, by parameters", table.reset_index(), CHOSEN))
    if shown := [name for name in IMAGE_SCORES if name in cells]:
        images = _with_means(cells.dropna(subset=shown, how="all"), ["kl", *shown])
        caption = (
            "Nearest-neighbour KL misleads on images. A Fréchet distance's floor is that of real training images. "
            "Its features are not Inception's, so it is no FID."
        )
        items.append(Table("Image scores", images[["task", "variant", "size", "parameters", "kl", *shown]], caption))
    return Section("Scores by size", items)


def _heat_map(grid: pd.DataFrame, low: float) -> Figure:
    figure = Figure(figsize=(3.5 + 0.2 * grid.shape[1], 1.8 + 0.25 * len(grid)), layout="tight")
    panel = figure.add_subplot()
    shown = grid.clip(lower=low)
    image = panel.imshow(shown, "viridis_r", LogNorm(shown.min(axis=None), shown.max(axis=None)), aspect="auto")
    panel.set_xticks(range(grid.shape[1]), grid.columns, rotation=90)
    panel.set_yticks(range(len(grid)), grid.index)
    plain_log_axis(figure.colorbar(image, label="test KL").ax.yaxis)
    return figure


def by_rate(results: Results) -> Section:
    """Where the answer's own table cannot show them all: many rates, or several datasets."""
    items: list[Table | Picture] = []
    caption = "Each dataset at its best size. A blank is a rate that diverged or was not in the sweep."
    for variant, best in results.best("variant", "task").groupby("variant", sort=False):
        own = results.means[results.means["variant"] == variant].merge(best[["task", "parameters"]])
        own = own.dropna(subset="lr.level").drop_duplicates(["task", "lr.level", "lr.ratio"])
        own = own.sort_values(["lr.level", "lr.ratio"]).assign(value=lambda rows: _values(rows, "kl"))
        pairs = zip(own["lr.level"], own["lr.ratio"], strict=True)
        own["rate"] = [f"{level:g}" + ("" if pd.isna(ratio) else f" × {ratio}") for level, ratio in pairs]
        down, across = ("task", "rate") if len(best) > 1 else ("lr.level", "lr.ratio")
        if min(own[down].nunique(), own[across].nunique()) < 2:
            continue
        grid = own.pivot(index=down, columns=across, values="value").reindex(columns=own[across].unique())
        grid, low = grid.reindex(best["task"]) if len(best) > 1 else grid, max(1e-3, own["kl_floor"].min())
        if grid.max(axis=None) > VISIBLE_CONTRAST * max(low, grid.min(axis=None)):
            figure = _heat_map(grid.iloc[:MOST_PANELS], low)
            items.append(Picture.of(f"Learning rates of {variant}, as a heat map", figure, caption))
        columns = ["task", "parameters", "lr.level", *["lr.ratio"] * bool(own["lr.ratio"].notna().any()), "kl", "mdl"]
        table = _with_means(own, ["kl", "mdl"]).sort_values("task", kind="stable")[columns]
        items.append(Table(f"Learning rates of {variant}", table, caption))
    return Section("Learning rates", items)


def reliability(results: Results) -> Section:
    items: list[Table | Picture] = []
    runs = results.all.assign(diverged=results.all["status"] == "diverged", failed=results.all["status"] == "failed")
    if (runs["status"] != "ok").any():
        groups = runs.groupby(["variant", "lr.level"], dropna=False)
        shares = groups.agg(runs=("run", "size"), diverged=("diverged", "sum"), failed=("failed", "sum"))
        items.append(Table("Runs that diverged or failed", shares.reset_index()))
    if len(poor := runs.dropna(subset="diagnosis")):
        kinds = poor.assign(kind=[text.partition(":")[0] for text in poor["diagnosis"]])
        table = kinds.groupby(["variant", "task", "kind"], sort=False).agg(
            runs=("run", "size"), diagnosis=("diagnosis", "first"), example=("run", "first")
        )
        items.append(Table("Diagnoses", table.reset_index().drop(columns="kind"), "results.csv has each run's own."))
    warnings = dict.fromkeys(text for record in results.summary.records for text in record.get("warnings", ()))
    return Section("What went wrong", items, list(warnings))
