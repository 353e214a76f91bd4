"""The driver against the emulator, over DDS on loopback, in domains 42 to 47."""

import subprocess
import sys
import time

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.drivers.ros2 import checks, driver, messages
from footwork.sim2real.emulator import ros2
from footwork.sim2real.runtime.control_loop import ControlLoop
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Response, Signal, Switch
from footwork.sim2real.runtime.guards import check_match
from footwork.sim2real.runtime.link import Job, Link
from tests.feetech import arms
from tests.ros2.peers import WAIT_S, eventually, go2_info, load, make, playing, stranger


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
        monkeypatch.setattr("footwork.sim2real.drivers.dds.LISTEN_S", 2.0)
        with pytest.raises(UserError, match="another node is publishing"):
            robot.take_control()


@pytest.mark.parametrize(("sent", "expected"), [("Twist", "TwistStamped"), ("TwistStamped", "Twist")])
def test_either_twist_and_the_operators_words_arrive_in_a_namespace(sent, expected):
    own = {"namespace": "dog", "twist_type": sent, "twist": (0.3, -0.2, 0.1)}
    with playing(**own) as emulation, make(emulation, twist_type=expected) as robot:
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
        assert any("nothing subscribes to joint_gains" in x for x in robot.warnings()) == fixed_gains
        np.testing.assert_allclose(plant.applied.target, plant.data.qpos[plant.qpos_ids], atol=0.5)


def test_nonsense_on_the_targets_topic_moves_nothing():
    with playing() as emulation:
        names, random = list(load("go2").joint_names), np.random.default_rng(0)
        with stranger(emulation) as node:
            writer = node.writer("rt/joint_commands", messages.JointState)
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
            assert set(arm.description.responses.values()) == {Response.HOLD, Response.STOP}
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
    [({"domain": 42}, "no default network"), ({"interface": "lo", "domain": 42}, "add --robot go2")],
)
def test_nothing_is_assumed_about_the_robot(settings, words):
    with pytest.raises(UserError, match=words):
        driver.create(driver.Settings(**settings), go2_info())


def test_a_robot_on_loopback_is_no_emulator_unless_it_says_so(monkeypatch, tmp_path):
    sense = ros2.Ros2Server._sense

    def unmarked(server):
        sent = sense(server)
        sent[-1][1].header.frame_id = "base_link"
        return sent

    with playing() as emulation, make(emulation) as robot:
        robot.open()
        assert robot.is_emulator()
        monkeypatch.setattr(ros2.Ros2Server, "_sense", unmarked)  # a real robot joins the emulator's domain
        eventually(lambda: robot.read(1.0) and not robot.is_emulator())
        assert "an emulator and another robot" in robot.faults()[Fault.RIVAL_SENDER]
        links = Link.pair()
        for leniency in ({"lockstep": True, "patience_s": 30.0}, {"patience_s": 30.0}):
            with make(emulation) as real, pytest.raises(UserError, match="--lockstep"):
                ControlLoop(real, Job(go2_info(), {}, tmp_path / "run.mcap", **leniency), links[0])
        assert emulation.plant.powered_s is None


@pytest.mark.parametrize(("interface", "domain"), [("lo", 0), ("enp3s0", 42)])
def test_where_no_emulator_plays_nothing_is_taken_for_one(interface, domain):
    unopened = driver.create(driver.Settings(interface=interface, domain=domain, robot="go2"), go2_info())
    assert not unopened.description.allows_lockstep and not unopened.is_emulator()


LOSSY_OPERATOR = """
import sys, time
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2.messages import String
usual, loss = dds.configuration, "<Internal><Test><XmitLossiness>200</XmitLossiness></Test></Internal>"
dds.configuration = lambda name: usual(name).replace("</Domain>", loss + "</Domain>")
writer = dds.Participant(dds.loopback(), int(sys.argv[1])).writer("rt/footwork/signal", String, depth=64)
for word in sys.stdin:
    writer.write(String(word))
    time.sleep(0.002)
"""


