"""What `--init` saves when a reward term is added to go2-walk, and whether the robot keeps walking meanwhile.

    python benchmarks/warm_start.py FOLDER [--term power] [--seeds 0 1 2]

One run trains from scratch for the recipe's steps, and one from the shipped policy for half of them, as
docs/improving.md advises. Runs that FOLDER has already are kept.
The errors are those of each step, under training's pushes.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from runs import header, row, spread

import footwork
from footwork.tasks import registry, rewards
from footwork.tasks.task import Reward, Task
from footwork.tasks.world import World
from footwork.workflows.training.folder import RunFolder

SHIPPED, SCORING_SEED, EPISODES = "go2-walk", 1_000_003, 100
GENTLY = {"actor_lr_fraction": 0.25}
METRICS = {"new": ".3g", "speed_error": ".2f", "success_rate": ".0%"}


def power_w(world: World) -> torch.Tensor:
    return (world.joint_torque * world.joint_vel).clamp(min=0).sum(1)


TERMS = {"power": Reward(-0.01, power_w), "slip": Reward(-2.0, rewards.feet_slip)}


def with_term(name: str) -> Task:
    task, reward = registry.make(SHIPPED), TERMS[name]
    return replace(
        task, rewards={**task.rewards, "new": reward}, metrics={**task.metrics, "new": reward.term}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--term", choices=TERMS, default="power")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    task = with_term(args.term)
    steps = task.recipes.train[task.recipes.algo].steps

    def trained(kind: str, seed: int, **options: object) -> Path:
        run = RunFolder(args.folder / f"{args.term}-{kind}-{seed}")
        if not run.policy.exists():
            footwork.train(task, out=run.path, seed=seed, threads=1, progress=False, **options)
        return run.policy

    rows = {
        "The shipped policy": [SHIPPED],
        f"From scratch, {steps:,} steps": [trained("scratch", seed) for seed in args.seeds],
        f"`--init`, {steps // 2:,} steps": [
            trained("init", x, init=SHIPPED, steps=steps // 2, warm_start=GENTLY) for x in args.seeds
        ],
    }
    header("Policy", args.term.capitalize(), "Speed error, m/s", "Episodes with no fall")
    for label, policies in rows.items():
        scores = [
            footwork.evaluate(x, task=task, episodes=EPISODES, seed=SCORING_SEED).metrics for x in policies
        ]
        row(label, *(spread((x[name].mean for x in scores), form) for name, form in METRICS.items()))


if __name__ == "__main__":
    main()
