"""The shipped walking policies against the emulator over DDS, in two processes and in real time.

python benchmarks/rehearsal.py [--models FOLDER] [--robots go2 g1] [--lockstep]

FOLDER holds go2/scene.xml and g1/scene.xml, the makers' models.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro

from footwork.formats.deploy_log import read_log

FOOTWORK = (sys.executable, "-m", "footwork")
EACH_S, SKIPPED_S = 6.0, 1.0
COMMANDS = np.array(
    [
        *([0, 0, 0], [0.5, 0, 0], [0.8, 0, 0], [0, 0, 0.6], [-0.4, 0, 0]),
        *([0, 0.3, 0], [0.5, 0, -0.5], [0, -0.3, 0], [0.3, 0.2, 0.3], [0, 0, 0]),
    ]
)


def rehearse(robot: str, models: Path | None, shared: list[str], folder: Path) -> str:
    trace, log_path = folder / f"{robot}.npz", folder / f"{robot}.mcap"
    model = ["--model", str(models / robot / "scene.xml")] if models else []
    emulate = [*FOOTWORK, "emulate", robot, "--noise", "1", "--trace", str(trace), *model, *shared]
    deploy = [*FOOTWORK, "deploy", f"{robot}-walk", "--driver", "unitree", "--interface", "lo", *shared]
    deploy += ["--release", "--auto", "--log", str(log_path), "--seconds", str(EACH_S * len(COMMANDS))]
    deploy += ["--each", str(EACH_S), "--command", *map(str, COMMANDS.flat)]
    with subprocess.Popen(emulate, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as emulator:
        emulator.stdout.readline()
        run = subprocess.run(deploy, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        played = json.loads(emulator.communicate("quit\n")[0])
    if run.returncode:
        return f"{robot}: FAILED: {run.stderr.strip()}"

    result, log, truth = json.loads(run.stdout), read_log(log_path), np.load(trace)
    times_s = np.interp(truth["time_s"], log.states["robot_time_s"], log.states["time_s"])
    row, within_s = np.divmod(times_s - log.ticks["time_s"][0], EACH_S)
    steady = [truth["base_twist_h"][(row == i) & (within_s > SKIPPED_S)] for i in range(len(COMMANDS))]
    errors = np.array([twist.mean(0) for twist in steady]) - COMMANDS
    speed, turn = np.linalg.norm(errors[:, :2], axis=1), np.abs(errors[:, 2])
    held = truth["on_gantry"][(row >= 0) & (row < len(COMMANDS)) & (within_s > SKIPPED_S)].any()
    return (
        f"{robot}: no fault in {result['steps']} steps ({result['late_steps']} late), "
        f"{'ON' if held else 'off'} the gantry; error of each command's mean: "
        f"{speed.mean():.3f} m/s (worst {speed.max():.3f}), "
        f"{turn.mean():.3f} rad/s (worst {turn.max():.3f}); "
        f"{played['seconds']:.1f} s played in {played['wall_seconds']:.1f} s; load {os.getloadavg()[0]:.1f}"
    )


def main(models: Path | None = None, robots: tuple[str, ...] = ("go2", "g1"), lockstep: bool = False) -> None:
    shared = ["--json", "--domain", "21", *["--lockstep"] * lockstep]
    with tempfile.TemporaryDirectory() as folder:
        for robot in robots:
            print(rehearse(robot, models, shared, Path(folder)), flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
