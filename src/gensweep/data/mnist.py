"""MNIST (LeCun, Cortes and Burges), whole or cropped to its centre."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from gensweep.data.dataset import Dataset
from gensweep.errors import InputError, one_of
from gensweep.files import cache_folder

VALIDATION_SHARE = 1 / 6


def read_digits(root: str | None, side: int, train: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows of side² pixels in [-1, 1], and their labels. Without a `root`, MNIST is downloaded to the cache."""
    from torchvision.datasets import MNIST

    folder = cache_folder() if root is None else Path(root).expanduser()
    archives = [folder / "MNIST" / "raw" / name for name, _ in MNIST.resources]
    try:
        if all(archive.exists() and not archive.with_suffix("").exists() for archive in archives):
            # torchvision unpacks beside the archives, and a shared data folder is often read-only.
            with tempfile.TemporaryDirectory() as scratch:
                shutil.copytree(archives[0].parent, Path(scratch, "MNIST", "raw"), copy_function=shutil.copyfile)
                Path(scratch, "MNIST", "raw").chmod(0o700)
                digits = MNIST(scratch, train=train, download=True)
        else:
            digits = MNIST(folder, train=train, download=root is None)
    except (RuntimeError, OSError) as error:
        cause = "could not be downloaded" if root is None else f"is not in {archives[0].parent}"
        raise InputError(f"MNIST {cause}. Set dataset.root to a folder that holds MNIST/raw/*-ubyte.gz.") from error
    crop = slice((28 - side) // 2, (28 + side) // 2)
    pixels = digits.data.numpy()[:, crop, crop].reshape(-1, side * side)
    return pixels.astype(np.float32) / 127.5 - 1, digits.targets.numpy()


def mnist(side: int, root: str | None = None) -> Dataset:
    """The last 10,000 of the 60,000 training images are the validation split."""
    one_of("dataset.side", side, range(2, 29, 2))
    (rows, labels), (test, _) = (read_digits(root, side, train) for train in (True, False))
    cut = round(len(rows) * (1 - VALIDATION_SHARE))
    return Dataset(rows[:cut], rows[cut:], test, image=(side, side), labels=labels[:cut])
