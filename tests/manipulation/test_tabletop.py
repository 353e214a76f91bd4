"""The tabletop kit against MuJoCo and closed forms, on the SO-101 and on a long arm with sliding fingers."""

from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch
import trimesh
from scipy import stats

import footwork
from footwork import UserError, robots
from footwork.tasks import registry
from footwork.tasks import tabletop as kit
from footwork.tasks.env import Env
from footwork.tasks.manipulation.lift import lift, stack
from footwork.tasks.manipulation.push import push
from footwork.tasks.tabletop import convex

SO101, EXAMPLES = robots.so101(), Path(footwork.__file__).parents[1] / "examples"
CUBE, BASE = kit.cube("cube", 0.025), kit.cube("other", 0.025)
BIN, MAT = kit.container("bin", (0.08, 0.08, 0.03)), kit.mat("mat", 0.06)


def env_of(task, count=8, seed=0):
    return Env(task, count, backend="mujoco", threads=1, auto_reset=False, seed=seed)


def table_with(*items, **options):
    table = kit.Tabletop(SO101, items, **options)
    return table, table.task("test", success=lambda world: table.height(world, items[0]) > 1)


def test_an_arm_is_measured_from_its_model(long_arm):
    arm = kit.Arm(long_arm)
    assert (arm.size, arm.bearing) == (1.5, pytest.approx(np.pi / 2))
    assert (arm.widest_m, arm.fingertip_m) == pytest.approx((0.08, 0.01))
    assert arm.opening_for(0.03) == pytest.approx((0.015, 0.0))


def test_the_gap_of_a_hinged_jaw_is_what_a_ray_meets():
    arm, model, data = kit.Arm(SO101), SO101.model, mujoco.MjData(SO101.model)
    data.joint("gripper").qpos, middle_m = arm.opening_for(0.025)
    mujoco.mj_forward(model, data)
    site, colliders = data.site("grasp"), np.array([0, 0, 0, 1, 0, 0], np.uint8)
    ways = [sign * site.xmat[::3] for sign in (-1, 1)]
    first, second = (mujoco.mj_ray(model, data, site.xpos, x, colliders, 1, -1, None) for x in ways)
    assert (first + second, (second - first) / 2) == pytest.approx((0.025, middle_m), abs=0.003)


@pytest.mark.parametrize(
    ("item", "volume_m3"),
    [
        (kit.box("x", (0.02, 0.03, 0.04)), 24e-6),
        (kit.ball("x", 0.03), np.pi / 6 * 27e-6),
        (kit.cylinder("x", 0.02, 0.03), np.pi * 3e-6),
        (kit.block("x", [((0.04, 0.01, 0.01), (0, 0, 0)), ((0.01, 0.02, 0.01), (0, 0.015, 0))]), 6e-6),
    ],
)
def test_an_item_has_its_mass_and_stands_on_the_table(item, volume_m3):
    table, task = table_with(item)
    assert task.model.body("x").mass[0] == pytest.approx(960 * volume_m3)
    env = env_of(replace(task, randomizers={}), 2)
    env.drive(env.world.joint_pos.clone())
    assert table.height(env.world, item).abs().max() < 2e-4 and table.upright(env.world, item).min() > 0.9999


def test_items_start_evenly_in_their_areas_and_apart():
    areas = {"cube": kit.Area((0.16, 0.2), (-0.1, -0.07), (0.2, 0.4))}
    table, task = table_with(CUBE, BASE, MAT, areas=areas)
    pos = task.objects.pos(world := env_of(task, 200).world).numpy()
    assert ((pos[:, 0, 0] >= 0.16) & (pos[:, 0, 0] <= 0.2) & (pos[:, 0, 1] <= -0.07)).all()
    assert stats.kstest(table.yaw(world, CUBE), "uniform", (0.2, 0.2)).pvalue > 0.001
    assert np.linalg.norm(pos[:, :, :2] - np.roll(pos[:, :, :2], 1, 1), axis=2).min() >= 0.065 - 1e-6


