"""How often trackers finish their clips on a maker's model in plain MuJoCo, under pushes.

    python benchmarks/tracking.py FOLDER g1/scene.xml default=0.5 jump.bvh=0.3 [--flags="--init g1-track"]

Each row is a clip, with the size of its kicks in m/s. `footwork train g1-track` makes the runs that FOLDER
lacks. The trials are those of `footwork check`: from standing, with sensor noise and 10 ms of delay, and a
kick in a random direction every 2.5 s.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from runs import header, minutes, row, spread, trained

from footwork.sim2real.check import plant
from footwork.tasks.scenario import Performance
from footwork.tasks.tracking.scenarios import NOMINAL, ClipScenario
from footwork.workflows.loading import open_policy

TASK, TRIALS = "g1-track", 20


def performance(run: Path, model: Path, push_m_s: float) -> Performance:
    policy = open_policy(run)
    scenario = ClipScenario(plant.load(model, policy.info, legged=True), policy, TRIALS, 0)
    return scenario(replace(NOMINAL, push=push_m_s)).performances[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path, help="an MJCF that no training saw")
    parser.add_argument("clips", nargs="+", metavar="CLIP=PUSH")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--flags", default="", help="for each training")
    args = parser.parse_args()
    header("Clip", "Steps", "CPU-minutes", "Kick, m/s", "Trials that finish", "Their body error, cm")
    for clip, _, push in (x.rpartition("=") for x in args.clips):
        flags = args.flags if clip == "default" else f"--motion '{Path(clip).resolve()}' {args.flags}"
        name = "-".join(
            [TASK, *re.findall(r"\w+", f"{Path(clip).stem.removeprefix('default')} {args.flags}")]
        )
        runs = [trained(args.folder, TASK, seed, flags, name) for seed in args.seeds]
        results = [performance(run.path, args.model, float(push)) for run in runs]
        finished = spread((x.finished / x.runs for x in results), ".0%")
        error = spread((x.body_error_cm or float("nan") for x in results), ".1f")
        row(Path(clip).name, f"{runs[0].steps:,}", minutes(runs), push, finished, error)


if __name__ == "__main__":
    main()
