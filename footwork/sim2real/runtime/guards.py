"""The safety checks: that a policy fits the robot, and that each state and target is valid."""

import math
from collections.abc import Mapping

import numpy as np

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.runtime.driver import Description, Fault, MotorCommand, Response, State
from footwork.sim2real.runtime.limits import Shapes, check_limits, overshoots, speed_limits

_OPTIONAL_FAULTS = (Fault.OVERSPEED, Fault.REMOTE_LOST, Fault.MOTOR_WARNING)


def check_match(info: PolicyInfo, robot: Description, inputs: Shapes | None = None) -> None:
    """Raise `UserError` unless the policy was trained for the driver's robot, and is within its limits."""
    _check_description(robot)
    remedy = "use a policy that was trained for this robot"
    if info.robot != robot.robot:
        raise UserError(f"the policy is for the {info.robot}, and the robot is a {robot.robot}; {remedy}")
    if robot.variant not in (None, info.variant):
        raise UserError(
            f"the policy is for the variant {info.variant!r}, and this {robot.robot} is {robot.variant!r}; "
            + remedy
        )
    if missing := [name for name in info.joint_names if name not in robot.joint_names]:
        raise UserError(f"the policy drives {missing[0]!r}, which the robot does not have; {remedy}")
    if unused := [name for name in robot.joint_names if name not in info.joint_names]:
        raise UserError(f"the robot has {unused[0]!r}, for which the policy gives no target; {remedy}")
    if info.control_mode != robot.control_mode:
        raise UserError(f"the policy needs {info.control_mode} motors, not {robot.control_mode}; {remedy}")
    for name, is_velocity in zip(info.joint_names, info.is_velocity):
        if is_velocity and name not in robot.wheels:
            raise UserError(
                f"the policy gives {name} a speed (joint_modes), and this driver sends it none; "
                "use a driver that has it among its wheels"
            )
        if name in robot.wheels and not is_velocity:
            raise UserError(f"the policy gives the wheel {name} an angle, and it takes a speed; {remedy}")
    if info.imu_body != robot.imu_body:
        wanted, there = info.imu_body or "root link", robot.imu_body or "root link"
        raise UserError(f"the policy needs an IMU on the {wanted}, not the {there}; {remedy}")
    if info.control_dt < robot.period_s:
        raise UserError(
            f"the policy steps every {info.control_dt:g} s (control_dt), and the driver every "
            f"{robot.period_s:g}; {remedy}"
        )
    for name, start, (low, high) in zip(info.joint_names, info.default_joint_pos, limits(info, robot)):
        if not low - 1e-6 <= start <= high + 1e-6:
            raise UserError(
                f"the policy starts {name} at {start:g} (default_joint_pos), outside {low:g} to {high:g}; "
                + remedy
            )
    check_limits(info, robot, inputs or {})


def _check_description(robot: Description) -> None:
    if len(set(robot.joint_names)) != len(robot.joint_names):
        raise UserError("the driver names a joint twice; correct its joint_names")
    if missing := [fault for fault in Fault if fault not in (*robot.responses, *_OPTIONAL_FAULTS)]:
        raise UserError(f"the driver has no response to {missing[0]}; build its table with `responses`")
    if Response.STOP in (robot.responses[Fault.EMERGENCY_STOP], robot.at_rest):
        raise UserError("a stop cannot end in an orderly stop; give the driver HOLD, DAMP or LIMP there")
    if robot.control_mode == "servo" and Response.DAMP in (robot.at_rest, *robot.responses.values()):
        raise UserError("servos cannot damp; give the driver HOLD or LIMP, in its responses and at_rest")
    if strays := sorted(set(robot.wheels) - set(robot.joint_names)):
        raise UserError(f"the driver has the wheel {strays[0]!r}, which is not in its joint_names")
    if isinstance(robot.damping_kd, Mapping) and set(robot.damping_kd) != set(robot.joint_names):
        raise UserError("the driver's damping_kd does not name exactly its joints; correct that")
    gains = robot.ramp_gains if isinstance(robot.ramp_gains, Mapping) else {}
    named = {name for x in (*robot.rise_poses, *robot.rest_poses, robot.joint_limits, gains) for name in x}
    if strays := sorted(named - set(robot.joint_names)):
        raise UserError(f"the driver has a pose or limit for {strays[0]!r}, which is not in its joint_names")


