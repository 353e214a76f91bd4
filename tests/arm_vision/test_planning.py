"""A base beside the loop, on a clock that the test turns."""

import threading

import numpy as np
import pytest

from footwork.formats.vla.base import BaseFailure, Plan
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.vision.planning import BasePolicySource
from tests.feetech.arms import toy

DT = 0.1
BASE = {"name": "clock", "follow_steps": 4, "bound": [0.1] * 6}


class Clock:
    """Each row of its plan is the time that it is meant for, which it reads from the first joint."""

    name = "clock"

    def __init__(self, rows=8, step_s=DT):
        self.cameras, self.step_s, self.rows = {}, step_s, rows
        self.asked, self.gate, self.spoil = [], threading.Semaphore(1), lambda plan: plan

    def __call__(self, view):
        assert self.gate.acquire(timeout=120)
        self.asked.append(round(float(view.joint_pos[0, 0]), 3))
        times = view.joint_pos[0, 0] + self.step_s * np.arange(self.rows)
        return self.spoil(Plan(np.tile(times[None, :, None], 6), view.joint_pos[:, :2]))


class Loop:
    """The base answers `latency` ticks after it is asked, and until then it really is blocked."""

    def __init__(self, base, latency=1, features=False):
        self.base, self.latency = base, latency
        self.planner = BasePolicySource(base, dict, "go", toy(base=BASE).info, features)
        self.planner.open()
        self.ticks, self.began = 100, None

    @property
    def episode_s(self):
        return 0.0 if self.began is None else DT * (self.ticks - self.began)

    def step(self, mode=None):
        self.ticks += 1
        work = self.planner._work
        if work.busy and self.ticks >= round(work.asked_s / DT) + self.latency:
            self.base.gate.release()
            work.finish(120)
        episode_s = None if mode else self.episode_s
        tick = Tick(DT * self.ticks, mode or "run", episode_s, {"joint_pos": np.full(6, self.episode_s)})
        inputs = self.planner.read(tick)
        if inputs and not mode and self.began is None:
            self.began = self.ticks
        return inputs

    def start(self):
        return next(inputs for _ in range(30) if (inputs := self.step()))


@pytest.mark.parametrize(("latency", "rows", "step_s"), [(1, 8, DT), (1, 4, DT), (4, 8, DT), (3, 25, 1 / 30)])
def test_each_tick_gets_the_row_for_its_own_time_however_slow_the_base(latency, rows, step_s):
    loop = Loop(Clock(rows, step_s), latency)
    np.testing.assert_allclose(loop.start()["base_action"], 0)
    for _ in range(30):
        action = loop.step()["base_action"]
        np.testing.assert_allclose(action, loop.episode_s, atol=1e-5)


def test_chunks_are_followed_for_as_long_as_in_training_with_their_features():
    loop = Loop(Clock(), features=True)
    for _ in range(6):
        loop.step("ready")
    loop.start()
    features = [loop.step()["base_features"][0] for _ in range(13)]
    assert [x for x in loop.base.asked if x] == [0.4, 0.8, 1.2]
    np.testing.assert_allclose(features, [0] * 4 + [0.4] * 4 + [0.8] * 4 + [1.2])


def test_a_base_that_hangs_stalls_no_tick_and_its_plan_runs_out():
    loop = Loop(Clock())
    loop.start()
    loop.latency = 1000
    assert [loop.step() is not None for _ in range(10)] == [True] * 8 + [False] * 2


def test_nothing_is_planned_on_the_ramp_and_an_old_plan_does_not_start_a_run():
    loop = Loop(Clock())
    assert [loop.step("ramp") for _ in range(5)] == [None] * 5 and len(loop.base.asked) == 1
    assert loop.step("ready") is None and loop.step("ready") is not None
    loop.latency = 1000
    for _ in range(30):
        loop.step("ready")
    assert loop.step() is None


def test_a_base_too_slow_for_its_plans_is_refused_before_the_run():
    with pytest.raises(BaseFailure, match=r"takes 0.6 s over a plan that lasts 0.8 s"):
        Loop(Clock(), latency=6).start()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda plan: Plan(plan.action_chunk * np.nan), "not finite"),
        (lambda plan: Plan(plan.action_chunk[..., :5]), "shape"),
        (lambda plan: Plan(plan.action_chunk), "gives no features"),
    ],
)
def test_a_bad_answer_is_raised_in_the_loop(spoil, words):
    loop = Loop(Clock(), features=True)
    loop.start()
    loop.base.spoil = spoil
    with pytest.raises(BaseFailure, match=words):
        for _ in range(6):
            loop.step()
