"""Demonstrations, behaviour cloning and a residual on a Gymnasium environment."""

import json
from contextlib import suppress

import gymnasium
import numpy as np
import pytest
import torch

import footwork
from footwork import UserError
from footwork.cli import main
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.state_demos import StateDemos, read_state_demos
from footwork.policies.bases.external import ExternalBase
from footwork.tasks.adapters.gym import GymEnvironment, GymSettings
from footwork.tasks.adapters.residual import ResidualEnvironment
from tests.workflows.aim import AIM, HALF, MIDDLE, Aim, error_of

JUDGED = "gym:JudgedAim-v0"


class Judged(Aim):
    """It tells of success under `key`, on the steps in `when`, if the action was near the best."""

    def __init__(self, key="is_success", when=(0, 1, 2, 3)):
        self.key, self.when = key, when

    def reset(self, *, seed=None, options=None):
        self.steps = -1
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        seen, reward, *ends, _ = super().step(action)
        return seen, reward, *ends, {self.key: reward > 0.96 and self.steps in self.when}


if "JudgedAim-v0" not in gymnasium.registry:  # this file also runs as the expert's
    gymnasium.register("JudgedAim-v0", Judged, max_episode_steps=4)


def expert(observation):
    return MIDDLE + HALF * (observation - 50) / 20


def biased(observation):
    return expert(observation) + 0.25 * HALF


@pytest.mark.parametrize(
    ("key", "when", "rate"), [("is_success", 3, 1), ("is_success", 1, 0), ("success", 1, 1)]
)
def test_is_success_counts_at_the_end_and_success_at_any_step(key, when, rate):
    env = {"options": json.dumps({"key": key, "when": [when]})}
    assert footwork.evaluate(expert, task=JUDGED, env=env, episodes=20).metrics["success_rate"].mean == rate
    assert "success_rate" not in footwork.evaluate(expert, task=AIM, episodes=2).metrics


def test_a_clone_of_the_demonstrations_acts_as_the_expert(tmp_path, capsys):
    demos, base = tmp_path / "demos", tmp_path / "base"
    assert main(f"demos {JUDGED} --policy {__file__}:expert --episodes 20 --out {demos}".split()) == 0
    recorded = read_state_demos(demos)
    np.testing.assert_allclose(recorded.action, expert(recorded.observation))
    assert np.bincount(recorded.episode_index).tolist() == [4] * 20
    assert main(f"imitate {demos} --updates 150 --hidden-sizes 32 --out {base}".split()) == 0
    assert error_of(base / "base.onnx") < 0.05
    capsys.readouterr()
    assert main(f"eval {base} --episodes 20 --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["success_rate"] == 1

    done = footwork.finetune(JUDGED, base=base, out=tmp_path / "run", steps=16, episodes=0, progress=False)
    assert footwork.evaluate(done.folder, episodes=20).metrics["success_rate"].mean == 1  # from the pair
    with pytest.raises(UserError, match="trained on another base"):
        footwork.finetune(out=done.folder, resume=True, base=expert, steps=32)
    with pytest.raises(UserError, match="only 0 of 100 episodes succeeded"):
        footwork.demonstrate(JUDGED, tmp_path / "none", policy=biased)
    (demos / "episodes.npz").write_bytes(b"PK")
    assert main(["imitate", str(demos)]) == 2 and "is damaged" in capsys.readouterr().err


def test_demonstrations_with_any_byte_changed_are_refused_or_read_as_they_were(tmp_path):
    action = np.arange(40, dtype=np.float32).reshape(20, 2)
    StateDemos(AIM, {}, action % 3, action, np.arange(20) // 4).write(tmp_path)
    whole = (tmp_path / "episodes.npz").read_bytes()
    for place in range(0, len(whole), 3):
        (tmp_path / "episodes.npz").write_bytes(
            whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        )
        with suppress(UserError):
            assert np.array_equal(read_state_demos(tmp_path).action, action)


def test_a_residual_mends_a_biased_base_within_its_bound(tmp_path):
    learner = {"gamma": 0.1, "warmup": 10, "critic_warmup": 50, "critic_hidden_sizes": [32, 32], "batch": 128}
    learner |= {"network.hidden_sizes": [16], "learning_rate": 5e-3, "replay_ratio": 16, "n_step": 1}
    options = {"steps": 2000, "learner": learner, "episodes": 40, "threads": 1, "progress": False}
    done = footwork.finetune(JUDGED, base=biased, out=tmp_path, **options)
    assert done.before.mean == 0 and done.after.mean > 0.9 and done.helped
    random = np.random.default_rng(0)
    base_action = MIDDLE + HALF * random.uniform(-1, 1, (200, 2))
    action = ExternalPolicyFile(done.policy)(random.normal(50, 500, (200, 2)), base_action)
    assert 0.25 < np.abs((action - base_action) / HALF).max() <= 0.3 + 1e-5
    assert np.abs((action - MIDDLE) / HALF).max() <= 1 + 1e-6
    assert footwork.export(tmp_path, tmp_path / "again.onnx").read_bytes() == done.policy.read_bytes()
    with pytest.raises(UserError, match="give --base"):
        footwork.evaluate(tmp_path)


def test_a_bases_state_starts_anew_with_each_episode():
    def counting(observation, state=(0,)):
        return MIDDLE + HALF * state / 10, state + 1

    env = ResidualEnvironment(GymEnvironment(AIM, GymSettings(), 2, 0), ExternalBase(counting), 0.3)
    steps = [env.step(torch.zeros(2, 2)) for _ in range(5)]
    assert [round(10 * float(x.observations.actor[1, -1])) for x in steps] == [1, 2, 3, 0, 1]
    assert [round(10 * float(x.final.actor[1, -1])) for x in steps] == [1, 2, 3, 4, 1]
