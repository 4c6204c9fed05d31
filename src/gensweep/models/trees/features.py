"""What the trees are shown: the earlier columns, their calendar, and guesses at the value that is being asked for.

Trees cut along one column at a time, so they are slow to see that a value lies near another column, or near a sum of
two. A guess makes that one cut: is the question's threshold above it?
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gensweep.data.axes import Axis
from gensweep.data.dates import CALENDAR
from gensweep.models.trees.forest import MOST_LEVELS
from gensweep.models.trees.questions import Questions

MOST_GUESSES, LEAST_GAIN = 4, 0.03
FEWEST_CELLS = 16
MOST_FLAGS = 12
SEARCHED_ROWS, SEARCHED_COLUMNS = 3000, 8
CLOCKWORK = {"year|yr": 12, "month|mnth|mon": 31, "day|day of month": 24, "hour|hr": 1}
"""Names of columns that spell out a time, and how many of the next each holds."""


def clock_axes(axes: Sequence[Axis]) -> dict[int, float]:
    """The columns that together tell the time, largest unit first, with each one's length in hours."""
    found, hours = dict[int, float](), 1.0
    for pattern, parts in reversed(CLOCKWORK.items()):
        hours *= parts
        named = (j for j, a in enumerate(axes) if re.fullmatch(f"(.* )?({pattern})", a.name.lower().replace("_", " ")))
        found |= {j: hours for j in list(named)[:1] if axes[j].step == 1 and not axes[j].nominal}
    return dict(reversed(found.items())) if len(found) > 1 else {}


@dataclass(frozen=True)
class Guess:
    """A linear function of earlier columns.

    Attributes:
        space: In which it is linear: "values", "logs" or "scores", which are normal scores.
    """

    space: str
    columns: Sequence[int]
    weights: Sequence[float]
    offset: float = 0.0

    def __call__(self, known: Known, questions: Questions) -> np.ndarray:
        total = self.offset + np.dot(self.weights, [known.in_space(self.space, j) for j in self.columns])
        if self.space == "scores":
            return questions.value_at(total)
        return np.sinh(np.clip(total, -50, 50)) * _unit(questions) if self.space == "logs" else total


def _unit(questions: Questions) -> float:
    """Below this, the logarithm turns linear."""
    sizes = np.abs(questions.edges)
    return questions.axis.step or float(sizes[sizes > 0].min(initial=1))


def in_space(space: str, values: np.ndarray, questions: Questions) -> np.ndarray:
    if space == "scores":
        return questions.normal_score(values)
    return np.arcsinh(values / _unit(questions)) if space == "logs" else values


class Known:
    """Rows that are being filled in, with the features of the columns that they have so far."""

    def __init__(self, rows: np.ndarray, questions: Sequence[Questions]) -> None:
        self.rows, self.questions = rows, questions
        self.features: dict[int, list[tuple[np.ndarray, bool]]] = {}
        self._spaces: dict[tuple[str, int], np.ndarray] = {}
        self._inputs: dict[int, np.ndarray] = {}
        self._clock = clock_axes([own.axis for own in questions])

    def in_space(self, space: str, column: int) -> np.ndarray:
        if (space, column) not in self._spaces:
            self._spaces[space, column] = in_space(space, self.rows[:, column], self.questions[column])
        return self._spaces[space, column]

    def inputs(self, column: int) -> np.ndarray:
        """A column as a network reads it, (rows, inputs): a flag for each common level, or else its normal score."""
        if column not in self._inputs:
            own, values = self.questions[column], self.rows[:, column]
            if own.axis.nominal:
                found = own.cell(values)[:, None] == np.argsort(-np.diff(own.below), kind="stable")[:MOST_FLAGS]
            else:
                found = np.column_stack([self.in_space("scores", column), *[own.axis.is_missing(values)] * own.first])
            self._inputs[column] = found.astype(np.float32)
        return self._inputs[column]

    def _of(
        self, column: int, guesses: Sequence[np.ndarray], sources: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, bool]]:
        own, values = self.questions[column], self.rows[:, column]
        if own.axis.nominal and len(own) > 2:
            places = np.argsort(-np.diff(own.below), kind="stable").argsort().clip(max=MOST_LEVELS)
            yield places[own.cell(values)], True
        if not own.axis.nominal or not 2 < len(own) <= MOST_LEVELS:
            yield values - own.axis.low, False
        if sources:  # Whether it is a round number.
            yield np.diff(own.below)[cells := own.cell(values)] / np.exp(own.log_width(cells)), False
        if own.axis.unit == "day":
            yield from ((CALENDAR[part](values), part == "weekday") for part in ("weekday", "day", "month"))
        if column in self._clock and (earlier := [j for j in self._clock if j in self.features]):
            since = {j: self.rows[:, j] - self.questions[j].axis.low for j in [*earlier, column]}
            yield np.sum([self._clock[j] * own for j, own in since.items()], axis=0), False
        # How far a column fell from its guesses often says how far the next will.
        for guess in guesses[:2]:
            yield _relative(values, guess), False
        for source in sources:
            yield (values == self.rows[:, source]) & (values != 0), False

    def add(self, column: int, guesses: Sequence[np.ndarray] = (), sources: Sequence[int] = ()) -> None:
        """Take a column of `rows` as known. Each of its features comes with whether it is a category."""
        self.features[column] = [(own.astype(np.float32), flag) for own, flag in self._of(column, guesses, sources)]


