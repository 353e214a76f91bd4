"""A term that returns the wrong thing is named in one line when the environment is made."""

import pytest
import torch

from footwork.errors import UserError
from footwork.tasks.controller import ActionSpace, Observation
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Privileged, Reward
from tests.tasks.toys import crawl, make_env, rollout, standing


def with_a_nan(world, ids):
    qpos, qvel = standing(world, ids)
    qvel[-1, 2] = torch.nan
    return qpos, qvel


MISTAKES = [
    ({"rewards": {"up": Reward(1, lambda w: w.base_height[:, None])}}, r"reward 'up' .*\(3, 1\).* \(N,\)"),
    ({"rewards": {"up": Reward(1, lambda w: 1.0)}}, "reward 'up' returned a float"),
    ({"rewards": {"up": lambda w: w.base_height}}, r"rewards\['up'\] is a function; make it a Reward"),
    ({"terminations": {"low": lambda w: w.base_height}}, "termination 'low' returned float32.* boolean"),
    ({"terminations": {"low": lambda w: (w.base_height < 0).any()}}, r"termination 'low' .*shape \(\)"),
    ({"terminations": {"low": lambda w: False}}, "termination 'low' returned a bool"),
    ({"truncations": {"far": lambda w: w.base_pos_w > 1}}, r"truncation 'far' .*\(3, 3\)"),
    ({"success": lambda w: w.base_height}, "success returned float32"),
    ({"metrics": {"z": lambda w: w.base_height.mean()}}, "metric 'z'"),
    ({"critic": {"z": Privileged(lambda w: w.base_height)}}, r"critic's term 'z' .* \(N, size\)"),
    ({"actor": {"q": Observation(lambda s, _: s.joint_pos[:, 0])}}, r"actor's term 'q' .* \(N, size\)"),
    ({"sensors": {"z": Sensor(lambda w: w.base_height, "")}}, "sensor 'z'"),
    ({"actions": ActionSpace(2, lambda action, _: action)}, r"action space .* \(N, 3\)"),
    ({"start": with_a_nan}, "start returned a qvel that is not finite"),
    ({"start": lambda w, ids: standing(w, ids)[0]}, r"start .* must return \(qpos, qvel\)"),
    ({"start": lambda w, ids: standing(w, ids)[::-1]}, r"start, for qpos, .* \(N, 10\)"),
]


@pytest.mark.parametrize(("changes", "message"), MISTAKES)
def test_a_mistake_names_its_term(changes, message):
    with pytest.raises(UserError, match=message) as caught:
        make_env(crawl(**changes))
    assert "\n" not in str(caught.value)


def test_terms_in_double_precision_give_float32():
    task = crawl(
        actor={"q": Observation(lambda s, _: s.joint_pos.double())},
        critic={"z": Privileged(lambda w: w.base_pos_w.double())},
        rewards={"up": Reward(1, lambda w: w.base_height.double())},
    )
    assert rollout(make_env(task), 2).dtype == torch.float32


def test_the_check_leaves_no_trace(monkeypatch):
    def restless(world):
        count = world.constant("count", lambda: world.buffer("count").fill_(5))
        return count.add_(1) + world.uniform(0, 1, world.num_envs)

    task = crawl(rewards={"restless": Reward(1, restless)})
    checked = rollout(make_env(task), 3)
    monkeypatch.setattr("footwork.tasks.validation.check_terms", lambda *_: None)
    assert torch.equal(checked, rollout(make_env(task), 3))
