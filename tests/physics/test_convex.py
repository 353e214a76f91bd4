"""The general convex narrow phase, on lanes and handed over, against MuJoCo's contacts."""

from functools import cache

import mujoco
import numpy as np
import pytest

from footwork import physics
from footwork.physics import Parameter
from footwork.physics.lanes.backend import checked_program
from tests.physics import probe
from tests.physics.models import States, loaded, run, stepped, worst
from tests.physics.test_colliders import ring, same_contacts
from tests.physics.trees import tag

RNG = np.random.default_rng(0)
MESHES = {
    "rock": RNG.normal(0, 0.03, (30, 3)),
    "wedge": [[x * (0.04 + 0.01 * y), 0.02 * y, 0.05 * z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)],
    "prism": 0.6 * np.array([*ring(RNG.uniform(0, 7, 9), -0.04), *ring(RNG.uniform(0, 7, 7), 0.04)]),
    "ball": [0.04, 0.06, 0.05]
    * (lambda x: x / np.linalg.norm(x, axis=1)[:, None])(RNG.normal(size=(400, 3))),
}
SIZES = {
    "sphere": [0.03],
    "capsule": [0.015, 0.06],
    "box": [0.03, 0.05, 0.04],
    "cylinder": [0.05, 0.03],
    "ellipsoid": [0.03, 0.06, 0.04],
}
SMALL = ("rock", "wedge", "prism")
ON_LANES = [(a, b) for a in ("sphere", "capsule", "box", "wedge") for b in SMALL] + [
    ("prism", "prism"),
    ("rock", "prism"),
]
HANDED_OVER = [
    *((x, "ball") for x in ("sphere", "capsule", "box", "rock", "ball")),
    *(("cylinder", x) for x in ("cylinder", "box", "prism")),
    *(("ellipsoid", x) for x in ("ellipsoid", "cylinder", "box", "rock")),
]


def geom(shape, **attributes):
    own = {"type": "mesh", "mesh": shape} if shape in MESHES else {"type": shape, "size": SIZES[shape]}
    return tag("geom", **own, **attributes)


def scene(*parts):
    assets = tag("asset", *(tag("mesh", name=name, vertex=x) for name, x in MESHES.items()))
    return mujoco.MjModel.from_xml_string(tag("mujoco", assets, *parts))


@cache
def couples(pairs, margin=0.0):
    """Each pair meets only itself, so that one compilation serves all. The first of each is fixed."""
    bodies = [
        geom(a, **own) + tag("body", tag("freejoint"), geom(b, **own))
        for i, (a, b) in enumerate(pairs)
        for own in [{"contype": 1 << i, "conaffinity": 1 << i, "margin": margin / 2}]
    ]
    return scene(tag("worldbody", *bodies))


def meetings(model, count, tilt, depths=(-0.001, 0.004)):
    """Each free geom is moved in along a random line until it is that deep. A small `tilt` lines faces up."""
    rng, data, total = np.random.default_rng(0), mujoco.MjData(model), model.njnt
    poses = []
    for _ in range(count):
        qpos = data.qpos.reshape(-1, 7)
        squares = rng.choice([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0.3], [1, 1, 1, 1]], total)
        qpos[:, 3:] = squares + rng.normal(0, tilt, (total, 4))
        qpos[:, 3:] /= np.linalg.norm(qpos[:, 3:], axis=1, keepdims=True)
        lines, depth = rng.normal(size=(total, 3)), rng.uniform(*depths, total)
        lines /= np.linalg.norm(lines, axis=1, keepdims=True)
        far, step = np.full(total, 0.15), 0.075
        for _ in range(11):
            qpos[:, :3] = lines * far[:, None]
            mujoco.mj_kinematics(model, data)
            gaps = [mujoco.mj_geomDistance(model, data, i, total + i, 1, None) for i in range(total)]
            far, step = far + np.where(gaps < -depth, step, -step), step / 2
        poses.append(data.qpos.copy())
    return States.of(poses, rng.normal(0, 0.2, (count, model.nv)), np.zeros((count, 0)))


