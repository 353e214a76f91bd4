"""Calls that were written for the last release, under its names."""

import importlib

import pytest

from footwork import PolicyFile, robots
from footwork.formats.locating import find_policy
from footwork.tasks import registry
from footwork.tasks.scenario import Conditions

GO2 = robots.load("go2")


def old(module):
    return importlib.import_module(f"footwork.{module}")


def test_walking_runs_on_a_loaded_scene():
    policy = PolicyFile(find_policy("go2-walk"))
    scene = old("sim2real.check.scene").load(GO2.mjcf, policy.info, legged=True, furnish=None)
    assert old("sim2real.check.walking").Walking(scene, policy, 1, 0)(Conditions()).failure is None


def test_the_emulators_model_is_built_with_its_payload():
    model = old("sim2real.emulator.scene").build(GO2, None, 2.0, None)
    assert model.body_mass.sum() == pytest.approx(GO2.model.body_mass.sum() + 2)


def test_the_hand_keeps_its_axes():
    policy, task = PolicyFile(find_policy("leap-spin")), registry.make("leap-spin")
    axes = old("workflows.checking_hand").InHand(policy, task, 1, 0, None).axes
    assert list(axes) == ["friction", "joint_friction", "payload", "delay", "gain", "noise", "push"]
    assert (axes["friction"].nominal, axes["delay"].span) == (pytest.approx(0.7), (0, 400))
