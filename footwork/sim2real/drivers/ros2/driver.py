"""The driver for a robot on ROS 2 topics."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

from footwork.errors import UserError, optional
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers import registry
from footwork.sim2real.drivers.ros2.flags import Settings, Topics
from footwork.sim2real.runtime.driver import (
    Description,
    Driver,
    Fault,
    Limits,
    MotorCommand,
    OperatorInput,
    Response,
    Signal,
    State,
    responses,
)
from footwork.sim2real.runtime.limits import for_joint

__all__ = ["Ros2Driver", "Settings", "Topics", "create", "describe"]
_UNHEARD_STATES = 3  # a robot that has gone altogether is `stale_state`


def create(settings: Settings, info: PolicyInfo) -> Driver:
    """Make the driver, without connecting."""
    return Ros2Driver(settings, info)


def describe(settings: Settings, info: PolicyInfo) -> Description:
    """Describe the robot. One that footwork knows gets up and lies down as with its own driver."""
    if settings.robot is None:
        raise UserError(f"no topic says which robot it is; if it is a {info.robot}, add --robot {info.robot}")
    legged = _has_floating_base(info)
    safe = Response.DAMP if legged and info.control_mode == "pd" else Response.HOLD
    unknown = Description(
        robot=settings.robot,
        variant=settings.variant,
        joint_names=info.joint_names,
        control_mode=info.control_mode,
        responses=responses(safe),
        period_s=0.0,
        rests_as_found=not legged,
        at_rest=safe,
        needs_support=legged,
    )
    robot = registry.known_robot(unknown, info) or unknown
    if info.training.imported_robot:
        ours, theirs = set(info.joint_names), set(robot.joint_names)
        if ours - theirs or (ours != theirs and settings.variant == info.variant):  # it only shares the name
            robot = unknown
    _check_wheels(settings, info)
    return replace(
        robot,
        wheels=settings.wheels,
        imu_body=settings.imu_body,
        period_s=1 / settings.rate,
        streams=True,
        takes_gains=settings.takes_gains,
        stale_s=max(robot.stale_s, 5 / settings.rate),
        limits=_with_flags(robot, settings),
    )


def _check_wheels(settings: Settings, info: PolicyInfo) -> None:
    wheels = list(compress(info.joint_names, info.is_velocity))
    if wheels and not settings.takes_gains:
        raise UserError(
            f"the policy gives {wheels[0]} a speed (joint_modes), which a position controller cannot take; "
            "use --target-type JointState"
        )
    if set(wheels) != set(settings.wheels):
        stated = f"give --wheels {','.join(wheels)}" if wheels else "leave out --wheels"
        raise UserError(
            f"the policy gives speeds (joint_modes) to {len(wheels)} joints, which are not the --wheels; "
            f"if the robot's node obeys the velocities of exactly those, {stated}"
        )


def _with_flags(robot: Description, settings: Settings) -> Limits:
    """The robot's limits, which the flags can only tighten."""
    limits = robot.limits
    for key, most in (
        ("kp", settings.max_kp),
        ("kd", settings.max_kd),
        ("joint_speed", settings.max_joint_speed),
    ):
        if most is not None:
            bounds = {name: for_joint(limits, key, name) for name in robot.joint_names}
            capped: Any = {
                name: (x[0], min(x[1], most)) if isinstance(x, tuple) else min(x, most)
                for name, x in bounds.items()
            }
            limits = replace(limits, **{key: capped})
    return limits


def _has_floating_base(info: PolicyInfo) -> bool:
    return info.balances or info.tilt_limit is not None


