"""The hand-written gradients, against autograd."""

import pytest
import torch

from footwork.policies.algorithms.ppo import Batch
from footwork.policies.networks import ACTIVATIONS, MLP
from footwork.policies.networks.backward import autograd, through_mlp
from footwork.policies.networks.symmetry import Layout
from tests.policies.toys import Match
from tests.policies.training import build


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
def test_an_mlps_backward_pass(activation, dtype, tolerance):
    generator, layout = torch.Generator().manual_seed(0), Layout.of(Match.spaces, True)
    mlp = MLP(layout.actor, layout.action, layout, (10, 7, 6), activation, generator)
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
