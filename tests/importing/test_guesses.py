"""Legs, sides, the stance, and the test of it."""

import re
from pathlib import Path

import mujoco
import numpy as np
import pytest

from footwork import robots
from footwork.robots.importing.standing import try_standing
from footwork.tasks import registry
from footwork.tasks.locomotion.walk import gait_offsets
from tests.importing.files import arm, biped, dog, imported, inertial, joint, link, notes, refusal, walker


def test_a_quadruped_is_understood_from_its_shape_alone():
    report, robot = imported(walker())
    assert (report.floating, report.stands, robot.foot_height_m) == (True, True, 0.02)
    assert sorted(robot.feet) == [f"lower{i}_sole" for i in range(4)]
    assert robot.joint_mirror["knee2"] == ("knee3", 1.0)
    assert abs(robot.joints["knee0"].default_pos) == pytest.approx(1.5, abs=0.02)
    assert float(report.standing.split()[3]) < 0.05  # its tilt
    phases = dict(zip(robot.feet, gait_offsets(robot)))
    assert phases["lower0_sole"] == phases["lower3_sole"] != phases["lower1_sole"]
    kinds = {mujoco.mjtGeom(x).name for x in robot.model.geom_type[robot.model.geom_contype > 0]}
    assert kinds == {"mjGEOM_SPHERE", "mjGEOM_CAPSULE"}


def test_a_biped_gets_level_soles_under_its_weight_and_lowers_its_arms():
    report, robot = imported(biped())
    model, data = robot.model, mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_forward(model, data)
    corners = data.geom_xpos[np.isin(model.geom_bodyid, [model.body(x).id for x in robot.feet])]
    corners = np.unique(corners, axis=0)  # each is also drawn
    assert corners[:, 2] == pytest.approx([0.005] * 8, abs=5e-4)
    assert corners.mean(0)[:2] == pytest.approx(data.subtree_com[1, :2], abs=0.003)
    assert data.body("a_hand").xpos[2] < data.body("a_arm").xpos[2] - 0.15
    assert robot.joint_mirror["a0"] == ("b0", -1.0)
    assert [name for name, x in robot.joints.items() if not x.action_scale] == [
        "a_arm", "a_hand", "b_arm", "b_hand"
    ]  # fmt: skip
    assert report.stands


@pytest.mark.parametrize("text", [biped(), dog()], ids=["biped", "dog"])
def test_slow_motors_get_slower_commands_and_milder_pushes(text):
    imported(text, out="quick")
    imported(re.sub(r'velocity="[^"]*"', 'velocity="3"', text), out="slow")
    quick, slow = (registry.default_settings("walk", name) for name in ("quick", "slow"))
    assert slow.commands.forward < 0.6 * quick.commands.forward
    assert slow.commands.turn < 0.6 * quick.commands.turn
    assert slow.randomization.push_speed < 0.6 * quick.randomization.push_speed


def test_a_smaller_robot_steps_faster_and_lower():
    imported(biped(), out="tall")
    imported(biped(0.25), out="short")
    tall, short = (registry.default_settings("walk", name) for name in ("tall", "short"))
    size = robots.load("short").default_qpos[2] / robots.load("tall").default_qpos[2]
    assert short.gait.hz / tall.gait.hz == pytest.approx(size**-0.5, rel=0.01)
    assert short.gait.lift_m / tall.gait.lift_m == pytest.approx(size, rel=0.01)


def test_weak_motors_give_way():
    report, _ = imported(walker().replace('effort="20"', 'effort="0.3"'))
    assert not report.stands and "It gives way: the torque limit of " in str(report)


def test_edited_gains_are_the_ones_that_are_simulated():
    _, robot = imported(walker())
    path = Path("out/robot.toml")
    path.write_text(path.read_text().replace(f"kp = {robot.kp[0]}", "kp = 0.5"))
    assert robots.load("out").kp.tolist() == [0.5] * 8
    assert not try_standing(robots.load("out")).holds


def test_a_lopsided_robot_has_no_sides():
    report, robot = imported(walker(hips=((0.2, 0.1), (0.2, -0.1), (-0.2, 0.1), (-0.1, -0.1))))
    assert robot.sides == () and "not symmetric" in notes(report, "guess")


def test_a_middle_joint_may_be_named_like_a_paired_one():
    tail = link("tail", inertial(0.1)), joint("hip0_of_tail", "trunk", "tail", at="-0.2 0 0", axis="0 0 1")
    assert imported(walker(more=tail))[1].joint_mirror["hip0_of_tail"] == ("hip0_of_tail", -1.0)


@pytest.mark.parametrize(("first", "kind"), [("footprint", "fixed"), ("world", "floating")])
def test_a_link_on_the_floor_is_not_where_the_base_is(first, kind):
    _, plain = imported(walker(), out="plain")
    _, robot = imported(walker(more=[link(first), joint("up", first, "trunk", kind=kind, at="0 0 0.32")]))
    assert robot.default_qpos == pytest.approx(plain.default_qpos)


def test_options_replace_the_guesses():
    assert imported(walker(), floating=False)[0].feet == ()
    assert len(imported(walker(), out="three", feet=["lower0", "lower1", "lower2"])[0].feet) == 3
    assert "did you mean 'lower0'" in refusal(walker(), feet=["lowr0"])
    assert "do not each end a limb" in refusal(walker(), feet=["upper0", "lower0"])
    assert "found no legs" in refusal(arm(), floating=True)


def test_another_quadruped_trains_for_longer_than_the_go2():
    imported(dog(), out="dog")
    own, go2 = (registry.make("walk", robot=name).recipes.train["ppo"].steps for name in ("dog", "go2"))
    assert own > go2
