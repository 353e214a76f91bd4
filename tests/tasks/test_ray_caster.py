"""The ray caster against MuJoCo's own rays, and against its OpenGL renderer."""

from contextlib import closing

import mujoco
import numpy as np
import pytest
import trimesh

from footwork import UserError
from footwork.tasks.vision.opengl import Offscreen
from footwork.tasks.vision.renderer import Looks, Mount, Renderer, plain_scenery
from footwork.tasks.vision.scenery import FAR_M
from tests.tasks.toys import need_gl

SIZE = (45, 70)  # no whole number of tiles
LARGE = (400, 600)  # at which textures are not much filtered, since filters differ
MOUNTS = {
    "fixed": Mount("world", (0.15, -1.1, 0.8), (0, 0, 0.05), (0, 0, 1), 45.0),
    "carried": Mount("box", (0.03, -0.01, 0.09), (-0.4, 0.3, -0.05), (0, 0.2, 1), 100.0),
}
GEOMS = {
    "box": 'type="box" size=".08 .12 .05"',
    "sphere": 'type="sphere" size=".09"',
    "capsule": 'type="capsule" size=".05 .1"',
    "cylinder": 'type="cylinder" size=".07 .09"',
    "ellipsoid": 'type="ellipsoid" size=".06 .09 .13"',
    "ring": 'type="mesh" mesh="ring"',
}
SCENE = """
<mujoco>
  <visual>
    <headlight active="0"/><map znear="0.01" zfar="50"/><global offwidth="600" offheight="400"/>
    <quality shadowsize="0" offsamples="0" numslices="64" numstacks="64" numquads="1"/>
  </visual>
  <statistic extent="1"/>
  <asset>{assets}</asset>
  <worldbody>
    <light type="directional" dir="-0.4 0.2 -1" ambient=".45 .45 .45" diffuse=".55 .55 .55" specular="0 0 0"/>
    <geom type="plane" size=".8 .6 1" {ground}/>
    <geom type="hfield" hfield="hills" pos="0 .42 .03" rgba=".3 .6 .3 1"/>
    <geom type="box" size=".5 .5 .5" group="3"/>
    {bodies}
  </worldbody>
</mujoco>
"""


def scene(look="", ground='rgba=".6 .5 .4 1"', assets="", has_uv=False):
    """Every kind of geom, each turned its own way. The ring has 9,600 triangles."""
    rng = np.random.default_rng(1)
    bodies = []
    for i, (name, geom) in enumerate(GEOMS.items()):
        pose = f'pos="{0.33 * (1 - i % 3)} {0.3 * (i // 3) - 0.2} .15" euler="{25 * i} {15 * i} 20"'
        own = look or 'rgba="{} {} {} 1"'.format(*rng.random(3))
        bodies.append(
            f'<body name="{name}" {pose}><geom {geom} pos=".01 0 .02" euler="10 0 0" {own}/></body>'
        )
    spec = mujoco.MjSpec.from_string(SCENE.format(assets=assets, ground=ground, bodies="".join(bodies)))
    ring = trimesh.creation.torus(0.09, 0.04, major_sections=80, minor_sections=60)
    mesh = spec.add_mesh(
        name="ring", uservert=(ring.vertices * [1, 1.3, 1]).ravel(), userface=ring.faces.ravel()
    )
    if has_uv:
        mesh.usertexcoord = (ring.vertices[:, :2] * 5 + 0.3).ravel()
    heights = np.add.outer(np.sin(np.arange(9) / 2), np.cos(np.arange(14) / 2))
    spec.add_hfield(name="hills", size=[0.5, 0.12, 0.08, 0.03], nrow=9, ncol=14, userdata=heights.ravel())
    for name, x in MOUNTS.items():
        spec.body(x.body).add_camera(name=name, pos=x.pos, quat=x.quat, fovy=x.fovy_deg)
    data = mujoco.MjData(model := spec.compile())
    mujoco.mj_forward(model, data)
    return model, data


@pytest.fixture(scope="module")
def plain():
    return scene()


def shots(model, data, looks=None, size=SIZE):
    renderer = Renderer(model, MOUNTS, dict.fromkeys(MOUNTS, size))
    return renderer.capture(data.xpos[None], data.xquat[None], looks)


def ray(model, data, start, direction):
    geom = np.zeros(1, np.int32)
    return mujoco.mj_ray(model, data, start, direction, np.uint8([1, 1, 1, 0, 0, 0]), True, -1, geom), geom[0]


def seen_by_mujoco(model, data, name):
    """Each pixel's depth, body and point."""
    camera, (height, width) = data.camera(name), SIZE
    pitch = 2 * np.tan(np.radians(MOUNTS[name].fovy_deg) / 2) / height
    depth, body, points = np.full(SIZE, FAR_M), np.full(SIZE, -1), np.zeros((*SIZE, 3))
    for row, column in np.ndindex(SIZE):
        local = [(column + 0.5 - width / 2) * pitch, (height / 2 - row - 0.5) * pitch, -1]
        direction = camera.xmat.reshape(3, 3) @ local
        t, geom = ray(model, data, camera.xpos, direction)
        if geom >= 0:
            depth[row, column], body[row, column] = t, model.geom_bodyid[geom]
            points[row, column] = camera.xpos + t * direction
    return depth, body, points


