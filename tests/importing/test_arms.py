"""Arms get a tool frame, pads on their fingers, a grip, and a pose over the table."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

from tests.importing.files import (
    imported,
    inertial,
    joint,
    limit,
    link,
    notes,
    posed,
    refusal,
    shape,
    urdf,
    write,
)

CUBE_M = 0.024


def arm(*hand):
    """Five joints, drawn straight up. The palm ends 0.06 above the link `l5`."""
    lines = [link("l0", inertial(2))]
    for i, (axis, up) in enumerate(zip(["0 0 1", *["0 1 0"] * 3, "0 0 1"], [0.05, 0.1, 0.3, 0.3, 0.06]), 1):
        palm = shape('<box size="0.04 0.12 0.06"/>', "0 0 0.03") * (i == 5)
        lines += [link(f"l{i}", inertial(0.6, (2e-3,) * 3, "0 0 0.04"), palm)]
        lines += [joint(f"j{i}", f"l{i - 1}", f"l{i}", at=f"0 0 {up}", axis=axis, limit=limit(-2.7, 2.7, 40))]
    return urdf(*lines, *hand)


def finger(name, side):
    """Its inner face is the plane y = 0 of its link, and its tip is at z = 0.06."""
    return link(
        name, inertial(0.02, (2e-6,) * 3), shape('<box size="0.02 0.01 0.06"/>', f"0 {0.005 * side} 0.03")
    )


def sliding(mimic):
    stroke = {"kind": "prismatic", "at": "0 0 0.06"}
    return arm(
        finger("one", 1),
        finger("two", -1),
        joint("one", "l5", "one", limit=limit(0, 0.035, 60), **stroke),
        joint("two", "l5", "two", mimic, limit=limit(-0.035, 0, 60), **stroke),
    )


JAW = arm(
    finger("thumb", -1),
    finger("jaw", 1),
    joint("thumb", "l5", "thumb", kind="fixed", at="0 -0.01 0.06"),
    joint("jaw", "l5", "jaw", at="0 0.015 0.06", axis="-1 0 0", limit=limit(-0.45, 1.2, 2)),
)


def grip(robot):
    """Close the fingers on a cube at the tool, and then switch gravity on. Its slip, and the pads' force."""
    spec, tool = robot.spec(), posed(robot)[1].site(robot.end_effector)
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, tool.xmat)
    cube = spec.worldbody.add_body(name="cube", pos=tool.xpos, quat=quat)
    cube.add_freejoint()
    cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[CUBE_M / 2] * 3, mass=0.1)
    data = mujoco.MjData(model := spec.compile())
    data.qpos[: robot.model.nq], data.ctrl[robot.actuator_ids] = robot.default_qpos, robot.default_joint_pos
    model.opt.gravity[2] = 0
    for target in np.linspace(robot.gripper.open_pos, robot.gripper.closed_pos, 50):
        data.actuator(robot.gripper.joint).ctrl = target
        mujoco.mj_step(model, data, 4)
    before = data.body("cube").xpos - data.site(robot.end_effector).xpos
    model.opt.gravity[2] = -9.81
    mujoco.mj_step(model, data, 400)
    forces = np.zeros((data.ncon, 6))
    for i, force in enumerate(forces):
        mujoco.mj_contactForce(model, data, i, force)
    slip_m = np.linalg.norm(data.body("cube").xpos - data.site(robot.end_effector).xpos - before)
    return slip_m, forces[:, 0].sum() / 2


@pytest.mark.parametrize(
    "text",
    [sliding('<mimic joint="one" multiplier="-1"/>'), sliding(""), JAW],
    ids=["mimic", "two motors", "jaw"],
)
def test_an_arm_points_down_at_the_table_and_holds_a_cube(text):
    report, robot = imported(text)
    model, data = posed(robot)
    tool = data.site(robot.end_effector)
    assert report.stands and len(robot.joints) == 6
    assert tool.xmat[8] < -0.999 and 0.2 < tool.xpos[0] < 0.5 and tool.xpos[2] > 0.1
    assert abs(tool.xmat.reshape(3, 3)[:, 1] @ data.body("l5").xmat.reshape(3, 3)[:, 1]) > 0.999
    slip_m, force_n = grip(robot)
    assert slip_m < 0.004 and 10 < force_n < 100
    if text is not JAW:
        assert (robot.gripper.open_pos, robot.gripper.closed_pos) == pytest.approx((0.035, 0), abs=1e-4)
        for pad, side in zip(map(model.geom, robot.gripper.pads), (1, -1)):
            assert side * pad.pos[1] - pad.size[1] == pytest.approx(0, abs=1e-4)
            assert pad.pos[2] + pad.size[2] == pytest.approx(0.06, abs=1e-4)


@pytest.mark.slow
def test_a_feeble_tendon_drive_becomes_a_firm_motor():
    imported(sliding('<mimic joint="one" multiplier="-1"/>'), out="first")
    text = Path("first/robot.xml").read_text()
    start = text.index('<position name="one"')
    drive = '<general tendon="t" biastype="affine" gainprm="0.1" biasprm="0 -50 -2" forcerange="-70 70"/>'
    wraps = '<joint joint="one" coef=".5"/><joint joint="two" coef="-.5"/>'
    tendon = f'<tendon><fixed name="t">{wraps}</fixed></tendon>'
    report, robot = imported(f"{text[:start]}{drive}</actuator>{tendon}</mujoco>", "bot.xml")
    assert robot.effort_limit[-1] == pytest.approx(70) and "are raised" in notes(report, "repair")
    slip_m, force_n = grip(robot)
    assert slip_m < 0.004 and force_n == pytest.approx(35, rel=0.1)


def test_xacro_is_expanded_on_request_with_its_includes_and_arguments():
    pytest.importorskip("xacrodoc")
    spaces = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro" '
    macro = (
        f'<xacro:macro name="part" params="name kg">{link("${name}", inertial("${2 * kg}"))}</xacro:macro>'
    )
    write("ws/parts/package.xml", "<package><name>parts</name></package>")
    write("ws/parts/part.xacro", f"{spaces}>{macro}</robot>")
    write("ws/bot/urdf/wrist.xacro", f"{spaces}>{joint('wrist', 'base', 'hand')}</robot>")
    lines = [f'<xacro:include filename="{x}"/>' for x in ("$(find parts)/part.xacro", "wrist.xacro")]
    lines += ['<xacro:part name="base" kg="1"/>', '<xacro:part name="hand" kg="$(arg load)"/>']
    text, path = urdf(*lines).replace("<robot ", spaces), "ws/bot/urdf/bot.urdf.xacro"
    assert imported(text, path, xacro=True, xacro_args=["load:=0.25"])[0].mass_kg == pytest.approx(2.5)
    assert "load" in refusal(text, path, xacro=True)
    assert "needs --xacro" in refusal(text, path, xacro_args=["load:=1"])
