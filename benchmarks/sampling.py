"""What users wait for after training: whole commands, with start-up and files.

python benchmarks/sampling.py ADULT.DATA

It also times a million rows of `flow_matching` in the process, with its 12 solver steps and with 6.
"""

import sys
import tempfile
import time
from pathlib import Path

from sweep import command
from tables import adult

import gensweep

ROWS = 10**6


def solvers(folder):
    words = ["model=flow_matching", "dataset=moons,blobs", "trainer.checks=0", "score.redraws=10"]
    for name in ("12", "6"):
        command("train", "-m", *words, f"model.solver_steps={name}", f"hydra.sweep.dir={folder / name}")
        models = [gensweep.load(run) for run in sorted((folder / name / "runs").iterdir())]
        start = time.perf_counter()
        models[0].sample(ROWS)
        seconds, fits = time.perf_counter() - start, ", ".join(f"{model.scores['kl']:.3f}" for model in models)
        print(f"flow_matching, {name} steps: {seconds:.1f} s; KL on blobs and moons {fits}", flush=True)


def main(path):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        real, run, few = folder / "adult.csv", folder / "run", folder / "few.csv"
        adult(path).to_csv(real, index=False)
        for title, words in {
            "--help": ["--help"],
            "train": ["train", "model=trees", "dataset=table", f"dataset.path={real}", f"hydra.run.dir={run}"],
            "sample, 30,000 rows": ["sample", run, "-n", 30_000, "-o", few],
            "sample, a million rows": ["sample", run, "-n", ROWS, "-o", folder / "many.csv"],
            "compare": ["compare", real, few],
            "score": ["score", run],
            "report": ["report", run],
        }.items():
            print("{}: {:.1f} s, {:.1f} GB".format(title, *command(*words)), flush=True)
        solvers(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
