"""p(x) = Πⱼ p(xⱼ | x₁, ..., xⱼ₋₁), where each factor is a product over the yes/no questions that lead to xⱼ.

A question's log-odds are the column's own, moved towards those of a density network if it has one, plus a forest's
output. There is one forest for each depth. Where a column often equals an earlier one, as a payment equals its bill,
the first questions are whether it does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gensweep.data.axes import Axis
from gensweep.data.rules import Rule
from gensweep.models.trees.density import Conditional, DensityNetwork
from gensweep.models.trees.features import Asked, Guess, Known
from gensweep.models.trees.forest import Forest
from gensweep.models.trees.questions import Questions

TILT_RIDGE = 2.0


@dataclass(frozen=True, eq=False)
class Copy:
    """The question whether a column equals the column `source`."""

    source: int
    odds: float
    forest: Forest


@dataclass(frozen=True, eq=False)
class Link:
    """One column, given those before it.

    Attributes:
        context: The earlier columns that its trees see.
        copies: The earlier columns that it may equal.
        trust: For each depth, how far the odds move towards the `network`'s, from 0 to about 1.
        rule: If one decides the column, there is nothing to learn.
    """

    column: int
    context: Sequence[int] = ()
    guesses: Sequence[Guess] = ()
    copies: Sequence[Copy] = ()
    forests: Sequence[Forest] = ()
    rule: Rule | None = None
    network: DensityNetwork | None = None
    trust: Sequence[float] = ()

    def note(self, known: Known, guesses: Sequence[np.ndarray] = ()) -> None:
        """Take its column as known."""
        known.add(self.column, guesses, [copy.source for copy in self.copies])


def can_be_copied(values: np.ndarray, source: Axis, target: Axis) -> np.ndarray:
    """Zeros are equal for other reasons, and have a cell of their own."""
    return (values != 0) & ~source.is_missing(values) & (target.snap(values) == values) & ~target.is_missing(values)


class Descent:
    """Rows on their way down one column's questions.

    Attributes:
        low, high: Each row's node.
        open: The rows that have questions left.
        copied: For each row, the column that it was found to equal, or -1.
        log_prob: Of each row's answers so far.
        lead: For each open row, the network's log-odds less the column's own.
    """

    def __init__(self, link: Link, known: Known) -> None:
        self.link, self.known, self.questions, n = link, known, known.questions[link.column], len(known.rows)
        self.asked = Asked(known, self.questions, link.context, link.guesses)
        self.low, self.high, self.copied = np.zeros(n, int), np.full(n, len(self.questions)), np.full(n, -1)
        self.open = np.flatnonzero(self.high > 1)
        self.log_prob, self._last = np.zeros(n), np.zeros(n)
        self.consult(link.network)

    def consult(self, network: DensityNetwork | None, folds: np.ndarray | None = None) -> None:
        """Before the first question that is not about a copy. Training rows come with their `folds`."""
        self._conditional = network and Conditional(network(*self.asked.for_network(), folds), self.questions)

    def ask_copy(self, source: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that could equal that column, and their features."""
        values, own = self.known.rows[:, source], self.questions
        rows = self.open[can_be_copied(values[self.open], self.known.questions[source].axis, own.axis)]
        return rows, self.asked(rows, self.low[rows], own.cell(values[rows]), self.high[rows], self._last[rows])

    def answer_copy(self, source: int, rows: np.ndarray, yes: np.ndarray, odds: np.ndarray) -> None:
        """Those that equal it are done."""
        self.copied[rows[yes]] = source
        self.log_prob[rows] -= np.logaddexp(0, np.where(yes, -odds, odds))
        self._last[rows] = odds
        self.open = self.open[self.copied[self.open] < 0]

    def ask(self) -> tuple[np.ndarray, np.ndarray]:
        """The open rows' features, and the log-odds that the column alone gives for a yes."""
        low, high, below = self.low[self.open], self.high[self.open], self.questions.below
        self.middle = self.questions.middle(low, high)
        self._prior = np.log((below[high] - below[self.middle]) / (below[self.middle] - below[low]))
        self.lead = np.zeros(len(low))
        if self._conditional:  # No feature: trees would learn its last digits, which differ outside of training.
            self.lead = self._conditional.ask(self.open, low, self.middle, high) - self._prior
        return self.asked(self.open, low, self.middle, high, self._last[self.open]), self._prior

    def odds(self, forest: Forest, trust: float, features: np.ndarray) -> np.ndarray:
        """Before the tilt, which the next forest must not see: it was grown without one."""
        self._last[self.open] = forest(features)
        return self._prior + trust * self.lead + self._last[self.open]

    def answer(self, yes: np.ndarray, odds: np.ndarray) -> None:
        """Move the open rows down."""
        rows = self.open
        if self._conditional:
            self._conditional.answer(rows, yes)
        self.low[rows[yes]], self.high[rows[~yes]] = self.middle[yes], self.middle[~yes]
        self.log_prob[rows] -= np.logaddexp(0, np.where(yes, -odds, odds))
        self.open = rows[self.high[rows] - self.low[rows] > 1]

    def _calibrate(self, odds: np.ndarray) -> None:
        """Newton steps on each node's tilt, until these rows say yes as often as the training rows did."""
        tilts, wanted, asked = self.questions.tilts, _chance(self._prior), np.unique(self.middle)
        for _ in range(4):
            chance = _chance(odds + tilts[self.middle])
            slope, curve = (
                np.bincount(self.middle, own, len(tilts)) for own in (wanted - chance, chance * (1 - chance))
            )
            tilts[asked] += ((slope - TILT_RIDGE * tilts) / (curve + TILT_RIDGE))[asked].clip(-1, 1)

    def run(self, rng: np.random.Generator | None, calibrate: bool = False) -> None:
        """Draw the answers with `rng`. Without, they are those of the values that the rows have."""
        values = self.known.rows[:, self.link.column]
        cells = None if rng else self.questions.cell(values)
        for copy in self.link.copies:
            rows, features = self.ask_copy(copy.source)
            odds = copy.odds + copy.forest(features)
            yes = rng.logistic(size=len(odds)) < odds if rng else values[rows] == self.known.rows[rows, copy.source]
            self.answer_copy(copy.source, rows, yes, odds)
        for forest, trust in zip(self.link.forests, self.link.trust, strict=True):
            odds = self.odds(forest, trust, self.ask()[0])
            if calibrate:
                self._calibrate(odds)
            odds += self.questions.tilts[self.middle]
            self.answer(rng.logistic(size=len(odds)) < odds if rng else cells[self.open] >= self.middle, odds)  # type: ignore[index]


