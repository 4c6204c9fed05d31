"""`search=halving` against the whole grid, for 45 learning rates on the thesis's 2D datasets.

python benchmarks/halving.py [--models gan realnvp] [--datasets NAME ...] [--predictors]

It prints both commands' times, and for each dataset the test KL of each one's winner. With --predictors, it also prints
how well the grid's final validation KL is foretold by whole short runs, and by the long runs' own early scores.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sweep import DATASETS, RATIOS, command

RATES = {
    "gan": ["lr.level=0.01,0.001,0.0001", f"lr.ratio={RATIOS}"],
    "realnvp": ["lr.level=" + ",".join(f"{rate:.3g}" for rate in np.geomspace(1e-5, 0.1, 45))],
}
KEYS = ["dataset", "lr.level", "lr.ratio"]


def swept(folder, *words):
    seconds, _ = command("train", "-m", *words, f"hydra.sweep.dir={folder}")
    return seconds, pd.read_csv(folder / "results.csv").fillna({"lr.ratio": ""}).set_index(KEYS)


def winners(results):
    return results.loc[results.val_kl.abs().dropna().groupby("dataset").idxmin()].droplevel(KEYS[1:])


def foretold(name, early, final):
    """By Spearman's correlation, and by the final KL that is lost if only the best sixth goes on."""
    both = pd.DataFrame({"early": early, "final": final}).astype(float).abs().fillna(np.inf).groupby("dataset")
    ranks = [own.early.corr(own.final, method="spearman") for _, own in both]
    lost = [own.nsmallest(len(own) // 6 + 1, "early").final.min() - own.final.min() for _, own in both]
    print(
        f"  {name}: median correlation {np.median(ranks):.2f}; KL lost {np.median(lost):.3f}, at worst {max(lost):.3f}"
    )


def predictors(folder, words, grid):
    curves = grid.run.map(lambda run: json.loads((folder / "grid" / run / "run.json").read_text())["curves"])
    for tenths in (1, 3):
        early = [dict(enumerate(own["kl/validation"])).get(tenths, [0, None])[1] for own in curves]
        foretold(f"the long run after {tenths}/10", pd.Series(early, grid.index), grid.val_kl)
    for part in (16, 4):
        _, short = swept(folder / f"part{part}", *words, f"steps={grid.steps.iloc[0] // part}", "trainer.checks=0")
        foretold(f"a whole run of 1/{part}", short.val_kl, grid.val_kl)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=RATES, default=list(RATES))
    parser.add_argument("--datasets", nargs="+", default=DATASETS.removeprefix("dataset=").split(","))
    parser.add_argument("--predictors", action="store_true")
    args = parser.parse_args()
    for model in args.models:
        words = [f"model={model}", f"dataset={','.join(args.datasets)}", *RATES[model]]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            command("train", f"model={model}", "steps=3", f"hydra.run.dir={folder / 'warm'}")  # Numba compiles once.
            (whole, grid), (short, halved) = (swept(folder / s, *words, f"search={s}") for s in ("grid", "halving"))
            table = pd.DataFrame(
                {"grid": winners(grid).kl, "halving": winners(halved).kl, "floor": winners(grid).kl_floor}
            )
            within = (table.halving - table.grid <= table.floor).sum()
            print(f"{model}: grid {whole:.0f} s, halving {short:.0f} s, a share of {short / whole:.2f}.")
            print(f"{table.round(3)}\nWithin the floor of the grid's winner on {within} of {len(table)}.", flush=True)
            if args.predictors:
                predictors(folder, words, grid)


if __name__ == "__main__":
    main()
