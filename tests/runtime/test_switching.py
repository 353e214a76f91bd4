"""Several policies in one run, and getting up after a fall, on the mock robot."""

import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import pytest

from footwork.errors import UserError
from footwork.formats.deploy_log import read_log
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.runtime.commands import Keyboard
from footwork.sim2real.runtime.driver import (
    Fault,
    OperatorInput,
    Response,
    Signal,
    Switch,
    responses,
    steering,
)
from footwork.sim2real.runtime.inputs import LiveCommand, LiveInput, Script
from footwork.workflows.deploying import Deployment
from footwork.workflows.log_playback import POLICY_SERIES, recording_of
from tests.runtime.bench import ARM, BIPED, GOALS, LEVEL, PERIOD_S, START, WALKER, Bench, Mock, toy, toy_bytes

ON_ITS_SIDE = np.array([0.5**0.5, 0.5**0.5, 0, 0])
STIFF = {"kp": [50, 60, 70], "kd": [4, 5, 6]}


def counter(task, pose=START, step=0.0, **changes):
    """It has no commands, and its targets are `pose` + `step` times the steps since it was reset."""
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        count (float[B, 4] imu_quat, float[B, 1] state) => (float[B, 3] joint_target, float[B, 1] next_state)
        <float step = {{{step}}}, float[3] pose = {{{", ".join(map(str, pose))}}}>
        {{ next_state = Add(state, step)  joint_target = Add(pose, state) }}""")
    info = toy().info.model_dump(mode="json") | {"task": task, "commands": [], "balances": True} | changes
    onnx.helper.set_model_props(model, {"footwork": json.dumps(info)})
    return PolicyFile(model.SerializeToString())


def getup(pose=START):
    return counter("getup", pose, starts_from="anywhere", tilt_limit=None, **STIFF)


def velocities(most):
    return [{"name": name, "range": [-most, most]} for name in ("vx", "vy", "yaw_rate")]


def started(bench):
    return [event.name for event in bench.events if event.kind == "policy"]


def notes(bench):
    return " ".join(event.name for event in bench.events if event.kind == "note")


def press(bench, *signals, then_s=0.05):
    bench.pressed += signals
    return bench.run(then_s)


def fallen(robot=None, policy=None, others=(), recovery=None, **options):
    others = [*others, recovery or getup()]
    bench = Bench(robot, policy, Script([[0.3, 0, 0]]), others=others, recovers=True, **options)
    bench.until("run").run(0.1).robot.quat = ON_ITS_SIDE
    return bench.run(PERIOD_S)


def test_gains_and_targets_go_over_smoothly_and_end_as_the_incoming_policys():
    pose = np.add(START, 0.3)
    bench = Bench(others=[counter("b", pose, **STIFF)], blend_s=0.4).until("run").run(0.1)
    bench.robot.sent.clear()
    target, kp, kd = (np.array(x) for x in list(zip(*press(bench, Signal.NEXT, then_s=0.6).robot.sent))[:3])
    assert started(bench) == ["toy-walk", "b"] and bench.modes[-1] == "run"
    for values, before, after in (
        (target, START, pose),
        (kp, [10, 20, 30], STIFF["kp"]),
        (kd, [1, 2, 3], STIFF["kd"]),
    ):
        share = (values - before) / np.subtract(after, before)
        assert share[0] == pytest.approx(0, abs=1e-6) and share[-1] == pytest.approx(1)
        # A smoothstep over 40 cycles is at its steepest 1.5 / 40.
        assert np.diff(share, axis=0).min() > -1e-6 and np.diff(share, axis=0).max() == pytest.approx(
            0.0375, abs=1e-3
        )


def test_with_no_blend_the_switch_is_a_step_and_an_emergency_stop_is_never_blended():
    bench = Bench(others=[counter("b", **STIFF)], blend_s=0).until("run")
    assert press(bench, Signal.NEXT).last.kp.tolist() == STIFF["kp"]
    bench = press(Bench(others=[counter("b", **STIFF)], blend_s=1).until("run"), Signal.NEXT, then_s=0.3)
    assert not press(bench, Signal.EMERGENCY, then_s=PERIOD_S).last.kp.any()


def test_start_poses_that_lie_far_apart_are_crossed_no_faster_than_on_a_ramp():
    far = (0.1, 0.2, -0.9)
    robot = Mock(replace(WALKER, ramp_speed=1.5))
    bench = Bench(robot, others=[counter("b", far, default_joint_pos=far)]).until("run")
    robot.sent.clear()
    speeds = np.diff([x.target[2] for x in press(bench, Signal.NEXT, then_s=1.5).robot.sent]) / PERIOD_S
    assert speeds.min() == pytest.approx(-1.5, abs=0.02) and bench.last.target == pytest.approx(far)


def test_the_incoming_policy_starts_afresh_at_its_own_rate_and_in_its_own_joint_order():
    other = counter("b", (0.3, 0.1, 0.2), 0.001, joint_names=["c", "a", "b"], kp=[3, 1, 2], control_dt=0.04)
    bench = Bench(others=[other], blend_s=0).until("run")
    for _ in range(2):
        assert press(bench, Switch("B"), then_s=2).last.target == pytest.approx(
            np.add(START, 0.049), abs=0.0011
        )
        assert bench.last.kp.tolist() == [1, 2, 3]
        assert press(bench, Switch(1), then_s=2).last.kp.tolist() == [10, 20, 30]


def test_a_command_that_both_take_goes_on_and_one_that_is_too_fast_is_stopped_first():
    slow = toy(task="slow", commands=velocities(0.2))
    bench = Bench(others=[slow], commands=Script([[0.1, 0, 0]])).until("run").run(0.1)
    assert started(press(bench, Signal.NEXT)) == ["toy-walk", "slow"] and bench.runner.command == [0.1, 0, 0]

    bench = Bench(others=[slow], commands=Script([[0.5, 0, 0]])).until("run").run(0.1)
    assert started(press(bench, Signal.NEXT, then_s=1.4)) == ["toy-walk"] and bench.runner.command == [
        0,
        0,
        0,
    ]
    assert started(bench.run(0.2)) == ["toy-walk", "slow"] and bench.runner.command == [0.2, 0, 0]


def test_a_robot_walks_stands_performs_to_the_end_and_walks_on(tmp_path):
    shows = [counter(name, duration=1.0) for name in ("bow", "wave")]
    bench = Bench(Mock(BIPED), None, Script([[0.3, 0, 0]]), others=shows, log=tmp_path / "a.mcap")
    press(bench.until("run").run(0.2), Switch(3), then_s=1.7)
    press(bench, Switch(2), then_s=2.5)
    assert started(bench) == ["toy-walk", "wave", "bow", "toy-walk"] and bench.runner.command == [0.3, 0, 0]
    times_s = [event.time_s for event in bench.events if event.kind == "policy"]
    assert np.diff(times_s) == pytest.approx([1.7, 1.0, 1.0], abs=0.045)

    press(bench, Signal.EMERGENCY).loop.run()
    log = read_log(tmp_path / "a.mcap")
    assert [x.name for x in log.policies] == ["toy-walk", "bow", "wave"] and log.policies[2].info == shows[
        1
    ].info
    assert log.policy_at(np.add(times_s, 0.5)).tolist() == [0, 2, 1, 0]
    assert np.array_equal(log.policy_at(log.ticks["time_s"]), log.ticks["policy"])
    assert np.array_equal(np.isnan(log.ticks["command"]).all(1), log.ticks["policy"] > 0)
    shown = recording_of(tmp_path / "a.mcap").commands[POLICY_SERIES]
    assert shown[np.r_[True, np.diff(shown) != 0]].tolist() == [0, 1, 3, 2, 1, 0]


def test_each_policy_gets_its_own_commands_from_keys_sticks_and_a_script():
    own = [{"name": name, "range": [-0.2, 0.2], "on_timeout": 0} for name in ("height", "speed", "lean")]
    own[1]["axis"] = "forward"
    other = toy(task="b", commands=own, balances=True)
    bench = Bench(others=[other], commands=Script([[0.1, 0, 0, -0.15, 0.05]])).until("run")
    assert press(bench, Signal.NEXT).runner.command == [-0.15, 0.1, 0.05]

    keys = Keyboard(toy().info)
    bench = Bench(others=[other], commands=keys).until("run")
    assert keys.type("g2") == [Switch(2)] and keys.type("nugw5") == [Signal.NEXT, Signal.RECOVER]
    press(bench.run(2.5), Switch(2))
    keys.type("w")
    assert bench.run(0.05).runner.command == pytest.approx([0, 0.1, 0])

    bench = Bench(others=[other]).until("run")
    bench.robot.next_orders = OperatorInput((Signal.NEXT,), steering(0.25, 0, 0), sticks=True)
    assert bench.run(0.1).runner.command == pytest.approx([0, 0.05, 0])


def test_a_held_key_switches_once_and_a_request_that_cannot_be_met_changes_nothing():
    bench = Bench(others=[counter("b"), toy("extra", task="c")], sources=[LiveInput("extra")])
    press(bench.until("ramp"), Switch(2)).until("run")
    for _ in range(20):
        press(bench, Signal.NEXT, then_s=0.1)
    press(press(bench, Switch(7)), Switch(3), then_s=0.2)
    assert started(bench) == ["toy-walk", "b"] and bench.modes[-1] == "run" and not bench.faults
    for words in ("only while one runs", "1 toy-walk, 2 b, 3 c", "c cannot start without extra"):
        assert words in notes(bench)


def test_a_stop_calls_off_a_switch_and_each_policy_has_its_own_guards():
    bench = Bench(others=[counter("b")], commands=Script([[0.3, 0, 0]])).until("run").run(0.1)
    assert started(press(bench, Signal.NEXT, Signal.STOP).until("damp")) == ["toy-walk"]
    bench = Bench(others=[counter("b", tilt_limit=0.3)]).until("run")
    bench.robot.quat = np.array([np.cos(0.25), np.sin(0.25), 0, 0])
    assert not bench.run(0.1).faults and press(bench, Signal.NEXT).faults == ["tilt"]
    bench = Bench(others=[counter("b", (0.1, 0.2, 0.8), joint_limits=[[-0.5, 0.5]] * 3)]).until("run")
    assert press(bench, Signal.NEXT).faults == ["target_limit"]


def test_an_arm_ramps_to_the_incoming_policys_start_pose():
    pose, goal = [-0.4, 0.0, 0.5], LiveCommand(100)
    goal.set([0.2] * 3)
    arms = [
        toy(task=x, control_mode="servo", commands=GOALS, default_joint_pos=p)
        for x, p in (("a", START), ("b", pose))
    ]
    bench = press(Bench(Mock(ARM), arms[0], goal, others=arms[1:]).until("run"), Signal.NEXT)
    assert bench.modes[-1] == "ramp" and bench.until("ready").run(0.3).robot.pos == pytest.approx(pose)
    assert started(bench.until("run")) == ["a", "b"]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (toy(task="b", robot="other"), {}, "b: the policy is for the other"),
        (toy(task="b", joint_names=["a", "b", "d"]), {}, "b: the policy drives 'd'"),
        (toy(task="b", control_dt=0.005), {}, "b: the policy steps every 0.005 s"),
        (toy(task="b", kp=[9000] * 3), {}, "b: the policy file's kp"),
        (toy(task="b", **STIFF), {"robot": replace(WALKER, takes_gains=False)}, "b: its gains are not"),
        (toy("extra", task="b"), {}, "b needs 'extra'"),
        (getup(), {}, "give it as --recover"),
        (toy(), {"recover": counter("b")}, "b was not trained to start from a fall"),
        (toy(), {"recover": getup(), "robot": replace(WALKER, responses=responses(Response.HOLD))}, "slack"),
        (toy(), {"recover": getup(), "recover_s": np.inf}, "--recover-seconds must be"),
        (toy(), {"blend_s": np.nan}, "--blend must be"),
        (toy(), {"commands": Script([[0.1] * 2])}, "vx, vy, yaw_rate"),
    ],
)
def test_policies_that_cannot_share_a_run_are_refused_before_the_robot_is_touched(other, options, message):
    with pytest.raises(UserError, match=message):
        Deployment([toy(), other], Mock(options.pop("robot", WALKER)), **options)


def test_one_file_given_twice_is_two_policies():
    run = Deployment([file := PolicyFile(toy_bytes()), file], Mock())
    run.switch("toy-walk-2")
    with pytest.raises(UserError, match="toy-walk-1"):
        run.switch(3)


def test_a_fall_damps_and_only_the_operator_starts_the_recovery():
    bench = Bench(others=[getup()], recovers=True).until("run")
    press(bench, Signal.RECOVER).robot.quat = ON_ITS_SIDE
    bench.run(PERIOD_S).robot.sent.clear()
    press(bench, Signal.STAND, Signal.RUN, Signal.NEXT, Switch("getup"), Switch(2), then_s=10)
    assert bench.modes[-1] == "fallen" and bench.faults == ["tilt"] and "only after a fall" in notes(bench)
    assert all(not x.kp.any() and x.kd.all() for x in bench.robot.sent)
    assert press(bench, Signal.RECOVER).modes[-1] == "recover" and 0 < bench.last.kp[0] < 10


def test_a_request_that_is_repeated_from_before_the_fall_does_not_count():
    bench = Bench(others=[getup()], recovers=True).until("run")
    for second in range(5):
        press(bench, Signal.RECOVER, Signal.NEXT, then_s=1.0).robot.quat = ON_ITS_SIDE if second else LEVEL
    assert bench.modes[-1] == "fallen"


def test_it_gets_up_stands_walks_on_and_is_guarded_again():
    bench = press(fallen(), Signal.RECOVER, then_s=0.9)
    assert bench.modes[-1] == "fallen"  # it is left to come to rest
    assert bench.run(2).modes[-1] == "recover" and bench.last.kp.tolist() == STIFF["kp"]
    bench.robot.quat = LEVEL
    assert bench.run(0.45).modes[-1] == "recover"
    assert started(bench.run(1.4)) == ["toy-walk", "getup", "toy-walk"] and bench.runner.command == [0, 0, 0]
    assert bench.run(0.3).runner.command == [0.3, 0, 0] and bench.last.kp.tolist() == [10, 20, 30]
    bench.robot.quat = ON_ITS_SIDE
    assert bench.run(PERIOD_S).modes[-1] == "fallen" and bench.faults == ["tilt"] * 2
    bench.robot.quat = LEVEL
    result = press(press(bench, Signal.RECOVER).until("run"), Signal.STOP).loop.run()
    assert (result.fault, result.recoveries) == (None, 2)


def test_a_recovery_that_leaves_it_lying_ends_at_the_time_limit_and_is_not_tried_again():
    bench = fallen(recovery=getup((0.1, 0.2, -0.9)), recover_s=2.0)
    bench.robot.quat = LEVEL  # on its belly
    assert press(bench, Signal.RECOVER).until("recover").run(1.95).modes[-1] == "recover"
    assert bench.run(0.1).modes[-1] == "fallen" and not bench.last.kp.any() and "within 2 s" in notes(bench)
    assert bench.run(5).modes.count("recover") == 1
    assert press(bench, Signal.STOP).loop.run().fault is Fault.TILT


def test_with_no_policy_that_walks_the_recovery_policy_holds_under_the_tilt_guard():
    bench = Bench(policy=counter("handstand"), others=[getup()], recovers=True).until("run")
    bench.robot.quat = ON_ITS_SIDE
    press(bench.run(0.1), Signal.RECOVER).robot.quat = LEVEL
    assert started(bench.run(4)) == ["handstand", "getup"] and bench.modes[-1] == "run"
    bench.robot.quat = ON_ITS_SIDE
    assert bench.run(PERIOD_S).modes[-1] == "fallen"


def test_a_robot_that_is_found_fallen_is_never_ramped():
    robot = Mock()
    robot.quat = ON_ITS_SIDE
    with pytest.raises(UserError, match="not fit to start"):
        Bench(robot)
    bench = Bench(robot, others=[getup()], recovers=True).run(3)
    assert bench.modes == ["passive", "fallen"] and not any(x.kp.any() for x in robot.sent)
    press(bench, Signal.RECOVER).robot.quat = LEVEL
    assert started(bench.run(1)) == ["getup", "toy-walk"]


@pytest.mark.parametrize("mode", ["fallen", "recover"])
@pytest.mark.parametrize("description", [WALKER, BIPED])
@pytest.mark.parametrize("cause", [Signal.STOP, Signal.EMERGENCY, Fault.LOW_BATTERY, Fault.OVERHEAT])
def test_any_stop_of_a_robot_that_is_down_damps_it_for_good(mode, description, cause):
    bench = press(fallen(Mock(description)), Signal.RECOVER).until(mode).run(0.1)
    bench.robot.trouble = {cause: "injected"} if isinstance(cause, Fault) else {}
    press(bench, *[cause] * isinstance(cause, Signal), then_s=PERIOD_S).robot.sent.clear()
    assert press(bench.run(1.3), Signal.RECOVER, then_s=0.5).modes[-2:] == [mode, "damp"]
    assert not any(x.kp.any() for x in bench.robot.sent)


@pytest.mark.slow
def test_no_sequence_of_orders_and_falls_stiffens_a_fallen_robot_unasked():
    files, seen = [counter("bow", duration=0.5), toy(task="b", **STIFF), getup()], Counter()
    for seed in range(40):
        rng, asked, stiff = random.Random(seed), False, False
        bench = Bench(Mock(replace(WALKER, period_s=0.02)), others=files, recovers=True, recover_s=1.5)
        for _ in range(700):
            if rng.random() < 0.02:
                bench.robot.quat = rng.choice([LEVEL, LEVEL, ON_ITS_SIDE])
            if rng.random() < 0.05:
                orders = [Signal.RECOVER, Signal.NEXT, Signal.STAND, Signal.RUN, *map(Switch, range(1, 5))]
                bench.pressed.append(order := rng.choice([Signal.RECOVER, *orders]))
                asked |= order is Signal.RECOVER
            was_stiff, stiff = stiff, bench.run(0.02).last.kp.any()
            asked &= not (was_stiff and not stiff)  # what was asked before it went slack is spent
            assert asked or not (stiff and bench.robot.quat is ON_ITS_SIDE), f"seed {seed}: {bench.events}"
        seen.update([*started(bench), *bench.faults])
    assert set(seen) == {"toy-walk", "bow", "b", "getup", "tilt"}
