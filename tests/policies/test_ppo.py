import pytest
import torch

from footwork.errors import UserError
from footwork.policies.algorithms.ppo import gae
from tests.policies.toys import Match, Recall
from tests.policies.training import build, finish, train


def test_gae_is_the_discounted_sum_of_errors_up_to_the_episodes_end():
    generator = torch.Generator().manual_seed(0)
    rewards, values, next_values, chance = torch.rand(4, 12, 6, generator=generator)
    ended, expected = chance < 0.25, torch.zeros(12, 6)
    for env in range(6):
        for start in range(12):
            for t in range(start, 12):
                error = rewards[t, env] + 0.9 * next_values[t, env] - values[t, env]
                expected[start, env] += (0.9 * 0.8) ** (t - start) * error
                if ended[t, env]:
                    break
    torch.testing.assert_close(gae(rewards, values, next_values, ended, 0.9, 0.8), expected)


@pytest.mark.parametrize("kind", ["mlp", "gru"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_probability_ratio_starts_at_one(kind, precision):
    learner = train("ppo", kind, Recall, iterations=20, precision=precision, epochs=1, learning_rate=0.03)
    assert learner.iterate()["kl"] < 1e-6


def test_the_noise_stays_above_its_floor_under_a_huge_learning_rate():
    learner = build("ppo", "mlp", Match, learning_rate=100, entropy=0, min_std=0.05)
    stds = [learner.iterate()["std"] for _ in range(6)]
    assert min(stds) == pytest.approx(0.05)
    assert max(stds) <= 1


@pytest.mark.parametrize(("decay", "wanted"), [(False, [0.1] * 4), (True, [0.08, 0.06, 0.04, 0.02])])
def test_the_entropy_bonus_falls_with_the_rate_if_asked_to(decay, wanted, monkeypatch):
    learner = build(
        "ppo", "mlp", Match, iterations=4, entropy=0.1, entropy_decay=decay, final_lr_fraction=0.2
    )
    pulls, bonuses = [], []
    monkeypatch.setattr(
        learner.optimizer, "step", lambda parts, _: pulls.append(parts[-1][learner.log_std.value])
    )
    for _ in wanted:
        learner.iterate()
        bonuses.append(-float(pulls[-1][0]))
    assert bonuses == pytest.approx(wanted)


def test_the_rate_falls_linearly_and_stays_at_its_end():
    learner = build("ppo", "mlp", Match, iterations=4, learning_rate=0.01, final_lr_fraction=0.2)
    rates = [learner.iterate()["learning_rate"] for _ in range(5)]
    assert rates == pytest.approx([0.008, 0.006, 0.004, 0.002, 0.002])


@pytest.mark.parametrize(("target_kl", "factor"), [(1e-9, 1 / 1.5), (10, 1.5)])
def test_the_adaptive_rate_moves_towards_the_target(target_kl, factor):
    learner = build("ppo", "mlp", Match, schedule="adaptive", learning_rate=1e-3, target_kl=target_kl)
    learner.iterate()
    assert learner.iterate()["learning_rate"] == pytest.approx(1e-3 * factor**2)


def test_max_kl_holds_the_rate_back_and_never_raises_it():
    def last(max_kl):
        learner = build("ppo", "mlp", Match, iterations=100, learning_rate=5e-3, max_kl=max_kl)
        return [{k: float(x) for k, x in learner.iterate().items()} for _ in range(25)][-1]

    free, held = last(None), last(1e-5)
    assert last(1e9) == free
    assert held["learning_rate"] < 0.4 * free["learning_rate"]
    assert held["reward"] < free["reward"]


def test_the_bound_penalty_brings_back_a_mean_that_clipping_hides():
    def mean_after(penalty):
        learner = build("ppo", "mlp", Match, iterations=15, bound_penalty=penalty, symmetry=False)
        learner.actor.mlp.head.bias.value.data.fill_(3 / learner.actor.gain)
        return finish(learner).actor(learner.env.observations.actor, learner.memory)[0].mean()

    assert mean_after(0.1) < mean_after(0) - 0.3


def test_a_floor_above_the_first_noise_is_refused():
    with pytest.raises(UserError, match="lower min_std"):
        build("ppo", "mlp", Match, min_std=0.5)


def test_a_rollout_too_large_for_the_machine_is_refused():
    with pytest.raises(UserError, match=r"needs another .* GB"):
        build("ppo", "mlp", Recall, horizon=10**12)


def test_td_clip_bounds_a_windfall_for_the_actor_and_not_for_the_critic():
    def prepared(td_clip):
        learner = build("ppo", "mlp", Match, td_clip=td_clip, gae_lambda=0.0)
        learner.iterate()
        learner.rollout.rewards[0, 0] += 100
        return learner._prepare()

    whole, clipped = prepared(None), prepared(3.0)
    assert whole.returns[0, 0] > 90 and clipped.returns[0, 0] > 90
    assert clipped.advantages[0, 0] < 0.5 * whole.advantages[0, 0]
    assert clipped.advantages.flatten()[1:].std() > 3 * whole.advantages.flatten()[1:].std()
