"""How well `gensweep select` fits real tables: a classifier's ROC AUC on rows that it never saw. 0.5 is perfect.

python benchmarks/tables.py FOLDER [--budget SECONDS]

FOLDER holds Folds5x2_pp.xlsx (Tüfekci and Kaya 2014), housing.csv (Pace and Barry 1997, as edited by Géron) and
abalone.data (Nash et al. 1994).
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split

import gensweep

TABLES = {
    "power": lambda folder: pd.read_excel(folder / "Folds5x2_pp.xlsx", engine="calamine"),
    "housing": lambda folder: pd.read_csv(folder / "housing.csv").iloc[:, :9].dropna(),
    "abalone": lambda folder: pd.read_csv(folder / "abalone.data", header=None).iloc[:, 1:],
}


def auc(real, fake, seed):
    rows, labels = np.vstack([real, fake]), np.arange(2 * len(real)) < len(real)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    classifier = HistGradientBoostingClassifier(random_state=seed)
    return cross_val_score(classifier, rows, labels, cv=folds, scoring="roc_auc").mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--budget", type=float, default=300)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    args = parser.parse_args()
    for name in args.only:
        frame, scores = TABLES[name](args.folder), []
        for seed in range(3):
            given, held_out = train_test_split(frame, test_size=0.2, random_state=seed)
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                study = gensweep.select(given, folder, budget=args.budget, seed=seed)
            seconds = time.perf_counter() - start
            scores.append(auc(held_out, study.sample(len(held_out), seed), seed))
            print(
                f"  split {seed}: {scores[-1]:.3f}, {study.model} {study.size}, {seconds:.0f} s, {study.verdict}",
                flush=True,
            )
        print(f"{name}: {np.mean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
