"""The driver inside the runtime, against the emulated servos."""

import os
import time
from contextlib import closing, suppress

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import Bus, Instruction
from footwork.sim2real.drivers.feetech.driver import FeetechDriver, Settings
from footwork.sim2real.emulator.so101.arm import FOLDED
from footwork.sim2real.runtime.driver import MotorCommand, Signal
from tests.feetech.arms import arm_emulation, playing, so101, toy
from tests.runtime.bench import Bench

START = so101().default_joint_pos
AT_ONCE = 1e-6


def bench(wire, settings=None, **options):
    return Bench(wire.driver(**settings or {}), toy(), patience_s=AT_ONCE, **options)


def running(wire):
    """From the start pose, to spare the ramp's time."""
    wire.plant.data.qpos[wire.plant.qpos_ids] = START
    wire.arm.measure()
    return bench(wire).until("run")


def torques(wire):
    return [servo[reg.TORQUE_ENABLE] for servo in wire.servos.values()]


def test_a_run_rises_gently_then_folds_up_and_lets_go(wire):
    run, speeds = bench(wire, seconds=0.5), []
    while run.modes[-1] != "run":
        run.run(0.02)
        speeds.append(np.abs(wire.plant.data.qvel).max())
    assert max(speeds) < 1.2  # the servos' old goals are 1.3 rad away
    np.testing.assert_allclose(wire.joint_pos, START, atol=0.04)
    run.until("limp").run(0.5)
    assert run.faults == [] and torques(wire) == [0] * 6
    np.testing.assert_allclose(wire.joint_pos, FOLDED, atol=0.15)


def test_readings_are_the_plants_angles_and_speeds(wire):
    driver, data = wire.driver(), wire.plant.data
    driver.open()
    wire.servos["elbow_flex"][reg.PHASE] = 0
    for pose in np.random.default_rng(0).uniform(*so101().joint_limits.T, (20, 6)):
        data.qpos[:], data.qvel[:] = pose, -pose
        wire.arm.measure()
        driver.open()
        state = driver.read(0)
        np.testing.assert_allclose(state.joint_pos, pose, atol=0.0025)
        np.testing.assert_allclose(state.joint_vel, -pose, atol=0.04)


def test_torque_waits_until_each_servo_has_the_present_position_as_its_goal(wire):
    def lose_three_goals(request):
        is_goal = request.code == Instruction.SYNC_WRITE and request.params[0] == reg.GOAL_POSITION.address
        lost.append(is_goal and sum(lost) < 3)
        if request.code == Instruction.SYNC_WRITE and request.params[0] == reg.TORQUE_ENABLE.address:
            gaps.extend(x[reg.GOAL_POSITION] - x[reg.POSITION] for x in wire.servos.values())
        return lost[-1]

    lost, gaps, wire.drops = [], [], lose_three_goals
    bench(wire).run(0.2)
    assert sum(lost) == 3 and torques(wire) == [1] * 6 and np.abs(gaps).max() <= 5


def test_a_goal_that_never_arrives_leaves_the_torque_off(wire):
    wire.drops = lambda request: request.code == Instruction.SYNC_WRITE and request.params[0] == 42
    assert bench(wire).run(0.4).faults == ["motor_fault"] and torques(wire) == [0] * 6


def test_a_dry_run_writes_nothing(wire):
    assert "run" in bench(wire, dry_run=True, seconds=0.1).until("limp").modes and wire.writes == []


def test_the_servos_get_lerobots_settings_and_the_stick_to_command_torque(wire):
    bench(wire, {"torque_share": 0.5}, auto=False).run(0.1)
    held = [[x[r] for x in wire.servos.values()] for r in (reg.P_GAIN, reg.TORQUE_LIMIT, reg.OVERLOAD_TORQUE)]
    assert held == [[16] * 6, [500] * 5 + [250], [80] * 5 + [25]] and torques(wire) == [0] * 6


@pytest.mark.parametrize(
    ("injected", "fault"),
    [
        ("stale_state", "stale_state"),
        ("servo_unplugged", "stale_state"),
        ("bad_crc", "bad_crc"),
        ("motor_fault", "motor_fault"),
        ("not_finite", "motor_fault"),
        ("servo_reset", "motor_fault"),
        ("rival_sender", "rival_sender"),
    ],
)
def test_a_fault_leaves_the_arm_holding_itself_up(wire, injected, fault):
    run = running(wire)
    wire.plant.inject(injected)
    run.run(0.8)
    assert (run.faults[0], run.modes[-1]) == (fault, "hold") and torques(wire)[:5] == [1] * 5
    np.testing.assert_allclose(wire.joint_pos[1:5], START[1:5], atol=0.07)


