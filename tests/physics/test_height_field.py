import mujoco
import numpy as np
import pytest
import torch

from footwork import physics, robots
from footwork.errors import UserError
from tests.physics import probe, terrain
from tests.physics.models import HOPPER, States, hopper, loaded, run, stepped, stumbling, worst

DEDUPLICATES = tuple(map(int, mujoco.__version__.split(".")[:2])) >= (4, 2)
needs_one_contact_a_face = pytest.mark.skipif(not DEDUPLICATES, reason="MuJoCo has a contact for each prism")
BALL, ROD = 'size="0.04"', 'type="capsule" size="0.03 0.1"'


def loose(geom, kind):
    body = f'<body><freejoint/><geom {geom} conaffinity="0"/></body>'
    xml = f'<mujoco><option timestep="0.004"/><worldbody>{body}</worldbody></mujoco>'
    return terrain.on_terrain(mujoco.MjSpec.from_string(xml), kind)


def placed(model, count, low_m, high_m, quat=(1, 0, 0, 0)):
    """At rest, with the centre this far above the ground."""
    rng = np.random.default_rng(0)
    xy = terrain.somewhere(rng, count)
    z = terrain.ray_heights(model, xy) + rng.uniform(low_m, high_m, count)
    return States.of(np.c_[xy, z, np.tile(quat, (count, 1))], np.zeros((count, 6)), np.zeros((count, 0)))


def go2_on(kind, count):
    robot = robots.load("go2")
    model = terrain.on_terrain(robot.spec(), kind)

    def start(rng):
        xy, yaw = terrain.somewhere(rng), rng.uniform(0, np.pi)
        z = terrain.ray_heights(model, xy + rng.uniform(-0.25, 0.25, (20, 2))).max() + robot.default_qpos[2]
        return [*xy, z, np.cos(yaw), 0, 0, np.sin(yaw), *robot.default_qpos[7:]]

    return model, stumbling(robot, model, count, start)


@pytest.mark.parametrize("kind", terrain.KINDS)
def test_ground_height_is_where_a_ray_lands(create, kind):
    model, xy = loose(BALL, kind), terrain.somewhere(np.random.default_rng(0), 5, 37)
    heights = create(model, 5).ground_height(torch.from_numpy(xy))
    np.testing.assert_allclose(heights, terrain.ray_heights(model, xy), atol=5e-6)


def test_ground_height_beyond_the_rim_is_that_of_the_rim(create):
    sim, z = create(loose(BALL, "rough"), 1), terrain.heights("rough") + terrain.CENTRE[2]
    heights = sim.ground_height(
        torch.tensor([[[-1e9, -50], [50, -np.inf], [np.inf, 1e30], [np.nan, np.nan]]])
    )
    np.testing.assert_allclose(heights[0, :3], [z[0, 0], z[0, -1], z[-1, -1]], atol=1e-6)


def test_ground_height_of_a_plane(create):
    assert create(hopper(), 2).ground_height(torch.ones(2, 3, 2)).tolist() == [[0, 0, 0]] * 2


def test_ground_height_is_refused_on_a_tilted_plane():
    model = mujoco.MjModel.from_xml_string(HOPPER.replace('type="plane"', 'type="plane" zaxis="0 1 5"'))
    with pytest.raises(UserError, match="unrotated"):
        physics.create("mujoco", model, 1).ground_height(torch.zeros(1, 1, 2))


@pytest.mark.parametrize("kind", terrain.KINDS)
def test_a_sphere_touches_the_nearest_point(kind):
    model = loose(BALL, kind)
    states, touches = placed(model, 96, 0.01, 0.07), 0
    for centre, rows in zip(states.qpos[:, :3], probe.probe(model, states, solve=False)["contacts"]):
        away, rows = centre - terrain.nearest_point(kind, centre), probe.touching(rows)
        distance = np.linalg.norm(away) - 0.04
        assert bool(len(rows)) == (distance < 0)
        if len(rows):
            touches += 1
            assert abs(rows[0, probe.DISTANCE] - distance) < 2e-6
            np.testing.assert_allclose(rows[0, probe.FRAME][:3], away / np.linalg.norm(away), atol=2e-3)
    assert 30 < touches < 90


