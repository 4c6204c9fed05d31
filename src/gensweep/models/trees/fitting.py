"""Growing a chain's forests with LightGBM."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
lazy import lightgbm

from gensweep.data.axes import Axis
from gensweep.data.rules import Rule
from gensweep.data.table import repeat_groups
from gensweep.models.trees.chain import Chain, Copy, Descent, Link, can_be_copied
from gensweep.models.trees.density import FOLDS, DensityNetwork
from gensweep.models.trees.features import FEWEST_CELLS, Known, clock_axes, dependence, find_guesses
from gensweep.models.trees.forest import EMPTY, Forest
from gensweep.models.trees.questions import Questions

MOST_CONTEXT = 32
OUTCOME_LEVELS = 10
MARGINAL_ROWS = 250_000
MOST_SOURCES, FEWEST_COPIED = 3, 64
CALIBRATION_ROWS = (10_000, 60_000)
STOPPING_SHARE, MOST_STOPPING_ROWS = 0.15, 10_000
FEWEST_FOR_NETWORK = 20
"""Rows in each fold."""
LEAST_GAIN = 1.5
"""In nats over all the stopping rows. A forest that gains less has found only noise."""


@dataclass(frozen=True)
class Boosting:
    """
    Attributes:
        rows: The most that the trees learn from.
        rate: The learning rate.
        leaves: In each tree.
        rounds: The most trees for one depth of one column. Boosting stops sooner when held-out rows gain no more.
        regrow: Once their number is known, grow the trees again with the held-out rows too.
        network_steps: The most for each number's density network; 0 for none.
    """

    rows: int
    rate: float
    leaves: int
    rounds: int
    regrow: bool
    network_steps: int


def column_order(rows: np.ndarray, axes: Sequence[Axis], rules: Sequence[Rule]) -> list[int]:
    """The calendar first, and then by the number of distinct values.

    Values that repeat, such as a day's reading on each of its rows, mark groups, and the later columns can then follow
    those. A column that a rule decides comes as soon as the rule can be applied. A table's last column is usually
    its outcome: if it has few values it comes last, so that what predicts it is learned directly.
    """
    decided = {rule.decides: rule for rule in rules if rule.decides is not None}
    dates = [j for j, axis in enumerate(axes) if axis.unit == "day"]
    by_count = sorted(range(len(axes)), key=lambda j: len(np.unique(rows[:, j])))
    # Of columns that share their values, the coarser are the finer ones' values mixed with round numbers.
    shared = [k for k, j in enumerate(by_count) if _sources(rows[:5000], axes, j, by_count[:k] + by_count[k + 1 :])[0]]
    by_count = [by_count[dict(zip(shared, shared[::-1], strict=True)).get(k, k)] for k in range(len(axes))]
    clock = clock_axes(axes)
    order = [j for j in dict.fromkeys([*clock, *dates[:1], *by_count]) if j not in decided]
    if len(axes) - 1 in order and len(np.unique(rows[:, -1])) <= OUTCOME_LEVELS:
        order.append(order.pop(order.index(len(axes) - 1)))
    for column, rule in decided.items():  # Rules are in an order in which each finds its inputs ready.
        order.insert(1 + max(order.index(j) for j in rule.reads), column)
    return order


def _sources(
    rows: np.ndarray, axes: Sequence[Axis], column: int, earlier: Sequence[int]
) -> tuple[list[int], np.ndarray]:
    """The earlier columns that this one equals far more often than by chance, and the rows that equal none."""
    own, axis, sources = rows[:, column], axes[column], list[int]()
    left = np.ones(len(rows), bool)
    if axis.nominal or len(np.unique(own[:5000])) < FEWEST_COPIED:
        return sources, left

    def equal(source: int, n: int, shift: int = 0) -> np.ndarray:
        values = np.roll(rows[:n, source], shift)
        return left[:n] & (own[:n] == values) & can_be_copied(values, axes[source], axis)

    often = (rows[:500] == own[:500, None]).mean(axis=0) > 0.004
    earlier = [j for j in earlier if often[j] and axes[j].unit == axis.unit]
    while len(sources) < MOST_SOURCES and earlier:
        gains = {j: equal(j, 5000).mean() - 3 * equal(j, 5000, 1).mean() for j in earlier}
        if (
            gains[best := max(gains, key=gains.__getitem__)] < max(0.01, 10 / len(rows))
            or (left & ~equal(best, len(rows))).sum() < 20
        ):
            break
        sources.append(best)
        left &= ~equal(best, len(rows))
    return sources, left


def _boost(
    features: np.ndarray,
    yes: np.ndarray,
    prior: np.ndarray,
    stopping: np.ndarray,
    categories: list[int],
    boosting: Boosting,
    seed: int,
) -> Forest:
    learning = ~stopping
    if stopping.sum() < 5 or learning.sum() < 20 or yes[learning].min() == yes[learning].max():
        return EMPTY
    settings = {
        "objective": "binary",
        "learning_rate": boosting.rate,
        "num_leaves": int(np.clip(len(yes) // 100, 4, boosting.leaves)),
        "max_depth": 9,
        "min_data_in_leaf": 10,
        "lambda_l2": 2.0,
        "feature_fraction": 0.5 if features.shape[1] > 12 else 0.8,
        "max_bin": int(np.clip(len(yes) // 20, 31, 255)),
        "cat_smooth": 5,
        "min_data_per_group": 10,
        "max_cat_to_onehot": 8,
        "use_missing": False,
        "force_col_wise": True,
        "deterministic": True,
        "num_threads": 1,
        "seed": seed,
        "verbose": -1,
    }
    train = lightgbm.Dataset(
        features[learning], yes[learning], init_score=prior[learning], categorical_feature=categories, params=settings
    )
    booster = lightgbm.Booster(settings, train)
    booster.add_valid(
        train.create_valid(features[stopping], yes[stopping], init_score=prior[stopping], params=settings), "stopping"
    )
    losses = [np.logaddexp(0, np.where(yes, -prior, prior)[stopping]).mean()]
    best, patience = 0, round(1 / boosting.rate) + 2
    while len(losses) <= min(boosting.rounds, best + patience + best // 10) and not booster.update():
        losses.append(booster.eval_valid()[0][2])
        # Gains too small to matter, as on a question that is already settled, end it too.
        best = len(losses) - 1 if losses[-1] < losses[best] - max(2e-5, 0.03 / stopping.sum()) else best
    if (losses[0] - losses[best]) * stopping.sum() < LEAST_GAIN:
        return EMPTY
    if boosting.regrow:
        everything = lightgbm.Dataset(features, yes, init_score=prior, categorical_feature=categories)
        booster = lightgbm.train(settings, everything, best := round(best * len(yes) / learning.sum()))
    return Forest.of_lightgbm(booster.model_to_string(num_iteration=best))


def _trust(lead: np.ndarray, yes: np.ndarray, prior: np.ndarray) -> float:
    """The factor on the network's `lead` that suits these rows best, or 0 if it gains them too little."""
    factors, signs = np.linspace(0, 1.1, 12), np.where(yes, -1, 1)
    losses = np.logaddexp(0, signs * (prior + factors[:, None] * lead)).sum(axis=1)
    return float(factors[losses.argmin()]) if losses[0] - losses.min() > 2 * LEAST_GAIN else 0.0


