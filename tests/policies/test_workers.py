"""The learner's threads."""

import threading
import time

import pytest
import torch
from torch.overrides import TorchFunctionMode

from footwork.policies import LEARNERS
from footwork.policies.algorithms.overlap import Overlap
from footwork.policies.algorithms.ppo import log_density
from footwork.policies.algorithms.workers import Timing, Workers
from footwork.policies.sb3.learners import SB3PPO
from tests.policies.toys import Match
from tests.policies.training import build, save, train

CPU = torch.device("cpu")


@pytest.fixture
def _always_helped(monkeypatch):
    monkeypatch.setattr(Timing, "wants_help", lambda self: True)


@pytest.mark.usefixtures("_always_helped")
@pytest.mark.parametrize("name", LEARNERS)
def test_a_run_is_the_same_on_any_number_of_threads(name):
    off_policy = {"batch": 1600, "buffer_size": 10_000}
    special = {"ppo": {"optimizer": "soap"}, "distill": {"teacher_fraction": 0.4}}
    settings = special[name] | {"minibatch": 3200} if name in special else off_policy
    runs = set()
    for threads in (1, 2, 5):
        torch.set_num_threads(threads)
        runs.add(save(train(name, "mlp", Match, envs=800, iterations=3, **settings)))
    assert len(runs) == 1


@pytest.mark.usefixtures("_always_helped")
@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_ppo_collects_and_evaluates_in_shards_as_it_would_all_at_once(kind):
    torch.set_num_threads(2)
    learner = build("ppo", kind, Match, envs=2100, minibatch=8400, epochs=1)
    learner.iterate()
    with torch.no_grad():
        learner._collect()
        r, b, log_std = learner.rollout, learner._prepare(), learner.log_std.value
        mean = learner.actor.unroll(learner.actor.normalizer(r.actor_obs), r.first_memory, b.ended)
    torch.testing.assert_close(b.log_probs, log_density((r.actions - mean) / log_std.exp(), log_std))
    torch.testing.assert_close(b.actor_obs, learner.actor.normalizer(r.actor_obs))
    torch.testing.assert_close(b.critic_obs, learner.critic_normalizer(r.critic_obs[:-1]))


@pytest.mark.parametrize("name", [*LEARNERS, "sb3-ppo"])
def test_no_arithmetic_runs_on_openmps_threads(name):
    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            counts.add(torch.get_num_threads())
            return function(*args, **kwargs or {})

    if name in LEARNERS:
        learner = build(name, "mlp", Match, warmup=8) if name in ("sac", "td3") else build(name, "mlp", Match)
    else:
        learner = SB3PPO(Match(8), SB3PPO.Settings(n_steps=8, n_epochs=1), total_steps=64, seed=0, device=CPU)
    counts = set()
    torch.set_num_threads(2)
    with Watch():
        learner.iterate()
    assert counts == {1} and torch.get_num_threads() == 2


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_shards_give_the_gradient_of_the_whole_batch(name):
    gradients = []
    for parts in ([slice(0, 128)], [slice(0, 30), slice(30, 128)]):
        learner = build(name, "mlp", Match, replay_ratio=0.25, policy_delay=1)
        learner.workers.shards = lambda *_, parts=parts: parts
        learner.noise = lambda *shape: torch.full(shape, 0.5)
        learner.iterate()
        gradients.append(torch.cat([learner.critic_optimizer.exp_avg, learner.actor_optimizer.exp_avg]))
    assert gradients[0].norm() > 0.01
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.usefixtures("_always_helped")
def test_jobs_run_side_by_side_as_their_caller_would_and_a_helpers_failure_is_raised():
    workers, meeting = Workers(CPU), threading.Barrier(3, timeout=30)
    workers.threads = 3

    def job():
        meeting.wait()
        return torch.is_grad_enabled(), torch.get_num_threads()

    with torch.no_grad():
        assert workers.run("", [job] * 3) == [(False, 1)] * 3
    with pytest.raises(ZeroDivisionError):
        workers.run("", [lambda: job() and 1 / (threading.current_thread() is threading.main_thread())] * 3)


def test_helpers_are_used_while_they_are_faster():
    timing = Timing()
    for helped_s, least, most in [(0.6, 0.9, 1), (2.0, 0, 0.1), (0.6, 0.9, 1)]:
        choices = []
        for _ in range(600):
            choices.append(timing.wants_help())
            timing.record(choices[-1], helped_s if choices[-1] else 1.0)
        assert least < sum(choices[300:]) / 300 < most


def test_the_side_that_finishes_first_lends_its_threads():
    class Lendable:
        threads = 3

    def wait_for(side):
        for _ in range(30_000):
            if side.threads == 6:
                break
            time.sleep(0.001)
        seen.append(side.threads)

    env, workers, seen = Lendable(), Workers(CPU), []
    overlap = Overlap(CPU, workers, env)
    overlap.run(lambda: None, lambda: wait_for(workers), threads=6)
    overlap.run(lambda: wait_for(env), lambda: seen.append(workers.threads), threads=6)
    assert seen == [6, 3, 6] and env.threads == 3