def test_a_sphere_in_the_corner_of_a_stair_touches_tread_and_riser():
    model, riser = loose(BALL, "stairs"), np.array([-12, 0, 5]) / 13
    foot = terrain.CENTRE + np.array([(65 - 59.5) * terrain.CELL_M, 0.01, 0.1])
    states = States.of([[*(foot + 0.039 * np.array([-2 / 3, 0, 1])), 1, 0, 0, 0]], [[0] * 6], [[]])
    rows = probe.touching(probe.probe(model, states, solve=False)["contacts"][0])
    normals = rows[:, probe.FRAME][:, :3]
    np.testing.assert_allclose(rows[:, probe.DISTANCE], [-0.001, -0.001], atol=2e-6)
    np.testing.assert_allclose(normals[normals[:, 0].argsort()], [riser, [0, 0, 1]], atol=1e-4)


def test_a_sunken_sphere_comes_out_and_one_beyond_the_rim_falls():
    model = loose(BALL, "flat")
    states = placed(model, 8, -0.1, 0)
    states.qpos[0, 0] = 10
    sim = run(physics.create("lanes", model, 8), states, 600)
    np.testing.assert_allclose(sim.qpos[1:, 2], terrain.CENTRE[2] + 0.1 + 0.04, atol=1e-3)
    assert sim.qpos[0, 2] < -20


@pytest.mark.parametrize("kind", ["flat", "rough"])
def test_a_capsule_comes_to_rest_as_in_mujoco(kind):
    model = loose(ROD, kind)
    states = placed(model, 24, 0.07, 0.08, quat=[0.5, 0.5, 0.5, 0.5])
    sim, (qpos, _) = run(physics.create("lanes", model, 24), states, 150), stepped(model, states, 150)
    assert np.median(np.abs(sim.qpos[:, 2].numpy() - qpos[:, 2])) < 2e-3
    assert sim.contact_force_w[:, 1, 2].median() == pytest.approx(9.81 * model.body_mass[1], rel=0.05)


@needs_one_contact_a_face
@pytest.mark.parametrize("kind", terrain.KINDS)
def test_go2_steps_as_in_mujoco(kind):
    model, states = go2_on(kind, 96)
    ours, theirs = (run(physics.create(backend, model, 96, 1), states, 4) for backend in ("lanes", "mujoco"))
    assert np.median(worst(ours.qpos[:, :3], theirs.qpos[:, :3])) < 1e-4
    if kind == "rough":  # nearly always, a foot is at a crease, where MuJoCo has more contacts
        weight = 9.81 * model.body_mass.sum()
        assert np.median(worst(ours.contact_force_w.sum(1), theirs.contact_force_w.sum(1))) < 0.05 * weight
    else:
        assert np.median(worst(ours.qvel, theirs.qvel)) < 1e-4
        assert np.median(worst(ours.contact_force_w, theirs.contact_force_w)) < 1e-2


@needs_one_contact_a_face
@pytest.mark.parametrize("kind", terrain.KINDS)
def test_the_deepest_contact_is_mujocos(kind):
    model = loose(BALL, kind)
    states, errors = placed(model, 200, 0.035, 0.05), []
    for data, rows in zip(loaded(model, states), probe.probe(model, states, solve=False)["contacts"]):
        # Centimetres deep in a riser, MuJoCo adds an upward contact that is deeper than the sphere is.
        if data.ncon and data.contact.dist.min() > -0.01:
            errors.append(abs(rows[:, probe.DISTANCE].min() - data.contact.dist.min()))
    assert len(errors) > 50 and max(errors) < 1e-5


