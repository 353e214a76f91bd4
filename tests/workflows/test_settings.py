import importlib
import json
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from footwork.errors import UserError
from footwork.formats.settings import Settings
from footwork.formats.settings.overrides import flatten
from footwork.policies import LEARNERS
from footwork.tasks import registry
from footwork.tasks.registry import TASKS
from footwork.tasks.settings import FileName
from footwork.workflows.training import recipes
from footwork.workflows.training.checkpoints import warn_of_new_settings
from footwork.workflows.training.paths import shareable
from footwork.workflows.training.provenance import command_line
from footwork.workflows.training.resolving import defaults, from_saved, resolve
from tests.workflows.runs import train_arm


@pytest.mark.parametrize("algo", LEARNERS)
@pytest.mark.parametrize("task", TASKS)
def test_every_recipe_takes_the_preset_and_survives_saving(task, algo, tmp_path):
    settings = resolve({"task": task, "algo": algo}, preset="gpu")
    assert settings.learner != defaults(task, algo).learner
    assert from_saved(settings.model_dump(mode="json"), tmp_path) == settings


def test_the_recipe_yields_to_the_preset_the_file_and_the_changes_in_turn(tmp_path, monkeypatch):
    keys = ("initial_std", "horizon", "epochs", "minibatch")
    recipe = recipes.Recipe(7, 9, dict.fromkeys(keys, 1), {"rewards.track_lin_vel_xy": 9.0})
    monkeypatch.setitem(recipes.RECIPES, ("go2-walk", "ppo"), recipe)
    file = tmp_path / "mine.toml"
    file.write_text('task = "go2-walk"\nalgo = "ppo"\n[learner]\nepochs = 77\nminibatch = 77')
    settings, gpu = (
        resolve({"learner": {"minibatch": 99}}, file=file, preset="gpu"),
        LEARNERS["ppo"].gpu_preset,
    )
    assert [flatten(settings.learner)[key] for key in keys] == [1, gpu.settings["horizon"], 77, 99]
    assert (settings.steps, settings.envs, settings.env.rewards.track_lin_vel_xy) == (
        gpu.steps,
        gpu.envs,
        9.0,
    )


def test_the_command_line_has_only_what_differs_and_no_folders():
    assert command_line(defaults("go2-walk")) == "footwork train go2-walk"
    changes = {"algo": "td3", "robot": "/home/me/my dog", "learner.critic_hidden_sizes": [3, 5]}
    assert command_line(resolve({"task": "go2-walk", **changes})) == (
        "footwork train go2-walk --algo td3 --robot 'my dog' --learner.critic-hidden-sizes 3 5"
    )


def test_a_run_from_before_a_learners_setting_does_not_take_the_recipes_value(tmp_path):
    saved = defaults("go2-walk").model_dump(mode="json")
    del saved["learner"]["optimizer"], saved["learner"]["overlap"]
    learner = from_saved(saved, tmp_path).learner
    assert (learner.optimizer, learner.overlap) == ("adam", False)
    assert learner.critic_hidden_sizes == defaults("go2-walk").learner.critic_hidden_sizes


DERIVED = """
from dataclasses import replace
from footwork.formats.settings import Settings
from footwork.tasks import registry
from footwork.tasks.recipe import Recipe, Recipes

class Own(Settings):
    ramp: int = 1
    model: str = ""

def walk():
    return replace(registry.make("go2-walk"), episode_s=5.0, backend="mujoco")

def own(settings=Own()):
    assert settings.model
    return replace(walk(), recipes=Recipes({"sac": Recipe(7, 9, env={"ramp": 3, "absent": 4})}, "sac"))
"""


def test_a_derived_task_inherits_its_recipes_and_sets_the_backend(tmp_path):
    (tmp_path / "derived.py").write_text(DERIVED)
    usual, task = defaults("go2-walk"), registry.named(f"{tmp_path}/derived.py:walk")
    as_object = resolve({"task": "mine"}, built_in=False, like=registry.make(task))
    for settings in (defaults(task), as_object):
        assert (settings.learner, settings.steps, settings.backend) == (usual.learner, usual.steps, "mujoco")
    assert usual.steps != recipes.FALLBACK.steps and usual.backend == registry.make("go2-walk").backend
    assert defaults("walk", robot="go2").learner == usual.learner != defaults("walk", robot="g1").learner


def test_a_task_that_needs_a_setting_still_gets_its_recipe_and_its_own_schedules(tmp_path):
    (tmp_path / "needy.py").write_text(DERIVED)
    settings = resolve({"task": registry.named(f"{tmp_path}/needy.py:own"), "env.model": "x"})
    assert (settings.algo, settings.steps, settings.env.ramp, settings.env.model) == ("sac", 7, 3, "x")


def test_old_keys_are_not_taken_for_missing_ones_and_yield_to_flags(tmp_path, caplog):
    usual = defaults("go2-walk")
    saved = usual.model_dump(mode="json")
    saved["learner"]["critic_widths"] = saved["learner"].pop("critic_hidden_sizes")
    warn_of_new_settings(from_saved(saved, tmp_path), saved, tmp_path)
    assert from_saved(saved, tmp_path) == usual and not caplog.messages
    (file := tmp_path / "old.json").write_text(json.dumps(saved))
    settings = resolve({"learner.critic_hidden_sizes": [5]}, file=file, preset="gpu")
    assert settings.learner.critic_hidden_sizes == (5,)


def test_only_paths_and_addresses_are_cut(tmp_path):
    class Part(Settings):
        mesh: Path | None = Path("assets/t.stl")
        link: str = "arm/wrist"

    class Own(Settings):
        part: Part = Part()
        parts: tuple[Part, ...] = (Part(),)
        files: tuple[FileName, ...] = ("clips/a.csv",)
        topic: str = "/no_such_folder/image"
        untyped: str = str(tmp_path / "map.png")
        server: str = "ws://lab-computer:8000"

    part = {"mesh": "t.stl", "link": "arm/wrist"}
    assert shareable(Own()) == {
        "part": part,
        "parts": [part],
        "files": ["a.csv"],
        "topic": "/no_such_folder/image",
        "untyped": "map.png",
        "server": "SERVER",
    }


def test_the_device_is_current_while_the_physics_is_made(monkeypatch, tmp_path):
    current = []

    @contextmanager
    def device(chosen):
        current.append(chosen)
        yield
        current.pop()

    def create(*_):
        raise UserError(f"made on {current[-1]}")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr("footwork.physics.create", create)
    with pytest.raises(UserError, match="made on cuda:1"):
        train_arm(tmp_path, device="cuda:1")


def test_the_released_tables_and_motion_helpers_still_answer(monkeypatch):
    old, motions = (importlib.import_module(f"footwork.workflows.{x}") for x in ("recipes", "motions"))
    assert old.recipe("g1-walk", "ppo") is old.RECIPES["g1-walk", "ppo"] is not old.FALLBACK
    assert old.default_algo("so101-pick") == "td3" and "sac" in old.RESIDUALS
    monkeypatch.setitem(old.RECIPES, ("so101-reach", "sac"), old.Recipe(11, 3))
    assert defaults("so101-reach", "sac").steps == 11
    assert motions.spelled_out({"motion": "a.csv"}) == {"env.motion": (str(Path.cwd() / "a.csv"),)}
    env = defaults("g1-track").env
    assert motions.with_clips(env, None, {}) == env
