"""The shipped walking policies against the emulator over DDS, in two processes and in real time.

python benchmarks/rehearsal.py [--models FOLDER] [--robots go2 g1 t1] [--lockstep] [--emulate="FLAGS"]

FOLDER holds go2/scene.xml and g1/scene.xml, the makers' models. FLAGS go to `footwork emulate`.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tyro

from footwork.formats.deploy_log import DeployLog, read_log
from footwork.sim2real.emulator.registry import DEFAULT_PROTOCOL

FOOTWORK = (sys.executable, "-m", "footwork")
EACH_S, SKIPPED_S = 6.0, 1.0
COMMANDS = np.array(
    [
        *([0, 0, 0], [0.5, 0, 0], [0.8, 0, 0], [0, 0, 0.6], [-0.4, 0, 0]),
        *([0, 0.3, 0], [0.5, 0, -0.5], [0, -0.3, 0], [0.3, 0.2, 0.3], [0, 0, 0]),
    ]
)


def on_log_clock(truth: np.lib.npyio.NpzFile, log: DeployLog) -> np.ndarray:
    """The trace's times. A robot that sends none is timed by when it last had the policy's gains."""
    if "robot_time_s" in log.states:
        return np.interp(truth["time_s"], log.states["robot_time_s"], log.states["time_s"])
    changes = np.diff(np.isclose(truth["kp"], log.info.kp).all(1), prepend=False, append=False)
    driven_s = truth["time_s"][np.flatnonzero(changes)[-2:] - [0, 1]]
    return np.polyval(np.polyfit(driven_s, log.ticks["time_s"][[0, -1]], 1), truth["time_s"])


def rehearse(robot: str, models: Path | None, shared: list[str], flags: str, folder: Path) -> str:
    trace, log_path = folder / f"{robot}.npz", folder / f"{robot}.mcap"
    driver = DEFAULT_PROTOCOL[robot]
    model = ["--model", str(models / robot / "scene.xml")] if models else []
    emulate = [*FOOTWORK, "emulate", robot, "--noise", "1", "--trace", str(trace), *model, *shared]
    emulate += shlex.split(flags)
    deploy = [*FOOTWORK, "deploy", f"{robot}-walk", "--driver", driver, "--interface", "lo", *shared]
    deploy += ["--release"] * (driver == "unitree")
    deploy += ["--auto", "--log", str(log_path), "--seconds", str(EACH_S * len(COMMANDS))]
    deploy += ["--each", str(EACH_S), "--command", *map(str, COMMANDS.flat)]
    with subprocess.Popen(emulate, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as emulator:
        next(line for line in emulator.stdout if line.startswith("{"))
        run = subprocess.run(deploy, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        played = json.loads(emulator.communicate("quit\n")[0].splitlines()[-1])
    if run.returncode:
        return f"{robot}: FAILED: {run.stderr.strip()}"

    result, log, truth = json.loads(run.stdout), read_log(log_path), np.load(trace)
    row, within_s = np.divmod(on_log_clock(truth, log) - log.ticks["time_s"][0], EACH_S)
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


def main(
    models: Path | None = None,
    robots: tuple[str, ...] = ("go2", "g1"),
    lockstep: bool = False,
    emulate: str = "",
) -> None:
    shared = ["--json", "--domain", "21", *["--lockstep"] * lockstep]
    with tempfile.TemporaryDirectory() as folder:
        for robot in robots:
            print(rehearse(robot, models, shared, emulate, Path(folder)), flush=True)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
