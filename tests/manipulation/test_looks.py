"""Visual domain randomization, judged by its images where it can be."""

import colorsys
from dataclasses import replace

import mujoco
import numpy as np
import pytest

from footwork import UserError
from footwork.tasks.manipulation import cubes
from footwork.tasks.vision.cameras import Visuals, VisualSettings
from footwork.tasks.vision.renderer import Mount, Renderer
from tests.manipulation.test_pick import pick_env

USUAL = VisualSettings()
ABOVE = {"above": Mount("world", (0.215, 0, 20), (0.215, 0, 0), (0, 1, 0), np.degrees(0.6 / 20))}
"""It sees 0.6 m of the table, almost without perspective."""


@pytest.fixture(scope="module")
def env():
    env = pick_env(1)
    for _ in range(12):
        env.drive(env.task.expert(env.world))
    return env


def drawn(env, settings, count, mounts=None):
    visuals = replace(env.task.randomizers["appearance"], settings=settings)
    return visuals.sampler(env.task.model, mounts or env.task.cameras)(np.arange(count))


def shots(env, settings, count, side=48, mounts=None):
    poses = (x.numpy().repeat(count, 0) for x in (env.sim.body_pos_w, env.sim.body_quat_w))
    mounts = mounts or env.task.cameras
    renderer = Renderer(env.task.model, mounts, dict.fromkeys(mounts, (side, side)))
    return renderer.capture(*poses, drawn(env, settings, count, mounts))


def test_with_every_kind_off_the_images_are_the_models_own(env):
    renderer = Renderer(env.task.model, env.task.cameras, dict.fromkeys(env.task.cameras, (48, 48)))
    plain = renderer(env.sim.body_pos_w.numpy(), env.sim.body_quat_w.numpy())
    for name, shot in shots(env, USUAL.only(), 4).items():
        assert abs(shot.rgb - plain[name].astype(int)).max() <= 1


@pytest.mark.parametrize("kind", VisualSettings.model_fields)
def test_each_kind_alone_changes_the_images_and_only_some_change_the_depth(env, kind):
    plain, varied = (shots(env, x, 8, 32) for x in (USUAL.only(), USUAL.only(kind)))
    changed = {name for name in plain if abs(plain[name].rgb - varied[name].rgb.astype(int)).max() > 2}
    assert changed >= {"wrist" if kind.startswith("link") else "scene"}
    assert not changed & {"wrist" if kind.startswith("fixed") else "scene" if kind.startswith("link") else ""}
    moved = any(not np.allclose(plain[x].depth_m, varied[x].depth_m, atol=1e-4) for x in plain)
    assert moved == ("camera" in kind or kind in ("background", "distractors", "robot_shape"))


def test_a_seed_alone_decides_a_scene_and_one_kind_leaves_the_others(env):
    sampler = env.task.randomizers["appearance"].sampler(env.task.model, env.task.cameras)
    for among, alone in zip(sampler(np.arange(300)).take([299]), sampler([299])):
        np.testing.assert_allclose(among.view(np.float32), alone.view(np.float32), atol=1e-5)
    usual, fewer = (
        shots(env, x, 4)["scene"] for x in (USUAL, USUAL.model_copy(update={"distractors": (0, 0)}))
    )
    assert np.array_equal(usual.pos_w, fewer.pos_w) and (usual.rgb == fewer.rgb).all(3).mean() > 0.5


def test_in_the_items_area_distractors_are_low_and_of_no_items_colour(env):
    shot = shots(env, USUAL.only(distractors=(6, 6)), 300, 64, ABOVE)["above"]
    right, down = np.meshgrid(*[(np.arange(64) - 31.5) * 0.6 / 64] * 2)
    is_inside = (abs(right) < 0.06 + cubes.HALF_SIDE_M) & (abs(down) < 0.12 + cubes.HALF_SIDE_M)
    inside, outside = (shot.body == -1) & is_inside, (shot.body == -1) & ~is_inside
    assert 0.2 < inside.any((1, 2)).mean() < 0.9 and (20 - shot.depth_m[inside]).max() < cubes.HALF_SIDE_M
    assert (20 - shot.depth_m[outside]).max() > 0.1
    colours = np.array([x.colour for x in cubes.ITEMS])

    def like_an_item(rgb):
        return (np.linalg.norm(rgb[:, None] / 255 / 0.95 - colours, axis=2).min(1) < 0.2).mean()

    assert like_an_item(shot.rgb[inside]) == 0 and 0.25 < like_an_item(shot.rgb[outside]) < 0.65


