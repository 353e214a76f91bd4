"""Declared objects, on a robot whose base is not the world's origin."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch

from footwork import UserError
from footwork.tasks.env import Env
from footwork.tasks.objects import Dropout, Objects
from footwork.tasks.residual import ResidualSettings, with_base
from tests.manipulation import stacking
from tests.manipulation.test_residual import Ramp


def with_objects(objects, **changes):
    task = replace(stacking.make(), objects=objects, sensors={}, **changes)
    return Env(with_base(task, Ramp(), ResidualSettings()), 50, backend="mujoco", threads=1)


def test_poses_are_in_the_bases_frame():
    def scene(spec):
        base = spec.body("base")
        base.pos, base.quat = [0.1, -0.2, 0.3], [np.cos(0.2), 0, 0, np.sin(0.2)]
        stacking.scene(spec)

    env = with_objects(Objects(("blue",), targets=("red",)), scene=scene)
    data = mujoco.MjData(env.task.model)
    data.qpos = env.sim.qpos[0]
    mujoco.mj_kinematics(env.task.model, data)
    base, readings = data.body("base"), env.sensors.others
    expected = [(data.body(name).xpos - base.xpos) @ base.xmat.reshape(3, 3) for name in ("blue", "red")]
    np.testing.assert_allclose(readings["object_pos"][0], np.ravel(expected), atol=1e-6)
    np.testing.assert_allclose(readings["object_yaw"][0], [-0.4], atol=1e-6)


@pytest.mark.parametrize("end_effector", ["grasp", None])
@pytest.mark.parametrize("symmetry", [1, 2, 4])
def test_the_observation_repeats_with_the_symmetry(symmetry, end_effector):
    env = with_objects(Objects(("red", "blue"), symmetry=symmetry), end_effector=end_effector)

    def turned(angle):
        others = env.sensors.others | {"object_yaw": env.sensors.others["object_yaw"] + angle}
        return env.task.actor["objects"].term(replace(env.sensors, others=others), None)

    torch.testing.assert_close(turned(2 * np.pi / symmetry), turned(0))
    assert (turned(np.pi / symmetry) - turned(0)).abs().max() > 1


def test_the_tracker_loses_any_number_of_objects():
    seen = with_objects(stacking.CUBES, randomizers={"lost": Dropout(0.3)}).sensors.others["object_seen"]
    assert seen.shape == (50, 2) and 0.55 < seen.mean() < 0.85


def test_a_wrong_declaration_is_named():
    with pytest.raises(UserError, match=r"'rde'.*red"):
        with_objects(Objects(("rde",)))
    with pytest.raises(UserError, match="needs a tuple"):
        Objects("red")
