"""The parts of the built-in VLA, each on a problem whose answer is known."""

import numpy as np
import pytest
import torch
from torch.distributions import Normal

from footwork.policies.vla.dagger import Dagger, DaggerSettings, Lessons, advantage_weights
from footwork.policies.vla.descent import Descent
from footwork.policies.vla.flow import FlowHead
from footwork.policies.vla.flow_ppo import Chain, Experience, FlowPPO, FlowSettings, NoisyFlow
from footwork.policies.vla.grounding import referent_loss
from footwork.policies.vla.language import Reader


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def generator():
    return torch.Generator().manual_seed(0)


def test_unit_noise_has_the_spread_of_the_data_and_early_rows_need_only_early_numbers():
    head, joint_pos = FlowHead(1, 2, 3, (8,), 4), torch.randn(4000, 2)
    chunks = joint_pos[:, None] + (torch.randn(4000, 3, 2) * torch.tensor([0.1, 0.3])).cumsum(1)
    head.fit(joint_pos, chunks)
    torch.testing.assert_close(head.targets(head.point_of(chunks, joint_pos), joint_pos), chunks)
    noise = torch.randn(4000, 6)
    drawn = head.targets(noise, 0 * joint_pos)
    torch.testing.assert_close(drawn.std(0), (chunks - joint_pos[:, None]).std(0), rtol=0.05, atol=0)
    noise[:, 4:] = 0
    torch.testing.assert_close(head.targets(noise, 0 * joint_pos)[:, :2], drawn[:, :2])


def test_the_flow_keeps_both_ways_around_an_obstacle():
    head, sides = FlowHead(1, 1, 2, (64, 64, 64), 4), torch.randint(2, (512, 1)) * 2.0 - 1
    dagger = Dagger(head, DaggerSettings(updates=500, batch=128, learning_rate=1e-2), generator())
    dagger.add(Lessons(torch.zeros(512, 2), sides.expand(-1, 2), torch.ones(512, 2)))
    dagger.learn(1.0)
    exact = torch.randn(2000, 2)
    ends = head(torch.zeros(2000, 2), exact)
    for step in range(4):
        time = step / 4
        exact = exact + ((time * exact.sum(1, keepdim=True) / (1 - time) ** 2).tanh() - exact) / (4 - step)
    assert 0.4 < (ends[:, 0] > 0).float().mean() < 0.6
    assert (ends - exact).abs().mean() < 0.15 and exact.abs().mean() > 0.85  # the mean, 0, would hit it


def test_the_reader_tells_a_on_b_from_b_on_a_and_knows_a_name_in_a_new_role():
    words = torch.randn(5, 8)

    def sentences(pairs):
        rows = torch.tensor([[a, 4, b] for a, b in pairs])
        return torch.cat([words[rows], torch.zeros(len(pairs), 2, 8)], 1), torch.tensor(pairs)

    reader, unseen = Reader(8, 2, 4), [(1, 0), (2, 3)]
    tokens, roles = sentences([(a, b) for a in range(4) for b in range(4) if a != b and (a, b) not in unseen])
    descent = Descent(reader.parameters())
    for _ in range(60):
        referent_loss(reader(tokens).referents, roles).backward()
        descent.step(5e-3)
    tokens, roles = sentences(unseen)
    assert torch.equal(reader(tokens).referents.argmax(2), roles)
    torch.testing.assert_close(reader(tokens[:, :3]).referents, reader(tokens).referents)


@pytest.mark.parametrize(
    "kind", [{"noise": "sde", "noise_level": 0}, {"noise": "learnt", "learnt_std": (0, 0)}], ids=str
)
def test_zero_step_noise_gives_the_plain_chunks(kind):
    head, inputs, noise = FlowHead(3, 2, 4, (16,), 4), torch.randn(9, 5), torch.randn(9, 8)
    end, _ = NoisyFlow(head, FlowSettings(**kind), 2).sample(inputs, noise, generator())
    assert torch.equal(end, head(inputs, noise))


