"""Whether `footwork play` holds real time as it streams, with its drawing frozen, and as it follows a run.

python benchmarks/playing.py [--policy g1-walk] [--seconds 20] [--follow]

The stream is served on loopback, as for `--viewer web`. Rendering it is the browser's work, and is left out.
"""

import shutil
import signal
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import tyro

import footwork
from footwork.workflows import playing
from footwork.workflows.streaming import LiveStream
from footwork.workflows.training.folder import RunFolder

NEW_CHECKPOINT_S = 2.0


class FrozenStream(LiveStream):
    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.drawing.process.send_signal(signal.SIGSTOP)


def keep_saving(run: RunFolder, done: threading.Event) -> None:
    """Stand in for training, by copying the run's checkpoint to ever later steps."""
    steps = 10**9
    while not done.wait(NEW_CHECKPOINT_S):
        shutil.copy(run.saved()[0], run.path / "next")
        (run.path / "next").rename(run.checkpoint(steps := steps + 1))


def measure(name: str, policy: Path | str, seconds: float) -> None:
    cpu_s = time.process_time()
    played = playing.play_live(policy, viewer="web", seconds=seconds)
    steps = round(played.seconds / played.recording.control_dt)
    print(
        f"{name}: {played.seconds / played.wall_seconds:.3f} times real time; {played.late_steps} of {steps} "
        f"steps late, at most by {1e3 * played.max_lag_s:.0f} ms; {played.checkpoints} new checkpoints; "
        f"{(time.process_time() - cpu_s) / played.seconds:.0%} of a core, with the start",
        flush=True,
    )


def main(policy: str = "g1-walk", seconds: float = 20.0, follow: bool = False) -> None:
    """With --follow, POLICY is a task, and a run of it gets a new checkpoint every 2 s."""
    sys.stdin = None  # with no terminal, the task's random commands keep the robot moving
    if not follow:
        measure("streaming", policy, seconds)
        with patch.object(playing, "LiveStream", FrozenStream):
            measure("frozen viewer", policy, seconds)
        return
    with ExitStack() as stack:
        run, done = (
            RunFolder(Path(stack.enter_context(tempfile.TemporaryDirectory()), "run")),
            threading.Event(),
        )
        footwork.train(policy, out=run.path, init=policy, steps=64, envs=8, backend="mujoco", progress=False)
        (saving := threading.Thread(target=keep_saving, args=(run, done))).start()
        stack.callback(saving.join)
        stack.callback(done.set)
        measure("following", run.path, seconds)


if __name__ == "__main__":
    tyro.cli(main)
