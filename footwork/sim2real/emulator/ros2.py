"""Plays any robot on ROS 2 topics, on loopback."""

import time
from contextlib import suppress
from itertools import compress
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from pydantic import Field

from footwork import robots
from footwork.errors import UserError, optional
from footwork.sim2real.drivers.ros2.flags import Topics
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.runtime.driver import MotorCommand, Signal

_TWIST_S = 0.05
_REPEAT_S = 0.25


class Settings(Topics):
    """The flags of `emulate --protocol ros2`."""

    domain: int = Field(1, ge=1, le=232)
    """The DDS domain, on loopback. Never 0, which is where real robots are."""
    twist: tuple[float, float, float] | None = None
    """Play a joystick too, which publishes these velocities: forward, left, and turning left."""
    fixed_gains: bool = False
    """Play a robot that ignores the gains' topic, and keeps those of training. ros2_control always does."""


def create(settings: Settings, plant: Plant) -> ProtocolServer:
    """Start the server on loopback."""
    if 1000 % settings.rate:
        raise UserError(f"--rate {settings.rate} is not a whole number of 1 ms steps; use one such as 200")
    if plant.robot.is_velocity.any() and not settings.takes_gains:
        raise UserError(f"a position controller cannot drive the {plant.robot.name}'s wheels; use JointState")
    with optional("ros2"):
        return Ros2Server(settings, plant)