@pytest.mark.parametrize(
    ("onto", "offset_m", "rests"),
    [
        (BASE, (0.008, 0, 0.0375), True),
        (BASE, (0.03, 0, 0.0125), False),
        (BASE, (0, 0, 0.05), False),
        (BIN, (0.02, 0.02, 0.0125), True),
        (BIN, (0.06, 0, 0.0125), False),
        (BIN, (0.038, 0, 0.0425), False),
        (MAT, (0.02, 0.02, 0.0125), True),
        (MAT, (0.03, 0.01, 0.0125), False),
    ],
)
def test_resting_on_a_thing_or_in_it(onto, offset_m, rests):
    table, task = table_with(CUBE, onto)
    env = env_of(task, 1)
    qpos = env.sim.qpos.clone()
    qpos[0, 6:9] = table.pos(env.world, onto)[0] * torch.tensor([1, 1, 0]) + torch.tensor(offset_m)
    env.start_from(qpos, env.world.command.clone())
    assert table.rests_on(env.world, CUBE, onto).item() == rests


def test_grasped_is_when_mujoco_has_both_pads_on_the_item():
    table = kit.Tabletop(SO101, [CUBE], kit.TabletopSettings(randomization={"enabled": False}))
    task = table.task("test", kit.lifting(table, CUBE, 0.03))
    env, expert = env_of(task, 3), kit.follow(table, kit.pick_up(table, CUBE))
    model, data, answers = task.model, mujoco.MjData(task.model), []
    for _ in range(35):
        env.drive(expert(env.world))
        for qpos, ours in zip(env.sim.qpos.numpy(), table.grasped(env.world, CUBE).tolist()):
            data.qpos = qpos
            mujoco.mj_forward(model, data)
            pairs = [{model.geom(i).name for i in x} for x in data.contact.geom]
            answers.append((ours, all({pad, "cube"} in pairs for pad in SO101.gripper.pads)))
    ours, theirs = np.array(answers).T
    assert 0.2 < theirs.mean() < 0.8 and (ours == theirs).mean() > 0.95


def test_the_supervisor_finishes_what_another_began():
    task = stack(SO101, kit.TabletopSettings(randomization={"enabled": False}))
    env, handover = env_of(task, 6), torch.tensor([0, 8, 14, 20, 26, 32])[:, None]
    for step in range(70):
        own = task.expert(env.world)
        env.world.buffer("supervised_waypoint", 3).zero_()  # it needs no memory of how it got here
        env.drive(own.where(step < handover, task.supervisor(env.world)))
    assert task.success(env.world).all()


@pytest.mark.parametrize(
    ("make", "seconds", "long"),
    [
        (lift, 4.5, True),
        (stack, 7, False),
        pytest.param(stack, 8, True, marks=pytest.mark.slow),
        pytest.param(push, 15, False, marks=pytest.mark.slow),
        pytest.param(push, 15, True, marks=pytest.mark.slow),
    ],
)
def test_the_expert_solves_its_task_and_earns_more_than_waiting(make, seconds, long, long_arm):
    task = make(long_arm if long else SO101, kit.TabletopSettings(episode_s=seconds))
    env, rewards = env_of(task), []
    assert not task.success(env.world).any()
    for _ in range(task.episode_steps):
        rewards.append(env.drive(task.expert(env.world)).reward.mean())
    assert task.success(env.world).float().mean() >= 0.75 and rewards[-1] > 2 * rewards[0]


def test_an_expert_starts_again_when_the_item_is_taken_away():
    task = registry.make("lift")
    env = env_of(task, 4)
    lying = env.sim.qpos[:, 6:].clone()
    for step in range(90):
        if step == 38:
            assert task.success(env.world).all()
            env.sim.set_state(torch.cat([env.sim.qpos[:, :6], lying], 1), 0 * env.sim.qvel)
            env.world.refresh()
        env.drive(task.expert(env.world))
    assert task.success(env.world).all()


@pytest.mark.slow
def test_a_mug_is_split_into_pieces_that_leave_it_hollow(tmp_path, monkeypatch):
    monkeypatch.setattr(convex, "cache_folder", lambda _: tmp_path)
    mug = kit.mesh("mug", EXAMPLES / "mug.stl", scale=0.001, mass_kg=0.03)
    assert mug.size_m == pytest.approx((0.044, 0.032, 0.036))
    pieces = [trimesh.convex.convex_hull(x["vertices"]) for x in mug.geoms[:-1]]
    hollow, wall = np.array([-0.006, 0, 0.01]), np.array([-0.006, 0.0148, 0.0])
    for point, is_solid in ((hollow, False), (wall, True)):
        inside = [(((point - x.triangles[:, 0]) * x.face_normals).sum(1) < 5e-4).all() for x in pieces]
        assert any(inside) == is_solid
    assert len(pieces) <= 8 and table_with(mug)[1].model.body("mug").mass[0] == pytest.approx(0.03)
    monkeypatch.setattr(convex.vhacdx, "compute_vhacd", lambda *_, **__: pytest.fail("not cached"))
    kit.mesh("mug", EXAMPLES / "mug.stl", scale=0.001)


