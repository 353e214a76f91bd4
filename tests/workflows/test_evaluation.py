import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import footwork
from footwork import robots
from footwork.errors import UserError
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import Training
from footwork.robots import Joint
from footwork.sim2real import intervals, scoring
from footwork.sim2real.export import export
from footwork.tasks import observations, registry
from footwork.tasks.randomization import Randomizer
from footwork.tasks.sensing import Sensor
from footwork.tasks.task import Instructions, Reward
from footwork.workflows.loading import load_policy, task_for, task_settings
from tests.sim2real.arm import JOINTS, lively_actor, reach, small_env

EFFORT = {"effort": Reward(-1.0, lambda world: world.memory.action.square().sum(1))}
TASK = reach(
    sensors={"goal": Sensor(lambda world: world.command, "rad")},
    actor=reach().actor | {"goal": observations.reading("goal")},
    rewards=reach().rewards | EFFORT,
)


@pytest.fixture(scope="module")
def actor():
    return lively_actor(TASK, kind="gru")


@pytest.fixture(scope="module")
def policy(actor, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "arm.onnx"
    path.write_bytes(export(TASK, actor, Training()))
    return path


def evaluate(policy, task=TASK, **options):
    return footwork.evaluate(policy, task=task, backend="mujoco", **options).metrics


def test_the_file_scores_as_the_live_policy_does(policy, actor):
    env, memory, total = small_env(TASK, 16), torch.zeros(16, actor.memory_size), 0
    for _ in range(TASK.episode_steps):
        action, memory = actor(env.observations.actor, memory)
        total += env.step(action).reward
    metrics = evaluate(policy, episodes=16)
    assert metrics["return"].mean == pytest.approx(total.mean().item(), abs=1e-5)
    assert metrics["error"].mean == pytest.approx(env.ended.metrics["error"].mean().item(), abs=1e-5)
    assert evaluate(policy, episodes=16, seed=1)["return"] != metrics["return"]


def test_the_files_targets_reach_the_motors_whatever_the_tasks_actions(policy):
    timid = reach({name: replace(joint, action_scale=1e-3) for name, joint in JOINTS.items()}).robot
    assert evaluate(policy, replace(TASK, robot=timid))["error"] == evaluate(policy)["error"]


@pytest.mark.parametrize("at_once", [1024, 4])
def test_quick_failures_are_counted_once(policy, at_once, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_ENVS", at_once)
    task = replace(TASK, terminations={"first of four": lambda world: torch.arange(world.num_envs) % 4 == 0})
    metrics = evaluate(policy, task, episodes=8)
    assert metrics["success_rate"] == intervals.rate(6, 8)
    assert metrics["episode_seconds"].mean == pytest.approx(0.75 * 0.2 + 0.25 * 0.02)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (reach(), "needs the input goal"),
        (reach({name: Joint(0, 20, 1) for name in reversed(JOINTS)}), "its joints are not those"),
        (replace(TASK, decimation=2), "runs every 0.02 s"),
        (replace(TASK, commands=None), "needs the commands angle"),
        ("go2-walk", "its joints are not those of go2"),
        (None, "not a built-in task"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(policy, task, message):
    with pytest.raises(UserError, match=message):
        evaluate(policy, task)


def test_a_broken_reading_fails_its_episode_and_stops_nothing(policy):
    class Broken(Randomizer):
        def reset(self, draw):
            draw.sensing.bias[0] = torch.nan

    metrics = evaluate(policy, replace(TASK, randomizers={"broken": Broken()}), episodes=4)
    assert metrics["success_rate"].mean == 0.75


def test_intervals_match_the_tables():
    assert intervals.rate(8, 10).interval == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert intervals.rate(20, 20).interval == pytest.approx((0.8389, 1.0), abs=1e-4)
    for count, quantile in [(2, 12.706), (6, 2.571), (30, 2.045)]:
        values = np.arange(count)
        low, high = intervals.mean(values).interval
        assert (high - low) / 2 == pytest.approx(quantile * values.std(ddof=1) / count**0.5, rel=1e-3)
    assert intervals.mean(np.array([3.0])) == (3.0, None)


def test_a_recording_holds_the_command_and_marks_new_episodes(policy):
    recording = footwork.record(policy, task=TASK, seconds=0.5, command=[0.25])
    assert recording.steps == 25
    assert np.flatnonzero(recording.episode_start).tolist() == [0, 10, 20]
    assert (recording.commands["angle"] == 0.25).all()
    angle = recording.joint_pos[:, 0]
    np.testing.assert_array_equal(recording.actuals["angle"], angle)
    np.testing.assert_allclose(recording.rewards["near"], 1 - abs(angle - 0.25), atol=1e-6)
    elbow = recording.body_pos_w[:, recording.body_names.index("lower")]
    np.testing.assert_allclose(elbow[:, 1], 0.1 * np.sin(angle), atol=1e-5)
    with pytest.raises(UserError, match="numbers: angle"):
        footwork.record(policy, task=TASK, command=[1, 2])


def with_training(name, path, change):
    """A shipped policy, with what `change` does to the record of its training."""
    graph = onnx.load(find_policy(name))
    entry = next(x for x in graph.metadata_props if x.key == "footwork")
    change((info := json.loads(entry.value))["training"])
    entry.value = json.dumps(info)
    onnx.save(graph, path)
    return path


def test_a_task_has_one_reward_whatever_recipe_trained_the_file(tmp_path):
    def as_released(training):
        training["command"] = "footwork train go2-walk --algo sac --env.rewards.near-limits -7.0"
        training["task_settings"] = {"episode_s": 3.0, "rewards": {"speed": 9.0, "near_limits": -7.0}}

    settings = task_settings(load_policy(with_training("go2-walk", tmp_path / "a.onnx", as_released)))
    assert settings.episode_s == 3.0
    assert settings.rewards == registry.entry("go2-walk").settings.rewards.model_copy(
        update={"joint_pos_limits": -7.0}
    )
    options = {"episodes": 2, "backend": "mujoco", "env": {"episode_s": 0.2}}
    assert footwork.evaluate("go2-walk", **options) == footwork.evaluate(
        "go2-walk", task="go2-walk", **options
    )


@pytest.mark.parametrize("name", ["go2-walk", "so101-pick", "so101-pick-base"])
def test_another_model_of_the_robot_goes_into_the_tasks_scene(name, tmp_path):
    file = load_policy(name)
    own, spec = task_for(file, None, None, 0), robots.load(file.info.robot).spec()
    link = spec.bodies[3]
    link.mass += 0.25
    (path := tmp_path / "heavy.xml").write_text(spec.to_xml())
    moved = task_for(file, None, None, 0, model=path)
    assert moved.model.body_mass.sum() == pytest.approx(own.model.body_mass.sum() + 0.25, abs=1e-3)
    assert moved.model.nq == own.model.nq
    options = {"episodes": 1, "env": {"episode_s": 0.3}}
    heavy = footwork.evaluate(name, model=path, **options)
    assert heavy.backend == "mujoco"
    assert heavy.metrics["return"] != footwork.evaluate(name, backend="mujoco", **options).metrics["return"]
    assert footwork.record(name, model=path, seconds=0.2).steps == round(0.2 / own.control_dt)


def test_a_base_runs_alone_on_a_task_with_no_objects():
    pick = registry.make("so101-pick")
    task = replace(registry.make("so101-reach"), cameras=pick.cameras, episode_s=0.3)
    told = Instructions(lambda world, ids: [pick.instructions.stock[0]] * len(ids), pick.instructions.stock)
    metrics = evaluate("so101-pick-base", replace(task, instructions=told), episodes=2)
    assert metrics["episode_seconds"].mean == pytest.approx(0.3)


WITH_A_STRING = """
from dataclasses import replace
from footwork.formats.settings import Settings
from tests.sim2real.arm import reach

class Own(Settings):
    body: str = "a/default"

def make(settings=Own()):
    return replace(reach(), metrics={settings.body: lambda world: world.joint_pos[:, 0]})
"""


def test_a_string_setting_with_a_slash_rebuilds_the_task(tmp_path):
    (tmp_path / "slash.py").write_text(WITH_A_STRING)
    task, small = f"{tmp_path}/slash.py:make", {"envs": 4, "steps": 16, "learner": {"horizon": 4}}
    trained = footwork.train(
        task, out=tmp_path / "run", backend="mujoco", env={"body": "robot/base"}, **small
    )
    assert "robot/base" in evaluate(trained.policy, task, episodes=1)


WITH_PATHS = """
from dataclasses import replace
from pathlib import Path
from footwork.formats.settings import Settings
from tests.sim2real.arm import reach

class Own(Settings):
    kept: Path = Path(__file__).parent / "usual" / "kept.txt"
    changed: tuple[Path, ...] = (Path(__file__).parent / "usual" / "changed.txt",)

def make(settings=Own()):
    name = settings.kept.read_text() + settings.changed[0].read_text()
    return replace(reach(), metrics={name: lambda world: world.joint_pos[:, 0]})
"""


def test_path_settings_get_their_folders_back(tmp_path):
    (tmp_path / "paths.py").write_text(WITH_PATHS)
    for name, text in {"usual/kept.txt": "a", "usual/changed.txt": "b", "own/changed.txt": "c"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    task, env = f"{tmp_path}/paths.py:make", {"changed": [tmp_path / "own/changed.txt"]}
    small = {"envs": 4, "steps": 16, "learner": {"horizon": 4}}
    trained = footwork.train(task, out=tmp_path / "run", backend="mujoco", env=env, **small)
    assert "ac" in evaluate(trained.policy, task, episodes=1)
    moved = trained.policy.rename(tmp_path / "moved.onnx")
    with pytest.raises(FileNotFoundError):  # the default has the same name, but is another file
        footwork.evaluate(moved, task=task, episodes=1)
    assert "ac" in footwork.evaluate(moved, task=task, episodes=1, env=env, backend="mujoco").metrics
