"""What an MJCF states is kept: its gains, its pose, its closed loops and its ball joints."""

import mujoco
import numpy as np
import pytest
import torch

from footwork.tasks import registry
from footwork.tasks.env import Env
from tests.importing.files import imported, notes, posed

HIPS = {"a": (0.2, 0.12), "b": (0.2, -0.12), "c": (-0.2, 0.12), "d": (-0.2, -0.12)}


def quadruped(kp=40, rod=None, keys=""):
    """With a `rod` of this joint type, each knee is passive, and a crank at the hip drives it."""
    legs, motors, loops = [], [], []
    for name, (x, y) in HIPS.items():
        bone = '<geom type="capsule" fromto="0 0 0 0 0 -.2" size=".015" mass=".3"/>'
        shin = f'<body name="{name}_shin" pos="0 0 -.2"><joint name="{name}_knee"/>{bone}</body>'
        crank = f"""<body name="{name}_crank"><joint name="{name}_crank" range="-2.4 0.3"/>
            <geom size=".01" mass=".05" pos=".03 0 .03" contype="0" conaffinity="0"/>
            <body name="{name}_rod" pos=".034 0 -.037"><joint name="{name}_rod" type="{rod}" damping="1e-3"/>
            <geom type="capsule" fromto="0 0 0 0 0 -.2" size=".005" mass=".05" contype="0" conaffinity="0"/>
            </body></body>"""
        legs.append(f'<body pos="{x} {y} 0"><joint name="{name}_hip"/>{bone}{crank * bool(rod)}{shin}</body>')
        driven = ("hip", "crank" if rod else "knee")
        motors += [f'<position joint="{name}_{x}" kp="{kp}" kv="0.7" forcerange="-25 25"/>' for x in driven]
        loops += [f'<connect body1="{name}_rod" body2="{name}_shin" anchor="0 0 -.2"/>'] * bool(rod)
    trunk = '<freejoint/><geom type="box" size=".25 .1 .04" mass="5"/>'
    return f"""<mujoco><compiler angle="radian"/><default><joint axis="0 1 0"/></default>
        <worldbody><body name="trunk" pos="0 0 .5">{trunk}{"".join(legs)}</body></worldbody>
        <actuator>{"".join(motors)}</actuator><equality>{"".join(loops)}</equality>
        <keyframe>{keys}</keyframe></mujoco>"""


def key(name, hip, knee):
    return f'<key name="{name}" qpos="0 0 .3 1 0 0 0 {f"{hip} {knee} " * 4}"/>'


@pytest.mark.parametrize(("kp", "is_soft"), [(41.25, False), (9, True)])
def test_its_gains_and_its_home_pose_are_kept(kp, is_soft):
    report, robot = imported(quadruped(kp, keys=key("sit", 1.3, -2.6) + key("home", 0.6, -1.2)), "bot.xml")
    assert (robot.kp.tolist(), robot.kd.tolist()) == ([kp] * 8, [0.7] * 8)
    assert robot.default_joint_pos.tolist() == [0.6, -1.2] * 4
    assert report.stands and ("its gains are soft" in report.standing) == is_soft


@pytest.mark.slow
def test_gains_and_a_pose_that_cannot_stand_are_replaced_in_the_open():
    report, robot = imported(quadruped(0.5, keys=key("home", 1.5, -0.1)), "bot.xml")
    assert report.stands and robot.kp.min() > 10
    assert "own pose does not stand" in notes(report, "repair") and "are raised" in notes(report, "repair")


@pytest.mark.parametrize("rod", [pytest.param("hinge", marks=pytest.mark.slow), "ball"])
def test_a_linkage_stands_with_its_loops_closed(rod):
    report, robot = imported(quadruped(rod=rod), "bot.xml")
    model, data = posed(robot)
    assert report.stands and (model.neq, len(robot.feet), len(robot.joints)) == (4, 4, 8)
    # A parallelogram turns the knee as far as the crank.
    assert data.joint("a_knee").qpos == pytest.approx(data.joint("a_crank").qpos, abs=1e-4)
    assert data.joint("a_knee").qpos < -1

    env = Env(registry.make("walk", robot="out"), 4, backend="mujoco", threads=1)
    starts = env.task.start(env.world, torch.arange(4))[0].numpy()
    assert np.ptp(starts[:, model.joint("a_hip").qposadr[0]]) > 0.01
    for data.qpos in starts:
        mujoco.mj_forward(model, data)
        assert np.abs(data.efc_pos[: data.ne]).max() < 1e-5
