import copy
import math

import pytest
import torch

from footwork.policies.algorithms.optimizer import Optimizer, Soap
from footwork.policies.networks.layers import Linear
from footwork.policies.networks.symmetry import Blocks, unchanged
from footwork.tasks.interface import Mirror
from tests.policies.toys import Match, Offset
from tests.policies.training import build, digest, finish, load, miss, save, train


def layer():
    return Linear(unchanged(12), unchanged(5), torch.Generator().manual_seed(0))


def regression(seed):
    """Inputs that move together, with spreads 100 to 1 apart, and the outputs of a known layer."""
    generator = torch.Generator().manual_seed(seed)
    mixing = torch.linalg.qr(torch.randn(12, 12, generator=generator)).Q
    inputs = (torch.randn(256, 12, generator=generator) * torch.logspace(0, -2, 12)) @ mixing
    truth = torch.randn(5, 12, generator=generator)
    return inputs, inputs @ truth.T, truth


@pytest.mark.parametrize("seed", range(3))
def test_finds_the_weights_that_adam_is_slow_to_when_inputs_are_correlated(seed):
    inputs, outputs, truth = regression(seed)

    def error_after_training(kind):
        optimizer = kind(net := layer(), betas=(0.9, 0.99))
        for step in range(150):
            optimizer.step((net(inputs) - outputs).square().mean(), 0.1 * (1 - step / 150))
        return (net.weight.value - truth).norm().item() / truth.norm().item()

    assert error_after_training(Soap) < 0.02 and error_after_training(Optimizer) > 0.1


def test_updating_the_basis_finds_the_eigenvectors_and_keeps_the_momentum():
    inputs, outputs, _ = regression(0)
    optimizer = Soap(net := layer())
    optimizer.step((net(inputs) - outputs).square().mean(), 0.01)
    (preconditioner,), exp_avg = optimizer.preconditioners, optimizer.exp_avg.clone()
    preconditioner.project_back(exp_avg)
    for _ in range(60):
        preconditioner.update_basis(optimizer.exp_avg, optimizer.exp_avg_sq)
    preconditioner.project_back(optimizer.exp_avg)
    torch.testing.assert_close(optimizer.exp_avg, exp_avg, atol=1e-6, rtol=1e-4)
    for covariance, basis in zip(preconditioner.covariances, preconditioner.bases):
        expected = torch.linalg.eigvalsh(covariance).flip(0).diag()
        torch.testing.assert_close(basis.T @ covariance @ basis, expected, atol=1e-4 * expected.max(), rtol=0)


def test_a_broken_gradient_changes_nothing_and_a_zero_one_spoils_nothing():
    inputs, optimizer = regression(0)[0], Soap(net := layer())
    optimizer.step(0 * net(inputs).sum(), 0.1)
    optimizer.step(net(inputs).sum(), 0.1)
    before = copy.deepcopy(optimizer.tensors()), optimizer.weights.clone()
    optimizer.step(math.nan * net(inputs).sum(), 0.1)
    assert digest(optimizer.tensors()) == digest(before[0] | {"skipped": torch.tensor(1.0)})
    assert torch.equal(optimizer.weights, before[1]) and optimizer.weights.isfinite().all()


@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_ppo_learns_with_it(kind):
    assert miss(train("ppo", kind, Offset, iterations=25, optimizer="soap").actor, Offset) < 0.04


def test_keeps_the_mirror():
    learner, mirrors = train("ppo", "mlp", Match, optimizer="soap"), Match.spaces.symmetry
    actor_obs = learner.env.observations.actor
    action, image = (learner.actor(x, learner.memory)[0] for x in (actor_obs, mirrors.actor(actor_obs)))
    assert action.abs().max() > 0.05
    torch.testing.assert_close(image, mirrors.action(action))


def test_the_blocks_of_a_tied_matrix_have_its_singular_values_and_give_it_back():
    generator = torch.Generator().manual_seed(0)
    inputs = Mirror((3, 1, 2, 0, 5, 4, 6), (-1.0, 1.0, -1.0, -1.0, 1.0, 1.0, 1.0))
    net = Linear(inputs, Mirror((0, 2, 1, 4, 3), (-1.0, 1.0, 1.0, -1.0, -1.0)), generator)
    blocks, tie = Blocks([net.weight, net.bias]), Optimizer(net).tie
    untied = torch.randn(40, generator=generator)
    tied, packed = (untied + tie(untied)) / 2, blocks.pack(untied)
    assert blocks.shapes == [(2, 3, 4), (5,)]
    found = torch.linalg.svdvals(packed[:24].view(2, 3, 4)).flatten().topk(5).values
    torch.testing.assert_close(found, torch.linalg.svdvals(tied[:35].view(5, 7)))
    torch.testing.assert_close(back := blocks.unpack(packed), tied)
    assert torch.equal(back, tie(back))


@pytest.mark.parametrize("split", [True, False])
def test_resumes_bit_for_bit_from_blocks_or_from_whole_matrices(split):
    unbroken, resumed = (build("ppo", "mlp", Match, iterations=4, optimizer="soap") for _ in range(2))
    if not split:
        unbroken.optimizer.lay_out_as({"axes": {"0": {"row_basis": torch.eye(32)}}})
    unbroken.iterate()
    load(resumed, save(unbroken))
    assert resumed.optimizer.preconditioners[0].bases[0].shape == ((2, 16, 16) if split else (32, 32))
    assert save(finish(resumed)) == save(finish(unbroken))
