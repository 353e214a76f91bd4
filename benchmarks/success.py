"""How often a task's trained policies succeed on the `mujoco` backend, which they were not trained on.

    python benchmarks/success.py FOLDER {arms,hand,getup,pixels} [--seeds 0 1] [--model FILE] [--robot DIR]

Each row trains what FOLDER lacks, on one thread. The exported files are scored on unseen episodes, under the
task's whole domain randomization. --model adds the nominal case of `footwork check` on a maker's model.
--robot adds a row of `lift` on that arm.
"""

import argparse
from pathlib import Path

from runs import header, minutes, row, spread, trained

import footwork
from footwork.workflows.checking import check

EPISODES, SCORING_SEED, CHECK_TRIALS = 300, 777, 10
TABLES = {
    "arms": {
        "so101-reach": "so101-reach",
        "lift": "lift",
        "stack": "stack",
        "push": "push",
        "so101-pick-state": "so101-pick",
    },
    "hand": {"leap-spin": "leap-spin"},
    "getup": {"go2-getup": "go2-getup"},
    "pixels": {
        "lift-pixels": "lift --pixels --guide lift",
        "lift-sparse-guided": "lift --env.reward sparse --steps 3e5 --guide lift",
        "lift-sparse": "lift --env.reward sparse --steps 3e5",
    },
}
"""By the name of a run, what follows `footwork train`."""


def success(run: Path) -> float:
    scores = footwork.evaluate(run, episodes=EPISODES, seed=SCORING_SEED, backend="mujoco")
    return scores.metrics["success_rate"].mean


def success_on(model: Path, run: Path) -> float:
    """For a task whose check counts the episodes that fail."""
    return 1 - check(run, model=model, trials=CHECK_TRIALS, levels=0, seed=SCORING_SEED).nominal.error / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--model", type=Path)
    parser.add_argument("--robot", type=Path)
    args = parser.parse_args()
    rows = TABLES[args.table]
    if args.robot:
        rows |= {f"lift-{args.robot.name}": f"lift --robot {args.robot.resolve()}"}
    header(
        "`footwork train`", "Steps", "CPU-minutes", "Success", *["On the maker's model"] * bool(args.model)
    )
    for name, words in rows.items():
        task, _, flags = words.partition(" ")
        runs = [trained(args.folder, task, seed, flags, name) for seed in args.seeds]
        cells = [spread((success(x.path) for x in runs), ".0%")]
        if args.model and "--robot" not in flags and task != "so101-reach":
            cells.append(spread((success_on(args.model, x.path) for x in runs), ".0%"))
        row(f"`{words}`", f"{runs[0].steps:,}", minutes(runs), *cells)


if __name__ == "__main__":
    main()
