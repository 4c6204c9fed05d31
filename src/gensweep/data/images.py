"""A user's folder of pictures as a dataset."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from gensweep.data.dataset import FEWEST_HELD_OUT, Dataset
from gensweep.data.labels import Labels
from gensweep.errors import one_of, require, whole

FEWEST_IMAGES, MOST_IMAGES, MOST_VALUES = 40, 200_000, 400_000_000
SIDES = range(8, 129)
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 5000
READ = frozenset({".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm"})
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
"""Whatever a file's name says, only these decoders see it. Some of Pillow's others start programs."""
NOT_READ = frozenset({".heic", ".heif", ".avif", ".jxl", ".jp2", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd"})
"""Pictures too, and so not to be passed over in silence."""
CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})


def _wanted(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in CLUTTER


def _listed(folder: Path) -> tuple[list[Path], list[Path]]:
    """The pictures, and the other files. The folders of gensweep's own sweeps hold neither."""
    pictures, others, seen = list[Path](), list[Path](), set[str]()
    for parent, folders, names in os.walk(folder, followlinks=True):
        again = os.path.realpath(parent) in seen
        seen.add(os.path.realpath(parent))
        if again or ".gensweep" in folders:
            folders.clear()
            continue
        folders[:] = sorted(filter(_wanted, folders))
        for path in (Path(parent, name) for name in sorted(filter(_wanted, names))):
            (pictures if path.suffix.lower() in READ | NOT_READ else others).append(path)
        require(len(pictures) <= MOST_IMAGES, f"{folder} has over {MOST_IMAGES:,} pictures, which is the limit.")
    return pictures, others


def read_image(path: Path, side: int) -> np.ndarray:
    """(side, side, 3) bytes: upright, over white, cut to its central square, and resized."""
    with Image.open(path, formats=FORMATS) as opened:
        opened.draft(None, (4 * side, 4 * side))  # A JPEG decodes many times quicker at a fraction of its size.
        image = ImageOps.exif_transpose(opened) or opened
        if image.mode in ("I", "F") or image.mode.startswith("I;16"):  # Converting would clip them at 255.
            values, top = np.asarray(image), 1 if image.mode == "F" else 65_535
            if not 0 <= values.min() <= values.max() <= top:
                raise ValueError(f"its values are not between 0 and {top:,}")
            image = Image.fromarray(np.rint(values * (255 / top)).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return np.asarray(ImageOps.fit(image.convert("RGB"), (side, side), Image.Resampling.LANCZOS))


def _read_all(paths: list[Path], side: int, folder: Path) -> np.ndarray:
    pixels = np.empty((len(paths), side, side, 3), np.uint8)

    def read(place: int) -> str | None:
        try:
            pixels[place] = read_image(paths[place], side)
        except Image.UnidentifiedImageError:
            return f"{paths[place].relative_to(folder)} (it is not a {', '.join(FORMATS[:-1])} or {FORMATS[-1]} file)"
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            return f"{paths[place].relative_to(folder)} ({error})"
        return None

    with (
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
        ThreadPoolExecutor() as pool,
    ):
        problems = [problem for problem in pool.map(read, range(len(paths))) if problem]
    require(not problems, f"{len(problems):,} file(s) in {folder} cannot be read: {'; '.join(problems[:8])}.")
    return pixels


def _split(pixels: np.ndarray, seed: int, folder: Path) -> list[np.ndarray]:
    """Training, validation and test places. Copies of a picture stay on one side."""
    first: dict[bytes, int] = {}
    kinds = np.array([first.setdefault(image.tobytes(), len(first)) for image in pixels])
    require(
        len(first) >= FEWEST_IMAGES, f"{folder} has {len(first)} different pictures, and {FEWEST_IMAGES} are needed."
    )
    rng, held_out = (
        np.random.default_rng(seed),
        min(MOST_HELD_OUT, max(FEWEST_HELD_OUT, round(HELD_OUT_SHARE * len(first)))),
    )
    sides, order = (rng.permutation(len(first)) // held_out).clip(max=2)[kinds], rng.permutation(len(pixels))
    return [order[sides[order] == side] for side in (2, 1, 0)]


def _labels(paths: list[Path], splits: list[np.ndarray]) -> tuple[Labels | None, list[str]]:
    """A picture's label is the subfolder that it lies in, so `train/cat` and `test/cat` are one. And a note."""
    names, classes, counts = np.unique([path.parent.name for path in paths], return_inverse=True, return_counts=True)
    if len(names) < 2:
        return None, []
    if not names[0]:
        return None, [f"  No labels: {counts[0]:,} picture(s) lie in no subfolder."]
    listed = ", ".join(f"{name} ({count:,})" for name, count in zip(names[:10], counts, strict=False))
    note = f"  {len(names):,} labels, from subfolders: {listed}{' and others' * (len(names) > 10)}."
    return Labels(names.tolist(), *(classes[places] for places in splits)), [note]


def images(path: str | Path | None, side: int = 32, colour: bool | str = "auto", seed: int = 0) -> Dataset:
    """Every picture under a folder. A tenth each, up to 5,000, are for validation and test.

    Args:
        colour: By default, the data are grey if every picture is.
    """
    require(path is not None, "dataset=images needs a folder: add dataset.path=your/pictures.")
    whole("dataset.side", side)
    require(side in SIDES, f"dataset.side is {side}, but must be from {SIDES[0]} to {SIDES[-1]}.")
    one_of("dataset.colour", colour, ("auto", True, False))
    whole("dataset.seed", seed, 0)
    folder = Path(str(path)).expanduser()
    require(folder.is_dir(), f"There is no folder {folder}.")
    paths, others = _listed(folder)
    require(paths, f"{folder} holds no PNG or JPEG file, nor do its subfolders.")
    most = MOST_VALUES // (3 * side**2)
    require(len(paths) <= most, f"{folder} has {len(paths):,} pictures; at dataset.side={side} the limit is {most:,}.")

    pixels = _read_all(paths, side, folder)
    grey = (pixels[..., :1] == pixels).all() if colour == "auto" else not colour
    if grey:
        pixels = np.asarray(Image.fromarray(pixels.reshape(-1, side, 3)).convert("L")).reshape(-1, side, side, 1)
    flat = pixels.transpose(0, 3, 1, 2).reshape(len(paths), -1)
    splits = _split(pixels, seed, folder)
    train, validation, test = (flat[places] / np.float32(127.5) - 1 for places in splits)
    notes = [
        f"{folder}: {len(paths):,} {'grey' if grey else 'colour'} pictures, cut square and resized to {side} × {side} "
        f"({len(train):,} training, {len(validation):,} validation, {len(test):,} test)."
    ]
    labels, about = _labels([path.relative_to(folder) for path in paths], splits)
    notes += about
    if others:
        notes.append(f"  Not pictures: {len(others):,} file(s), such as {others[0].relative_to(folder)}.")
    return Dataset(
        train, validation, test, image=(side, side) if grey else (3, side, side), labels=labels, notes=tuple(notes)
    )
