"""The fastest peer: `vmap` over members, `scan` over steps, and optax. It has the plain recipe's losses and updates."""

import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax

BATCH = 256
ADAM = optax.scale_by_adam()


def initial(rng, widths):
    layers = (rng.uniform(-1, 1, (n_out, n_in + 1)).astype("float32") / n_in**0.5 for n_in, n_out in pairwise(widths))
    return [(both[:, :-1], both[:, -1]) for both in layers]


def with_memory(weights):
    zeros = jax.tree.map(np.zeros_like, weights)
    return weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros)


def mlp(layers, x, axis):
    """`axis` is that of the features. Which is quicker depends on the size, so both are timed."""
    for depth, (matrix, bias) in enumerate(layers):
        x = jax.nn.leaky_relu(x, 0.2) if depth else x
        x = x @ matrix.T + bias if axis else matrix @ x + bias[:, None]
    return x


def descend(player, gradient, rate):
    weights, memory = player
    direction, memory = ADAM.update(gradient, memory)
    return jax.tree.map(lambda w, d: w - rate * d, weights, direction), memory


def gan(generator, discriminator, axis):
    def start(rng):
        return [with_memory(initial(rng, widths)) for widths in (generator, discriminator)]

    def step(state, rate, real, key):
        g, d = state
        noise = jax.random.normal(key, (BATCH, generator[0]) if axis else (generator[0], BATCH))
        fake, back = jax.vjp(lambda weights: mlp(weights, noise, axis), g[0])

        def d_loss(weights):
            scores = mlp(weights, jnp.concatenate([real, fake], 1 - axis), axis).ravel()
            return (jax.nn.softplus(-scores[:BATCH]) + jax.nn.softplus(scores[BATCH:])).mean()

        first, gradient = jax.value_and_grad(d_loss)(d[0])
        d = descend(d, gradient, rate)
        second, slope = jax.value_and_grad(lambda x: jax.nn.softplus(-mlp(d[0], x, axis)).mean())(fake)
        return [descend(g, back(slope)[0], rate), d], first + second

    return start, step


def realnvp(widths, couplings, axis):
    def start(rng):
        return with_memory([(initial(rng, widths), initial(rng, widths), np.float32(1)) for _ in range(couplings)])

    def loss(weights, real):
        (given, changed), log_determinant = jnp.split(real, 2, axis), 0
        for s, t, bound in weights:
            log_scale = bound * jnp.tanh(mlp(s, given, axis))
            given, changed = changed * jnp.exp(log_scale) + mlp(t, given, axis), given
            log_determinant += log_scale.sum(axis)
        return ((given**2 + changed**2).sum(axis) / 2 - log_determinant).mean()

    def step(state, rate, real, key):
        value, gradient = jax.value_and_grad(loss)(state[0], real)
        return descend(state, gradient, rate), value

    return start, step


def measure(family, rows, members, axis, seconds):
    """Steady member-steps a second, and the seconds to compile. Members share batches and noise, as ours do."""
    (start, step), rows, rates, block = family, jnp.asarray(rows, jnp.float32), jnp.linspace(1e-4, 1e-3, members), 10

    def advance(state, key):
        batch_key, noise_key = jax.random.split(key)
        real = rows[jax.random.randint(batch_key, (BATCH,), 0, len(rows))]
        return jax.vmap(step, (0, 0, None, None))(state, rates, real if axis else real.T, noise_key)

    run = jax.jit(lambda state, key: jax.lax.scan(advance, state, jax.random.split(key, block)), donate_argnums=0)
    began = time.perf_counter()
    state = jax.tree.map(lambda *leaves: np.stack(leaves), *(start(np.random.default_rng(m)) for m in range(members)))
    state, _ = jax.block_until_ready(run(state, jax.random.key(0)))
    compiled, blocks = time.perf_counter(), 0
    while time.perf_counter() - compiled < seconds:
        blocks += 1
        state, _ = jax.block_until_ready(run(state, jax.random.key(blocks)))
    return members * block * blocks / (time.perf_counter() - compiled), compiled - began
