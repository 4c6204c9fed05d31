"""A user's own code under gensweep, beside the same code under Lightning alone. Steps a second, on one core.

python benchmarks/own_code.py

The two sides take turns, and each figure is the median of its turns. Linux only.
"""

import logging
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
import usual
from pytorch_lightning import Callback, Trainer
from throughput import steady_rate
from torch.utils.data import DataLoader, RandomSampler

from gensweep.data.synthetic import planar

TURNS, STEPS = 3, 400
ROWS = planar("moons", noise=0.1).train
OWN_GAN = ["generator._target_=usual.generator", "discriminator._target_=usual.discriminator", "recipe=plain"]


class Clock(Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.ended = time.perf_counter()
        self.started = getattr(self, "started", self.ended)


def bare_trainer(folder, ready_made):
    """With a `DataLoader` over rows, as usual, or over batches that cost nothing."""
    from examples.vae import VAE

    rows, clock = torch.as_tensor(ROWS).float(), Clock()
    if ready_made:
        loader = DataLoader(list(rows[torch.randint(len(rows), (STEPS, 256))]), None)
    else:
        loader = DataLoader(rows, 256, sampler=RandomSampler(rows, True, 256 * STEPS))
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}
    Trainer(accelerator="cpu", max_epochs=1, callbacks=[clock], default_root_dir=folder, **quiet).fit(
        VAE((2,), 1e-3), loader
    )
    return (STEPS - 1) / (clock.ended - clock.started)


def compare(title, ours, **peers):
    rates = {name: [] for name in ("gensweep", *peers)}
    for _ in range(TURNS):
        for name, measure in {"gensweep": ours, **peers}.items():
            with tempfile.TemporaryDirectory() as folder:
                rates[name].append(measure(Path(folder)))
    own, *theirs = map(statistics.median, rates.values())
    ratios = (f"{own / rate:.2f} × {name} ({rate:,.0f})" for name, rate in zip(peers, theirs, strict=True))
    print(f"{title}: {own:,.0f}, {', '.join(ratios)}", flush=True)


def on_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")


def main():
    sys.path.append(str(Path(__file__).parents[1]))
    on_one_core()
    widths = [1, 7, 13, 7, 2], [2, 11, 29, 11, 1]
    compare(
        "45 rates of a user's own MLP GAN",
        lambda folder: steady_rate([*OWN_GAN, "dataset=moons"], 45, folder)[0],
        usual=lambda folder: usual.fit(usual.GAN(*widths, (1e-4, 3e-4)), ROWS, STEPS, folder),
    )
    compare(
        "The example VAE",
        lambda folder: steady_rate(["model._target_=examples.vae.VAE", "dataset=moons"], 1, folder)[0],
        bare=lambda folder: bare_trainer(folder, False),
        bare_with_ready_batches=lambda folder: bare_trainer(folder, True),
    )


if __name__ == "__main__":
    main()
