"""Labels for data that have none: k-means clusters, which a GAN is then conditioned on (Liu et al. 2020).

Each cluster is drawn as often as the data have it, so the generator can neither lose a kind of image nor favour one.
"""

import numpy as np
lazy from sklearn.cluster import KMeans

AUTO = 50
ROWS_PER_CLUSTER, FEWEST_ROWS = 100, 20
"""On average, and in each. Smaller clusters would teach the generator single training rows."""
MOST_VALUES = 2**24
"""Of the rows that the centres are found from."""


def centres_of(rows: np.ndarray, most: int) -> np.ndarray:
    """(most, dim). Where the rows allow fewer clusters, the centres repeat."""
    distinct = len(np.unique(rows.sum(axis=1)))  # At least.
    count = np.clip(distinct // ROWS_PER_CLUSTER, 1, most)
    found = KMeans(count, n_init=1, max_iter=30, random_state=0).fit(rows)
    kept = found.cluster_centers_[np.bincount(found.labels_, minlength=count) >= min(FEWEST_ROWS, len(rows))]
    return kept[np.arange(most) % len(kept)]