def limits(info: PolicyInfo, robot: Description) -> np.ndarray:
    """The targets' limits, (J, 2) in the policy's order: the tighter of the policy's and the driver's.

    A wheel's are speeds.
    """
    ours = np.array(info.joint_limits)
    theirs = np.array([robot.joint_limits.get(name, (-np.inf, np.inf)) for name in info.joint_names])
    for i in np.flatnonzero(info.is_velocity):
        ours[i], theirs[i] = np.outer([info.velocity_limit[i], speed_limits(info, robot)[i]], [-1, 1])
    return np.stack([np.maximum(ours[:, 0], theirs[:, 0]), np.minimum(ours[:, 1], theirs[:, 1])], 1)


class JointMap:
    """Reorders joints between the driver's order and the policy's, by name."""

    def __init__(self, info: PolicyInfo, robot: Description) -> None:
        self._from_driver = np.array([robot.joint_names.index(name) for name in info.joint_names])
        self._to_driver = np.argsort(self._from_driver)

    def for_policy(self, state: State) -> State:
        """Put a state into the policy's joint order."""
        pos, vel, torque = (None if x is None else np.asarray(x)[self._from_driver] for x in state[:3])
        return State(pos, vel, torque, *state[3:])  # type: ignore[arg-type]

    def for_driver(self, command: MotorCommand) -> MotorCommand:
        """Put a motor command into the driver's joint order."""
        order = self._to_driver
        ordered = MotorCommand(command.target[order], command.kp[order], command.kd[order], command.torque_on)
        return ordered if command.velocity is None else ordered.at_speeds(command.velocity[order])


LIMIT_MARGIN = 0.01
"""In rad. Makers' figures for one limit differ in their last digits, and the graph rounds to float32."""
_QUAT_LENGTH_TOLERANCE = 0.04  # inside the policy file's own, so that this guard is the one to speak
_OVERSPEED_S, _OVERSPEED_STATES = 0.04, 3  # both must pass, since a footfall gives a short spike
_PRESSING_S, _PRESSING_TORQUE = 1.0, 0.5  # how long, and with what fraction of its torque limit
_AT_LIMIT = 0.03  # in rad

Finding = tuple[Fault, str]


def readings_of(state: State) -> np.ndarray:
    """Concatenate the sensor readings that a policy may take from a state."""
    imu = () if state.imu_quat is None or state.imu_gyro is None else (state.imu_quat, state.imu_gyro)
    return np.concatenate((state.joint_pos, state.joint_vel, *imu), dtype=np.float32)


def tilt_of(w: float, x: float, y: float, z: float) -> float:
    """The angle in rad between the IMU's z axis and the vertical, from its quaternion."""
    return 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))


class _Stops:
    """Watches a policy whose targets may lie past the joint limits, lest it stall a motor against a stop."""

    def __init__(self, info: PolicyInfo, robot: Description) -> None:
        self._info, (self._low, self._high) = info, limits(info, robot).T
        self._hard = _PRESSING_TORQUE * np.divide(info.effort_limit, np.maximum(info.kp, 1e-9))
        self._pressed_s = np.zeros(len(info.joint_names))
        self.joint_pos = np.array(info.default_joint_pos)

    def check(self, target: np.ndarray) -> Finding | None:
        error, dt = target - self.joint_pos, self._info.control_dt
        presses = (self.joint_pos < self._low + _AT_LIMIT) & (error < -self._hard)
        presses |= (self.joint_pos > self._high - _AT_LIMIT) & (error > self._hard)
        # The time only leaks away, so a joint that hammers on its stop is found too.
        self._pressed_s = np.maximum(self._pressed_s + np.where(presses, dt, -dt / 2), 0)
        if self._pressed_s.max() < _PRESSING_S:
            return None
        name = self._info.joint_names[int(self._pressed_s.argmax())]
        return Fault.TARGET_LIMIT, f"the policy has pressed {name} against its limit for {_PRESSING_S:g} s"


