import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from footwork.formats import checkpoint
from footwork.tasks import randomization as dr
from footwork.tasks import registry
from footwork.tasks.task import Privileged, Reward
from footwork.workflows.training.checkpoints import as_arrays, as_tensors
from tests.tasks.toys import BACKENDS, DT, built_in, crawl, make_env, rollout

COVERED = [(name, x) for name in registry.TASKS for x in BACKENDS]


def short(name):
    return replace(built_in(name), episode_s=7 * DT)


def through_a_file(state, folder):
    checkpoint.save(folder / "saved.safetensors", {}, as_arrays({"env": state}))
    return as_tensors(checkpoint.Checkpoint(folder / "saved.safetensors").read("env"))


@pytest.mark.parametrize(("name", "backend"), COVERED)
def test_a_saved_state_goes_on_bit_for_bit(name, backend, tmp_path):
    env = make_env(short(name), 5, backend, training=True)
    rollout(env, 10)
    state, observations = env.state_dict(), env.observations
    expected = rollout(env, 12, seed=1)

    resumed = make_env(short(name), 5, backend, training=True, seed=9)
    resumed.load_state_dict(through_a_file(state, tmp_path))
    assert all(map(torch.equal, resumed.observations, observations))
    assert torch.equal(rollout(resumed, 12, seed=1), expected)
    assert resumed.statistics.report() == env.statistics.report()


def test_curricula_and_ramps_survive_a_resume_and_run_only_in_training(tmp_path):
    def promote(world, ids):
        world.buffer("level", 1)[ids] += 1
        return world.buffer("level", 1)[ids]

    task = crawl(
        episode_s=DT,
        curricula={"level": promote},
        critic={"level": Privileged(lambda world: world.buffer("level", 1))},
        rewards={"ramped": Reward(1 / DT, lambda world: torch.ones(2), dr.Ramp(4, 24, initial=0.5))},
    )
    env, resumed, evaluated = (make_env(task, 2, training=training) for training in (True, True, False))
    rollout(env, 6), rollout(evaluated, 6)
    resumed.load_state_dict(through_a_file(env.state_dict(), tmp_path))
    step = resumed.step(torch.zeros(2, 3))
    assert step.observations.critic[:, -1].tolist() == [7, 7]
    assert step.reward.tolist() == pytest.approx([0.75, 0.75])
    assert resumed.statistics.report()["curriculum/level"] == 4
    step = evaluated.step(torch.zeros(2, 3))
    assert step.observations.critic[:, -1].tolist() == [0, 0] and step.reward.tolist() == [1, 1]


def test_buffers_that_terms_make_late_are_restored_and_cleared():
    task = crawl(rewards={"count": Reward(1 / DT, lambda w: w.buffer("count", episodic=True).add_(1))})
    env, other, still = make_env(task, 1), make_env(task, 1), torch.zeros(1, 3)
    at_first = env.state_dict()
    rollout(env, 3)
    other.load_state_dict(env.state_dict())
    other.reset()
    env.load_state_dict(at_first)
    assert env.step(still).reward.item() == other.step(still).reward.item() == 1


@pytest.mark.parametrize("name", registry.TASKS)
def test_the_seed_alone_fixes_a_run_whatever_the_threads_and_global_generators(name):
    def run(seed, threads, global_seed):
        torch.manual_seed(global_seed), np.random.seed(global_seed), random.seed(global_seed)
        before = torch.get_rng_state()
        task = replace(registry.make(name), episode_s=7 * DT)
        steps = rollout(
            make_env(
                task, 256 if task.backend == "lanes" else 16, task.backend, threads, seed=seed, training=True
            ),
            10,
        )
        assert torch.equal(torch.get_rng_state(), before)
        return steps

    first = run(0, 1, 1)
    assert torch.equal(first, run(0, 8, 2)) and not torch.equal(first, run(1, 1, 1))


@pytest.mark.parametrize(("name", "backend"), COVERED)
def test_a_seeded_reset_forgets_all_that_came_before(name, backend):
    new, used = make_env(short(name), 3, backend, seed=4), make_env(short(name), 3, backend, seed=5)
    rollout(used, 10, seed=1)
    assert all(map(torch.equal, used.reset(seed=4), new.observations))
    assert torch.equal(rollout(used, 10), rollout(new, 10))


def test_draws_at_set_up_follow_the_seed():
    class Once(dr.Randomizer):
        def setup(self, world, sensing):
            world.buffer("once").copy_(world.uniform(0, 1, world.num_envs))

    task = crawl(randomizers={"once": Once()})
    first, again, other = (make_env(task, seed=seed).world.buffer("once") for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
