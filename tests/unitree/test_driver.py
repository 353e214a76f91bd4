"""The driver against the emulator's front, over DDS on loopback, in one process."""

import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.driver import Settings, Unitree
from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.emulator import unitree
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.runtime.driver import MotorCommand, Signal
from footwork.workflows.emulating import Emulation
from tests.runtime.processes import WAIT_S

pytest.importorskip("cyclonedds")
DOMAIN = 12
ROBOTS = {name: robots.load(name) for name in MODELS}


@contextmanager
def playing(robot, **settings):
    plant = Plant(ROBOTS[robot])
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
def connected(robot, **settings):
    own = Settings(**{"interface": "lo", "domain": DOMAIN, "timeout": WAIT_S} | settings)
    with closing(Unitree(robot, own)) as driver:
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
        ("go2", ("overheat", "low_battery", "rival_sender", "bad_crc")),
        ("g1", ("overheat", "low_battery", "motor_fault", "rival_sender", "bad_crc")),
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


def test_a_g1_tells_its_variant():
    with playing("g1", mode_machine=4), connected("g1") as driver:
        assert driver.description.variant == "23dof"
    with playing("g1", mode_machine=15):
        with pytest.raises(UserError, match="add --mode-machine 15"), connected("g1"):
            pass
        with connected("g1", mode_machine=15) as driver:
            assert driver.description.variant == "29dof"
        with pytest.raises(UserError, match="no go2 is sending"), connected("go2", timeout=0.3):
            pass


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
