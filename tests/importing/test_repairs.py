"""Files as people have them."""

from itertools import pairwise
from pathlib import Path

import mujoco
import numpy as np
import pytest

from footwork.sim2real.plant import read_spec
from tests.importing.files import BOX, arm, imported, inertial, joint, link, mjcf, notes, refusal, urdf, write

COLLIDER = f"<collision>{BOX}</collision>"


def test_a_link_with_no_inertial_block_adds_no_mass():
    cover = link("cover", COLLIDER.replace("0.1", "0.33")), joint("screw", "hand", "cover", kind="fixed")
    report, _ = imported(arm(more=cover))
    assert report.mass_kg == pytest.approx(3)
    assert "weigh nothing: cover" in notes(report, "guess")


def test_every_invented_inertia_is_reported():
    gimbal = link("gimbal"), link("tool", inertial(0.5))
    joints = joint("pan", "hand", "gimbal", axis="0 0 1"), joint("tilt", "gimbal", "tool")
    mass_only = '<inertial><mass value="6"/></inertial>'
    report, robot = imported(arm(COLLIDER, weight=mass_only, more=gimbal + joints))
    assert robot.model.body("hand").inertia == pytest.approx([6 * 0.1**2 / 6] * 3)  # a cube's
    assert "of hand were missing: 0 0 0 became 0.01 0.01 0.01" in notes(report, "repair")
    assert "got 1e-06 kg: gimbal" in notes(report, "repair")
    assert (report.mass_kg, report.stands) == (pytest.approx(8.5, abs=2e-6), True)


@pytest.mark.parametrize(
    "text",
    [
        arm(weight=inertial(1, (0.001, 0.002, 0.006))),
        mjcf(hand='<inertial pos="0 0 0" mass="1" diaginertia="0.001 0.002 0.006"/>'),
    ],
    ids=["urdf", "mjcf"],
)
def test_an_impossible_inertia_is_repaired_in_the_open(text):
    report, robot = imported(text)
    assert "of hand were impossible" in notes(report, "repair")
    assert "0.001 0.002 0.006 became 0.002 0.003 0.005" in notes(report, "repair")
    assert sorted(robot.model.body("hand").inertia) == pytest.approx([0.002, 0.003, 0.005], rel=1e-4)
    assert notes(report, "repair") in Path("out/report.txt").read_text()


def test_a_sound_file_needs_no_repair():
    assert not notes(imported(arm(COLLIDER))[0], "repair")


def gripper(mimic='joint="wrist" multiplier="-1" offset="0.02"'):
    return arm(more=[link("jaw", inertial(0.1)), joint("follower", "base", "jaw", f"<mimic {mimic}/>")])


def test_a_mimic_joint_tracks_has_no_action_and_is_coupled_once():
    report, robot = imported(gripper())
    again = imported(Path("out/robot.xml").read_text(), "again.xml", "again")[1]
    assert "follower" in notes(report, "warning")
    for model in (robot.model, again.model):
        data = mujoco.MjData(model)
        data.ctrl = 0.4
        mujoco.mj_step(model, data, 600)
        assert data.joint("wrist").qpos == pytest.approx(0.4, abs=0.02)
        assert data.joint("follower").qpos == pytest.approx(0.02 - data.joint("wrist").qpos, abs=1e-3)
        assert (model.nu, model.neq) == (1, 1)
    assert robot.joint_names == ["wrist"]
    assert robot.default_qpos == pytest.approx([0, 0.02])


@pytest.mark.parametrize("leader", ["nothing", "follower"])
def test_a_mimic_needs_a_motor_to_follow(leader):
    assert f"'follower' mimics '{leader}'" in refusal(gripper(f'joint="{leader}"'))


def test_a_long_chain_of_fixed_joints_becomes_one_body():
    names = ["hand", *(f"bead{i}" for i in range(900))]
    beads = [link(name, inertial(0.001, (1e-9,) * 3)) for name in names[1:]]
    joints = [joint(f"to_{b}", a, b, kind="fixed", at="0 0 0.001") for a, b in pairwise(names)]
    model = imported(arm(more=beads + joints))[1].model
    heights = np.arange(1, 901) / 1000
    com_z = heights.sum() * 0.001 / 1.9
    assert (model.nbody, model.body("hand").mass[0]) == (3, pytest.approx(1.9))
    assert model.body("hand").ipos == pytest.approx([0, 0, com_z])
    spread = com_z**2 + 0.001 * ((heights - com_z) ** 2).sum()
    assert model.body("hand").inertia.max() == pytest.approx(0.01 + spread, rel=1e-4)


