import pytest

from footwork.formats.settings.overrides import flatten
from footwork.policies import LEARNERS
from footwork.tasks.registry import TASKS
from footwork.workflows.training import recipes
from footwork.workflows.training.provenance import command_line
from footwork.workflows.training.settings import defaults, from_saved, resolve


@pytest.mark.parametrize("algo", LEARNERS)
@pytest.mark.parametrize("task", TASKS)
def test_every_recipe_takes_the_preset_and_survives_saving(task, algo, tmp_path):
    settings = resolve({"task": task, "algo": algo}, preset="gpu")
    assert settings.learner != defaults(task, algo).learner
    assert from_saved(settings.model_dump(mode="json"), tmp_path) == settings


def test_the_recipe_yields_to_the_preset_the_file_and_the_changes_in_turn(tmp_path, monkeypatch):
    keys = ("initial_std", "horizon", "epochs", "minibatch")
    recipe = recipes.Recipe(7, 9, dict.fromkeys(keys, 1), {"rewards.speed": 9.0})
    monkeypatch.setitem(recipes.RECIPES, ("go2-walk", "ppo"), recipe)
    file = tmp_path / "mine.toml"
    file.write_text('task = "go2-walk"\nalgo = "ppo"\n[learner]\nepochs = 77\nminibatch = 77')
    settings, gpu = (
        resolve({"learner": {"minibatch": 99}}, file=file, preset="gpu"),
        LEARNERS["ppo"].gpu_preset,
    )
    assert [flatten(settings.learner)[key] for key in keys] == [1, gpu.settings["horizon"], 77, 99]
    assert (settings.steps, settings.envs, settings.env.rewards.speed) == (gpu.steps, gpu.envs, 9.0)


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
