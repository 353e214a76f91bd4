"""Train the tasks for an arm from state, and score the exported files on the mujoco backend.

    python benchmarks/arms.py FOLDER [--tasks lift stack ...] [--seeds 0 1] [--robot NAME]

A run that is in FOLDER already is only scored.
"""

import argparse
import time
from pathlib import Path

import footwork

EPISODES, SCORING_SEED = 300, 777


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=["lift", "stack", "push", "so101-pick"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--robot")
    args = parser.parse_args()
    for task in args.tasks:
        for seed in args.seeds:
            out, began, cost = args.folder / f"{task}-{seed}", time.process_time(), ""
            if not out.exists():
                footwork.train(task, out=out, seed=seed, robot=args.robot, threads=1, progress=False)
                cost = f", after {(time.process_time() - began) / 60:.1f} CPU-minutes"
            scores = footwork.evaluate(out, episodes=EPISODES, seed=SCORING_SEED, backend="mujoco")
            print(f"{task}, seed {seed}: {scores.metrics['success_rate'].mean:.1%}{cost}", flush=True)


if __name__ == "__main__":
    main()
