"""What each way of improving the built-in VLA gains on `so101-pick`, and what it costs.

    python benchmarks/finetuning.py FOLDER [--seed 0] [--rows base flow ...]

Each row trains what it needs into FOLDER on one thread, unless that is there, and scores the exported files.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import footwork
from footwork.workflows.loading import open_file

TASK, SCORING_SEED = "so101-pick", 1_000_003
FEW_DEMOS = 50
"""Few enough to leave a base that fails often."""
METHODS = {
    "residual": {},
    "flow": {"method": "flow"},
    "flow_sparse": {
        "method": "flow",
        "steps": 1_000_000,
        "env": {"reward": "sparse"},
        "flow": {"gamma": 0.95, "gae_lambda": 0.8},
    },
    "dagger": {"method": "dagger"},
}


def made(path: Path, make) -> Path:
    """The path, which `make` fills unless it exists."""
    if not path.exists():
        began = time.process_time()
        make(out=path)
        print(f"made {path.name} in {(time.process_time() - began) / 60:.1f} CPU-minutes", flush=True)
    return path


def base_of(folder: Path, seed: int, name: str = "base", episodes: int = FEW_DEMOS) -> Path:
    """A base from the first episodes of the seed's demonstrations."""
    demos = made(
        folder / f"demos{seed}", partial(footwork.demonstrate, TASK, episodes=4 * FEW_DEMOS, seed=seed)
    )
    options = {"episodes": episodes, "seed": seed, "threads": 1, "progress": False}
    return made(folder / f"{name}{seed}", partial(footwork.imitate, demos, **options))


def success(policy: Path, episodes: int) -> str:
    """The success rate on unseen episodes, with its 95% interval."""
    rate = footwork.evaluate(policy, task=TASK, episodes=episodes, seed=SCORING_SEED).metrics["success_rate"]
    return "{:.1%} ({:.1%} to {:.1%})".format(rate.mean, *rate.interval)


def main() -> None:
    """Print the rows of a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    rows = ("base", "more_demos", *METHODS)
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--episodes", type=int, default=500)
    args = parser.parse_args()
    for name in args.rows:
        policy = base_of(args.folder, args.seed, *((name, 4 * FEW_DEMOS) if name == "more_demos" else ()))
        if name in METHODS:
            options = {"base": policy, "seed": args.seed, "threads": 1, "episodes": 0, **METHODS[name]}
            policy = made(args.folder / f"{name}{args.seed}", partial(footwork.finetune, TASK, **options))
        steps = open_file(policy).info.training.steps if name in METHODS else 0
        print(f"| {name} | {steps:,} | {success(policy, args.episodes)} |", flush=True)


if __name__ == "__main__":
    main()
