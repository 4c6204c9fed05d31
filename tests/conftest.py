import csv
import os
import struct
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

from gensweep.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # On tensors this small, threads only wait for each other.


def pytest_configure(config):
    """Before collection, which imports libraries that read these once."""
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ.update(XDG_CACHE_HOME=cache.name, HF_HOME=f"{cache.name}/hub", HF_HUB_OFFLINE="1")
    os.environ.pop("HF_HUB_CACHE", None)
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


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """Files in MNIST's format. Class k is a bright row at height 9 + k."""
    root, rng = tmp_path_factory.mktemp("digits"), np.random.default_rng(0)
    (raw := root / "MNIST" / "raw").mkdir(parents=True)
    for name, n in (("train", 1200), ("t10k", 100)):
        labels, images = rng.integers(10, size=n, dtype=np.uint8), rng.integers(40, size=(n, 28, 28), dtype=np.uint8)
        images[np.arange(n), 9 + labels] = 255
        (raw / f"{name}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, n, 28, 28) + images.tobytes())
        (raw / f"{name}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, n) + labels.tobytes())
    return root
