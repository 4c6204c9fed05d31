import csv
import os
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

from gensweep.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # On tensors this small, threads only wait for each other.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def train():
    """`gensweep train` in this process. Returns the rows of results.csv."""

    def run(folder, *words):
        key = "hydra.sweep.dir" if "-m" in words else "hydra.run.dir"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["gensweep"])
            main(["train", f"{key}={folder}", "workers=2", *words])
        results = folder / "results.csv"
        return list(csv.DictReader(results.read_text().splitlines())) if results.exists() else []

    return run


@pytest.fixture(scope="session")
def shop():
    """A made-up table with one column of each kind."""
    rng, n = np.random.default_rng(1), 1200
    kind = rng.choice(["tea", "coffee", "cocoa"], n, p=[0.5, 0.3, 0.2])
    return pd.DataFrame(
        {
            "kind": kind,
            "price": np.round(rng.normal(np.where(kind == "tea", 3, 6), 0.5), 2),
            "cups": rng.poisson(3, n),
            "tip": np.where(rng.random(n) < 0.4, 0, rng.lognormal(size=n)),
            "minutes": np.minimum(np.round(rng.exponential(20, n), 1), 40),
            "branch": 7,
        }
    )
