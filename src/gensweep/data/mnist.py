"""MNIST (LeCun, Cortes and Burges), whole or cropped, and Fashion-MNIST (Xiao, Rasul and Vollgraf 2017)."""

import tempfile
from pathlib import Path

import numpy as np
lazy from torchvision import datasets
lazy from torchvision.datasets.utils import extract_archive

from gensweep.data.dataset import Dataset
from gensweep.data.labels import Labels
from gensweep.errors import InputError, one_of
from gensweep.files import cache_folder

VALIDATION_SHARE = 1 / 6
CLOTHES = ("top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")


def _read(name: str, root: str | None, side: int, train: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows of side² pixels in [-1, 1], and their labels. Without a `root`, they are downloaded to the cache."""
    kind, folder = getattr(datasets, name), cache_folder() if root is None else Path(root).expanduser()
    raw = folder if (folder / kind.resources[0][0]).exists() else folder / name / "raw"
    archives = [raw / archive for archive, _ in kind.resources]
    try:
        if all(archive.exists() and (raw == folder or not archive.with_suffix("").exists()) for archive in archives):
            # torchvision unpacks beside the archives, and a shared data folder is often read-only.
            with tempfile.TemporaryDirectory() as scratch:
                (copies := Path(scratch, name, "raw")).mkdir(parents=True)
                for archive in archives:
                    extract_archive(archive, copies)
                digits = kind(scratch, train=train)
        else:
            digits = kind(folder, train=train, download=root is None)
    except (RuntimeError, OSError, EOFError) as error:
        cause = "could not be downloaded" if root is None else f"is not in {raw}"
        raise InputError(f"{name} {cause}. Set dataset.root to a folder that holds {name}/raw/*-ubyte.gz.") from error
    crop = slice((28 - side) // 2, (28 + side) // 2)
    pixels = digits.data.numpy()[:, crop, crop].reshape(-1, side * side)
    return pixels.astype(np.float32) / 127.5 - 1, digits.targets.numpy()


def _dataset(name: str, root: str | None, side: int) -> Dataset:
    """The last 10,000 of the 60,000 training images are the validation split."""
    (rows, classes), (test, test_classes) = (_read(name, root, side, train) for train in (True, False))
    cut, digits = round(len(rows) * (1 - VALIDATION_SHARE)), name == "MNIST"
    labels = Labels(list("0123456789") if digits else CLOTHES, classes[:cut], classes[cut:], test_classes, digits)
    return Dataset(rows[:cut], rows[cut:], test, image=(side, side), labels=labels)


def mnist(side: int, root: str | None = None) -> Dataset:
    one_of("dataset.side", side, range(2, 29, 2))
    return _dataset("MNIST", root, side)


def fashion(root: str | None = None) -> Dataset:
    return _dataset("FashionMNIST", root, 28)