def agreement(model, states):
    """For each pair, the fraction of the states that have the same contacts; and MuJoCo's counts of them."""
    same, counts = [], []
    for rows, data in zip(probe.probe(model, states, solve=False)["contacts"], loaded(model, states)):
        own = [data.contact.geom.min(1) == i for i in range(model.njnt)]
        same.append([same_contacts(rows[rows[:, :2].min(1) == i], data, x) for i, x in enumerate(own)])
        counts.append(np.sum(own, 1))
    return np.mean(same, 0), np.array(counts)


@pytest.mark.parametrize("tilt", [1, 0.01])
def test_small_hulls_on_lanes(tilt):
    model = couples(tuple(ON_LANES))
    assert not checked_program(model, physics.Motors()).handed_over
    same, counts = agreement(model, meetings(model, 200, tilt))
    assert (counts > 0).mean(0).min() > 0.7 and set(counts.ravel()) == {0, 1, 2, 3, 4}
    assert same.min() >= 0.99, dict(zip(ON_LANES, same))


def test_small_hulls_that_are_deep_in_each_other():
    """So deep that a sphere's centre, or a capsule's axis, is inside."""
    model = couples(tuple(ON_LANES))
    assert agreement(model, meetings(model, 100, 1, (0.02, 0.04)))[0].min() >= 0.95


@pytest.mark.parametrize("tilt", [1, 0.01])
def test_pairs_that_are_handed_over_lose_no_contact_to_the_overlap_test(tilt):
    model = couples(tuple(HANDED_OVER), 0.001)
    assert len(checked_program(model, physics.Motors()).handed_over) == len(HANDED_OVER)
    states = meetings(model, 100, tilt, (-0.0015, 0.0005))
    ours = probe.probe(model, states, solve=False)["contacts"]
    same, counts = agreement(model, states)
    assert 0.5 < (counts > 0).mean() < 0.9 and same.mean() >= 0.98
    for rows, own in zip(ours, counts):
        assert set(probe.touching(rows)[:, :2].min(1)) == set(np.flatnonzero(own))


def pile(size="0.05 0.03"):
    """Things that fall on each other, with pairs of both sorts."""
    shapes = "cylinder", "wedge", "ball", "prism"
    bodies = [
        tag(
            "body",
            tag("freejoint"),
            geom(x),
            tag("inertial", pos=[0, 0, 0], mass=0.3, diaginertia=[3e-4] * 3),
        )
        for x in shapes
    ]
    bodies[0] = bodies[0].replace('size="0.05 0.03"', f'size="{size}"')
    return scene(tag("worldbody", tag("geom", type="box", size=[0.5, 0.5, 0.05], pos=[0, 0, -0.05]), *bodies))


def fallen(model, count):
    rng, data, found = np.random.default_rng(0), mujoco.MjData(model), []
    for _ in range(count):
        mujoco.mj_resetData(model, data)
        qpos = data.qpos.reshape(-1, 7)
        qpos[:] = rng.normal(0, [0.01] * 3 + [1] * 4, qpos.shape)
        qpos[:, 2] = 0.07 + 0.13 * rng.permutation(len(qpos))
        mujoco.mj_step(model, data, 250)
        found.append((data.qpos.copy(), data.qvel.copy(), []))
    return States.of(*zip(*found))


def test_a_pile_follows_each_environments_sizes_whatever_the_neighbours_threads_and_past():
    model, wider = pile(), pile("0.053 0.032")
    states = fallen(model, 96)
    sim = physics.create("lanes", model, 96, 1)
    sim.set_parameter(Parameter.GEOM_SIZE, wider.geom_size, odd := list(range(1, 96, 2)))
    ours, (own, other) = run(sim, states, 4).qvel.clone(), (stepped(x, states, 4)[1] for x in (model, wider))
    assert np.median(worst(own, other)) > 1e-2
    assert np.quantile(worst(ours[::2], own[::2]), 0.8) < 1e-3
    assert np.quantile(worst(ours[odd], other[odd]), 0.8) < 1e-3

    order, threaded = np.random.default_rng(0).permutation(96), physics.create("lanes", model, 96, 3)
    run(threaded, states, 4)  # which leaves the separating planes of other poses
    threaded.set_parameter(Parameter.GEOM_SIZE, sim.parameter(Parameter.GEOM_SIZE)[order])
    shuffled = States(*(rows[order] for rows in states))
    shuffled.qpos[::5, 3:10] = np.nan
    sound = np.arange(96) % 5 > 0
    assert run(threaded, shuffled, 4).qvel[sound].equal(ours[order][sound])
    assert threaded.diverged.tolist() == (~sound).tolist()


