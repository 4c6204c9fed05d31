"""Train on synthetic rows, test on real ones."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score

MOST_CLASSES = 8
"""Only the commonest are scored."""


def predictive_score(
    train: np.ndarray, answers: np.ndarray, test: np.ndarray, truth: np.ndarray, classify: bool
) -> float:
    """Of boosted trees: R² or, for classes, the mean of their ROC AUCs. A class that `answers` lack scores 0.5."""
    settings = {"early_stopping": False, "min_samples_leaf": int(np.clip(len(train) // 20, 2, 20)), "random_state": 0}
    if not classify:
        guesses = (
            HistGradientBoostingRegressor(**settings).fit(train, answers).predict(test) if len(train) else 0 * truth
        )
        return float(r2_score(truth, guesses))
    classes, counts = np.unique(truth, return_counts=True)
    scores = []
    for label in classes[np.argsort(-counts, kind="stable")][: 1 if len(classes) == 2 else MOST_CLASSES]:
        learnable = 0 < (answers == label).sum() < len(answers)
        trees = HistGradientBoostingClassifier(**settings).fit(train, answers == label) if learnable else None
        scores.append(roc_auc_score(truth == label, trees.decision_function(test)) if trees else 0.5)
    return float(np.mean(scores))
