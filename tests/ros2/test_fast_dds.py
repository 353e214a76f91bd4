"""The driver against Fast DDS, ROS 2's default middleware, in domain 48. rosbags supplies the bytes."""

import itertools
import queue
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from footwork.errors import UserError
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2 import driver
from footwork.sim2real.runtime.driver import MotorCommand, Signal
from tests.ros2.peers import WAIT_S, eventually, go2_info

pytestmark = pytest.mark.skipif(
    not (shutil.which("g++") and Path("/usr/include/fastrtps/utils/IPLocator.h").exists()),
    reason="needs Fast DDS 2 and a compiler: apt-get install g++ libfastrtps-dev",
)
DOMAIN = 48
JOINTS = sorted(go2_info().joint_names, reverse=True)
STORE = get_typestore(Stores.ROS2_JAZZY)
REQUEST, REPLY = "rcl_interfaces/msg/GetParameters_Request", "rcl_interfaces/msg/GetParameters_Response"
STORE.register(get_types_from_msg("string[] names", REQUEST))
STORE.register(get_types_from_msg("ParameterValue[] values", REPLY))
CONTROLLERS = {
    "forward_position_controller": {"joints": JOINTS, "interface_name": "position"},
    "forward_effort_controller": {"joints": JOINTS, "interface_name": "effort"},
    "joint_trajectory_controller": {"joints": [*JOINTS, "tail"], "allow_partial_joints_goal": True},
}
TARGETS = {
    "JointState": ("rt/joint_commands", "sensor_msgs/msg/JointState"),
    "Float64MultiArray": ("rt/forward_position_controller/commands", "std_msgs/msg/Float64MultiArray"),
    "JointTrajectory": (
        "rt/joint_trajectory_controller/joint_trajectory",
        "trajectory_msgs/msg/JointTrajectory",
    ),
}


def new(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def vector(*values):
    return new("geometry_msgs/Vector3", *values)


def header(tick=0):
    return new("std_msgs/Header", new("builtin_interfaces/Time", tick, 0), "base_link")


def parameter(value):
    kind = {bool: 1, str: 4, list: 9}[type(value)]
    arrays = [np.zeros(0, x) for x in (np.uint8, bool, np.int64, float)]
    text, texts = value if kind == 4 else "", value if kind == 9 else []
    return new("rcl_interfaces/ParameterValue", kind, value is True, 0, 0.0, text, *arrays, texts)


class Peer:
    """A robot with ros2_control's topics and parameter services, whose transport is a Fast DDS process."""

    def __init__(self, process):
        self.process, self.inbox, self.done = process, {}, threading.Event()
        self._kinds, self._lock = {}, threading.Lock()
        for topic, kind in [*TARGETS.values(), ("rt/joint_gains", "sensor_msgs/msg/JointState")]:
            self.declare("sub", topic, kind)
        for name in ("forward_effort_controller", "mute"):
            self.declare("sub", f"rt/{name}/commands", "std_msgs/msg/Float64MultiArray")
        for name in CONTROLLERS:
            self.declare("pub", f"rr/{name}/get_parametersReply", REPLY)
            self.declare("sub", f"rq/{name}/get_parametersRequest", REQUEST)

    def declare(self, role, topic, kind, qos="reliable"):
        package, _, name = kind.split("/")
        self._kinds[topic], self.inbox[topic] = kind, queue.Queue()
        self._order(
            role, topic, f"{package}::{'msg' if topic.startswith('rt/') else 'srv'}::dds_::{name}_", qos
        )

    def send(self, topic, message, qos="reliable"):
        if topic not in self._kinds:
            self.declare("pub", topic, message.__msgtype__, qos)
        self._order("send", topic, "-", bytes(STORE.serialize_cdr(message, message.__msgtype__)).hex())

    def listen(self):
        for line in self.process.stdout:
            topic, data = line.split()
            message = STORE.deserialize_cdr(bytes.fromhex(data), self._kinds[topic])
            if topic.startswith("rq/"):
                node = topic.split("/")[1]
                values = [parameter(CONTROLLERS[node][name]) for name in message.names]
                self.send(f"rr/{node}/get_parametersReply", STORE.types[REPLY](values))
            self.inbox[topic].put(message)

    def broadcast(self):
        nine, pos, turn = np.zeros(9), np.arange(12) / 10, new("geometry_msgs/Quaternion", 0.0, 0.0, 0.6, 0.8)
        for tick in itertools.count(1):
            imu = new(
                "sensor_msgs/Imu", header(tick), turn, nine, vector(1, 2, 3), nine, vector(0, 0, 9), nine
            )
            self.send("rt/imu_sensor_broadcaster/imu", imu)
            self.send(
                "rt/joint_states",
                new("sensor_msgs/JointState", header(tick), JOINTS, pos, -pos, pos * np.nan),
            )
            if self.done.wait(0.02):
                return

    def _order(self, *words):
        with self._lock:
            print(*words, file=self.process.stdin, flush=True)


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    program, source = (
        tmp_path_factory.mktemp("fast_dds") / "peer",
        Path(__file__).with_name("fast_dds_peer.cpp"),
    )
    subprocess.run(
        ["g++", "-std=c++17", source, "-o", program, "-lfastrtps", "-lfastcdr", "-pthread"], check=True
    )
    with subprocess.Popen(
        [program, str(DOMAIN)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        robot = Peer(process)
        threads = [threading.Thread(target=x) for x in (robot.broadcast, robot.listen)]
        for thread in threads:
            thread.start()
        yield robot
        robot.done.set()
        threads[0].join()
        process.kill()
        threads[1].join()


def connected(info=None, **flags):
    usual = {
        "robot": "go2",
        "joint_order": JOINTS,
        "imu_topic": "imu_sensor_broadcaster/imu",
        "timeout": WAIT_S,
    }
    settings = driver.Settings(interface=dds.loopback(), domain=DOMAIN, rate=50, **usual | flags)
    robot = driver.create(settings, info or go2_info())
    robot.open()
    return closing(robot)


@pytest.mark.parametrize("kind", TARGETS)
def test_states_come_from_fast_dds_and_each_kind_of_target_reaches_it(peer, kind):
    with connected(target_type=kind) as robot:
        state, names = robot.read(WAIT_S), robot.description.joint_names
        assert dict(zip(names, state.joint_pos)) == dict(zip(JOINTS, np.arange(12) / 10))
        assert (state.imu_quat.tolist(), state.imu_gyro.tolist()) == ([0.8, 0, 0, 0.6], [1, 2, 3])
        assert not robot.is_emulator()
        robot.take_control()
        command, inbox = (
            MotorCommand(state.joint_pos + 1, np.full(12, 25.0), np.ones(12)),
            peer.inbox[TARGETS[kind][0]],
        )
        eventually(lambda: robot.write(command) or not inbox.empty())
        message = inbox.get()
        if kind == "JointTrajectory":
            (point,) = message.points
            assert message.joint_names == JOINTS and message.header.stamp.sec == 0
            assert len(point.velocities) == len(point.effort) == 0
        positions = (
            point.positions
            if kind == "JointTrajectory"
            else message.position
            if kind == "JointState"
            else message.data
        )
        np.testing.assert_array_equal(positions, np.arange(12) / 10 + 1)
        if kind == "JointState":
            gains = peer.inbox["rt/joint_gains"]
            eventually(lambda: robot.write(command) or not gains.empty())
            assert gains.get().position.tolist() == [25.0] * 12


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"joint_order": JOINTS[::-1]}, f"which is {','.join(JOINTS)};"),
        ({"target_topic": "forward_effort_controller/commands"}, "target positions for 'effort'"),
        ({"target_topic": "mute/commands"}, "--joint-order cannot be checked"),
    ],
)
def test_a_controller_that_would_misread_the_array_is_refused(peer, flags, words):
    with connected(target_type="Float64MultiArray", **flags) as robot:
        if "mute" in flags.get("target_topic", ""):
            robot._settings = robot._settings.model_copy(update={"timeout": 0.5})
        with pytest.raises(UserError, match=words):
            robot.take_control()


