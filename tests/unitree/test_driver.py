"""The driver against the emulator's server, over DDS on loopback, in one process."""

import select
import signal
import sys
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile, Training
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.driver import Settings, Unitree
from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.emulator import unitree
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.driver import MotorCommand, Signal
from footwork.workflows.emulating import Emulation
from tests.runtime.processes import WAIT_S, python

pytest.importorskip("cyclonedds")
DOMAIN = 32
ROBOTS = {name: robots.load(name) for name in MODELS}


@contextmanager
def playing(robot, **settings):
    plant = Plant(ROBOTS.get(robot) or robots.load(robot))
    with closing(unitree.create(unitree.Settings(domain=DOMAIN, **settings), plant)) as front:
        emulation = Emulation(plant, front)
        thread = threading.Thread(target=emulation.run)
        thread.start()
        try:
            yield emulation
        finally:
            emulation.tell("quit")
            thread.join()


@contextmanager
def connected(robot, info=None, **settings):
    own = Settings(**{"interface": "lo", "domain": DOMAIN, "timeout": WAIT_S} | settings)
    with closing(Unitree(robot, own, info)) as driver:
        driver.open()
        yield driver


def read_until(driver, is_there):
    deadline = time.monotonic() + WAIT_S
    while not is_there(driver.read(0.05)):
        assert time.monotonic() < deadline


def test_the_built_in_controller_is_released_only_when_asked():
    with playing("go2") as emulation:
        with connected("go2") as driver, pytest.raises(UserError, match=r"\(normal\) is on.*--release"):
            driver.take_control()
        assert emulation.server.report() == {"released": False, "rejected_commands": 0}
        with connected("go2", release=True) as driver:
            driver.take_control()
            driver.write(MotorCommand(np.zeros(12), np.zeros(12), np.arange(12.0)))
            read_until(driver, lambda _: emulation.plant.applied.kd.any())
    assert emulation.plant.applied.kd[:6].tolist() == [3, 4, 5, 0, 1, 2]  # FL is the second leg on the wire


@pytest.mark.parametrize(
    ("robot", "faults"),
    [
        ("go2", ("overheat", "low_battery", "motor_fault", "remote_lost", "rival_sender", "bad_crc")),
        ("g1", ("overheat", "low_battery", "motor_warning", "motor_fault", "rival_sender", "bad_crc")),
    ],
)
def test_faults_and_buttons_come_over_the_wire(robot, faults):
    with playing(robot, released=True, sticks=(0.5, 0.25, -1)) as emulation, connected(robot) as driver:
        driver.take_control()
        for _ in range(20):
            driver.write(MotorCommand(*np.zeros((3, len(driver.description.joint_names)))))
            read_until(driver, bool)
            assert not driver.faults()  # our own commands are no rival's
        assert driver.orders().command == {"vx": 0.5, "vy": 0.25, "yaw_rate": -1}
        read_until(driver, lambda _: emulation.tell("select") or Signal.EMERGENCY in driver.orders().signals)
        for fault in faults:
            emulation.tell(fault)
            read_until(driver, lambda _, fault=fault: fault in driver.faults())


@pytest.mark.parametrize("fault", ["stale_state", "frozen_state"])
def test_a_robot_that_is_silent_or_repeats_itself_gives_no_state(fault):
    with playing("go2") as emulation, connected("go2") as driver:
        emulation.tell(fault)
        read_until(driver, lambda _: fault in emulation.plant.faults)
        assert sum(driver.read(0.03) is not None for _ in range(12)) <= 3  # those already on their way


def test_a_rival_is_found_before_anything_is_sent():
    with playing("go2", released=True) as emulation, connected("go2") as driver:
        emulation.tell("rival_sender")
        deadline = time.monotonic() + WAIT_S
        with pytest.raises(UserError, match="another program is sending"):
            while time.monotonic() < deadline:  # a starved rival may miss one spell of listening
                driver.take_control()


def test_a_standing_robot_is_not_released_until_it_rests():
    for robot, chord, words in (("go2", "L2+A", "_joint is at"), ("g1", "L2+B", "gives .* N m")):
        with playing(robot, standing=True) as emulation, connected(robot, release=True) as driver:
            plant = emulation.plant
            read_until(driver, lambda _, plant=plant: plant.time_s > 1)
            with pytest.raises(UserError, match=f"not at rest.*{words}.*L2.B"):
                driver.take_control()
            assert not emulation.server.report()["released"] and plant.applied.kp.all()
            emulation.tell(chord)
            rested_s = plant.time_s + 1.5
            read_until(driver, lambda _, plant=plant, rested_s=rested_s: plant.time_s > rested_s)
            driver.take_control()
            assert emulation.server.report()["released"]


def test_a_busy_switcher_is_waited_for_and_the_controller_is_given_back():
    with playing("go2", busy=0.8) as emulation:
        with connected("go2", release=True) as driver:
            driver.take_control()
            for _ in range(100):  # the released controller has stopped sending by now
                read_until(driver, bool)
                assert not driver.faults()
            assert "controller (normal) has been switched off" in " ".join(driver.warnings())
        with connected("go2") as driver:
            with pytest.raises(UserError, match=r"does not start its controller 'mcf' \(the error 7004"):
                driver.give_back("mcf")
            driver.give_back("normal")
        assert not emulation.server.report()["released"]


