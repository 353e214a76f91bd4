"""Soles, wheels, sprawling legs, symmetry, self-collision, and the search for a stance."""

import mujoco
import numpy as np
import pytest

from tests.importing.files import (
    biped,
    dog,
    imported,
    inertial,
    joint,
    limit,
    link,
    notes,
    posed,
    shape,
    urdf,
)


def stays_up(robot):
    model, data = posed(robot, floor=True)
    mujoco.mj_step(model, data, 600)
    return data.qpos[2] > 0.8 * robot.default_qpos[2] and data.xmat[1, 8] > 0.97


def test_a_sole_that_is_drawn_askew_is_measured_flat_on_the_ground():
    text = biped()
    for side, roll in (("a", 0.1), ("b", -0.1)):
        old = f'<child link="{side}4"/><origin xyz="0 0 0"'
        text = text.replace(old, f'{old} rpy="{roll} -0.25 0"')
    report, robot = imported(text)
    model, data = posed(robot)
    corners = data.geom_xpos[model.geom_bodyid == model.body("a4_sole").id]
    assert np.ptp(corners, axis=0) == pytest.approx([0.19, 0.09, 0], abs=2e-3)
    assert data.body("a4").xmat[8] == pytest.approx(1, abs=1e-4)
    assert report.stands


def test_wheels_roll_at_their_target_speed():
    def wheel(name):
        y = 0.03 if name[0] == "L" else -0.03
        tyre = shape('<cylinder radius="0.08" length="0.03"/>', f"0 {y} 0", "1.5707963 0 0")
        yield link(f"{name}_wheel", inertial(0.5, (1e-3, 2e-3, 1e-3), f"0 {y} 0"), tyre)
        yield joint(f"{name}_wheel", f"{name}_shin", f"{name}_wheel", kind="continuous", at="0 0 -0.22")

    report, robot = imported(dog(end=wheel))
    model, data = posed(robot, floor=True)
    assert report.stands and robot.foot_height_m == pytest.approx(0.08)
    assert {name for name, x in robot.joints.items() if x.mode == "velocity"} == set(robot.feet)
    assert data.body("LF_wheel").xpos[1:] == pytest.approx([0.07 + 0.05 + 0.03, 0.08], abs=1e-3)
    for speed in np.linspace(0, 8, 20).tolist() + [8] * 10:
        data.ctrl[robot.actuator_ids[robot.is_velocity]] = speed
        mujoco.mj_step(model, data, 20)
    assert data.qvel[0] == pytest.approx(0.08 * data.joint("LF_wheel").qvel[0], rel=0.05)
    assert data.qvel[0] > 0.6 * 0.08 * 8


@pytest.mark.parametrize("count", [4, pytest.param(8, marks=pytest.mark.slow)])
def test_legs_that_are_drawn_flat_are_found_and_bent_down(count):
    lines = [link("shell", inertial(1.5, (0.004,) * 3), shape('<cylinder radius="0.09" length="0.03"/>'))]
    for i, angle in enumerate((np.arange(count) + 0.5) * 2 * np.pi / count):
        parts = [f"{part}{i}" for part in "uvw"]
        claw = shape('<box size="0.14 0.012 0.012"/>', "0.07 0 0")
        lines += [link(x, inertial(0.05, (3e-5,) * 3, "0.03 0 0"), claw * (x[0] == "w")) for x in parts]
        at = f'{0.1 * np.cos(angle)} {0.1 * np.sin(angle)} 0" rpy="0 0 {angle}'
        lines += [
            joint(parts[0], "shell", parts[0], at=at, axis="0 0 1", limit=limit(-0.7, 0.7, 2)),
            joint(parts[1], parts[0], parts[1], at="0.04 0 0", limit=limit(-1.5, 1.5, 2)),
            joint(parts[2], parts[1], parts[2], at="0.08 0 0", limit=limit(-2, 2, 2)),
        ]
    report, robot = imported(urdf(*lines))
    assert len(robot.feet) == count and robot.sides and report.stands and stays_up(robot)
    assert robot.default_qpos[2] > 0.13


@pytest.mark.slow
def test_a_stance_is_searched_that_weak_hips_can_hold():
    # With its feet straight below the thighs, each hip would need 26 N times 0.25 m.
    report, robot = imported(dog(aside=0.25, effort=4))
    assert report.stands and stays_up(robot)


def test_a_centre_of_mass_far_from_its_link_is_named():
    text = dog().replace('<origin xyz="0 0 0"/><mass value="6"/>', '<origin xyz="0 2 0"/><mass value="6"/>')
    report, _ = imported(text)
    assert "centre of mass of trunk lies 1.90 m outside" in notes(report, "warning")
    assert not report.stands and "outside the feet, most of all through trunk" in report.standing


def test_odd_joints_cost_the_others_no_symmetry():
    mast = link("mast", inertial(0.1)), joint("mast", "trunk", "mast", at="0.1 0.08 0.1", axis="1 1 0")
    text = dog(more=mast).replace('lower="-2.6"', 'lower="-2.2"', 1)
    # The thigh's joint is 4 cm further along its own axis, which changes nothing.
    text = text.replace('"LH_thigh"/><origin xyz="0 0.05 0"', '"LH_thigh"/><origin xyz="0 0.09 0"')
    text = text.replace('"LH_shin"/><origin xyz="0 0 -0.22"', '"LH_shin"/><origin xyz="0 -0.04 -0.22"')
    report, robot = imported(text)
    assert robot.joint_mirror["LH_thigh"] == ("RH_thigh", 1.0)
    assert robot.joint_mirror["LF_shin"] == ("RF_shin", 1.0)
    assert robot.joint_mirror["mast"][0] == "mast"
    assert notes(report, "warning").endswith("differ: LF_shin, RF_shin")


def test_legs_do_not_pass_through_each_other():
    _, robot = imported(biped())
    model, data = posed(robot)
    assert 0 < model.npair <= 6 and not data.ncon
    model.opt.gravity[:] = 0
    for inwards in np.linspace(0, 0.4, 20):  # free legs would cross at 0.17 rad
        data.actuator("a0").ctrl, data.actuator("b0").ctrl = -inwards, inwards
        mujoco.mj_step(model, data, 20)
    assert data.body("a4_sole").xpos[1] > data.body("b4_sole").xpos[1] + 0.05
