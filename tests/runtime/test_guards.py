"""Each fault is injected into a running policy, on a mock."""

from dataclasses import replace

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.runtime.driver import Fault, OperatorInput, Signal
from footwork.sim2real.runtime.inputs import LiveInput, Script
from tests.runtime.bench import ARM, CONTROL_DT, PERIOD_S, WALKER, Bench, Mock, toy, toy_arm


def turned(axis, angle):
    return np.array([np.cos(angle / 2), *np.sin(angle / 2) * np.array(axis)])


def walking(**options):
    offset = LiveInput("offset", max_age_s=np.inf)
    offset.set(np.zeros(3))
    bench = Bench(policy=toy("offset"), sources=[offset], **options).until("run").run(0.1)
    bench.offset = offset
    return bench


def is_damping(command):
    return command.torque_on and not command.kp.any() and (command.kd == WALKER.damping_kd).all()


def robot(**changes):
    return lambda bench: vars(bench.robot).update(changes)


# The time allowed is one cycle for what the sender sees, and one control step for what the policy gives.
INJECTIONS = [
    ("tilt", robot(quat=turned([1, 0, 0], 1.01)), PERIOD_S),
    ("tilt", robot(quat=-turned([0, 1, 0], np.pi)), PERIOD_S),
    ("not_finite", robot(vel=np.array([0, np.nan, 0])), PERIOD_S),
    ("not_finite", robot(pos=np.array([np.inf, 0, 0])), PERIOD_S),
    ("not_finite", robot(quat=np.zeros(4)), PERIOD_S),
    ("stale_state", robot(silent=True), WALKER.stale_s + PERIOD_S),
    ("exception", robot(error=OSError("unplugged")), PERIOD_S),
    *(
        (str(fault), robot(trouble={fault: "injected"}), PERIOD_S)
        for fault in (Fault.BAD_CRC, Fault.OVERHEAT, Fault.MOTOR_FAULT, Fault.RIVAL_SENDER)
    ),
    ("emergency_stop", robot(next_orders=OperatorInput((Signal.EMERGENCY,))), PERIOD_S),
    ("emergency_stop", lambda bench: bench.pressed.append(Signal.EMERGENCY), PERIOD_S),
    ("policy_lost", lambda bench: setattr(bench, "dead", True), PERIOD_S),
    ("policy_lost", lambda bench: setattr(bench, "hung", True), 0.1 + CONTROL_DT + PERIOD_S),
    ("target_limit", lambda bench: bench.offset.set([0, 0.82, 0]), CONTROL_DT),
    ("input_lost", lambda bench: bench.offset.set([0, np.nan, 0]), CONTROL_DT),
    ("input_lost", lambda bench: setattr(bench.offset, "max_age_s", 0.01), CONTROL_DT),
    ("exception", lambda bench: bench.offset.set([0, 0]), CONTROL_DT),
]


@pytest.mark.parametrize(("fault", "inject", "within_s"), INJECTIONS)
def test_a_fault_damps_in_time_and_latches(fault, inject, within_s):
    bench = walking()
    assert bench.last.kp.tolist() == [10, 20, 30]
    inject(bench)
    bench.run(within_s)
    assert bench.faults == [fault] and is_damping(bench.last)

    count = len(bench.robot.sent)
    robot(quat=turned([1, 0, 0], 0), pos=np.zeros(3), vel=np.zeros(3))(bench)
    robot(silent=False, error=None, trouble={})(bench)
    bench.hung = bench.dead = False
    bench.pressed += [Signal.STAND, Signal.RUN, Signal.STOP]
    result = bench.loop.run()
    assert (result.fault, result.mode) == (fault, "damp")
    assert len(bench.robot.sent) > count + 150 and all(map(is_damping, bench.robot.sent[count:]))
    assert all(np.abs(command.target).max() <= 1 for command in bench.robot.sent)


