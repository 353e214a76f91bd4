"""The trials of the whole trained range, and shoves."""

import numpy as np
import pytest

from footwork import PolicyFile, robots
from footwork.formats.locating import find_policy
from footwork.sim2real.check.plant import load
from footwork.tasks.locomotion import walk_trials
from footwork.tasks.locomotion.scenarios import VelocityScenario
from footwork.tasks.scenario import Conditions, Outcome


def walker_with(*ranges):
    policy = PolicyFile(find_policy("go2-walk"))
    commands = [x.model_copy(update={"range": r}) for x, r in zip(policy.info.commands, ranges)]
    policy.info = policy.info.model_copy(update={"commands": commands or policy.info.commands})
    return walk_trials.Walker(load(robots.load("go2").mjcf, policy.info, floating=True), policy)


def test_a_lopsided_range_without_zero_is_tried_to_its_ends_and_never_left(monkeypatch):
    walker, sent = walker_with((0.4, 3.0), (0.0, 0.0), (-0.2, 1.0)), []
    commands = walk_trials.range_commands(walker)
    expected = {(x, 0, 0) for x in (0.4, 0.5, 1, 1.5, 2, 2.5, 3)}
    assert set(map(tuple, commands)) == expected | {(x, 0, turn) for x in (0.4, 3) for turn in (-0.2, 1)}

    def obedient(self, plant, command):
        sent.append(command)
        return command

    monkeypatch.setattr(walk_trials.Walker, "_tick", obedient)
    assert not any(x.failure for x in walk_trials.try_commands(walker, commands, 0))
    assert np.abs(np.diff(sent, axis=0))[:, 0].max() <= 1.5 * 0.02 + 1e-9
    assert VelocityScenario(walker.scene, walker.policy, 1, 0)(Conditions()).failure is None
    assert np.min(sent, 0).tolist() == [0.4, 0, -0.2] and np.max(sent, 0).tolist() == [3, 0, 1]


@pytest.mark.parametrize(("top_m_s", "failure"), [(2.5, None), (1.9, "under 3 0 0, vx was 1.90")])
def test_a_policy_that_cannot_reach_its_top_speed_fails(top_m_s, failure, monkeypatch):
    walker = walker_with((-1.0, 3.0), (0.0, 0.0), (0.0, 0.0))
    monkeypatch.setattr(walk_trials.Walker, "_tick", lambda _, plant, command: command.clip(max=top_m_s))
    scenario = VelocityScenario(walker.scene, walker.policy, 1, 0)
    assert (usual := scenario(Conditions())) == Outcome(None, pytest.approx(0), usual.tracking)
    assert scenario.examine(usual).failure == (failure and f"missed 1 of 9 commands; {failure}")


def test_a_slow_robot_is_not_failed_for_standing_under_a_command_that_means_standing(monkeypatch):
    walker = walker_with((-0.2, 0.2), (-0.08, 0.08), (-0.5, 0.5))
    monkeypatch.setattr(walk_trials.Walker, "_tick", lambda _, plant, x: x * (np.abs(x).sum() > 0.05))
    assert VelocityScenario(walker.scene, walker.policy, 1, 0)(Conditions()).failure is None


@pytest.mark.slow
def test_a_nudge_is_survived_and_a_blow_is_not(monkeypatch):
    monkeypatch.setattr(walk_trials, "SHOVE_DIRECTIONS", 2)
    nudge, blow = walk_trials.shove(walker_with(), (0.2, 30.0), 0)  # friction cannot stop the blow in 3 s
    assert (nudge.standing, nudge.walking, blow.standing, blow.walking) == (1, 1, 0, 0)