def test_a_switcher_that_stays_busy_is_given_up_on(monkeypatch):
    monkeypatch.setattr("footwork.sim2real.drivers.unitree.idl.PATIENCE_S", 0.3)
    refusal = pytest.raises(UserError, match=r"error 7002.*--skip-release")
    with playing("go2", busy=600), connected("go2", release=True) as driver, refusal:
        driver.take_control()


def test_only_a_marked_state_is_an_emulators(monkeypatch):
    with playing("go2"):
        with connected("go2") as driver:
            assert driver.is_emulator() and driver.status() == (35, "FR_hip_joint", 80, 29.6)
        monkeypatch.setattr(unitree, "EMULATOR_MARK", bytes(8))  # as a real robot sends
        with connected("go2") as driver:
            read_until(driver, lambda _: not driver.is_emulator())
        with pytest.raises(UserError, match="no g1 is sending"), connected("g1", timeout=0.3):
            pass


def policy_for(name):
    """The metadata of a policy that was trained on this built-in robot, with no randomization."""
    robot = robots.load(name)
    facts = {"variant": robot.variant, "joint_names": robot.joint_names, "effort_limit": robot.effort_limit}
    return PolicyFile(find_policy("g1-walk")).info.model_copy(update=facts | {"training": Training()})


@pytest.mark.parametrize(("number", "own", "joints"), [(10, "g1-23dof", 23), (12, "g1-locked-waist", 27)])
def test_fewer_joints_cannot_be_overridden_into_29(number, own, joints):
    with playing("g1", mode_machine=number, released=True) as emulation:
        for other in ("g1", "g1-deprecated"):
            refusal = pytest.raises(UserError, match=f"drives waist_roll_joint.*--robot {own}")
            with refusal, connected("g1", policy_for(other), mode_machine=number):
                pass
        with connected("g1", policy_for(own)) as driver:
            names, plant = driver.description.joint_names, emulation.plant
            assert len(names) == joints and set(names) == set(plant.robot.joint_names)
            driver.take_control()
            driver.write(MotorCommand(np.zeros(joints), np.zeros(joints), np.arange(1.0, joints + 1)))
            read_until(driver, lambda _: plant.applied.kd.any())
            assert not driver.faults()  # whatever the empty slots say
            assert dict(zip(plant.robot.joint_names, plant.applied.kd)) == dict(zip(names, range(1, 30)))


def test_an_unknown_g1_needs_its_owners_word_and_all_of_its_motors():
    with playing("g1", mode_machine=77):
        with pytest.raises(UserError, match=r"not locked.*add --mode-machine 77"), connected("g1"):
            pass
        with connected("g1", mode_machine=77) as driver:
            assert "are not known" in " ".join(driver.check_policy(policy_for("g1")))
    with playing("g1-23dof", mode_machine=77):
        refusal = pytest.raises(UserError, match="no motor at waist_roll_joint")
        with refusal, connected("g1", mode_machine=77):
            pass


def test_a_released_policy_runs_on_a_current_g1_with_warnings():
    released = policy_for("g1-deprecated")
    assert released.variant == "29dof"
    with playing("g1", mode_machine=15), connected("g1", released) as driver:
        assert driver.description.variant is None and len(driver.description.joint_names) == 29
        revision, gearing = driver.check_policy(released)
    assert "trained for the deprecated revision" in revision and "14.3, and this G1" in gearing


@pytest.mark.skipif(sys.platform != "linux", reason="it stops a process with SIGSTOP")
def test_a_frozen_reliable_reader_does_not_hold_up_a_write():
    script = f"""import time
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.unitree import idl, layouts
participant = dds.Participant("lo", {DOMAIN})
reader = participant.reader("rt/lowcmd", idl.packet_type(layouts.GO_COMMAND), reliable=True)
while not dds.take(reader):
    time.sleep(0.01)
print("heard", flush=True)
time.sleep(600)"""
    zeros = np.zeros(12)
    with playing("go2", released=True), connected("go2") as driver, python("-c", script) as reader:
        driver.reclaim()
        while not select.select([reader.stdout], [], [], 0.01)[0]:
            driver.write(MotorCommand(zeros, zeros, zeros))
        assert reader.stdout.readline() == "heard\n"
        reader.send_signal(signal.SIGSTOP)
        for i in range(3000):  # 2.4 MB that is never acknowledged. A writer that had to wait would raise.
            driver.write(MotorCommand(zeros, zeros, zeros + i))
        read_until(driver, bool)


@pytest.mark.parametrize("robot", MODELS)
def test_garbage_does_not_move_the_emulated_robot(robot):
    plant, random, codec = Plant(ROBOTS[robot]), np.random.default_rng(0), Codec(MODELS[robot])
    ones = np.ones(len(plant.dof_ids))
    good = codec.encode(MotorCommand(ones, ones, ones))
    bad = [good[:4] + random.bytes(random.choice([len(good) - 4, random.integers(2000)])) for _ in range(300)]
    bad += [b"", good[:-1] + bytes([good[-1] ^ 1])]
    bad += [codec.encode(MotorCommand(*x)) for x in ((ones * np.nan, ones, ones), (ones, -ones, ones))]
    with closing(
        unitree.create(unitree.Settings(domain=DOMAIN, released=True, mode_machine=0), plant)
    ) as front:
        assert not any(map(front.obey, bad))
        plant.advance(0.002)
        assert not plant.applied.torque_on and front.obey(good)
