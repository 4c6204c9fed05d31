"""Scores by dataset, size, learning rate and seed (Gürsu 2023, Tables 4.4-4.15 and A.1)."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from gensweep.report.parts import Picture, Section, Table, panels
from gensweep.report.results import Results

MOST_PANELS = 30
MOST_ROWS = 200
CHOSEN = "Each cell's run is chosen on validation rows and shown on test rows."
IMAGE_SCORES = ["digit_frechet", "digit_score", "rarest_digit", "bits_per_dim", "logit_log_likelihood"]


def pareto_front(parameters: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The places, smallest model first, of those that beat every smaller one."""
    order = np.lexsort((scores, parameters))
    return order[scores[order] < np.minimum.accumulate(np.concatenate([[np.inf], scores[order]]))[:-1]]


def plain_log_axis(axis: object) -> None:
    axis.set_major_formatter(FormatStrFormatter("%g"))  # type: ignore[attr-defined]
    axis.set_minor_formatter(NullFormatter())  # type: ignore[attr-defined]


def picks(results: Results) -> Section:
    by_mdl = results.ok.sort_values("val_mdl", kind="stable").drop_duplicates("task").set_index("task")
    by_kl = results.best("task").set_index("task")
    columns = ["variant", "size", "parameters", "kl", "kl_se", "kl_floor", "mdl", "run"]
    tables = {"What MDL picks": by_mdl.reindex(by_kl.index), "The best fits": by_kl}
    return Section(
        "Picks",
        [Table(t, f[columns].rename(columns={"variant": "model"}).reset_index(), CHOSEN) for t, f in tables.items()],
    )


def by_size(results: Results) -> Section:
    items: list[Table | Picture] = []
    cells = results.best("variant", "task", "parameters")
    for (variant, dim), own in cells.groupby(["variant", "dim"], sort=False):
        for score, name in (("kl", "KL"), ("mdl", "MDL")):
            table = own.pivot(index="task", columns="parameters", values=score).reindex(own["task"].unique())
            items.append(Table(f"{name} of {variant} in {dim:.0f}D, by parameters", table.reset_index(), CHOSEN))
    if shown := [name for name in IMAGE_SCORES if name in cells]:
        images = cells.dropna(subset=shown, how="all")[["task", "variant", "size", "parameters", "kl", *shown]]
        caption = (
            "Nearest-neighbour KL misleads on images. The digit scores come from a small classifier, not Inception."
        )
        items.append(Table("Image scores", images, caption))

    figure, axes = panels(len(tasks := list(cells["task"].unique())[:MOST_PANELS]), side=2.4 if len(tasks) > 2 else 4)
    for task, panel in zip(tasks, axes, strict=True):
        own = cells[cells["task"] == task]
        x, y = own["parameters"].to_numpy(float), np.maximum(own["kl"], own["kl_floor"]).to_numpy(float)
        front = pareto_front(x, own["error"].to_numpy())
        panel.step(x[front], y[front], where="post", color="0.6", linewidth=1)
        for place, variant in enumerate(results.variants):
            if (mine := (own["variant"] == variant).to_numpy()).any():
                panel.plot(x[mine], y[mine], "o", color=f"C{place}", markersize=4, label=variant)
        panel.axhline(own["kl_floor"].iloc[0], color="0.3", linestyle=":", linewidth=1)
        panel.set(xscale="log", yscale="log", title=task, xlabel="parameters")
        if (low := own["kl_floor"].min()) > 0 and np.isfinite(y).all():  # A decade or more, so that two ticks show.
            panel.set_ylim(10 ** np.floor(np.log10(low)), max(1.5 * y.max(), 10 ** np.ceil(np.log10(low)) * 2))
        plain_log_axis(panel.xaxis)
        plain_log_axis(panel.yaxis)
    axes[0].set(ylabel="test KL")
    axes[0].legend()
    caption = "The grey line is the Pareto front on validation rows. Scores below the dotted floor are drawn on it."
    return Section("Scores by size", [Picture.of("KL against parameters", figure, caption), *items])


