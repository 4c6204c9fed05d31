"""A metric: the share of real rows that have a sample nearer than their k-th real neighbour (Naeem et al. 2020).

gensweep train -m --config-dir examples +metrics=coverage monitor.metric=coverage monitor.mode=max size=1,2
"""

from scipy.spatial import KDTree


def coverage(rows, draw, k=5):
    radii = KDTree(rows).query(rows, [k + 1])[0][:, 0]
    return (KDTree(draw(len(rows))).query(rows)[0] < radii).mean()
