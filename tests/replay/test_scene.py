import mujoco
import numpy as np
import pytest

from footwork.formats.recording import Ground
from footwork.replay import scene_of
from footwork.replay.geometry import rotation_matrix
from footwork.replay.ground import REACH, ground_mesh, onto_ground


def test_the_scene_has_the_visible_shapes_in_their_colours(model):
    shapes = scene_of(model).shapes
    assert [shape.kind for shape in shapes] == ["box", "ellipsoid", "cylinder", "capsule", "sphere"]
    assert [shape.rgba for shape in shapes[:2]] == [(1, 0, 0, 1), (0, 1, 0, 1)]


def test_a_robot_is_drawn_as_it_looks_or_else_as_it_collides():
    model = mujoco.MjModel.from_xml_string("""
    <mujoco>
      <asset><mesh name="m" vertex="0 0 0  1 0 0  0 2 0  1 2 0  0 0 3  1 0 3  0 2 3  1 2 3"/></asset>
      <worldbody>
        <body><geom size=".1"/><geom size=".2" group="3"/></body>
        <body><geom size=".3" group="3"/></body>
        <body><geom size=".4" group="3"/><geom type="mesh" mesh="m" contype="0" conaffinity="0"/></body>
      </worldbody>
    </mujoco>""")
    scene = scene_of(model)
    visible, collider, box = scene.shapes
    assert (visible.size[0], collider.size[0], box.kind, scene.ground) == (0.1, 0.3, "mesh", None)
    corners = scene.meshes[box.mesh].vertices @ rotation_matrix(box.quat).T + box.pos
    np.testing.assert_allclose([corners.min(0), corners.max(0)], [(0, 0, 0), (1, 2, 3)], atol=1e-6)


@pytest.mark.parametrize("kind", ['type="hfield" hfield="h"', 'type="plane" size="0 0 1"'])
def test_the_ground_is_where_mujocos_rays_meet_it(kind):
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <asset><hfield name="h" nrow="7" ncol="10" size="3 2 0.6 0.1"/></asset>
      <worldbody><body pos="1 -2 .3"><geom {kind} euler="5 10 30"/></body></worldbody>
    </mujoco>""")
    rng = np.random.default_rng(0)
    model.hfield_data[:] = rng.uniform(size=70)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    ground, up_w = scene_of(model).ground, data.geom_xmat[0].reshape(3, 3)[:, 2]
    corners_w = ground_mesh(ground, data.geom_xpos, robot_size_m=1.0).corners_w.astype(float)
    # Points inside the triangles, since their corners agree however the cells are cut.
    points_w = np.einsum("tc,tcx->tx", rng.dirichlet(np.ones(3), len(corners_w)), corners_w)

    geom = np.zeros(1, np.int32)
    distances = [mujoco.mj_ray(model, data, point + up_w, -up_w, None, 1, -1, geom) for point in points_w]
    assert len(distances) >= 2 * 6 * 9
    np.testing.assert_allclose(distances, 1, atol=1e-5)
    np.testing.assert_allclose(onto_ground(ground, points_w + up_w), points_w, atol=1e-5)


@pytest.mark.parametrize("heights", [None, np.zeros((1600, 1600))])
def test_the_ground_is_drawn_around_the_whole_path_and_no_further(heights):
    path_w = np.array([[-30.0, -20, 0], [30, 25, 0]])  # two episodes, far apart
    corners_w = ground_mesh(Ground(heights=heights, half_extent=(40, 40)), path_w, 0.6).corners_w
    distances = np.linalg.norm(corners_w.reshape(-1, 1, 3) - path_w, axis=-1)
    assert distances.min(axis=0).max() < 0.1
    assert REACH * 0.6 <= distances.min(axis=1).max() < REACH * 0.6 + 0.75


def test_a_stairs_risers_are_darker_than_its_treads_from_every_side():
    from_middle = np.abs(np.arange(-40, 41))
    heights = -0.1 * (np.maximum(from_middle, from_middle[:, None]) // 6)
    mesh = ground_mesh(Ground(heights=heights, half_extent=(2, 2)), np.zeros((1, 3)), robot_size_m=50)
    riser, light = np.ptp(mesh.corners_w[..., 2], axis=1) > 0, mesh.rgb.mean(axis=(1, 2))
    assert light[riser].max() < 0.7 * light[~riser].min()
