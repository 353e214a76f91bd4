"""The mirror's ties, the optimizer, the normalizer and the GRU, each against an independent result."""

import copy
import math

import pytest
import torch
from torch import nn

from footwork.policies.algorithms.optimizer import Optimizer
from footwork.policies.networks.actor import CLIP, Actor, Normalizer
from footwork.policies.networks.critics import Critics
from footwork.policies.networks.layers import GRU, Linear, NetworkSettings
from footwork.policies.networks.symmetry import Layout, unchanged
from footwork.tasks.interface import Mirror

# Swaps and fixed elements, each with and without a change of sign.
OBS = Mirror((1, 0, 2, 3, 5, 4), (1.0, 1.0, -1.0, 1.0, -1.0, -1.0))
ACTION = Mirror((2, 1, 0), (-1.0, -1.0, -1.0))
LAYOUT = Layout(OBS, OBS, ACTION, symmetric=True)


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def assert_tie_equals_augmentation(network, loss, batch, image):
    optimizer = Optimizer(network, max_norm=0.1, weight_decay=0.1)
    for _ in range(20):
        optimizer.step(loss(*batch), 0.01)
        assert torch.equal(optimizer.tie(optimizer.weights), optimizer.weights)

    def plain_gradient(value):
        return torch.cat([part.flatten() for part in torch.autograd.grad(value, optimizer.parameters)])

    augmented = plain_gradient((loss(*batch) + loss(*image)) / 2)
    torch.testing.assert_close(optimizer.gradient(loss(*batch)), augmented, atol=1e-6, rtol=1e-4)
    assert (plain_gradient(loss(*batch)) - augmented).abs().max() > 1e-3


@pytest.mark.parametrize(("kind", "activation"), [("mlp", "relu"), ("mlp", "elu"), ("gru", "silu")])
def test_the_actors_tied_gradient_is_that_of_an_augmented_batch(generator, kind, activation):
    settings = NetworkSettings(kind=kind, hidden_sizes=(9, 6), gru_size=5, activation=activation)
    actor, outputs = (
        Actor(LAYOUT, settings, generator, with_std=True),
        Mirror.join([ACTION, LAYOUT.action_std]),
    )
    actor_obs, wanted = torch.randn(2, 4, 8, 6, generator=generator)
    memory, ended = torch.zeros(8, actor.memory_size), actor_obs[..., 3] > 1

    def loss(actor_obs, wanted):
        return (actor.unroll(actor_obs, memory, ended) - wanted).square().mean()

    assert_tie_equals_augmentation(actor, loss, (actor_obs, wanted), (OBS(actor_obs), outputs(wanted)))


def test_the_critics_tied_gradient_is_that_of_an_augmented_batch(generator):
    critics = Critics(LAYOUT, (9, 6), "relu", 5, generator)
    critic_obs, action, wanted = torch.randn(16, 14, generator=generator).split([6, 3, 5], 1)

    def loss(critic_obs, action):
        return (critics(critic_obs, action) - wanted).square().mean()

    assert_tie_equals_augmentation(critics, loss, (critic_obs, action), (OBS(critic_obs), ACTION(action)))


def test_the_optimizer_is_clipped_adamw_that_skips_broken_gradients(generator):
    layer = Linear(unchanged(4), unchanged(3), generator)
    twin = copy.deepcopy(layer)
    optimizer = Optimizer(layer, max_norm=1.0, weight_decay=0.1)
    reference = torch.optim.AdamW(twin.parameters(), lr=0.01, weight_decay=0.1)
    for size in (10, 0.01, math.nan, 3, math.inf, 0.1):
        inputs = torch.randn(8, 4, generator=generator)
        optimizer.step(size * layer(inputs).square().mean(), 0.01)
        if math.isfinite(size):
            reference.zero_grad()
            (size * twin(inputs).square().mean()).backward()
            nn.utils.clip_grad_norm_(twin.parameters(), 1.0)
            reference.step()
    torch.testing.assert_close(list(layer.parameters()), list(twin.parameters()))
    assert optimizer.skipped == 2


def test_the_gru_is_torchs_with_the_memory_cleared_at_each_end(generator):
    gru, cell = GRU(unchanged(3), unchanged(4), generator), nn.GRUCell(3, 4)
    cell.weight_ih, cell.bias_ih = gru.from_input.parameters()
    cell.weight_hh, cell.bias_hh = gru.from_memory.parameters()
    inputs, memory = torch.randn(6, 5, 3, generator=generator), torch.randn(5, 4, generator=generator)
    ended = inputs[..., 0] > 0.5
    for t, found in enumerate(gru.unroll(inputs, memory, ended)):
        memory = cell(inputs[t], memory)
        torch.testing.assert_close(found, memory)
        memory = memory * ~ended[t, :, None]


def test_statistics_are_right_far_from_zero(generator):
    normalizer, data = Normalizer(unchanged(2)), 100 + 0.01 * torch.randn(50_000, 2, generator=generator)
    data[25_000:] += 0.02
    for part in data.split([1, 9_999, 30_000, 10_000]):
        normalizer.update(part)
    torch.testing.assert_close(normalizer.mean, data.double().mean(0), atol=1e-7, rtol=0)
    torch.testing.assert_close(normalizer.variance, data.double().var(0, correction=0), atol=0, rtol=1e-5)
    torch.testing.assert_close(normalizer(data).std(0), torch.ones(2), atol=1e-3, rtol=0)
    assert normalizer(torch.tensor([[0.0, 1e30]])).tolist() == [[-CLIP, CLIP]]


def test_tied_statistics_are_those_of_augmented_data(generator):
    data = torch.arange(6) + torch.arange(1, 7) * torch.randn(100, 6, generator=generator)
    tied, plain = Normalizer(OBS), Normalizer(unchanged(6))
    tied.update(data)
    plain.update(torch.cat([data, OBS(data)]))
    torch.testing.assert_close(tied(data), plain(data))
    assert torch.equal(tied(OBS(data)), OBS(tied(data)))


def test_an_input_that_never_varied_or_overflowed_keeps_its_units():
    normalizer = Normalizer(unchanged(2))
    normalizer.update(torch.tensor([[3.0, 0.0], [3.0, 1e30]]))
    assert normalizer(torch.tensor([[3.5, 2.0]])).tolist() == [[0.5, 2.0]]