def test_results_on_terrain_do_not_depend_on_neighbours():
    model, states = go2_on("rough", 19)
    order, sim = np.random.default_rng(0).permutation(19), physics.create("lanes", model, 19)
    first = run(sim, states, 40).qvel.clone()
    shuffled = States(*(rows[order] for rows in states))
    shuffled.qpos[0, 0], shuffled.qpos[9, 1] = np.nan, np.inf
    run(sim, shuffled, 40)
    assert sim.diverged.nonzero().flatten().tolist() == [0, 9]
    assert torch.equal(sim.qvel[~sim.diverged], first[order][~sim.diverged])


WHEEL = 'type="cylinder" size="0.08 0.025"'


def lowered(model, count, tilt):
    """A wheel with any heading, let down in MuJoCo until it is up to 2 mm deep."""
    rng, data, poses = np.random.default_rng(0), mujoco.MjData(model), []
    for xy in terrain.somewhere(rng, count):
        data.qpos[:2], yaw, depth = xy, rng.uniform(0, np.pi), rng.uniform(2e-4, 2e-3)
        mujoco.mju_mulQuat(data.qpos[3:], [np.cos(yaw), 0, 0, np.sin(yaw)], rng.normal([1, 1, 0, 0], tilt))
        data.qpos[2], step = terrain.ray_heights(model, xy) + 0.13, 0.06
        for _ in range(14):
            mujoco.mj_fwdPosition(model, data)
            data.qpos[2] += step if data.contact.dist.min(initial=0) < -depth else -step
            step /= 2
        poses.append(data.qpos.copy())
    return States.of(poses, rng.normal(0, 0.3, (count, 6)), np.zeros((count, 0)))


@pytest.mark.parametrize("tilt", [0.005, 1])
@pytest.mark.parametrize(("kind", "rise"), [("flat", [0, 0]), ("slope", [0.25, 0.08])])
def test_a_cylinder_on_even_terrain_moves_as_on_a_plane(kind, rise, tilt):
    model, (x, y) = loose(WHEEL, kind), terrain.CENTRE[:2]
    z = terrain.ray_heights(model, np.array([x, y]))
    plane = f'<geom type="plane" size="0 0 1" pos="{x} {y} {z}" zaxis="{-rise[0]} {-rise[1]} 1"/>'
    world = f"<worldbody>{plane}<body><freejoint/><geom {WHEEL}/></body></worldbody>"
    even = mujoco.MjModel.from_xml_string(f'<mujoco><option timestep="0.004"/>{world}</mujoco>')
    states, sim = lowered(model, 48, tilt), physics.create("lanes", model, 48, 1)
    assert np.quantile(worst(run(sim, states, 4).qvel, stepped(even, states, 4)[1]), 0.9) < 1e-3
    assert "rims" in sim.substitutions[0]


@needs_one_contact_a_face
@pytest.mark.parametrize("tilt", [0.1, 1])
@pytest.mark.parametrize("kind", ["stairs", "rough"])
def test_a_cylinder_is_as_deep_in_uneven_terrain_as_in_mujoco(kind, tilt):
    model = loose(WHEEL, kind)
    states = lowered(model, 64, tilt)
    ours = probe.probe(model, states, solve=False)["contacts"][..., probe.DISTANCE].min(1)
    errors = np.abs(ours - [data.contact.dist.min(initial=0) for data in loaded(model, states)])
    assert np.median(errors) < 1e-5 and np.quantile(errors, 0.9) < 2e-3


@pytest.mark.parametrize("kind", ["flat", "rough"])
def test_cylinders_that_tumble_stay_on_the_terrain(kind):
    model = loose(WHEEL, kind)
    states = lowered(model, 64, 1)
    states.qpos[:, :3] += [0, 0, 0.05]
    qpos = run(physics.create("lanes", model, 64, 1), states, 400).qpos.numpy()
    ends = States.of(qpos, states.qvel, states.ctrl)
    depths = [-data.contact.dist.min(initial=0) for data in loaded(model, ends)]
    assert 0 < np.median(depths) < 1e-3 and max(depths) < 0.01
