"""`search=halving` against the whole grid, for 45 learning rates on the thesis's 2D datasets.

python benchmarks/halving.py [--models gan realnvp] [--datasets NAME ...] [--predictors]

It prints both commands' times, and for each dataset the test KL of each one's winner. With --predictors, it also prints
how well the grid's final validation KL is foretold by whole short runs, and by the long runs' own early scores.

Optuna's TPE and median pruner are replayed on the grid's own validation curves, five times for each dataset. Each step
that they ask for costs a step of the usual Lightning fit, which is timed on 300 steps of the plain recipe at the same
size. Scoring is free for them, and they use every core.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import torch
import usual
from sweep import CORES, DATASETS, RATIOS, command

from gensweep.models.realnvp.model import RealNVP
from gensweep.networks.mlp import WIDTHS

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


def validation_curves(folder, grid):
    records = grid.run.map(lambda run: json.loads((folder / "grid" / run / "run.json").read_text()))
    return records.map(lambda record: [abs(kl) for _, kl, *_ in record["curves"].get("kl/validation", [])])


def usual_seconds(model, steps, folder):
    """For a whole run of the default size."""
    torch.set_num_threads(1)
    width, couplings = RealNVP.ladder[2].values()
    generator, discriminator = WIDTHS[2]
    gan = usual.GAN([1, *generator, 2], [2, *discriminator, 1], (1e-4, 3e-4))
    module = gan if model == "gan" else usual.RealNVP([1, width, width, 1], couplings, 1e-4)
    return steps / usual.fit(module, np.random.default_rng(0).normal(size=(10_000, 2)), 300, folder)


def optunas_runs(runs, goal, seed):
    """In whole runs: what it trains until one ends with a test KL of `goal` or less, and in as many trials as runs."""
    spent, reached, levels = [0.0], [], runs.index.get_level_values("lr.level")

    def objective(trial):
        level = trial.suggest_float("level", levels.min(), levels.max(), log=True)
        ratio = trial.suggest_categorical("ratio", list(runs.index.unique("lr.ratio")))
        run = runs.loc[(min(levels, key=lambda own: abs(np.log(own / level))), ratio)]
        for check, kl in enumerate(run.curve[1:]):
            spent[0] += 1 / (len(run.curve) - 1)
            trial.report(kl, check)
            if trial.should_prune():
                raise optuna.TrialPruned
        reached.extend(spent * bool(run.kl <= goal))
        return np.nan_to_num(abs(run.val_kl), nan=1e9)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)).optimize(objective, len(runs))
    return [*reached, *spent][0], spent[0]


def against_optuna(model, folder, grid, goals, seconds):
    grid = grid.assign(curve=validation_curves(folder, grid))
    runs = sum(
        np.mean([optunas_runs(grid.loc[name], goals[name], k) for k in range(5)], axis=0) for name in goals.index
    )
    first, whole = runs * usual_seconds(model, grid.steps.iloc[0], folder / "usual") / CORES
    print(f"Optuna: {first:.0f} s to its first run within the floor, {first / seconds:.1f} times halving's time;")
    print(f"  {whole:.0f} s for its 45 trials, {whole / seconds:.1f} times.", flush=True)


def predictors(folder, words, grid):
    for tenths in (1, 2):
        early = validation_curves(folder, grid).str.get(tenths)
        foretold(f"the long run after {tenths}/10", early, grid.val_kl)
    for share in (0.03, 0.15):
        steps = round(grid.steps.iloc[0] * share)
        _, short = swept(folder / f"part{steps}", *words, f"steps={steps}", "trainer.checks=0")
        foretold(f"a whole run of {share:.0%}", short.val_kl, grid.val_kl)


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
            against_optuna(model, folder, grid, table.grid + table.floor, short)
            if args.predictors:
                predictors(folder, words, grid)


if __name__ == "__main__":
    main()
