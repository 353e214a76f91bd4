"""The counter-based random numbers, against the statistics of independent uniform ones."""

import torch
from scipy import stats

from footwork.physics import random


def block(step=0, stream=0, seed=0):
    return random.uniform(random.key_of(seed, step), stream, torch.arange(512), 0, 64)


def test_they_are_uniform():
    assert stats.kstest(block().flatten(), "uniform").pvalue > 0.01
    assert block().min() >= 0 and block().max() < 1


def test_neighbours_in_every_direction_are_uncorrelated():
    x = block()
    pairs = [
        (x[1:], x[:-1]),
        (x[:, 1:], x[:, :-1]),
        (x, block(step=1)),
        (x, block(stream=1)),
        (x, block(seed=1)),
    ]
    for a, b in pairs:
        assert abs(torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1]) < 4 / a.numel() ** 0.5


def test_an_environments_numbers_do_not_depend_on_who_else_draws():
    some = torch.tensor([7, 300])
    assert torch.equal(random.uniform(random.key_of(0, 0), 0, some, 5, 10), block()[some, 5:15])
