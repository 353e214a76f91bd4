"""Collecting beside learning."""

import threading

import pytest
import torch

from footwork.policies.algorithms.overlap import share_threads
from footwork.policies.algorithms.ppo import gae
from tests.policies.toys import Match, Offset
from tests.policies.training import build, digest, finish, load, miss, save, train

every_learner = pytest.mark.parametrize("name", ["ppo", "sac", "td3"])


@every_learner
def test_learns_a_known_answer(name):
    torch.set_num_threads(2)
    assert miss(train(name, "mlp", Offset, iterations=25, overlap=True).actor, Offset) < 0.04


@every_learner
@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_the_run_is_the_same_side_by_side_as_in_turn_and_when_resumed(name, kind):
    settings = {"overlap": True, "horizon": 5, "iterations": 6, "envs": 32}
    settings |= {"optimizer": "soap"} if name == "ppo" else {"buffer_size": 32 * 17}
    in_turn = save(train(name, kind, Match, **settings))
    torch.set_num_threads(2)
    learner = build(name, kind, Match, **settings)
    for _ in range(3):
        learner.iterate()
    resumed = load(build(name, kind, Match, seed=99, **settings), save(learner))
    assert save(finish(learner)) == save(finish(resumed)) == in_turn


@every_learner
def test_the_environment_steps_on_the_callers_thread_while_the_update_runs(name):
    torch.set_num_threads(2)
    learner = build(name, "mlp", Match, overlap=True)
    for _ in range(2):
        learner.iterate()
    meeting, stepped_on = threading.Barrier(2, timeout=30), []
    step, update, updates = learner.env.step, learner._update, []

    def meeting_step(action):
        stepped_on.append(threading.current_thread())
        if len(stepped_on) == 1:
            meeting.wait()
        return step(action)

    def meeting_update(*batch):
        updates.append(torch.get_num_threads())
        if len(updates) == 1:
            meeting.wait()
        return update(*batch)

    learner.env.step, learner._update = meeting_step, meeting_update
    learner.iterate()
    assert set(stepped_on) == {threading.current_thread()}
    assert (set(updates), torch.get_num_threads()) == ({1}, 2)


@every_learner
@pytest.mark.parametrize("side", ["_collect", "_learn"])
def test_a_failure_on_either_side_is_raised_once_both_have_stopped(name, side):
    torch.set_num_threads(2)
    learner, twin = (build(name, "mlp", Match, overlap=True) for _ in range(2))
    for each in (learner, learner, twin, twin, twin):
        each.iterate()
    setattr(learner, side, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.iterate()
    if side == "_collect":
        assert digest(learner.state_dict()["actor"]) == digest(twin.state_dict()["actor"])
    else:
        assert learner.steps == twin.steps


def test_traces_give_the_values_of_the_learned_policy_from_the_steps_of_another():
    """The reward is the action, 0 or 1. The collector takes 1 in 5 steps of 10, and the learner in 8."""
    rewards = (torch.rand(60, 4000, generator=torch.Generator().manual_seed(0)) < 0.5).float()
    weights, zeros = torch.where(rewards > 0, 1.6, 0.4), torch.zeros_like(rewards)
    returns = weights * gae(rewards, zeros, zeros, zeros.bool(), 0.5, 1.0, weights)
    assert returns[:40].mean().item() == pytest.approx(0.8 / (1 - 0.5), abs=0.03)


def test_ppo_corrects_for_the_actor_that_collected():
    class Paid(Match):
        def reward(self, action):
            return action[:, 0]

    learner = build("ppo", "mlp", Paid, overlap=True, envs=2048, symmetry=False, gamma=0.0)
    learner.iterate()
    learner.actor.mlp.head.bias.value.data[0] += 0.04 / learner.actor.gain
    # Advantages are in standard deviations about the collector's mean, and today's actor earns 0.04 more.
    gain = learner._prepare().advantages.mean() * learner.rollout.rewards.std()
    assert gain.item() == pytest.approx(0.04, abs=0.012)


def test_ppos_ratio_starts_at_one_whatever_the_lag():
    learner = train("ppo", "gru", Match, overlap=True, epochs=1, learning_rate=0.03)
    assert learner.iterate()["kl"] < 1e-6


@pytest.mark.parametrize(
    ("threads", "device", "shares"),
    [(1, "cpu", (1, 1)), (2, "cpu", (1, 1)), (7, "cpu", (4, 3)), (8, "cuda", (7, 1))],
)
def test_the_two_sides_share_the_threads(threads, device, shares):
    assert share_threads(threads, torch.device(device)) == shares