@pytest.mark.parametrize("text", [arm(), mjcf()], ids=["urdf", "mjcf"])
@pytest.mark.parametrize(
    ("name", "encoding", "newline"),
    [("BOT.URDF", "utf-8-sig", "\r\n"), ("bot.XML", "utf-16", "\r\n"), ("bot", "cp1252", "\r")],
)
def test_how_a_file_was_saved_changes_nothing(text, name, encoding, newline):
    text = '\n<?xml version="1.0" encoding="utf-8"?>\n' + text.replace("wrist", "Handgelenk_ä")
    assert imported(text)[1].joint_names == ["Handgelenk_ä"]
    imported(text.replace("\n", newline).encode(encoding), name, "saved")
    for file in ("robot.xml", "robot.toml"):
        assert Path("saved", file).read_bytes() == Path("out", file).read_bytes()


@pytest.mark.parametrize("line", ['<xacro:include filename="leg.xacro"/>', link("${side}_leg")])
def test_xacro_is_not_run_unasked(line):
    message = refusal(arm(more=[line]), "my bot.urdf.xacro")
    assert "line 5" in message and "add --xacro" in message


def test_what_xacro_leaves_in_other_programs_tags_is_no_obstacle():
    assert imported(arm(more=['<gazebo><plugin filename="$(find x)/y.so"/></gazebo>']))[0].stands


@pytest.mark.parametrize("limit", ["", '<limit lower="-1e16" upper="inf" effort="inf" velocity="-1"/>'])
def test_limits_that_are_none_are_guessed(limit):
    weight = inertial(2, at="0.5 0 0")
    text = urdf(link("base", weight), link("hand", weight), joint("wrist", "base", "hand", limit=limit))
    report, robot = imported(text)
    assert not robot.model.jnt_limited[0]
    assert robot.effort_limit == pytest.approx(3 * 2 * 9.81 * 0.5, rel=0.02)
    assert "Torque limits, from the load" in notes(report, "guess") and report.stands


def test_limits_of_zero_and_zero_count_as_none_with_a_warning():
    report, robot = imported(arm().replace('lower="-1" upper="1"', 'lower="0" upper="0"'))
    assert robot.joint_names == ["wrist"] and not robot.model.jnt_limited[0]
    assert "or make them fixed: wrist" in notes(report, "warning")


def with_a_locked_elbow():
    """A hinge that is locked at a quarter turn, a slide that mimics it, and a joint beyond both."""
    locked = f'<limit lower="{np.pi / 2}" upper="{np.pi / 2}" effort="20" velocity="10"/>'
    mimic = f'<mimic joint="elbow" multiplier="{0.2 / np.pi}" offset="0.05"/>'
    parts = [
        joint("slide", "forearm", "rod", mimic, kind="prismatic", axis="0 0 1"),
        joint("elbow", "hand", "forearm", limit=locked),
        joint("last", "rod", "tip"),
    ]
    return arm(more=[*parts, *(link(name, inertial(0.1)) for name in ("forearm", "rod", "tip"))])


@pytest.mark.parametrize("as_plant", [False, True])
def test_a_joint_with_equal_limits_is_locked_there_and_so_is_its_mimic(as_plant):
    report, robot = imported(with_a_locked_elbow())
    assert robot.joint_names == ["wrist", "last"] and "slide" in notes(report, "repair")
    write("own.urdf", with_a_locked_elbow())
    model = read_spec(Path("own.urdf"), robot.joint_names, "bot").compile() if as_plant else robot.model
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    assert model.njnt == 2 and model.body_mass.sum() == pytest.approx(3.3)
    assert data.joint("last").xanchor == pytest.approx([0.1 + 0.15 + 0.1, 0, 0.2], abs=1e-5)


def test_a_plant_keeps_a_joint_with_equal_limits_that_a_policy_drives():
    write("own.urdf", with_a_locked_elbow())
    assert len(read_spec(Path("own.urdf"), ["wrist", "elbow", "last"], "bot").joints) == 4


def test_a_placeholder_torque_limit_does_not_seize_the_joint():
    report, robot = imported(arm(weight=inertial(at="0.1 0 0")).replace('effort="20"', 'effort="1000"'))
    assert robot.model.dof_frictionloss[0] < 0.1 * 9.81 * 0.1
    assert "far above any load" in notes(report, "warning")


def test_a_world_link_fixes_the_base_where_it_says():
    anchor = link("world"), joint("bolt", "world", "base", kind="fixed", at="1 0 2")
    report, robot = imported(arm(more=anchor))
    data = mujoco.MjData(robot.model)
    mujoco.mj_kinematics(robot.model, data)
    assert not report.floating
    assert data.body("hand").xpos == pytest.approx([1, 0, 2.1])


def test_an_mjcfs_motors_give_the_torque_limit_through_includes():
    write("parts/motors.xml", '<mujoco><include file="motor.xml"/></mujoco>')
    write("parts/motor.xml", '<x><actuator><motor joint="wrist" gear="6" ctrlrange="-2 2"/></actuator></x>')
    _, robot = imported(mjcf('<include file="parts/motors.xml"/>'), "bot.xml")
    assert robot.effort_limit.tolist() == [12]
