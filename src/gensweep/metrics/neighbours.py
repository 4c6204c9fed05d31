"""Exact nearest neighbours, by the quickest way for the dimension, and the dimension that they reveal."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

TREE_UP_TO = 8
"""Dimensions. In more, a tree visits most points anyway, and a matrix product is quicker."""
PAIRS_AT_ONCE = 2**22
FLAT, FULL = 0.04, 0.12
"""A direction in which rows spread by less than the first share of the widest is no dimension; the second is one."""


def nearest(queries: np.ndarray, points: np.ndarray, ranks: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The distances to, and the indices of, each query's neighbours of the given ranks, 1 being the nearest."""
    if points.shape[1] <= TREE_UP_TO:
        return KDTree(points, leafsize=24, balanced_tree=False, compact_nodes=False).query(queries, list(ranks))
    # ‖p‖² - 2 q·p cancels badly far from the origin.
    centre = np.median(queries[:256], axis=0)
    queries, points = queries - centre, points - centre
    half_squares, places = (points**2).sum(axis=1) / 2, np.array(ranks) - 1
    most = places.max()
    distances, indices = [], []
    for some in np.array_split(queries, -(-len(queries) * len(points) // PAIRS_AT_ONCE)):
        order = half_squares - some @ points.T
        near = np.argpartition(order, most, axis=1)[:, : most + 1] if most else order.argmin(axis=1)[:, None]
        found = np.take_along_axis(near, np.take_along_axis(order, near, axis=1).argsort(axis=1)[:, places], axis=1)
        indices.append(found)
        distances.append(np.linalg.norm(some[:, None] - points[found], axis=-1))
    return np.concatenate(distances), np.concatenate(indices)


def _runs(x: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """On a line, the k nearest are k in a row, among the k on either side. Each such run's reach, and its start."""
    line = np.concatenate([np.full(k, -np.inf), np.sort(points), np.full(k, np.inf)])
    first = np.searchsorted(line, x) - k + np.arange(k + 1)[:, None]
    return np.maximum(x - line[first], line[first + k - 1] - x), first - k


def kth_distance(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    if points.shape[1] > 1:
        return nearest(queries, points, [k])[0][:, 0]
    return _runs(queries[:, 0], points[:, 0], k)[0].min(axis=0)


def balls(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distances to each query's k-th and next neighbour, and (queries, k) labels that tell the k nearest apart."""
    if points.shape[1] > 1:
        distances, indices = nearest(queries, points, range(1, k + 2))
        return distances[:, -2], distances[:, -1], indices[:, :-1]
    reach, first = _runs(queries[:, 0], points[:, 0], k)
    start = first[0] + reach.argmin(axis=0)
    return reach.min(axis=0), kth_distance(queries, points, k + 1), start[:, None] + np.arange(k)


def intrinsic_dimension(rows: np.ndarray) -> float:
    """The number of directions in which rows vary about their neighbours, by local PCA (Fukunaga and Olsen 1971).

    It is the number of columns, less those that the others decide. A direction that is nearly flat counts in part, so
    that the result does not jump from one draw to the next.

    >>> x, y = np.random.default_rng(0).normal(size=(2, 2000))
    >>> intrinsic_dimension(np.column_stack([x, y, x + y]))
    2.0
    """
    n, columns = rows.shape
    size = 4 * columns + 4
    if columns == 1 or n < size:
        return float(columns)
    patches = rows[nearest(rows[:: max(1, n // 128, n * columns**2 // 2**16)], rows, range(1, size + 1))[1]]
    widths = np.linalg.svd(patches - patches.mean(axis=1, keepdims=True), compute_uv=False)
    return float(np.interp(np.median(widths / widths[:, :1], axis=0), (FLAT, FULL), (0, 1)).sum())