@pytest.mark.parametrize(
    "kind",
    [
        {"noisy_steps": "last"},
        {"noise": "sde", "noisy_steps": "random"},
        {"noise": "learnt", "noisy_steps": "all"},
    ],
    ids=str,
)
def test_stored_and_recomputed_log_probabilities_agree_and_count_only_the_followed_rows(kind):
    policy = NoisyFlow(FlowHead(3, 2, 4, (16,), 4), FlowSettings(**kind), 3)
    inputs = torch.randn(64, 5)
    _, chain = policy.sample(inputs, torch.randn(64, 8), generator())
    torch.testing.assert_close(policy.evaluate(inputs, chain)[0], chain.log_prob, atol=1e-4, rtol=0)
    expected = 0
    for step, before, after in zip(*(x.unbind(1) for x in chain[:3])):
        _, mean, std = policy.transition(inputs, before, step)
        expected += Normal(mean @ policy.basis, std).log_prob(after @ policy.basis).sum(1)
        torch.testing.assert_close(after[:, 6:], mean[:, 6:])
    torch.testing.assert_close(expected, chain.log_prob, atol=1e-4, rtol=0)
    assert len(chain.steps.unique()) == (1 if kind.get("noisy_steps") == "last" else 4)


def test_flow_sde_has_its_published_deviations_and_keeps_the_marginals_of_an_exact_flow():
    settings, point = FlowSettings(noise="sde", noise_level=0.5), torch.zeros(4, 1)
    policy = NoisyFlow(FlowHead(1, 1, 1, (2,), 4), settings, 1)
    std = policy.transition(torch.zeros(4, 2), point, torch.arange(4))[2]
    np.testing.assert_allclose(std[:, 0], [0.5, 0.433, 0.25, 0.144], atol=1e-3)

    class ToGaussian(FlowHead):
        def end(self, inputs, point, step):
            t = step[:, None] / self.steps
            return 2 + t * 0.25 / (t**2 * 0.25 + (1 - t) ** 2) * (point - 2 * t)

    policy, point = NoisyFlow(ToGaussian(1, 1, 1, (2,), 100), settings, 1), torch.randn(5000, 1)
    for step in range(100):
        _, mean, std = policy.transition(None, point, torch.full((5000,), step))
        point = mean + std * torch.randn(5000, 1)
    assert (point.mean().item(), point.std().item()) == pytest.approx((2, 0.5), abs=0.04)


@pytest.mark.parametrize("noise", ["sde", "learnt"])
def test_ppo_moves_the_flow_to_where_the_reward_is(noise):
    head, random = FlowHead(1, 1, 1, (16,), 4), generator()
    settings = FlowSettings(
        noise=noise, noise_level=0.7, learning_rate=1e-2, critic_warmup=1, minibatch=256, epochs=2
    )
    ppo, yes = FlowPPO(NoisyFlow(head, settings, 1), [2], random), torch.ones(1, 256, dtype=torch.bool)
    for _ in range(40):
        inputs = torch.randint(2, (256, 1)).expand(-1, 2) * 2.0 - 1
        with torch.no_grad():
            end, chain = ppo.policy.sample(inputs, torch.randn(256, 1), random)
        rewards, chains = -(end - inputs[:, :1]).abs().T, Chain(*(x[None] for x in chain))
        ppo.learn([Experience(inputs[None], chains, inputs.expand(2, -1, -1), rewards, yes, yes)], 0)
    assert (head(inputs, torch.randn(256, 1)) - inputs[:, :1]).abs().mean() < 0.25


def test_flow_ppo_logs_the_mean_value_loss_of_its_tasks():
    ppo = FlowPPO(NoisyFlow(FlowHead(1, 1, 1, (8,), 2), FlowSettings(), 1), [2, 2], generator())
    inputs, yes = torch.zeros(4, 2), torch.ones(1, 4, dtype=torch.bool)
    with torch.no_grad():
        chains = Chain(*(x[None] for x in ppo.policy.sample(inputs, torch.zeros(4, 1), generator())[1]))
    tasks = [Experience(inputs[None], chains, inputs.expand(2, -1, -1), x * yes, yes, yes) for x in (100, 0)]
    assert ppo.learn(tasks, 0)["value_loss"] == pytest.approx(100**2 / 2, rel=0.02)


def test_rlif_weighs_down_the_steps_that_led_to_a_takeover():
    taken = [torch.arange(12) >= (6 if i % 2 else 99) for i in range(20)]
    inputs = [torch.eye(12)] * 20  # the same views, so only the actions can have made the difference
    weights = advantage_weights(inputs, taken, DaggerSettings(takeover_penalty=3), 2, generator())
    # Half of the episodes have the penalty after step 5, so its advantage is -0.5 there and 0.5 elsewhere.
    assert (weights[1][5].item(), weights[0][5].item()) == pytest.approx(
        (np.exp(-1.5), np.exp(1.5)), rel=0.15
    )
    np.testing.assert_allclose(weights[1][[0, 1, 7, 8]], 1, atol=0.2)
