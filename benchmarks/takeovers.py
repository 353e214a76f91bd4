"""Success against the expert's steps, for plain demonstrations and for takeovers by a scripted supervisor.

    python benchmarks/takeovers.py FOLDER [--seed 0]

The base is that of benchmarks/finetuning.py. Its head learns from its own demonstrations and the new ones.
"""

import argparse
from functools import partial
from pathlib import Path

from finetuning import FEW_DEMOS, TASK, base_of, made, success

import footwork
from footwork import robots
from footwork.formats.dataset import Dataset
from footwork.workflows.loading import arm_of

OTHER_SEEDS = 1000
ROWS = {"demonstrations": (False, 0), "takeovers": (True, 0), "takeovers with RLIF's penalty": (True, 3)}


def main() -> None:
    """Print the rows of a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", type=int, nargs="+", default=(25, 100), help="new episodes of each kind")
    parser.add_argument("--tolerance", type=float, default=0.3, help="the supervisor's")
    parser.add_argument("--episodes", type=int, default=300, help="for each score")
    args = parser.parse_args()
    folder, seed, record = args.folder, args.seed, partial(footwork.demonstrate, TASK)
    base = base_of(folder, seed)
    first = made(folder / f"first{seed}", partial(record, episodes=FEW_DEMOS, seed=seed))
    for size in args.sizes:
        for name, (is_supervised, penalty) in ROWS.items():
            how = {"policy": base, "takeovers": args.tolerance} if is_supervised else {}
            stem = f"{name.split()[0]}{seed}-{size}"
            new = made(folder / stem, partial(record, episodes=size, seed=seed + OTHER_SEEDS, **how))
            dagger = {"updates": 800, "takeover_penalty": penalty}
            options = {"base": base, "demos": [first, new], "dagger": dagger, "seed": seed, "threads": 1}
            tune = partial(footwork.finetune, TASK, method="dagger", episodes=0, progress=False, **options)
            tuned = made(folder / f"{stem}-{penalty}", tune)
            episodes = Dataset(new, arm_of(robots.so101())).episodes(images=False)
            steps = sum(x.intervention.sum() if is_supervised else len(x.joint_pos) for x in episodes)
            print(f"| {size} episodes of {name} | {steps:,} | {success(tuned, args.episodes)} |", flush=True)


if __name__ == "__main__":
    main()
