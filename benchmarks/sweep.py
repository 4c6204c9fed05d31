"""Whole commands, start-up and files included, beside the same sweep written the usual way on the same cores.

python benchmarks/sweep.py

The usual sweep is timed on one run for each core, all at once, and scaled. It is spared Hydra, scoring and pictures.
"""

import contextlib
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

RATIOS = ",".join(f"{a}:{b}" for a in range(1, 6) for b in range(a, 6))
RATES = ["-m", "model=gan", "size=1", "recipe=plain", "steps=2000", "lr.level=0.01,0.001,0.0001", f"lr.ratio={RATIOS}"]
DATASETS = "dataset=gmm,gmm_high,blobs,blobs_high,uniform,circles,circles_high,moons,moons_high,t_mixture"
CORES = len(psutil.Process().cpu_affinity())


def command(*words):
    """Seconds, and the peak memory of the whole process tree in GB, with shared pages counted once."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "gensweep", *map(str, words)], stdout=subprocess.DEVNULL)
    while True:
        with contextlib.suppress(psutil.TimeoutExpired):
            if process.wait(1):
                sys.exit(f"gensweep {words[0]} failed.")
            return time.perf_counter() - start, peak / 1e9
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_full_info().pss for p in (process, *process.children(recursive=True))))


def usual_run(folder):
    import torch
    import usual

    from gensweep.data.synthetic import planar

    torch.set_num_threads(1)
    rows, start = planar("blobs", noise=0.1).train, time.perf_counter()
    usual.fit(usual.GAN([1, 7, 13, 7, 2], [2, 11, 29, 11, 1], (1e-3, 3e-3)), rows, 2000, folder)
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command("train", "steps=1", f"hydra.run.dir={folder / 'warm'}")  # Numba compiles once for an installation.
        with multiprocessing.get_context("spawn").Pool(CORES) as pool:
            each = sum(pool.map(usual_run, [folder / f"usual{k}" for k in range(CORES)], 1)) / CORES
        print(f"The usual way: {each:.1f} s a run on each of {CORES} cores.")
        times = {}
        for runs, workers, more in ((45, CORES, []), (450, CORES, [DATASETS]), (450, 1, [DATASETS])):
            own = folder / f"{runs}-{workers}"
            seconds, memory = times[runs, workers] = command(
                "train", *RATES, *more, f"workers={workers}", f"hydra.sweep.dir={own}"
            )
            ratio = runs * each / workers / seconds
            print(
                f"{runs} runs, {workers} worker(s): {seconds:.1f} s, {memory:.2f} GB, {ratio:.1f} times the usual way.",
                flush=True,
            )
        print(f"{CORES} workers against one: {times[450, 1][0] / times[450, CORES][0]:.2f} times.")


if __name__ == "__main__":
    main()
