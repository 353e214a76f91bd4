"""What a driver is. Subclass `Driver` to run a policy on a robot of your own.

A driver is made in the policy's process, pickled, and opened in the control loop's. So `__init__` keeps
only plain settings, and sockets and ports are made in `open`. The control loop calls, from one thread:

    open, read until there is a state, is_emulator, check_policy, take_control,
    then (read, faults, orders, write) each cycle and (status, warnings) a few times a second, close

A dry run leaves out `take_control` and `write`. From the first cycle on, no method may print, log, or wait
for a disk or a network, except `read` for its time-out: say things through `warnings`.

Arrays are in SI units, in the order of the driver's own `joint_names`; the runtime maps them to the policy's
by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Literal, NamedTuple

import numpy as np

from footwork.compat import AXIS_KEYS
from footwork.formats.policy_file import PolicyInfo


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
    OVERSPEED = "overspeed"
    # A driver reports these.
    BAD_CRC = "bad_crc"
    OVERHEAT = "overheat"
    LOW_BATTERY = "low_battery"
    MOTOR_FAULT = "motor_fault"
    RIVAL_SENDER = "rival_sender"
    REMOTE_LOST = "remote_lost"
    MOTOR_WARNING = "motor_warning"
    """A motor complains, but the policy can still balance the robot."""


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
    NEXT = "next"
    """Switch to the next of several policies."""
    RECOVER = "recover"
    """Get up after a fall, with the recovery policy."""


class Switch(NamedTuple):
    """The operator's request for one of several policies."""

    policy: int | str
    """Its number, counted from 1, or its name."""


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


class _PdCommand(NamedTuple):
    target: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    torque_on: bool = True


class MotorCommand(_PdCommand):
    """A PD command: torque = kp (target - q) + kd (velocity - dq). A servo ignores the gains."""

    velocity: np.ndarray | None = None
    """Speed targets, or None for zeros. Only `Description.wheels` have any but 0. It is no member of the
    tuple, which a driver may unpack into four."""

    def at_speeds(self, velocity: np.ndarray | None) -> "MotorCommand":
        """The same command with these speed targets."""
        command = MotorCommand(*self)
        command.velocity = velocity
        return command

    @property
    def speeds(self) -> np.ndarray:
        """The speed targets, with zeros for none."""
        return np.zeros(len(self.target)) if self.velocity is None else self.velocity


class OperatorInput(NamedTuple):
    """The operator's signals and command, from the robot's remote or a topic."""

    signals: tuple[Signal | Switch, ...] = ()
    command: Mapping[str, float] | None = None
    """By the policy's names, or from `steering`. None if nothing came, which lets the command time out."""
    sticks: bool = False
    """The values are -1 to 1, for the ends of the trained ranges."""


class Status(NamedTuple):
    """The robot's health, for the status line. Leave out what it does not report."""

    hottest_c: float | None = None
    """The temperature of the hottest motor."""
    hottest_joint: str | None = None
    battery_percent: float | None = None
    battery_v: float | None = None


def steering(forward: float, left: float, turn: float) -> dict[str, float]:
    """Make an `OperatorInput.command` that steers whichever commands a policy declares for these axes."""
    return {AXIS_KEYS["forward"]: forward, AXIS_KEYS["left"]: left, AXIS_KEYS["turn"]: turn}


_MILD = dict.fromkeys((Fault.REMOTE_LOST, Fault.MOTOR_WARNING), Response.STOP)


def responses(usual: Response, **others: Response) -> dict[Fault, Response]:
    """Build a whole table of fault responses, as in `responses(Response.DAMP, overheat=Response.STOP)`.

    `remote_lost` and `motor_warning` lead to the orderly stop unless they are named.
    """
    return dict.fromkeys(Fault, usual) | _MILD | {Fault(name): response for name, response in others.items()}


