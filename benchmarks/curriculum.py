"""The command curriculum beside uniform sampling, by the area of commands that are tracked at equal steps.

    python benchmarks/curriculum.py FOLDER [--seeds 0 1 2] [--steps 3000000]

Both train go2-run on vx from -1 to 4.5 m/s and yaw rates up to 3 rad/s, much of which is out of reach. Then
4 randomized robots, with no pushes, try the middle of each cell of 0.5 m/s by 0.5 rad/s: 2 s to speed up, and
3 s that count. A robot tracks its command if it does not fall, and its mean velocity and yaw rate are both
within a tolerance, in m/s and rad/s. Policies in FOLDER already are kept.
"""

import argparse
from pathlib import Path

import torch
from runs import header, row, spread, trained

from footwork.sim2real.simulated import SimulatedRobots
from footwork.workflows.loading import open_policy, task_for

COMMANDS = {"forward": 4.5, "backward": 1.0, "turn": 3.0}
CELL, TRIES, RAMP_S, COUNTED_S = 0.5, 4, 2.0, 3.0
TOLERANCES = (0.25, 0.5)


def errors(path: Path) -> torch.Tensor:
    """The larger of each robot's two errors, as (vx, yaw rate, tries). It is infinite after a fall."""
    ends = (-COMMANDS["backward"], COMMANDS["forward"]), (-COMMANDS["turn"], COMMANDS["turn"])
    vx, yaw_rate = (torch.arange(low + CELL / 2, high, CELL) for low, high in ends)
    command = torch.cartesian_prod(vx, torch.zeros(1), yaw_rate).repeat_interleave(TRIES, 0)
    policy = open_policy(path)
    task = task_for(policy, "go2-run", {"randomization.push_speed": 0.0, "randomization.push_spin": 0.0}, 0)
    robots = SimulatedRobots(policy, task, len(command), backend="lanes", seed=1000)
    env, fell, twists = robots.env, torch.zeros(len(command), dtype=torch.bool), []
    ramp_steps, counted_steps = (round(x / task.control_dt) for x in (RAMP_S, COUNTED_S))
    for step in range(ramp_steps + counted_steps):
        env.hold_command(command * min(1, step / ramp_steps))
        robots.step()
        twists.append(env.world.base_twist_h.clone())
        if env.ended:
            fell[env.ended.ids] = True
            robots.reset(env.ended.ids)
    off = torch.stack(twists[ramp_steps:]).mean(0) - command
    worst = off[:, :2].norm(dim=1).maximum(off[:, 2].abs())
    return worst.masked_fill(fell, torch.inf).view(len(vx), len(yaw_rate), TRIES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=3_000_000)
    args = parser.parse_args()
    torch.set_num_threads(1)
    flags = " ".join(f"--env.commands.{name} {x}" for name, x in COMMANDS.items()) + f" --steps {args.steps}"
    header("Sampling", *(f"Area within {x}" for x in TOLERANCES), "Falls")
    for name, more in (("curriculum", "--env.commands.curriculum True"), ("uniform", "")):
        runs = [trained(args.folder, "go2-run", seed, f"{flags} {more}", name) for seed in args.seeds]
        seeds = [errors(run.path) for run in runs]
        areas = [
            spread(((x < most).sum().item() / TRIES * CELL**2 for x in seeds), ".1f") for most in TOLERANCES
        ]
        row(name.capitalize(), *areas, spread((x.isinf().float().mean().item() for x in seeds), ".1%"))


if __name__ == "__main__":
    main()
