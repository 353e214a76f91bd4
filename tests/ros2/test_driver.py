"""The driver against the emulator, over DDS on loopback, in domains 52 to 69."""

import itertools
import time
from contextlib import closing, contextmanager
from functools import cache

import numpy as np
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2 import driver, messages
from footwork.sim2real.emulator import ros2
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Response, Signal
from footwork.workflows.emulating import Emulation
from tests.feetech import arms

WAIT_S = 120
DOMAINS = itertools.cycle(range(52, 70))
load = cache(robots.load)
go2_info = cache(lambda: PolicyFile(find_policy("go2-walk")).info)


@contextmanager
def playing(robot="go2", **settings):
    plant = Plant(load(robot))
    front = ros2.create(ros2.Settings(domain=next(DOMAINS), rate=100, **settings), plant)
    with arms.playing(Emulation(plant, front)) as emulation:
        yield emulation


def make(emulation, info=None, **changes):
    flags = {key: x for key, x in emulation.server.deploy_flags.items() if key != "driver"}
    return closing(
        driver.create(driver.Settings(**flags | {"timeout": WAIT_S} | changes), info or go2_info())
    )


def eventually(condition):
    deadline_s = time.monotonic() + WAIT_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return value


@pytest.mark.parametrize("fault", ["stale_state", "frozen_state", "silent_imu"])
def test_a_robot_or_an_imu_that_has_stopped_gives_no_state(fault):
    with playing() as emulation, make(emulation) as robot:
        robot.open()
        assert robot.read(WAIT_S).imu_quat[0] > 0.99
        emulation.tell(fault)
        began = emulation.plant.steps
        eventually(lambda: emulation.plant.steps > began + 100)
        robot.read(0.05)  # what was already on its way
        time.sleep(0.05)
        assert robot.read(0.2) is None


def test_a_rival_is_a_fault_and_then_a_reason_not_to_start(monkeypatch):
    with playing() as emulation, make(emulation) as robot:
        robot.open()
        robot.take_control()
        robot.write(MotorCommand(*np.zeros((3, 12))))
        assert not robot.faults()
        emulation.tell("rival_sender")
        assert Fault.RIVAL_SENDER in eventually(robot.faults)
        monkeypatch.setattr(driver, "_LISTEN_S", 2.0)
        with pytest.raises(UserError, match="another node is publishing"):
            robot.take_control()


def test_a_stamped_twist_and_the_operators_words_arrive_in_a_namespace():
    own = {"namespace": "dog", "twist_type": "TwistStamped", "twist": (0.3, -0.2, 0.1)}
    with playing(**own) as emulation, make(emulation) as robot:
        robot.open()
        assert eventually(lambda: robot.orders().command) == {"vx": 0.3, "vy": -0.2, "yaw_rate": 0.1}
        heard = eventually(lambda: emulation.tell("emergency") or robot.orders().signals)
        assert set(heard) == {Signal.EMERGENCY}


@pytest.mark.parametrize("fixed_gains", [False, True])
def test_damping_leaves_no_pull_even_if_the_robot_ignores_the_gains(fixed_gains):
    with playing(fixed_gains=fixed_gains) as emulation, make(emulation) as robot:
        robot.open()
        robot.take_control()
        plant, damping = emulation.plant, MotorCommand(np.full(12, 9.0), np.zeros(12), np.full(12, 3.0))

        def damped():
            robot.read(WAIT_S)
            robot.write(damping)
            return plant.applied.torque_on and plant.time_s > 1 and plant.applied.kp.any() == fixed_gains

        eventually(damped)
        np.testing.assert_allclose(plant.applied.target, plant.data.qpos[plant.qpos_ids], atol=0.5)


def test_nonsense_on_the_targets_topic_moves_nothing():
    with playing() as emulation:
        names, random = list(load("go2").joint_names), np.random.default_rng(0)
        with closing(
            dds.Participant(dds.loopback(), int(emulation.server.deploy_flags["domain"]))
        ) as stranger:
            writer = stranger.writer("rt/joint_commands", messages.JointState)
            eventually(writer.get_matched_subscriptions)
            for i in range(60):
                joints, values = [(names[1:], 11), (names, 11), (names, 12), (names + names[:1], 13)][i % 4]
                position = random.normal(size=values)
                position[random.integers(11)] = np.nan if i % 4 == 2 else 1.0
                writer.write(messages.JointState(messages.Header(), joints, position.tolist(), [], []))
                time.sleep(0.002)
            assert emulation.plant.powered_s is None
            writer.write(messages.JointState(messages.Header(), names, [0.1] * 12, [], []))
            eventually(lambda: emulation.plant.powered_s is not None)


def test_a_missing_joint_or_topic_is_named():
    with playing("so101") as emulation:
        with make(emulation, arms.toy().info, target_topic="nobody") as arm:
            arm.open()
            assert arm.read(WAIT_S).imu_quat is None
            assert set(arm.description.responses.values()) == {Response.HOLD}
            arm._settings = arm._settings.model_copy(update={"timeout": 0.1})
            with pytest.raises(UserError, match="nothing subscribes to nobody"):
                arm.take_control()
        with make(emulation, robot="go2", timeout=0.2) as dog:

            def refusal():
                dog.close()
                with pytest.raises(UserError, match="gives no state") as error:
                    dog.open()
                return "_hip_joint' 0 times" in str(error.value)

            eventually(refusal)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"domain": 52}, "no default network"), ({"interface": "lo", "domain": 52}, "add --robot go2")],
)
def test_nothing_is_assumed_about_the_robot(settings, words):
    with pytest.raises(UserError, match=words):
        driver.create(driver.Settings(**settings), go2_info())
