"""Short runs, and what they leave on the disk."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import footwork
from tests.sim2real.arm import SMALL, reach

QUICK = {"backend": "mujoco", "envs": 4, "threads": 1, "progress": False}


def train_arm(out, task=None, *, algo="ppo", kind="mlp", **changes):
    learner = SMALL[algo] | {"network": {"kind": kind, "hidden_sizes": [8], "gru_size": 4}}
    settings = QUICK | {"steps": 96, "log_steps": 32, "algo": algo, "learner": learner}
    return footwork.train(task or reach(), out=out, **settings | changes)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def newest(folder):
    return max((folder / "checkpoints").iterdir())


def curves(folder):
    """What TensorBoard shows: by name, a list of steps and values."""
    events = EventAccumulator(str(folder / "logs")).Reload()
    return {tag: [(x.step, x.value) for x in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
