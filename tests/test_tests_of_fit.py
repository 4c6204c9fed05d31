import numpy as np
import pytest
from scipy import linalg, stats

from gensweep.data.synthetic import TwoModes
from gensweep.metrics.digits import classifier_score, frechet_distance
from gensweep.metrics.fit import TESTS, p_values

TARGET = stats.norm(-200, 5)


def rejected(samples, law=TARGET):
    return {test: np.mean(p <= 0.05) for test, p in p_values(samples, law).items()}


@pytest.mark.parametrize("n", [500, 1000, 4000])
def test_each_test_rejects_an_exact_sampler_3_to_7_percent_of_the_time(rng, n):
    rates = rejected(TARGET.rvs((2000, n), rng))
    assert rates.keys() == TESTS.keys()
    assert all(0.03 <= rate <= 0.07 for rate in rates.values()), rates


@pytest.mark.parametrize("law", [stats.expon(scale=3), stats.t(8), TwoModes(name="two_modes")(5)])
def test_other_laws_are_calibrated_too_and_have_no_test_of_normality(rng, law):
    rates = rejected(law.rvs((2000, 1000), random_state=rng), law)
    assert set(rates) == {"ks", "ad", "mean", "variance", "both"}
    assert all(0.03 <= rate <= 0.07 for rate in rates.values()), rates


@pytest.mark.parametrize(
    ("law", "caught", "blind"),
    [
        (stats.norm(-199.25, 5), ["ks", "ad", "mean", "both"], ["ks_normality", "ad_normality", "variance"]),
        (stats.norm(-200, 6.25), ["ks", "ad", "variance", "both"], ["ks_normality", "ad_normality"]),
        (stats.t(8, -200, 5 * 0.75**0.5), ["ks_normality", "ad_normality"], ["mean"]),
    ],
)
def test_each_test_catches_what_it_is_for(rng, law, caught, blind):
    rates = rejected(law.rvs((300, 2000), rng))
    assert all(rates[test] > 0.9 for test in caught), rates
    assert all(rates[test] < 0.1 for test in blind), rates


def test_p_values_agree_with_scipys(rng):
    x = rng.normal(-199.7, 5.1, 800)
    p, known = p_values(x, TARGET), {"loc": -200, "scale": 5}
    assert p["ks"] == pytest.approx(stats.kstest(x, TARGET.cdf).pvalue, abs=0.02)
    for test, statistic, given in (("ad", "ad", known), ("ad_normality", "ad", None), ("ks_normality", "ks", None)):
        theirs = stats.goodness_of_fit(
            stats.norm, x, known_params=given, statistic=statistic, n_mc_samples=3000, random_state=rng
        )
        assert p[test] == pytest.approx(theirs.pvalue, abs=0.04)


def test_collapsed_samples_are_rejected_by_every_test():
    assert set(rejected(np.full((3, 500), -1.0)).values()) == {1}


def test_the_frechet_distance_and_the_classifier_score_are_their_formulas(rng):
    a, b = rng.normal(size=(200, 4)), rng.normal(1, size=(200, 4)) @ rng.normal(size=(4, 4))
    first, second = np.cov(a.T), np.cov(b.T)
    expected = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert frechet_distance(a, b) == pytest.approx(expected)
    assert classifier_score(np.eye(10)) == pytest.approx(10)
    assert classifier_score(np.eye(10)[[3] * 5]) == pytest.approx(1)
