"""`Robot` on a small model whose every figure is distinct."""

import pytest
from numpy.testing import assert_allclose

from footwork.errors import UserError
from footwork.robots import Joint, Robot

MJCF = """
<mujoco>
  <compiler angle="radian"/>
  <default><geom size="0.02"/></default>
  <worldbody>
    <body name="trunk" pos="0 0 1">
      <freejoint/><geom/>
      <body pos="0 0.1 0">
        <joint name="left_hip" axis="1 0 0" range="-1 1.5"/><geom/>
        <body name="left_foot" pos="0 0 -0.4"><geom/></body>
      </body>
      <body pos="0 -0.1 0">
        <joint name="right_hip" axis="1 0 0" range="-2 2.5"/><geom/>
        <body name="right_foot" pos="0 0 -0.4"><geom/></body>
      </body>
      <body pos="0 0 0.1"><joint name="neck" axis="0 1 0" range="-3 3.5"/><geom/></body>
    </body>
  </worldbody>
  <actuator>
    <position joint="neck" kp="30" kv="3" forcerange="-300 300"/>
    <position joint="right_hip" kp="20" kv="2" forcerange="-200 200"/>
    <position joint="left_hip" kp="10" kv="1" forcerange="-100 100"/>
  </actuator>
</mujoco>
"""
JOINTS = {"left_hip": Joint(0.0, 11, 0.4), "right_hip": Joint(-0.2, 22, 0.5), "neck": Joint(0.3, 33, 0.6)}


@pytest.fixture
def make(tmp_path):
    def make(mjcf=MJCF, **changes):
        path = tmp_path / "toy.xml"
        path.write_text(mjcf)
        fields = {
            "base": "trunk",
            "joints": JOINTS,
            "feet": ("left_foot", "right_foot"),
            "foot_height_m": 0.02,
            "sides": (("left", "right"),),
        }
        return Robot("toy", "standard", path, **fields | changes)

    return make


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_per_joint_arrays_pair_by_name(make, order):
    names = [list(JOINTS)[i] for i in order]
    robot = make(joints={name: JOINTS[name] for name in names})
    assert robot.joint_names == names
    expected = {
        "joint_ids": [1, 2, 3],
        "actuator_ids": [2, 1, 0],
        "kp": [10, 20, 30],
        "kd": [1, 2, 3],
        "effort_limit": [100, 200, 300],
        "joint_limits": [[-1, 1.5], [-2, 2.5], [-3, 3.5]],
        "default_joint_pos": [0.0, -0.2, 0.3],
        "velocity_limit": [11, 22, 33],
        "action_scale": [0.4, 0.5, 0.6],
    }
    for field, values in expected.items():
        assert_allclose(getattr(robot, field), [values[i] for i in order], err_msg=field)
    assert_allclose(robot.default_qpos, [0, 0, 0.42, 1, 0, 0, 0, 0.0, -0.2, 0.3])


def test_a_robot_without_feet_keeps_its_height(make):
    assert make(feet=()).default_qpos[2] == 1


def test_each_spec_is_a_fresh_copy(make):
    robot = make()
    robot.spec().worldbody.add_body(name="box")
    assert robot.spec().compile().nbody == robot.model.nbody


def test_mirror_signs_follow_the_axes(make):
    assert make().joint_mirror == {
        "left_hip": ("right_hip", -1),
        "right_hip": ("left_hip", -1),
        "neck": ("neck", 1),
    }
    flipped = make(MJCF.replace('"right_hip" axis="1 0 0"', '"right_hip" axis="-1 0 0"'))
    assert flipped.joint_mirror["left_hip"] == ("right_hip", 1)


def test_a_lopsided_robot_has_no_mirror(make):
    robot = make(MJCF.replace('"right_hip" axis="1 0 0"', '"right_hip" axis="0 0 1"'))
    with pytest.raises(UserError, match="not symmetric at left_hip"):
        _ = robot.joint_mirror


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base": "trunc"}, "unknown body of toy 'trunc'; did you mean 'trunk'"),
        ({"feet": ("paw",)}, "unknown body of toy 'paw'"),
        ({"imu_body": "head"}, "unknown body of toy 'head'"),
        ({"joints": JOINTS | {"tail": Joint(0, 1, 1)}}, "unknown actuated joint of toy 'tail'"),
        ({"joints": {"neck": JOINTS["neck"]}}, "3 actuators but lists 1 joints"),
        ({"mjcf": MJCF.replace('position joint="neck" kp="30" kv="3"', 'motor joint="neck"')}, "position"),
        ({"mjcf": MJCF.replace('kp="30"', 'kp="30" gear="2"')}, "gear=1"),
    ],
)
def test_mistakes_are_named(make, changes, message):
    with pytest.raises(UserError, match=message):
        make(**changes)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('forcerange="-100 100"', "", "forcerange"),
        ('forcerange="-100 100"', 'forcerange="-5 100"', "symmetric"),
        ('kp="10"', 'kp="10" ctrlrange="-0.2 1.5"', "ctrlrange"),
        ('name="left_hip"', 'name="left_hip" actuatorfrcrange="-50 50"', "actuatorfrcrange"),
    ],
)
def test_limits_that_a_policy_file_could_not_state_are_refused(make, old, new, named):
    with pytest.raises(UserError, match=named):
        make(MJCF.replace(old, new))


def test_a_ctrlrange_as_wide_as_the_joint_is_fine(make):
    assert make(MJCF.replace('kp="10"', 'kp="10" inheritrange="1"')).joint_limits[0].tolist() == [-1, 1.5]
