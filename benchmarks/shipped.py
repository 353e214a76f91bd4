"""Train the shipped policies again, each by the command in its metadata, and print what that takes.

    python benchmarks/shipped.py FOLDER [POLICY ...] [--install]

With --install, the new files replace those in footwork/assets/policies. A command repeats its policy's
settings, but not its weights: those also depend on the CPU, and on the rounding of the physics.
"""

import argparse
import shutil
from pathlib import Path

from finetuning import run_of
from runs import Run, header, made, row, seed_flag

from footwork.formats.locating import SHIPPED, find_policy
from footwork.workflows.loading import open_file

THREE_TASKS = ("so101-stack", "so101-pick", "so101-push")
RUN_NAMES = {"so101-pick-base": "dagger0"}
"""Where another policy's command names the run."""


def base_of_three_tasks(folder: Path, seed: int) -> Run:
    """The base that `so101-stack` is fine-tuned from."""
    demos = [
        made(folder, f"demos-{task}-{seed}", f"demos {task} --episodes 100{seed_flag(seed)}").path.name
        for task in THREE_TASKS
    ]
    flags = f"--views 2 --head-updates 1000 --threads 1{seed_flag(seed)}"
    return made(folder, f"three{seed}", f"imitate {' '.join(demos)} {flags}")


FIRST = {
    "so101-pick-base": lambda folder: run_of(folder, "base", 0),
    "so101-pick": lambda folder: rebuilt(folder, "so101-pick-base"),
    "so101-stack": lambda folder: base_of_three_tasks(folder, 0),
}
"""What makes the run that a policy's command starts from."""


def command_of(name: str) -> str:
    return open_file(SHIPPED / f"{name}.onnx").info.training.command


def rebuilt(folder: Path, name: str) -> Run:
    if name in FIRST:
        FIRST[name](folder)
    return made(folder, RUN_NAMES.get(name, f"{name}-0"), command_of(name).removeprefix("footwork "))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("policies", nargs="*", default=sorted(path.stem for path in SHIPPED.glob("*.onnx")))
    parser.add_argument("--install", action="store_true")
    args = parser.parse_args()
    header("Policy", "Command", "Steps", "CPU-minutes")
    for name in args.policies:
        run = rebuilt(args.folder, name)
        row(f"`{name}`", f"`{command_of(name)}`", f"{run.steps:,}", f"{run.cpu_minutes:.1f}")
        if args.install:
            shutil.copyfile(find_policy(run.path), SHIPPED / f"{name}.onnx")


if __name__ == "__main__":
    main()
