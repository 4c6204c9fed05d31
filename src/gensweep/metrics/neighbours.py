"""Exact nearest neighbours, by the quickest way for the dimension."""

import numpy as np
from scipy.spatial import KDTree

TREE_UP_TO = 8
"""Dimensions. In more, a tree visits most points anyway, and a matrix product is quicker."""
PAIRS_AT_ONCE = 2**22


def nearest(queries: np.ndarray, points: np.ndarray, ranks: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The distances to, and the indices of, each query's neighbours of the given ranks, 1 being the nearest."""
    if points.shape[1] <= TREE_UP_TO:
        return KDTree(points, leafsize=24, balanced_tree=False, compact_nodes=False).query(queries, ranks)
    # ‖p‖² - 2 q·p cancels badly far from the origin.
    centre = np.median(queries[:256], axis=0)
    queries, points = queries - centre, points - centre
    half_squares, places = (points**2).sum(axis=1) / 2, np.array(ranks) - 1
    distances, indices = [], []
    for some in np.array_split(queries, -(-len(queries) * len(points) // PAIRS_AT_ONCE)):
        order = half_squares - some @ points.T
        found = order.argmin(axis=1)[:, None] if ranks == [1] else np.argpartition(order, places, axis=1)[:, places]
        indices.append(found)
        distances.append(np.linalg.norm(some[:, None] - points[found], axis=-1))
    return np.concatenate(distances), np.concatenate(indices)


def kth_distance(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    if points.shape[1] > 1:
        return nearest(queries, points, [k])[0][:, 0]
    # On a line, the k nearest are k in a row, among the k on either side.
    line = np.concatenate([np.full(k, -np.inf), np.sort(points[:, 0]), np.full(k, np.inf)])
    x = queries[:, 0]
    first = np.searchsorted(line, x) - k + np.arange(k + 1)[:, None]
    return np.maximum(x - line[first], line[first + k - 1] - x).min(axis=0)
