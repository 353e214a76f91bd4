"""What an operator drives an arm with: the keyboard, a gamepad or a leader arm."""

import math
import queue
import threading
from abc import ABC, abstractmethod

import numpy as np
import torch

from footwork.errors import UserError
from footwork.sim2real.drivers.feetech.calibration import JOINTS
from footwork.sim2real.drivers.feetech.leader import Leader
from footwork.sim2real.runtime.commands import COMMAND_KEYS, ESCAPES
from footwork.sim2real.runtime.gamepad import Gamepad
from footwork.tasks.controller import Memory
from footwork.tasks.end_effector_actions import end_effector_deltas
from footwork.tasks.tabletop import Arm
from footwork.tasks.task import Task

ORDER_KEYS = {"\n": "keep", "\r": "keep", "\x7f": "discard", "\b": "discard", "z": "redo", "x": "quit"}
ORDER_BUTTONS = {"y": "keep", "b": "discard", "x": "redo", "back": "quit"}
MOVE_KEYS = (*COMMAND_KEYS[:2], "rf", COMMAND_KEYS[2])
"""Up and down along the base's x, y and z, and about z."""
TOP_SPEED_M_S, TOP_TURN_RAD_S = 0.2, 2.0
"""Those of a small arm's hand."""
MATCH_RAD = math.radians(15)
"""A leader arm takes over once each joint but the gripper is this near the simulated arm's."""


class Device(ABC):
    """A source of joint targets. With any, the terminal's keys keep, discard and redo episodes."""

    legend = ""

    def __init__(self) -> None:
        self.orders: queue.SimpleQueue[str] = queue.SimpleQueue()
        """The values of `ORDER_KEYS` that are still to be acted on."""
        self.hint = ""
        """For the status line."""

    def type(self, text: str) -> None:
        """Take typed keys, from any thread."""
        for key in ESCAPES.sub("", text).lower():
            if key in ORDER_KEYS:
                self.orders.put(ORDER_KEYS[key])
            else:
                self._press(key)

    @abstractmethod
    def begin(self) -> None:
        """Forget what was asked for, since the arm has been put somewhere else."""

    @abstractmethod
    def target(self, last: np.ndarray) -> np.ndarray | None:
        """This control step's joint targets, from the last ones. None if the operator asks for nothing."""

    def _press(self, key: str) -> None:  # noqa: B027
        """Take a key that is no order."""


class Hand(Device):
    """End-effector deltas and the gripper, from the keyboard and any gamepad. The hand points down."""

    def __init__(self, task: Task, gamepad: Gamepad | None = None) -> None:
        super().__init__()
        arm, robot = Arm(task.robot, task.end_effector), task.robot
        self._gamepad, self._robot, self._arm, self._speed = gamepad, robot, arm, 1.0 if gamepad else 0.5
        step_m = TOP_SPEED_M_S * math.sqrt(arm.size) * task.control_dt
        lowest_m = arm.fingertip_m - 0.002 if robot.gripper else 0.0  # or the arm would press on the table
        self._space = end_effector_deltas(
            robot,
            arm.site,
            (),
            step_m,
            max(2.5 * step_m, 0.05),
            orientation="down",
            turn_rad=TOP_TURN_RAD_S * task.control_dt,
            workspace_m=((-np.inf, -np.inf, lowest_m), (np.inf, np.inf, np.inf)),
        )
        self._most_change = robot.velocity_limit * task.control_dt
        self._lock = threading.Lock()
        self.legend = "w s: forward, back | a d: left, right | r f: up, down | q e: turn | space: gripper"
        self.legend += " | 1-9: speed"
        if gamepad:
            self.legend = "left stick: along the table | right stick: height, turn | A: gripper | Y: keep"
            self.legend += " | B: discard | X: redo | Back: quit"
        self.begin()

    def begin(self) -> None:
        self._keys, self._toggles = np.zeros(len(MOVE_KEYS)), 0
        self._grip: float | None = None

    def target(self, last: np.ndarray) -> np.ndarray | None:
        # A terminal tells of no key's release. So a key moves the hand for one step, and a held one repeats.
        with self._lock:
            (moves, toggles), self._keys, self._toggles = (self._keys, self._toggles), 0 * self._keys, 0
        if self._gamepad:
            (forward, left, turn), pressed = self._gamepad.poll()
            moves = np.where(moves, moves, [forward, left, self._gamepad.right_stick_up(), turn])
            toggles += "a" in pressed
            for button in ORDER_BUTTONS.keys() & pressed:
                self.orders.put(ORDER_BUTTONS[button])
        self.hint, target = f"speed {10 * self._speed:.0f}", last.copy()
        if moves.any():
            pose, nothing = torch.tensor(last).float()[None], torch.zeros(1, 0)
            action = torch.tensor(self._speed * moves).float()[None]
            solved = self._space.targets(action, Memory(nothing, nothing, nothing, pose, nothing))[0].numpy()
            target[self._arm.joints] = solved[self._arm.joints]
        if self._robot.gripper:
            target[self._arm.gripper_index] = self._gripper_target(last[self._arm.gripper_index], toggles)
        return target if moves.any() or (target != last).any() else None

    def _gripper_target(self, last: float, toggles: int) -> float:
        """The first press opens a gripper that is not wide open."""
        gripper, index = self._arm.gripper, self._arm.gripper_index
        for _ in range(toggles):
            heading = last if self._grip is None else self._grip
            is_open = abs(heading - gripper.open_pos) < 0.05 * abs(gripper.open_pos - gripper.closed_pos)
            self._grip = gripper.closed_pos if is_open else gripper.open_pos
        most = min(self._robot.action_scale[index], self._most_change[index])
        return last if self._grip is None else float(np.clip(self._grip, last - most, last + most))

    def _press(self, key: str) -> None:
        with self._lock:
            self._toggles += key == " "
            if key in "123456789":
                self._speed = int(key) / 10
            for i, pair in enumerate(MOVE_KEYS):
                if key in pair:
                    self._keys[i] = 1 if key == pair[0] else -1


class LeaderArm(Device):
    """The joints of a leader arm, which the simulated one follows no faster than its motors turn."""

    legend = "bring the leader to the pose that you see, and the simulated arm follows it"

    def __init__(self, task: Task, leader: Leader) -> None:
        super().__init__()
        self._leader, self._following = leader, False
        self._order = [JOINTS.index(name) for name in task.robot.joint_names]
        self._names, self._limits = task.robot.joint_names, task.robot.joint_limits.T
        self._most_change = task.robot.velocity_limit * task.control_dt

    @staticmethod
    def check(task: Task) -> None:
        """Refuse a task whose robot has other joints than a leader."""
        if set(task.robot.joints) != set(JOINTS):
            raise UserError(
                f"an SO-101 leader cannot drive the {task.robot.name}; use a keyboard or a gamepad"
            )

    def begin(self) -> None:
        self._following = False

    def target(self, last: np.ndarray) -> np.ndarray | None:
        if (reading := self._leader.read()) is None:
            return None
        wanted = reading[self._order].clip(*self._limits)
        # An episode starts where the task starts it, and a leap to the leader's pose would sweep the table.
        off = (last - wanted) * [name != JOINTS[-1] for name in self._names]
        worst = np.abs(off).argmax()
        self._following |= bool(abs(off[worst]) < MATCH_RAD)
        if not self._following:
            self.hint = f"turn the leader's {self._names[worst]} by {math.degrees(off[worst]):+.0f} degrees"
            return None
        self.hint = ""
        return np.asarray(wanted.clip(last - self._most_change, last + self._most_change))
