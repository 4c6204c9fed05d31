"""The families against the thesis's tables, autodiff, SciPy and hand-written training loops."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain import as_sequential
from scipy import stats
from sklearn.mixture import GaussianMixture
from torch.nn import functional as F
from torch.optim import SGD, Adam
from zuko.transforms import MonotonicRQSTransform

from gensweep.kernels import door
from gensweep.models.base import Block, Members
from gensweep.models.flow_matching.model import FlowMatching
from gensweep.models.flow_matching.network import VelocityField
from gensweep.models.gan import GAN
from gensweep.models.gmm.model import GMM
from gensweep.models.objectives import Hinge, LeastSquares, Logistic, Relativistic, Wasserstein
from gensweep.models.realnvp.model import RealNVP
from gensweep.models.spline.model import Spline
from gensweep.models.spline.network import SplineLayer
from gensweep.networks.mlp import WIDTHS
from gensweep.stack.mlp import ACTIVATIONS
from gensweep.stack.streams import Streams


def members(dim=2, seeds=(0,), rates=None, steps=20):
    return Members((dim,), steps, seeds, rates or [(1e-2, 2e-2)] * len(seeds))


def gan(who, size=1, objective=Logistic, hidden=None, **more):
    layers = {key: more.pop(key) for key in ("activation", "gain", "dropout", "mirrored") if key in more}
    networks = {
        name: {"_target_": f"gensweep.networks.mlp.{name.title()}", "hidden": hidden or widths, **layers}
        for name, widths in zip(("generator", "discriminator"), WIDTHS[size - 1], strict=True)
    }
    networks["generator"]["skip"] = more.pop("skip", False)
    optimizers = {"generator_optimizer": Adam, "discriminator_optimizer": Adam}
    with Streams(who.seeds, "weights").initialising():
        return GAN(who, objective(), **(networks | optimizers | more))


def flow(who, size=1, family=RealNVP, **more):
    settings = family.ladder[size - 1] | {"activation": "silu", "shuffle": True, "optimizer": Adam} | more
    with Streams(who.seeds, "weights").initialising():
        return family(who, **settings)


def with_kernels(make):
    """The model that `make` gives, with its optimizers and whatever the door offers it."""
    model, (kernel, _) = make(), door.choose(make(1))
    door.fuse(model)
    model.configure_optimizers()
    model.gradients = kernel(model) if kernel else {}
    return model


def fit(model, batches):
    if not model.stacked_optimizers:
        model.configure_optimizers()
    model.training_step(Block(0, batches))
    return model


def batches_for(who, size=32):
    random = Streams(who.seeds, "data")
    return [random.normal(who.dim, size).double() + 1 for _ in range(who.steps)]


@pytest.mark.parametrize(
    ("dim", "latent", "counts"),
    [
        (2, "half", dict(enumerate([955, 1289, 3547, 4863, 21163, 29313, 83323, 115823, 180153, 259533, 2631171], 1))),
        (2, 2, {2: 1292, 4: 4869, 6: 29328, 8: 115853, 10: 259578}),
        (4, "half", {2: 1310, 4: 4903, 6: 29410, 8: 116015, 10: 259820}),
        (256, "half", {4: 9943, 6: 41632, 8: 140207, 10: 295982}),
    ],
)
def test_gan_parameter_counts_are_the_thesiss(dim, latent, counts):
    assert {size: gan(members(dim, ()), size, latent=latent).parameters_per_member for size in counts} == counts


def test_the_largest_mnist_gan_is_size_11_unmirrored():
    assert gan(members(784, ()), 11, latent=128, mirrored=False).parameters_per_member == 2953745


@pytest.mark.parametrize(
    ("dim", "counts"),
    [
        (2, dict(enumerate([156, 1224, 8048, 57696, 435392, 840240, 1440288, 2273936], 1))),
        (4, dict(enumerate([196, 1400, 8720, 60320, 445760], 1))),
        (256, dict(enumerate([93392, 390944, 1752128, 2892560, 4390752], 3))),
    ],
)
def test_realnvp_parameter_counts_are_the_thesiss(dim, counts):
    assert {size: flow(members(dim, ()), size).parameters_per_member for size in counts} == counts


@pytest.mark.parametrize("family", [RealNVP, Spline])
@pytest.mark.parametrize("dim", [1, 2, 3, 5])
@pytest.mark.parametrize("couplings", [3, 4])
def test_a_flow_inverts_and_its_determinant_is_autodiffs(family, dim, couplings):
    sampler = flow(members(dim, (0, 1)), 2, family, couplings=couplings, gain=2).double().sampler
    x = Streams([2, 3], "x").normal(dim, 6).double()
    z, log_determinant = sampler(x)
    torch.testing.assert_close(sampler.inverse(z), x)
    jacobian = torch.autograd.functional.jacobian(lambda v: sampler(v)[0], x)[1, :, 4, 1, :, 4]
    torch.testing.assert_close(log_determinant[1, 4], jacobian.slogdet()[1])


@pytest.mark.parametrize("gain", [1, 6])
def test_the_spline_and_its_gradients_are_zukos(gain):
    with Streams([0, 1], "weights").initialising():
        layer = SplineLayer(2, 2, 3, 8, 5, "silu", gain=gain).double()
    given, x = (3 * Streams([2, 3], "x").normal(5, 200).double()).requires_grad_().split([2, 3], dim=1)
    knots = layer.knots(given).view(2, 3, 14, 200).mT.split([5, 5, 4], dim=-1)
    theirs = MonotonicRQSTransform(*knots, slope=1e-3).call_and_ladj(x)
    assert (x.abs() > 5).any()

    def with_gradients(z, log_derivative):
        return z, log_derivative, *torch.autograd.grad((z.sin() + log_derivative).sum(), [x, layer.knots.weights])

    torch.testing.assert_close(with_gradients(*layer(x, given)), with_gradients(*theirs))


LOSSES = {
    Logistic: (
        lambda real, fake: (
            F.binary_cross_entropy(real.sigmoid(), torch.ones_like(real))
            + F.binary_cross_entropy(fake.sigmoid(), torch.zeros_like(fake))
        ),
        lambda fake: F.binary_cross_entropy(fake.sigmoid(), torch.ones_like(fake)),
    ),
    LeastSquares: (
        lambda real, fake: (F.mse_loss(real, torch.ones_like(real)) + F.mse_loss(fake, torch.zeros_like(fake))) / 2,
        lambda fake: F.mse_loss(fake, torch.ones_like(fake)) / 2,
    ),
    Wasserstein: (lambda real, fake: fake.mean() - real.mean(), lambda fake: -fake.mean()),
    Hinge: (
        lambda real, fake: sum(F.margin_ranking_loss(x, 0 * x, y + 0 * x, 1) for x, y in ((real, 1), (fake, -1))),
        lambda fake: -fake.mean(),
    ),
}


@pytest.mark.parametrize(
    ("objective", "more"),
    [
        (Logistic, {}),
        (LeastSquares, {}),
        (Hinge, {}),
        (Wasserstein, {"weight_clip": 0.2, "critic_steps": 5}),
        (Wasserstein, {"gradient_penalty": 10, "critic_steps": 2, "activation": "tanh"}),
    ],
)
def test_a_stack_of_gans_follows_a_plain_loop_in_float64(objective, more):
    who = members(seeds=(3, 4), rates=[(1e-3, 3e-3), (2e-2, 1e-2)])
    model, data = gan(who, objective=objective, **more).double(), batches_for(who)
    plain = [
        (as_sequential(model.generator.network.mlp, m), as_sequential(model.discriminator.network.mlp, m))
        for m in range(2)
    ]
    fit(model, data)
    d_loss, g_loss = LOSSES[objective]
    for m, (G, D) in enumerate(plain):
        g, d = (torch.optim.Adam(net.parameters(), rate) for net, rate in zip((G, D), who.rates[m], strict=True))
        random = Streams([who.seeds[m]], "training")
        for step, batch in enumerate(data, start=1):
            real, fake = batch[m].T, G(random.normal(1, 32)[0].T.double())
            loss = d_loss(D(real), D(fake.detach()))
            if "gradient_penalty" in more:
                between = (real + random.uniform(1, 32)[0].T * (fake.detach() - real)).requires_grad_()
                (slope,) = torch.autograd.grad(D(between).sum(), between, create_graph=True)
                loss = loss + 10 * ((slope.norm(dim=1) - 1) ** 2).mean()
            d.zero_grad()
            loss.backward()
            d.step()
            for weight in D.parameters():
                weight.data.clamp_(-more.get("weight_clip", np.inf), more.get("weight_clip", np.inf))
            if step % more.get("critic_steps", 1) == 0:
                g.zero_grad()
                g_loss(D(fake)).backward()
                g.step()
        for ours, theirs in zip(
            as_sequential(model.generator.network.mlp, m).parameters(), G.parameters(), strict=True
        ):
            torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dropout", [0, 1e-3])
def test_the_slope_penalty_is_the_mean_squared_gradient_in_any_precision(precision, dropout):
    model = gan(members(3), activation="silu", gain=3, dropout=dropout, slope_penalty=2)
    x = (random := model.streams("test")).normal(3, 40_000)
    rows, plain = x[0].T.double().requires_grad_(), as_sequential(model.discriminator.network.mlp, 0)
    (gradient,) = torch.autograd.grad(plain(rows).sum(), rows)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        halves = x.chunk(2, dim=-1)
        scores = model.discriminator.both(*halves, random)
        penalty = model.regularisers.penalty(model.discriminator, *halves, scores, random)
    assert penalty.item() == pytest.approx(2 * gradient.square().sum(dim=1).mean().item(), rel=0.05)


def test_a_relativistic_objective_sees_both_scores_in_the_generators_loss():
    model = gan(members(), objective=Relativistic).double()
    real, fake = (Streams([seed], "x").normal(2, 9).double() for seed in (1, 2))
    plain = as_sequential(model.discriminator.network.mlp, 0)
    lead = plain(real[0].T) - plain(fake[0].T)
    torch.testing.assert_close(model.discriminator_loss(real, fake)[0], -F.logsigmoid(lead).mean())
    torch.testing.assert_close(model.generator_loss(real, fake)[0], -F.logsigmoid(-lead).mean())


def matching(who, **more):
    with Streams(who.seeds, "weights").initialising():
        return FlowMatching(who, [16, 16], "silu", "auto", 4, optimizer=Adam, **more)


TUNED = {"schedule": "cosine", "average": 0.2, "clip": 1}
MIXED = {"components": 7, "entropy_bonus": 1, "skip": True, "fourier_features": 2, "instance_noise": 1}
FAMILIES = [
    partial(gan, **MIXED, **TUNED),
    partial(gan, objective=Relativistic, r1=1, r2=1, pack=2, **MIXED),
    partial(gan, instance_noise=1, slope_penalty=1, dropout=0.3, **TUNED),
    partial(gan, noise="uniform", **TUNED),
    partial(flow, **TUNED),
    partial(flow, family=Spline, **TUNED),
    partial(matching, **TUNED),
]


@pytest.mark.parametrize("make", FAMILIES)
@pytest.mark.parametrize("kernels", [False, True])
def test_neighbours_their_order_and_a_nan_neighbour_change_nothing(make, kernels):
    def samples_of_seed_5(seeds, rates):
        def made(count=None):
            return make(members(3, seeds[:count], rates[:count], steps=8)).to(dtype)

        dtype = torch.float32 if kernels else torch.float64
        model = with_kernels(made)
        fit(model, [batch.to(dtype) for batch in batches_for(model.members, 64)])
        with model.evaluating():
            drawn = model.sampler.sample(model.streams("test"), 64)
        assert drawn.isnan().any(dim=(1, 2)).tolist() == [bool(np.isnan(rate)) for rate, _ in rates]
        return drawn[seeds.index(5)]

    own, other, broken = (1e-2, 2e-2), (3e-3, 1e-3), (np.nan, np.nan)
    alone = samples_of_seed_5((5,), [own])
    for seeds, rates in (((1, 5, 5), [other, own, other]), ((2, 1, 5), [broken, other, own])):
        torch.testing.assert_close(samples_of_seed_5(seeds, rates), alone, rtol=0, atol=1e-3 if kernels else 1e-9)


@given(
    dim=st.integers(2, 9),
    width=st.integers(1, 11),
    couplings=st.integers(1, 6),
    activation=st.sampled_from(list(ACTIVATIONS)),
    shuffle=st.booleans(),
    batch=st.sampled_from([1, 15, 64, 256, 321]),
)
def test_realnvps_kernel_gives_autograds_loss_and_gradient(dim, width, couplings, activation, shuffle, batch):
    def made(count=2):
        who = members(dim, range(count))
        model = flow(who, width=width, couplings=couplings, activation=activation, shuffle=shuffle)
        with torch.no_grad():
            for depth, layer in enumerate(model.sampler.layers):
                layer.bound += torch.tensor([0.1, -0.2])[:count].view(-1, 1, 1) * depth
        return model

    x, reference, model = Streams([2, 3], "x").normal(dim, batch), made().double(), with_kernels(made)
    loss = reference.loss(x.double())
    expected = loss, reference.configure_optimizers()[0].gradient(loss)
    for ours, theirs in zip(model.gradients["loss"](model.stacked_optimizers["train"], x), expected, strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


@given(
    dim=st.integers(1, 7),
    hidden=st.lists(st.integers(1, 13), min_size=1, max_size=3),
    objective=st.sampled_from([Logistic, Wasserstein, LeastSquares, Hinge]),
    activation=st.sampled_from(list(ACTIVATIONS)),
    batch=st.sampled_from([1, 15, 64, 256, 321]),
    scale=st.sampled_from([1, 30]),
    mixed=st.booleans(),
)
def test_the_gans_kernel_gives_autograds_losses_and_steps(dim, hidden, objective, activation, batch, scale, mixed):
    def one_step(dtype):
        settings = {"hidden": hidden, "activation": activation, "gain": 2, "objective": objective}
        settings |= {"generator_optimizer": SGD, "discriminator_optimizer": SGD}
        settings |= {"components": 3, "entropy_bonus": 1, "fourier_features": 1, "pack": 2} if mixed else {}
        model = with_kernels(lambda n=2: gan(members(dim, range(n), [(0.1, 0.1 / scale**2)] * n), **settings).to(dtype))
        optimizers = model.stacked_optimizers.values()
        before = [optimizer.weights.clone() for optimizer in optimizers]
        model.random = model.streams("training")
        losses = model.step(scale * Streams([2, 3], "x").normal(dim, batch).to(dtype))
        assert len(model.gradients) == (2 if dtype == torch.float32 else 0)
        return *losses.values(), *(o.weights - old for o, old in zip(optimizers, before, strict=True))

    for ours, theirs in zip(one_step(torch.float32), one_step(torch.float64), strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm() + 2e-6


@pytest.mark.parametrize(("dim", "size"), [(100, 4), (20, 8)])
def test_a_deep_flow_on_many_columns_gets_its_kernel(dim, size):
    assert door.choose(flow(members(dim), size, gain=2.8, identity_start=True))[0]


def test_a_rare_path_that_runs_off_does_not_spoil_flow_matchings_samples():
    class StillNearTheData(VelocityField):
        def forward(self, x, t, context):
            return 1e4 * x * (x.abs() > 3)

    drawn = StillNearTheData(2, 2, [4], "silu", 0, 12).draw(Streams([0, 1], "a"), 4000)
    noise = Streams([0, 1], "a").normal(2, 4000)
    calm = (noise.abs() <= 3).all(dim=1, keepdim=True).expand_as(noise)
    assert not calm.all()
    assert torch.equal(drawn[calm], noise[calm])
    assert drawn.abs().max() <= 3


def test_a_mixture_has_scikit_learns_density_and_draws_from_it(rng):
    rows = np.vstack([rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 300), rng.normal(6, 0.5, (700, 2))])
    model = fit(GMM(members(steps=1), 2, 1e-6, 100).double(), [torch.tensor(rows.T)[None]])
    theirs = GaussianMixture(2, random_state=0).fit(rows)
    np.testing.assert_allclose(
        model.sampler.log_prob(torch.tensor(rows.T)[None])[0].detach(), theirs.score_samples(rows)
    )
    assert model.parameters_per_member == theirs._n_parameters()
    drawn = model.sampler.sample(model.streams("test"), 5000)[0].numpy()
    assert stats.ks_2samp(drawn @ [1, -2], theirs.sample(5000)[0] @ [1, -2]).pvalue > 0.01