def _relative(values: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return (values - guess) / (np.abs(values) + np.abs(guess) + 1e-300)


class Asked:
    """The features of one column's questions."""

    def __init__(self, known: Known, questions: Questions, context: Sequence[int], guesses: Sequence[Guess]) -> None:
        self.questions, self._known, self._columns = questions, known, context
        self.guesses = [guess(known, questions) for guess in guesses]
        self._ranks = [questions.rank(guess) for guess in self.guesses]
        given = [feature for column in context for feature in known.features[column]]
        self._context = np.column_stack([values for values, _ in given]) if given else np.zeros((len(known.rows), 0))
        self.categories = [place for place, (_, flag) in enumerate(given) if flag]
        if questions.axis.nominal and len(questions) <= MOST_LEVELS:
            self.categories.append(len(given))

    def for_network(self) -> tuple[np.ndarray, np.ndarray]:
        """Every row's inputs, and its guesses' normal scores."""
        scores = np.empty((len(self._context), len(self.guesses)), np.float32)
        for place, guess in enumerate(self.guesses):
            scores[:, place] = self.questions.normal_score(
                guess.clip(self.questions.axis.low, self.questions.axis.high)
            )
        return np.hstack([*map(self._known.inputs, self._columns), scores]), scores

    def __call__(
        self, rows: np.ndarray, low: np.ndarray, middle: np.ndarray, high: np.ndarray, last: np.ndarray
    ) -> np.ndarray:
        """For some rows and their nodes. `last` is how far the trees moved the odds of the question before."""
        own = self.questions
        threshold, mass = own.edges[middle], own.below[high] - own.below[low]
        extra = [middle, last]
        if own.axis.unit == "day":
            extra += [CALENDAR["weekday"](np.ceil(own.edges[side])) for side in (low, middle, high)]
        for guess, rank in zip(self.guesses, self._ranks, strict=True):
            extra += [
                threshold - guess[rows],
                _relative(threshold, guess[rows]),
                (rank[rows] - own.below[middle]) / mass,
            ]
        features = np.empty((len(rows), self._context.shape[1] + len(extra)), np.float32)
        features[:, : -len(extra)] = self._context[rows]
        for place, values in enumerate(extra, start=-len(extra)):
            features[:, place] = values.clip(-1e30, 1e30)
        return features


def _candidates(known: Known, column: int, numeric: Sequence[int], rows: np.ndarray) -> Iterator[Guess]:
    own = known.questions[column]
    for space in ("scores", "values", "logs"):
        design = np.column_stack([known.in_space(space, j)[rows] for j in numeric])
        centre, spread = design.mean(axis=0), design.std(axis=0) + 1e-300
        target = in_space(space, known.rows[rows, column], own)
        weights = np.linalg.lstsq((design - centre) / spread, target - target.mean(), rcond=1e-6)[0] / spread
        yield Guess(space, numeric, weights.tolist(), float(target.mean() - centre @ weights))
    # A column with a few values, added to another, would only shift it by a hair.
    numeric = [j for j in numeric if len(known.questions[j]) >= FEWEST_CELLS]
    yield from (Guess("values", [j], [1]) for j in numeric)
    for pair in combinations(numeric[:SEARCHED_COLUMNS], 2):
        yield from (Guess("values", pair, weights) for weights in ([1, 1], [1, -1], [-1, 1]))


def find_guesses(known: Known, column: int, context: Sequence[int]) -> list[Guess]:
    """The few guesses of which one most often lands close, as measured by the mean log distance in ranks."""
    own = known.questions[column]
    numeric = [j for j in context if not known.questions[j].axis.nominal or len(known.questions[j]) == 2]
    cells = own.cell(known.rows[:, column])
    rows = np.flatnonzero((cells >= own.first) & (np.diff(own.below)[cells] < 0.2))[:SEARCHED_ROWS]
    if own.axis.nominal or not numeric or len(own) < FEWEST_CELLS or len(rows) < 10 + 3 * len(numeric):
        return []
    some = Known(known.rows[rows], known.questions)
    truth, candidates = own.rank(some.rows[:, column]), list(_candidates(some, column, numeric, np.arange(len(rows))))
    misses = np.log(np.abs([own.rank(guess(some, own)) - truth for guess in candidates]) + 1e-3)
    # Any two unrelated guesses beat one, so a guess must gain more than it does when it is dealt to other rows.
    dealt = np.log(np.abs([own.rank(guess(some, own))[::-1] - truth for guess in candidates]) + 1e-3)
    best, chosen = np.log(np.abs(truth - np.median(truth)) + 1e-3), list[Guess]()
    least = max(LEAST_GAIN, 2.5 / len(rows) ** 0.5)  # The best of many gains this much by luck.
    while len(chosen) < MOST_GUESSES:
        gains = np.minimum(best, dealt).mean(axis=1) - np.minimum(best, misses).mean(axis=1)
        place = int(np.argmax(np.where(gains > least, -np.minimum(best, misses).mean(axis=1), -np.inf)))
        if gains[place] <= least:
            break
        chosen.append(candidates[place])
        best = np.minimum(best, misses[place])
    return chosen


def dependence(ranks: Sequence[np.ndarray], bins: int = 8) -> np.ndarray:
    """The mutual information between each two columns, given as ranks, less what chance alone would give."""
    codes = (np.column_stack(ranks) * bins).astype(int).clip(0, bins - 1)
    n, columns = codes.shape
    hot = (codes[..., None] == np.arange(bins)).reshape(n, -1).astype(np.float32)
    shares, found = hot.mean(axis=0), np.zeros((columns, columns))
    freedom = (shares.reshape(columns, bins) > 0).sum(axis=1) - 1
    for j in range(columns):
        own = slice(j * bins, (j + 1) * bins)
        joint = hot[:, own].T @ hot / n
        terms = joint * np.log((joint + 1e-12) / (np.outer(shares[own], shares) + 1e-12))
        found[j] = terms.reshape(bins, columns, bins).sum(axis=(0, 2)) - freedom[j] * freedom / (2 * n)
    return found
