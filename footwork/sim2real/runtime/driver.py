"""What a driver is. Subclass `Driver` to run a policy on a robot of your own.

A driver is made in the policy's process, pickled, and opened in the control loop's. So `__init__` keeps
only plain settings, and sockets and ports are made in `open`. The control loop calls, from one thread:

    open, read until there is a state, take_control, then (read, faults, orders, write) each cycle, close

A dry run leaves out `take_control` and `write`. Arrays are in SI units, in the order of the driver's own
`joint_names`; the runtime maps them to the policy's by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Literal, NamedTuple

import numpy as np

from footwork.compat import AXIS_KEYS


class Fault(StrEnum):
    """A reason to stop the robot. The values are stored in logs, where the control loop is the "sender"."""

    # The runtime finds these.
    EMERGENCY_STOP = "emergency_stop"
    STALE_STATE = "stale_state"
    TILT = "tilt"
    NOT_FINITE = "not_finite"
    TARGET_LIMIT = "target_limit"
    INPUT_LOST = "input_lost"
    POLICY_LOST = "policy_lost"
    SENDER_LOST = "sender_lost"
    EXCEPTION = "exception"
    # A driver reports these.
    BAD_CRC = "bad_crc"
    OVERHEAT = "overheat"
    LOW_BATTERY = "low_battery"
    MOTOR_FAULT = "motor_fault"
    RIVAL_SENDER = "rival_sender"


class Response(IntEnum):
    """What a fault does to the motors, from mild to severe. Only a more severe response replaces one."""

    STOP = 1
    """The orderly stop."""
    HOLD = 2
    """Keep the joints where they are."""
    DAMP = 3
    """No stiffness, only damping. Not for servos."""
    LIMP = 4
    """Torque off."""


class Signal(StrEnum):
    """What an operator can ask for."""

    STAND = "stand"
    """Ramp to the policy's start pose."""
    RUN = "run"
    STOP = "stop"
    EMERGENCY = "emergency"


class State(NamedTuple):
    """One reading of the robot. Leave out what it does not measure."""

    joint_pos: np.ndarray
    joint_vel: np.ndarray
    joint_torque: np.ndarray | None = None
    imu_quat: np.ndarray | None = None
    """w, x, y, z, from the IMU link's axes to the world's."""
    imu_gyro: np.ndarray | None = None
    imu_accel: np.ndarray | None = None
    robot_time_s: float | None = None
    """The robot's own clock, which is only logged."""
    arrived_s: float | None = None
    """By time.monotonic(), if the driver knows it better than the moment at which `read` returns."""


class MotorCommand(NamedTuple):
    """A PD command: torque = kp (target - position) - kd velocity. A servo ignores the gains."""

    target: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque_on: bool = True


class OperatorInput(NamedTuple):
    """The operator's signals and command, from the robot's remote or a topic."""

    signals: tuple[Signal, ...] = ()
    command: Mapping[str, float] | None = None
    """By the policy's names, or from `steering`. None if nothing came, which lets the command time out."""
    sticks: bool = False
    """The values are -1 to 1, for the ends of the trained ranges."""


def steering(forward: float, left: float, turn: float) -> dict[str, float]:
    """Make an `OperatorInput.command` that steers whichever commands a policy declares for these axes."""
    return {AXIS_KEYS["forward"]: forward, AXIS_KEYS["left"]: left, AXIS_KEYS["turn"]: turn}


def responses(usual: Response, **others: Response) -> dict[Fault, Response]:
    """Build a whole table of fault responses, as in `responses(Response.DAMP, overheat=Response.STOP)`."""
    return dict.fromkeys(Fault, usual) | {Fault(name): response for name, response in others.items()}


@dataclass(frozen=True, kw_only=True)
class Description:
    """A robot as its driver knows it. Poses and limits are by joint name."""

    robot: str
    variant: str | None = None
    """None accepts a policy for any variant."""
    joint_names: tuple[str, ...]
    control_mode: Literal["pd", "servo"] = "pd"
    """While passive, PD motors are damped, and servos are sent nothing."""
    responses: Mapping[Fault, Response]
    """For every fault; see the function `responses`."""
    period_s: float
    """The time from one command to the next. The last is repeated between the policy's steps."""
    streams: bool = False
    """`read` waits for the robot's next state. Otherwise the runtime calls it once in each period."""
    stale_s: float = 0.1
    """No state for this long is a fault."""
    joint_limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """A target past these is a fault, as is one past the policy file's own."""
    imu_body: str | None = None
    """The link that carries the IMU, when that is not the root link."""
    damping_kd: float = 3.0
    ramp_gains: tuple[float, float] | None = None
    """kp and kd for getting up and lying down, if the policy's are too soft for that."""
    ramp_s: float = 2.0
    """The least time from one pose to the next."""
    ramp_speed: float = 1.5
    """The highest speed of a joint on a ramp, in rad/s."""
    rise_poses: tuple[Mapping[str, float], ...] = ()
    """Passed on the way to the policy's start pose. A joint that is left out takes its start position."""
    rest_poses: tuple[Mapping[str, float], ...] = ()
    """Passed in an orderly stop. A joint that is left out stays where it is."""
    rests_as_found: bool = False
    """After those, an orderly stop goes back to the pose in which the robot was found."""
    at_rest: Response = Response.DAMP
    """How an orderly stop ends. Servos need HOLD or LIMP."""
    needs_support: bool = False
    """It falls without any policy, so an orderly stop keeps that running until it is asked for again."""
    allows_lockstep: bool = False
    """The other end can only be an emulator, so time may be counted in cycles."""


class Driver(ABC):
    """The base class of drivers: the connection to one robot."""

    description: Description
    """`open` may replace it with what it learns, such as the variant. The policy is checked against both."""

    def open(self) -> None:  # noqa: B027
        """Connect, and change nothing on the robot. Raise `UserError` for what the user can put right."""

    def take_control(self) -> None:  # noqa: B027
        """Get ready to be obeyed, as by releasing a built-in controller. The policy has passed its checks."""

    def reclaim(self) -> None:
        """Take control again from the policy's process, after the control loop was lost.

        The robot is already ours and still obeys its last command, so leave out all that takes time.
        """
        self.take_control()

    @abstractmethod
    def read(self, timeout_s: float) -> State | None:
        """A new state in fresh arrays, or None if no valid one came in time. Never the same one twice."""

    @abstractmethod
    def write(self, command: MotorCommand) -> None:
        """Send without waiting. Its numbers are finite.

        The first command with `torque_on` has the present position as its target. A servo's driver must
        write that goal before it turns the torque on.
        """

    def faults(self) -> Mapping[Fault, str]:
        """Report the present faults, each with a few words for the operator, such as 'elbow is at 81 C'."""
        return {}

    def orders(self) -> OperatorInput:
        """Report what the operator has sent through the robot since the last call."""
        return OperatorInput()

    def close(self) -> None:  # noqa: B027
        """Let go of the connection, and leave the motors as the last command set them.

        This is also called after an `open` that failed.
        """
