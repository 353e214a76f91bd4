"""A user's own action space is clamped, inverted and exported like the built-in ones."""

import numpy as np
import torch

import footwork
from footwork.tasks.constant import Constant
from footwork.tasks.controller import ActionSpace
from tests.tasks.toys import CRAWLER, actions, crawl, make_env

SYNERGIES = Constant([[0.2, 0.0, 0.0], [0.0, 0.4, 0.4]])
"""One action wags the tail, and one moves both hips."""


def coupled(scale=1.0):
    return crawl(actions=ActionSpace(2, lambda action, _: scale * action @ SYNERGIES.like(action)))


def test_targets_follow_it_within_the_joint_limits():
    env = make_env(coupled(100.0))
    env.step(torch.tensor([[0.01, -0.002], [1.0, 1.0], [-5.0, 0.0]]))
    low, high = CRAWLER.joint_limits.T
    np.testing.assert_allclose(env.joint_target, [[0.2, -0.08, -0.08], high, [low[0], 0, 0]], atol=1e-6)


def test_targets_from_elsewhere_give_back_their_action():
    env = make_env(coupled())
    for action in actions(env, 3):
        env.drive(action @ SYNERGIES.like(action))
        torch.testing.assert_close(env.world.memory.action, action, atol=1e-4, rtol=0)


def test_it_is_trained_exported_and_scored(tmp_path):
    task = coupled()
    trained = footwork.train(task, out=tmp_path / "run", steps=256, envs=16, backend="mujoco", progress=False)
    targets = footwork.PolicyFile(trained.policy)(make_env(task).sensors.inputs())
    assert targets.any() and np.array_equal(targets[:, 1], targets[:, 2])
