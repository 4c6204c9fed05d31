"""How well `gensweep select` fits real tables, by the protocol of Scassola et al. 2026 (arXiv 2603.23016).

python benchmarks/tables.py FOLDER [--only NAME ...] [--seeds 3] [--budget 300] [--trees SIZE]

FOLDER holds the files that `TABLES` names. Nine rows in ten are given to `select`; Adult has its official split. It
prints, as means over the seeds:

  AUC        of a default XGBClassifier, in three folds, on the given rows against as many samples; 0.5 is perfect
  held out   the same on the rows that were not given, on which a copier gains nothing
  memorised  0 if samples lie no nearer to given rows than to held-out ones, and 1 for a copier

For Adult, it also prints the AUC on the official test rows of an XGBClassifier for income, trained on samples and on
real rows. The three tables of numbers alone are judged on a held-out fifth, by scikit-learn's boosted trees.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import pairwise_distances_argmin, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from xgboost import XGBClassifier

import gensweep


def adult(path):
    frame = pd.read_csv(path, header=None, skipinitialspace=True, comment="|").add_prefix("x").replace("?", "unknown")
    return frame.assign(x14=frame.x14.str.rstrip("."))


TABLES = {
    "adult": lambda folder: adult(folder / "adult.data"),
    "default": lambda folder: pd.read_csv(folder / "UCI_Credit_Card.csv").drop(columns="ID"),
    "shoppers": lambda folder: pd.read_csv(folder / "online_shoppers_intention.csv"),
    "magic": lambda folder: pd.read_csv(folder / "magic04.data", header=None).add_prefix("x"),
    "beijing": lambda folder: pd.read_csv(folder / "beijing.csv").drop(columns="No").dropna(),
}
NUMBERS = {
    "power": lambda folder: pd.read_excel(folder / "Folds5x2_pp.xlsx", engine="calamine"),
    "housing": lambda folder: pd.read_csv(folder / "housing.csv").iloc[:, :9].dropna(),
    "abalone": lambda folder: pd.read_csv(folder / "abalone.data", header=None).iloc[:, 1:].add_prefix("x"),
}


def stacked(*frames):
    """One frame, in which whatever is no number is a category."""
    whole = pd.concat(frames, ignore_index=True)
    labels = [name for name, cells in whole.items() if cells.dtype.kind not in "iuf"]
    return whole.astype(dict.fromkeys(labels, str)).astype(dict.fromkeys(labels, "category"))


def boosted():
    return XGBClassifier(enable_categorical=True, n_jobs=1)


def detection(real, fake, classifier, folds):
    is_fake = np.arange(2 * len(real)) >= len(real)
    folds = StratifiedKFold(folds, shuffle=True, random_state=0)
    return cross_val_score(classifier, stacked(real, fake[: len(real)]), is_fake, cv=folds, scoring="roc_auc").mean()


def memorised(given, held_out, fake):
    """How much more often than by chance a sample's nearest real row is a given one. Numbers count by their ranks."""
    whole, n = stacked(given, held_out, fake[:10_000]), len(given) + len(held_out)
    ranks, levels = 3 * whole.select_dtypes("number").rank(pct=True), whole.select_dtypes("category")
    points = np.hstack([ranks, *(pd.get_dummies(cells) for _, cells in levels.items())]).astype(np.float32)
    shuffled = np.random.default_rng(0).permutation(n)  # So that ties favour neither side.
    nearest = shuffled[pairwise_distances_argmin(points[n:], points[shuffled])]
    return 1 - np.mean(nearest >= len(given)) * n / len(held_out)


def income(train, test):
    whole = stacked(train, test)
    features, rich, n = whole.drop(columns="x14"), whole.x14 == ">50K", len(train)
    return roc_auc_score(rich[n:], boosted().fit(features[:n], rich[:n]).predict_proba(features[n:])[:, 1])


def fitted(given, folder, seed, args):
    """`select`'s pick or, with --trees, what it trains last if it picks those."""
    if args.trees is None:
        return gensweep.select(given, folder / "study", budget=args.budget, seed=seed).best
    given.to_parquet(folder / "given.parquet", index=False)
    settings = ["model=trees", f"size={args.trees}", "dataset=table", f"dataset.path={folder / 'given.parquet'}"]
    with contextlib.redirect_stdout(io.StringIO()):
        gensweep.sweep([*settings, "dataset.refit=true", f"seed={seed}", f"dataset.seed={seed}"], folder / "run")
    return gensweep.load(folder / "run")


def measure(name, seed, args):
    frame = (TABLES | NUMBERS)[name](args.folder)
    given, held_out = train_test_split(frame, test_size=0.2 if name in NUMBERS else 0.1, random_state=seed)
    if name == "adult":
        given, held_out = frame, adult(args.folder / "adult.test")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        model = fitted(given, Path(folder), seed, args)
    scores, fake = {"seconds": time.perf_counter() - start}, model.sample(len(given), seed)
    if name in NUMBERS:
        scores["held out"] = detection(held_out, fake, HistGradientBoostingClassifier(random_state=seed), 5)
    else:
        scores |= {"AUC": detection(given, fake, boosted(), 3), "held out": detection(held_out, fake, boosted(), 3)}
    scores["memorised"] = memorised(given, held_out, fake)
    if name == "adult":
        scores |= {"income from samples": income(fake, held_out), "from real rows": income(given, held_out)}
    print(f"  {name}, seed {seed}: {model.settings['model']} {model.settings['size']}; {shown(scores)}", flush=True)
    return scores


def shown(scores):
    return ", ".join(f"{name} {value:.{0 if name == 'seconds' else 3}f}" for name, value in scores.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*TABLES, *NUMBERS], default=[*TABLES, *NUMBERS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=float, default=300)
    parser.add_argument("--trees", type=int, metavar="SIZE", help="train these, in place of select's race")
    args = parser.parse_args()
    rounds = [{name: measure(name, seed, args) for name in args.only} for seed in range(args.seeds)]
    for name in args.only:
        print(f"{name}: {shown(pd.DataFrame([scores[name] for scores in rounds]).mean())}")


if __name__ == "__main__":
    main()
