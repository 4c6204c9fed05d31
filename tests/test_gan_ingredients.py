"""The default GAN's ingredients and the field's usual variants, against closed forms and plain torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain import as_sequential
from scipy import stats
from test_models import batches_for, fit, gan, members
from torch.distributions import Normal, kl_divergence

import gensweep
from gensweep import store
from gensweep.errors import InputError
from gensweep.kernels import door
from gensweep.samplers.discriminator import packed
from gensweep.samplers.fourier import fourier_features
from gensweep.samplers.noise import MEAN_RATE, SHEAR_RATE, WIDTH_RATE, LearnedMixture
from gensweep.stack.streams import Streams


def mixture(means, widths):
    learned = LearnedMixture(1, len(means), latent=1, dim=2)
    learned.means.data = torch.tensor([[means]]) / MEAN_RATE
    learned.log_widths.data = torch.tensor([[widths]]).log() / WIDTH_RATE
    return learned


def test_the_mixture_draws_from_its_components_evenly():
    means, widths, random = [-3.0, 0.0, 5.0], [0.5, 1.0, 0.1], Streams([0], "test")
    z = mixture(means, widths)(random.normal(1, 20_000), random).detach().flatten().numpy()
    assert stats.kstest(z, lambda x: stats.norm(means, widths).cdf(x[:, None]).mean(axis=1)).pvalue > 0.01


def test_a_full_component_has_the_covariance_of_its_triangular_factor():
    learned, random = LearnedMixture(1, 1, latent=4, dim=3, full_covariance=True), Streams([0], "test")
    widths, factor = torch.tensor([1.0, 0.5, 0.2, 2.0]), torch.eye(4)
    factor[1, 0], factor[2, 0], factor[2, 1] = shears = torch.tensor([0.8, -1.5, 0.4])
    learned.log_widths.data, learned.shears.data = (
        widths.log().view(1, 4, 1) / WIDTH_RATE,
        shears.view(1, 3, 1) / SHEAR_RATE,
    )
    found = learned(random.normal(4, 100_000), random)[0].cov()
    torch.testing.assert_close(found, (factor * widths) @ (factor * widths).T, rtol=0.03, atol=0.03)


@pytest.mark.parametrize(("progress", "width"), [(0.1, 0.5), (0.9, 1)])
def test_narrowness_is_a_kl_from_the_spacing_and_later_from_unit_width(progress, width):
    widths = [0.01, 0.3, 1.0, 2.0]
    expected = kl_divergence(Normal(0, torch.tensor(widths)), Normal(0, width)).mean() / 4
    torch.testing.assert_close(mixture([0.0] * 4, widths).narrowness(progress)[0], expected)


@given(octaves=st.integers(1, 6), sd=st.floats(0.01, 1), x=st.floats(-3, 3))
def test_a_damped_wave_is_the_mean_of_the_wave_under_noise(octaves, sd, x):
    noisy = stats.norm(x, sd).ppf((np.arange(20_000) + 0.5) / 20_000)
    angles = np.outer(2.0 ** np.arange(1, octaves + 1), noisy)
    expected = [x, *np.sin(angles).mean(axis=1), *np.cos(angles).mean(axis=1)]
    found = fourier_features(torch.full((1, 1, 1), x), octaves, torch.full((1, 1, 1), sd))
    assert found.flatten().tolist() == pytest.approx(expected, abs=2e-3)


@given(octaves=st.integers(1, 7), damped=st.booleans())
def test_fourier_features_are_numpys_waves_and_have_their_derivatives(octaves, damped):
    x = Streams([0, 1], "x").normal(3, 200)
    angles = np.concatenate([x.double().numpy() * 2 ** (k + 1) for k in range(octaves)], axis=1)
    expected = np.concatenate([x, np.sin(angles), np.cos(angles)], axis=1)
    np.testing.assert_allclose(fourier_features(x, octaves, None), expected, atol=1e-4)

    few, noise = x[..., :2].double().requires_grad_(), torch.tensor([[[0.1, 0.02]]]).double() if damped else None
    assert torch.autograd.gradcheck(lambda x: fourier_features(x, octaves, noise), few, fast_mode=True)


@given(batch=st.integers(1, 20), pack=st.integers(2, 5))
def test_a_pack_holds_whole_rows_and_every_row_is_in_one(batch, pack):
    rows = torch.arange(batch) + torch.tensor([[[0], [100]]])
    packs = packed(rows, pack)[0].T.reshape(-1, pack, 2)
    assert len(packs) == -(-batch // pack)
    assert (packs[..., 1] - packs[..., 0] == 100).all()
    assert set(packs[..., 0].flatten().tolist()) == set(range(batch))


@pytest.mark.parametrize(
    ("ingredient", "added"),
    [
        ({"components": 10}, 2 * 10 * 1),  # A mean and a width for each, in one latent dimension.
        ({"components": 10, "latent": 2, "full_covariance": True}, 5 * 10 + 7),  # And 7 weights from the second input.
        ({"fourier_features": 3}, 2 * 3 * 2 * 11),  # A sine and a cosine of each column, into 11 units.
        ({"pack": 4}, 3 * 2 * 11),
    ],
)
def test_each_ingredient_counts_towards_the_parameters_and_is_trained(ingredient, added):
    model = gan(members(steps=2), **ingredient).double()
    assert model.parameters_per_member == 955 + added
    assert fit(model, batches_for(model.members)).untrained() == []


def test_a_generator_with_a_skip_starts_as_its_noise():
    for latent, dim in ((4, 2), (2, 3)):
        generator = gan(members(dim), latent=latent, skip=True).generator
        x, z = generator.draw(Streams([0], "test"), 9), Streams([0], "test").normal(latent, 9)
        assert torch.equal(x[:, :2], z[:, :2])
        assert not x[:, 2:].any()


def test_the_generators_average_spans_its_share_of_the_run_whatever_the_critic_steps():
    model = gan(members(steps=60), average=0.25, critic_steps=3).double()
    generator, history = model.configure_optimizers()[0], []
    for three in zip(*[iter(batches_for(model.members))] * 3, strict=True):
        fit(model, three)
        history.append(generator.weights.clone())
    expected, update = torch.stack(history[:5]).mean(dim=0), torch.optim.swa_utils.get_ema_avg_fn(0.8)
    for weights in history[5:]:
        expected = update(expected, weights, None)
    torch.testing.assert_close(model.ema, expected)


def test_r1_and_r2_are_exact_with_the_kernels_too():
    model = gan(members(3), activation="silu", gain=3, r1=2, r2=6)
    plain, random = as_sequential(model.discriminator.network.mlp, 0), model.streams("test")
    assert door.fuse(model)
    real, fake = random.normal(3, 50), 2 * random.normal(3, 50)
    rows = [x[0].T.double().requires_grad_() for x in (real, fake)]
    squares = [torch.autograd.grad(plain(x).sum(), x, create_graph=True)[0].square().sum(dim=1).mean() for x in rows]
    expected = squares[0] + 3 * squares[1]
    penalty = model.regularisers.penalty(model.discriminator, real, fake, (), random)
    assert penalty.item() == pytest.approx(expected.item(), rel=1e-5)
    (ours,) = torch.autograd.grad(penalty.sum(), model.discriminator.parameters())
    theirs = torch.autograd.grad(expected, list(plain.parameters()), materialize_grads=True)
    torch.testing.assert_close(ours.flatten(), torch.cat([g.flatten() for g in theirs]).float(), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    "setting", [{"components": -1}, {"fourier_features": 40}, {"pack": 0}, {"entropy_bonus": "much"}, {"r1": -1}]
)
def test_a_bad_value_is_refused_by_name(setting):
    with pytest.raises(InputError, match=f"model.{next(iter(setting))} is"):
        gan(members(), **setting)


def test_the_default_gan_finds_every_mode_of_the_ring_and_has_one_validation_kl(train, tmp_path):
    (row,) = train(tmp_path, "dataset=ring8", "steps=4500", "trainer.pictures=0")
    assert (float(row["modes"]), float(row["high_quality"]) > 0.9, float(row["kl"]) < 0.2) == (8, True, True)
    record = store.read_record(tmp_path / row["run"])
    assert record["curves"]["kl/validation"][-1] == [4500, float(row["val_kl"])]


def test_the_default_gan_does_not_shrink_onto_a_few_training_rows(train, tmp_path):
    words = "dataset=gmm", "dataset.rows=60", "steps=2400", "trainer.pictures=0", "trainer.checks=0"
    rows = train(tmp_path, "-m", "model.noise_floor=0,1", *words)
    without, default = (float(row["kl"]) for row in rows)
    assert default < 0.3 < 0.6 < without


@pytest.mark.parametrize(
    ("words", "parameters"),
    [([], 74 + 33), (["model.components=5", "model.fourier_features=2", "model.pack=3"], 74 + 65 + 257)],
)
def test_a_users_modules_get_only_the_ingredients_that_are_asked_for(train, tmp_path, words, parameters):
    words = [*words, "generator._target_=own.generator", "discriminator._target_=own.Discriminator", "model=r3gan"]
    rows = train(tmp_path, "-m", "seed=0,1", "steps=6", "score.rows=100", "workers=1", *words)
    assert [(row["status"], int(row["parameters"])) for row in rows] == [("ok", parameters)] * 2
    assert gensweep.load(tmp_path / rows[0]["run"]).discriminator(np.eye(2)).shape == (2,)
