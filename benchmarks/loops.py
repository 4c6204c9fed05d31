"""Single runs under gensweep, beside the same networks in a plain PyTorch loop. Steps a second, on one core.

python benchmarks/loops.py [--mnist FOLDER]

The loops have no logging, schedule, clipping or EMA, and their batches are ready. The spline's peer is zuko's own flow.
The two sides take turns, and each figure is the median of its turns. Linux only.
"""

import argparse
import itertools
import math
import time
from functools import partial

import torch
import zuko
from own_code import compare, on_one_core
from throughput import SECONDS, steady_rate
from torch import nn
from torch.nn.functional import softplus

from gensweep.models.flow_matching.model import FlowMatching
from gensweep.models.realnvp_conv import ConvRealNVP
from gensweep.models.spline.model import Spline
from gensweep.networks import conv

DIGIT = (1, 28, 28)


def rate(make_step, *arguments, bfloat16=False):
    def measure(folder):
        step = make_step(*arguments)
        for count in itertools.count(-2):
            with torch.autocast("cpu", enabled=bfloat16, cache_enabled=False):
                step()
            if count <= 0:
                start = time.perf_counter()
            elif (seconds := time.perf_counter() - start) > SECONDS:
                return count / seconds

    return measure


def minimise(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def spline(dim, width, couplings, bins):
    shapes = [(bins,), (bins,), (bins - 1,)]
    univariate = {"univariate": zuko.transforms.MonotonicRQSTransform, "shapes": shapes}
    flow = zuko.flows.NICE(dim, transforms=couplings, hidden_features=[width] * 2, activation=nn.SiLU, **univariate)
    optimizer, real = torch.optim.Adam(flow.parameters(), 1e-5), torch.randn(256, dim)
    return lambda: minimise(optimizer, -flow().log_prob(real).mean())


def flow_matching(dim, hidden):
    widths = [11 * dim + 9, *hidden, dim]
    layers = [module for pair in itertools.pairwise(widths) for module in (nn.Linear(*pair), nn.SiLU())]
    network, real = nn.Sequential(*layers[:-1]), torch.randn(256, dim)
    optimizer, octaves = torch.optim.Adam(network.parameters(), 1e-5), 2.0 ** torch.arange(5)

    def step():
        noise, t = torch.randn_like(real), 1 - torch.rand(256, 1).square()
        x = noise.lerp(real, t)
        fine, slow = (2 * x[..., None] * octaves).flatten(1), math.pi * t * octaves[:4]
        inputs = torch.cat([x, fine.sin() * t**2, fine.cos() * t**2, 2 * t - 1, slow.sin(), slow.cos()], dim=1)
        minimise(optimizer, (network(inputs) - (real - noise)).square().mean())

    return step


def conv_gan(width):
    generator, discriminator = conv.Generator(64, DIGIT, width), conv.Discriminator(DIGIT, width)
    first, second = (torch.optim.Adam(network.parameters(), 1e-5) for network in (generator, discriminator))
    real = 2 * torch.rand(64, *DIGIT) - 1

    def step():
        fake = generator(torch.randn(64, 64))
        minimise(second, softplus(-discriminator(real)).mean() + softplus(discriminator(fake.detach())).mean())
        minimise(first, softplus(-discriminator(fake)).mean())

    return step


def conv_flow(width, couplings):
    flow, real = ConvRealNVP(DIGIT, width, couplings, torch.optim.Adam), 2 * torch.rand(32, *DIGIT) - 1
    optimizer = torch.optim.Adam(flow.parameters(), 1e-5)
    return lambda: minimise(optimizer, flow.training_step(real))


def ours(*overrides):
    return lambda folder: steady_rate(overrides, 1, folder)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mnist", help="the folder that holds MNIST/raw; with it, the image models are timed instead")
    args = parser.parse_args()
    on_one_core()
    for model, family, loop, sizes in (
        ("spline", Spline, spline, (2, 3, 4)),
        ("flow_matching", FlowMatching, flow_matching, (2, 4)),
    ) * (not args.mnist):
        for size, dim in itertools.product(sizes, (2, 4)):
            own = ours(f"model={model}", f"size={size}", "dataset=moons", f"dataset.dim={dim}")
            compare(f"{model} {size}, {dim}D", own, loop=rate(loop, dim, *family.ladder[size - 1].values()))
    for precision in ("32-true", "bf16-mixed") * bool(args.mnist):
        digits = partial(ours, "dataset=mnist28", f"dataset.root={args.mnist}", f"trainer.precision={precision}")
        timed = partial(rate, bfloat16=precision != "32-true")
        gan = digits("model=gan", "generator=conv", "discriminator=conv", "size=3", "model.clusters=0")
        compare(f"Convolutional GAN 3, {precision}", gan, loop=timed(conv_gan, *conv.LADDER[2].values()))
        flow = digits("model=realnvp_conv", "size=3")
        compare(f"realnvp_conv 3, {precision}", flow, loop=timed(conv_flow, *ConvRealNVP.ladder[2].values()))


if __name__ == "__main__":
    main()
