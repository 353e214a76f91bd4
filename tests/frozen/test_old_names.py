"""Programs written with the released names do what they did."""

import pickle
from dataclasses import dataclass, replace

import pytest
import torch

from footwork.robots import Joint, go2
from footwork.sim2real.scoring import Evaluation
from footwork.tasks.env import Env
from footwork.tasks.locomotion.settings import WalkSettings, Weights
from footwork.tasks.locomotion.walk import walk
from footwork.tasks.rewards import flat_orientation
from footwork.tasks.task import Reward, Task
from tests.tasks.toys import built_in, crawl


def test_old_keywords_and_attributes_reach_the_new_ones():
    task = built_in("go2-walk")
    changed = replace(task, endings={}, substeps=2, model=task.model)
    assert (changed.terminations, changed.decimation, changed.substeps) == ({}, 2, 2)
    assert changed.model is task.model and task.endings is task.terminations
    assert Joint(0.0, velocity_limit=1.0, action_range=0.3).action_scale == 0.3


def test_old_settings_reach_the_task_in_every_way_that_they_can_be_given():
    class Mine(Weights):
        speed: float = 7.0

    for weights in (Weights(speed=7.0), Weights().model_copy(update={"speed": 7.0}), Mine()):
        assert weights.speed == weights.track_lin_vel_xy == 7.0
        assert walk(go2(), WalkSettings(rewards=weights)).rewards["track_lin_vel_xy"].weight == 7.0
    assert Mine(speed=1.0).track_lin_vel_xy == 1.0


def test_a_term_is_read_replaced_and_removed_by_its_old_name():
    task, mine = built_in("go2-walk"), Reward(1.0, lambda world: world.base_height)
    assert "speed" in task.rewards and task.rewards["speed"] is task.rewards["track_lin_vel_xy"]
    replaced = replace(task, rewards={**task.rewards, "speed": mine}).rewards
    assert len(replaced) == len(task.rewards) and replaced["speed"] is mine
    fewer = task.rewards.copy()
    del fewer["speed"]
    assert "track_lin_vel_xy" not in fewer and "track_lin_vel_xy" in task.rewards


def test_a_task_of_ones_own_may_use_an_old_name_beside_a_generic_term():
    terms = {"flat_orientation": Reward(-1.0, flat_orientation), "tilt": Reward(1.0, lambda w: w.base_height)}
    assert list(crawl(rewards=terms).rewards) == list(terms)


def test_a_moved_module_is_imported_patched_and_unpickled_by_its_old_path(monkeypatch):
    import footwork.tasks.own

    import footwork.tasks.entry

    monkeypatch.setattr("footwork.tasks.own.ENTRY_POINT_GROUP", "other")
    assert footwork.tasks.entry.ENTRY_POINT_GROUP == "other"
    assert pickle.loads(b"cfootwork.tasks.own\nload\n.") is footwork.tasks.entry.load
    with pytest.raises(ImportError):
        from footwork.tasks.own import nothing  # noqa: F401


def test_settings_that_were_pickled_or_constructed_with_old_names_keep_their_values():
    stored = Weights().__getstate__() | {"__dict__": {"speed": 9.0}, "__pydantic_fields_set__": {"speed"}}
    (loaded := Weights.__new__(Weights)).__setstate__(stored)
    assert loaded == Weights.model_construct(speed=9.0) == Weights(track_lin_vel_xy=9.0)
    assert loaded.model_dump(exclude_unset=True) == {"track_lin_vel_xy": 9.0}


def test_a_dataclass_keeps_its_old_names_in_a_subclass_and_in_a_pickle():
    @dataclass(frozen=True)
    class Mine(Task):
        colour: str = "red"

    task = built_in("go2-walk")
    mine = Mine("mine", task.robot, model=task.model, start=task.start, actor={}, rewards={}, substeps=3)
    assert (mine.decimation, replace(mine, substeps=5).decimation, mine.colour) == (3, 5, "red")
    stored = pickle.dumps(Evaluation("task", "mujoco", 0, 1, {"return": 2.0}))
    assert pickle.loads(stored.replace(b"metrics", b"figures")).metrics == {"return": 2.0}


def test_a_report_answers_to_the_old_names_of_rewards():
    env = Env(built_in("go2-walk"), 2, backend="mujoco")
    env.step(torch.zeros(2, 12))
    report = env.statistics.report()
    assert report["reward/speed"] == report["reward/track_lin_vel_xy"] and "reward/spin" not in report
