from dataclasses import replace

import numpy as np
import pytest

from footwork import UserError, robots
from footwork.formats.deploy_log import DeployLog, Event
from footwork.sim2real.identification.windows import Targets, cut
from tests.identification.logs import described

SENSORS = ["joint_pos"]


def clock_log(time_s, events=((0, "run"),), **states):
    """Each joint reads the time, and so does each target."""
    sent_s = np.arange(0, time_s[-1], 0.02)
    return DeployLog(
        info=described(robots.load("so101"), "so101-reach"),
        run={},
        states={"time_s": time_s, "joint_pos": time_s[:, None].copy()} | states,
        sent={"time_s": sent_s, "target": sent_s[:, None]}
        | dict.fromkeys(("kp", "kd"), np.ones((len(sent_s), 1))),
        ticks={},
        events=tuple(Event(at, "mode", name) for at, name in events),
        complete=True,
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_steps_target_is_the_mean_of_those_in_force(seed):
    random = np.random.default_rng(seed)
    sent_s, targets = np.sort(random.uniform(0, 1, 30)), random.normal(size=(30, 2))
    edges_s = np.linspace(sent_s[0], 1.1, 21)
    fine_s = np.linspace(edges_s[:-1], edges_s[1:], 4000, axis=1)
    expected = targets[(fine_s[..., None] >= sent_s).sum(-1) - 1].mean(1)
    assert Targets(sent_s, targets).between(edges_s) == pytest.approx(expected, abs=5e-3)


def test_windows_avoid_gaps_broken_readings_and_other_modes():
    time_s = np.arange(0, 20, 0.002)
    log = clock_log(time_s[(time_s < 8) | (time_s > 8.5)], [(0, "ramp"), (3, "run"), (15, "damp")])
    log.states["joint_pos"][(log.states["time_s"] > 10) & (log.states["time_s"] < 11)] = np.nan
    windows = cut(log, "log", SENSORS, 0.2, 1000)
    assert len(windows) > 40
    assert windows.readings["joint_pos"][..., 0] == pytest.approx(windows.time_s, abs=1e-5)
    for start_s, end_s in ((0, 3), (8, 8.5), (10, 11), (15, 20)):
        assert not ((windows.time_s > start_s + 1e-6) & (windows.time_s < end_s)).any()
    assert (windows.time_s[1:, 0] >= windows.time_s[:-1, -1]).all()


def test_only_steps_with_a_state_are_compared():
    windows = cut(clock_log(np.arange(0, 10, 0.02)), "log", SENSORS, 0.2, 20)
    assert (windows.seen == (np.arange(101) % 10 == 0)).all()


@pytest.mark.parametrize("own_clock", ["sound", "wraps", "stands still"])
def test_the_robots_clock_takes_out_jitter_if_it_is_sound(own_clock):
    true_s = np.arange(0, 10, 0.004)
    arrived_s = true_s + np.random.default_rng(0).uniform(0, 0.003, len(true_s)) * (own_clock == "sound")
    own_s = {"sound": true_s + 500, "wraps": true_s % 3, "stands still": 0 * true_s}[own_clock]
    log = clock_log(arrived_s, robot_time_s=own_s, joint_pos=true_s[:, None])
    windows = cut(log, "log", SENSORS, 0.2, 20)
    assert windows.readings["joint_pos"][..., 0] == pytest.approx(windows.time_s, abs=1e-5)


def test_logs_with_nothing_to_replay_are_refused():
    log = clock_log(np.arange(0, 10, 0.002))
    for changes, words in (
        ({"run": {"dry_run": True}}, "sent no targets"),
        ({"events": ()}, "0.0 s of unbroken readings"),
        ({"states": {name: x[:0] for name, x in log.states.items()}}, "0.0 s of unbroken readings"),
        ({"states": {name: x[:500] for name, x in log.states.items()}}, "2.4 s are the least"),
    ):
        with pytest.raises(UserError, match=words):
            cut(replace(log, **changes), "log", SENSORS, 0.2, 20)


def test_each_window_has_the_gains_of_its_time_and_none_spans_a_blend_or_leads_into_a_fall():
    log = clock_log(
        np.arange(0, 20, 0.002), events=((0, "run"), (12, "fallen"), (13, "recover"), (15, "run"))
    )
    kp = np.interp(log.sent["time_s"], [6, 6.5], [10, 30])[:, None]
    events = (log.events[0], Event(12, "fault", "tilt"), *log.events[1:])
    windows = cut(replace(log, sent=log.sent | {"kp": kp}, events=events), "log", SENSORS, 0.2, 1000)
    time_s = windows.time_s
    assert not ((time_s > 6.02) & (time_s < 6.58) | (time_s > 10) & (time_s < 15)).any() and time_s.max() > 19
    assert np.array_equal(windows.gains[:, 0, 0], np.where(time_s[:, 0] < 6, 10, 30))
