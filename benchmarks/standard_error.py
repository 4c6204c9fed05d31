"""Does the KL's stated standard error match its spread over fresh draws? Prints the table of docs/scores.md."""

import argparse

import numpy as np

from gensweep.metrics import kl_divergence

DIMENSIONS = (1, 2, 8, 16)
rng = np.random.default_rng(0)


def normal(shape):
    return rng.normal(size=shape)


def heavy(shape):
    return rng.standard_t(2, shape)


CASES = {
    "Normal, exact model": (normal, normal),
    "Normal, model 30% too narrow": (normal, lambda shape: 0.7 * normal(shape)),
    "t(2), exact model": (heavy, heavy),
    "t(2), normal model": (heavy, normal),
}


def ratio(data, model, rows, dim, repeats):
    estimates = [kl_divergence(data((rows, dim)), model((2 * rows, dim))) for _ in range(repeats)]
    stated = np.sqrt(np.mean([estimate.standard_error**2 for estimate in estimates]))
    return np.std([estimate.value for estimate in estimates], ddof=1) / stated


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=100)
    asked = parser.parse_args()
    print(
        "| Data and model |", " | ".join(f"{dim}D" for dim in DIMENSIONS), "|\n" + "|---" * (1 + len(DIMENSIONS)) + "|"
    )
    for name, laws in CASES.items():
        ratios = (ratio(*laws, asked.rows, dim, asked.repeats) for dim in DIMENSIONS)
        print(f"| {name} |", " | ".join(f"{value:.2f}" for value in ratios), "|", flush=True)
