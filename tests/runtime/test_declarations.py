"""The runtime acts on what a policy file declares, whatever its commands are called."""

from dataclasses import replace

import numpy as np
import pytest

from footwork.sim2real.runtime.commands import Keyboard
from footwork.sim2real.runtime.driver import OperatorInput, Signal, steering
from footwork.sim2real.runtime.inputs import LiveCommand, Script, Tick
from tests.runtime.bench import ARM, CONTROL_DT, FOUND, GOALS, PERIOD_S, START, WALKER, Bench, Mock, toy

OWN = [
    {"name": "spin", "range": [-0.5, 0.5], "on_timeout": 0.0, "axis": "turn"},
    {"name": "lift", "range": [0.1, 0.4], "on_timeout": 0.2},
    {"name": "pace", "range": [-0.2, 0.6], "on_timeout": 0.1, "axis": "forward"},
]
HELD = Script([[0.3] * 3])
ON_ITS_BACK = np.array([0.0, 1.0, 0.0, 0.0])


def command_of(bench):
    return pytest.approx(bench.run(2 * CONTROL_DT).last.target - START, abs=1e-6)


@pytest.mark.parametrize("balances", [True, False])
def test_a_robot_that_needs_support_stands_until_the_second_stop(balances):
    biped = replace(WALKER, needs_support=True, rest_poses=(), allows_lockstep=False)
    bench = Bench(Mock(biped), toy(commands=GOALS, balances=balances), HELD, seconds=1)
    assert bench.run(10).modes[-1] == "settle" and bench.last.kp.all()
    bench.pressed.append(Signal.STOP)
    assert bench.run(PERIOD_S).modes[-1] == "damp"


def test_each_command_falls_to_its_own_time_out_value_or_is_held():
    commands, live = [*OWN[:2], {"name": "vx", "range": [-0.2, 0.6]}], LiveCommand()
    live.set([0.4, 0.3, 0.5])
    bench = Bench(policy=toy(commands=commands, balances=True), commands=live).until("run")
    assert command_of(bench) == [0, 0.2, 0.5]
    live.set([-0.3, 0.4, 0.1])
    assert command_of(bench) == [-0.3, 0.4, 0.1]
    bench.pressed.append(Signal.STOP)
    assert command_of(bench.until("settle")) == [0, 0.2, 0.1]


def test_sticks_and_twists_steer_by_axis():
    bench = Bench(policy=toy(commands=OWN, balances=True)).until("run")
    for given, sticks, expected in (
        (steering(0.5, 1, -1), True, [-0.5, 0.2, 0.35]),
        (steering(0, 0, 0), True, [0, 0.2, 0.1]),
        (steering(0.5, 1, -0.25), False, [-0.25, 0.2, 0.5]),
        ({"lift": 0.3, "spin": 0.1}, False, [0.1, 0.3, 0.1]),
    ):
        bench.robot.next_orders = OperatorInput(command=given, sticks=sticks)
        assert command_of(bench) == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [("", [0, 0.2, 0.1]), ("5w", [0, 0.2, 0.35]), ("5e", [-0.25, 0.2, 0.1]), ("5a", [0, 0.3, 0.1])],
)
def test_keys_steer_by_axis_and_the_rest_in_order(keys, expected):
    keyboard = Keyboard(toy(commands=OWN, balances=True).info)
    keyboard.type(keys)
    assert keyboard.read(Tick(0.0, "run", 0.0, {})) == pytest.approx(expected)


@pytest.mark.parametrize(("commands", "by_start_pose"), [(GOALS, True), (OWN, False)])
def test_a_policy_that_cannot_be_told_to_stand_rests_by_way_of_its_start_pose(commands, by_start_pose):
    bench = Bench(policy=toy(commands=commands, balances=True), commands=HELD, seconds=1).until("rest")
    bench.robot.sent.clear()
    assert bench.loop.run().fault is None and bench.modes[-3:] == ["settle", "rest", "damp"]
    assert any(np.allclose(sent.target, START, atol=0.01) for sent in bench.robot.sent) == by_start_pose


def test_a_policy_that_starts_from_anywhere_gets_no_ramp_and_no_tilt_fault():
    mock = Mock()
    mock.quat = ON_ITS_BACK
    bench = Bench(mock, toy(starts_from="anywhere"), auto=False)
    bench.pressed.append(Signal.STAND)
    assert bench.run(2).modes == ["passive", "ready"] and not any(sent.kp.any() for sent in mock.sent)
    bench.pressed.append(Signal.RUN)
    bench.run(1).pressed.append(Signal.STOP)
    assert bench.loop.run().fault is None and bench.modes[2:] == ["run", "settle", "rest", "damp"]


def test_a_servo_that_starts_from_anywhere_first_holds_where_it_is():
    policy = toy(control_mode="servo", commands=GOALS, starts_from="anywhere")
    bench = Bench(Mock(ARM), policy, HELD).until("run")
    assert "ramp" not in bench.modes and bench.robot.sent[0].target.tolist() == list(FOUND.values())
