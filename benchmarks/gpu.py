"""A GPU against the same machine's cores.

python benchmarks/gpu.py [steps] [commands] [thesis]

steps     Member-steps a second of one stack: with CUDA graphs, without them, and on one core.
commands  Whole sweeps under each `trainer.accelerator`.
thesis    The estimate for the thesis's 2D grid; then that for a part of it, beside the part's real time.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from sweep import CORES, DATASETS, RATIOS, command
from throughput import steady_rate

STACKS = [("gan", 3, 1), ("gan", 3, 450), ("gan", 11, 20), ("realnvp", 2, 450), ("realnvp", 8, 30), ("spline", 3, 45)]
RATES = ["lr.level=0.01,0.001,0.0001", f"lr.ratio={RATIOS}"]
SWEEPS = {
    "one default GAN": ["model=gan"],
    "45 rates on ten datasets": ["-m", "model=gan", *RATES, DATASETS],
    "45 rates at size 8": ["-m", "model=gan", "size=8", "steps=4500", *RATES],
}
PART = ["dataset=moons", "epochs=25"]


def steps(folder):
    for model, size, members in STACKS:
        words = [f"model={model}", f"size={size}", "dataset=moons"]
        on_gpu = [*words, "trainer.accelerator=gpu", f"trainer.most_members={members}"]
        graphs, eager, core = (
            steady_rate(own, members, folder)[0]
            for own in (on_gpu, [*on_gpu, "trainer.fused=false"], [*words, "trainer.accelerator=cpu"])
        )
        ratios = f"{graphs / eager:.1f} times as many as without graphs, {graphs / core:.1f} times a core's"
        print(f"{model} {size}, {members} members: {graphs:,.0f} a second; {ratios}", flush=True)


def commands(folder):
    command("train", "steps=3", f"hydra.run.dir={folder / 'warm'}")  # Numba compiles once.
    for number, (title, words) in enumerate(SWEEPS.items()):
        for where in ("cpu", "gpu", "auto"):
            own = f"hydra.sweep.dir={folder / f'{where}{number}'}"
            print(
                f"{title}, {where}: {command('train', *words, f'trainer.accelerator={where}', own)[0]:.0f} s",
                flush=True,
            )


def thesis(folder):
    words = ["train", "experiment=thesis_2d", "trainer.accelerator=gpu", f"hydra.sweep.dir={folder / 'thesis'}"]
    for part in ([], PART):
        subprocess.run([sys.executable, "-m", "gensweep", *words, *part, "dry_run=true"], check=True)
    print(f"That part took {command(*words, *PART)[0]:.0f} s.")


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, {CORES} cores, torch {torch.__version__}", flush=True)
    for name in sys.argv[1:] or ("steps", "commands", "thesis"):
        with tempfile.TemporaryDirectory() as scratch:
            {"steps": steps, "commands": commands, "thesis": thesis}[name](Path(scratch))
