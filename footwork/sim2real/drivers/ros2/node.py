"""The policy's end of the topics."""

import math
import time
from collections.abc import Sequence

import numpy as np

from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2 import messages
from footwork.sim2real.drivers.ros2.driver import Topics
from footwork.sim2real.drivers.ros2.messages import Imu, JointState
from footwork.sim2real.runtime.driver import MotorCommand, OperatorInput, Signal, State, steering

IMU_AGE_S = 0.03
"""A state is whole only with a reading of the IMU as recent as this, or with the joints' own stamp."""
_DEPTH = 8  # other nodes may publish other joints on the same topic
_SIGNALS = {str(signal): signal for signal in Signal}


class Node:
    """The driver's subscriptions and publishers."""

    def __init__(self, interface: str, domain: int, topics: Topics, joints: Sequence[str], imu: bool) -> None:
        self._topics, self._joints = topics, list(joints)
        self._participant = participant = dds.Participant(interface, domain)
        twist = getattr(messages, topics.twist_type)
        self._states = participant.reader(topics.on_dds(topics.state_topic), JointState, _DEPTH)
        self._imus = participant.reader(topics.on_dds(topics.imu_topic), Imu) if imu else None
        self._twists = participant.reader(topics.on_dds(topics.twist_topic), twist, wakes=False)
        self._words = participant.reader(topics.on_dds(topics.signal_topic), messages.String, _DEPTH, False)
        self._rivals = participant.reader(topics.on_dds(topics.target_topic), JointState, wakes=False)
        self.advertised = False
        self.lacking = f"nothing came on {topics.state_topic}"
        """Why there was no state."""
        self._imu: Imu | None = None
        self._imu_s = -math.inf
        self._stamp_s: float | None = None
        self._joint_pos: np.ndarray | None = None

    def wait_for_robot(self, timeout_s: float) -> bool:
        """Wait for a whole state, and tell whether one came."""
        found = self.state(timeout_s) is not None
        self._stamp_s = None  # an emulator in lock step can only repeat itself
        return found

    def advertise(self, timeout_s: float) -> bool:
        """Advertise the targets and gains, and tell whether the robot subscribes within this time."""
        topics, deadline_s = self._topics, time.monotonic() + timeout_s
        self._gains = self._participant.writer(topics.on_dds(topics.gains_topic), JointState)
        self._targets = self._participant.writer(topics.on_dds(topics.target_topic), JointState)
        self.advertised = True
        while not self._targets.get_matched_subscriptions() and time.monotonic() < deadline_s:
            time.sleep(0.01)
        return bool(self._targets.get_matched_subscriptions())

    def state(self, timeout_s: float) -> State | None:
        """Wait for a new state with every joint and any IMU. Gives None after the time-out."""
        deadline_s, joints = time.monotonic() + timeout_s, None
        while self._participant.wait(deadline_s - time.monotonic()):
            now_s = time.monotonic()
            joints = self._take_joints() or joints
            state = self._with_imu(joints, now_s) if self._imus else joints
            if state is not None:
                if np.isfinite(state.joint_pos).all():
                    self._joint_pos = state.joint_pos
                return state
            if now_s >= deadline_s:
                break
        return None

    def send(self, command: MotorCommand) -> None:
        """Publish the gains, and then the targets."""
        header, zeros = messages.header_at(time.time_ns()), [0.0] * len(self._joints)
        kp, kd = command.kp * command.torque_on, command.kd * command.torque_on
        # A target that follows its joint leaves only damping, even on a robot that ignores the gains.
        target = (
            command.target if self._joint_pos is None else np.where(kp > 0, command.target, self._joint_pos)
        )
        self._gains.write(JointState(header, self._joints, kp.tolist(), kd.tolist(), []))
        self._targets.write(JointState(header, self._joints, target.tolist(), zeros, []))

    def hears_rival(self) -> bool:
        """Whether another node has published targets since the last call."""
        return bool(dds.take(self._rivals))

    def orders(self) -> OperatorInput:
        """Take the signals and the Twist that have come since the last call."""
        words = [message.data.strip().lower() for message in dds.take(self._words, _DEPTH)]
        signals, command = tuple(_SIGNALS[word] for word in words if word in _SIGNALS), None
        for message in dds.take(self._twists):
            twist = message if isinstance(message, messages.Twist) else message.twist
            command = steering(twist.linear.x, twist.linear.y, twist.angular.z)
        return OperatorInput(signals, command)

    def close(self) -> None:
        """Leave the DDS domain."""
        self._participant.close()

    def _take_joints(self) -> State | None:
        for message in reversed(dds.take(self._states, _DEPTH)):
            try:
                state = messages.joint_state(message, self._joints)
            except messages.Unusable as error:
                self.lacking = str(error)
                continue
            # A stamp that stands still is old news. Some nodes set none.
            repeated, self._stamp_s = state.robot_time_s == self._stamp_s, state.robot_time_s
            return None if repeated and state.robot_time_s else state
        return None

    def _with_imu(self, joints: State | None, now_s: float) -> State | None:
        assert self._imus
        for imu in dds.take(self._imus):
            stamp = imu.header.stamp
            if self._imu is None or stamp != self._imu.header.stamp or stamp == messages.Time():
                self._imu, self._imu_s = imu, now_s
        if joints is None:
            return None
        self.lacking = f"nothing fresh came on {self._topics.imu_topic}"
        if self._imu is None:
            return None
        # With the joints' own stamp it is of their moment, however late a busy computer hands them over.
        together = 0 < self._imu.header.stamp.seconds == joints.robot_time_s
        try:
            return (
                messages.with_imu(joints, self._imu) if together or now_s - self._imu_s <= IMU_AGE_S else None
            )
        except messages.Unusable as error:
            self.lacking = str(error)
            return None
