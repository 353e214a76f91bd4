"""Between Booster's messages and the runtime's states, commands and orders. No network is touched here."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from footwork.sim2real.drivers.booster.t1 import ANKLE_TORQUES, JOINTS
from footwork.sim2real.runtime.driver import MotorCommand, Signal, State, steering

STATE_TOPIC, COMMAND_TOPIC = "rt/low_state", "rt/joint_ctrl"
BATTERY_TOPIC, REMOTE_TOPIC = "rt/battery_state", "rt/remote_controller_state"
REQUEST_TOPIC, RESPONSE_TOPIC = "rt/LocoApiTopicReq", "rt/LocoApiTopicResp"
CHANGE_MODE, GET_MODE = 2000, 2017
BAD_REQUEST, TRANSITION_FAILED = 400, 502
SERIAL = 1
"""The `cmd_type` in which an ankle is its pitch and roll, and not its two cranks."""
EMULATOR_MARK = b"footwork"
"""What the emulator puts into the 8 reserved bytes of its first motor."""


class Mode(IntEnum):
    """The robot's modes. Only in CUSTOM does it obey motor commands."""

    UNKNOWN = -1
    DAMPING = 0
    PREPARE = 1
    WALKING = 2
    CUSTOM = 3
    SOCCER = 4


_CDR = b"\0\1"  # little-endian, and with each field aligned to its size
_FLOATS = "<f4"
_MOTOR_STATE = np.dtype(
    [
        ("mode", "u1"),
        *((name, _FLOATS) for name in ("q", "dq", "ddq", "tau_est")),
        ("temperature", "u1"),
        ("lost", "<u4"),
        ("reserve", "<u4", 2),
    ],
    align=True,
)
_MOTOR_COMMAND = np.dtype(
    [("mode", "u1"), *((name, _FLOATS) for name in ("q", "dq", "tau", "kp", "kd", "weight"))], align=True
)
STATE = np.dtype(
    [
        ("header", "S4"),
        *((name, _FLOATS, 3) for name in ("rpy", "gyro", "acc")),
        ("parallel_count", "<u4"),
        ("parallel", _MOTOR_STATE, len(JOINTS)),
        ("count", "<u4"),
        ("serial", _MOTOR_STATE, len(JOINTS)),
    ]
)
COMMAND = np.dtype(
    [("header", "S4"), ("cmd_type", "<u4"), ("count", "<u4"), ("motors", _MOTOR_COMMAND, len(JOINTS))]
)
"""A T1's LowState and LowCmd as they are on the wire."""


def blank(kind: np.dtype) -> np.ndarray:
    """Make a STATE or a COMMAND of zeros, whose `tobytes` is a valid packet."""
    message = np.zeros((), kind)
    message["header"], message["count"] = _CDR, len(JOINTS)
    message["parallel_count" if kind is STATE else "cmd_type"] = len(JOINTS) if kind is STATE else SERIAL
    return message


def decode(kind: np.dtype, packet: bytes) -> np.ndarray | None:
    """View a packet as a STATE or a COMMAND, or give None unless it has a T1's 23 motors."""
    if len(packet) != kind.itemsize or not packet.startswith(_CDR):
        return None
    message = np.frombuffer(packet, kind).reshape(())
    return message if message["count"] == len(JOINTS) else None


def state_of(message: np.ndarray, arrived_s: float | None = None) -> State:
    """Read the joints in serial form, and the IMU. The robot sends no time."""
    pos, vel, torque = (message["serial"][name].copy() for name in ("q", "dq", "tau_est"))
    quat, gyro, accel = quat_of(*message["rpy"].tolist()), message["gyro"].copy(), message["acc"].copy()
    return State(pos, vel, torque, quat, gyro, accel, arrived_s=arrived_s)


def quat_of(roll: float, pitch: float, yaw: float) -> np.ndarray:
    """The quaternion of a yaw about z, then a pitch about the new y, and then a roll about the new x."""
    if not math.isfinite(roll + pitch + yaw):
        return np.full(4, np.nan)
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(x / 2), math.sin(x / 2)) for x in (roll, pitch, yaw))
    w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    return np.array([w, x, cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy])


_ANKLES = np.array([JOINTS.index(name) for name in ANKLE_TORQUES])
_MOST_TORQUES = np.array([*ANKLE_TORQUES.values()])


def encode(command: MotorCommand, joint_pos: np.ndarray) -> bytes:
    """Encode a motor command, given the joints' last reading.

    An ankle's stiffness is sent as a torque, since two cranks drive it and only a torque converts exactly.
    Alone, that torque would push on for as long as no other message came. So the ankle also gets its kp,
    with that reading as the target. This adds nothing while the reading is fresh, and takes the torque away
    as the ankle moves: the sum is kp (target - q), however old the message is.
    """
    message = blank(COMMAND)
    motors, kp = message["motors"], command.kp * command.torque_on
    motors["q"], motors["kp"], motors["kd"] = command.target, kp, command.kd * command.torque_on
    torque = kp[_ANKLES] * (command.target[_ANKLES] - joint_pos[_ANKLES])
    motors["q"][_ANKLES], motors["tau"][_ANKLES] = (
        joint_pos[_ANKLES],
        torque.clip(-_MOST_TORQUES, _MOST_TORQUES),
    )
    return message.tobytes()


BUTTONS = (
    *("a", "b", "x", "y", "lb", "rb", "lt", "rt", "ls", "rs", "back", "start"),
    *(f"hat_{way}" for way in ("c", "u", "d", "l", "r", "lu", "ld", "ru", "rd")),
)
"""The remote's, in the order of its message."""
SIGNALS = {
    "start": Signal.STAND,
    "a": Signal.RUN,
    "x": Signal.STOP,
    "b": Signal.EMERGENCY,
    "back": Signal.EMERGENCY,
    "y": Signal.NEXT,
}
_MODIFIERS = {"lb", "rb", "lt", "rt"}  # with one of these, a button is a chord for Booster's software
AXIS_MOVED, BUTTON_DOWN, BUTTON_UP, REMOVED = 0x600, 0x603, 0x604, 0x606
_DEAD_ZONE = 0.1


class Remote:
    """Follows the hand-held remote, which sends a message only when something on it changes."""

    def __init__(self) -> None:
        self.sticks: dict[str, float] | None = None
        """As an `OperatorInput.command`."""
        self.removed = False
        self._held: set[str] = set()

    def read(self, messages: Sequence[Any]) -> tuple[Signal, ...]:
        """Take in its messages, and give the signals of the buttons that were pressed."""
        signals = []
        for message in messages:
            self.removed = message.event == REMOVED
            held = set() if self.removed else {name for name in BUTTONS if getattr(message, name)}
            pressed, self._held = set() if held & _MODIFIERS else held - self._held, held
            signals += [
                x for name, x in SIGNALS.items() if name in (held if x is Signal.EMERGENCY else pressed)
            ]
            values = -message.ly, -message.lx, -message.rx
            valid = not self.removed and all(abs(x) <= 1.1 for x in values)
            self.sticks = steering(*(x * (abs(x) > _DEAD_ZONE) for x in values)) if valid else None
        return tuple(signals)
