"""Clone Meta-World's experts from few demonstrations, and score each clone with a residual and without.

    python benchmarks/metaworld_residual.py --out runs/metaworld

It needs Meta-World, which docs/gymnasium.md says how to install. Every task gets the same settings.
"""

import argparse
import importlib
import sys
import time
from pathlib import Path

import numpy as np

import footwork

TASKS = ("reach-v3", "push-v3", "pick-place-v3", "door-open-v3", "peg-insert-side-v3")
EXAMPLES = Path(__file__).parents[1] / "examples"


def measure(name: str, args: argparse.Namespace) -> float:
    """Print one task's row, and return its gain."""
    task, out, began = f"gym:metaworld_tasks:{name}", args.out / f"{name}-{args.seed}", time.process_time()
    expert = importlib.import_module("metaworld_tasks").expert_of(name)
    demos = footwork.demonstrate(task, out / "demos", policy=expert, episodes=args.demos, seed=args.seed)
    base = footwork.imitate(demos.folder, task=task, out=out / "base", seed=args.seed).base
    options = {
        "steps": args.steps,
        "seed": args.seed,
        "episodes": args.episodes,
    }
    options |= {"algo": args.algo} if args.algo else {}
    done = footwork.finetune(
        task,
        base=base,
        out=out / "residual",
        residual={"bound": args.bound},
        threads=1,
        progress=False,
        **options,
    )
    gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*100 * np.array([done.gain.mean, *done.gain.interval]))
    cells = [name, f"{demos.episodes} of {demos.tries}", f"{done.before.mean:.1%}", f"{done.after.mean:.1%}"]
    print("|", " | ".join([*cells, gain, f"{time.process_time() - began:.0f} s"]), "|", flush=True)
    return done.gain.mean


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, help="Meta-World's names for them")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the runs")
    parser.add_argument("--seed", type=int, default=0, help="of the demonstrations and of both trainings")
    parser.add_argument("--demos", type=int, default=10, help="episodes to clone")
    parser.add_argument("--steps", type=int, default=36_000, help="the residual's, each of 3 of Meta-World's")
    parser.add_argument("--algo", help="the learner, if not the default")
    parser.add_argument("--bound", type=float, default=0.5, help="the most that the residual adds")
    parser.add_argument("--episodes", type=int, default=300, help="for each score")
    args = parser.parse_args()
    sys.path.append(str(EXAMPLES))
    print(
        "| Task | Expert's successes | Base | With the residual | Gain, in points | CPU time |\n"
        + "|---" * 6
        + "|"
    )
    print(f"Mean gain: {100 * np.mean([measure(name, args) for name in args.tasks]):+.1f} points")


if __name__ == "__main__":
    main()
