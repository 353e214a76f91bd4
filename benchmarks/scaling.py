"""Steps a second on 1 to N cores and, given a GPU, of warp against lanes: python benchmarks/scaling.py

It takes under ten minutes on any number of cores. The part for a GPU has never run on one.
"""

import argparse
import importlib.util

import probes
import torch

from footwork import physics
from footwork.policies.algorithms.overlap import torch_threads

MOST_COUNTS = 6
"""Thread counts that are tried, which bounds the time and the memory on a large machine."""


def thread_counts(cores: int) -> list[int]:
    return sorted({round(cores ** (i / (MOST_COUNTS - 1))) for i in range(MOST_COUNTS)})


def by_cores(task: str, cores: int, seconds: float) -> None:
    counts = thread_counts(cores)
    columns = [rates(task, counts, seconds) for rates in (probes.collection_rates, probes.training_rates)]
    for count in counts:
        cells = (f"{rates[count]:,.0f} | {rates[count] / rates[1]:.2f}" for rates in columns)
        print(f"| {task} | {count} | {' | '.join(cells)} |", flush=True)


def by_backend(task: str, envs: int, cores: int, seconds: float) -> None:
    with torch_threads(1):
        jobs = {name: probes.flailing(task, envs, name, cores)[1] for name in ("lanes", "warp")}
        lanes, warp = probes.rates(jobs, seconds).values()
    print(f"| {task} | {envs:,} | {lanes:,.0f} | {warp:,.0f} | {warp / lanes:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=["go2-walk", "g1-walk"], help="built-in tasks")
    parser.add_argument("--cores", type=int, default=physics.available_cores(), help="by default, all")
    parser.add_argument("--envs", nargs="+", type=int, default=[1024, 4096, 16384], help="for the GPU")
    parser.add_argument("--seconds", type=float, default=3.0, help="for each figure")
    options = parser.parse_args()
    print("| Task | Threads | Collection, steps/s | Over one | Training, steps/s | Over one |")
    print("|---" * 6 + "|")
    for task in options.tasks:
        by_cores(task, options.cores, options.seconds)
    if not (torch.cuda.is_available() and importlib.util.find_spec("mujoco_warp")):
        print("\nwarp is left out: it needs a CUDA device and the warp extra.")
        return
    print(f"\nEnv.step with resets, on {options.cores} cores and on {torch.cuda.get_device_name()}:\n")
    print("| Task | Environments | lanes, steps/s | warp, steps/s | warp over lanes |\n" + "|---" * 5 + "|")
    for task in options.tasks:
        for envs in options.envs:
            by_backend(task, envs, options.cores, options.seconds)


if __name__ == "__main__":
    main()
