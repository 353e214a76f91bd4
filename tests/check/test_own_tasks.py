"""Tasks that no built-in scenario fits."""

import json
from dataclasses import replace

import numpy as np
import pytest

from footwork.cli import main
from footwork.errors import UserError
from footwork.formats.policy_file import Command
from footwork.sim2real.check.report import table
from footwork.tasks import registry
from footwork.tasks.scenario import OWN, Axis, EpisodeRules, Outcome, Scenario, scenario_name
from footwork.workflows.checking import check
from tests.check.files import affine_policy, shipped_info

GET_UP = """
from dataclasses import replace

from footwork.tasks import registry


def make():
    return replace(
        registry.make("go2-walk"),
        starts_from="anywhere",
        terminations={},
        success=lambda world: world.base_height > 0.2,
        metrics={"height": lambda world: world.base_height},
        episode_s=0.6,
    )
"""


def holding(tmp_path, task, /, offset=0.0, **changes):
    info = shipped_info(task, **changes)
    return affine_policy(tmp_path / "still.onnx", info, np.add(info.default_joint_pos, offset))


@pytest.mark.parametrize(("offset", "status"), [(0.0, 0), ((0, 0.6, -1.2) * 4, 1)])
def test_a_get_up_task_is_judged_by_its_success(tmp_path, capsys, offset, status):
    (tmp_path / "up.py").write_text(GET_UP)
    policy = holding(tmp_path, "go2-walk", offset, starts_from="anywhere")
    flags = ["--task", f"{tmp_path}/up.py:make", "--trials", "1", "--levels", "0", "--json"]
    assert main(["check", str(policy), *flags]) == status
    assert (json.loads(capsys.readouterr().out)["nominal"]["metrics"]["height"] > 0.2) == (status == 0)


def test_velocity_commands_are_known_by_their_axes_under_any_names_and_order(tmp_path):
    axes = {"spin": ("turn", 0.0), "ahead": ("forward", 1.0), "aside": ("left", 0.0)}
    commands = tuple(Command(name=name, axis=axis, range=(0.0, top)) for name, (axis, top) in axes.items())
    policy = holding(tmp_path, "go2-walk", commands=commands, scenario="velocity")
    failure = check(policy, trials=1, levels=0, each=0.5).nominal.failure  # it only stands
    assert failure.startswith("ahead was") and failure.endswith("for a command of 0.60")


def test_a_floating_base_without_commands_is_searched_on_another_model(tmp_path):
    walk = registry.make("go2-walk")
    task = replace(
        walk, commands=None, actor={"q": walk.actor["joint_pos"]}, critic={}, metrics={}, episode_s=0.4
    )
    task = replace(
        task, rewards={"alive": walk.rewards["alive"]}, success=lambda world: world.base_height > 0.22
    )
    policy = holding(tmp_path, "go2-walk", commands=())
    result = check(policy, task=task, model=walk.robot.mjcf, trials=1, levels=1)
    assert list(result.margins) == ["friction", "payload", "delay", "gain", "noise", "push"]
    assert result.margins["gain"].below and result.margins["push"].unit == "m/s"
    assert "episode_seconds 0.4" in table(result)


def test_a_task_with_objects_can_set_its_own_rules(tmp_path):
    rules = EpisodeRules(error_limit=0.0, per_trial=3)
    pick = replace(registry.make("so101-pick"), episode_s=0.3, scenario=lambda _: rules)
    policy = holding(tmp_path, "so101-reach", commands=())
    for lowest_m, failure in ((0.01, None), (0.03, "failed 3 of 3 episodes")):  # the second needs a stack
        task = replace(pick, success=lambda world, z=lowest_m: pick.objects.pos(world)[:, 0, 2] > z)
        assert check(policy, task=task, trials=1, levels=0).nominal.failure == failure


class Sag(Scenario):
    error_name, error_limit = "sag, rad", 0.1

    def __init__(self, setup):
        self._setup, self._model = setup, setup.load_model(floating=False)
        self.axes = {"payload": Axis("kg", 0.0, (0.0, 3.0), 0.05)}

    def __call__(self, conditions):
        policy = self._setup.policy
        plant = self._model.plant(policy, conditions, self._model.model.body("gripper").id)
        plant.start(np.array(policy.info.default_joint_pos), np.random.default_rng(0))
        for _ in range(10):
            plant.tick()
        sag = float(np.abs(plant.data.qpos - policy.info.default_joint_pos).max())
        return Outcome("sagged" if sag > self.error_limit else None, sag)


def test_a_task_brings_a_scenario_of_its_own(tmp_path):
    task = replace(registry.make("so101-reach"), scenario=Sag)
    policy = holding(tmp_path, "so101-reach", scenario=scenario_name(Sag), task="mine.py:make")
    margin = check(policy, task=task).margins["payload"]
    assert 0.3 < margin.survived[1] < margin.above.value < 1.2 and margin.above.failure == "sagged"
    assert scenario_name(Sag) == OWN
    with pytest.raises(UserError, match="runs only if you name it"):
        check(policy)
