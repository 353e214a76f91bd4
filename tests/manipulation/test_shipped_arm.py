"""The shipped files of the arm, on episodes that no training used."""

import pytest

import footwork
from footwork.formats.vla.text_encoder import TextEncoder


def success(policy, episodes, **options):
    return footwork.evaluate(policy, episodes=episodes, seed=987, **options).metrics["success_rate"].mean


def test_it_reaches_on_the_backend_that_it_was_not_trained_on():
    assert success("so101-reach", 20, backend="mujoco") >= 0.9


@pytest.mark.parametrize("policy", ["lift", "stack", "push", "so101-pick-state"])
def test_a_state_policy_succeeds_on_the_backend_that_it_was_not_trained_on(policy):
    assert success(policy, 16, backend="mujoco") >= 0.8


def test_the_pair_and_the_bases_alone_do_their_jobs_with_no_download(monkeypatch):
    monkeypatch.setattr(
        TextEncoder, "__init__", lambda *_: pytest.fail("a stock instruction loaded the encoder")
    )
    assert success("so101-pick", 30) >= 0.75  # with the slipping grasps of its training
    assert success("so101-pick-base", 30) >= 0.85
    for task in ("so101-stack", "so101-push"):
        assert footwork.evaluate("so101-stack", task=task, episodes=80).metrics["success_rate"].mean >= 0.6
