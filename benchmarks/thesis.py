"""The thesis's 2D and 4D findings, each with its error, from the folder of `experiment=thesis_retest`.

python benchmarks/thesis.py FOLDER

Each seed is a whole study of its own: it picks its rates and sizes on validation rows, and gives one value of each
figure on test rows. What is printed is the mean of those values, and their standard error.
"""

import sys
from pathlib import Path

import pandas as pd

NOISY = ["gmm", "blobs", "circles", "moons"]


def best(runs, by, *groups):
    keys = ["seed", "dim", "dataset", *groups]
    return runs.loc[runs.groupby(keys)[by].idxmin()].set_index(keys)


def over_seeds(values):
    """Of a series whose index has a level `seed`, for each value of its other levels."""
    groups = values.groupby([name for name in values.index.names if name != "seed"] or (lambda _: ""))
    return groups.agg(lambda own: f"{own.mean():.3f} ± {own.sem():.3f}")


def show(title, table):
    print(f"{title}\n{table.to_string()}\n")


def main(folder):
    everything = pd.read_csv(folder / "results.csv")
    show("Runs", everything.value_counts(["model", "status"]))
    runs = everything[everything.status == "ok"].assign(error=lambda own: own.val_kl.abs())

    kl = best(runs, "error", "model").kl
    table = over_seeds(kl).unstack("model").assign(floor=runs.groupby(["dim", "dataset"]).kl_floor.mean().round(3))
    show("Each family's test KL", table.assign(gap=over_seeds(gaps := kl.unstack("model").eval("gan - realnvp"))))
    show("Its median over the datasets", over_seeds(kl.groupby(["seed", "dim", "model"]).median()))
    gap = gaps.groupby(["seed", "dim"]).median()
    show("The GAN's KL less RealNVP's, as a median over the datasets", over_seeds(gap))
    show("That gap in 4D, less that in 2D", over_seeds(gap.xs(4, level="dim") - gap.xs(2, level="dim")))
    by_size = best(runs, "error", "model", "size")
    show("Median KL by size", over_seeds(by_size.kl.groupby(["seed", "dim", "model", "size"]).median()).unstack())

    for title, by in (("MDL", "val_mdl"), ("KL", "error")):
        small = best(runs, by, "model")["size"] <= 2
        show(
            f"The share of datasets on which {title} picks size 1 or 2",
            over_seeds(small.groupby(["seed", "dim", "model"]).mean()),
        )

    by_rate = runs.groupby(["seed", "dim", "dataset", "model", "size"]).kl.agg(["min", "max", "count"])
    spread = by_rate[by_rate["count"] == everything.groupby("model")["lr.level"].nunique().max()].eval("max - min")
    show(
        "KL at the worst rate less that at the best, where all were trained in full",
        over_seeds(spread.groupby(["seed", "dim", "model", "size"]).median()),
    )

    planar = by_size.xs(2, level="dim").reset_index()
    too_few = planar.groupby("model")["size"].transform("max") + 1
    enough = planar.assign(size=planar["size"].where(planar.error <= planar.kl_floor, too_few))
    needed = enough.groupby(["seed", "model", "dataset"])["size"].min().unstack()
    more = sum(needed[f"{name}_high"] - needed[name] for name in NOISY) / len(NOISY)
    show("The smallest size within the floor in 2D: on the noisier data, less that on the plain", over_seeds(more))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
