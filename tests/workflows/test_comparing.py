"""Several policies on the same episodes."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

import footwork
from footwork.cli import main
from footwork.cli.eval_command import _split_off_policies
from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.sim2real import intervals, scoring
from footwork.tasks import registry
from footwork.tasks.randomization import Pushes, last_push
from tests.check.files import affine_policy, shipped_info

QUICK = ["--episodes", "2", "--backend", "mujoco", "--env.episode-s", "0.2"]


def statue(path, offset=0.0, **changes):
    info = shipped_info("go2-walk", **changes)
    return str(affine_policy(path, info, np.add(info.default_joint_pos, offset)))


def test_differences_are_paired():
    random = np.random.default_rng(0)
    first = random.normal(0, 10, 30)
    second, won = first + random.normal(1, 0.5, 30), np.arange(30.0) < 24
    found = intervals.paired_differences(
        {"return": second, "success_rate": won * 1.0, "rare": np.full(30, np.nan)},
        {"return": first, "success_rate": np.roll(won, 2) * (np.arange(30) > 7) * 1.0, "rare": first},
    )
    assert found["return"].interval == pytest.approx(stats.ttest_rel(second, first).confidence_interval())
    half = 1.96 * ((12 / 32 - (6 / 32) ** 2) / 32) ** 0.5  # eight episodes won and two lost
    assert found["success_rate"].interval == pytest.approx((6 / 32 - half, 6 / 32 + half), abs=1e-4)
    assert "rare" not in found


def test_episodes_stay_the_same_when_one_policy_falls_or_has_other_gains_and_another_rate(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(scoring, "MAX_ENVS", 4)
    walk, seen = registry.make("go2-walk"), []

    def watch(world):
        friction, kp = (world.sim.parameter(x)[:, 0] for x in (Parameter.FRICTION, Parameter.KP))
        row = [*world.command.T, *last_push(world).T, friction, world.episode_steps, kp]
        seen.append(np.stack([x.numpy().copy() for x in row]))
        return world.base_height

    task = replace(
        walk,
        commands=walk.commands.model_copy(update={"mean_interval_s": 0.05}),
        randomizers=walk.randomizers | {"pushes": Pushes(0.1, mean_interval_s=0.05)},
        terminations={"bent": lambda world: (world.memory.target[:, 2] < -2) & (torch.arange(4) % 2 == 0)},
        metrics={"height": watch},
        episode_s=0.2,
    )
    stiff = {"kp": tuple(2 * walk.robot.kp), "control_dt": 0.04}
    policies = statue(tmp_path / "a.onnx"), statue(tmp_path / "b.onnx", (0, 0, -1.0) * 4, **stiff)
    result = footwork.compare(policies, task=task, episodes=8, backend="mujoco")
    assert result.differences[1]["success_rate"].mean == -0.5
    first, second = np.split(np.array([x for x in seen if x[6].any()]), 2)
    np.testing.assert_array_equal(first[:, :7], second[:, :7])
    np.testing.assert_allclose(2 * first[:, 7], second[:, 7], rtol=1e-6)
    assert len(np.unique(first[:, 5])) == 8 and first[:, 4].any()


def test_a_policy_equals_itself_and_one_alone_keeps_its_keys(tmp_path, capsys):
    policy = statue(tmp_path / "a.onnx")
    assert main(["eval", policy, "--json", *QUICK, "--command", "0.3", "0", "0"]) == 0
    alone = json.loads(capsys.readouterr().out)
    assert {"return", "success_rate", "intervals", "task", "backend", "seed", "power_w"} <= alone.keys()
    assert main(["eval", policy, "--json", *QUICK, "--command", "0.3", "0", "0", policy]) == 0
    _, second = json.loads(capsys.readouterr().out)["policies"]
    assert second["return"] == alone["return"] and second["differences"]["intervals"]["return"] == [0, 0]
    assert main(["eval", policy, "go2-walk", *QUICK]) == 0
    assert "B - A" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "rest", "others"),
    [
        ("--seed 1 a --json b --task=t c", "a --seed 1 --json --task=t", "b c"),
        ("--command -1 0 0 go2-walk x.onnx", "go2-walk --command -1 0 0", "x.onnx"),
        ("a --base b.onnx --env.motion c.csv d.csv", "a --base b.onnx --env.motion c.csv d.csv", ""),
    ],
)
def test_policies_may_stand_anywhere_on_the_line(line, rest, others):
    assert _split_off_policies(line.split()) == (rest.split(), others.split())


@pytest.mark.parametrize(
    ("policies", "options", "words"),
    [
        ([], {}, "at least one"),
        (["go2-walk", "so101-reach"], {}, "its joints are not those of go2"),
        (["go2-walk", "go2-walk"], {"base": "so101-pick-base"}, "leave out --base"),
        (["go2-walk"], {"command": [1.0], "episodes": 1, "backend": "mujoco"}, "3 finite numbers"),
    ],
)
def test_mistakes_are_named(policies, options, words):
    with pytest.raises(UserError, match=words):
        footwork.compare(policies, **options)


@pytest.mark.slow
def test_gymnasium_policies_compare_from_the_same_seeds(tmp_path):
    first, second = (
        footwork.train("gym:Pendulum-v1", out=tmp_path / name, steps=64, envs=2, seed=seed).policy
        for seed, name in enumerate("ab")
    )
    result = footwork.compare(first, second, first, episodes=4)
    assert result.evaluations[1] == footwork.evaluate(second, episodes=4)
    assert result.differences[1]["return"].mean != 0 == result.differences[2]["return"].mean
    with pytest.raises(UserError, match="of one kind"):
        footwork.compare(first, "go2-walk")
