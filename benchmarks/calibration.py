"""How often `gensweep compare` rejects, or flags as copies, two random halves of one file. 5% and 0% are right.

python benchmarks/calibration.py FILE [--no-header] [--rows 1000] [--trials 200]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import gensweep


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a CSV file with one record on each line")
    parser.add_argument("--header", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--rows", type=int, help="in each half (default: half of the file's)")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    args = parser.parse_args()
    lines = [line for line in args.file.read_text().splitlines() if line.strip()]
    header, records = lines[: args.header], np.array(lines[args.header :], object)
    rejected = flagged = 0
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "a.csv"), Path(folder, "b.csv")
        for seed in range(args.seed, args.seed + args.trials):
            drawn = np.random.default_rng(seed).permutation(records)[: args.rows and 2 * args.rows]
            for path, half in zip(paths, np.array_split(drawn, 2), strict=True):
                path.write_text("\n".join([*header, *half]))
            result = gensweep.compare(*paths, seed=seed)
            rejected += result.verdict == "distinguishable"
            flagged += result.copying.flagged or any(found.flagged for found in result.identifiers.values())
    print(f"{args.file.name}: of {args.trials} trials, {rejected} rejected and {flagged} flagged")


if __name__ == "__main__":
    main()