def _chance(odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(odds / 2)) / 2


@dataclass(frozen=True, eq=False)
class Chain:
    """The columns in one order."""

    questions: Sequence[Questions]
    links: Sequence[Link]

    def _fill(self, link: Link, known: Known, rng: np.random.Generator, calibrate: bool) -> None:
        (descent := Descent(link, known)).run(rng, calibrate)
        copies = known.rows[np.arange(len(known.rows)), descent.copied]
        drawn = descent.questions.draw(descent.low, descent.high, rng)
        known.rows[:, link.column] = np.where(descent.copied < 0, drawn, copies)
        link.note(known, descent.asked.guesses)

    def _log_density(self, link: Link, known: Known) -> np.ndarray:
        (descent := Descent(link, known)).run(None)
        own, cells = descent.questions, descent.questions.cell(known.rows[:, link.column])
        rest = np.log(np.diff(own.below)[cells] / (own.below[descent.high] - own.below[descent.low]))
        link.note(known, descent.asked.guesses)
        return descent.log_prob + np.where(descent.copied < 0, rest - own.log_width(cells), -np.log(own.axis.step or 1))

    def draw(
        self, n: int, rng: np.random.Generator, given: Mapping[int, float], calibrate: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows with the `given` values, and the log of each one's weight: the density of those values in it.

        Errors add up along a chain, and its later columns drift towards their middles. With `calibrate`, each
        question's tilt is set on the way, so that from then on every column has the training rows' distribution.
        """
        known, weights = Known(np.zeros((n, len(self.questions)), order="F"), self.questions), np.zeros(n)
        for link in self.links:
            if link.rule:
                link.rule.repair(known.rows, rng)
                known.add(link.column)
                if link.column in given:
                    weights[~np.isclose(known.rows[:, link.column], given[link.column], rtol=1e-9)] = -np.inf
            elif link.column in given:
                known.rows[:, link.column] = given[link.column]
                weights += self._log_density(link, known)
            else:
                self._fill(link, known, rng, calibrate)
        return known.rows, weights

    def log_prob(self, rows: np.ndarray) -> np.ndarray:
        """A value stands for its cell. Beyond the bounds, the density falls off with the square of the distance."""
        held = np.column_stack([own.axis.snap(values) for own, values in zip(self.questions, rows.T, strict=True)])
        known, total, rows = Known(held, self.questions), np.zeros(len(rows)), rows.copy()
        for own, values, inside in zip(self.questions, rows.T, held.T, strict=True):
            if own.axis.step:
                values[:] = (inside + np.rint((values - inside) / own.axis.step) * own.axis.step).round(
                    own.axis.decimals
                )
            total -= own.beyond(values - inside)
        for link in self.links:
            if link.rule:
                known.add(link.column)
                total += np.where(link.rule.broken(rows), -np.inf, -np.log(self.questions[link.column].axis.step or 1))
            else:
                total += self._log_density(link, known)
        return total
