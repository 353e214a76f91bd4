"""Which way is forward and which is up, whatever frame the file is drawn in."""

import mujoco
import numpy as np
import pytest

from footwork.robots import linkages
from footwork.sim2real import plant, source_model
from tests.importing.files import (
    arm,
    biped,
    dog,
    imported,
    in_frame,
    mesh,
    notes,
    posed,
    refusal,
    write,
    write_brick,
)

UNNAMED = ("p", "q", "s", "t")


def quadrants(robot, names):
    data = posed(robot)[1]
    return [tuple(np.sign(data.body(f"{name}_shin_sole").xpos[:2])) for name in names]


@pytest.mark.parametrize(
    ("names", "rpy", "at"),
    [
        (("LF", "RF", "LH", "RH"), "0 0 3.14159265", "0 0 0"),
        (("frontLeft", "frontRight", "backLeft", "backRight"), "1.5707963 0 1.5707963", "1 2 3"),
        (("fl", "fr", "rl", "rr"), "3.14159265 0 0.7", "0 0 0"),
        (UNNAMED, "0 0 -1.5707963", "0 0 0"),  # its knees can only point back
    ],
)
def test_a_quadruped_faces_forward_from_any_frame(names, rpy, at):
    report, robot = imported(in_frame(dog(names), "trunk", rpy, at))
    assert quadrants(robot, names) == [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    assert robot.default_qpos[2] == pytest.approx(0.44 * np.cos(0.75) + 0.025, abs=0.015)
    assert report.stands and robot.sides and "are turned" in notes(report, "repair")


def test_a_biped_that_is_drawn_with_y_up_faces_its_toes():
    _, robot = imported(in_frame(biped(), "trunk", "-1.5707963 1.5707963 0"))
    data = posed(robot)[1]
    ahead, aside, _ = data.body("a4_sole").xpos - data.body("a4").xpos
    assert (ahead, aside) == pytest.approx((0.02, 0), abs=1e-3)
    assert data.body("a0").xpos[1] == pytest.approx(0.1)


def test_the_flags_overrule_the_names_with_a_warning():
    report, robot = imported(dog(), forward="-x", up="z")
    assert quadrants(robot, ["LF"]) == [(-1, -1)]
    assert "Forward is -x as given, but x by the names" in notes(report, "warning")
    assert "not at a right angle" in refusal(dog(), forward="y", up="-y")
    assert "not at a right angle" in refusal(dog(), forward="z")
    assert "unknown axis 'w'" in refusal(dog(), up="w")


def test_a_fixed_base_is_turned_only_when_asked():
    assert posed(imported(arm(), up="-z")[1])[1].body("hand").xpos == pytest.approx([0, 0, -0.1])


def test_the_source_file_moves_as_its_import_does():
    """Though it is turned, lacks a look, repeats a material, and has a collider that MuJoCo cannot find."""
    write_brick("bot/meshes/trunk.ply")
    look = mesh("gone.dae").replace("</visual>", '<material name="a"/><material name="b"/></visual>')
    shapes = look + mesh("package://bot/meshes/trunk.ply", "collision", "1 1 0.2")
    text = dog().replace('<link name="trunk">', f'<link name="trunk">{shapes}')
    path = write("bot/urdf/bot.urdf", in_frame(text, "trunk", "1.5707963 0 1.5707963", "0.5 0 1"))
    _, robot = imported(path.read_text(), path)
    spec = plant.read_spec(path, robot.joint_names, "dog")
    source_model.align(spec, plant.root_body(spec, "LF_hip"), robot, path)
    built = plant.build_model(spec, path, robot.joint_names, robot.effort_limit, floating=True, floor=True)
    ours, theirs = posed(robot)[1], mujoco.MjData(built.model)
    linkages.move(built.model, theirs, built.qpos_ids, robot.default_joint_pos)
    theirs.qpos[:7] = ours.qpos[:7]
    mujoco.mj_forward(built.model, theirs)
    assert built.model.nmesh == 1
    assert theirs.subtree_com[built.base] == pytest.approx(ours.subtree_com[1], abs=1e-4)
    for name in robot.joints:
        assert theirs.joint(name).xanchor == pytest.approx(ours.joint(name).xanchor, abs=1e-4)
