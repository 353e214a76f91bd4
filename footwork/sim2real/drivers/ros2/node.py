"""The policy's end of the topics."""

import math
import time
from collections import deque
from collections.abc import Sequence

import numpy as np

from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2 import messages
from footwork.sim2real.drivers.ros2.flags import Topics
from footwork.sim2real.drivers.ros2.graph import Participant
from footwork.sim2real.drivers.ros2.messages import Imu, JointState, String, Twist, TwistStamped
from footwork.sim2real.runtime.driver import MotorCommand, OperatorInput, Signal, State, Switch, steering

IMU_AGE_S = 0.03
"""A state is whole only with a reading of the IMU as recent as this, or with the joints' own stamp."""
_DEPTH = 8  # other nodes may publish other joints on the same topic
_WORDS = 64
_SIGNALS = {str(signal): signal for signal in Signal}


def signal_of(text: str) -> Signal | Switch | None:
    """What a message on the signals' topic asks for: a signal by its name, or `switch` and a policy."""
    word, _, policy = text.partition(" ")
    return Switch(policy.strip()) if word == "switch" and policy else _SIGNALS.get(text)


class Node:
    """The driver's subscriptions and publishers."""

    def __init__(self, interface: str, domain: int, topics: Topics, joints: Sequence[str], imu: bool) -> None:
        self._topics, self._joints = topics, list(joints)
        self.graph = graph = Participant(interface, domain)
        name, self._target_kind = topics.on_dds, getattr(messages, topics.target_type)
        self._order = [self._joints.index(joint) for joint in topics.joint_order or joints]
        self._ordered_joints = [self._joints[i] for i in self._order]
        self._states = graph.reader(name(topics.state_topic), JointState, _DEPTH)
        self._imus = graph.reader(name(topics.imu_topic), Imu) if imu else None
        self._twists = [graph.reader(name(topics.twist_topic), x, wakes=False) for x in (Twist, TwistStamped)]
        # A lost word must be sent again, but a reliable reader does not hear a best-effort publisher.
        self._words = [
            graph.reader(name(topics.signal_topic), String, _WORDS, wakes=False, reliable=reliable)
            for reliable in (True, False)
        ]
        self._heard: deque[tuple[int, int, str]] = deque(maxlen=4 * _WORDS)
        self._rivals = graph.reader(name(topics.target_topic), self._target_kind, wakes=False)
        self.from_emulator: set[bool] = set()
        """Whether the joints' states came from the emulator. It has both answers if there are two robots."""
        self.heard_unknown_word = False
        self.advertised = False
        self.lacking = f"nothing came on {topics.state_topic}"
        """Why there was no state."""
        self._imu: Imu | None = None
        self._imu_s = -math.inf
        self._stamp_s: float | None = None
        self._joint_pos: np.ndarray | None = None
        self._has_read = False

    def wait_for_robot(self, timeout_s: float) -> bool:
        """Wait for a whole state, and tell whether one came."""
        found = self.state(timeout_s) is not None
        self._stamp_s = None  # an emulator in lock step can only repeat itself
        return found

    def advertise(self, timeout_s: float) -> bool:
        """Advertise the targets and any gains, and tell whether the robot subscribes within this time."""
        topics = self._topics
        if topics.takes_gains:
            self._gains = self.graph.writer(topics.on_dds(topics.gains_topic), JointState)
        self._targets = self.graph.writer(topics.on_dds(topics.target_topic), self._target_kind)
        self.advertised = True
        return dds.poll(self.targets_heard, timeout_s)

    def targets_heard(self) -> bool:
        """Whether anything subscribes to the targets, once they are advertised."""
        return bool(self._targets.get_matched_subscriptions())

    def gains_heard(self) -> bool:
        """Whether anything subscribes to the gains, once they are advertised."""
        return self._topics.takes_gains and bool(self._gains.get_matched_subscriptions())

    def state(self, timeout_s: float) -> State | None:
        """Wait for a new state with every joint and any IMU. Gives None after the time-out."""
        joints, self._has_read = None, True
        for now_s in self.graph.arrivals(timeout_s):
            joints = self._take_joints() or joints
            state = self._with_imu(joints, now_s) if self._imus else joints
            if state is not None:
                if np.isfinite(state.joint_pos).all():
                    self._joint_pos = state.joint_pos
                return state
        return None

    def send(self, command: MotorCommand) -> None:
        """Publish any gains, and then the targets."""
        header, target = messages.header_at(time.time_ns()), command.target
        kp, kd = command.kp * command.torque_on, command.kd * command.torque_on
        # A target that follows its joint leaves only damping, even on a robot that ignores the gains.
        if not (self._has_read or kp.all()):
            self.state(0.0)  # whoever steps in for a lost control loop only writes
        if self._joint_pos is not None:
            target = np.where(kp > 0, target, self._joint_pos)
        self._has_read = False
        if self._topics.takes_gains:
            self._gains.write(JointState(header, self._joints, kp.tolist(), kd.tolist(), []))
        positions, speeds = target[self._order].tolist(), command.speeds[self._order].tolist()
        self._targets.write(
            messages.targets(self._topics.target_type, header, self._ordered_joints, positions, speeds)
        )

    def hears_rival(self) -> bool:
        """Whether another node has published targets since the last call."""
        return bool(dds.take(self._rivals))

    def is_only_sender(self) -> bool:
        """Listen for a moment, and tell whether no other node publishes targets."""
        return dds.falls_quiet(self._rivals)

    def orders(self) -> OperatorInput:
        """Take the signals and the Twist that have come since the last call."""
        heard = [signal_of(word) for word in self._take_words()]
        self.heard_unknown_word |= None in heard
        signals, command = tuple(signal for signal in heard if signal is not None), None
        for message in (x for reader in self._twists for x in dds.take(reader)):
            twist = message if isinstance(message, Twist) else message.twist
            command = steering(twist.linear.x, twist.linear.y, twist.angular.z)
        return OperatorInput(signals, command)

    def close(self) -> None:
        """Leave the DDS domain."""
        self.graph.close()

    def _take_words(self) -> list[str]:
        """Each once, though both readers may have it: a stop that is heard twice would confirm itself."""
        words = []
        for message in (x for reader in self._words for x in dds.take(reader, _WORDS)):
            key = message.sample_info.publication_handle, message.sample_info.source_timestamp, message.data
            if key not in self._heard:
                self._heard.append(key)
                words.append(message.data.strip().lower())
        return words

    def _take_joints(self) -> State | None:
        taken = dds.take(self._states, _DEPTH)
        ours = (x for x in taken if self._joints[0] in x.name)
        self.from_emulator |= {x.header.frame_id == messages.EMULATOR_FRAME for x in ours}
        for message in reversed(taken):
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
