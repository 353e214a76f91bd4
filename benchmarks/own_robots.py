"""Import robots with no flags, train each to walk, and check it on its own source file.

    python benchmarks/own_robots.py FOLDER solo12.urdf go1.urdf [--seeds 0 1]

Each run has one thread. What FOLDER has already is kept.
"""

import argparse
from pathlib import Path

from runs import header, made, minutes, row, trained
from walking import cells, measured

COLUMNS = ("Passes the check", "Speed error, m/s", "Fastest command, m/s", "Speed under it, m/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    args = parser.parse_args()
    header("File", "CPU-minutes", *COLUMNS)
    for file in args.files:
        robot = made(args.folder, f"robot-{file.stem}", f"import '{file.resolve()}'").path.name
        runs = [trained(args.folder, "walk", seed, f"--robot {robot}", file.stem) for seed in args.seeds]
        seeds = [measured(run.path, file, shoves=()) for run in runs]
        row(f"`{file.name}`", minutes(runs), *cells(seeds, COLUMNS))


if __name__ == "__main__":
    main()
