"""How often policies cross 10 cm stairs and 20 degree slopes, on terrain that they were not trained on.

    python benchmarks/terrain.py FOLDER [--tasks go2-rough go2-walk] [--seeds 0 1] [--backend mujoco]

A try starts in the middle of a tile at a random heading, under the task's whole randomization. It is told to
walk at 0.5 m/s and is steered to hold that heading. To succeed it leaves the tile in 15 s without a fall.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
from runs import header, row, spread, trained

from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.legged import GROUND_FRICTION
from footwork.workflows.loading import open_policy, task_for

KINDS = ("stairs_up", "stairs_down", "slope_up", "slope_down")
SPEED, SECONDS, SCORING_SEED = 0.5, 15.0, 1234


def crossing_rate(
    policy: PolicyFile, kind: str, backend: str, tries: int, friction: list[float] | None
) -> float:
    terrain = {"kinds": [kind] * 8, "levels": 1, "stair_m": 0.1, "slope_deg": 20.0}
    terrain["scan"] = "height_scan" in policy.inputs
    changes = {"terrain": terrain, "episode_s": SECONDS}
    if friction:
        changes["randomization.friction"] = [x / GROUND_FRICTION for x in friction]
    task = task_for(policy, "go2-rough", changes, SCORING_SEED)
    robots = SimulatedRobots(policy, task, tries, backend=backend, seed=SCORING_SEED)
    env, running, crossed = robots.env, torch.ones(tries, dtype=torch.bool), 0
    first_cos, first_sin = env.world.heading
    while running.any():
        cos, sin = env.world.heading
        turn = 1.5 * torch.atan2(first_sin * cos - first_cos * sin, first_cos * cos + first_sin * sin)
        env.hold_command(torch.stack([0 * turn + SPEED, 0 * turn, turn.clamp(-0.8, 0.8)], 1))
        robots.step()
        if env.ended:
            ids = env.ended.ids
            crossed += int(
                (running[ids] & task.truncations["crossed"](env.world)[ids] & ~env.ended.failed).sum()
            )
            running[ids] = False
            robots.reset(ids)
    return crossed / tries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=["go2-rough", "go2-walk"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--backend", default="mujoco")
    parser.add_argument("--tries", type=int, default=200)
    parser.add_argument("--friction", nargs=2, type=float, help="a range in place of the task's")
    args = parser.parse_args()
    torch.set_num_threads(1)
    header("Policy", *KINDS)
    for task in args.tasks:
        policies = [open_policy(trained(args.folder, task, seed).path) for seed in args.seeds]
        cross = partial(crossing_rate, backend=args.backend, tries=args.tries, friction=args.friction)
        row(f"`{task}`", *(spread((cross(x, kind) for x in policies), ".0%") for kind in KINDS))


if __name__ == "__main__":
    main()
