"""How often trackers finish their clips on a maker's model in plain MuJoCo, with and without pushes.

    python benchmarks/tracking.py runs/dance runs/jump --model g1/scene_rev_1_0.xml --push 0.3

The runs are those of `footwork check`: from standing, with sensor noise and 10 ms of delay, and a kick in a
random direction every 2.5 s.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from footwork.sim2real.check import plant
from footwork.tasks.tracking.scenarios import NOMINAL, ClipScenario
from footwork.workflows.loading import open_policy


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("policies", nargs="+", help="policy files, run folders or shipped names")
    parser.add_argument("--model", type=Path, required=True, help="an MJCF that no training saw")
    parser.add_argument("--push", type=float, nargs="+", default=[0.0, 0.3], help="kicks, in m/s")
    parser.add_argument("--trials", type=int, default=20)
    args = parser.parse_args()
    for name in args.policies:
        policy = open_policy(name)
        scenario = ClipScenario(plant.load(args.model, policy.info, legged=True), policy, args.trials, 0)
        for push in args.push:
            for clip in scenario(replace(NOMINAL, push=push)).performances:
                error = "" if clip.body_error_cm is None else f", {clip.body_error_cm:.1f} cm off"
                print(f"{name}, {clip.clip}, at {push} m/s: {clip.finished} of {args.trials} finish{error}")


if __name__ == "__main__":
    main()