def test_no_distractor_has_an_items_colour_and_size(env):
    usual, looks = (drawn(env, USUAL.only(distractors=x), 1000).shapes for x in ((0, 0), (6, 6)))
    added = looks[:, usual.shape[1] :]
    added = added[added["kind"] > 0]
    for item in cubes.ITEMS:
        is_coloured = np.linalg.norm(added["rgb"] - item.colour, axis=1) < 0.25
        ratios = np.sort(2 * added["half_m"]).clip(0.005) / np.sort(item.size_m).clip(0.005)
        is_sized = (abs(np.log(ratios)) < np.log(1.3)).all(1)
        assert is_coloured.any() and is_sized.any() and not (is_coloured & is_sized).any()


def test_what_is_only_drawn_leaves_the_items_in_view(env):
    items = [env.task.model.body(x.name).id for x in cubes.ITEMS]
    plain, varied = (shots(env, x, 200) for x in (USUAL.only(), USUAL.only("distractors", "robot_shape")))
    named = items[int(env.world.command.argmax())]
    for camera, bodies in (("scene", items), ("wrist", [named])):
        before, after = (np.isin(x[camera].body, bodies).sum((1, 2)) for x in (plain, varied))
        assert np.percentile(after / before, 5) > 0.6
    assert (varied["wrist"].body != plain["wrist"].body).mean() > 0.02


def test_an_item_keeps_its_hue_and_stands_out_from_the_table(env):
    shot = shots(env, USUAL.only("colour", "item_colour", "table_colour"), 200, 64, ABOVE)["above"]
    for item in cubes.ITEMS:
        pixels = np.argwhere(shot.body[0] == env.task.model.body(item.name).id)
        for image in shot.rgb / 255 if len(pixels) else ():
            rgb = image[tuple(pixels[len(pixels) // 2])]
            turn = colorsys.rgb_to_hsv(*rgb)[0] - colorsys.rgb_to_hsv(*item.colour)[0]
            assert (
                abs((turn + 0.5) % 1 - 0.5) < 0.05 and np.linalg.norm(image[0, 0] / 0.95 - item.colour) > 0.2
            )


BENCH = """
<mujoco>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <geom name="bench" type="box" size=".6 .6 .02" pos="2 0 .78"/>
    <body name="block" pos="2.1 0 .82"><freejoint/><geom type="box" size=".02 .02 .02" rgba="1 0 0 1"/></body>
    <body name="boom" pos="1.7 0 .9"><joint name="j"/><geom type="capsule" size=".02 .1"/></body>
  </worldbody>
  <actuator><position joint="j"/></actuator>
</mujoco>
"""


def test_in_a_scene_of_ones_own_it_finds_the_table_the_robot_and_the_items():
    model = mujoco.MjModel.from_xml_string(BENCH)
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    mounts = {"top": Mount("world", (2, 0, 2.5), (2, 0, 0), (0, 1, 0), 50.0)}
    renderer, poses = (
        Renderer(model, mounts, {"top": (96, 96)}),
        [x[None].repeat(8, 0) for x in (data.xpos, data.xquat)],
    )
    plain = renderer.capture(*poses)["top"]

    def changed(kind):
        shot = renderer.capture(*poses, Visuals(USUAL.only(kind)).sampler(model, mounts)(range(8)))["top"]
        where = abs(shot.rgb - plain.rgb.astype(int)).max(3) > 2
        return set(plain.body[where].tolist()), 2.5 - shot.depth_m[where]

    assert changed("robot_colour")[0] == {2} and changed("item_colour")[0] == {1}
    assert (
        changed("table_texture")[1] == pytest.approx(0.8, abs=1e-4) and changed("distractors")[1].min() > 0.8
    )
    assert Visuals().sampler(model, mounts)([1]).shapes.size > model.ngeom
    with pytest.raises(UserError, match="did you mean 'bench'"):
        Visuals(table="bnech").sampler(model, mounts)
    with pytest.raises(UserError, match="the lower first"):
        Visuals(area_m=((1, 0), (0, 1))).sampler(model, mounts)
    with pytest.raises(UserError, match="did you mean 'shadows'"):
        USUAL.only("shadow")
