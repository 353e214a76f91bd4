"""The T1's driver against its emulator, over DDS on loopback, in domain 62."""

import os
import signal
import sys
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.formats.deploy_log import read_log
from footwork.sim2real.drivers.booster.driver import Booster, Settings
from footwork.sim2real.emulator import booster
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Signal
from footwork.workflows.emulating import Emulation
from tests.feetech import arms
from tests.ros2.peers import eventually
from tests.runtime.processes import WAIT_S, await_log, emulator, footwork, sender_of

pytest.importorskip("cyclonedds")
DOMAIN, ROBOT = 62, robots.t1()
STIFF = MotorCommand(ROBOT.default_joint_pos, ROBOT.kp, ROBOT.kd)
DAMPING = MotorCommand(ROBOT.default_joint_pos, np.zeros(23), np.ones(23))
ANKLES = [15, 16, 21, 22]


@contextmanager
def playing(lockstep=True, **settings):
    plant = Plant(ROBOT, PlantSettings(gantry="always"))
    server = booster.create(booster.Settings(domain=DOMAIN, **settings), plant)
    with arms.playing(Emulation(plant, server, lockstep=lockstep)) as emulation:
        yield emulation


@contextmanager
def connected():
    with closing(Booster(Settings(interface="lo", domain=DOMAIN, timeout=WAIT_S))) as driver:
        driver.open()
        yield driver


def modes(emulation):
    return emulation.server.report()["modes"]


def cycle(driver, command, until):
    deadline_s = time.monotonic() + WAIT_S
    while not (found := until()):
        assert time.monotonic() < deadline_s
        driver.read(0.05)
        driver.write(command)
    return found


def run_for(driver, command, cycles):
    counter = iter(range(cycles, -1, -1))
    cycle(driver, command, lambda: not next(counter))


def test_the_robot_keeps_its_own_controller_until_the_ramp_and_is_left_damped():
    with playing() as emulation, connected() as driver:
        driver.take_control()
        run_for(driver, DAMPING, 30)
        assert driver.is_emulator() and modes(emulation) == ["prepare"] and emulation.plant.applied.kp.all()
        cycle(driver, STIFF, lambda: np.array_equal(emulation.plant.applied.kp, ROBOT.kp))
        emulation.tell("x")
        assert cycle(driver, STIFF, lambda: driver.orders().signals) == (Signal.STOP,)
        assert not driver.faults()
        for fault in (Fault.OVERHEAT, Fault.LOW_BATTERY, Fault.RIVAL_SENDER, Fault.REMOTE_LOST):
            emulation.tell(str(fault))
            cycle(driver, STIFF, lambda fault=fault: driver.orders() and fault in driver.faults())
        assert driver.status() == (110, "Left_Knee_Pitch", 5, 46)
        cycle(driver, DAMPING, lambda: modes(emulation) == ["prepare", "custom", "damping"])


def test_closing_with_a_stiff_command_damps():
    with playing() as emulation:
        with connected() as driver:
            driver.take_control()
            cycle(driver, STIFF, lambda: "custom" in modes(emulation))
        eventually(lambda: modes(emulation) == ["prepare", "custom", "damping"])


@pytest.mark.parametrize("word", ["prepare", "mode_refused"])
def test_a_robot_that_stands_under_its_own_controller_is_not_dropped(word):
    with playing() as emulation:
        with connected() as driver:
            driver.take_control()
            run_for(driver, STIFF, 120 * (word == "prepare"))
            emulation.tell(word)
            detail = cycle(driver, STIFF, driver.faults)[Fault.MOTOR_FAULT]
            assert ("left custom mode for prepare" if word == "prepare" else "status 502") in detail
            run_for(driver, DAMPING, 120)
        assert modes(emulation)[-1] == "prepare" and emulation.plant.applied.kp.all()


@pytest.mark.parametrize("mode", ["walking", "damping"])
def test_only_a_robot_in_prepare_mode_is_taken_over(mode):
    with playing(mode=mode) as emulation:
        with connected() as driver, pytest.raises(UserError, match=f"in {mode} mode; switch it to prepare"):
            driver.take_control()
        assert modes(emulation) == [mode]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "freeze"])
@pytest.mark.parametrize("lost", ["policy_lost", "sender_lost", "both"])
def test_no_lost_process_leaves_an_ankle_with_a_torque(lost, number, tmp_path):
    """In real time, so that the robot goes on by itself. It hangs, so only a stale torque loads an ankle."""
    log = tmp_path / "run.mcap"
    with playing(lockstep=False) as emulation:
        plant, flags = emulation.plant, ["--driver", "booster", "--interface", "lo", "--domain", DOMAIN]
        flags += ["--auto", "--command", 0.5, 0, 0, "--patience", 2, "--log", log]
        with footwork("deploy", "t1-walk", *flags) as run:
            await_log(log, lambda log: len(log.ticks["time_s"]) > 25, run)
            pids = {"policy_lost": [run.pid], "sender_lost": [sender_of(run)]}
            pids["both"] = [*pids["sender_lost"], run.pid]
            for pid in pids[lost]:
                os.kill(pid, signal.SIGSTOP)
            for pid in pids[lost]:
                os.kill(pid, number)
            if lost != "both":
                eventually(lambda: modes(emulation) == ["prepare", "custom", "damping"])
                await_log(log, lambda log: log.events[-1].name == "damp")
            lost_s = plant.time_s
            eventually(lambda: plant.time_s > lost_s + 1)
            if (lost, number) == ("both", signal.SIGSTOP):
                os.kill(pids[lost][0], signal.SIGKILL)
    assert np.abs(plant.data.actuator_force[plant.motor_ids[ANKLES]]).max() < 0.5
    if lost == "both":
        assert modes(emulation)[-1] == "custom" and plant.applied.kp.all()
    else:
        assert [x.name for x in read_log(log).events][-3:] == ["run", lost, "damp"]


@pytest.mark.slow
def test_the_shipped_policy_stands_unaided_and_follows_commands(tmp_path):
    commands = np.array([[0.5, 0, 0], [0, 0.25, 0], [0.3, 0, 0.5]])
    with emulator("t1", "--domain", DOMAIN, "--lockstep", "--trace", tmp_path / "trace.npz") as robot:
        flags = ["--lockstep", "--auto", "--seconds", 12, "--each", 4, "--command", *commands.ravel()]
        with footwork("deploy", "t1-walk", *robot.flags, *flags, "--log", tmp_path / "run.mcap") as run:
            assert run.wait(WAIT_S) == 0, run.stderr.read()
        assert robot.report()["modes"] == ["prepare", "custom", "damping"]
    trace = np.load(tmp_path / "trace.npz")
    start = np.flatnonzero(trace["kp"][:, 15] == 50)[0]
    assert not trace["on_gantry"][start - 100 : start + 1200].any()
    means = trace["base_twist_h"][start : start + 1200].reshape(3, 400, 3)[:, 150:].mean(1)
    assert means == pytest.approx(commands, abs=0.15)
