"""Train a small ACT on our demonstrations with `lerobot-train`, and score it with a residual and without.

    python benchmarks/lerobot_residual.py FOLDER [--seeds 0 1]

It needs the `lerobot` extra. The policy sees the tracker's poses and no images, so a CPU trains it.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from runs import header, row, spread

import footwork

ACT = {
    "type": "act",
    "device": "cpu",
    "push_to_hub": False,
    "chunk_size": 8,
    "n_action_steps": 4,
    "dim_model": 96,
    "n_heads": 4,
    "dim_feedforward": 192,
    "n_encoder_layers": 2,
    "use_vae": False,
    "dropout": 0.0,
    "optimizer_lr": 5e-4,
}


def measure(seed: int, args: argparse.Namespace) -> list[float]:
    """The success of ACT, alone and with its residual."""
    demos, base, residual = (args.folder / f"act-{name}-{seed}" for name in ("demos", "base", "residual"))
    if not demos.exists():
        footwork.demonstrate(args.task, demos, episodes=args.demos, seed=seed, observations="objects")
    if not base.exists():
        flags = {f"policy.{key}": x for key, x in ACT.items()} | {
            "dataset.repo_id": "local/demos",
            "dataset.root": demos,
            "trackio.enable": "false",  # which would upload its logs
            "steps": args.updates,
            "batch_size": 64,
            "num_workers": 0,
            "seed": seed,
            "output_dir": base,
        }
        words = [f"--{key}={x}" for key, x in flags.items()]
        subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *words], check=True)
    if not residual.exists():
        footwork.finetune(
            args.task, base=base, out=residual, steps=args.steps, seed=seed, threads=1, episodes=0
        )
    scoring = {"task": args.task, "backend": "mujoco", "episodes": args.episodes, "seed": 777}
    scores = footwork.evaluate(base, **scoring), footwork.evaluate(residual, base=base, **scoring)
    return [x.metrics["success_rate"].mean for x in scores]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="what is finished there is kept")
    parser.add_argument("--task", default="lift")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--demos", type=int, default=300, help="episodes to clone")
    parser.add_argument("--updates", type=int, default=5000, help="of lerobot-train")
    parser.add_argument("--steps", type=int, default=100_000, help="the residual's")
    parser.add_argument("--episodes", type=int, default=300, help="for each score")
    args = parser.parse_args()
    scores = [measure(seed, args) for seed in args.seeds]
    header("Task", "The base", "With the residual")
    row(f"`{args.task}`", *(spread(x, ".0%") for x in zip(*scores)))


if __name__ == "__main__":
    main()
