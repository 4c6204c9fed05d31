"""The thesis's minimum-description-length score."""

import math


def description_length(error: float, n: int, dim: int, parameters: int) -> float:
    """Bits to describe a model and what it leaves unexplained (Gürsu 2023, Eq. 3.3).

    L = n D log2(E) + log2(P) + P log2(n) / 2

    >>> round(description_length(error=6.7264, n=10_000, dim=2, parameters=156))
    56040
    """
    if error < 0:
        raise ValueError(f"The error is {error}, but has to be positive: the thesis uses |KL|.")
    unexplained = n * dim * math.log2(error) if error else -math.inf
    return unexplained + math.log2(parameters) + parameters * math.log2(n) / 2
