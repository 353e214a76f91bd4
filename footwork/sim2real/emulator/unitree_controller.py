"""A stand-in for a Unitree robot's built-in controller. The shipped walking policy does its balancing."""

from collections.abc import Collection, Sequence

import numpy as np

from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.driver import MotorCommand

CHORDS = ("L2+A", "L2+B", "L2+X", "L2+up", "R1+A", "R1+X")
"""Some of the chords that Unitree's software gives a meaning."""
_RAMP_S, _STILL_S = 1.0, 0.4
_RAMP_GAINS = (60.0, 5.0)
_DAMPING_KD = 3.0
_WALK_SPEED = 0.6  # in m/s and rad/s, at full stick
_JUMP_SPEED = (1.0, 0.0, 2.0)


class BuiltInController:
    """Stands, walks, jumps, lies down and damps as the remote says, until it is released."""

    def __init__(self, plant: Plant, name: str, standing: bool = False) -> None:
        self.name = name
        """Empty once it has been released."""
        self.mode = "damp"
        """damp, lie, stand or walk."""
        self._plant = plant
        self._policy: PolicyFile | None = None
        self._root = plant.model.joint(plant.model.body_jntadr[plant.base])
        self._since_s = self._due_s = 0.0
        self._from = plant.data.qpos[plant.qpos_ids]
        self._held: set[str] = set()
        if standing:
            plant.data.qpos[plant.qpos_ids] = self._from = np.array(plant.robot.default_joint_pos)
            if plant.settings.gantry != "always":
                plant.data.qpos[self._root.qposadr + 2] = plant.robot.default_qpos[2]
            self.mode, self._since_s = "stand", -_RAMP_S
        elif name and plant.robot.lying_joint_pos and plant.gantry:
            self.mode = "lie"  # it keeps its legs folded while it hangs

    def step(self, buttons: Collection[str], sticks: Sequence[float]) -> None:
        """Heed the remote, and command the motors."""
        if not self.name:
            return
        if (held := set(buttons)) != self._held:
            self._held = held
            self._heed("+".join(sorted(held, key=lambda button: not button[-1].isdigit())))
        if self.mode != "damp" and self._plant.time_s >= self._due_s:
            self._plant.command(self._command(sticks))
        self._plant.powered_s = None  # faults are timed from the user's ramp

    def release(self) -> None:
        """Leave the motors slack. Nothing catches a robot that stood on its feet."""
        plant = self._plant
        if self.mode in ("stand", "walk") and plant.gantry and not plant.gantry.holding:
            plant.gantry.remove()
        if self.mode != "damp":
            self._damp(0.0)
        self.name = ""

    def _heed(self, chord: str) -> None:
        robot, up = self._plant.robot, self.mode in ("stand", "walk")
        if chord == "L2+B" or robot.is_velocity.any():  # no shipped policy drives wheels
            self._damp(_DAMPING_KD)
        elif chord in ("L2+A", "L2+X", "L2+up") and not up:
            self._begin("stand")
        elif chord == "L2+A" and robot.lying_joint_pos:
            self._begin("lie")
        elif chord in ("start", "R1+X") and up:
            self.mode = "walk"
        elif chord == "R1+A" and up and robot.lying_joint_pos:
            self._plant.data.qvel[self._root.dofadr + np.arange(3)] += _JUMP_SPEED

    def _begin(self, mode: str) -> None:
        plant = self._plant
        self.mode, self._since_s, self._from = mode, plant.time_s, plant.data.qpos[plant.qpos_ids]
        self._policy = None

    def _damp(self, kd: float) -> None:
        self.mode, zeros = "damp", np.zeros(len(self._from))
        self._plant.command(MotorCommand(zeros, zeros, zeros + kd, bool(kd)))

    def _command(self, sticks: Sequence[float]) -> MotorCommand:
        plant, robot = self._plant, self._plant.robot
        elapsed_s = plant.time_s - self._since_s
        if self.mode == "lie" or elapsed_s < _RAMP_S + _STILL_S:
            goal = np.array(robot.lying_joint_pos if self.mode == "lie" else robot.default_joint_pos)
            target = self._from + min(elapsed_s / _RAMP_S, 1.0) * (goal - self._from)
            return MotorCommand(target, *np.outer(_RAMP_GAINS, np.ones(len(goal))))
        policy = self._policy = self._policy or PolicyFile(find_policy(f"{robot.name}-walk"))
        info, state = policy.info, plant.sense()
        self._due_s = plant.time_s + info.control_dt - 1e-6
        # Joints that this robot lacks read as if they were in the start pose.
        at = [info.joint_names.index(name) for name in robot.joint_names]
        pos, vel = np.array(info.default_joint_pos), np.zeros(len(info.joint_names))
        pos[at], vel[at] = np.nan_to_num(state.joint_pos), state.joint_vel
        command = np.multiply(sticks, _WALK_SPEED * (self.mode == "walk"))
        readings = state._asdict() | {"joint_pos": pos, "joint_vel": vel, "command": command}
        target = policy({name: readings[name][None] for name in policy.inputs}, check_values=False)[0]
        return MotorCommand(target[at], np.array(info.kp)[at], np.array(info.kd)[at])
