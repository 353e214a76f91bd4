"""What `--init` saves when a reward term is added to go2-walk, and whether the robot keeps walking meanwhile.

    python benchmarks/warm_start.py FOLDER [--terms power slip] [--seeds 0 1 2] [--threads N]

For each term, one run trains from scratch for the recipe's steps, and one from the shipped policy for a
quarter of them. Runs that FOLDER has already are kept. The exit status is 1 if a claim does not hold.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import footwork
from footwork.formats.policy_file import PolicyFile
from footwork.tasks import registry, rewards
from footwork.tasks.env import Env
from footwork.tasks.task import Reward, Task
from footwork.tasks.world import World
from footwork.workflows.loading import open_policy
from footwork.workflows.training.folder import RunFolder

SHIPPED, SCORING_SEED, CHECKPOINTS = "go2-walk", 1_000_003, 5


def power_w(world: World) -> torch.Tensor:
    return (world.joint_torque * world.joint_vel).clamp(min=0).sum(1)


TERMS = {"power": Reward(-0.01, power_w), "slip": Reward(-2.0, rewards.feet_slip)}


def with_term(name: str) -> Task:
    task, reward = registry.make(SHIPPED), TERMS[name]
    return replace(
        task, rewards={**task.rewards, "new": reward}, metrics={**task.metrics, "new": reward.term}
    )


def first_actions_differ_by(folder: Path) -> float:
    """The largest difference of joint targets between the shipped file and a run's first policy, in rad."""
    if not RunFolder(folder).policy.exists():
        footwork.train(SHIPPED, init=SHIPPED, out=folder, envs=64, progress=False, callback=lambda _: False)
    old, new = open_policy(SHIPPED), PolicyFile(RunFolder(folder).policy)
    env, worst = Env(registry.make(SHIPPED), 16, threads=1), 0.0
    for _ in range(100):
        target = old(env.sensors.inputs())
        worst = max(worst, float(np.abs(new(env.sensors.inputs()) - target).max()))
        env.drive(torch.from_numpy(target))
    return worst


def compare(name: str, seed: int, args: argparse.Namespace) -> bool:
    task = with_term(name)
    steps = task.recipes.train[task.recipes.algo].steps

    def trained(kind: str, **options: object) -> RunFolder:
        run = RunFolder(args.folder / f"{name}-{kind}-{seed}")
        if not run.policy.exists():
            footwork.train(task, out=run.path, seed=seed, threads=args.threads, progress=False, **options)
        return run

    def scored(label: str, policy: Path | str) -> list[float]:
        metrics = footwork.evaluate(policy, task=task, episodes=args.episodes, seed=SCORING_SEED).metrics
        row = [metrics[key].mean for key in ("new", "speed_error", "success_rate", "return")]
        print(
            f"| {name} | {seed} | {label} | {row[0]:.3g} | {row[1]:.3f} | {row[2]:.0%} | {row[3]:.1f} |",
            flush=True,
        )
        return row

    start = scored("shipped", SHIPPED)
    scratch = scored(f"from scratch, {steps:,}", trained("scratch").policy)
    saving = {"checkpoint_steps": steps // 4 // CHECKPOINTS, "keep_checkpoints": CHECKPOINTS}
    on_the_way = [
        scored(f"--init, {int(path.stem.removeprefix('step-')):,}", footwork.export(path, task=task))
        for path in trained("init", init=SHIPPED, steps=steps // 4, **saving).saved()
    ]
    worst_error, fewest_upright = max(start[1], scratch[1]), min(start[2], scratch[2])
    walks = all(row[1] < 1.25 * worst_error and row[2] > fewest_upright - 0.05 for row in on_the_way)
    return walks and on_the_way[-1][0] <= scratch[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--terms", nargs="+", choices=TERMS, default=list(TERMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--episodes", type=int, default=100)
    args = parser.parse_args()
    difference = first_actions_differ_by(args.folder / "unchanged")
    print(f"With nothing changed, the first targets are within {difference:.1g} rad of the file's.\n")
    print(
        "| Term | Seed | Policy, steps | The term | Speed error, m/s | No fall | Return |\n"
        + "|---" * 7
        + "|"
    )
    results = {
        f"{name}, seed {seed}": compare(name, seed, args) for name in args.terms for seed in args.seeds
    }
    failed = [case for case, held in results.items() if not held] + ["first actions"] * (difference > 1e-5)
    print(f"\nDoes not hold for: {'; '.join(failed)}" if failed else "\nEvery claim holds.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
