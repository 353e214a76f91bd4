from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

from footwork import compat, robots
from footwork.formats.policy_file import Training
from footwork.sim2real.check.sweep import sweep
from footwork.sim2real.check.trained import trained_ranges
from footwork.tasks.scenario import Axis, Outcome
from tests.check.files import shipped_info


@dataclass
class Between:
    low: float
    high: float
    axes: ClassVar = {"gain": Axis("", 1.0, (0.2, 2.6), 0.01), "delay": Axis("ms", 0.0, (0.0, 100.0), 2.0)}

    def __call__(self, conditions):
        return Outcome(None if self.low <= conditions.gain <= self.high else "fell", 0.0)


@pytest.mark.parametrize("seed", range(20))
def test_brackets_the_true_limits_to_a_quarter_of_a_step(seed):
    random = np.random.default_rng(seed)
    low, high, levels = random.uniform(0.25, 1), random.uniform(1, 2.5), int(random.integers(1, 9))
    found = sweep(
        Between(low, high), Outcome(None, 0), {"gain": (0.6, 1.0)}, levels=levels, threads=1 + seed % 2
    )
    gain, delay = found["gain"], found["delay"]
    assert gain.below.value < low <= gain.survived[0] <= gain.below.value + 0.2 / levels + 0.01
    assert gain.above.value > high >= gain.survived[1] >= gain.above.value - 0.4 / levels - 0.01
    assert gain.fails_within_training == (gain.below.value >= 0.6)
    assert (delay.survived, delay.below, delay.above) == ((0, 100), None, None)


def test_trained_ranges_are_those_of_the_tasks_settings():
    info, robot = shipped_info("go2-walk"), robots.load("go2")
    given = {name: np.array(x) for name, x in info.training.task_settings["randomization"].items()}
    expected = {
        "friction": 0.8 * given["friction"],
        "joint_friction": given["joint_friction"],
        "gain": given["kp"] * given["strength"],
        "payload": given["payload"] * robot.model.body_mass.sum(),
        "delay": 1000 * (given["action_delay_s"] + given["sensor_delay_s"]),
        "noise": np.array([0, 1]),
        "push": given["push_speed"] * [0, 1],
    }
    assert trained_ranges(info, robot) == {name: pytest.approx(x, abs=1e-5) for name, x in expected.items()}


def test_what_is_randomized_in_the_scene_is_no_trained_range_of_the_robot():
    randomization = {
        "load": {"kind": "Shift", "parameter": "body_mass", "amount": [0, 0.3], "names": "drawer"},
        "payload": {"kind": "Shift", "parameter": "body_mass", "amount": [0, 0.04], "names": "grip*"},
        "rails": {"kind": "Scale", "parameter": "dof_frictionloss", "factor": [0.5, 3], "names": "slide"},
        "wind": {"kind": "SteadyForce", "force_n": 2.0, "names": "drawer"},
    }
    info = shipped_info("so101-reach", training=Training(randomization=randomization))
    assert trained_ranges(info, robots.load("so101")) == {"payload": (0, 0.04)}


@pytest.mark.parametrize("seconds", [None, "long", [1, 2, 3], {"a": 1}, [[1], 2]])
def test_odd_metadata_is_no_range(seconds):
    training = Training(randomization={"a": 3, "b": {"kind": "ActionDelay", "seconds": seconds}})
    assert trained_ranges(shipped_info("go2-walk", training=training), None) == {}


def test_a_randomizer_is_known_by_its_old_name_too(monkeypatch):
    monkeypatch.setitem(compat.NAMES, "tasks.randomization", {"Lag": "ActionDelay"})
    training = Training(randomization={"a": {"kind": "Lag", "seconds": [0.01, 0.03]}})
    assert trained_ranges(shipped_info("go2-walk", training=training), None) == {"delay": (10, 30)}
