import pytest
import torch

from footwork.errors import UserError
from footwork.policies.algorithms.buffer import ReplayBuffer, n_step
from footwork.policies.algorithms.memory import free_bytes
from footwork.policies.networks.critics import Critics
from footwork.policies.networks.symmetry import Layout
from tests.policies.toys import Match
from tests.policies.training import build, digest, load, miss, save, train

CPU = torch.device("cpu")


@pytest.mark.parametrize("n", [1, 3, 9])
def test_n_step_returns_match_a_plain_loop(n):
    rewards, chance = torch.rand(2, 9, 20, generator=torch.Generator().manual_seed(0))
    terminated, ended = chance < 0.15, chance < 0.3
    returns, discounts, last = n_step(rewards, terminated, ended, 0.9, n)
    assert returns.shape == (10 - n, 20)
    for env in range(20):
        for start in range(10 - n):
            total, discount = 0.0, 1.0
            for t in range(start, start + n):
                total += discount * rewards[t, env].item()
                discount *= 0 if terminated[t, env] else 0.9
                if ended[t, env]:
                    break
            found = (returns[start, env].item(), discounts[start, env].item(), last[start, env].item())
            assert found == pytest.approx((total, discount, t), abs=1e-5)


@pytest.mark.parametrize("written", [3, 7, 10, 14])
def test_windows_cover_the_ring_and_never_cross_its_seam(written):
    buffer = ReplayBuffer(7, {"id": torch.zeros(2)}, CPU)
    for t in range(written):
        buffer.add({"id": torch.tensor([t, 100 + t])})
    ids = buffer.read("id", buffer.windows(3, 500, torch.Generator().manual_seed(0)))
    assert (ids.diff(dim=0) == 1).all()
    assert set(ids[0].tolist()) == {
        env + t for env in (0, 100) for t in range(max(0, written - 7), written - 2)
    }
    assert buffer.read("id", buffer.latest(1)).tolist() == [written - 1, 99 + written]


def test_projection_keeps_the_mean_inside_the_range_and_the_mass_outside():
    generator = torch.Generator().manual_seed(0)
    critics = Critics(Layout.of(Match.spaces, True), (4,), "relu", 11, generator)
    probabilities = torch.rand(5, 11, generator=generator).softmax(1)
    shift, discount = torch.tensor([0.3, 0, 2, 99, -99]), torch.tensor([0.9, 1, 0, 0.9, 0.9])
    projected = critics.project(probabilities, shift, discount)
    expected = (shift + discount * (probabilities @ critics.atoms)).clamp(-5, 5)
    torch.testing.assert_close(projected @ critics.atoms, expected)
    torch.testing.assert_close(projected.sum(1), torch.ones(5))


def test_the_lower_twin_is_chosen_for_each_sample():
    generator = torch.Generator().manual_seed(0)
    critics = Critics(Layout.of(Match.spaces, False), (16,), "relu", 11, generator)
    inputs = torch.randn(50, 5, generator=generator).split([3, 2], 1)
    values = critics(*inputs).softmax(2) @ critics.atoms
    torch.testing.assert_close(critics.distribution(*inputs, lower=True) @ critics.atoms, values.amin(0))
    torch.testing.assert_close(critics.distribution(*inputs, lower=False) @ critics.atoms, values.mean(0))


@pytest.mark.parametrize(("name", "factor", "offset"), [("sac", 1e-3, 0), ("td3", 1e3, -1)])
def test_one_value_range_fits_any_reward(name, factor, offset):
    class Scaled(Match):
        def reward(self, action):
            return factor * (super().reward(action) + offset)

    assert miss(train(name, "mlp", Scaled, iterations=25, q_reduction="min").actor, Match) < 0.04


@pytest.mark.parametrize(("target", "rises"), [(0.4, True), (0.01, False)])
def test_the_temperature_moves_towards_the_target_noise(target, rises):
    metrics = train("sac", "mlp", Match, iterations=5, target_std=target, initial_temperature=0.01).iterate()
    assert (metrics["temperature"] > 0.01) == rises


@pytest.mark.parametrize("name", ["sac", "td3"])
@pytest.mark.parametrize("kind", ["mlp", "gru"])
def test_without_a_saved_buffer_a_resumed_run_refills_it_before_learning(name, kind):
    first = train(name, kind, Match, iterations=4, save_buffer=False)
    assert "buffer" not in first.state_dict()
    second = load(build(name, kind, Match, seed=1, save_buffer=False), save(first))
    assert digest(second.state_dict()) == digest(first.state_dict())
    assert ["critic_loss" in second.iterate() for _ in range(4)] == [False, False, False, True]


def test_a_buffer_beyond_the_machines_memory_is_refused_with_its_size():
    # A step of this task takes 13 floats and two flags.
    with pytest.raises(UserError, match=r"needs 54,000\.00 GB.*buffer_size"):
        build("sac", "mlp", Match, buffer_size=10**12)


@pytest.mark.parametrize(
    ("settings", "remedy"), [({"buffer_size": 100}, "512 or more"), ({"min_std": 0.9}, "lower min_std")]
)
def test_settings_that_cannot_work_are_refused(settings, remedy):
    with pytest.raises(UserError, match=remedy):
        build("td3", "mlp", Match, **settings)


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "max"}, 10240),
        (
            "0::/a/b",
            {
                "a/b/memory.max": "max",
                "a/memory.max": "5000",
                "a/memory.current": "3000",
                "a/memory.stat": "active_file 7\ninactive_file 500",
            },
            2500,
        ),
        (
            "5:cpu:/\n4:memory:/hidden",
            {"memory/memory.limit_in_bytes": "4000", "memory/memory.usage_in_bytes": "1000"},
            3000,
        ),
    ],
)
def test_free_memory_respects_control_groups(tmp_path, groups, files, expected):
    system = {"proc/meminfo": "MemTotal: 99 kB\nMemAvailable:   10 kB", "proc/self/cgroup": groups}
    for name, text in (system | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert free_bytes(CPU, tmp_path) == expected


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_smoothness_makes_actions_change_less_between_observations(name):
    class Flickering(Match):
        def look(self):
            actor_obs, critic_obs = super().look()
            return actor_obs * (1 + self.age[:, None] % 2), critic_obs

    def change(smoothness):
        actor = train(name, "mlp", Flickering, iterations=40, smoothness=smoothness).actor
        goals, memory = Match(256, seed=1).goal, torch.zeros(256, 0)
        return (actor(2 * goals, memory)[0] - actor(goals, memory)[0]).square().mean()

    assert change(50.0) < 0.25 * change(0.0)
