"""Train a small ACT on our demonstrations with `lerobot-train`, and score it with a residual and without.

    python benchmarks/lerobot_residual.py runs/lerobot

It needs the `lerobot` extra. The policy sees the tracker's poses and no images, so a CPU trains it.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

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


def main() -> None:
    """Print one row of a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for the runs; what is finished there is reused")
    parser.add_argument("--task", default="lift")
    parser.add_argument("--seed", type=int, default=0, help="of the demonstrations and of both trainings")
    parser.add_argument("--demos", type=int, default=300, help="episodes to clone")
    parser.add_argument("--updates", type=int, default=5000, help="of lerobot-train")
    parser.add_argument("--steps", type=int, default=100_000, help="the residual's")
    parser.add_argument("--episodes", type=int, default=300, help="for each score")
    args = parser.parse_args()
    demos, base, residual = (args.out / f"{name}-{args.seed}" for name in ("demos", "act", "residual"))
    if not demos.exists():
        footwork.demonstrate(args.task, demos, episodes=args.demos, seed=args.seed, observations="objects")
    if not base.exists():
        flags = {f"policy.{key}": x for key, x in ACT.items()} | {
            "dataset.repo_id": "local/demos",
            "dataset.root": demos,
            "trackio.enable": "false",  # which would upload its logs
            "steps": args.updates,
            "batch_size": 64,
            "num_workers": 0,
            "seed": args.seed,
            "output_dir": base,
        }
        words = [f"--{key}={x}" for key, x in flags.items()]
        subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *words], check=True)
    if args.steps and not residual.exists():
        options = {"steps": args.steps, "seed": args.seed, "threads": 1, "episodes": 0}
        footwork.finetune(args.task, base=base, out=residual, **options)
    scoring = {"task": args.task, "backend": "mujoco", "episodes": args.episodes, "seed": 777}
    scores = [footwork.evaluate(base, **scoring)]
    scores += [footwork.evaluate(residual, base=base, **scoring)] if args.steps else []
    cells = [f"{x.metrics['success_rate'].mean:.1%}" for x in scores]
    print("|", " | ".join([f"Seed {args.seed}", *cells, f"{sum(os.times()[:4]) / 60:.1f} CPU-minutes"]), "|")


if __name__ == "__main__":
    main()
