"""The shipped walking policies against the emulator over DDS, in two processes and in real time.

    python benchmarks/rehearsal.py go2=go2/scene.xml g1=g1/scene.xml t1 [--lockstep] [--emulate="FLAGS"]

Each row is a robot, on its maker's model if one is given. FLAGS go to `footwork emulate`.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from runs import header, row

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


def deployed(robot: str, emulate: list[str], deploy: list[str], lockstep: bool) -> dict:
    """Run the robot's shipped walking policy against the emulator, and return the result of `deploy`."""
    driver, shared = DEFAULT_PROTOCOL[robot], ["--json", "--domain", "21", *["--lockstep"] * lockstep]
    emulate = [*FOOTWORK, "emulate", robot, *shared, *emulate]
    deploy = [*FOOTWORK, "deploy", f"{robot}-walk", "--driver", driver, "--interface", "lo", *shared, *deploy]
    deploy += ["--auto", *["--release"] * (driver == "unitree")]
    with subprocess.Popen(emulate, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as emulator:
        next(line for line in emulator.stdout if line.startswith("{"))
        run = subprocess.run(deploy, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        emulator.communicate("quit\n")
    if run.returncode:
        sys.exit(f"{robot} failed: {run.stderr.strip()}")
    return json.loads(run.stdout)


def following(each_s: float) -> list[str]:
    """The flags that go through the commands."""
    return [
        "--seconds",
        str(each_s * len(COMMANDS)),
        "--each",
        str(each_s),
        "--command",
        *map(str, COMMANDS.flat),
    ]


def rehearse(robot: str, flags: list[str], lockstep: bool, folder: Path) -> None:
    trace, log_path = folder / f"{robot}.npz", folder / f"{robot}.mcap"
    emulate, deploy = ["--noise", "1", "--trace", str(trace), *flags], ["--log", str(log_path)]
    result = deployed(robot, emulate, [*deploy, *following(EACH_S)], lockstep)
    log, truth = read_log(log_path), np.load(trace)
    number, within_s = np.divmod(on_log_clock(truth, log) - log.ticks["time_s"][0], EACH_S)
    steady = [(number == i) & (within_s > SKIPPED_S) for i in range(len(COMMANDS))]
    if truth["on_gantry"][np.any(steady, 0)].any():
        sys.exit(f"{robot} hung from the gantry")
    errors = np.array([truth["base_twist_h"][x].mean(0) for x in steady]) - COMMANDS
    speed, turn = np.linalg.norm(errors[:, :2], axis=1), np.abs(errors[:, 2])
    late = f"{result['late_steps']} of {result['steps']:,}"
    row(f"`{robot}-walk`", *(f"{x.mean():.2f}, {x.max():.2f}" for x in (speed, turn)), late)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("robots", nargs="+", metavar="ROBOT[=MODEL]")
    parser.add_argument("--lockstep", action="store_true")
    parser.add_argument("--emulate", type=shlex.split, default=[], metavar="FLAGS")
    args = parser.parse_args()
    header("Policy", "Speed error, mean and worst, m/s", "Turn error, mean and worst, rad/s", "Late steps")
    with tempfile.TemporaryDirectory() as folder:
        for robot, _, model in (x.partition("=") for x in args.robots):
            rehearse(robot, [*["--model", model] * bool(model), *args.emulate], args.lockstep, Path(folder))


if __name__ == "__main__":
    main()
