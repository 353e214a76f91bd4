"""Playing a robot: the loop that joins a simulated plant to a protocol server."""

import filecmp
import logging
import os
import queue
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from footwork.errors import UserError, unknown
from footwork.formats.files import replacing
from footwork.formats.locating import POLICY_NAME, SHIPPED
from footwork.formats.policy_file import IsABase, PolicyFile
from footwork.formats.recording import Recording
from footwork.formats.settings.overrides import flag
from footwork.robots import ROBOTS, Robot, description
from footwork.sim2real.emulator.plant import FAULTS, Plant
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.workflows.streaming import Destination, Frame, LiveStream
from footwork.workflows.training.folder import ROBOT_NAME

log = logging.getLogger(__name__)

TRACE_S = 0.01
VIEW_S = 0.02
_MAX_TRACE_ROWS = 360_000
_MAX_LAG_S = 0.02  # beyond it the plant's time slips, since racing to catch up would starve the controller
_POLL_S = 0.1


def robot_source(name: str) -> str:
    """What `robots.load` takes for a robot's name or folder, or for the folder of a run that has one."""
    kept = Path(name, ROBOT_NAME)
    is_run = name not in ROBOTS and not description.is_described(name) and description.is_described(kept)
    return str(kept) if is_run else name


def deploy_line(robot: Robot, source: str, server: ProtocolServer, lockstep: bool) -> str:
    """The `footwork deploy` command that reaches an emulator. It says POLICY if the robot has none."""
    words = [word for key, value in server.deploy_flags.items() for word in (flag(key), str(value))]
    words += [*server.deploy_switches, *["--lockstep"] * lockstep]
    return shlex.join(["footwork", "deploy", _policy_for(robot, Path(source)) or "POLICY", *words])


def _policy_for(robot: Robot, source: Path) -> str | None:
    """That of a run which holds the robot's folder or a copy, or a shipped one that needs no other inputs."""
    if str(source) not in ROBOTS and source.is_dir():
        return _run_of(source.resolve())
    for path in sorted(SHIPPED.glob(f"{robot.name}-*.onnx"), reverse=True):
        with suppress(IsABase):
            info = PolicyFile(path).info
            if set(info.joint_names) == set(robot.joint_names) and not info.inputs:
                return path.stem
    return None


def _run_of(folder: Path) -> str | None:
    """The run that the folder is in, or else the newest with a copy of it: beside it, here or in runs/."""
    if (folder.parent / POLICY_NAME).is_file():
        return str(folder.parent)
    found = [x for place in (folder.parent, Path(), Path("runs")) for x in place.glob(f"*/{POLICY_NAME}")]
    names = description.NAME, description.MJCF_NAME
    for policy in sorted(found, key=os.path.getmtime, reverse=True):
        if len(filecmp.cmpfiles(folder, policy.parent / ROBOT_NAME, names, shallow=False)[0]) == len(names):
            return str(policy.parent)
    return None


class PlantStream(LiveStream):
    """A live stream of an emulated robot's true motion, which no driver sees."""

    def __init__(self, plant: Plant, destination: Destination) -> None:
        from footwork.replay import scene_of  # Rerun is slow to import

        self._plant, self._frames, robot = plant, 1, plant.robot
        bodies = tuple(plant.model.body(i).name for i in range(plant.model.nbody))
        self._first = Recording(
            title=f"{robot.name}: emulate",
            control_dt=VIEW_S,
            scene=scene_of(plant.model),
            body_names=bodies,
            joint_names=tuple(robot.joint_names),
            foot_names=tuple(foot for foot in robot.feet if foot in bodies),  # another model may name its own
            base_name=bodies[plant.base],
            foot_height_m=robot.foot_height_m,
            velocity_limit=tuple(robot.velocity_limit),
            effort_limit=tuple(robot.effort_limit),
            episode_start=np.zeros(1, bool),
            **self._state(),
        )
        super().__init__(destination, self._first)

    def follow(self) -> None:
        """Send the plant's state, if a frame is due."""
        plant = self._plant
        while plant.time_s >= self._frames * VIEW_S - 1e-9 and not self.closed:
            stiff = plant.applied.torque_on and plant.applied.kp.any()
            words = [f"{plant.time_s:.0f} s", "motors stiff" if stiff else "motors slack"]
            words += ["on the gantry"] * bool(plant.gantry and plant.gantry.holding) + sorted(plant.faults)
            self.send(Frame(self._frames * VIEW_S, replace(self._first, **self._state()), " | ".join(words)))
            self._frames += 1

    def _state(self) -> dict[str, Any]:
        plant, data, applied = self._plant, self._plant.data, self._plant.applied
        angles = np.where(applied.kp * applied.torque_on > 0, applied.target, np.nan)
        values = {
            "body_pos_w": data.xpos,
            "body_quat_w": data.xquat,
            "contact_force_w": data.cfrc_ext[:, 3:],  # which MuJoCo computes for the accelerometer
            "joint_pos": data.qpos[plant.qpos_ids],
            "joint_vel": data.qvel[plant.dof_ids],
            "joint_target": np.where(plant.robot.is_velocity, applied.speeds, angles),
            "joint_torque": data.actuator_force[plant.motor_ids],
        }
        return {name: x[None].astype(np.float32) for name, x in values.items()}