def _network(descent: Descent, folds: np.ndarray, steps: int, rng: np.random.Generator) -> DensityNetwork | None:
    """For a number with many values, from the rows in which it is neither missing nor a copy."""
    own, cells = descent.questions, descent.questions.cell(descent.known.rows[:, descent.link.column])
    rows = descent.open[cells[descent.open] >= own.first]
    enough = np.bincount(folds[rows], minlength=FOLDS).min() >= FEWEST_FOR_NETWORK
    if own.axis.nominal or len(own) < FEWEST_CELLS or not (steps and descent.link.context and enough):
        return None
    inputs, guesses = descent.asked.for_network()
    return DensityNetwork.fit(inputs[rows], guesses[rows], cells[rows], own, folds[rows], steps, rng)


def _grown(link: Link, known: Known, groups: np.ndarray, boosting: Boosting, seed: int) -> Link:
    """With its network, and a forest for each depth until two in a row gain nothing from either."""
    own, rng = known.questions[link.column], np.random.default_rng([seed, link.column])
    stopping = rng.random(groups.max() + 1)[groups] < min(STOPPING_SHARE, MOST_STOPPING_ROWS / len(groups))
    descent, values = Descent(link, known), known.rows[:, link.column]

    def boosted(rows: np.ndarray, features: np.ndarray, yes: np.ndarray, odds: np.ndarray) -> Forest:
        return _boost(features, yes, odds, stopping[rows], descent.asked.categories, boosting, int(rng.integers(2**31)))

    copies = []
    for source in (copy.source for copy in link.copies):
        rows, features = descent.ask_copy(source)
        yes = values[rows] == known.rows[rows, source]
        prior = float(np.log((yes.sum() + 0.5) / ((~yes).sum() + 0.5)))
        copies.append(Copy(source, prior, boosted(rows, features, yes, np.full(len(rows), prior))))
        descent.answer_copy(source, rows, yes, prior + copies[-1].forest(features))
    folds = rng.integers(FOLDS, size=groups.max() + 1)[groups]
    descent.consult(network := _network(descent, folds, boosting.network_steps, rng), folds)
    cells, forests, trust, idle = own.cell(values), list[Forest](), list[float](), -own.first
    while link.context and len(descent.open) and idle < 2:
        features, odds = descent.ask()
        yes = cells[descent.open] >= descent.middle
        trust.append(_trust(descent.lead, yes, odds))
        forests.append(boosted(descent.open, features, yes, odds + trust[-1] * descent.lead))
        descent.answer(yes, descent.odds(forests[-1], trust[-1], features))
        idle = 0 if len(forests[-1].nodes) or trust[-1] else idle + 1
    depth = len(forests) - max(0, idle)
    return replace(link, copies=copies, forests=forests[:depth], trust=trust[:depth], network=network)


