"""Nominal runs on a mock: matching, the sequence of modes, commands and inputs."""

from dataclasses import replace

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.formats.deploy_log import read_log
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.runtime.commands import Keyboard
from footwork.sim2real.runtime.driver import OperatorInput, Response, Signal, responses
from footwork.sim2real.runtime.inputs import LiveCommand, LiveInput, Script, Tick
from footwork.sim2real.runtime.policy_runner import Excitation
from footwork.workflows.deploying import Deployment
from tests.runtime.bench import ARM, CONTROL_DT, FOUND, PERIOD_S, START, WALKER, Bench, Mock, toy, toy_arm


def command_of(bench):
    return pytest.approx(bench.run(CONTROL_DT).last.target - START, abs=1e-6)


def test_each_step_waits_for_the_operator():
    bench = Bench(auto=False)
    bench.pressed.append(Signal.RUN)
    assert bench.run(3).modes == ["passive"] and not any(command.kp.any() for command in bench.robot.sent)
    bench.pressed += [Signal.STAND, Signal.RUN]
    assert bench.run(3).modes == ["passive", "ramp", "ready"] and bench.last.target.tolist() == list(START)
    bench.pressed.append(Signal.RUN)
    bench.run(1).pressed.append(Signal.STOP)
    result = bench.loop.run()
    assert bench.modes[3:] == ["run", "settle", "rest", "damp"] and result.fault is None
    assert bench.robot.pos == pytest.approx([-0.2, 0.2, 0.3], abs=0.005)
    assert np.diff([request.time_s for request in bench.requests[1:]]) == pytest.approx(CONTROL_DT)


def test_a_robot_that_cannot_rest_stands_until_it_is_held():
    biped = replace(WALKER, needs_support=True, rest_poses=(), allows_lockstep=False)
    bench = Bench(Mock(biped), commands=Script([[0.5, 0, 0]]), seconds=1).until("settle")
    bench.pressed.append(Signal.STOP)  # too soon to mean that somebody holds it
    assert bench.run(10).modes[-1] == "settle" and command_of(bench) == [0, 0, 0]
    bench.pressed.append(Signal.STOP)
    assert bench.run(PERIOD_S).modes[-1] == "damp"


def test_a_servo_gets_nothing_while_passive_then_its_own_position_and_is_put_back():
    bench = Bench(Mock(ARM), toy_arm(), Script([[0.2] * 3]), auto=False)
    assert not bench.run(1).robot.sent
    bench.robot.pos = np.array([-0.7, 0.1, 0.9])  # moved by hand meanwhile
    bench.pressed.append(Signal.STAND)
    bench.until("ready").pressed.append(Signal.RUN)
    assert bench.robot.sent[0].target.tolist() == [-0.7, 0.1, 0.9]
    bench.until("run").pressed.append(Signal.STOP)
    assert bench.loop.run().mode == "limp" and bench.robot.pos == pytest.approx([-0.7, 0.1, 0.9])


@pytest.mark.parametrize("signal", [Signal.STOP, Signal.EMERGENCY])
def test_a_servo_that_was_never_started_is_left_as_it_is(signal):
    bench = Bench(Mock(ARM), toy_arm(), auto=False)
    bench.pressed.append(signal)
    assert bench.loop.run().mode == "passive" and not bench.robot.sent


def test_a_dry_run_computes_and_sends_nothing(tmp_path):
    bench = Bench(commands=Script([[0.5, 0, 0]]), dry_run=True, seconds=1, log=tmp_path / "dry.mcap")
    log = read_log(bench.loop.run().log)
    assert not bench.robot.sent and not bench.robot.in_control and not len(log.sent["time_s"])
    assert log.ticks["joint_target"][0] == pytest.approx([0.6, 0.2, 0.3])
    assert bench.events[1].name.startswith("this is a dry run")


