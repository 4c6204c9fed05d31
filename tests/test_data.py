import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import make_circles, make_moons

import gensweep
from gensweep import store
from gensweep.data.axes import Axis
from gensweep.data.batches import Rows, batches
from gensweep.data.mnist import mnist
from gensweep.data.scaling import SCALINGS, Quantile
from gensweep.data.synthetic import planar
from gensweep.data.table import table
from gensweep.data.units import Units
from gensweep.errors import InputError
from gensweep.metrics import kl_divergence


@pytest.mark.parametrize(
    ("shape", "theirs"),
    [
        ("moons", make_moons(6000, noise=0.1, random_state=0)),
        ("circles", make_circles(6000, noise=0.1, factor=0.5, random_state=0)),
    ],
)
def test_moons_and_circles_are_scikit_learns(shape, theirs):
    assert abs(float(kl_divergence(planar(shape, noise=0.1).test, theirs[0]))) < 0.04


def test_the_other_shapes_follow_their_definitions():
    mixture = planar("gmm", variance=5).train
    assert (
        stats.kstest(
            mixture[:, 0], lambda x: 0.4 * stats.norm.cdf(x, -1, 0.5) + 0.6 * stats.norm.cdf(x, 1, 0.5**0.5)
        ).pvalue
        > 0.01
    )
    heavy = planar("t_mixture").train
    assert stats.kstest(heavy[:, 1], lambda x: (stats.t.cdf(x, 2, -5) + stats.t.cdf(x, 2, 5)) / 2).pvalue > 0.01
    assert np.abs(heavy).max() <= 200
    x, y, q, e = planar("uniform", dim=4).test.T
    np.testing.assert_allclose([q, np.log(e) ** 2], [x**2 + 0.6 * x * y + 0.5 * y**2] * 2, atol=1e-12)


@given(name=st.sampled_from(["standard", "robust", "quantile"]), df=st.floats(1, 30), scale=st.floats(1e-3, 1e3))
def test_a_scaling_inverts_and_knows_its_slope(name, df, scale):
    train, x = scale * np.random.default_rng(0).standard_t(df, (2, 300, 2))
    scaling, h = SCALINGS[name].fit(train, ()), 1e-7 * scale
    np.testing.assert_allclose(scaling.inverse(scaling.forward(x)), x, rtol=1e-6, atol=1e-6 * scale)
    slope = (scaling.forward(x + h) - scaling.forward(x - h)) / (2 * h)
    np.testing.assert_allclose(scaling.log_slope(x), np.log(slope), atol=1e-2)


@given(st.lists(st.integers(-500, 500), min_size=2, unique=True), st.integers(0, 4))
def test_a_columns_own_values_are_left_alone_by_its_rounding(ticks, decimals):
    values = np.round(np.array(ticks) / 10**decimals, decimals)
    column = Axis.fit("x", values, values)
    np.testing.assert_array_equal(column.snap(values + 0.3 * column.step), values)


def test_quantile_scaling_gives_normal_batches_that_decode_to_the_tables_own_values(shop):
    dataset = table(shop)
    units = Units.fit(dataset, "quantile")
    assert isinstance(units.scaling, Quantile)
    z = next(batches([(Rows(dataset.train, units.scaling, torch.empty(0)), 0)], 5000, 0, 1))[0].T.numpy()
    assert all(stats.kstest(column, "norm").statistic < 0.05 for column in z.T)
    for ours, theirs in zip(units.decode(z).T, dataset.train.T, strict=True):
        assert stats.ks_2samp(ours, theirs).statistic < 0.04


@pytest.mark.parametrize("scaling", ["none", "standard", "robust", "quantile"])
@pytest.mark.parametrize("model", ["realnvp", "gmm"])
def test_a_density_integrates_to_one_in_the_datas_units(train, tmp_path, model, scaling):
    train(
        tmp_path, f"model={model}", "size=2", "dataset=gmm_high", "dataset.rows=500", f"scaling={scaling}", "steps=60"
    )
    edges = np.linspace(-9, 9, 450)
    grid = np.stack(np.meshgrid(edges, edges), axis=-1).reshape(-1, 2)
    assert np.exp(gensweep.load(tmp_path).log_prob(grid)).sum() * (edges[1] - edges[0]) ** 2 == pytest.approx(
        1, abs=0.01
    )


