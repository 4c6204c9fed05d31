"""The mixtures of known modes, and their scores."""

import math

import numpy as np
import pytest
from scipy import stats

from gensweep.data import synthetic
from gensweep.errors import InputError
from gensweep.metrics.modes import mode_scores

GRID = synthetic.grid(side=5, spacing=2, start=-4, std=0.05)


def test_the_grid_and_the_ring_are_those_of_the_literature():
    assert {tuple(centre) for centre in GRID.centres} == {(x, y) for x in range(-4, 5, 2) for y in range(-4, 5, 2)}
    assert stats.kstest((GRID.train - 2 * np.rint(GRID.train / 2)).ravel(), stats.norm(0, 0.05).cdf).pvalue > 0.01
    points = synthetic.ring(modes=8, radius=1, std=0.01).train @ [1, 1j]
    assert np.abs(points**8 - 1).max() < 0.5
    assert np.abs(points).std() == pytest.approx(0.01, rel=0.03)


@pytest.mark.parametrize("dim", [1, 2, 8])
def test_an_exact_sampler_scores_98_9_percent_in_any_dimension(dim):
    data = synthetic.mixture(np.outer([0, 20, 50], np.ones(dim)), std=[0.1, 2, 1], weights=[1, 5, 14])
    assert np.mean(data.train[:, 0] > 35) == pytest.approx(0.7, abs=0.02)
    scores = mode_scores(data, lambda n: data.train[:n])
    assert scores == pytest.approx({"modes": 3, "high_quality": 0.989, "mode_kl": 0}, abs=0.004)


def test_lost_modes_and_a_fog_score_their_closed_forms(rng):
    some = mode_scores(GRID, lambda n: np.resize(GRID.centres[:20], (n, 2)))
    assert some == pytest.approx({"modes": 20, "high_quality": 1, "mode_kl": math.log(25 / 20)})
    fog = mode_scores(GRID, lambda n: rng.uniform(-5, 5, (n, 2)))
    assert (fog["modes"], fog["high_quality"]) == (0, pytest.approx(25 * math.pi * 0.15**2 / 100, abs=0.004))
    assert mode_scores(GRID, lambda n: np.ones((n, 2))) == {"modes": 0, "high_quality": 0, "mode_kl": math.inf}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"centres": [0, 1], "std": 1}, "not a list of points"),
        ({"centres": [[0, 1], [2]], "std": 1}, "lists of equal length"),
        ({"centres": [[0], [1]], "std": [1, 2, 3]}, "one for each of the 2 modes"),
        ({"centres": [[0], [1]], "std": 1, "weights": [1, 0]}, "dataset.weights"),
    ],
)
def test_a_bad_mixture_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        synthetic.mixture(**settings)


def test_the_datasets_of_known_modes_bring_their_scores_to_a_sweep(train, tmp_path):
    rows = train(tmp_path, "-m", "model=gmm", "model.components=8", "dataset=ring8,blobs", "workers=1")
    assert {row["dataset"]: row["modes"] and float(row["modes"]) for row in rows} == {"ring8": 8, "blobs": ""}