def test_templates_make_every_sentence_and_an_episode_keeps_its_own():
    instructions = kit.templates("{verb} the {it}", "go", verb=("lift", "raise"), it="cube")
    assert instructions.stock == ("lift the cube", "raise the cube", "go")
    env, ids = env_of(table_with(CUBE)[1], 30), torch.arange(30)
    first = instructions.now(env.world, ids)
    env.step(torch.zeros(30, 5))
    assert set(first) == set(instructions.stock) and instructions.now(env.world, ids) == first


def test_both_cameras_see_the_item_with_any_arm(long_arm):
    from footwork.tasks.vision.cameras import render

    task = lift(long_arm, kit.TabletopSettings())
    env = env_of(task, 2)
    for _ in range(10):
        env.drive(task.expert(env.world))
    for images in render(
        env.world, task.cameras, dict.fromkeys(task.cameras, (64, 64)), torch.arange(2)
    ).values():
        assert ((images[..., 0] > 2.0 * images[..., 1]).sum((1, 2)) > 8).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kit.Tabletop(robots.go2(), [CUBE]), "go2 is not an arm"),
        (lambda: kit.Tabletop(replace(SO101, gripper=None), [CUBE]), "has no gripper"),
        (lambda: kit.Tabletop(SO101, [CUBE, CUBE]), "two things on the table are named 'cube'"),
        (lambda: kit.Tabletop(SO101, [CUBE], areas={"cub": kit.Area((0, 1), (0, 1))}), "no item"),
        (lambda: kit.Tabletop(SO101, [kit.cube(str(i), 0.05) for i in range(6)]), "hardly room"),
        (lambda: kit.Tabletop(SO101, [CUBE]).task("x"), "needs its progress"),
        (lambda: kit.pick_up(kit.Tabletop(SO101, [x := kit.cube("x", 0.1)]), x), "100 mm wide"),
        (lambda: kit.cube("x", 25), "in metres"),
        (lambda: kit.Area((0.3, 0.1), (0, 0)), "the lower first"),
        (lambda: kit.mesh("x", EXAMPLES / "mug.stl"), "scale=0.001"),
        (lambda: kit.mesh("x", EXAMPLES / "none.stl"), "none.stl"),
        (lambda: kit.templates("lift the {it}"), "give the words"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(UserError, match=message):
        make()


@pytest.mark.slow
def test_train_fills_its_buffer_from_demonstrations(tmp_path):
    footwork.demonstrate("lift", tmp_path / "demos", episodes=4, image_size=8)
    logged = []
    options = {"algo": "td3", "envs": 4, "steps": 200, "log_steps": 4, "env": {"reward": "sparse"}}
    footwork.train("lift", out=tmp_path / "run", demos=tmp_path / "demos", callback=logged.append, **options)
    assert logged[0]["steps"] > 160 and logged[0]["episode/return"] > 0.5


def test_a_late_tracker_reports_where_an_item_was():
    exact = dict.fromkeys(("object_pos_noise", "object_pos_bias", "object_yaw_noise", "object_dropout"), 0)
    settings = kit.TabletopSettings(randomization=exact | {"object_delay_s": (0.025, 0.025)})
    table, task = table_with(CUBE, settings=settings)
    env = env_of(task, 2)
    assert torch.allclose(env.sensors.others["object_pos"], table.pos(env.world, CUBE))
    qpos = env.sim.qpos.clone()
    qpos[:, 6:9] = before = torch.tensor([0.5, 0.0, 1.0])
    env.start_from(qpos, env.world.command.clone())
    env.step(torch.zeros(2, 5))
    after = table.pos(env.world, CUBE)
    assert (after[:, 2] < 0.96).all()
    assert torch.allclose(env.sensors.others["object_pos"], 0.25 * before + 0.75 * after, atol=1e-6)


def test_pick_takes_an_so101_that_declares_no_gripper():
    entry = registry.entry("so101-pick")
    task = entry.build(replace(SO101, gripper=None, end_effector=None), entry.settings, 0)
    assert task.robot.gripper == SO101.gripper and task.model.nq == registry.make("so101-pick").model.nq