def test_the_emergency_stop_holds_in_mid_ramp_and_the_next_run_never_drops_the_arm(wire):
    run = bench(wire).run(1.5)
    run.pressed.append(Signal.EMERGENCY)
    stopped_at = wire.joint_pos
    assert run.run(0.02).modes[-1] == "hold"
    run.run(0.5)
    np.testing.assert_allclose(wire.joint_pos, stopped_at, atol=0.05)
    wire.requests.clear()
    assert bench(wire, seconds=0.1).until("hold").faults == []
    switched = [x.params[3::2] for x in wire.writes if x.params[0] == reg.TORQUE_ENABLE.address]
    assert switched == [] and torques(wire) == [1] * 6


@pytest.mark.parametrize("fault", ["overheat", "low_battery"])
def test_heat_or_a_weak_supply_parks_the_arm_before_it_lets_go(wire, fault):
    run = bench(wire).until("run")
    wire.plant.inject(fault)
    run.until("limp")
    assert run.faults == [fault] and run.modes[-2:] == ["rest", "limp"]
    np.testing.assert_allclose(wire.joint_pos, FOLDED, atol=0.1)


def test_a_glitch_a_dip_and_a_long_squeeze_are_no_faults(wire):
    run = running(wire)
    for cycle in range(20):
        wire.servos["gripper"][reg.STATUS] = reg.Alarm.OVERLOAD
        wire.servos["shoulder_lift"][reg.VOLTAGE] = 45
        wire.servos["elbow_flex"][reg.TEMPERATURE] = 150 if cycle % 3 == 0 else 35
        run.run(0.02)
    assert run.faults == []


def test_lost_packets_are_no_fault(make_wire):
    assert bench(make_wire(loss=0.1, noise=1), seconds=1).until("limp").faults == []


def test_a_reading_past_the_stops_never_becomes_a_goal(wire):
    run = running(wire)
    for _ in range(30):
        wire.servos["shoulder_lift"][reg.POSITION] = 4000
        run.run(0.02)
    assert run.modes[-1] == "hold"
    np.testing.assert_allclose(wire.joint_pos, START, atol=0.07)


def test_a_pulled_cable_is_a_fault(wire):
    def gone(_):
        raise OSError(5, "Input/output error")

    run = running(wire)
    wire.write = gone
    assert run.run(0.02).faults == ["exception"] and torques(wire) == [1] * 6


@pytest.mark.parametrize("seed", range(3))
def test_garbage_on_the_bus_neither_crashes_nor_moves_the_arm(wire, seed):
    def spoil(replies):
        data = bytearray(replies or random.bytes(9))
        for place in random.integers(len(data), size=random.integers(1, 30)):
            data[place] = random.choice([0xFF, random.integers(256)])
        return random.bytes(random.integers(9)) + bytes(data[: random.integers(2 * len(data))])

    random, run = np.random.default_rng(seed), running(wire)
    wire.tamper = spoil
    run.run(2.0)
    assert run.faults and "exception" not in run.faults
    np.testing.assert_allclose(wire.joint_pos, START, atol=0.07)


@pytest.mark.parametrize(
    ("register", "value", "words"),
    [
        (reg.HOMING_OFFSET, 5, "elbow_flex has the homing_offset 5, but"),
        (reg.MIN_POSITION, 5, "range_min 5"),
        (reg.MAX_POSITION, 4000, "range_max 4000"),
        (reg.MODEL_NUMBER, 1284, "model number 1284"),
        (reg.MODE, 1, "position mode"),
        (reg.PHASE, 0x1C, "single-turn"),
        (reg.ID, 9, r"elbow_flex \(id 3\) does not answer"),
        (reg.POSITION, 4000, "past its calibrated range"),
    ],
)
def test_another_arm_is_refused_before_anything_is_written(wire, register, value, words):
    wire.servos["elbow_flex"][register] = value
    with pytest.raises(UserError, match=words):
        bench(wire)
    assert wire.writes == []


def test_an_arm_without_power_and_another_robots_policy_are_refused(wire):
    with pytest.raises(UserError, match="for the go2"):
        Bench(wire.driver(), toy(robot="go2"))
    wire.plant.inject("stale_state")
    with pytest.raises(UserError, match="power supply"):
        bench(wire)
    assert wire.writes == []


