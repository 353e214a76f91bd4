"""The runtime's delay and memory, in real time, over DDS on loopback. Linux only.

python benchmarks/runtime.py [--robot g1] [--minutes 10]
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import tyro

from footwork import robots
from footwork.formats.deploy_log import read_log
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.emulator.unitree import Settings, UnitreeServer
from footwork.sim2real.runtime.driver import MotorCommand
from footwork.sim2real.runtime.guards import Guards, JointMap, readings_of
from footwork.sim2real.runtime.inputs import LiveCommand
from footwork.sim2real.runtime.link import Job, Request, floats
from footwork.sim2real.runtime.policy_runner import PolicyRunner
from footwork.workflows.emulating import Emulation

DOMAIN = 22
WARM_UP_S = 15.0


class StillPlant(Plant):
    """Noisy readings with no physics, which a real robot would not run on this computer either."""

    def command(self, *_: object) -> None:
        pass

    def advance(self, seconds: float) -> None:
        self.steps += round(seconds * 1000)


class TimingFront(UnitreeServer):
    """Notes when each state left, by the robot's clock, and when each new target came."""

    def __init__(self, settings: Settings, plant: Plant) -> None:
        super().__init__(settings, plant)
        self.left_s: dict[int, float] = {}
        self.came_s: dict[bytes, float] = {}
        write = self._states.write

        def timed_write(packet: object) -> None:
            self.left_s.setdefault(round(plant.time_s * 1000) + 1, time.monotonic())
            self.packet = packet.data
            write(packet)

        self._states.write = timed_write

    def obey(self, packet: bytes) -> bool:
        now_s = time.monotonic()
        targets = self._model.command.decode(packet)["motor_cmd"]["q"][self._slots]
        self.came_s.setdefault(targets.tobytes(), now_s)
        return super().obey(packet)


def resident_mb(pid: int) -> list[float]:
    """Of the policy's process, and of its loop."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    loop = next(child for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes())
    pages = [int(Path(f"/proc/{x}/statm").read_text().split()[1]) for x in (pid, loop)]
    return [count * os.sysconf("SC_PAGE_SIZE") / 1e6 for count in pages]


def spread(seconds: np.ndarray) -> str:
    return "median {:.3f} ms, 99th percentile {:.3f} ms, worst {:.1f} ms".format(
        *np.percentile(1000 * seconds, [50, 99, 100])
    )


def work_alone(robot: str, packet: bytes, steps: int = 5000) -> np.ndarray:
    """From a state's bytes to its command's, back to back in one process: no DDS, and nobody to wake."""
    policy, model = PolicyFile(find_policy(f"{robot}-walk")), MODELS[robot]
    info, description, codec, command = policy.info, model.description, Codec(model), LiveCommand()
    joints, guards = JointMap(info, description), Guards(info, description)
    runner = PolicyRunner(policy, Job(info, policy.inputs), description, command)
    gains, taken = (np.array(info.kp), np.array(info.kd)), []
    for step in range(steps):
        command.set([0.5, 0, 0])
        began_s = time.perf_counter()
        readings = readings_of(joints.for_policy(codec.decode(packet)))
        fault = guards.check_readings(readings)
        target = floats(
            runner.answer(Request(step * info.control_dt, "run", True, readings.tobytes())).target
        )
        fault = fault or guards.check_target(target)
        codec.encode(joints.for_driver(MotorCommand(target, *gains)))
        taken.append(time.perf_counter() - began_s)
        assert not fault, fault
    return np.array(taken)


def main(robot: str = "g1", minutes: float = 10.0) -> None:
    plant = StillPlant(robots.load(robot), PlantSettings(gantry="always", noise=1))
    front = TimingFront(Settings(domain=DOMAIN, released=True), plant)
    with closing(front), tempfile.TemporaryDirectory() as folder:
        emulation, log_path = Emulation(plant, front), Path(folder, "run.mcap")
        thread = threading.Thread(target=emulation.run, daemon=True)
        thread.start()
        deploy = [sys.executable, "-m", "footwork", "deploy", f"{robot}-walk", "--log", str(log_path)]
        deploy += f"--driver unitree --interface lo --domain {DOMAIN} --auto --patience 10".split()
        with subprocess.Popen([*deploy, "--command", "0.5", "0", "0"], stdin=subprocess.DEVNULL) as run:
            time.sleep(WARM_UP_S)
            before_mb = resident_mb(run.pid)
            time.sleep(60 * minutes)
            after_mb, load = resident_mb(run.pid), os.getloadavg()[0]
            run.terminate()
        emulation.tell("quit")
        thread.join()
        log = read_log(log_path)

    running = log.mode_at(log.ticks["time_s"]) == "run"
    ticks = {name: values[running] for name, values in log.ticks.items()}
    robot_ms = 1000 * log.states["robot_time_s"][np.searchsorted(log.states["time_s"], ticks["time_s"])]
    pairs = zip(ticks["joint_target"], robot_ms)
    trips = np.array([front.came_s.get(x.tobytes(), np.nan) - front.left_s[round(ms)] for x, ms in pairs])
    print(f"{robot}: {running.sum()} control steps, at a load of {load:.1f}")
    print(f"the work alone:                                      {spread(work_alone(robot, front.packet))}")
    print(f"from a state's arrival to its command's publication: {spread(ticks['latency_s'])}")
    print(f"the same as the robot sees it, with DDS both ways:   {spread(trips[trips > 0])}")
    for name, before, after in zip(("policy's process", "loop"), before_mb, after_mb):
        print(f"memory of the {name}: {before:.2f} MB, and {after:.2f} MB after {minutes:g} minutes")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
