"""Tests of fit against a known law (Dutta, Chakrabarty and Das 2024, Tables 1 and 2 and Figs. 1-8)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from gensweep.metrics.fit import LEVEL, TESTS
from gensweep.report.parts import SAMPLE_COLOUR, Picture, Section, Table, panels
from gensweep.report.results import Results
from gensweep.report.samples import draw

QQ_ROWS = 1000
MOST_PANELS = 24
CONTROLS = {"exact_": "control: exact sampler", "fitted_": "control: fitted Gaussian"}


def _counts(runs: pd.DataFrame, column: str, above: float) -> pd.DataFrame:
    """A run that diverged has no p-value, and counts as rejected."""
    rows = []
    for task, own in runs.groupby("task", sort=False):
        tests = [test for test in TESTS if f"p_{test}" in own and own[f"p_{test}"].notna().any()]
        groups = [(variant, "", group) for variant, group in own.groupby("variant", sort=False)]
        draws = own.dropna(subset="p_ks").drop_duplicates(["data", "seed"])
        for name, prefix, group in groups + [(name, prefix, draws) for prefix, name in CONTROLS.items()]:
            accepted = group[[f"{prefix}{column}_{test}" for test in tests]] > above
            counts = dict(zip((TESTS[test] for test in tests), accepted.sum(), strict=True))
            rows.append({"task": task, "model": name, "seeds": len(group), **counts, "share": accepted.mean(axis=None)})
    return pd.DataFrame(rows)


def _qq(panel: Any, samples: np.ndarray, law: np.ndarray) -> None:
    rank = np.arange(1, QQ_ROWS + 1)
    low, middle, high = (np.interp(stats.beta.ppf(q, rank, rank[::-1]), *law) for q in (0.025, 0.5, 0.975))
    panel.fill_between(middle, low, high, color="0.8", linewidth=0.8)
    panel.plot(middle, np.sort(samples[:QQ_ROWS, 0]), ".", color=SAMPLE_COLOUR, markersize=2)
    panel.locator_params(nbins=4)


def laws(results: Results) -> Section:
    if "p_ks" not in results.all:
        return Section("Tests of fit", [])
    runs = results.all[results.all["task"].isin(results.all.dropna(subset="p_ks")["task"])]
    items: list[Table | Picture] = [
        Table(
            "Seeds accepted by the majority of repeats",
            _counts(runs, "accepts", 0.5),
            "Five repeats each at 500, 1,000, 2,000 and 4,000 samples, at the 5% level.",
        ),
        Table(
            "Seeds accepted on one sample of 1,000",
            _counts(runs, "p", LEVEL),
            "An exact sampler passes 95% of these tests. The fitted Gaussian shows what the training rows allow.",
        ),
    ]
    first = runs[runs["status"] == "ok"].drop_duplicates(["task", "variant"]).head(MOST_PANELS)
    across = min(6, first["variant"].nunique())
    (histograms, left), (quantiles, middle), (losses, right) = (panels(len(first), across, 2) for _ in range(3))
    for row, histogram, qq, loss in zip(first.itertuples(), left, middle, right, strict=True):
        data, samples = results.data(row.data), results.samples(row.run, 2000)
        # Samples that miss the target altogether are shown on their own axis, or the panel would look empty.
        apart = samples.min() > data["test"].max() or samples.max() < data["test"].min()
        if apart:
            histogram.hist(
                samples[:, 0] + 0.0, np.linspace(samples.min() - 1e-3, samples.max() + 1e-3, 31), color=SAMPLE_COLOUR
            )
            histogram.set(xlabel="far from the data", yticks=[])
            histogram.locator_params(nbins=3)
        else:
            draw(histogram, data, samples, [0])
        _qq(qq, samples, data["law"])
        for tag, (steps, values) in results.curves(row.run).items():
            if tag.startswith("loss/"):
                loss.plot(steps, values, linewidth=1, label=tag.removeprefix("loss/"))
        for panel in (histogram, qq, loss):
            panel.set_title(f"{row.variant}\n{row.task}", fontsize=6.5)
    right[0].legend()
    unchosen = "The first seed of each, not the best."
    items += [
        Picture.of("Histograms", histograms, f"Test rows are blue and samples orange. {unchosen}"),
        Picture.of(
            "QQ plots", quantiles, f"Samples against the law's quantiles, with a pointwise 95% band. {unchosen}"
        ),
        Picture.of("Loss curves", losses, unchosen),
    ]
    return Section("Tests of fit", items)
