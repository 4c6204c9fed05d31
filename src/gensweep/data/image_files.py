"""Samples of images out to PNG files."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gensweep import files
from gensweep.errors import require

MOST_IN_A_GRID = 10_000


def as_bytes(rows: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Rows of pixels in [-1, 1] as Pillow takes them: (n, height, width), with a last axis of 3 for colour."""
    images = np.rint((rows.clip(-1, 1) + 1) * 127.5).astype(np.uint8).reshape(-1, *shape)
    return images.transpose(0, 2, 3, 1) if len(shape) == 3 else images


def grid(rows: np.ndarray, shape: Sequence[int], across: int) -> np.ndarray:
    """The images side by side. What is left of the last line is mid-grey."""
    lines = np.pad(rows, ((0, -len(rows) % across), (0, 0)))
    tiles = (images := as_bytes(lines, shape)).reshape(-1, across, *images.shape[1:]).swapaxes(1, 2)
    return tiles.reshape(len(tiles) * shape[-2], across * shape[-1], *images.shape[3:])


def are_pictures(path: Path | None) -> bool:
    """Whether an output's name asks for a grid or for a folder, and not for rows."""
    return path is not None and (path.suffix.lower() in ("", ".png") or path.is_dir())


def write_images(path: Path, pieces: Iterable[np.ndarray], shape: Sequence[int], n: int) -> None:
    """One grid if `path` ends in .png, else a new folder with a file for each image."""
    if path.suffix.lower() == ".png" and not path.is_dir():
        require(n <= MOST_IN_A_GRID, f"A grid holds {MOST_IN_A_GRID:,} images. Name a folder instead.")
        with files.replacing(path) as scratch:
            Image.fromarray(grid(np.concatenate(list(pieces)), shape, math.ceil(math.sqrt(n)))).save(scratch, "PNG")
        return
    require(
        not path.exists() or (path.is_dir() and not any(path.iterdir())), f"{path} is not empty. Name a new folder."
    )
    for number, image in enumerate(image for rows in pieces for image in as_bytes(rows, shape)):
        with files.replacing(path / f"{number:0{len(str(n - 1))}}.png") as scratch:
            Image.fromarray(image).save(scratch, "PNG")