def fit_chain(
    rows: np.ndarray, axes: Sequence[Axis], rules: Sequence[Rule], boosting: Boosting, seed: int, threads: int = 1
) -> Chain:
    """From rows in random order. The result does not depend on `threads`."""
    every, rows = rows[:MARGINAL_ROWS], rows[: boosting.rows]
    order, decided = column_order(rows, axes, rules), {rule.decides: rule for rule in rules}
    sources = {j: _sources(every, axes, j, [] if j in decided else order[:place]) for place, j in enumerate(order)}
    questions = [Questions.of(every[sources[j][1], j], axis) for j, axis in enumerate(axes)]
    known, some = Known(rows, questions), rows[: max(200, min(5000, 500_000 // len(axes)))]
    strength = dependence([own.below[own.cell(values)] + 1e-9 for own, values in zip(questions, some.T, strict=True)])
    links = []
    for column in order:
        context = [] if column in decided else sorted(known.features, key=lambda j: -strength[column, j])[:MOST_CONTEXT]
        copies = [Copy(source, 0, EMPTY) for source in sources[column][0]]
        links.append(
            link := Link(column, context, find_guesses(known, column, context), copies, rule=decided.get(column))
        )
        link.note(known, [guess(known, questions[column]) for guess in link.guesses])
    groups = repeat_groups([rows])  # Repeats are held out together, or not at all.
    with ThreadPoolExecutor(threads) as pool:  # The last columns take longest, so they start first.
        chain = Chain(
            questions, list(pool.map(lambda link: _grown(link, known, groups, boosting, seed), links[::-1]))[::-1]
        )
    chain.draw(int(np.clip(len(rows), *CALIBRATION_ROWS)), np.random.default_rng(seed), {}, calibrate=True)
    return chain
