"""What the residual gains, what else would, and whether the VLA still matters.

    python benchmarks/residual.py FOLDER [--seed 0] [--rows base residual ...] [--threads N]

Each row trains what it needs into FOLDER, unless that is there already, and scores the exported files.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import footwork
from footwork.formats.vla.base import BaseFile, Plan, View
from footwork.tasks.residual import RECIPES
from footwork.workflows.training.recipes import DEMONSTRATIONS, RESIDUAL_ALGO

SCORING_SEED = 1_000_003
NEW_WORDINGS = (
    "drop the {colour} brick on the yellow circle",
    "could you bring me the {colour} box? leave it on the pad",
    "grab {colour}",
    "I want the {colour} dice in the marked spot",
)


class Tampered(BaseFile):
    def __init__(self, path: Path, fault: str) -> None:
        super().__init__(path)
        self.fault, self.first = fault, None

    def __call__(self, view: View) -> Plan:
        if self.fault == "blank":
            view = view._replace(images={name: np.zeros_like(x) for name, x in view.images.items()})
        chunk, features = super().__call__(view)
        self.first = chunk[:1] if self.first is None else self.first
        stand_ins = {"frozen": self.first, "zeroed": 0.0, "still": view.joint_pos[:, None]}
        return Plan(np.broadcast_to(stand_ins.get(self.fault, chunk), chunk.shape), features)


def rows(folder: Path, seed: int, threads: int | None) -> dict:
    """By name, a function that gives the policy and the options of its evaluations."""
    common = {"seed": seed, "threads": threads, "progress": False}

    def made(name: str, make) -> Path:
        path, began = folder / name, time.monotonic()
        if not path.exists():
            make(path)
            print(f"made {name} in {time.monotonic() - began:.0f} s", flush=True)
        return path

    def base(name: str = "base", times: int = 1, policy: Path | None = None) -> Path:
        options = {"episodes": times * DEMONSTRATIONS, "seed": seed, "policy": policy}
        demos = made(f"{name}-demos", lambda out: footwork.demonstrate("so101-pick", out, **options))
        return made(name, lambda out: footwork.imitate(demos, out=out, **common))

    def residual(sees: str = "objects") -> Path:
        options = {"base": base(), "residual": {"sees": sees}, "episodes": 0, **common}
        return made(sees, lambda out: footwork.finetune("so101-pick", out=out, **options))

    def scratch() -> Path:
        options = {
            "algo": RESIDUAL_ALGO,
            "steps": RECIPES[RESIDUAL_ALGO].steps,
            "env": {"reward": "sparse"},
        }
        return made("scratch", lambda out: footwork.train("so101-pick", out=out, **options, **common))

    def tampered(fault: str, sees: str = "objects"):
        return lambda: (residual(sees), [{"base": Tampered(base(), fault)}])

    return {
        "base": lambda: (base(), [{}]),
        "residual": lambda: (residual(), [{}]),
        "more_demos": lambda: (base("more", 4), [{}]),
        "scratch": lambda: (scratch(), [{}]),
        "retrained": lambda: (base("retrained", 4, residual()), [{}]),
        **{fault: tampered(fault) for fault in ("frozen", "zeroed", "still")},
        "new_wordings": lambda: (residual(), [{"env": {"instruction": text}} for text in NEW_WORDINGS]),
        "each_cube": lambda: (residual(), [{"env": {"cube": cube}} for cube in ("red", "green", "blue")]),
        "visual": lambda: (residual("features"), [{}]),
        "visual_blank": tampered("blank", "features"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--episodes", type=int, default=500, help="for each row, shared among its cases")
    args = parser.parse_args()
    known = rows(args.folder, args.seed, args.threads)
    for name in args.rows or known:
        policy, cases = known[name]()
        for options in cases:
            count = -(-args.episodes // len(cases))
            rate = footwork.evaluate(policy, episodes=count, seed=SCORING_SEED, **options).metrics[
                "success_rate"
            ]
            bounds = "{:.1%} to {:.1%}".format(*rate.interval)
            print(f"| {name} {options.get('env', '')} | {rate.mean:.1%} | {bounds} | {count} |", flush=True)


if __name__ == "__main__":
    main()