@pytest.mark.parametrize("lanes", [None, *(pytest.param(x, marks=pytest.mark.slow) for x in ("4", "16"))])
def test_depth_segmentation_and_projection_are_those_of_mujocos_rays(plain, lanes, monkeypatch):
    if lanes:
        monkeypatch.setenv("FOOTWORK_LANES", lanes)
    for name, shot in shots(*plain).items():
        depth, body, points = seen_by_mujoco(*plain, name)
        assert len(np.unique(body)) >= (8 if name == "fixed" else 5)
        assert ((shot.body[0] != body) | (abs(shot.depth_m[0] - depth) > 1e-4)).sum() <= 2
        rows, columns = np.nonzero(body >= 0)
        expected = [(2 * columns + 1) / SIZE[1] - 1, (2 * rows + 1) / SIZE[0] - 1, depth[rows, columns]]
        np.testing.assert_allclose(shot.project(points[None, rows, columns])[0].T, expected, atol=1e-4)


def test_a_pixel_is_in_shadow_where_mujocos_ray_to_the_light_meets_something(plain):
    looks, to_light = plain_scenery(plain[0], MOUNTS), np.array([0.6, 0.3, 0.74])
    looks.light["direction"] = -to_light
    lit = shots(*plain, looks)["fixed"].rgb[0].astype(int)
    looks.light["shadow"] = 1
    is_darker = (shots(*plain, looks)["fixed"].rgb[0] < lit).any(2)
    looks.light["key_rgb"] = 0
    faces_light = (lit - shots(*plain, looks)["fixed"].rgb[0]).max(2) > 10
    points = seen_by_mujoco(*plain, "fixed")[2][faces_light]
    expected = np.array([ray(*plain, x + 1e-5 * to_light, to_light)[1] >= 0 for x in points])
    assert expected.sum() > 100 and (is_darker[faces_light] != expected).sum() <= 3


def texture(kind):
    colours = 'builtin="checker" rgb1=".9 .2 .1" rgb2=".1 .4 .9"'
    return f'<texture name="t" type="{kind}" {colours} width="64" height="64"/>'


FLAT = texture("2d") + '<material name="m" texture="t" texrepeat="{}" texuniform="{}" rgba="1 .8 1 1"/>'
BOTH = {"look": 'material="m"', "ground": 'material="m"'}
SKY = '<texture type="skybox" builtin="gradient" rgb1=".2 .4 1" rgb2="1 1 0" width="32" height="192"/>'
LOOKS = {
    "colours": {},
    "material": {
        "look": 'material="m"',
        "assets": '<material name="m" rgba=".2 .5 .4 1" emission=".4"/>' + SKY,
    },
    "translucent": {},
    "flat": {"assets": FLAT.format("2 1", "false"), **BOTH},
    "uniform": {"assets": FLAT.format("5 7", "true"), **BOTH},
    "uv": {"assets": FLAT.format("1 1", "false"), "has_uv": True, **BOTH},
    "cube": {"assets": texture("cube") + '<material name="m" texture="t"/>', "look": 'material="m"'},
}


def drawn_by_mujoco(model, data, name, size):
    view, shown = mujoco.MjvCamera(), mujoco.MjvScene(model, 100)
    view.type, view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera(name).id
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, view, mujoco.mjtCatBit.mjCAT_ALL, shown)
    with closing(Offscreen(model, *size[::-1])) as screen:
        return screen.draw(shown, *size)


