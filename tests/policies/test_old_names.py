"""Checkpoints keep their keys, and programs their old names, although the code uses other words now."""

import pytest

from footwork.policies import LEARNERS
from tests.policies.toys import Match
from tests.policies.training import build, leaves


@pytest.mark.parametrize(
    ("name", "settings", "keys"),
    [
        (
            "ppo",
            {"overlap": True, "optimizer": "soap"},
            "rollout/seen rollout/known rollout/final rollout/actions optimizer/momentum optimizer/power "
            "optimizer/axes/0/row_basis",
        ),
        ("td3", {}, "buffer/seen buffer/known buffer/final_seen buffer/final_known wander"),
    ],
)
def test_a_checkpoint_keeps_the_released_keys(name, settings, keys):
    assert set(keys.split()) <= set(leaves(build(name, "mlp", Match, **settings).state_dict()))


def test_old_settings_mean_the_same_as_their_successors():
    old = {"reuse": 3, "actor_every": 5, "actor_delay": 7, "twins": "min", "network": {"memory": 9}}
    new = {"replay_ratio": 3, "policy_delay": 5, "critic_warmup": 7, "q_reduction": "min"}
    settings = LEARNERS["td3"].Settings
    assert settings(**old) == settings(**new, network={"gru_size": 9})


def test_a_metric_answers_to_its_old_name_but_is_listed_once():
    metrics = build("sac", "mlp", Match).iterate()
    assert metrics["buffer_share"] == metrics["buffer_fraction"] == 4 / 17
    assert "buffer_share" not in list(metrics)