@pytest.mark.parametrize("qos", ["reliable", "best_effort"])
def test_twists_and_words_come_from_fast_dds_and_no_word_comes_twice(peer, qos):
    twist = new("geometry_msgs/Twist", vector(0.3, -0.2, 0), vector(0, 0, 0.1))
    twist = twist if qos == "reliable" else new("geometry_msgs/TwistStamped", header(), twist)
    with connected(twist_topic=f"{qos}/twist", signal_topic=f"{qos}/word") as robot:
        command = eventually(lambda: peer.send(f"rt/{qos}/twist", twist, qos) or robot.orders().command)
        assert command == {"vx": 0.3, "vy": -0.2, "yaw_rate": 0.1}

        def say(word):
            peer.send(f"rt/{qos}/word", new("std_msgs/String", word), qos)

        eventually(lambda: say("stand") or robot.orders().signals)
        heard = []
        say("stop")
        say("emergency")
        eventually(lambda: heard.extend(robot.orders().signals) or Signal.EMERGENCY in heard)
        time.sleep(0.2)
        assert [x for x in (*heard, *robot.orders().signals) if x != "stand"] == ["stop", "emergency"]


def test_a_description_that_fast_dds_published_earlier_bounds_the_policy(peer):
    info = go2_info().model_copy(update={"robot": "dog"})
    urdf = (
        f'<robot><joint name="{JOINTS[0]}" type="revolute"><limit lower="-0.1" upper="0.2"/></joint></robot>'
    )
    peer.send("rt/robot_description", new("std_msgs/String", urdf), "latched")
    with connected(info, robot="dog") as robot, pytest.raises(UserError, match=r"only -0\.1 to 0\.2"):
        robot.check_policy(info)


def test_a_frozen_reliable_subscriber_holds_nothing_up(peer):
    with connected() as robot:
        robot.take_control()
        command, waited_s = MotorCommand(*np.ones((3, 12))), []
        peer.process.send_signal(signal.SIGSTOP)
        try:
            for _ in range(2000):  # 2 MB, which is over what Cyclone would keep for a reader
                began_s = time.monotonic()
                robot.read(0.0), robot.faults(), robot.orders(), robot.write(command), [*robot.warnings()]
                waited_s.append(time.monotonic() - began_s)
        finally:
            peer.process.send_signal(signal.SIGCONT)
        assert np.quantile(waited_s, 0.95) < 0.02 and max(waited_s) < 1.0
