"""Each run's picture: samples in orange over test rows in blue. Matplotlib would take longer than a small run does."""

import io
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gensweep.data.image_files import grid

SIDE, MARGIN = 256, 16
WHITE, DATA, SAMPLES, BOTH, INK = range(5)
PALETTE = [255, 255, 255, 86, 150, 214, 240, 130, 30, 125, 85, 90, 40, 40, 40]
SHADES, GRID = 12, 44
"""A landscape's levels, from white to green, and its cells along each side."""
PALETTE += [round(255 + (dark - 255) * level / (SHADES - 1)) for level in range(SHADES) for dark in (176, 214, 180)]
MOST_COLUMNS = 4

_font = cache(ImageFont.load_default_imagefont)


def window(data: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Limits that show the bulk of the data, and of the samples too unless they are far away."""
    (low, high), (their_low, their_high) = (
        np.quantile(rows, [0.005, 0.995], axis=0) for rows in (data if len(data) else samples, samples)
    )
    span = np.where(high > low, high - low, 1)
    return their_low.clip(low - span / 2, low) - span / 12, their_high.clip(high, high + span / 2) + span / 12


def _scatter(unit: np.ndarray) -> np.ndarray:
    x, y = (unit[((unit >= 0) & (unit < 1)).all(axis=1)] * (SIDE - 1)).astype(int).T
    marks = np.zeros((SIDE, SIDE), bool)
    for across, down in ((0, 0), (0, 1), (1, 0), (1, 1))[: 4 if len(unit) < 1000 else 2]:
        marks[SIDE - 2 - y + down, x + across] = True
    return marks


def _shades(landscape: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The palette's entry for each pixel. It goes by rank, or the extremes far from the data would take every shade."""
    centres = (np.arange(GRID) + 0.5) / GRID
    points = low + (high - low) * np.stack(np.meshgrid(centres, centres[::-1]), axis=-1).reshape(-1, 2)
    heights = np.nan_to_num(landscape(points).astype(np.float32), nan=-1e30).reshape(GRID, GRID)
    unit = (np.searchsorted(np.sort(heights, axis=None), heights) / heights.size).astype(np.float32) ** 2
    smooth = np.asarray(Image.fromarray(unit).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return INK + 1 + (smooth * (SHADES - 0.01)).astype(int)


def _panel(data: np.ndarray, samples: np.ndarray, names: Sequence[str], landscape: Any = None) -> Image.Image:
    low, high = window(data, data if landscape and len(data) else samples)  # Over a landscape, the view holds still.
    if landscape:
        low, high = low - (high - low) / 10, high + (high - low) / 10
    units = [(rows - low) / (high - low) for rows in (data, samples)]
    if len(names) == 1:
        shares = np.array([np.histogram(unit, SIDE // 8, (0, 1))[0] / max(1, len(unit)) for unit in units])
        real, fake = (shares / shares.max()).repeat(8, axis=1)[:, None] > np.linspace(1.05, 0, SIDE)[:, None]
        pixels = DATA * real + SAMPLES * fake
    else:
        pixels = np.where(_scatter(units[1][: max(len(data), 500)]), SAMPLES, DATA * _scatter(units[0]))
    if landscape:
        pixels = np.where(pixels == WHITE, _shades(landscape, low, high), pixels)
    panel = Image.fromarray(np.pad(pixels.astype(np.uint8), ((MARGIN, MARGIN), (4, 4))), "P")
    draw = ImageDraw.Draw(panel)
    draw.rectangle((3, MARGIN - 1, SIDE + 4, SIDE + MARGIN), outline=INK)
    for axis, (name, top) in enumerate(zip(names, (SIDE + MARGIN + 3, 2), strict=False)):
        label = f"{('across', 'up')[axis]}: {name[:16]}, {low[axis]:.4g} to {high[axis]:.4g}"
        draw.text((4, top), label.encode("latin-1", "replace").decode("latin-1"), INK, _font())
    return panel


def image_grid(rows: np.ndarray, shape: Sequence[int], side: int = 10) -> np.ndarray:
    """A square of them. With too few, it starts again from the first."""
    return grid(np.resize(rows, (side * side, rows.shape[1])), shape, side)


def picture(
    data: np.ndarray,
    samples: np.ndarray,
    names: Sequence[str],
    image: Sequence[int] | None,
    landscape: Callable[[np.ndarray], np.ndarray] | None = None,
) -> bytes:
    """A PNG. For images, test rows on the left and samples on the right. `data` may have no rows.

    Args:
        landscape: For data in the plane, a height for each point, which is shaded under them.
    """
    if image:
        left, right = image_grid(data, image), image_grid(samples, image)
        whole = Image.fromarray(np.hstack([left, np.full_like(left[:, :8], 128), right]))
    else:
        pairs = [list(pair) for pair in combinations(range(min(len(names), MOST_COLUMNS)), 2)] or [[0]]
        panels = [
            _panel(data[:2000, pair], samples[:2000, pair], [names[j] for j in pair], landscape) for pair in pairs
        ]
        (width, height), across = panels[0].size, min(3, len(panels))
        whole = Image.new("P", (across * width, len(panels) // across * height))
        whole.putpalette(PALETTE)
        for place, panel in enumerate(panels):
            whole.paste(panel, (place % across * width, place // across * height))
    png = io.BytesIO()
    whole.save(png, "PNG", compress_level=3)
    return png.getvalue()