class Emulation:
    """An emulated robot: the loop that steps a plant and serves its protocol."""

    def __init__(
        self,
        plant: Plant,
        server: ProtocolServer,
        *,
        lockstep: bool = False,
        faults: Sequence[str] = (),
        fault_at_s: float = 0.0,
        trace: Path | None = None,
        stream: PlantStream | None = None,
    ) -> None:
        """`faults` begin `fault_at_s` after the motors are first given stiffness."""
        self.plant, self.server, self._stream = plant, server, stream
        self.faults = (*FAULTS, *server.faults)
        for fault in faults:
            if fault not in self.faults:
                raise unknown("fault", fault, self.faults)
        if lockstep and plant.settings.loss:
            raise UserError("in lock step each side would wait for a lost packet; leave out --loss")
        if trace is not None and trace.exists():
            raise UserError(f"{trace} exists; choose another --trace")
        self._lockstep, self._planned, self._fault_at_s, self._trace = lockstep, [*faults], fault_at_s, trace
        self._words: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._rows: list[dict[str, Any]] = []
        self._locked = self._stopping = False
        self._cycles = self._pushes = 0
        self._pushes_s = sorted(plant.settings.push_at)
        self.words = (*self.faults, *server.buttons, *["push"] * bool(plant.robot.feet), "quit")
        """What `tell` takes. A push of another size than the plant's setting is written as push=2.5."""

    def tell(self, word: str) -> None:
        """Queue a fault, a button of the remote, push or quit, from any thread or signal handler."""
        self._words.put(word)

    def run(self, seconds: float | None = None) -> dict[str, Any]:
        """Run until told to quit, or for `seconds` of the plant's time, and give the report."""
        plant, server = self.plant, self.server
        began_s = due_s = time.monotonic()
        while not self._stopping and (seconds is None or plant.time_s < seconds):
            self._hear()
            if "stale_state" not in plant.faults:
                server.publish()
            due_s = max(due_s, time.monotonic() - _MAX_LAG_S) + server.period_s
            self._serve(due_s)
            if (
                self._trace
                and plant.time_s >= len(self._rows) * TRACE_S
                and len(self._rows) < _MAX_TRACE_ROWS
            ):
                self._rows.append(self._truth())
            plant.advance(server.period_s)
            if self._stream:
                self._stream.follow()
        if self._trace and self._rows:
            columns: dict[str, Any] = {
                key: np.array([row[key] for row in self._rows]) for key in self._rows[0]
            }
            with replacing(self._trace) as path, path.open("wb") as file:
                np.savez(file, **columns)
        return {
            "robot": plant.robot.name,
            "seconds": round(plant.time_s, 6),
            "wall_seconds": round(time.monotonic() - began_s, 3),
            "commands": self._cycles,
            "faults": sorted(plant.faults),
            "pushes": self._pushes,
            "torque_on": bool(plant.applied.torque_on),
            **{name: np.asarray(x).tolist() for name, x in self._truth().items() if name != "time_s"},
            "qpos": plant.data.qpos.tolist(),
            **server.report(),
        }

    def _serve(self, due_s: float) -> None:
        while self._locked and not self._stopping:
            if self.server.serve(_POLL_S):
                self._cycles += 1
                return
            self._hear()
        while not self._stopping:
            left_s = due_s - time.monotonic()
            commanded = self.server.serve(max(0.0, left_s))
            self._cycles += commanded
            if commanded and self._lockstep:
                self._locked = True
                return
            if left_s <= 0 or time.monotonic() >= due_s:
                return

    def _hear(self) -> None:
        plant = self.plant
        if (
            self._planned
            and plant.powered_s is not None
            and plant.time_s >= plant.powered_s + self._fault_at_s
        ):
            while self._planned:
                self.tell(self._planned.pop())
        while (
            self._pushes_s
            and plant.powered_s is not None
            and plant.time_s >= plant.powered_s + self._pushes_s[0]
        ):
            del self._pushes_s[0]
            self.tell("push")
        while not self._words.empty():
            word = self._words.get()
            if word == "quit":
                self._stopping = True
            elif word in self.faults:
                log.info("%.3f s: %s", plant.time_s, word)
                plant.inject(word)
            elif word in self.server.buttons:
                self.server.press(word)
            elif word.partition("=")[0] == "push":
                self._push(word.partition("=")[2])
            else:
                log.warning("%s", unknown("word", word, self.words))

    def _push(self, size: str) -> None:
        try:
            self.plant.push(float(size) if size else None)
        except UserError as error:
            log.warning("%s", error)
        except ValueError:
            log.warning("write a push as push, or with its size in m/s as push=2.5")
        else:
            log.info("%.3f s: push", self.plant.time_s)
            self._pushes += 1

    def _truth(self) -> dict[str, Any]:
        plant, data = self.plant, self.plant.data
        twist_w = np.zeros(6)
        mujoco.mj_objectVelocity(plant.model, data, mujoco.mjtObj.mjOBJ_XBODY, plant.base, twist_w, 0)
        rotation = data.xmat[plant.base]
        yaw = np.arctan2(rotation[3], rotation[0])
        velocity_h = complex(*twist_w[3:5]) * np.exp(-1j * yaw)
        return {
            "time_s": plant.time_s,
            "joint_pos": data.qpos[plant.qpos_ids],
            "joint_vel": data.qvel[plant.dof_ids],
            "kp": plant.applied.kp,
            "kd": plant.applied.kd,
            "base_pos_w": data.xpos[plant.base].copy(),
            "base_quat_w": data.xquat[plant.base].copy(),
            "base_twist_h": np.array([velocity_h.real, velocity_h.imag, twist_w[2]]),
            "on_gantry": bool(plant.gantry and plant.gantry.holding),
        }
