"""The fastest peer: `vmap` over members, `scan` over steps, and optax. It has each recipe's losses and updates."""

import math
import time
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

BATCH, STEPS = 256, 100_000
LEAKY = partial(jax.nn.leaky_relu, negative_slope=0.2)


def initial(rng, widths):
    layers = (rng.uniform(-1, 1, (n_out, n_in + 1)).astype("float32") / n_in**0.5 for n_in, n_out in pairwise(widths))
    return [(both[:, :-1], both[:, -1]) for both in layers]


def with_memory(weights):
    zeros = jax.tree.map(np.zeros_like, weights)
    return weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros)


def mlp(layers, x, axis, activation=LEAKY):
    """`axis` is that of the features. Which is quicker depends on the size, so both are timed."""
    for depth, (matrix, bias) in enumerate(layers):
        x = activation(x) if depth else x
        x = x @ matrix.T + bias if axis else matrix @ x + bias[:, None]
    return x


def adam(player, gradient, rate, betas=(0.9, 0.999)):
    weights, memory = player
    direction, memory = optax.scale_by_adam(*betas).update(gradient, memory)
    return jax.tree.map(lambda w, d: w - rate * d, weights, direction), memory


def cosine(progress):
    return jnp.minimum(1, 0.01 + progress / 0.03) * (1 + jnp.cos(jnp.pi * progress)) / 2


def discriminator_loss(weights, real, fake, axis):
    scores = mlp(weights, jnp.concatenate([real, fake], 1 - axis), axis).ravel()
    return (jax.nn.softplus(-scores[:BATCH]) + jax.nn.softplus(scores[BATCH:])).mean()


def normal(key, dim, axis):
    return jax.random.normal(key, (BATCH, dim) if axis else (dim, BATCH))


def plain_gan(generator, discriminator, axis):
    def start(rng):
        return [with_memory(initial(rng, widths)) for widths in (generator, discriminator)]

    def step(state, rate, progress, reals, key):
        g, d = state
        fake, back = jax.vjp(lambda weights: mlp(weights, normal(key, generator[0], axis), axis), g[0])
        first, gradient = jax.value_and_grad(discriminator_loss)(d[0], reals[0], fake, axis)
        d = adam(d, gradient, rate)
        second, dx = jax.value_and_grad(lambda x: jax.nn.softplus(-mlp(d[0], x, axis)).mean())(fake)
        return [adam(g, back(dx)[0], rate), d], first + second

    return start, step, 1


