import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from gensweep.errors import InputError
from gensweep.metrics import THESIS, Estimator, description_length, kl_divergence, kl_floor
from gensweep.metrics.kl import Reference
from gensweep.metrics.neighbours import balls, intrinsic_dimension, kth_distance


def kl(data, samples, estimator=None):
    return Reference(data, estimator or Estimator(rows=10_000)).divergence(samples, error=False).value


@pytest.mark.parametrize(
    ("error", "n", "dim", "parameters", "printed"),
    [  # Gürsu 2023, Tables 4.4-4.15
        (4.8075, 2000, 2, 1292, 16155),
        (0.3997, 2000, 2, 29328, 155524),
        (2.6296, 2000, 2, 115853, 640805),
        (7.0071, 10000, 2, 8048, 109659),
        (0.0237, 10000, 2, 435392, 2784664),
        (0.1543, 10000, 2, 57696, 329414),
        (12.8326, 2000, 4, 4903, 56348),
        (17.0768, 2000, 4, 116015, 668866),
        (16.0164, 2000, 4, 1310, 39204),
        (27.0983, 2000, 4, 1400, 45767),
        (3.4346, 2000, 4, 8720, 62065),
        (1.8407, 2000, 4, 60320, 337785),
        (138.7165, 60000, 784, 10524000, 418258452),
        (0.0008, 10000, 2, 156, -206117),
    ],
)
def test_description_length_gives_the_thesiss_printed_cells(error, n, dim, parameters, printed):
    low, high = (description_length(error + rounding, n, dim, parameters) for rounding in (-0.00005, 0.0001))
    assert low - 2 <= printed <= high + 2


@given(
    dim=st.sampled_from([1, 2, 9, 30]), k=st.integers(1, 6), offset=st.sampled_from([0, 1e6]), seed=st.integers(0, 99)
)
def test_neighbours_are_exact_in_any_dimension_and_at_any_offset(dim, k, offset, seed):
    queries, points = np.random.default_rng(seed).normal(offset, 1, (2, 60, dim))
    np.testing.assert_allclose(kth_distance(queries, points, k), np.sort(cdist(queries, points))[:, k - 1], rtol=1e-6)
    radius, beyond, inside = balls(queries, points, k)
    np.testing.assert_allclose([radius, beyond], np.sort(cdist(queries, points))[:, [k - 1, k]].T, rtol=1e-6)
    held = np.argsort(cdist(queries, points))[:, :k]
    assert sorted(np.bincount(inside.ravel(), minlength=60)) == sorted(np.bincount(held.ravel(), minlength=60))


def test_the_thesiss_setting_is_its_equation(rng):
    data, samples = rng.normal(size=(300, 3)), rng.normal(0.5, size=(400, 3))
    nu, rho = cdist(data, samples).min(axis=1), np.sort(cdist(data, data))[:, 1]
    assert kl(data, samples, THESIS) == pytest.approx(3 * np.log(nu / rho).mean() + math.log(400 / 299))


@pytest.mark.parametrize(
    ("dim", "shift", "sd"), [(1, 1, 1), (2, 1, 1), (2, 0, 1.5), (3, 0.5, 1.2), (2, 0, 0.85), (6, 0, 1)]
)
def test_kl_is_near_the_closed_form_for_gaussians(rng, dim, shift, sd):
    true = dim * (math.log(sd) + (1 / sd**2 - 1) / 2) + shift**2 / (2 * sd**2)
    samples = rng.normal(np.eye(dim)[0] * shift, sd, (10_000, dim))
    assert kl(rng.normal(size=(5000, dim)), samples) == pytest.approx(true, abs=0.03 + 0.1 * true)


def test_on_an_exact_model_the_default_halves_the_error_and_stays_below_its_floor(rng):
    draws = [rng.normal(size=(6000, 2)) for _ in range(60)]
    ours = [kl(rows[:2000], rows[2000:]) for rows in draws]
    error = np.sqrt(np.mean(np.square(ours)))
    assert error <= np.sqrt(np.mean([kl(rows[:2000], rows[2000:4000], THESIS) ** 2 for rows in draws])) / 2
    floor = kl_floor(rng.normal(size=(10_000, 2)), 2000, Estimator())
    assert np.mean(np.abs(ours) < floor) >= 0.85
    assert floor < 4 * error


@pytest.mark.parametrize(
    ("dim", "df", "shift", "width", "estimator", "draws"),
    [
        (1, 1e6, 1, 1, Estimator(), 1),
        (2, 1e6, 0, 1, Estimator(), 1),
        (2, 1, 0, 1, Estimator(), 1),
        (2, 1e6, 4, 1, Estimator(), 1),
        (2, 1e6, 0, 1, THESIS, 5),
        (10, 3, 0, 1, Estimator(), 1),
        (16, 1e6, 0, 1, Estimator(), 1),
        (16, 1e6, 0, 1.3, Estimator(), 1),
    ],
)
def test_the_standard_error_is_the_spread_over_fresh_draws(rng, monkeypatch, dim, df, shift, width, estimator, draws):
    monkeypatch.setattr("gensweep.metrics.kl.HALVINGS", 4)  # Their noise averages out over the repeats.
    estimates = [
        Reference(rng.standard_t(df, (150, dim)), estimator).divergence(
            *(shift + width * rng.standard_t(df, (draws, 150 * estimator.samples_per_row, dim)))
        )
        for _ in range(120)
    ]
    stated = np.sqrt(np.mean([estimate.standard_error**2 for estimate in estimates]))
    assert 0.75 < np.std([estimate.value for estimate in estimates]) / stated < 1.3


