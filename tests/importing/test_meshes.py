import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import trimesh

from footwork.robots.importing import meshes
from tests.importing.files import (
    BOX,
    arm,
    collada,
    imported,
    mesh,
    mesh_bounds,
    mjcf,
    notes,
    refusal,
    write,
    write_brick,
)

BRICK = (0.1, 0.2, 0.3)
URDF = "my ws/src/my robot/urdf/bot.urdf"


def extent(robot):
    return np.ptp(mesh_bounds(robot.model), axis=0)


@pytest.mark.parametrize(
    ("named", "there"),
    [
        ("package://my robot/meshes/a hand.stl", "my ws/src/my robot/meshes/a hand.stl"),
        ("package://my robot/meshes/a%20hand.stl", "my ws/src/my robot/meshes/a hand.stl"),
        ("package://cloned_as_another/meshes/hand.obj", "my ws/src/my robot/meshes/hand.obj"),
        ("package://sibling/meshes/hand.ply", "my ws/src/sibling/meshes/hand.ply"),
        ("../meshes/hand.STL", "my ws/src/my robot/meshes/hand.STL"),
        ("..\\Meshes\\HAND.STL", "my ws/src/my robot/meshes/hand.stl"),
        ("parts/hand.glb", "my ws/src/my robot/urdf/parts/hand.glb"),
        ("file://{}/far/hand.stl", "far/hand.stl"),
    ],
)
def test_a_mesh_is_found_from_another_directory(named, there):
    write_brick(there)
    _, robot = imported(arm(mesh(named.format(Path.cwd()), "collision")), URDF)
    assert extent(robot) == pytest.approx(BRICK, abs=1e-5)


def test_a_miss_lists_the_places_tried_and_packages_mend_it(monkeypatch):
    text = arm(mesh("package://parts/hand.stl", "collision"))
    write_brick("opt/share/parts/hand.stl")
    message = notes(imported(text, URDF, "without")[0], "warning")
    for words in ("line 3", "links: hand", "my ws/src/parts/hand.stl", "my robot/hand.stl", "--packages"):
        assert words in message
    assert extent(imported(text, URDF, packages=["opt/share"])[1]) == pytest.approx(BRICK, abs=1e-5)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(Path("opt").absolute()))
    assert extent(imported(text, URDF, "second")[1]) == pytest.approx(BRICK, abs=1e-5)


@pytest.mark.parametrize("name", ["cube.dae", "cube.DAE"])
def test_a_collada_cube_in_millimetres_has_its_size(name):
    write(name, collada(unit="0.001"))
    _, robot = imported(arm(mesh(name, "collision")))
    assert extent(robot) == pytest.approx([0.1, 0.1, 0.2], abs=1e-5)
    radius, half_length, _ = robot.model.geom_size[robot.model.geom_contype > 0][0]
    assert (radius, radius + half_length) == pytest.approx((0.05, 0.1), abs=1e-5)


def test_a_collada_part_with_a_broken_material_keeps_its_shape():
    material = '<technique_common><instance_material symbol="m" target="#gone"/></technique_common>'
    part = f'<instance_geometry url="#cube"><bind_material>{material}</bind_material></instance_geometry>'
    write("two.dae", collada(nodes=f'<node id="m"><translate>300 0 0</translate>{part}</node>'))
    assert extent(imported(arm(mesh("two.dae")))[1]) == pytest.approx([0.4, 0.1, 0.2], abs=1e-5)


def test_an_mjcf_may_name_collada_too():
    write("assets/cube.dae", collada())
    assets = '<compiler meshdir="assets"/><asset><mesh file="cube.dae" scale="2 1 1"/></asset>'
    _, robot = imported(mjcf(assets, hand='<geom type="mesh" mesh="cube"/>'), "bot.xml")
    assert extent(robot) == pytest.approx([0.2, 0.1, 0.2], abs=1e-5)
    assert robot.model.body("hand").mass == pytest.approx(4.0)  # of water


