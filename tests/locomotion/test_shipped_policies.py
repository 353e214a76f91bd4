"""The shipped files, run with nothing of footwork's but the robot's model, at another time step and late."""

import json
from collections import deque
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime
import pytest

import footwork
from footwork import robots
from footwork.formats.settings import overrides
from footwork.tasks.legged import flat_ground
from footwork.tasks.registry import TASKS
from footwork.workflows.loading import open_file
from footwork.workflows.training.resolving import defaults
from footwork.workflows.training.settings import differences
from tests.tasks.toys import WALKS

POLICIES = Path(footwork.__file__).parent / "assets" / "policies"


def mean_velocity(task, command, timestep=0.0025, delay_s=0.02, seconds=5.0):
    session = onnxruntime.InferenceSession(POLICIES / f"{task}.onnx")
    info = json.loads(session.get_modelmeta().custom_metadata_map["footwork"])
    robot = robots.load(robots.find(info["robot"], info["variant"]))
    flat_ground(spec := robot.spec())
    model = spec.compile()
    model.opt.timestep, model.opt.cone = timestep, mujoco.mjtCone.mjCONE_ELLIPTIC
    data = mujoco.MjData(model)
    data.qpos = robot.default_qpos
    state = np.zeros((1, next(i.shape[1] for i in session.get_inputs() if i.name == "state")))
    queue, velocities = deque([data.qpos[7:].copy()] * round(delay_s / timestep)), []
    for _ in range(round(seconds / info["control_dt"])):
        readings = {"joint_pos": data.qpos[7:], "joint_vel": data.qvel[6:], "imu_quat": data.qpos[3:7]}
        readings |= {"imu_gyro": data.qvel[3:6], "command": command, "state": state[0]}
        target, state = session.run(None, {name: np.float32([x]) for name, x in readings.items()})
        for _ in range(round(info["control_dt"] / timestep)):
            queue.append(target[0])
            data.ctrl = queue.popleft()
            mujoco.mj_step(model, data)
        axes = data.xmat[1].reshape(3, 3)
        assert axes[2, 2] > 0.9, "fell"
        velocities.append([*(data.qvel[:3] @ axes)[:2], data.qvel[5]])
    return np.mean(velocities[len(velocities) // 3 :], axis=0)


@pytest.mark.parametrize("command", [(0, 0, 0), (0.7, 0, 0), (-0.3, 0.2, 0), (0.3, 0, 0.7)])
@pytest.mark.parametrize("task", WALKS)
def test_follows_commands_in_plain_mujoco(task, command):
    error = mean_velocity(task, command) - command
    assert np.hypot(*error[:2]) < 0.15
    assert abs(error[2]) < 0.25


@pytest.mark.parametrize("task", [x for x in TASKS if x != "so101-push"])  # so101-stack's base does that too
def test_was_trained_with_todays_defaults(task):
    info = open_file(task).info
    assert info.task == task
    usual = defaults(task, residual=info.base is not None)
    changed = differences(overrides.apply(usual.env, info.training.task_settings), usual.env)
    assert all(overrides.flag(f"env.{key}") in info.training.command for key in changed)
