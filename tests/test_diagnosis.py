"""Faults are planted in an exact sampler, and the diagnosis has to name them."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

from gensweep.data import synthetic
from gensweep.metrics.diagnosis import Landscape, diagnose, diagnose_images, out_of_reach

N = 2000
MIXTURES = {
    "1D": (np.array([[-30.0], [0], [12]]), np.array([1, 2, 0.5])),
    "grid": (2.0 * np.indices((5, 5)).reshape(2, -1).T, np.full(25, 0.05)),
    "8D": (np.random.default_rng(8).uniform(995, 1005, (5, 8)), np.linspace(0.1, 0.4, 5)),
}


def draw(rng, name, weights=None, width=1, shift=0, kept=1, df=None, bridged=0):
    centres, stds = MIXTURES[name]
    weights = np.ones(len(centres)) if weights is None else weights(np.arange(len(centres)))
    mode, dim = rng.choice(len(centres), N, p=weights / weights.sum()), centres.shape[1]
    direction = rng.normal(size=(N, dim))
    noise = direction / np.linalg.norm(direction, axis=1, keepdims=True) * stats.chi(dim).ppf(kept * rng.random((N, 1)))
    if df:
        noise /= np.sqrt(rng.chisquare(df, (N, 1)) / df)
    way = rng.random((N, 1)) * (rng.random((N, 1)) < bridged) * (rng.permutation(centres[mode]) - centres[mode])
    return centres[mode] + stds[mode, None] * (width * noise + shift) + way


@cache
def landscape(name):
    return Landscape(draw(np.random.default_rng(1), name))


@pytest.mark.parametrize("name", MIXTURES)
@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ({"weights": lambda k: k > 0}, "Modes are missing: 1 of"),
        ({"bridged": 0.2}, "Samples fall between the modes"),
        ({"weights": lambda k: 1 + 2 * (k % 2)}, "The modes have the wrong weights"),
        ({"width": 0.6}, "The modes are too narrow"),
        ({"width": 1.6}, "The modes are too wide"),
        ({"kept": 0.9}, "The tails are cut short"),
        ({"df": 3}, "The tails are too heavy"),
        ({"shift": 1}, "The samples are displaced"),
    ],
)
def test_a_planted_fault_is_named(rng, name, fault, named):
    assert landscape(name).diagnose(draw(rng, name, **fault)).startswith(named)


@pytest.mark.parametrize("name", MIXTURES)
def test_the_modes_are_counted_and_lumps_within_them_are_named(rng, name):
    assert len(landscape(name).sizes) == len(MIXTURES[name][0])
    lumps = draw(rng, name)[:500].repeat(4, axis=0)
    assert "lumps" in landscape(name).diagnose(rng.permutation(rng.normal(lumps, 1e-4)))


@pytest.mark.parametrize("rows", [8, 100, N])
@pytest.mark.parametrize(
    "law",
    [
        *(lambda rng, name=name: draw(rng, name) for name in MIXTURES),
        lambda rng: synthetic.circles(rng, N, 0.1),
        lambda rng: synthetic.t_mixture(rng, N),
        lambda rng: synthetic.lift(synthetic.moons(rng, N, 0.1)),
        lambda rng: rng.random((N, 1)),
        lambda rng: np.column_stack([rng.poisson(2, (N, 2)), np.ones(N)]),
    ],
)
def test_a_perfect_sampler_gets_no_diagnosis(rng, law, rows):
    data = Landscape(law(rng)[:rows])
    assert [data.diagnose(law(rng), [3, 0.5, 0.02, 0.01]) for _ in range(3)] == [None] * 3


def test_a_fog_over_a_grid_and_one_gaussian_on_moons_fall_between_the_modes(rng):
    assert "between the modes" in landscape("grid").diagnose(rng.uniform(0, 8, (N, 2)))
    moons = synthetic.moons(rng, N, 0.1)
    assert "between the modes" in diagnose(moons, rng.multivariate_normal(moons.mean(axis=0), np.cov(moons.T), N))


@pytest.mark.parametrize("value", [0.0, 1e20, 1e300])
def test_collapsed_and_exploded_samples_are_diagnosed_too(value):
    assert landscape("grid").diagnose(np.full((N, 2), value)).startswith("Modes are missing: 24 of 25")


def test_the_curve_tells_of_training_in_words_that_suit_any_family(rng):
    data = landscape("grid")
    assert data.diagnose(rng.uniform(0, 8, (N, 2)), [6, 6.1, 5.9, 6, 6]).startswith("The model is not learning")
    falling = data.diagnose(draw(rng, "grid", width=2), [9, 7, 5, 3, 1])
    assert falling.startswith("The modes are too wide")
    assert falling.endswith("add steps.")


def test_data_beyond_a_tanh_are_out_of_reach(rng):
    normal = rng.normal(size=(N, 1))
    assert "outside the generator's range" in out_of_reach(normal - 200, (-1, 1))
    assert out_of_reach(np.tanh(normal), (-1, 1)) is None


def test_images_are_diagnosed_by_their_variety_their_distance_and_their_classes(rng):
    templates = rng.uniform(-1, 1, (10, 64))

    def images(classes=10, noise=0.2):
        return rng.normal(templates[rng.integers(classes, size=500)], noise)

    def classes_of(rows):
        return np.linalg.norm(rows[:, None] - templates, axis=2).argmin(axis=1)

    data = images()
    assert diagnose_images(data, images(), classes_of) is None
    assert diagnose_images(data, images(1), classes_of).startswith("The samples have collapsed")
    assert diagnose_images(data, images(noise=1), classes_of).startswith("Samples stray from the data")
    assert diagnose_images(data, images(8), classes_of).endswith("shows 8, 9.")
    assert diagnose_images(data, images(8)) is None
