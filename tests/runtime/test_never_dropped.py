"""Nothing but an emergency stop, a fault whose table says so, or a second stop lets a balancing robot go."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from footwork.sim2real.runtime import modes
from footwork.sim2real.runtime.commands import Keyboard
from footwork.sim2real.runtime.driver import Fault, OperatorInput, Response, Signal, responses
from footwork.sim2real.runtime.inputs import Script
from footwork.sim2real.runtime.link import UNATTENDED_STOP
from tests.runtime.bench import BIPED, GOALS, PERIOD_S, WALKER, Bench, Mock, toy

POLICIES = toy(), toy(commands=GOALS, balances=True), toy(commands=GOALS), toy(starts_from="anywhere")
STEP_S = 0.02
KEYS = {"\n": None, "x": Signal.STOP, "X": Signal.STOP, " ": Signal.EMERGENCY, "w": None, "\x1b[A": None}


def play(seed):
    """One random run, judged from what was done and what the motors were sent. Gives why they went slack."""
    rng = random.Random(seed)
    orderly = [fault for fault in Fault if fault is not Fault.EMERGENCY_STOP and rng.random() < 0.7]
    table = responses(Response.DAMP, **dict.fromkeys(orderly, Response.STOP))
    robot = replace(rng.choice([BIPED, BIPED, WALKER]), responses=table, period_s=STEP_S, ramp_s=1.0)
    policy = rng.choice(POLICIES)
    options = {"auto": rng.random() < 0.5, "seconds": rng.choice([None, 0.5]), "patience_s": 0}
    bench, keyboard = Bench(Mock(robot), policy, Script([[0.2] * 3]), **options), Keyboard(policy.info)
    stiff, emergency, stops_s, stopping_s = False, False, [-np.inf], None

    def act(now_s):
        nonlocal emergency
        kind = rng.choices(["key", "remote", "signal", "fault", "break"], [8, 6, 1, 1, 0.3])[0]
        signal = None
        if kind == "key":
            key = rng.choices(list(KEYS), [8, 3, 1, 0.2, 1, 1])[0]
            signal = KEYS[key]
            bench.pressed += keyboard.type(key)
        elif kind == "remote":
            signal = rng.choices(list(Signal), [4, 4, 3, 0.2, 0.5, 0.5])[0]
            bench.robot.next_orders = OperatorInput((signal,))
        elif kind == "signal":  # a hang-up, Ctrl-Z or SIGTERM
            bench.pressed.append(UNATTENDED_STOP)
        elif kind == "fault":
            bench.robot.trouble = {rng.choice(list(Fault)[1:]): "injected"}
        else:
            target, name = rng.choice([(bench, "hung"), (bench.robot, "silent")])
            setattr(target, name, True)
        emergency |= signal is Signal.EMERGENCY
        stops_s.extend([now_s] * (signal is Signal.STOP))

    rate = rng.choice([0.02, 0.05, 0.2])
    for step in range(600):
        if rng.random() < rate:
            act(step * STEP_S)
        if not bench.run(STEP_S).last.kp.any() and stiff:
            break
        stiff = bench.last.kp.any()
        if stopping_s is None and bench.modes[-1] == "settle":
            stopping_s = step * STEP_S
    else:
        return "held"
    if emergency:
        return "emergency"
    if any(table[Fault(name)] is Response.DAMP for name in bench.faults):
        return "fault"
    story = f"seed {seed} dropped it: {bench.events}"
    if not robot.needs_support:
        assert bench.robot.pos[0] == pytest.approx(-0.2, abs=0.005), story
        return "lay down"
    assert stopping_s is not None and stops_s[-1] == step * STEP_S, story
    assert stops_s[-1] - stopping_s > 1.4 and stops_s[-1] - stops_s[-2] > 1.1, story
    return "second stop"


def test_no_sequence_of_keys_buttons_faults_and_signals_drops_a_robot():
    endings = Counter(map(play, range(150)))
    assert min(endings[x] for x in ("held", "emergency", "fault", "lay down", "second stop")) >= 3, endings


def _lets_go_unless_running(self, fault, stop=modes.Modes._stop):
    self._rest() if self.mode == "ready" else stop(self, fault)


def _takes_a_hang_up_for_the_operator(self, signal, act=modes.Modes.signal):
    act(self, Signal.STOP if signal == UNATTENDED_STOP else signal)


@pytest.mark.parametrize(
    ("name", "broken"),
    [
        ("Modes._stop", _lets_go_unless_running),
        ("Modes.signal", _takes_a_hang_up_for_the_operator),
        ("Modes._rest", lambda self: self._latch(Response.DAMP)),
        ("REPEAT_S", 0.0),
    ],
)
def test_that_search_finds_a_broken_machine(name, broken, monkeypatch):
    monkeypatch.setattr(f"{modes.__name__}.{name}", broken)
    with pytest.raises(AssertionError, match="dropped it"):
        for seed in range(150):
            play(seed)


@pytest.mark.parametrize("mode", ["ramp", "ready"])
def test_a_robot_that_needs_support_holds_its_pose_and_asks_twice(mode):
    bench = Bench(Mock(BIPED), auto=False)
    bench.pressed.append(Signal.STAND)
    pose = bench.until(mode).run(0.1).last.target
    bench.pressed += [Signal.STOP, Signal.RUN]
    bench.robot.sent.clear()
    assert bench.run(10).modes[-2:] == [mode, "settle"]
    assert all(x.kp.all() and np.array_equal(x.target, pose) for x in bench.robot.sent)
    bench.pressed.append(Signal.STOP)
    assert bench.run(PERIOD_S).modes[-1] == "damp"


def test_a_stop_key_that_is_held_down_is_no_second_stop():
    bench = Bench(Mock(BIPED)).until("run")
    for gap_s in (0.6, *[0.03] * 200, *[1.0] * 4):
        bench.pressed.append(Signal.STOP)
        assert bench.run(gap_s).modes[-1] == "settle"
    assert any("too soon" in event.name for event in bench.events)
    bench.run(1).pressed.append(Signal.STOP)
    assert bench.run(PERIOD_S).modes[-1] == "damp"