def test_shuffled_joints_get_the_same_commands_by_name():
    runs = []
    for names in (("a", "b", "c"), ("c", "a", "b")):
        mock = Mock(replace(WALKER, joint_names=names))
        mock.vel = np.array([FOUND[name] for name in names])
        Bench(mock, commands=Script([[0.1, 0.2, 0.4]]), seconds=0.2).loop.run()
        runs.append({name: [[x[i] for x in sent[:3]] for sent in mock.sent] for i, name in enumerate(names)})
    assert runs[0] == runs[1]
    assert pytest.approx([0.2 + 0.2 + 0.006, 20, 2]) in runs[1]["b"]


def test_the_log_replays_through_the_policy_file_to_the_same_targets(tmp_path):
    policy = PolicyFile(find_policy("go2-walk"))
    names = policy.info.joint_names[::-1]
    mock = Mock(replace(WALKER, robot="go2", variant=None, joint_names=names, rest_poses=()))
    mock.vel = np.linspace(-1, 1, 12)
    bench = Bench(mock, policy, Script([[0.5, 0.1, -0.3]]), seconds=0.5, log=tmp_path / "run.mcap")
    bench.until("run").run(0.1).runner.warm_up()  # which must leave no trace
    log = read_log(bench.loop.run().log)
    assert len(log.ticks["time_s"]) > 25 and log.states["joint_vel"][0, 0] == 1
    policy.reset()
    for time_s, command, target in zip(*(log.ticks[k] for k in ("time_s", "command", "joint_target"))):
        at = log.states["time_s"] == time_s
        readings = {name: values[at] for name, values in log.states.items()} | {"command": command[None]}
        assert policy(readings)[0].tolist() == target.tolist()
        if log.mode_at(time_s) == "run":
            assert log.sent["target"][log.sent["time_s"] == time_s][0].tolist() == target.tolist()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"robot": "go2"}, "is for the toy"),
        ({"variant": "long"}, "variant 'plain'"),
        ({"joint_names": ("a", "b")}, "drives 'c'"),
        ({"joint_names": ("a", "b", "c", "d")}, "has 'd'"),
        ({"imu_body": "torso"}, "needs an IMU on the root link"),
        ({"period_s": 0.1}, "steps every"),
        ({"joint_limits": {"b": (0.5, 1)}}, "starts b at"),
        ({"control_mode": "servo"}, "servos cannot damp"),
        (vars(ARM), "needs pd motors"),
        ({"responses": {}}, "no response"),
        ({"responses": responses(Response.STOP)}, "cannot end in an orderly stop"),
    ],
)
def test_a_mismatch_is_refused_before_the_driver_is_opened(changes, words):
    with pytest.raises(UserError, match=words):
        Deployment(toy(), Mock(replace(WALKER, **changes)))


