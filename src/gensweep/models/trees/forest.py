"""Boosted trees as one plain array, which is stored as it is and evaluated without the library that grew them."""

import re
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from gensweep.errors import require

MOST_LEVELS = 63
NODE = np.dtype(
    [("levels", "u8"), ("threshold", "f4"), ("value", "f4"), ("feature", "u2"), ("children", "u2", 2), ("depth", "u2")]
)
"""A row goes to the second child if its feature is above `threshold`, or is a level whose bit is set in `levels`.

A leaf is both its own children. `depth` is set at a tree's root, and children are counted from the root.
"""
BLOCK = 128


@numba.njit(cache=True, nogil=True)
def _walk(nodes: np.ndarray, roots: np.ndarray, features: np.ndarray, total: np.ndarray) -> None:
    """A block of rows goes down a tree in step, with no branch, so that the processor overlaps their walks."""
    at = np.zeros(BLOCK, np.uint64)
    for start in range(0, len(features), BLOCK):
        block = features[start : start + BLOCK]
        for root in roots:
            tree = nodes[root:]
            at[:] = 0
            for _ in range(tree[0].depth):
                for row in range(len(block)):
                    node = tree[at[row]]
                    x = block[row, node.feature]
                    listed = (node.levels >> (np.uint64(np.int64(x)) & np.uint64(63))) & np.uint64(1)
                    at[row] = node.children[np.uint64(x > node.threshold) | listed]
            for row in range(len(block)):
                total[start + row] += tree[at[row]].value


def _tree(text: str) -> np.ndarray:
    """From one tree of LightGBM's text format, in which a negative child c is the leaf ~c."""
    fields = {name: values.split() for name, values in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}
    splits = len(fields["split_feature"])
    nodes = np.zeros(2 * splits + 1, NODE)
    children = np.array([fields["left_child"], fields["right_child"]], int).T
    nodes["children"] = np.arange(len(nodes))[:, None]
    nodes["children"][:splits] = np.where(children < 0, splits + ~children, children)
    nodes["value"][splits:], nodes["feature"][:splits] = fields["leaf_value"], fields["split_feature"]
    exact = np.array(fields["threshold"], float)
    rounded = exact.astype(np.float32)
    nodes["threshold"][:splits] = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    for node in np.flatnonzero(np.array(fields["decision_type"], int) & 1):
        first, last = map(int, fields["cat_boundaries"][int(exact[node]) :][:2])
        left = sum(int(word) << 32 * place for place, word in enumerate(fields["cat_threshold"][first:last]))
        nodes["levels"][node], nodes["threshold"][node] = ~left & (2**64 - 1), np.inf
    depths = [0] * len(nodes)
    for parent, pair in enumerate(nodes["children"][:splits].tolist()):
        depths[pair[0]] = depths[pair[1]] = depths[parent] + 1
    nodes["depth"][0] = max(1, *depths)
    return nodes


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves add up to a change in log-odds."""

    nodes: np.ndarray

    @classmethod
    def of_lightgbm(cls, text: str) -> Forest:
        """From `Booster.model_to_string`."""
        trees = text.partition("end of trees")[0].split("\nTree=")[1:]
        return cls(np.concatenate([np.zeros(0, NODE), *map(_tree, trees)]))

    @cached_property
    def roots(self) -> np.ndarray:
        return np.flatnonzero(self.nodes["depth"])

    @cached_property
    def _width(self) -> float:
        """The features that it reads; infinite if a walk could leave its tree, as it might in a damaged file."""
        sizes = np.diff(np.r_[self.roots, len(self.nodes)])
        whole = sizes.sum() == len(self.nodes) and (self.nodes["children"].max(axis=1) < sizes.repeat(sizes)).all()
        return int(self.nodes["feature"].max()) + 1 if whole else np.inf

    def __call__(self, features: np.ndarray) -> np.ndarray:
        total = np.zeros(len(features))
        if len(self.nodes):
            require(self._width <= features.shape[1], "The run's trees are damaged.")
            _walk(self.nodes, self.roots, features, total)
        return total


EMPTY = Forest(np.zeros(0, NODE))
