"""Targets past the joint limits: bounded in the file, and bounded and watched by the runtime."""

import numpy as np
import pytest

from footwork.errors import UserError
from footwork.sim2real.runtime.inputs import Script
from footwork.workflows.deploying import Deployment
from tests.foreign.samples import imported, lab_config, network
from tests.runtime.bench import ARM, GOALS, Bench, Mock, toy

LIMITS = {"joint_limits": [[-0.6, 0.2], [-1, 1], [-1, 1]], "requires": ["target_limits"]}
"""Joint a has kp 10 and 5 N m, so its torque is used up 0.5 rad from its target."""


class Stopped(Mock):
    """Joint a goes no further than `stop`."""

    stop = 0.2

    def write(self, command):
        super().write(command)
        self.pos[0] = min(self.pos[0], self.stop)


def aiming(robot, highest=0.7):
    """The policy asks joint a for 0.6."""
    policy = toy(**LIMITS, target_limits=[[-0.6, highest], [-1, 1], [-1, 1]])
    return Bench(robot, policy, Script([[0.5, 0, 0]])).until("run")


def test_the_file_stops_a_target_where_the_torque_is_used_up(tmp_path):
    config = lab_config()
    config["actions"]["JointPositionAction"]["scale"] = [1000.0] * 12
    policy = imported(tmp_path, network(45), config)
    info, random = policy.info, np.random.default_rng(0)
    readings = {name: random.normal(0, 1, (500, *shape)) for name, shape in policy.inputs.items()}
    readings["joint_vel"] *= 100
    targets, (low, high) = policy(readings, check_values=False), np.transpose(info.joint_limits)
    assert info.kp * (targets.max(0) - high) == pytest.approx(info.effort_limit, abs=1e-3)
    assert info.kp * (low - targets.min(0)) == pytest.approx(info.effort_limit, abs=1e-3)
    assert info.requires == ("target_limits",)
    readings["imu_gyro"][:] = np.nan
    assert np.isnan(policy(readings, check_values=False)).all()  # and is not clipped to a limit


def test_a_target_past_the_limit_is_sent_while_the_joint_is_short_of_it():
    robot = Stopped()
    robot.stop = 0.1
    bench = aiming(robot).run(3)
    assert not bench.faults and bench.last.target[0] == pytest.approx(0.6)


def test_pressing_on_a_stop_is_a_fault_only_if_it_lasts():
    bench = aiming(Stopped()).run(0.8)
    assert not bench.faults
    assert bench.run(1).faults == ["target_limit"] and not bench.last.kp.any()


def test_a_target_past_the_declared_range_is_never_sent():
    bench = Bench(
        Stopped(), toy(**LIMITS, target_limits=[[-0.6, 0.4]] + [[-1, 1]] * 2), Script([[0.5, 0, 0]])
    )
    assert bench.run(3).faults == ["target_limit"] and max(x.target[0] for x in bench.robot.sent) <= 0.41


@pytest.mark.parametrize(
    ("robot", "highest", "changes"),
    [
        (Mock(), 0.8, {}),
        (Mock(), 4.0, {"effort_limit": [1e6] * 3}),
        (Mock(ARM), 0.3, {"control_mode": "servo", "commands": GOALS}),
    ],
)
def test_a_file_cannot_allow_itself_more(robot, highest, changes):
    with pytest.raises(UserError, match="target_limits for a"):
        Deployment(toy(**LIMITS, target_limits=[[-0.6, highest], [-1, 1], [-1, 1]], **changes), robot)