@pytest.mark.parametrize("estimator", [Estimator(), THESIS])
def test_the_curves_quick_estimate_is_of_the_same_value_even_where_that_is_far_from_the_truth(rng, estimator):
    pairs = []
    for narrow in rng.normal(0, 0.4, (20, estimator.samples_for(2000), 2)):  # The true KL is 3.4.
        reference = Reference(rng.normal(size=(2000, 2)), estimator)
        pairs.append(
            [reference.quick(narrow[: reference.quick_samples]), reference.divergence(narrow, error=False).value]
        )
    quick, full = np.mean(pairs, axis=0)
    assert quick == pytest.approx(full, rel=0.05)


def test_no_error_is_stated_for_few_rows_or_many_columns(rng):
    for shape in ((30, 2), (200, 64)):
        estimate = kl_divergence(rng.normal(size=shape), rng.normal(size=shape))
        assert math.isnan(estimate.standard_error)
        assert str(estimate) == f"{estimate.value:.3f}"
    data, samples = rng.normal(size=(2, 200, 2))
    estimate = kl_divergence(data, samples)
    assert str(estimate) == f"{kl(data, samples):.3f} ± {estimate.standard_error:.3f}"


@pytest.mark.parametrize("decided", [lambda x, y: x, lambda x, y: 3 * x - y, lambda x, y: np.exp(x / 2) + y**2 / 4])
def test_a_column_that_others_decide_adds_nothing_unless_the_samples_break_the_rule(rng, decided):
    data, samples = rng.normal(size=(5000, 2)), rng.normal([0.8, 0], size=(10_000, 2))
    wider = [np.column_stack([rows, decided(*rows.T)]) for rows in (data, samples)]
    assert kl(*wider) == pytest.approx(0.32, abs=0.05)
    wider[1][:, 2] = rng.permutation(wider[1][:, 2])
    assert kl(*wider) > 1


@given(dim=st.integers(1, 12), extra=st.integers(0, 4), seed=st.integers(0, 99))
def test_the_intrinsic_dimension_counts_free_columns_alone(dim, extra, seed):
    rng = np.random.default_rng(seed)
    free = rng.normal(size=(500, dim))
    rows = np.hstack([free, free @ rng.normal(size=(dim, extra))])
    assert intrinsic_dimension(rows / rows.std(axis=0)) == pytest.approx(dim)


def test_repeated_and_rounded_rows_score_near_the_unrounded_value(rng):
    data, samples = rng.normal(size=(3000, 2)), rng.normal([1, 0], size=(6000, 2))
    clean = kl(data, samples)
    assert kl(np.vstack([data, data[:1]]), samples) == pytest.approx(clean, abs=0.02)
    for decimals in (2, 1):
        assert kl(data.round(decimals), samples.round(decimals)) == pytest.approx(clean, abs=0.05)
        assert kl(data.round(decimals), samples) == pytest.approx(clean, abs=0.05)


def test_a_constant_column_does_not_count_as_a_dimension(rng):
    data, samples = (np.column_stack([rng.normal(mean, size=6000), np.full(6000, 0.3)]) for mean in (0, 1))
    assert kl(data, samples) == pytest.approx(0.5, abs=0.06)


@given(scale=st.floats(1e-6, 1e6), offset=st.floats(-1e3, 1e3))
def test_kl_does_not_depend_on_a_columns_units(scale, offset):
    rng = np.random.default_rng(0)
    data, samples = rng.normal(size=(500, 2)), rng.normal([2, 0], size=(500, 2))
    assert kl((data + offset) * [1, scale], (samples + offset) * [1, scale]) == pytest.approx(
        kl(data, samples), abs=1e-3
    )


@pytest.mark.parametrize("width", [0.5, 0.7, 0.9])
def test_a_narrow_model_in_16_dimensions_ranks_below_the_right_one(rng, width):
    data, samples = rng.normal(size=(2, 2000, 16))
    assert kl(data, width * samples) > abs(kl(data, samples)) + 0.05


@pytest.mark.parametrize("dim", [1, 2, 16])
@pytest.mark.parametrize("value", [0.0, 1e3, 1e20, 1e300, np.nan, np.inf])
def test_collapsed_far_and_broken_samples_rank_last(rng, dim, value):
    data = rng.normal(size=(1000, dim))
    assert kl(data, np.full((2000, dim), value)) > kl(data, rng.normal(1, size=(2000, dim))) * (dim < 16) + 2


def test_kl_names_what_is_wrong_with_its_input(rng):
    with pytest.raises(InputError, match="2 columns and the samples 3"):
        kl(rng.normal(size=(50, 2)), rng.normal(size=(50, 3)))
    with pytest.raises(InputError, match="NaN"):
        kl(np.full((50, 2), np.nan), rng.normal(size=(50, 2)))
