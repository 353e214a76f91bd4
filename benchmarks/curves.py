"""Plot training runs against steps and against time, from their TensorBoard logs.

python benchmarks/curves.py OUT.png RUN[=SECONDS] ...

SECONDS stretches that run's time to end there, such as at its CPU time if it shared the machine.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from footwork.workflows.training.folder import RunFolder

POINTS = 50


def curve(run: RunFolder) -> np.ndarray:
    """Rows of millions of steps, minutes, and the reward per second of simulated time."""
    events = EventAccumulator(str(run.logs), size_guidance={"scalars": 0}).Reload()
    terms = [events.Scalars(tag) for tag in events.Tags()["scalars"] if tag.startswith("reward/")]
    began = events.FirstEventTimestamp()
    rows = [(e[0].step / 1e6, (e[0].wall_time - began) / 60, sum(x.value for x in e)) for e in zip(*terms)]
    return np.array([part.mean(0) for part in np.array_split(np.array(rows), min(POINTS, len(rows)))])


def main(out: str, *folders: str) -> None:
    tasks = defaultdict(list)
    for folder, _, seconds in (argument.partition("=") for argument in folders):
        run = RunFolder(Path(folder))
        points = curve(run)
        points[:, 1] *= float(seconds) / 60 / points[-1, 1] if seconds else 1
        settings = json.loads(run.settings.read_text())
        tasks[settings["task"]].append((f"{settings['algo']}, seed {settings['seed']}", points))
    figure, rows = plt.subplots(len(tasks), 2, figsize=(9, 2.7 * len(tasks)), sharey="row", squeeze=False)
    for axes, (task, runs) in zip(rows, tasks.items()):
        for column, unit in enumerate(("million environment steps", "minutes")):
            for label, points in runs:
                axes[column].plot(points[:, column], points[:, 2], label=label)
            axes[column].set(xlabel=unit, title=task)
            axes[column].grid(alpha=0.3)
        axes[0].set_ylabel("reward per second")
        axes[1].legend(loc="lower right")
    figure.tight_layout()
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