class Guards:
    """Checks readings and targets, in the policy's joint order. It finds faults, and changes no value."""

    def __init__(self, info: PolicyInfo, robot: Description) -> None:
        self._names = info.joint_names
        self._tilt_limit = None if info.starts_from == "anywhere" else info.tilt_limit
        allowed = limits(info, robot) + (LIMIT_MARGIN + overshoots(info)) * [-1, 1]
        self._low, self._high = allowed.T.astype(np.float32)
        self._stops = _Stops(info, robot) if info.target_limits else None
        self._speed_limits, self._body_rate = speed_limits(info, robot), robot.limits.body_rate
        self._fast_states, self._max_fast_states = 0.0, max(_OVERSPEED_STATES, _OVERSPEED_S / robot.period_s)

    def check_readings(self, readings: np.ndarray) -> Finding | None:
        """Find a reading that is not finite, an invalid quaternion, or too much tilt."""
        joints = len(self._names)
        finite = np.isfinite(readings)
        if np.count_nonzero(finite) < len(finite):
            first = int(finite.argmin())
            source = self._names[first % joints] if first < 2 * joints else "the IMU"
            return Fault.NOT_FINITE, f"{source} reads {readings[first]}"
        if self._stops:
            self._stops.joint_pos = readings[:joints]
        if len(readings) == 2 * joints:
            return None
        w, x, y, z = readings[2 * joints : 2 * joints + 4].tolist()
        length = math.hypot(w, x, y, z)
        if abs(length - 1) > _QUAT_LENGTH_TOLERANCE:
            return Fault.NOT_FINITE, f"the IMU's quaternion has the length {length:.3g}"
        tilt = tilt_of(w, x, y, z)
        if self._tilt_limit is not None and tilt > self._tilt_limit:
            return Fault.TILT, f"the robot leans by {tilt:.2f} rad, and the limit is {self._tilt_limit:g}"
        return None

    def check_speed(self, state: State) -> Finding | None:
        """Find a joint or a body that stays too fast. Give it each finite state in turn."""
        fast = np.abs(state.joint_vel) > self._speed_limits
        body_rate = 0.0 if state.imu_gyro is None else math.hypot(*state.imu_gyro)
        if not np.count_nonzero(fast) and body_rate <= self._body_rate:
            # The count only leaks away, since a joint that shakes is slow twice in each swing.
            self._fast_states = max(0.0, self._fast_states - 0.5)
            return None
        self._fast_states += 1
        if self._fast_states < self._max_fast_states:
            return None
        what, speed, limit = "the body", body_rate, self._body_rate
        if fast[first := int(fast.argmax())]:
            what, speed, limit = self._names[first], abs(state.joint_vel[first]), self._speed_limits[first]
        return Fault.OVERSPEED, f"{what} turns at {speed:.1f} rad/s, and the limit is {limit:g}"

    def check_target(self, target: np.ndarray) -> Finding | None:
        """Find a joint target that is not finite, is past its limit, or keeps a joint pressed on it."""
        inside = (self._low <= target) & (target <= self._high)
        if np.count_nonzero(inside) == len(inside):  # quicker than all()
            return self._stops.check(target) if self._stops else None
        first = int(inside.argmin())
        fault = Fault.TARGET_LIMIT if np.isfinite(target).all() else Fault.NOT_FINITE
        return fault, f"the policy asked {self._names[first]} for {target[first]:.3f}"