class Ros2Server(ProtocolServer):
    """A ROS 2 robot, which publishes its joints and IMU, and takes targets as the chosen controller does."""

    faults = ("frozen_state", "silent_imu", "silent_twist", "rival_sender")
    buttons = tuple(map(str, Signal))

    def __init__(self, settings: Settings, plant: Plant) -> None:
        from footwork.sim2real.drivers import dds
        from footwork.sim2real.drivers.ros2 import graph, messages

        self._take, self._msg = dds.take, messages
        self._settings, self._plant, self.period_s = settings, plant, 1 / settings.rate
        robot, loopback = plant.robot, dds.loopback()
        self.deploy_flags = {"driver": "ros2", "interface": loopback, "domain": str(settings.domain)}
        self.deploy_flags |= {"robot": robot.name} | ({"imu_body": robot.imu_body} if robot.imu_body else {})
        if robot.name in robots.ROBOTS and set(robots.load(robot.name).joints) != set(robot.joints):
            self.deploy_flags |= {"variant": robot.variant}
        if wheels := ",".join(compress(robot.joint_names, robot.is_velocity)):
            self.deploy_flags |= {"wheels": wheels}
        if settings.target_type == "Float64MultiArray" and not settings.joint_order:
            self._settings = settings = settings.model_copy(
                update={"joint_order": (*robot.joint_names[::-1],)}
            )
        settings.check_joint_order(robot.joint_names)
        self._order = list(settings.joint_order or robot.joint_names)
        chosen = settings.model_dump(include=set(Topics.model_fields), exclude_unset=True)
        self.deploy_flags |= {k: ",".join(x) if k == "joint_order" else str(x) for k, x in chosen.items()}
        self._participant = participant = graph.Participant(loopback, settings.domain)
        twist, target = getattr(messages, settings.twist_type), getattr(messages, settings.target_type)
        topic = settings.on_dds
        self._states = participant.writer(topic(settings.state_topic), messages.JointState)
        self._imus = participant.writer(topic(settings.imu_topic), messages.Imu)
        self._twists = participant.writer(topic(settings.twist_topic), twist)
        self._words = participant.writer(topic(settings.signal_topic), messages.String, depth=10)
        self._rival = participant.writer(topic(settings.target_topic), target)
        self._targets = participant.reader(topic(settings.target_topic), target)
        self._gains = self._requests = None
        if not settings.takes_gains:
            requests, replies = graph.parameter_service(f"rt{settings.controller_node}")
            self._replies = participant.writer(replies, messages.CycloneParameterReply)
            self._requests = participant.reader(requests, messages.CycloneParameterRequest, reliable=True)
        elif not settings.fixed_gains:
            self._gains = participant.reader(topic(settings.gains_topic), messages.JointState, wakes=False)
        if settings.description_topic:
            self._description = participant.latched_writer(topic(settings.description_topic))
            self._description.write(messages.String(_urdf(plant)))
        self._kp, self._kd, self._has_wheels = robot.kp, robot.kd, bool(wheels)
        self._latest: list[tuple[Any, Any]] = []
        self._twist_s = self._published_s = 0.0

    def publish(self) -> None:
        plant, msg = self._plant, self._msg
        if not self._latest or "frozen_state" not in plant.faults:
            self._latest = self._sense()
        self._send_state()
        header = self._latest[-1][1].header
        if self._settings.twist and plant.time_s >= self._twist_s and "silent_twist" not in plant.faults:
            self._twist_s, (forward, left, turn) = plant.time_s + _TWIST_S, self._settings.twist
            twist = msg.Twist(msg.Vector3(forward, left), msg.Vector3(z=turn))
            self._twists.write(
                twist if self._settings.twist_type == "Twist" else msg.TwistStamped(header, twist)
            )
        if "rival_sender" in plant.faults:
            pose = msg.by_joint(self._latest[-1][1], self._order, "position").tolist()
            self._rival.write(msg.targets(self._settings.target_type, header, self._order, pose))

    def serve(self, timeout_s: float) -> bool:
        if not self._participant.wait(timeout_s):
            if time.monotonic() - self._published_s > _REPEAT_S and "stale_state" not in self._plant.faults:
                self._send_state()  # in lock step, for a controller that has only now connected
            return False
        for request in self._take(self._requests) if self._requests else ():
            self._answer(request)
        for message in self._take(self._gains) if self._gains else ():
            gains = self._values(message, "position", "velocity")
            if gains is not None and gains.min() >= 0:
                self._kp, self._kd = gains
        for message in self._take(self._targets):
            target = self._values(named := self._by_name(message), "position")
            if target is not None and not self._plant.lost():
                speeds = self._values(named, "velocity") if self._has_wheels else None
                command = MotorCommand(target[0], self._kp, self._kd, bool(self._kd.any() or self._kp.any()))
                self._plant.command(command if speeds is None else command.at_speeds(speeds[0]))
                return True
        return False

    def press(self, button: str) -> None:
        self._words.write(self._msg.String(button))

    def close(self) -> None:
        self._participant.close()

    def _answer(self, request: Any) -> None:
        value, known = self._msg.ParameterValue, {}
        known["joints"] = value(9, string_array_value=self._order)
        if self._settings.target_type == "Float64MultiArray":
            known["interface_name"] = value(4, string_value="position")
        else:
            known["allow_partial_joints_goal"] = value(1, bool_value=False)
        values = [known.get(name, value()) for name in request.names]
        self._replies.write(self._msg.CycloneParameterReply(request.client, request.number, values))

    def _by_name(self, message: Any) -> Any:
        """A controller's message as a JointState, with no joints if the controller would reject it."""
        msg, names, positions = self._msg, [], []
        if isinstance(message, msg.JointState):
            return message
        if isinstance(message, msg.Float64MultiArray):
            names, positions = self._order, message.data
        elif message.points and len(message.joint_names) == len(self._order):
            last = message.points[-1]  # taken at once: the driver sends no other kind
            if not (any(last.velocities) or last.effort):
                names, positions = message.joint_names, last.positions
        return msg.JointState(msg.Header(), names, positions, [], [])

    def _values(self, message: Any, *fields: str) -> np.ndarray | None:
        with suppress(self._msg.Unusable):
            joints = self._plant.robot.joint_names
            values = np.array([self._msg.by_joint(message, joints, field) for field in fields])
            return values if np.isfinite(values).all() else None
        return None

    def _send_state(self) -> None:
        self._published_s = time.monotonic()
        for writer, message in self._latest:
            if not (self._plant.lost() or (writer is self._imus and "silent_imu" in self._plant.faults)):
                writer.write(message)

    def _sense(self) -> list[tuple[Any, Any]]:
        msg = self._msg
        names = self._plant.robot.joint_names
        *joints, quat, gyro, accel = self._plant.sense()[:6]
        header, unknown = msg.header_at((self._plant.steps + 1000) * 1_000_000), [0.0] * 9
        header.frame_id = msg.EMULATOR_FRAME
        w, x, y, z = np.asarray(quat).tolist()
        spin, push = (msg.Vector3(*np.asarray(values).tolist()) for values in (gyro, accel))
        imu = msg.Imu(header, msg.Quaternion(x, y, z, w), unknown, spin, unknown, push, unknown)
        order = np.argsort(names)  # not the policy's, as on most robots
        state = msg.JointState(header, sorted(names), *(np.asarray(x)[order].tolist() for x in joints))
        return [(self._imus, imu), (self._states, state)]


def _urdf(plant: Plant) -> str:
    """As much of a URDF as states the joint limits."""
    joints = (plant.model.joint(name) for name in plant.robot.joint_names)
    limits = "".join(
        f'<joint name={quoteattr(x.name)} type="revolute"><limit lower="{x.range[0]}" upper="{x.range[1]}"/>'
        "</joint>"
        for x in joints
        if x.limited[0]
    )
    return f"<robot name={quoteattr(plant.robot.name)}>{limits}</robot>"