@pytest.mark.parametrize(
    "look", [pytest.param(x, marks=[] if x in ("material", "uv") else pytest.mark.slow) for x in LOOKS]
)
def test_colours_and_textures_are_those_of_mujocos_opengl(look):
    need_gl()
    model, data = scene(**LOOKS[look])
    if look == "translucent":
        model.geom_rgba[[model.body(x).geomadr[0] for x in ("box", "sphere")], 3] = 0.4
    elif look not in ("colours", "material"):  # smooth, so that filters agree, and no two faces are alike
        v, u = np.indices((model.tex_height[0], 64)) / 64
        waves = [np.sin(2 * np.pi * u + 1), np.sin(2 * np.pi * v + 2), np.cos(v // 1)]
        model.tex_data[:] = 128 + 100 * np.stack(waves, 2).ravel()
    shot = shots(model, data, size=LARGE)["fixed"]
    errors = abs(shot.rgb[0] - drawn_by_mujoco(model, data, "fixed", LARGE).astype(int)).max(2)
    wrong = {model.body(i).name: (errors[shot.body[0] == i] > 16).mean().item() for i in range(model.nbody)}
    if look == "cube":
        del wrong["capsule"]  # MuJoCo maps each of its three parts alone
    assert max(wrong.values()) < 0.1 and np.median(errors) <= 1 and errors[shot.body[0] < 0].mean() < 3, str(
        wrong
    )


def test_a_fine_texture_far_away_is_averaged():
    model, data = scene(assets=FLAT.format("400 400", "true"), ground='material="m"')
    shot = shots(model, data)["fixed"]
    ground = shot.rgb[0, -5:, 25:45].reshape(-1, 3)
    lit = 0.45 + 0.55 / np.sqrt(1.2)
    np.testing.assert_allclose(ground, np.full(ground.shape, 255 * lit) * [0.5, 0.24, 0.5], atol=3)


@pytest.mark.parametrize("deviation_px", [0.4, 1.7])
def test_blur_has_the_variance_that_is_asked_for(deviation_px):
    model = mujoco.MjModel.from_xml_string('<mujoco><worldbody><geom size=".01"/></worldbody></mujoco>')
    mounts = {"top": Mount("world", (0, 0, 1), (0, 0, 0), (0, 1, 0), 45.0)}
    looks = plain_scenery(model, mounts)
    looks.cameras["blur_px"], looks.cameras["gain_rgb"] = deviation_px, 10 * deviation_px**2
    spot = Renderer(model, mounts, {"top": (21, 21)})(np.zeros((1, 1, 3)), np.eye(4)[None, :1], looks)["top"]
    for axis in (0, 1):
        variance = np.average((np.arange(21) - 10) ** 2, weights=spot[0, ..., 0].sum(axis))
        assert variance == pytest.approx(deviation_px**2, rel=0.05)


def test_noise_has_the_deviation_that_is_asked_for(plain):
    looks = plain_scenery(plain[0], MOUNTS)
    clean = shots(*plain, looks)["fixed"]
    looks.cameras["noise"] = 0.03
    noise = (shots(*plain, looks)["fixed"].rgb - clean.rgb.astype(float))[clean.body == 0] / 255
    assert noise.std() == pytest.approx(0.03, rel=0.05) and abs(noise.mean()) < 0.002


def test_released_looks_change_the_scene_as_the_same_change_of_the_model_would(plain):
    model, data = plain
    shift, tint = np.zeros((1, 2, 3)), np.zeros((1, model.nbody, 3))
    shift[0, 0], tint[0, 0] = (0.1, 0, 0.2), (0.2, 0, -0.1)
    looks = Looks(shift, shift * [0, 0, 1], np.zeros((1, 3)), np.zeros((1, 2)), tint)
    usual = MOUNTS["fixed"]
    axes = data.camera("fixed").xmat.reshape(3, 3)
    rolled = tuple(axes @ [-np.sin(0.2), np.cos(0.2), 0])
    moved = Mount("world", usual.pos + shift[0, 0], usual.looks_at + shift[0, 0], rolled, usual.fovy_deg)
    other = model.__copy__()
    other.geom_rgba[other.geom_bodyid == 0, :3] += tint[0, 0]
    expected = Renderer(other, {"x": moved}, {"x": SIZE})(data.xpos[None], data.xquat[None])["x"]
    assert (abs(shots(model, data, looks)["fixed"].rgb - expected.astype(int)) > 1).mean() < 0.002


def test_threads_and_a_diverged_neighbour_change_no_image():
    model, data = scene(**LOOKS["uv"])
    pos = data.xpos + np.random.default_rng(0).uniform(-0.1, 0.1, (70, model.nbody, 3))
    quat, sizes = np.tile(data.xquat, (70, 1, 1)), {"carried": (9, 11)}
    alone = Renderer(model, MOUNTS, sizes)(pos, quat)["carried"]
    pos[3], pos[4], quat[5] = np.nan, 1e38, np.inf
    shared = Renderer(model, MOUNTS, sizes, threads=2)(pos, quat)["carried"]
    assert np.array_equal(np.delete(alone, [3, 4, 5], 0), np.delete(shared, [3, 4, 5], 0))


def test_what_does_not_fit_the_model_is_refused(plain):
    model, data = plain
    renderer, pos, quat = Renderer(model, MOUNTS, {"fixed": SIZE}), data.xpos[None], data.xquat[None]
    assert renderer(pos[:0], quat[:0])["fixed"].shape == (0, *SIZE, 3)
    with pytest.raises(UserError, match=r"poses of \(N, 7, 3\)"):
        renderer(pos[:, 1:], quat[:, 1:])
    with pytest.raises(UserError, match="another model"):
        renderer(pos, quat, plain_scenery(model, {"fixed": MOUNTS["fixed"]}))
    with pytest.raises(UserError, match="looks for 2 scenes"):
        renderer(pos, quat, plain_scenery(model, MOUNTS).take([0, 0]))
    with pytest.raises(UserError, match="unknown body 'bx'; did you mean 'box'"):
        Renderer(model, {"x": Mount("bx", (0, 0, 1), (0, 0, 0), (0, 1, 0), 45)}, {"x": SIZE})