class Ros2Driver(Driver):
    """The driver for any robot that publishes its joints and takes position targets."""

    def __init__(self, settings: Settings, info: PolicyInfo) -> None:
        with optional("ros2"):
            from footwork.sim2real.drivers.dds import Address
        remedy = "give --interface, and the ROS_DOMAIN_ID as --domain"
        self._settings, self._address = settings, Address.given(settings.interface, settings.domain, remedy)
        self._has_imu = _has_floating_base(info)
        settings.check_joint_order(info.joint_names)
        self.description = replace(describe(settings, info), allows_lockstep=self._address.may_be_emulator)
        # Damping would let go of a robot that its controller holds, so nothing is sent before the ramp.
        self._engaged = settings.takes_gains
        self._unheard_states = 0

    def open(self) -> None:
        from footwork.sim2real.drivers.ros2.checks import no_state
        from footwork.sim2real.drivers.ros2.node import Node

        self._node = Node(*self._address, self._settings, self.description.joint_names, self._has_imu)
        if not self._node.wait_for_robot(self._settings.timeout):
            interface, domain = self._address
            raise UserError(
                f"the robot on {interface}, domain {domain}, gives no state: {self._node.lacking}; "
                + no_state(self._node.graph, self._settings, self._has_imu)
            )

    def is_emulator(self) -> bool:
        return self.description.allows_lockstep and self._node.from_emulator == {True}

    def check_policy(self, info: PolicyInfo) -> list[str]:
        from footwork.sim2real.drivers.ros2.checks import cautions, check_ranges

        unknown = (
            [] if self.description.joint_limits else check_ranges(self._node.graph, self._settings, info)
        )
        stated = self._settings.variant
        other = [f"the policy was trained for the revision {info.variant}, and --variant is {stated}"]
        return [*(other if stated not in (None, info.variant) else []), *unknown, *cautions(self._settings)]

    def take_control(self) -> None:
        from footwork.sim2real.drivers.ros2.checks import check_controller

        settings = self._settings
        if not self._node.is_only_sender():
            raise UserError(f"another node is publishing on {settings.target_topic}; stop it first")
        self._advertise()
        if not (settings.skip_controller_check or settings.takes_gains):
            check_controller(self._node.graph, settings, self.description.joint_names)

    def reclaim(self) -> None:
        self._advertise()
        self._engaged = True

    def read(self, timeout_s: float) -> State | None:
        state = self._node.state(timeout_s)
        if state is not None and self._node.advertised:
            self._unheard_states = 0 if self._node.targets_heard() else self._unheard_states + 1
        return state

    def write(self, command: MotorCommand) -> None:
        self._engaged = self._engaged or bool(command.torque_on and command.kp.any())
        if self._engaged:
            self._node.send(command)

    def faults(self) -> Mapping[Fault, str]:
        node, settings = self._node, self._settings
        if len(node.from_emulator) > 1:
            return {Fault.RIVAL_SENDER: f"an emulator and another robot publish on {settings.state_topic}"}
        if node.advertised and node.hears_rival():
            return {Fault.RIVAL_SENDER: f"another node published on {settings.target_topic}"}
        if self._unheard_states > _UNHEARD_STATES:
            return {Fault.MOTOR_FAULT: f"nothing subscribes to {settings.target_topic} any more"}
        return {}

    def warnings(self) -> Iterator[str]:
        node, settings = self._node, self._settings
        if node.heard_unknown_word:
            yield f"a word on {settings.signal_topic} was ignored; send one of: {', '.join(Signal)}, switch N"
        if settings.takes_gains and node.advertised and not node.gains_heard():
            yield f"nothing subscribes to {settings.gains_topic}, so set the policy's kp and kd on the robot"

    def orders(self) -> OperatorInput:
        return self._node.orders()

    def close(self) -> None:
        if hasattr(self, "_node"):
            self._node.close()

    def _advertise(self) -> None:
        from footwork.sim2real.drivers.ros2.checks import no_subscriber

        settings = self._settings
        if not self._node.advertise(settings.timeout):
            raise UserError(
                f"nothing subscribes to {settings.target_topic} as {settings.target_type}; "
                + no_subscriber(self._node.graph, settings)
            )
