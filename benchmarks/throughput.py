"""Member-steps a second on one core: gensweep's real training path, the usual Lightning loop, and JAX.

python benchmarks/throughput.py [--mnist FOLDER] [--only gan1 realnvp3]

Each measurement is a fresh process, pinned to one core. Linux only.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

SECONDS = 1.5
BOTH, JAX = ("usual", "jax"), ("jax",)
CASES = [  # model, size, members, recipe, dataset, peers
    *(("gan", size, 45, "tuned", "moons", JAX) for size in (1, 2, 3, 4)),
    *(("realnvp", size, 45, "tuned", "moons", JAX) for size in (1, 2, 3)),
    ("gan", 3, 1, "tuned", "moons", JAX),
    ("gan", 3, 45, "plain", "moons", JAX),
    ("gan", 3, 1, "plain", "moons", BOTH),
    ("realnvp", 2, 45, "plain", "moons", JAX),
    ("realnvp", 2, 1, "plain", "moons", BOTH),
    *(("gan", size, 1, "plain", "moons", ()) for size in (8, 9, 10, 11)),
    ("realnvp", 8, 1, "plain", "moons", ()),
    *(("gan", size, 1, "plain", "mnist28", ("usual",)) for size in (10, 11)),
    ("realnvp", 4, 1, "plain", "mnist28", ("usual",)),
    ("realnvp", 7, 1, "plain", "mnist28", ()),
]


def matrix_rate():
    """GFLOP/s of a large float32 product: the better of torch's and NumPy's."""
    import torch

    torch.set_num_threads(1)
    a, best = torch.randn(1536, 1536), 0
    for matrix in (a, a.numpy()) * 4:
        start = time.perf_counter()
        matrix @ matrix
        best = max(best, 2 * len(a) ** 3 / (time.perf_counter() - start) / 1e9)
    return best


def steady_rate(overrides, members, folder):
    """Member-steps a second of the real training path, and its plan."""
    from gensweep.runs.compose import compose_jobs
    from gensweep.runs.pool import Local
    from gensweep.runs.sweep import Plan
    from gensweep.runs.timing import timed_steps
    from gensweep.store import Sweep

    common = [*overrides, "workers=1", "trainer.accelerator=cpu", "steps=100000"]
    jobs = compose_jobs([[*common, f"lr.level={1e-5 * (k + 1)}"] for k in range(members)])
    plan = Plan(jobs, Sweep(folder / "sweep"), Local())
    _, step = timed_steps(plan.stacks[0], plan.datasets, None, 1, SECONDS)
    return len(plan.stacks[0].runs) / step, plan


def ours(model, size, members, recipe, dataset, root, folder):
    start = time.perf_counter()
    import numpy as np

    from gensweep.kernels import affine, critic  # noqa: F401
    from gensweep.runs import pool  # noqa: F401
    from gensweep.runs.plan import model_for
    from gensweep.stack.mlp import MLP

    start_up = time.perf_counter() - start
    overrides = [f"model={model}", f"size={size}", f"recipe={recipe}", f"dataset={dataset}"]
    limit = matrix_rate()  # Before and after: a shared core's speed drifts.
    rate, plan = steady_rate(overrides + [f"dataset.root={root}"] * ("mnist" in dataset), members, folder)
    widths = [m.widths for m in model_for([], plan.runs[0]).modules() if isinstance(m, MLP)]
    products = [sum(a * b for a, b in pairwise(network)) for network in widths]
    first_layers = [network[0] * network[1] for network in widths]
    # Only the products that the algorithm needs count, and none that we compute twice.
    if model == "gan":
        needed = 3 * products[0] - first_layers[0] + 8 * products[1] - 2 * first_layers[1]
    else:
        needed = 6 * sum(products)
    np.save(folder / "rows.npy", next(iter(plan.datasets.values())).dataset.train[:10_000])
    gflops = rate * 2 * 256 * needed / 1e9 if recipe == "plain" or model != "gan" else None
    return {"rate": rate, "start": start_up, "gflops": gflops, "limit": (limit + matrix_rate()) / 2, "widths": widths}


def peer(name, model, recipe, members, widths, folder, guess):
    import numpy as np

    rows, shape = np.load(folder / "rows.npy"), widths if model == "gan" else (widths[0], len(widths))
    if name == "usual":
        import torch
        import usual

        torch.set_num_threads(1)
        module = usual.GAN(*shape, (1e-4, 3e-4)) if model == "gan" else usual.RealNVP(*shape, 1e-4)
        return {"rate": usual.fit(module, rows, max(10, min(500, int(guess / 3))), folder)}
    import with_jax

    family = getattr(with_jax, f"{recipe}_{model}")
    rate, start = max(with_jax.measure(family(*shape, axis), rows, members, axis, SECONDS) for axis in (0, 1))
    return {"rate": rate, "start": start}


def measured(function, *arguments):
    command = [sys.executable, __file__, "--child", json.dumps([function, *arguments], default=str)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def child(function, *arguments):
    folders = [Path(a) if isinstance(a, str) and Path(a).is_absolute() else a for a in arguments]
    result = {"ours": ours, "peer": peer}[function](*folders)
    print(json.dumps(result | {"gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, help="the folder that holds MNIST/raw; without it, MNIST is left out")
    parser.add_argument("--only", nargs="+", help="models with sizes, such as gan1")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return child(*json.loads(args.child))
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(
        "| Model | Members | Recipe | gensweep | Of matmul, GFLOP/s | Usual | JAX | × usual | × JAX "
        "| Start-up s, ours/JAX | GB, ours/JAX |"
    )
    print("|---" * 11 + "|")
    for model, size, members, recipe, dataset, peers in CASES:
        if (args.only and f"{model}{size}" not in args.only) or ("mnist" in dataset and not args.mnist):
            continue
        with tempfile.TemporaryDirectory() as folder:
            own = measured("ours", model, size, members, recipe, dataset, args.mnist and args.mnist.resolve(), folder)
            theirs = {
                p: measured("peer", p, model, recipe, members, own["widths"], folder, own["rate"])
                for p in peers * (not args.no_peers)
            }
        cells = [f"{model} {size}{', MNIST' * ('mnist' in dataset)}", members, recipe, f"{own['rate']:,.0f}"]
        cells.append(f"{own['gflops'] / own['limit']:.0%} of {own['limit']:.0f}" if own["gflops"] else "")
        cells += [f"{theirs[p]['rate']:,.0f}" if p in theirs else "" for p in BOTH]
        cells += [f"{own['rate'] / theirs[p]['rate']:.1f}" if p in theirs else "" for p in BOTH]
        cells += [" / ".join(f"{r[key]:.1f}" for r in (own, theirs.get("jax")) if r) for key in ("start", "gb")]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
