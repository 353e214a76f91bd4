"""Each robot's limits and revisions, and the emulator's models and built-in controller."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile, Training
from footwork.sim2real.drivers.unitree import layouts, revisions
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.robots import MODELS, OVERSPEED, g1_model
from footwork.sim2real.emulator import unitree
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.emulator.task_plant import TaskPlant
from footwork.sim2real.emulator.unitree_controller import BuiltInController
from footwork.sim2real.runtime.driver import MotorCommand
from footwork.sim2real.runtime.guards import check_match
from footwork.tasks import registry

MAKERS = Path(__file__).parents[3] / "shared/robots"
# Unitree's table: the joints that move, and the hip pitch's torque.
SOLD = {4: (23, 88), 5: (29, 88), 6: (27, 88), 10: (23, 139), 11: (29, 139), 12: (27, 139), 13: (29, 88)}
SOLD |= {14: (27, 88), 15: (29, 139), 16: (27, 139), 1: (23, 88), 2: (29, 88), 3: (27, 88)}


def description(number):
    return (g1_model(revisions.REVISIONS[number]) if number else MODELS["go2"]).description


@pytest.mark.parametrize(
    ("file", "number"),
    [("go2/go2", None), ("g1/g1_29dof", 2), ("g1/g1_29dof_rev_1_0", 5), ("g1/g1_29dof_mode_15", 15)],
)
def test_limits_are_those_of_unitrees_urdfs(file, number):
    if not (path := MAKERS / f"{file}.urdf").exists():
        pytest.skip("Unitree's URDF is not here")
    ours, joints = description(number), ElementTree.parse(path).findall("joint[@type='revolute']")
    assert {joint.get("name") for joint in joints} == set(ours.joint_names)
    for joint in joints:
        name, theirs = (
            joint.get("name"),
            [float(joint.find("limit").get(x)) for x in ("lower", "upper", "velocity")],
        )
        assert (*ours.joint_limits[name], ours.limits.joint_speed[name] / OVERSPEED) == pytest.approx(
            theirs, abs=1e-4
        )


@pytest.mark.parametrize(
    ("name", "number"),
    [("go2", None), ("g1", 5), ("g1-23dof", 4), ("g1-locked-waist", 6), ("g1-deprecated", 2)],
)
def test_our_models_are_within_the_limits(name, number):
    robot, ours = robots.load(name), description(number)
    assert set(robot.joint_names) == set(ours.joint_names)
    for joint, speed in zip(robot.joint_names, robot.velocity_limit):
        assert robot.model.joint(joint).range == pytest.approx(ours.joint_limits[joint], abs=1e-4)
        assert speed < ours.limits.joint_speed[joint]


@pytest.mark.parametrize("task", ["go2-walk", "go2-rough", "g1-walk", "g1-track"])
def test_the_shipped_policies_are_accepted(task):
    info = PolicyFile(find_policy(task)).info
    check_match(info, MODELS[info.robot].description)
    with pytest.raises(UserError, match="kp"):
        check_match(info.model_copy(update={"kp": [600.0] * len(info.kp)}), MODELS[info.robot].description)


@pytest.mark.parametrize("number", SOLD)
def test_each_revision_takes_only_its_own_joints_and_is_emulated_with_them(number):
    (joints, hip_nm), revision = SOLD[number], revisions.REVISIONS[number]
    info = PolicyFile(find_policy("g1-walk")).info
    variants = {
        "29dof": 29,
        "29dof_rev_1_0": 29,
        "29dof_locked_waist_rev_1_0": 27,
        "23dof_rev_1_0": 23,
        "x": 0,
    }
    for variant, needs in variants.items():
        policy = info.model_copy(update={"variant": variant})
        if needs == joints:
            revisions.check_layout(policy, number, revision)
        else:
            with pytest.raises(UserError, match=variant):
                revisions.check_layout(policy, number, revision)
    pytest.importorskip("cyclonedds")
    plant = Plant(robots.load("g1"))
    with closing(unitree.create(unitree.Settings(domain=34, mode_machine=number), plant)):
        assert len(plant.dof_ids) == len(description(number).joint_names) == joints
        assert (plant.effort_limit[0], plant.robot.velocity_limit[0]) == (hip_nm, 20 if hip_nm == 139 else 32)
        assert plant.model.dof_armature[plant.dof_ids[0]] == pytest.approx(
            0.0251 if hip_nm == 139 else 0.01018, 0.01
        )


def test_warnings_of_another_revision_or_gearing():
    from footwork.tasks.legged import legged_randomizers

    def warnings(variant, number, randomizers=()):
        training = Training(randomization=dict.fromkeys(randomizers))
        policy = info.model_copy(update={"variant": variant, "training": training})
        found = revisions.differences(policy, number, revisions.REVISIONS[number])
        return ["gearing" if "gearing" in text else "revision" for text in found]

    info, usual = PolicyFile(find_policy("g1-walk")).info, legged_randomizers(robots.load("g1"))
    assert [warnings("29dof", number) for number in (2, 5, 11)] == [[], ["revision"], ["revision", "gearing"]]
    assert [warnings("29dof_rev_1_0", number) for number in (2, 5, 11)] == [["revision"], [], ["gearing"]]
    assert not warnings("29dof_rev_1_0", 15, usual)


def test_a_locked_motor_is_left_off_even_if_the_policy_lists_it():
    codec = Codec(g1_model(revisions.REVISIONS[14], revisions.G1_JOINTS))
    motors = layouts.HG_COMMAND.decode(codec.encode(MotorCommand(*np.ones((3, 29)))))["motor_cmd"][:29]
    for field in ("mode", "kp", "kd"):
        assert np.flatnonzero(motors[field] == 0).tolist() == [13, 14]


@pytest.mark.parametrize("name", MODELS)
def test_the_built_in_controller_heeds_the_remote_and_drops_the_robot_if_released(name):
    def play(seconds, *buttons):
        for _ in range(round(seconds / 0.004)):
            controller.step(buttons, (1.0, 0.0, 0.0))
            plant.advance(0.004)
        return plant.data.xpos[plant.base].copy()

    plant = Plant(robots.load(name), PlantSettings())
    controller, height_m = BuiltInController(plant, "ai", standing=True), plant.robot.default_qpos[2]
    x, _, z = play(1.5)
    assert abs(x) < 0.2 and z > 0.8 * height_m  # the sticks do nothing until it is unlocked
    x, _, z = play(2, "start")
    assert x > 0.6 and z > 0.8 * height_m
    controller.release()
    assert play(1.5)[2] < 0.5 * height_m


def test_another_revision_keeps_a_tasks_scene_or_is_refused():
    pytest.importorskip("cyclonedds")
    task = registry.make("g1-walk")

    def scene(spec):
        task.scene(spec)
        spec.worldbody.add_geom(name="post", pos=(3, 0, 0), size=(0.1, 0, 0), contype=0, conaffinity=0)

    plant = TaskPlant(replace(task, scene=scene))
    with closing(unitree.create(unitree.Settings(domain=34, mode_machine=11), plant)):
        assert plant.model.geom("post").pos[0] == 3
        assert (plant.effort_limit[0], plant.velocity_limit[0]) == (139, 20)
    with pytest.raises(UserError, match="cannot be played with the 23dof"):
        unitree.create(unitree.Settings(domain=34, mode_machine=4), plant)
