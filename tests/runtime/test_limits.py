"""What belongs to the robot and not to the policy file: its limits, its speed guard and its status."""

from dataclasses import replace

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.runtime.console import status_line
from footwork.sim2real.runtime.driver import Fault, Limits, Response, Signal, Status
from footwork.sim2real.runtime.inputs import Script
from footwork.workflows.deploying import Deployment
from tests.runtime.bench import ARM, BIPED, PERIOD_S, VELOCITIES, WALKER, Bench, Mock, toy, toy_arm


def first_command(**changes):
    return {"commands": [VELOCITIES[0] | changes, *VELOCITIES[1:]]}


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("kp for b", {"kp": [10, 1e6, 30]}),
        ("kp for c", {"kp": [10, 20, 0]}),
        ("kd for a", {"kd": [100, 2, 3]}),
        ("control_dt", {"control_dt": 0.2}),
        ("control_dt", {"control_dt": 0.08}),
        ("control_dt", {"control_dt": 0.001}),
        ("joint_limits", {"joint_limits": [[1, -1]] * 3}),
        ("default_joint_pos for a", {"default_joint_pos": [45, 0, 0], "joint_limits": [[-99, 99]] * 3}),
        ("tilt_limit", {"tilt_limit": 50}),
        ("tilt_limit", {"tilt_limit": 3}),
        ("tilt_limit", {"tilt_limit": None, "balances": False}),
        ("range of vx", first_command(range=[0.6, -0.4])),
        ("range of vx", first_command(range=[-0.4, 60])),
        ("range of other", first_command(name="other", range=[-1e9, 0])),
        ("on_timeout of vx", first_command(on_timeout=0.5)),
        ("on_timeout of other", first_command(name="other", on_timeout=7)),
        ("commands are 2", {"commands": VELOCITIES[:2]}),
    ],
)
def test_a_driver_that_states_no_limits_still_refuses_nonsense(key, changes):
    with pytest.raises(UserError, match=key):
        Deployment(toy(**changes), Mock())


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("kp for c is 30", {"limits": Limits(kp={"c": (1, 25)})}),
        ("kd for a is 1", {"limits": Limits(kd=(1.5, 9))}),
        ("control_dt", {"limits": Limits(control_dt=(0.01, 0.015))}),
        ("tilt_limit", {"limits": Limits(tilt=0.9)}),
        ("range of yaw_rate", {"limits": Limits(commands={"turn": 0.5})}),
        ("joint_limits for b", {"limits": Limits(falls=True), "joint_limits": {"b": (-1, 0.5)}}),
    ],
)
def test_limits_that_are_learnt_on_connecting_refuse_before_anything_moves(key, changes):
    mock = Mock()
    mock.open = lambda: setattr(mock, "description", replace(WALKER, **changes))
    with pytest.raises(UserError, match=key):
        Bench(mock)
    assert not mock.in_control and not mock.sent


def test_a_joint_that_shakes_too_fast_trips_and_a_footfall_does_not():
    bench = Bench(Mock(replace(WALKER, limits=Limits(joint_speed={"b": 10.0})))).until("run")
    for speed in [30, 30, 0, 0, 0, 0] * 20:
        bench.robot.vel = np.array([15.0, speed, 0])
        assert not bench.run(PERIOD_S).faults
    for speed in [12, 12, 0, -12, -12, 0] * 2:
        bench.robot.vel = np.array([0.0, speed, 0])
        bench.run(PERIOD_S)
    assert bench.faults == ["overspeed"] and bench.modes[-1] == "damp"
    assert "b turns at 12.0" in bench.loop.run().detail


def test_a_body_that_spins_trips_but_not_while_it_is_carried():
    mock = Mock(replace(WALKER, limits=Limits(body_rate=6.0)))
    mock.read = lambda timeout_s: Mock.read(mock, timeout_s)._replace(imu_gyro=np.array([0, 5.0, 5.0]))
    bench = Bench(mock, auto=False)
    assert not bench.run(1).faults
    bench.pressed.append(Signal.STAND)
    assert bench.run(0.1).faults == ["overspeed"]


def test_a_table_from_before_the_newer_faults_still_answers_them():
    newer = Fault.OVERSPEED, Fault.REMOTE_LOST, Fault.MOTOR_WARNING
    robot = replace(ARM, responses={fault: Response.HOLD for fault in Fault if fault not in newer})
    Deployment(toy_arm(), Mock(robot))
    assert [robot.response(fault) for fault in newer] == [Response.HOLD, Response.STOP, Response.STOP]


def test_a_peer_that_is_no_emulator_gets_no_leniency():
    mock = Mock(replace(BIPED, allows_lockstep=True))
    mock.is_emulator = lambda: False
    for options in ({}, {"lockstep": False}):
        with pytest.raises(UserError, match="emulator only"):
            Bench(mock, **options)
    assert not mock.in_control
    modes = Bench(mock, lockstep=False, patience_s=0, seconds=1).loop._modes
    for modes.time_s in np.arange(0, 20, 0.1):
        if modes.command() and modes.drives:
            modes.follow(np.zeros(3))
    assert modes.mode == "settle"


def test_the_tilt_stays_on_the_status_line_when_a_state_is_late():
    mock = Mock()
    bench = Bench(mock).until("run")
    mock.quat = np.array([np.cos(0.1), 0, np.sin(0.1), 0])
    bench.run(mock.description.period_s)
    mock.silent = True
    assert bench.run(0.3).reports[-1].tilt == pytest.approx(0.2)


def test_the_status_line_and_warnings_come_from_the_driver_and_cannot_stop_it():
    mock = Mock()
    mock.quat = np.array([np.cos(0.1), 0, np.sin(0.1), 0])
    mock.status, mock.warnings = lambda: Status(61.2, "b", 78), lambda: ["b is warm"]
    mock.check_policy = lambda info: [f"{info.variant} is old"]
    bench = Bench(mock, commands=Script([[0.5, 0, -9]])).until("run").run(1)
    line = status_line(bench.reports[-1]._replace(loop_hz=499.7), toy().info, bench.runner.command)
    assert line == "run | vx +0.50 vy +0.00 yaw_rate -0.40 | 500 Hz | tilt 11 deg | battery 78% | 61 C b"
    mock.status = lambda: 1 / 0
    notes = [event.name for event in bench.run(1).events if event.kind == "note"]
    assert notes[:2] == ["plain is old", "b is warm"] and len(notes) == 3 and not bench.faults