def test_a_variant_that_is_learnt_on_connecting_is_refused_untouched():
    mock = Mock(replace(WALKER, variant=None))
    mock.open = lambda: setattr(mock, "description", replace(WALKER, variant="long"))
    with pytest.raises(UserError, match="variant"):
        Bench(mock)
    assert not mock.in_control


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"commands": Script([[0, 0]])}, "one for each of: vx"),
        ({"commands": Script([[0, 0, np.nan]])}, "finite"),
        ({"excite": 1}, "--excite"),
        ({"seconds": np.nan}, "--seconds"),
        ({"log": __file__}, "end in .mcap"),
        ({"lockstep": True}, "emulator only"),
        ({"patience_s": 5}, "emulator only"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(UserError, match=words):
        Deployment(toy(), Mock(replace(WALKER, allows_lockstep=False)), **options)


def test_velocities_are_clamped_and_fall_to_zero():
    source = LiveCommand()
    bench = Bench(commands=source).until("run")
    source.set([9, -9, 0.2])
    assert command_of(bench) == [0.6, -0.4, 0.2] == command_of(bench.run(0.4))
    assert command_of(bench.run(0.1)) == [0, 0, 0]
    source.set([0.3, np.nan, 0])
    assert command_of(bench) == [0, 0, 0] and not bench.faults


def test_sticks_span_the_trained_ranges_and_a_topic_is_taken_as_it_is():
    bench = Bench().until("run")
    bench.robot.next_orders = OperatorInput(command={"vx": 0.5, "vy": -0.5}, sticks=True)
    assert command_of(bench.run(CONTROL_DT)) == [0.3, -0.2, 0]
    bench.robot.next_orders = OperatorInput(command={"vx": 0.5})
    assert command_of(bench.run(CONTROL_DT)) == [0.5, 0, 0]
    assert command_of(bench.run(0.5)) == [0, 0, 0]


def test_the_policy_waits_for_a_goal_and_its_inputs_and_the_goal_holds():
    goal, cube = LiveCommand(), LiveInput("object_pos", max_age_s=np.inf)
    bench = Bench(Mock(ARM), toy_arm("object_pos"), goal, [cube]).run(2)
    goal.set([0.2, 0.0, 0.9])
    assert bench.run(2).modes[-1] == "ready"
    assert [e.name for e in bench.events if e.kind == "note"] == [
        "waiting for a command",
        "waiting for object_pos",
    ]
    cube.set(np.zeros(3))
    assert command_of(bench.run(2)) == [0.2, 0.1, 0.3]
    with pytest.raises(UserError, match="needs 'object_pos'"):
        Deployment(toy_arm("object_pos"), Mock(ARM))


def test_keys_drive_while_held_and_arrows_do_nothing():
    keys = Keyboard(toy().info)
    bench = Bench(commands=keys).until("run")
    assert not keys.type("\x1b[A\x1b[D\x1bOA") and command_of(bench) == [0, 0, 0]
    assert not keys.type("5W") and command_of(bench) == [0.3, 0, 0]
    assert not keys.type("e") and command_of(bench) == [0, 0, -0.2]
    assert command_of(bench.run(0.7)) == [0, 0, 0]
    assert keys.type("x ") == [Signal.STOP, Signal.EMERGENCY]

    keys = Keyboard(toy_arm().info)
    keys.type("ww" + "d" * 99)
    assert command_of(Bench(Mock(ARM), toy_arm(), keys).until("run").run(2)) == [0.208, 0.1, 0.2]


def test_the_excitation_is_gentle_in_its_band_and_inside_the_limits():
    excitation = Excitation(toy().info, 0.1, np.array([[-1, 1], [-1, 1], [-1, 0.01]]))
    wave = np.array([excitation.added_to(np.zeros(3), t) for t in np.arange(0, 20, CONTROL_DT)])
    assert not wave[0].any() and 0.05 < np.abs(wave).max() <= 0.1 and wave[:, 2].max() <= 0.01
    power, hz = np.abs(np.fft.rfft(wave[:, 0])) ** 2, np.fft.rfftfreq(len(wave), CONTROL_DT)
    assert power[(hz > 0.4) & (hz < 6.2)].sum() > 0.98 * power.sum()
    assert abs(np.corrcoef(wave.T)[0, 1]) < 0.3
    assert excitation.added_to(np.array([0, 0, 0.5]), 3)[2] == 0.5  # for the guard to find

    bench = Bench(excite=0.1).until("run").run(2)
    assert np.std([command.target for command in bench.robot.sent[-100:]], axis=0).min() > 0.01


@pytest.mark.parametrize("typed", ["\x1b ", "\x1b[ ", "\x1b\x1b[A "], ids=["escape", "cut", "two"])
def test_the_emergency_stop_counts_straight_after_an_escape(typed):
    """Over a slow connection, keys that were hit one after another arrive together."""
    keys = Keyboard(toy().info)
    assert keys.type(typed) == [Signal.EMERGENCY]
    assert not np.any(keys.read(Tick(0.0, "run", 0.0, {})))