def test_each_word_arrives_once_though_a_fifth_of_the_packets_are_lost():
    with playing() as emulation, make(emulation) as robot:
        robot.open()
        line, heard = [sys.executable, "-c", LOSSY_OPERATOR, emulation.server.deploy_flags["domain"]], []
        with subprocess.Popen(line, stdin=subprocess.PIPE, text=True) as operator:

            def say(words):
                operator.stdin.write("".join(f"{word}\n" for word in words))
                operator.stdin.flush()

            eventually(lambda: say(["stand"]) or time.sleep(0.1) or robot.orders().signals)
            say(["stop"] * 40 + ["halt", "switch", "Switch go2-run", "recover", "emergency"])
            eventually(lambda: heard.extend(robot.orders().signals) or heard.count(Signal.STOP) >= 40)
            eventually(lambda: heard.extend(robot.orders().signals) or Signal.EMERGENCY in heard)
            time.sleep(0.2)
            heard += robot.orders().signals
            operator.kill()
        assert (heard.count(Signal.STOP), heard.count(Signal.EMERGENCY)) == (40, 1)
        assert (heard.count(Switch("go2-run")), heard.count(Signal.RECOVER)) == (1, 1)
        assert any("was ignored; send one of: stand, run" in x for x in robot.warnings())


def test_the_robots_description_bounds_a_robot_that_is_not_built_in():
    info = go2_info().model_copy(update={"robot": "dog"})
    wider = info.model_copy(update={"joint_limits": (*info.joint_limits[:-1], (-3.5, -0.9))})
    with playing() as emulation:
        with make(emulation, info, robot="dog") as robot:
            robot.open()
            assert robot.check_policy(info) == []
            with pytest.raises(UserError, match=f"joint_limits give {info.joint_names[-1]} -3.5 to -0.9"):
                robot.check_policy(wider)
        with make(emulation, info, robot="dog", description_topic="elsewhere") as robot:
            robot.open()
            assert "no joint limits came on elsewhere" in robot.check_policy(wider)[0]


@pytest.mark.parametrize("urdf", ["", "<robot>", '<robot><joint type="revolute"><limit/></joint></robot>'])
def test_a_broken_description_gives_no_limits(urdf):
    assert checks.joint_ranges(urdf) == {}


@pytest.mark.parametrize("key", ["kp", "kd"])
@pytest.mark.parametrize("name", ["go2", "dog"])
def test_a_flag_bounds_the_gains(key, name):
    info = go2_info().model_copy(update={"robot": name})
    most = max(getattr(info, key))
    check_match(info, driver.describe(driver.Settings(robot=name, **{f"max_{key}": most}), info))
    with pytest.raises(UserError, match=key):
        check_match(info, driver.describe(driver.Settings(robot=name, **{f"max_{key}": 0.9 * most}), info))


@pytest.mark.parametrize("name", ["g1-23dof", "g1-locked-waist"])
def test_a_g1_has_the_joints_of_its_stated_variant(name):
    full, model = PolicyFile(find_policy("g1-walk")).info, load(name)
    kept = [full.joint_names.index(joint) for joint in model.joint_names]
    per_joint = ("joint_names", "kp", "kd", "joint_limits", "default_joint_pos", "effort_limit")
    fewer = {key: tuple(getattr(full, key)[i] for i in kept) for key in per_joint}
    info = full.model_copy(update=fewer | {"variant": model.variant})

    def match(policy, variant):
        check_match(
            policy,
            driver.describe(driver.Settings(robot="g1", variant=variant, imu_body=policy.imu_body), policy),
        )

    match(info, model.variant)
    match(full, "29dof")
    with pytest.raises(UserError, match="the policy is for the variant"):
        match(full, model.variant)
    with pytest.raises(UserError, match=f"add --variant {model.variant}"):
        match(info, None)


def test_built_in_robots_have_their_own_drivers_limits():
    stiff = go2_info().model_copy(update={"kp": (400.0,) * 12})
    with pytest.raises(UserError, match="kp for"):
        check_match(stiff, driver.describe(driver.Settings(robot="go2", max_kp=1000), stiff))
    arm = driver.describe(driver.Settings(robot="so101"), arms.toy().info)
    np.testing.assert_allclose(
        [arm.joint_limits[x] for x in arm.joint_names], arms.toy().info.joint_limits, atol=1e-3
    )