def test_thousands_of_pairs():
    rng = np.random.default_rng(0)
    nails = [tag("geom", size=0.02, pos=[*rng.uniform(-0.2, 0.2, 2), 0]) for _ in range(100)]
    beads = [tag("geom", size=0.03, pos=[*rng.uniform(-0.1, 0.1, 2), 0]) for _ in range(30)]
    model = scene(tag("worldbody", *nails, tag("body", tag("freejoint"), *beads, pos=[0, 0, 0.046])))
    states = States.of(model.qpos0 + rng.normal(0, 0.005, (16, 7)), np.zeros((16, 6)), np.zeros((16, 0)))
    assert np.median([data.ncon for data in loaded(model, states)]) > 3
    ours = run(physics.create("lanes", model, 16, 1), states, 4).qvel
    assert np.median(worst(ours, stepped(model, states, 4)[1])) < 1e-4


def test_shapes_that_mujoco_collides_with_a_height_field():
    rng, shapes = np.random.default_rng(0), ("prism", "box", "ellipsoid", "rock", "sphere")
    field = tag("hfield", name="h", nrow=20, ncol=20, size=[0.5, 0.5, 0.04, 0.1], elevation=rng.random(400))
    bodies = [
        tag("body", tag("freejoint"), geom(x, conaffinity=0, margin=0.001 * (x == "sphere"))) for x in shapes
    ]
    ground = tag("geom", type="hfield", hfield="h", pos=[0.1, 0, -0.2])
    model = scene(tag("asset", field), tag("worldbody", ground, *bodies))
    states = fallen(model, 24)
    assert {geom for data in loaded(model, states) for geom in data.contact.geom2} == {1, 2, 3, 4, 5}
    ours = run(physics.create("lanes", model, 24, 1), states, 4).qvel
    assert np.median(worst(ours, stepped(model, states, 4)[1])) < 1e-3


def cup(frictions):
    """Eight parts in a ring, over a floor and against a block."""
    angles = np.linspace(0, 2 * np.pi, 9)
    parts = [
        tag(
            "mesh",
            name=f"p{i}",
            vertex=[
                [r * np.cos(x), r * np.sin(x), z]
                for x in angles[i : i + 2]
                for r in (0.03, 0.04)
                for z in (-0.04, 0.04)
            ],
        )
        for i in range(8)
    ]
    geoms = [tag("geom", type="mesh", mesh=f"p{i}", friction=x) for i, x in enumerate(frictions)]
    floor = tag("geom", type="plane", size=[0, 0, 1], friction=0.1)
    block = tag("geom", type="box", size=[0.1, 0.1, 0.02], pos=[0.1, 0, 0], friction=0.1)
    return scene(tag("asset", *parts), tag("worldbody", floor, block, tag("body", tag("freejoint"), *geoms)))


def test_the_parts_of_an_object_share_slots_but_keep_their_own_friction():
    model, varied = cup([0.5] * 8), cup([0.2, 1.2] * 4)
    states = fallen(model, 32)
    states.qvel[:, :2] = 0.5
    sim = physics.create("lanes", model, 32, 1)
    sim.set_parameter(Parameter.FRICTION, varied.geom_friction[:, 0])
    ours = run(sim, states, 4).qvel.clone()
    assert np.quantile(worst(ours, stepped(varied, states, 4)[1]), 0.9) < 1e-3
    assert np.median(worst(ours, stepped(model, states, 4)[1])) > 0.1
    order = np.random.default_rng(0).permutation(32)
    assert run(sim, States(*(rows[order] for rows in states)), 4).qvel.equal(ours[order])
