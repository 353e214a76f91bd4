"""Getting up: the falls that episodes start from, the Go2's colliders, and the shipped policy."""

import mujoco
import numpy as np
import pytest
import torch

import footwork
from footwork import robots
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.legged import flat_ground
from footwork.tasks.locomotion import getup


def on_the_ground(robot):
    flat_ground(spec := robot.spec())
    return spec.compile()


def test_falls_lie_on_the_ground_in_every_attitude(monkeypatch):
    monkeypatch.setattr(getup, "FALLS", 48)
    robot = robots.load("go2").fully_colliding()
    data, ups = mujoco.MjData(model := on_the_ground(robot)), []
    for data.qpos in getup.fallen_poses(model, robot, 0):
        mujoco.mj_forward(model, data)
        assert data.qpos[2] < 0.3
        assert data.ncon and data.contact.dist.min() > -0.02
        ups.append(data.xmat[1, 8])
    assert min(ups) < -0.9 and max(ups) > 0.9 and any(abs(x) < 0.6 for x in ups)


@pytest.mark.parametrize("fully", [False, True])
def test_crossed_legs_collide_only_with_all_colliders(fully):
    robot = robots.load("go2").fully_colliding() if fully else robots.load("go2")
    data = mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_forward(robot.model, data)
    assert not data.ncon
    data.joint("FL_hip_joint").qpos, data.joint("FR_hip_joint").qpos = -0.6, 0.6
    mujoco.mj_forward(robot.model, data)
    assert bool(data.ncon) == fully


def test_the_shipped_policy_gets_up_in_mujoco():
    metrics = footwork.evaluate("go2-getup", episodes=24, backend="mujoco", seed=5).metrics
    assert metrics["success_rate"].mean > 0.9
    assert np.isclose(metrics["standing"].mean, 0.7, atol=0.25)  # it does not start on its feet


def test_a_foot_beside_another_legs_hip_costs_and_standing_does_not():
    task = registry.make("go2-getup")
    world, data = Env(task, 2, backend="mujoco", threads=1).world, mujoco.MjData(task.model)
    data.qpos = task.robot.default_qpos
    data.joint("FR_thigh_joint").qpos, data.joint("FR_calf_joint").qpos = 1.9, -1.1  # back to the hind hip
    mujoco.mj_kinematics(task.model, data)
    qpos = torch.tensor(np.array([task.robot.default_qpos, data.qpos]), dtype=torch.float32)
    world.sim.set_state(qpos, torch.zeros(2, task.model.nv))
    world.refresh()
    hind = [
        data.body(f"{leg}_{part}").xpos for leg in ("RR", "RL") for part in ("hip", "thigh", "calf", "foot")
    ]
    wanted = (0.15 - np.linalg.norm(hind - data.body("FR_foot").xpos, axis=1)).clip(min=0).sum()
    assert wanted > 0.05
    assert getup.legs_too_close(task.robot, 0.15)(world).tolist() == pytest.approx([0, wanted], abs=1e-4)
