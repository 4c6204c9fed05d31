"""The modes of a set of rows, found without being told how many there are."""

import numpy as np

PROMINENCE = 1.3
"""How far, in log density, a peak must rise above the pass to a higher one. Chance makes peaks of about 1."""


def modes_of(log_density: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Each row's mode, numbered from 0, by persistence-based clustering (Chazal, Guibas, Oudot and Skraba 2013).

    From the densest down, a row joins its densest neighbour. Where two modes meet, the lower is merged into the higher
    unless it is prominent.

    Args:
        neighbours: (rows, k) indices of each row's nearest rows.
    """
    height = log_density.tolist()
    parent: dict[int, int] = {}

    def peak(row: int) -> int:
        while parent[row] != row:
            parent[row] = row = parent[parent[row]]
        return row

    for row in np.argsort(-log_density).tolist():
        higher = [other for other in neighbours[row].tolist() if other in parent]
        parent[row] = max(higher, key=height.__getitem__, default=row)
        peaks = {peak(other) for other in higher}
        for low in peaks:
            if height[low] - height[row] < PROMINENCE:
                parent[low] = max(peaks, key=height.__getitem__)
    return np.unique([peak(row) for row in range(len(height))], return_inverse=True)[1]