def test_scale_applies_and_a_mesh_in_millimetres_without_it_is_refused():
    write_brick("hand.stl")
    _, robot = imported(arm(mesh("hand.stl", scale="2 -1 0.5")))
    assert extent(robot) == pytest.approx([0.2, 0.2, 0.15], abs=1e-5)
    assert "'hand' is 300 m across" in refusal(arm(mesh("hand.stl", scale="1000 1000 1000")))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("gone.stl", None, "is not at"),
        ("x" * 300 + ".stl", None, "is not at"),
        ("https://example.invalid/hand.stl", None, "is not fetched"),
        ("hand.step", "ISO-10303-21;", "convert it"),
        ("hand.stl", "", "export it again"),
        ("hand.dae", collada()[:400], "correct the XML"),
        ("hand.glb", "glTF", "export it again"),
    ],
    ids=lambda x: str(x)[:12],
)
def test_an_unusable_mesh_is_left_out_and_for_a_collider_that_is_a_warning(name, content, words):
    if content is not None:
        write(name, content)
    report, robot = imported(arm(mesh(name)))
    assert words in notes(report, "left out") and notes(report, "left out").endswith("hand")
    assert (robot.model.nmesh, report.mass_kg) == (0, 3)
    report, robot = imported(arm(mesh(name, "collision"), f"<visual>{BOX}</visual>"), out="second")
    assert words in notes(report, "warning") and notes(report, "warning").count("links: hand") == 1
    assert robot.model.geom_size[robot.model.geom_contype > 0, 0] == pytest.approx([0.05])  # from its look


def test_a_missing_look_of_an_mjcf_says_when_it_changes_a_mass():
    assets = '<asset><mesh file="gone.stl"/></asset>'
    look = '<geom size="0.05"/><geom type="mesh" mesh="gone" contype="0" conaffinity="0"/>'
    report, robot = imported(mjcf(assets, hand=look), "bot.xml")
    assert "gone.stl" in notes(report, "left out") and notes(report, "warning").endswith("share: hand")
    assert robot.model.nmesh == 0
    scaled = assets.replace("/>", ' scale="0.001 0.001 0.001"/>')
    report, robot = imported(
        mjcf(scaled, hand='<geom size="0.05"/><geom type="mesh" mesh="gone"/>'), "b.xml", "b"
    )
    assert "A collider's mesh is left out" in notes(report, "warning") and robot.model.nmesh == 0


def test_a_flat_look_and_a_named_colour_are_kept():
    write("plate.obj", "v 0 0 0\nv 0.1 0 0\nv 0.1 0.2 0\nv 0 0.2 0\nf 1 2 3\nf 1 3 4\n")
    look = mesh("plate.obj").replace("</visual>", '<material name="red"/></visual>')
    _, robot = imported(arm(look, more=['<material name="red"><color rgba="1 0 0 1"/></material>']))
    assert extent(robot) == pytest.approx([0.1, 0.2, 0], abs=1e-5)
    assert robot.model.geom_rgba.tolist() == [[1, 0, 0, 1]]


TYPED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "carriage returns": lambda text: text.replace("\n", "\r"),
    "some tabs and indents": lambda text: text.replace("\nv ", "\n  v\t", 1).replace("\nf ", "\n\tf\t", 2),
    "decimal commas": lambda text: re.sub(r"(?<=[ \n-]0)\.", ",", text),
}


@pytest.mark.parametrize("way", TYPED)
@pytest.mark.parametrize("kind", ["obj", "stl", "ply", "off", "dae"])
def test_a_text_mesh_is_read_whole_however_it_was_saved(kind, way):
    brick = trimesh.creation.box(BRICK)
    if kind == "dae":
        text, size = f'<?xml version="1.0" encoding="utf-8"?>\n{collada()}', (0.1, 0.1, 0.2)
    elif kind == "ply":
        text, size = brick.export(file_type=kind, encoding="ascii").decode(), BRICK
    else:
        text, size = re.sub("^#.*\n", "", brick.export(file_type=kind.replace("stl", "stl_ascii"))), BRICK
    (solid,) = meshes.load(write(f"brick.{kind}", TYPED[way](text)))
    assert len(solid.faces) == 12
    assert trimesh.Trimesh(solid.vertices, solid.faces).volume == pytest.approx(np.prod(size))


@pytest.mark.parametrize("kind", ["stl", "ply", "ascii.ply", "off", "glb"])
def test_a_mesh_that_was_cut_short_is_refused_or_whole(kind):
    """Of OBJ, which has neither counts nor an end, that cannot be told."""
    path = write_brick(f"brick.{kind}")
    whole = trimesh.creation.box(BRICK).export(file_type="ply", encoding="ascii")
    whole = whole if kind == "ascii.ply" else path.read_bytes()
    for end in np.random.default_rng(0).integers(len(whole) // 2, len(whole), 40):
        with suppress(meshes.Unusable):
            (solid,) = meshes.load(write(path, whole[:end]))
            assert trimesh.Trimesh(solid.vertices, solid.faces).volume == pytest.approx(np.prod(BRICK))
