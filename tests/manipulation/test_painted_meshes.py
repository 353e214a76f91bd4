"""A user's mesh is drawn with its file's own colours."""

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image

from footwork.tasks import tabletop as kit
from footwork.tasks.tabletop import convex, items
from footwork.tasks.vision.renderer import Mount, Renderer

QUARTERS = np.uint8([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]])
"""As seen from above, with y up."""


@pytest.fixture(autouse=True)
def one_hull(monkeypatch):
    monkeypatch.setattr(convex, "split", lambda vertices, *_: [vertices])


def slab():
    return trimesh.creation.box((0.1, 0.1, 0.02)).subdivide()


def textured():
    mesh, image = slab(), Image.fromarray(QUARTERS.repeat(12, 0).repeat(20, 1))
    material = trimesh.visual.material.SimpleMaterial(image, diffuse=[255] * 4)
    mesh.visual = trimesh.visual.TextureVisuals(uv=mesh.vertices[:, :2] * 10 + 0.5, material=material)
    return mesh


def with_face_colours():
    x, y, _ = (mesh := slab()).triangles_center.T
    mesh.visual.face_colors = QUARTERS[1 * (y < 0), 1 * (x > 0)]
    return mesh


def with_materials():
    parts = []
    for row, column in np.ndindex(2, 2):
        part = trimesh.creation.box((0.05, 0.05, 0.02)).apply_translation((0.05 * column, -0.05 * row, 0))
        material = trimesh.visual.material.PBRMaterial(baseColorFactor=[*QUARTERS[row, column], 255])
        part.visual = trimesh.visual.TextureVisuals(material=material)
        parts.append(part)
    return trimesh.Scene(parts)


def quarters_of(item):
    item.add_to(spec := mujoco.MjSpec(), (0, 0))
    mujoco.mj_forward(model := spec.compile(), data := mujoco.MjData(model))
    mounts = {"top": Mount("world", (0, 0, 1.02), (0, 0, 0), (0, 1, 0), np.degrees(0.1))}
    image = Renderer(model, mounts, {"top": (34, 34)})(data.xpos[None], data.xquat[None])["top"][0]
    return image[8::17, 8::17] / (0.45 + 0.55 / np.sqrt(1.2))


@pytest.mark.parametrize(
    ("kind", "make"),
    [("obj", textured), ("glb", textured), ("ply", with_face_colours), ("glb", with_materials)],
    ids=["obj", "glb", "ply", "materials"],
)
def test_a_mesh_keeps_its_colours_unless_one_is_given(tmp_path, kind, make):
    make().export(path := tmp_path / f"thing.{kind}")
    np.testing.assert_allclose(quarters_of(item := kit.mesh("thing", path)), QUARTERS, atol=2)
    np.testing.assert_allclose(item.colour, QUARTERS.mean((0, 1)) / 255, atol=0.1)
    assert quarters_of(kit.mesh("thing", path, (0, 1, 1))) == pytest.approx(
        np.full((2, 2, 3), [0, 255, 255]), abs=2
    )


def test_a_mesh_is_red_if_it_has_no_colours_or_its_materials_are_outside_its_folder(tmp_path):
    textured().export(tmp_path / "thing.obj")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/thing.obj").write_text(
        (tmp_path / "thing.obj").read_text().replace("mtllib ", "mtllib ../")
    )
    slab().export(tmp_path / "thing.stl")
    for name in ("inner/thing.obj", "thing.stl"):
        assert quarters_of(kit.mesh("thing", tmp_path / name)) / 255 == pytest.approx(
            np.full((2, 2, 3), items.RED), abs=0.01
        )
