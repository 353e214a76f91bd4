"""Train the Go2 with each learner, check it on its maker's model, and plot the runs' TensorBoard logs.

    python benchmarks/curves.py FOLDER go2/scene.xml [--seeds 0 1] [--plot docs/images/curves.png]

Each run has one thread. Those that FOLDER has already are kept.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from runs import Run, header, minutes, row, trained
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from walking import cells, measured

from footwork.workflows.training.folder import RunFolder

TASK, POINTS = "go2-walk", 50
LEARNERS = ("ppo", "sac", "td3", "distill")
COLUMNS = ("Passes the check", "Speed error, m/s", "Touchdown speed, m/s")


def run_of(folder: Path, learner: str, seed: int) -> Run:
    if learner == "ppo":  # the default, which other benchmarks train too
        return trained(folder, TASK, seed)
    return trained(folder, TASK, seed, f"--algo {learner}", f"{TASK}-{learner}")


def curve(run: Run) -> np.ndarray:
    """Rows of millions of steps, CPU-minutes, and the reward per second of simulated time."""
    events = EventAccumulator(str(RunFolder(run.path).logs), size_guidance={"scalars": 0}).Reload()
    terms = [events.Scalars(tag) for tag in events.Tags()["scalars"] if tag.startswith("reward/")]
    began = events.FirstEventTimestamp()
    rows = np.array([(e[0].step / 1e6, e[0].wall_time - began, sum(x.value for x in e)) for e in zip(*terms)])
    rows[:, 1] *= run.cpu_minutes / rows[-1, 1]  # the run may have shared its core
    return np.array([part.mean(0) for part in np.array_split(rows, min(POINTS, len(rows)))])


def plot(learners: dict[str, list[Run]], out: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3), sharey=True, layout="constrained")
    for number, (learner, runs) in enumerate(learners.items()):
        for run in runs:
            points, label = curve(run), learner if run is runs[0] else None
            for column, panel in enumerate(axes):
                panel.plot(points[:, column], points[:, 2], color=f"C{number}", label=label)
    for panel, unit in zip(axes, ("million environment steps", "CPU-minutes")):
        panel.set_xlabel(unit)
        panel.grid(alpha=0.3)
    axes[0].set_ylabel("reward per second")
    axes[1].legend(loc="lower right")
    figure.savefig(out, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    learners = {name: [run_of(args.folder, name, seed) for seed in args.seeds] for name in LEARNERS}
    header("Learner", "Steps", "CPU-minutes", *COLUMNS)
    for name, runs in learners.items():
        seeds = [measured(run.path, args.model, shoves=()) for run in runs]
        row(f"`{name}`", f"{runs[0].steps:,}", minutes(runs), *cells(seeds, COLUMNS))
    if args.plot:
        plot(learners, args.plot)


if __name__ == "__main__":
    main()
