"""Success against the expert's steps, for plain demonstrations and for takeovers by a scripted supervisor.

    python benchmarks/takeovers.py FOLDER [--seeds 0 1] [--sizes 25 100]

The base is that of benchmarks/finetuning.py. Its head learns from its own demonstrations and the new ones.
"""

import argparse
import statistics
from pathlib import Path

from finetuning import FEW_DEMOS, TASK, run_of, success
from runs import header, made, row, spread

from footwork import robots
from footwork.formats.dataset import Dataset
from footwork.workflows.loading import arm_of

OTHER_SEEDS, EPISODES, TOLERANCE = 1000, 300, 0.3
ROWS = {"demonstrations": (False, 0), "takeovers": (True, 0), "takeovers with RLIF's penalty": (True, 3)}


def measured(folder: Path, seed: int, size: int, is_supervised: bool, penalty: float) -> tuple[int, float]:
    """The expert's steps in the new episodes, and the success after learning from them."""
    base = run_of(folder, "base", seed).path.name
    first = made(folder, f"first{seed}", f"demos {TASK} --episodes {FEW_DEMOS} --seed {seed}").path
    how = f"--policy {base} --takeovers {TOLERANCE}" * is_supervised
    stem = f"{'takeovers' if is_supervised else 'more'}{seed}-{size}"
    new = made(folder, stem, f"demos {TASK} --episodes {size} --seed {seed + OTHER_SEEDS} {how}").path
    tuned = made(
        folder,
        f"{stem}-{penalty}",
        f"finetune {TASK} --method dagger --base {base} --demos {first.name} {new.name} --episodes 0 "
        f"--dagger.updates 800 --dagger.takeover-penalty {penalty} --threads 1 --seed {seed}",
    )
    episodes = Dataset(new, arm_of(robots.so101())).episodes(images=False)
    steps = sum(int(x.intervention.sum()) if is_supervised else len(x.joint_pos) for x in episodes)
    return steps, success(tuned.path, EPISODES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100], help="new episodes of each kind")
    args = parser.parse_args()
    header("New episodes", "The expert's new steps", "Success")
    for size in args.sizes:
        for name, how in ROWS.items():
            steps, rates = zip(*(measured(args.folder, seed, size, *how) for seed in args.seeds))
            row(f"{size} {name}", f"{statistics.fmean(steps):,.0f}", spread(rates, ".0%"))


if __name__ == "__main__":
    main()
