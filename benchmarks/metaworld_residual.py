"""Clone Meta-World's experts from few demonstrations, and score each clone with a residual and without.

    python benchmarks/metaworld_residual.py FOLDER [TASK ...] [--seeds 0 1]

It needs Meta-World, which docs/gymnasium.md says how to install. Every task gets the same settings.
"""

import argparse
import importlib
import sys
from pathlib import Path

from runs import header, row, spread

import footwork

TASKS = ("reach-v3", "push-v3", "pick-place-v3", "door-open-v3", "peg-insert-side-v3")
EXAMPLES = Path(__file__).parents[1] / "examples"


def measure(name: str, seed: int, args: argparse.Namespace) -> tuple[float, float]:
    """The success of the clone, alone and with its residual."""
    task, out = f"gym:metaworld_tasks:{name}", args.folder / f"{name}-{seed}"
    expert = importlib.import_module("metaworld_tasks").expert_of(name)
    demos = footwork.demonstrate(task, out / "demos", policy=expert, episodes=args.demos, seed=seed)
    base = footwork.imitate(demos.folder, task=task, out=out / "base", seed=seed).base
    options = {
        "steps": args.steps,
        "seed": seed,
        "episodes": args.episodes,
        "residual": {"bound": args.bound},
    }
    done = footwork.finetune(task, base=base, out=out / "residual", threads=1, progress=False, **options)
    return done.before.mean, done.after.mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", default=TASKS, help="Meta-World's names for them")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--demos", type=int, default=10, help="episodes to clone")
    parser.add_argument("--steps", type=int, default=24_000, help="the residual's, each of 3 of Meta-World's")
    parser.add_argument("--bound", type=float, default=0.5, help="the most that the residual adds")
    parser.add_argument("--episodes", type=int, default=200, help="for each score")
    args = parser.parse_args()
    sys.path.append(str(EXAMPLES))
    header("Task", "The base", "With the residual")
    for name in args.tasks:
        row(
            f"`{name}`", *(spread(x, ".0%") for x in zip(*(measure(name, seed, args) for seed in args.seeds)))
        )


if __name__ == "__main__":
    main()