def test_mnist16_is_the_centre_in_minus_one_to_one(digits):
    whole, centre = mnist(28, str(digits)), mnist(16, str(digits))
    assert (whole.train.min(), whole.train.max(), whole.train.shape, len(whole.validation)) == (-1, 1, (1000, 784), 200)
    np.testing.assert_array_equal(centre.test.reshape(-1, 16, 16), whole.test.reshape(-1, 28, 28)[:, 6:22, 6:22])


def test_mnist_says_what_to_do_when_it_is_missing_or_offline(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"is not in .*dataset\.root"):
        mnist(28, str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.MNIST.mirrors", [f"{tmp_path.as_uri()}/"])
    with pytest.raises(InputError, match=r"could not be downloaded.*dataset\.root"):
        mnist(28)


def test_image_runs_report_bits_and_digit_scores(train, tmp_path, digits):
    """With a rate near zero, the flow stays a diagonal Gaussian in logit space, whose likelihood SciPy can give."""
    rows = train(
        tmp_path,
        "-m",
        "model=gan,realnvp",
        "size=1",
        "dataset=mnist16",
        f"dataset.root={digits}",
        "steps=2",
        "lr.level=1e-12",
    )
    dataset, rng = mnist(16, str(digits)), np.random.default_rng(1)
    fitted, test = (
        1e-6 + (1 - 2e-6) * ((x + 1) * 127.5 + rng.random(x.shape)) / 256 for x in (dataset.train, dataset.test)
    )
    fitted, logits = np.log(fitted / (1 - fitted)), np.log(test / (1 - test))
    nats = stats.norm(fitted.mean(0), fitted.std(0)).logpdf(logits).sum(1).mean()
    bits = -(nats - np.log(256 * test * (1 - test)).sum(1).mean()) / 256 / np.log(2)
    assert float(rows[1]["logit_log_likelihood"]) == pytest.approx(nats, rel=0.02)
    assert float(rows[1]["bits_per_dim"]) == pytest.approx(bits, rel=0.01)
    assert rows[0]["bits_per_dim"] == ""
    assert all(float(row["digit_frechet"]) > 0 and 1 <= float(row["digit_score"]) <= 10 for row in rows)
    assert [monitor.metric for monitor in store.Sweep(tmp_path).monitors().values()] == ["digit_frechet"]
    assert (rows[0]["kl_se"], rows[0]["diagnosis"].partition(":")[0]) == ("", "Samples stray from the data")
    gensweep.cli.main(["report", str(tmp_path)])
    assert "bits_per_dim" in (tmp_path / "report" / "image-scores.csv").read_text()


def test_quantile_scaling_is_linear_on_a_normal_column_and_not_on_a_capped_one(rng):
    x = rng.normal(50, 3, (2000, 1))
    z = SCALINGS["quantile"].fit(x, ()).forward(x)
    np.testing.assert_allclose(z, stats.zscore(x), atol=0.005)
    capped = np.minimum(x, np.quantile(x, 0.985))
    drawn = SCALINGS["quantile"].fit(capped, ()).inverse(rng.normal(size=(50_000, 1)))
    assert np.mean(drawn >= capped.max()) == pytest.approx(0.015, abs=0.003)


def test_separated_scaling_leaves_room_between_levels_and_decodes_to_the_tables_own_values(shop):
    dataset = table(shop.assign(tip=shop.tip.mask(shop.cups > 4)))
    units = Units.fit(dataset, "separated")
    z = next(batches([(Rows(dataset.train, units.scaling, torch.empty(0)), 0)], 5000, 0, 1))[0].T.numpy()
    assert ((np.diff(np.sort(z[:, [0, 3]], axis=0), axis=0) > 0.5).sum(axis=0) >= [2, 1]).all()
    for ours, theirs in zip(units.decode(z).T, dataset.train.T, strict=True):
        assert stats.ks_2samp(ours, theirs).statistic < 0.04
    np.testing.assert_allclose(units.decode(units.scaling.forward(units.decode(z))), units.decode(z), atol=1e-6)