def tuned_gan(generator, discriminator, axis):
    """A learned mixture, a skip connection, instance noise, Fourier features, three critic steps and an EMA."""
    latent, dim, components, betas = generator[0], generator[-1], 64 if max(generator) < 20 else 128, (0.0, 0.99)
    spacing, below = components ** (-1 / dim), np.tril_indices(dim, -1)
    frequencies = 2.0 ** np.arange(1, discriminator[0] // dim // 2 + 1, dtype="float32")[:, None, None]

    def start(rng):
        means = rng.normal(size=(latent, components)).astype("float32") / 20
        mixture = means, np.full_like(means, math.log(spacing) / 40), np.zeros((len(below[0]), components), "float32")
        weights = initial(rng, generator), mixture
        return with_memory(weights), with_memory(initial(rng, discriminator)), weights

    def as_seen(x, progress, key):
        level_key, noise_key = jax.random.split(key)
        sd = 1e-3 ** (progress * jnp.minimum(1, 2 * jax.random.uniform(level_key, (BATCH, 1) if axis else (1, BATCH))))
        x = x + sd * normal(noise_key, dim, axis)
        damping = jnp.exp(jnp.maximum(-30, -0.5 * (sd * frequencies) ** 2))
        return jnp.concatenate([x, *(jnp.sin(x * frequencies) * damping), *(jnp.cos(x * frequencies) * damping)], axis)

    def draw(weights, progress, key):
        (layers, mixture), keys = weights, jax.random.split(key, 3)
        means, log_widths, shears = (p[:, jax.random.randint(keys[0], (BATCH,), 0, components)] for p in mixture)
        z = jnp.exp(40 * log_widths) * normal(keys[1], latent, 0)
        z = z.at[below[0]].add(10 * shears * z[below[1]]) + 20 * means
        x = mlp(layers, z.T, axis) + z[:dim].T if axis else mlp(layers, z, axis) + z[:dim]
        excess = 40 * mixture[1] - jnp.where(progress < 0.4, math.log(spacing), 0)
        narrowness = 2 / (components * dim) * (jnp.expm1(2 * excess) / 2 - excess).sum(0).mean()
        return as_seen(x, progress, keys[2]), narrowness

    def step(state, rate, progress, reals, key):
        (g, d, ema), rate = state, rate * cosine(progress)
        for real, (real_key, fake_key) in zip(reals, jax.random.split(key, (len(reals), 2)), strict=True):
            (fake, narrowness), back = jax.vjp(partial(draw, progress=progress, key=fake_key), g[0])
            first, gradient = jax.value_and_grad(discriminator_loss)(
                d[0], as_seen(real, progress, real_key), fake, axis
            )
            d = adam(d, gradient, rate, betas)
        second, dx = jax.value_and_grad(lambda x: jax.nn.softplus(-mlp(d[0], x, axis)).mean())(fake)
        g = adam(g, back((dx, jnp.ones_like(narrowness)))[0], rate, betas)
        return (g, d, optax.incremental_update(g[0], ema, 3 / (0.05 * STEPS))), first + second + narrowness

    return start, step, 3


def realnvp_weights(rng, widths, couplings):
    return [(initial(rng, widths), initial(rng, widths), np.float32(1)) for _ in range(couplings)]


def realnvp_loss(weights, real, axis, activation):
    (given, changed), log_determinant = jnp.split(real, 2, axis), 0
    for s, t, bound in weights:
        log_scale = bound * jnp.tanh(mlp(s, given, axis, activation))
        given, changed = changed * jnp.exp(log_scale) + mlp(t, given, axis, activation), given
        log_determinant += log_scale.sum(axis)
    return ((given**2 + changed**2).sum(axis) / 2 - log_determinant).mean()


def plain_realnvp(widths, couplings, axis):
    def step(state, rate, progress, reals, key):
        value, gradient = jax.value_and_grad(realnvp_loss)(state[0], reals[0], axis, LEAKY)
        return adam(state, gradient, rate), value

    return lambda rng: with_memory(realnvp_weights(rng, widths, couplings)), step, 1


def tuned_realnvp(widths, couplings, axis):
    """SiLU, clipped gradients, a cosine schedule and an EMA. It is spared early stopping's checks."""

    def start(rng):
        weights = realnvp_weights(rng, widths, couplings)
        return with_memory(weights), weights

    def step(state, rate, progress, reals, key):
        flow, ema = state
        value, gradient = jax.value_and_grad(realnvp_loss)(flow[0], reals[0], axis, jax.nn.silu)
        gradient, _ = optax.clip_by_global_norm(5).update(gradient, None)
        flow = adam(flow, gradient, rate * cosine(progress), (0.9, 0.99))
        return (flow, optax.incremental_update(flow[0], ema, 1 / (0.01 * STEPS))), value

    return start, step, 1


def measure(family, rows, members, axis, seconds):
    """Steady member-steps a second, and the seconds to compile. Members share batches and noise, as ours do."""
    start, step, batches = family
    rows, rates, block = jnp.asarray(rows, jnp.float32), jnp.linspace(1e-4, 1e-3, members), 10

    def advance(state, key, progress):
        batch_key, noise_key = jax.random.split(key)
        reals = rows[jax.random.randint(batch_key, (batches, BATCH), 0, len(rows))]
        return jax.vmap(step, (0, 0, None, None, None))(state, rates, progress, reals if axis else reals.mT, noise_key)

    @partial(jax.jit, donate_argnums=0)
    def run(state, number):
        keys, done = jax.random.split(jax.random.key(number), block), batches * (number * block + jnp.arange(block))
        return jax.lax.scan(lambda state, inputs: advance(state, *inputs), state, (keys, done / STEPS))

    began = time.perf_counter()
    state = jax.tree.map(lambda *leaves: np.stack(leaves), *(start(np.random.default_rng(m)) for m in range(members)))
    state, _ = jax.block_until_ready(run(state, 0))
    compiled, blocks = time.perf_counter(), 0
    while time.perf_counter() - compiled < seconds:
        blocks += 1
        state, _ = jax.block_until_ready(run(state, blocks))
    return members * batches * block * blocks / (time.perf_counter() - compiled), compiled - began
