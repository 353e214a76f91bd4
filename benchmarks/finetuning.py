"""What each way of improving the built-in VLA gains on `so101-pick`, and what it costs.

    python benchmarks/finetuning.py FOLDER [--seeds 0 1] [--rows base flow ...]

Each row trains what it needs into FOLDER on one thread, unless that is there, and scores the exported files.
"""

import argparse
from pathlib import Path

from runs import Run, header, made, minutes, row, seed_flag, spread

import footwork

TASK, SCORING_SEED = "so101-pick", 1_000_003
FEW_DEMOS = 50
"""Few enough to leave a base that fails often."""
METHODS = {
    "residual": "",
    "flow": "--method flow",
    "flow_sparse": "--method flow --steps 1e6 --env.reward sparse --flow.gamma 0.95 --flow.gae-lambda 0.8",
    "dagger": "--method dagger",
}
ROWS = ("base", "more_demos", *METHODS)


def run_of(folder: Path, name: str, seed: int) -> Run:
    """The run of one row. A base learns from the first episodes of the seed's demonstrations."""
    if name in METHODS:
        command = f"finetune {TASK} {METHODS[name]} --base {run_of(folder, 'base', seed).path.name}"
    else:
        made(folder, f"demos{seed}", f"demos {TASK} --episodes {4 * FEW_DEMOS}{seed_flag(seed)}")
        command = f"imitate demos{seed} --episodes {FEW_DEMOS * (1 if name == 'base' else 4)}"
    return made(folder, f"{name}{seed}", f"{command} --threads 1{seed_flag(seed)}")


def success(policy: Path | str, episodes: int, task: str = TASK) -> float:
    """The success rate on unseen episodes."""
    return (
        footwork.evaluate(policy, task=task, episodes=episodes, seed=SCORING_SEED)
        .metrics["success_rate"]
        .mean
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--episodes", type=int, default=500)
    args = parser.parse_args()
    header("Row", "Steps", "CPU-minutes", "Success")
    for name in args.rows:
        runs = [run_of(args.folder, name, seed) for seed in args.seeds]
        steps = runs[0].steps if name in METHODS else 0
        row(name, f"{steps:,}", minutes(runs), spread((success(x.path, args.episodes) for x in runs), ".0%"))


if __name__ == "__main__":
    main()