def test_a_nan_from_the_policy_is_not_sent():
    bench = walking()
    bench.runner._loaded[0].target = lambda _: np.full(3, np.nan, np.float32)
    assert bench.run(CONTROL_DT).faults == ["not_finite"] and is_damping(bench.last)


def test_near_misses_trip_nothing_and_targets_pass_untouched():
    bench = walking()
    bench.offset.set([0.9, -1.2, 0.123])
    bench.robot.quat = turned([0, 1, 0], 0.99)
    bench.run(0.1).robot.quat = turned([0, 0, 1], 3.0)  # any yaw
    bench.run(0.1).robot.silent = True
    bench.run(0.09).robot.silent = False
    assert not bench.run(0.5).faults
    assert (
        bench.last.target.tolist() == (np.float32([0.1, 0.2, 0.3]) + np.float32([0.9, -1.2, 0.123])).tolist()
    )


def test_the_drivers_own_limits_count():
    bench = walking(robot=Mock(replace(WALKER, joint_limits={"c": (0.0, 0.5)})))
    bench.offset.set([0, 0, 0.3])
    assert bench.run(CONTROL_DT).faults == ["target_limit"]


def test_a_low_battery_stops_in_order_and_a_worse_fault_cuts_that_short():
    bench = walking()
    bench.robot.trouble = {Fault.LOW_BATTERY: "5%"}
    assert bench.loop.run().fault == "low_battery"
    assert bench.modes[-3:] == ["settle", "rest", "damp"]

    bench = walking()
    bench.robot.trouble = {Fault.LOW_BATTERY: "5%"}
    bench.until("settle").robot.quat = turned([1, 0, 0], 2)
    assert is_damping(bench.run(PERIOD_S).last)


def test_a_failed_write_is_followed_by_damping():
    bench = walking()
    write, bench.robot.write = bench.robot.write, lambda _: 1 / 0
    bench.run(PERIOD_S).robot.write = write
    assert bench.faults == ["exception"] and is_damping(bench.run(PERIOD_S).last)


def test_an_arm_holds_where_it_is_until_a_worse_fault():
    bench = Bench(Mock(ARM), toy_arm(), Script([[0.2] * 3])).until("run").run(0.1)
    bench.robot.pos = np.array([0.5, 0.4, 0.3])
    bench.pressed.append(Signal.EMERGENCY)
    bench.run(PERIOD_S).robot.pos = np.zeros(3)  # it sags, and the goal must not follow
    assert bench.run(0.1).last.target.tolist() == [0.5, 0.4, 0.3] and bench.last.torque_on
    bench.robot.trouble = {Fault.MOTOR_FAULT: "overload"}
    assert not bench.run(PERIOD_S).last.torque_on


@pytest.mark.parametrize(
    "broken", [{"quat": turned([1, 0, 0], 2)}, {"pos": np.full(3, np.nan)}, {"trouble": {"overheat": "hot"}}]
)
def test_a_robot_with_a_fault_is_refused_untouched(broken, tmp_path):
    mock = Mock()
    vars(mock).update(broken)
    with pytest.raises(UserError, match="not fit to start"):
        Bench(mock, log=tmp_path / "run.mcap")
    assert not mock.in_control and not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(20))
def test_no_order_of_signals_and_faults_leaves_damping_or_makes_a_target_jump(seed):
    random, bench = np.random.default_rng(seed), Bench(auto=False)
    for _ in range(12):
        bench.pressed.append(Signal(random.choice(list(Signal), p=[0.35, 0.35, 0.15, 0.05, 0.05, 0.05])))
        bench.robot.trouble = {Fault.LOW_BATTERY: ""} if random.random() < 0.05 else {}
        bench.run(random.uniform(0, 0.6))
    stiff = np.array([command.kp.any() for command in bench.robot.sent])
    assert np.abs(np.diff(stiff.astype(int), prepend=0)).sum() <= 2  # on once, and off once
    targets = np.array([command.target for command in bench.robot.sent])
    assert np.abs(np.diff(targets, axis=0)).max() <= WALKER.ramp_speed * PERIOD_S
