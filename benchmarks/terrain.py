"""How often policies cross 10 cm stairs and 20 degree slopes, on terrain that they were not trained on.

    python benchmarks/terrain.py [POLICY ...] [--backends mujoco lanes] [--tries 200] [--seed 1234]

A try starts in the middle of a tile at a random heading, under the task's whole randomization. It is told to
walk at 0.5 m/s and is steered to hold that heading. To succeed it leaves the tile in 15 s without a fall.
"""

import argparse

import torch

from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.legged import GROUND_FRICTION
from footwork.workflows.loading import open_policy, task_for

KINDS = ("stairs_up", "stairs_down", "slope_up", "slope_down")
SPEED, SECONDS = 0.5, 15.0


def crossing_rate(
    policy: PolicyFile, kind: str, backend: str, tries: int, seed: int, friction: list[float] | None
) -> float:
    terrain = {"kinds": [kind] * 8, "levels": 1, "stair_m": 0.1, "slope_deg": 20.0}
    terrain["scan"] = "height_scan" in policy.inputs
    changes = {"terrain": terrain, "episode_s": SECONDS}
    if friction:
        changes["randomization.friction"] = [x / GROUND_FRICTION for x in friction]
    task = task_for(policy, "go2-rough", changes, seed)
    robots = SimulatedRobots(policy, task, tries, backend=backend, seed=seed)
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
    parser.add_argument("policies", nargs="*", default=["go2-rough", "go2-walk"])
    parser.add_argument("--backends", nargs="+", default=["mujoco", "lanes"])
    parser.add_argument("--tries", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1234)
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--friction", nargs=2, type=float, help="a range in place of the task's")
    args = parser.parse_args()
    torch.set_num_threads(1)
    print(f"| Policy | Backend | {' | '.join(args.kinds)} |\n|{'---|' * (2 + len(args.kinds))}")
    for name in args.policies:
        for backend in args.backends:
            rates = [
                crossing_rate(open_policy(name), kind, backend, args.tries, args.seed, args.friction)
                for kind in args.kinds
            ]
            print(f"| {name} | {backend} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
