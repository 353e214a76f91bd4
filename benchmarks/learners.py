"""Our PPO and SAC against Stable-Baselines3's, on Gymnasium's MuJoCo tasks, at equal steps.

    python benchmarks/learners.py FOLDER [--algos ppo sac] [--tasks HalfCheetah-v5 Hopper-v5] [--seeds 0 1 2]

Stable-Baselines3 runs by itself, with its defaults, and its PPO with VecNormalize, as its manual advises.
Both sides are exported, and scored from the file on the same unseen episodes. Times are of the CPU, on one
thread, export included. Results that are in FOLDER already are kept.
"""

import argparse
import itertools
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import stable_baselines3
import torch
from runs import header, row, spread
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import footwork

STEPS = {"ppo": 200_000, "sac": 20_000}
EPISODES = 16


def ours(algo: str, task: str, seed: int, out: Path) -> Path:
    options = {"algo": algo, "seed": seed, "steps": STEPS[algo], "threads": 1, "progress": False}
    return footwork.train(f"gym:{task}", out=out, **options).policy


def theirs(algo: str, task: str, seed: int, out: Path) -> Path:
    env = make_vec_env(task, seed=seed)
    model = getattr(stable_baselines3, algo.upper())(
        "MlpPolicy", VecNormalize(env) if algo == "ppo" else env, seed=seed, device="cpu"
    )
    return footwork.export_sb3(model.learn(STEPS[algo]), f"gym:{task}", out / "policy.onnx")


def result(train, algo: str, task: str, seed: int, folder: Path) -> list[float]:
    """The return, and the seconds that training took."""
    kept = folder / f"{train.__name__}-{algo}-{task}-{seed}.json"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as out:
            began_s = time.process_time()
            policy = train(algo, task, seed, Path(out))
            taken_s = time.process_time() - began_s
            score = footwork.evaluate(policy, episodes=EPISODES, seed=1000).metrics["return"].mean
        kept.write_text(json.dumps([score, taken_s]))
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--algos", nargs="+", default=list(STEPS), choices=STEPS)
    parser.add_argument("--tasks", nargs="+", default=["HalfCheetah-v5", "Hopper-v5"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    header("Learner", "Task", "Steps", "Ours", "Stable-Baselines3", "Its time over ours")
    for algo, task in itertools.product(args.algos, args.tasks):
        both = np.array(
            [
                [result(train, algo, task, seed, args.folder) for seed in args.seeds]
                for train in (ours, theirs)
            ]
        )
        ratio = both[1, :, 1].sum() / both[0, :, 1].sum()
        row(f"`{algo}`", task, f"{STEPS[algo]:,}", *(spread(x, ",.0f") for x in both[..., 0]), f"{ratio:.1f}")


if __name__ == "__main__":
    main()
