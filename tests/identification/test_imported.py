"""Robots that are not built in."""

from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest

from footwork import robots
from footwork.cli import main
from footwork.sim2real.identification.linkages import close_loops
from footwork.sim2real.identification.replay import imu_on_base
from footwork.sim2real.identification.windows import Windows
from footwork.workflows.identifying import identify
from footwork.workflows.training.resolving import resolve
from tests.identification.logs import Truth, write_log
from tests.importing.files import imported, walker

PARALLELOGRAM = """<mujoco><option jacobian="{}"/><default><joint axis="0 1 0"/>
<geom size="0.01" contype="0" conaffinity="0"/></default><worldbody>
<body><joint name="motor"/><geom/><body name="rod" pos="0 0 0.1"><joint name="knee"/><geom/></body></body>
<body name="rocker" pos="0.3 0 0"><joint name="pivot"/><geom/></body>
<body pos="1 0 0"><joint name="mimic"/><geom/></body></worldbody>
<equality><connect body1="rod" body2="rocker" anchor="0.3 0 0"/>
<joint joint1="mimic" joint2="motor" polycoef="0 -2 0 0 0"/></equality></mujoco>"""


@pytest.mark.parametrize("jacobian", ["dense", "sparse"])
def test_joints_with_no_encoder_follow_their_loop_and_their_coupling(jacobian):
    model = mujoco.MjModel.from_xml_string(PARALLELOGRAM.format(jacobian))
    data = mujoco.MjData(model)
    data.qpos[0], data.qvel[0] = 0.6, 2.0
    close_loops(model, data, np.array([0]))
    ratios = np.array([1, -1, 1, -2])
    assert data.qpos == pytest.approx(0.6 * ratios, abs=1e-4) and data.qvel == pytest.approx(
        2 * ratios, abs=1e-3
    )


@pytest.mark.slow
def test_an_imported_robot_is_identified_and_its_settings_name_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    imported(walker(), out="bot")
    log = write_log(
        Path("bot.mcap"), "bot-own", Truth(delay=30, strength=0.8), seconds=6, excite=0.3, walk=False
    )
    assert main(["identify", str(log)]) == 2 and "--robot" in capsys.readouterr().err
    result = identify(log, robot="bot", out="found.json", candidates=256, windows=18, threads=1)
    assert result.estimates["delay"].value == pytest.approx(30, abs=3)
    assert result.estimates["strength"].value == pytest.approx(0.8, abs=0.08)
    settings = resolve({}, file=Path("found.json"))
    assert (settings.task, Path(settings.robot)) == ("walk", tmp_path.resolve() / "bot")
    assert np.mean(settings.env.randomization.action_delay_s) > 0.02


def test_an_imu_on_the_torso_is_read_as_the_bases():
    robot, random = replace(robots.load("g1"), imu_body="torso_link"), np.random.default_rng(0)
    model, data = robot.model, mujoco.MjData(robot.model)
    data.qpos[3:], data.qvel = random.normal(0, 0.5, model.nq - 3), random.normal(0, 2, model.nv)
    mujoco.mj_normalizeQuat(model, data.qpos)
    mujoco.mj_forward(model, data)
    torso, velocity = data.body("torso_link"), np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, torso.id, velocity, True)
    read = {"joint_pos": data.qpos[7:], "joint_vel": data.qvel[6:], "imu_quat": torso.xquat}
    read = {name: x[None, None] for name, x in (read | {"imu_gyro": velocity[:3]}).items()}
    moved = imu_on_base(robot, Windows(np.zeros((1, 1)), read, np.ones((1, 1), bool), None)).readings
    assert moved["imu_quat"][0, 0] == pytest.approx(data.qpos[3:7])
    assert moved["imu_gyro"][0, 0] == pytest.approx(data.qvel[3:6])
    assert not np.allclose(velocity[:3], data.qvel[3:6], atol=0.1)