def test_there_is_no_default_port_or_calibration_and_lock_step_is_for_emulators(wire):
    with pytest.raises(UserError, match="no default serial port"):
        FeetechDriver(Settings(calibration=wire.file))
    with pytest.raises(UserError, match="needs --calibration"):
        FeetechDriver(Settings(port="x"))
    assert not FeetechDriver(Settings(port=str(wire.file), calibration=wire.file)).description.allows_lockstep


def test_a_port_has_one_owner_and_must_be_a_port(tmp_path):
    with playing(arm_emulation()) as emulation:
        flags = emulation.server.deploy_flags
        first, second = (
            FeetechDriver(Settings(port=flags["port"], calibration=flags["calibration"])) for _ in "ab"
        )
        first.open()
        with pytest.raises(UserError, match="another program has it"):
            second.open()
        first.close()
        second.open()
        second.write(MotorCommand(np.zeros(6), np.zeros(6), np.zeros(6), torque_on=False))
        np.testing.assert_allclose(second.read(60).joint_pos, FOLDED, atol=0.15)
        second.close()
        for port, words in ((tmp_path / "none", "no such port"), (flags["calibration"], "not a serial port")):
            with pytest.raises(UserError, match=words):
                FeetechDriver(Settings(port=str(port), calibration=flags["calibration"])).open()


@pytest.mark.parametrize("longest", [2, 8, 30])
def test_a_servo_that_serves_only_short_reads_is_read_in_pieces(make_wire, longest):
    wire = make_wire()
    wire.servos["wrist_flex"].longest_read = longest
    run = running(wire).run(0.3)
    assert run.faults == [] and torques(wire) == [1] * 6
    np.testing.assert_allclose(wire.joint_pos, START, atol=0.04)
    assert wire.requests[0].params[:2] == bytes([3, 2])  # the model number, which LeRobot reads too
    wire.plant.inject("overheat")
    assert run.run(0.1).faults == ["overheat"]


def test_a_gripper_that_sweeps_140_degrees_reads_true_and_may_be_found_wide_open(wire):
    wire.plant.data.qpos[:] = [*START[:5], np.radians(129)]
    wire.arm.measure()
    driver = wire.driver()
    driver.open()
    assert np.degrees(driver.read(0).joint_pos[-1]) == pytest.approx(129, abs=0.15)
    run = bench(wire, seconds=0.3).until("run").run(0.2)
    assert wire.joint_pos[-1] == pytest.approx(START[-1], abs=0.01)
    assert run.until("limp").faults == []


@pytest.mark.parametrize(
    ("volts", "stall_nm", "words"), [(5, 1.33, "sag"), (6, 1.6, ""), (12, 2.9, "--torque-share 0.55")]
)
def test_another_supply_draws_a_warning_and_the_status_has_it(make_wire, volts, stall_nm, words):
    wire = make_wire(servos={"volts": volts})
    assert running(wire).run(0.6).faults == []
    assert wire.plant.effort_limit[0] == pytest.approx(stall_nm, abs=0.01)
    driver = wire.driver()
    driver.open()
    said = " ".join(driver.check_policy(toy().info))
    assert words in said and bool(said) == bool(words)
    wire.servos["wrist_flex"][reg.TEMPERATURE] = 51
    driver.read(0)
    assert driver.status() == (51, "wrist_flex", None, pytest.approx(volts))


def test_a_real_arm_behind_a_pseudo_terminal_is_no_emulator(wire):
    driver = wire.driver()
    assert driver.description.allows_lockstep and not driver.is_emulator()
    driver.open()
    assert driver.is_emulator()
    wire.servos["gripper"].table[71:80] = bytes(9)
    driver.open()
    assert not driver.is_emulator()


def test_the_first_command_does_not_wait_for_the_servos(wire):
    driver = wire.driver()
    driver.open()
    state = driver.read(0)
    wire.requests.clear()
    driver.write(MotorCommand(state.joint_pos, np.zeros(6), np.zeros(6)))
    assert [request.code for request in wire.requests] == [Instruction.SYNC_WRITE]


def test_a_port_that_takes_no_more_bytes_blocks_neither_a_write_nor_a_read():
    ends = os.openpty()
    with closing(Bus(os.ttyname(ends[1]))) as bus, os.fdopen(ends[0], "rb"), os.fdopen(ends[1], "rb"):
        os.set_blocking(ends[1], False)
        with suppress(BlockingIOError):
            while True:
                os.write(ends[1], bytes(64))
        began_s = time.monotonic()
        for _ in range(10):
            bus.write(reg.GOAL_POSITION, {1: 2000})
            assert bus.read(56, 2, [1], 0.01) == {}
        assert time.monotonic() - began_s < 1.5
