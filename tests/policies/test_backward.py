"""The hand-written gradients, against autograd."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from footwork.policies.algorithms.buffer import NEXT_ACTOR_OBS
from footwork.policies.algorithms.ppo import Batch
from footwork.policies.networks import ACTIVATIONS, MLP
from footwork.policies.networks.backward import autograd, through_mlp
from footwork.policies.networks.symmetry import Layout
from tests.policies.toys import Match
from tests.policies.training import build


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("as_critic", [False, True])
def test_an_mlps_backward_pass(activation, dtype, tolerance, as_critic):
    generator, layout = torch.Generator().manual_seed(0), Layout.of(Match.spaces, True)
    mlp = MLP(
        layout.actor,
        layout.action,
        layout,
        (10, 7, 6),
        activation,
        generator,
        layer_norm=as_critic,
        float32_head=not as_critic,
    )
    x = torch.randn(50, Match.spaces.actor, generator=generator).to(dtype)
    grad = torch.randn(50, Match.spaces.action, generator=generator)
    with torch.no_grad():
        output, backward = through_mlp(mlp, x)
        gradients = backward(grad)
    assert torch.equal(output, mlp(x))
    for weight, expected in autograd(mlp(x), mlp.parameters(), grad).items():
        assert (gradients[weight] - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_ppos_gradient_over_shards_is_that_of_the_textbook_loss(kind):
    learner = build("ppo", kind, Match, envs=771, entropy=0.01, symmetry=False)
    learner.iterate()
    s, log_std, memory = learner.settings, learner.log_std.value, learner.rollout.first_memory
    with torch.no_grad():
        b = learner._prepare()
        learner.actor.mlp.head.bias.value[0] += 1 / learner.actor.gain  # some means pass their bound

    mean = learner.actor.unroll(b.actor_obs, memory, b.ended)
    actions = mean.detach() + 0.2 * learner.noise(*mean.shape)
    log_probs = torch.distributions.Normal(mean, log_std.exp()).log_prob(actions).sum(2)
    old = log_probs.detach() + 0.3 * learner.noise(*log_probs.shape)
    ratio = (log_probs - old).exp()
    policy = -torch.min(ratio * b.advantages, ratio.clamp(1 - s.clip, 1 + s.clip) * b.advantages).mean()
    value = (learner.critic(b.critic_obs)[..., 0] - b.returns).square().mean()
    bound = (mean.abs() - 1).relu().square().sum(2).mean()
    loss = policy + value + s.bound_penalty * bound - s.entropy * log_std.sum()
    expected, found = learner.optimizer.gradient(loss).clone(), []
    kl, clipped = (ratio - 1 - ratio.log()).mean(), ((ratio - 1).abs() > s.clip).float().mean()

    learner.optimizer.step = lambda terms, rate: found.append(learner.optimizer.gradient(terms))
    constant = mean.shape[2] / 2 * torch.tensor(2 * torch.pi).log()
    batch = Batch(*b)._replace(actions=actions, log_probs=old + constant)
    with torch.no_grad():
        metrics = learner._update(*batch, memory)
    assert bound > 0 and clipped > 0.3
    torch.testing.assert_close(found[0], expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(metrics, torch.stack([policy, value, kl, clipped]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "kind", "reduction", "smoothness"),
    [("sac", "mlp", "mean", 0.3), ("sac", "gru", "min", 0.3), ("td3", "mlp", "min", 0.0)],
)
def test_off_policy_gradients_are_those_of_the_textbook_losses(name, kind, reduction, smoothness):
    options = {"q_reduction": reduction, "smoothness": smoothness, "critic_hidden_sizes": (14, 10)}
    learner = build(name, kind, Match, **options)
    for _ in range(3):
        learner.iterate()
    batch, read, actor = learner._draw(40), learner.buffer.read, learner.actor
    rows = batch.window[: learner.sequence]
    flat, noise = rows.flatten(), learner.noise(rows.numel(), Match.spaces.action)
    with torch.no_grad():  # as one of two equal shards
        target = learner._target(batch, noise)
        critic_term, metrics = learner._critic_term(batch, noise, 2 * len(flat))
        actor_terms = learner._actor_term(batch, noise, 2 * len(flat))

    critic_obs = learner._critic_obs(flat)
    critic_loss = sum(cross_entropy(x, target) for x in learner.critics(critic_obs, read("action", flat)))
    output = actor.unroll(learner._actor_obs(rows), read("memory", rows[0]), read("ended", rows)).flatten(
        0, 1
    )
    action, regularizer = learner._proposal(output, noise)
    after, _ = actor(read(NEXT_ACTOR_OBS, flat), read("memory", flat))
    change = (after - output[:, : action.shape[1]].tanh()).square().sum(1).mean()
    actor_loss = regularizer + smoothness * change - learner._q_value(critic_obs, action).mean()

    torch.testing.assert_close(
        2 * metrics, torch.stack([critic_loss, (target @ learner.critics.atoms).mean()])
    )
    for optimizer, loss, terms in [
        (learner.critic_optimizer, critic_loss, [critic_term]),
        (learner.actor_optimizer, actor_loss, actor_terms),
    ]:
        expected = optimizer.gradient(loss).clone()
        torch.testing.assert_close(2 * optimizer.gradient(terms), expected, atol=1e-6, rtol=1e-3)