def by_rate(results: Results) -> Section:
    items: list[Table | Picture] = []
    for variant, best in results.best("variant", "task").groupby("variant", sort=False):
        own = (
            results.all[results.all["variant"] == variant].merge(best[["task", "parameters"]]).dropna(subset="lr.level")
        )
        if own.empty:
            continue
        own = (
            own.sort_values("error")
            .drop_duplicates(["task", "lr.level", "lr.ratio"])
            .sort_values(["lr.level", "lr.ratio"])
        )
        pairs = zip(own["lr.level"], own["lr.ratio"], strict=True)
        own["rate"] = [f"{level:g}" + ("" if pd.isna(ratio) else f" × {ratio}") for level, ratio in pairs]
        if own["rate"].nunique() < 2:
            continue
        grid = own.pivot(index="task", columns="rate", values="kl").reindex(
            index=best["task"], columns=own["rate"].unique()
        )
        grid = grid.iloc[:MOST_PANELS]
        figure = Figure(figsize=(3.5 + 0.2 * grid.shape[1], 1.8 + 0.25 * len(grid)), layout="tight")
        panel, low = figure.add_subplot(), max(1e-3, own["kl_floor"].min())
        image = panel.imshow(
            grid.clip(lower=low), "viridis_r", LogNorm(low, max(10 * low, grid.max(axis=None))), aspect="auto"
        )
        panel.set_xticks(range(grid.shape[1]), grid.columns, rotation=90)
        panel.set_yticks(range(len(grid)), grid.index)
        plain_log_axis(figure.colorbar(image, label="test KL").ax.yaxis)
        caption = "Each dataset at its best size. A blank is a run that diverged or was not in the sweep."
        items.append(Picture.of(f"Learning rates of {variant}, as a heat map", figure, caption))
        columns = ["task", "parameters", "lr.level", "lr.ratio", "status", "kl", "mdl"]
        items.append(Table(f"Learning rates of {variant}", own.sort_values("task", kind="stable")[columns], caption))
    return Section("Learning rates", items)


def reliability(results: Results) -> Section:
    runs = results.all.assign(diverged=results.all["status"] == "diverged", failed=results.all["status"] == "failed")
    groups = runs.groupby(["variant", "lr.level"], dropna=False)
    shares = groups.agg(runs=("run", "size"), share_diverged=("diverged", "mean"), share_failed=("failed", "mean"))
    items: list[Table | Picture] = [Table("Runs that diverged", shares.reset_index())]

    others = [name for name in results.settings if name not in ("seed", "dataset.seed")]
    repeats = results.ok.assign(setting=results.ok[others].map(str).agg("|".join, axis=1) if len(results.ok) else "")
    spread = repeats.groupby(["task", "variant", "parameters", "setting"]).agg(
        seeds=("kl", "size"),
        error=("error", "median"),
        mean_kl=("kl", "mean"),
        sd=("kl", "std"),
        least=("kl", "min"),
        most=("kl", "max"),
    )
    spread = (
        spread[spread["seeds"] > 1]
        .reset_index()
        .sort_values("error")
        .drop_duplicates(["task", "variant", "parameters"])
    )
    if len(spread):
        caption = "Test KL, for the setting with the best median on validation rows."
        items.append(Table("Spread over seeds", spread.sort_index().drop(columns=["setting", "error"]), caption))

    poor = runs.dropna(subset="diagnosis")
    if len(poor):
        kinds = poor.assign(kind=poor["diagnosis"].str.partition(":")[0]).groupby(
            ["variant", "task", "kind"], sort=False
        )
        table = kinds.agg(
            runs=("run", "size"), example=("run", "first"), diagnosis=("diagnosis", "first")
        ).reset_index()
        items.append(Table("Diagnoses", table.drop(columns="kind").head(MOST_ROWS), "results.csv has each run's own."))
    return Section("Reliability", items)