def by_joint(values: object, joint_names: Iterable[str]) -> np.ndarray:
    """Spread one value for all joints, or a mapping with a value for each, into an array."""
    return np.array([values[name] if isinstance(values, Mapping) else values for name in joint_names])


Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a robot can take, whatever a policy file says. The defaults are wide enough for any robot.

    A file outside them is refused before anything moves. `kp`, `kd` and `joint_speed` are each one value
    for all joints, or a mapping by joint name, in which a joint that is left out has the default.
    """

    kp: Range | Mapping[str, Range] = (0.01, 5000.0)
    """In N m/rad, or N/m. Servos ignore the gains, so theirs are not checked."""
    kd: Range | Mapping[str, Range] = (0.0, 80.0)
    control_dt: Range | None = None
    """By default from `period_s` up to 0.05 s for a robot that can fall, and to 0.15 s or `period_s` else."""
    tilt: float = 1.5
    """The highest `tilt_limit`, in rad. A robot that can fall needs one."""
    falls: bool | None = None
    """Whether it can fall. By default, if it needs support, or the policy balances or reads an IMU."""
    joint_speed: float | Mapping[str, float] = 100.0
    """A joint that stays faster than this, in rad/s, is the fault `overspeed`. No wheel is asked for more."""
    body_rate: float = 35.0
    """So is an IMU that keeps turning faster than this, in rad/s."""
    commands: Mapping[str, float] = field(
        default_factory=lambda: {"forward": 10.0, "left": 10.0, "turn": 15.0}
    )
    """By axis, the largest size of either end of a command's range, in m/s or rad/s."""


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
    limits: Limits = field(default_factory=Limits)
    """Its gains, rates, speeds and tilt."""
    imu_body: str | None = None
    """The link that carries the IMU, when that is not the root link."""
    damping_kd: float | Mapping[str, float] = 3.0
    """For all joints, or by name for each."""
    ramp_gains: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None
    """kp and kd for getting up and lying down, if the policy's are too soft for that: for all joints, or by
    name. A wheel, and a joint that is left out, keeps the policy's."""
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
    """The other end may be an emulator. `Driver.is_emulator` has the last word, once it is connected."""
    takes_gains: bool = True
    """Its PD motors obey each command's gains. If not, policies with different gains cannot share a run."""
    wheels: tuple[str, ...] = ()
    """The joints that take speed targets, which `write` sends from `MotorCommand.velocity`. A policy must
    give speeds to exactly these."""

    def response(self, fault: Fault) -> Response:
        """The response to a fault. A table from before the fault existed gets one of its kind."""
        return self.responses.get(fault) or _MILD.get(fault) or self.responses[Fault.TARGET_LIMIT]


class Driver(ABC):
    """The base class of drivers: the connection to one robot."""

    description: Description
    """`open` may replace it with what it learns, such as the variant. The policy is checked against both."""

    def open(self) -> None:  # noqa: B027
        """Connect, and change nothing on the robot. Raise `UserError` for what the user can put right."""

    def is_emulator(self) -> bool:
        """Whether the other end has identified itself as an emulator. It is asked after the first state.

        Only this, with `allows_lockstep`, permits --lockstep, --patience, and a stop that lets a robot which
        needs support go slack unasked. It may wait a moment for the answer.
        """
        return self.description.allows_lockstep

    def check_policy(self, info: PolicyInfo) -> Iterable[str]:
        """Look at each policy's metadata after the first state. Give warnings, or raise `UserError`."""
        return ()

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

    def warnings(self) -> Iterable[str]:
        """Report what is amiss but stops nothing. Each text is shown and logged once, so keep it constant."""
        return ()

    def status(self) -> Status:
        """Report the hottest motor and the battery, from the last state."""
        return Status()

    def orders(self) -> OperatorInput:
        """Report what the operator has sent through the robot since the last call."""
        return OperatorInput()

    def close(self) -> None:  # noqa: B027
        """Let go of the connection, and leave the motors as the last command set them.

        This is also called after an `open` that failed.
        """
