"""Each pair of shapes in many shallow touches, against MuJoCo's contacts."""

from functools import cache

import mujoco
import numpy as np
import pytest

from footwork import physics
from tests.physics import probe
from tests.physics.models import States, loaded, run, stepped, worst
from tests.physics.trees import tag

SIZES = {"sphere": "0.04", "capsule": "0.03 0.08", "cylinder": "0.07 0.05", "box": "0.05 0.07 0.04"}
MARGIN = 0.002


@cache
def two(first, second, multiccd="enable"):
    bodies = "".join(
        f'<body><freejoint/><geom type="{shape}" size="{SIZES[shape]}" margin="{MARGIN / 2}"/></body>'
        for shape in (first, second)
    )
    option = f'<option><flag multiccd="{multiccd}"/></option>'
    return mujoco.MjModel.from_xml_string(f"<mujoco>{option}<worldbody>{bodies}</worldbody></mujoco>")


def meetings(model, count, tilt):
    """The second body is moved in along a random line until it touches. A small `tilt` lines faces up."""
    rng, data, poses = np.random.default_rng(0), mujoco.MjData(model), []
    for _ in range(count):
        first, second, line = rng.normal(size=4), np.zeros(4), rng.normal(size=3)
        square = rng.permutation([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 1]])[0]
        mujoco.mju_mulQuat(second, first, square + rng.normal(0, tilt, 4))
        data.qpos[3:7], data.qpos[10:] = first / np.linalg.norm(first), second / np.linalg.norm(second)
        line, depth, near, far = line / np.linalg.norm(line), rng.uniform(-MARGIN, 0.005), 0.0, 0.3
        for _ in range(12):
            data.qpos[7:10] = line * (near + far) / 2
            mujoco.mj_kinematics(model, data)
            deep = mujoco.mj_geomDistance(model, data, 0, 1, 1, None) < -depth
            near, far = ((near + far) / 2, far) if deep else (near, (near + far) / 2)
        poses.append(data.qpos.copy())
    return States.of(poses, rng.normal(0, 0.2, (count, 12)), np.zeros((count, 0)))


def same_contacts(rows, data, chosen=slice(None)):
    ours = probe.touching(rows)[:, probe.DISTANCE : probe.FRAME.start + 3]
    theirs = np.hstack(
        [
            (data.contact.dist - data.contact.includemargin)[:, None],
            data.contact.pos,
            data.contact.frame[:, :3],
        ]
    )[chosen]
    if len(ours) != len(theirs) or not len(ours):
        return len(ours) == len(theirs)
    errors = (np.abs(ours[:, None] - theirs) / [1e-6, *[1e-4] * 3, *[1e-3] * 3]).max(2)
    return max(errors.min(0).max(), errors.min(1).max()) < 1


@pytest.mark.parametrize("tilt", [1, 0.02])
@pytest.mark.parametrize(("first", "most"), [("sphere", 1), ("capsule", 2), ("box", 5)])
def test_against_a_box(first, most, tilt):
    model = two(first, "box")
    states = meetings(model, 300, tilt)
    theirs, ours = list(loaded(model, states)), probe.probe(model, states, solve=False)["contacts"]
    assert np.mean([data.ncon > 0 for data in theirs]) > 0.9
    assert tilt == 1 or max(data.ncon for data in theirs) >= most
    assert np.mean([same_contacts(*both) for both in zip(ours, theirs)]) >= 0.99


def test_equal_cubes_stand_in_a_stack():
    """Their corners and edges coincide, which rounding must not turn into extra contacts or none."""
    cubes = "".join(
        f'<body pos="0.3 0.1 {0.0199 * (2 * i + 1)}" euler="0 0 {30 + turn}"><freejoint/>'
        '<geom type="box" size="0.02 0.02 0.02"/></body>'
        for i, turn in enumerate((0, 0, 45))
    )
    floor = '<geom type="plane" size="0 0 1"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{floor}{cubes}</worldbody></mujoco>")
    states = States.of([model.qpos0], np.zeros((1, 18)), np.zeros((1, 0)))
    assert len(probe.touching(probe.probe(model, states, solve=False)["contacts"][0])) == 4 + 4 + 8
    sim = run(physics.create("lanes", model, 1), states, 1000)
    assert worst(sim.qpos, stepped(model, states, 1000)[0]) < 1e-4 and sim.qvel.abs().max() < 1e-3


@pytest.mark.parametrize("tilt", [1, 0.02])
def test_a_capsule_whose_axis_is_in_a_box(tilt):
    model = two("capsule", "box")
    states = meetings(model, 100, tilt)
    states.qpos[:, 7:10] *= 0.4
    theirs, ours = list(loaded(model, states)), probe.probe(model, states, solve=False)["contacts"]
    assert np.mean([data.contact.dist.min() < -0.03 for data in theirs]) > 0.8
    assert np.mean([same_contacts(*both) for both in zip(ours, theirs)]) >= 0.97


def test_a_thin_capsule_does_not_fall_through_a_board():
    rod = '<body><freejoint/><geom type="capsule" size="0.008 0.05"/></body>'
    board = '<geom type="box" size="0.5 0.5 0.02" pos="0 0 -0.02"/>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{board}{rod}</worldbody></mujoco>")
    qpos = np.random.default_rng(0).normal(0, [0, 0, 0, 1, 1, 1, 1], (128, 7))
    qpos[:, 2] = np.linspace(0.1, 0.5, 128)
    states = States.of(qpos, np.zeros((128, 6)), np.zeros((128, 0)))
    ours, theirs = (
        run(physics.create("lanes", model, 128, 1), states, 300).qpos,
        stepped(model, states, 300)[0],
    )
    assert (ours[:, 2] < -0.04).tolist() == (theirs[:, 2] < -0.04).tolist()
    assert np.median(worst(ours, theirs)) < 1e-3


def test_a_sphere_against_a_cylinder():
    """Also from inside, where it leaves by the nearest face."""
    model = two("sphere", "cylinder")
    states = meetings(model, 200, 1)
    states.qpos[::4, 7:10] *= 0.4
    theirs, ours = list(loaded(model, states)), probe.probe(model, states, solve=False)["contacts"]
    assert np.mean([data.ncon for data in theirs]) > 0.9
    assert all(same_contacts(*both) for both in zip(ours, theirs))


@pytest.mark.parametrize(
    ("tilt", "multiccd", "most"), [(1, "enable", 2), (0.02, "enable", 2), (0.02, "disable", 1)]
)
def test_a_capsule_against_a_cylinder(tilt, multiccd, most):
    model = two("capsule", "cylinder", multiccd)
    states = meetings(model, 300, tilt)
    theirs, ours = list(loaded(model, states)), probe.probe(model, states, solve=False)["contacts"]
    assert np.mean([data.ncon > 0 for data in theirs]) > 0.9 and max(data.ncon for data in theirs) == most
    assert np.mean([same_contacts(*both) for both in zip(ours, theirs)]) >= 0.99


def test_a_capsule_whose_axis_is_in_a_cylinder_is_pushed_out():
    """From the axis's deepest point, through the nearest face."""
    model = two("capsule", "cylinder")
    states = States.of([[0.06, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0]], np.zeros((1, 12)), np.zeros((1, 0)))
    assert same_contacts(probe.probe(model, states, solve=False)["contacts"][0], next(loaded(model, states)))


def test_a_capsule_rests_on_the_end_of_a_cylinder():
    capsule = (
        '<body pos="0.01 0.01 0.07"><freejoint/><geom type="capsule" size="0.02 0.08" zaxis="1 1 0"/></body>'
    )
    world = f'<worldbody><geom type="cylinder" size="0.05 0.05"/>{capsule}</worldbody>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco>{world}</mujoco>")
    states = States.of([model.qpos0], np.zeros((1, 6)), np.zeros((1, 0)))
    sim = run(physics.create("lanes", model, 1), states, 500)
    assert worst(sim.qpos, stepped(model, states, 500)[0]) < 1e-4 and sim.qvel.abs().max() < 1e-3


def ring(angles, z):
    return np.stack([0.1 * np.cos(angles), 0.07 * np.sin(angles), np.full(len(angles), z)], 1)


@cache
def over_a_plane(multiccd, margin):
    """An ellipsoid and meshes of every kind, each a body of its own that meets only the floor."""
    rng, even = np.random.default_rng(0), np.arange(12) * np.pi / 6
    bulge = rng.uniform(-0.04, 0.04, (12, 2))
    bulge = np.column_stack([bulge, -0.02 - 1e-5 * (1 - 100 * (bulge**2).sum(1))])
    bowl = rng.uniform(-0.04, 0.04, (500, 2))
    bowl = np.column_stack([bowl, -0.02 + 0.1 * (bowl**2).sum(1)])
    shapes = {
        "rock": {"vertex": rng.normal(0, 0.04, (200, 3))},
        "reduced": {"vertex": rng.normal(0, 0.04, (200, 3)), "maxhullvert": 12},
        "few": {"vertex": rng.normal(0.05, 0.04, (7, 3))},
        "prism": {"vertex": [*ring(rng.uniform(0, 7, 17), -0.02), *ring(rng.uniform(0, 7, 9), 0.02)]},
        "wheel": {"vertex": [*ring(even, -0.02), *ring(even, 0.02)]},
        "nearly flat": {"vertex": [*ring(even, -0.02), *ring(even, 0.02), *bulge]},
        "gently curved": {"vertex": [*bowl, *ring(even, 0)]},
    }
    geoms = [{"type": "mesh", "mesh": name} for name in shapes]
    geoms += [{"type": "ellipsoid", "size": [0.03, 0.08, 0.05]}]
    bodies = [
        tag("body", tag("freejoint"), tag("geom", conaffinity=0, margin=margin, **geom)) for geom in geoms
    ]
    return mujoco.MjModel.from_xml_string(
        tag(
            "mujoco",
            tag("option", tag("flag", multiccd=multiccd)),
            tag("asset", *(tag("mesh", name=name, **shape) for name, shape in shapes.items())),
            tag("worldbody", tag("geom", type="plane", size=[0, 0, 1]), *bodies),
        )
    )


def landings(model, count):
    """From a little above the floor to deep in it, and from any way up to all but level."""
    rng, data, poses = np.random.default_rng(0), mujoco.MjData(model), []
    for i in range(count):
        qpos = data.qpos.reshape(-1, 7)
        qpos[:, :3] = rng.uniform(-0.5, 0.5, (len(qpos), 3))
        qpos[:, 3:] = rng.normal([1, 0, 0, 0], [2, 0.03, 1e-4][i % 3], (len(qpos), 4))
        qpos[:, 3:] /= np.linalg.norm(qpos[:, 3:], axis=1, keepdims=True)
        mujoco.mj_kinematics(model, data)
        qpos[:, 2] -= [mujoco.mj_geomDistance(model, data, 0, g, 9, None) for g in range(1, model.ngeom)]
        qpos[:, 2] -= rng.uniform(-0.004, 0.03, len(qpos))
        poses.append(data.qpos.copy())
    return States.of(poses, np.zeros((count, model.nv)), np.zeros((count, 0)))


@pytest.mark.parametrize(("multiccd", "margin"), [("enable", 0), ("disable", MARGIN)])
def test_meshes_and_an_ellipsoid_on_a_plane(multiccd, margin):
    model = over_a_plane(multiccd, margin)
    states = landings(model, 300)
    theirs, ours = list(loaded(model, states)), probe.probe(model, states, solve=False)["contacts"]
    counts = np.array([np.bincount(data.contact.geom2, minlength=model.ngeom)[1:] for data in theirs])
    assert set(counts.ravel()) == {0, 1, 2, 3, 4} and (counts > 0).mean(0).min() > 0.8
    assert np.mean([same_contacts(*both) for both in zip(ours, theirs)]) >= 0.99


def test_a_mesh_does_not_depend_on_its_neighbours():
    """Not even on one that has diverged, whose NaNs must not lead outside the hull's tables."""
    model = over_a_plane("enable", 0)
    states = landings(model, 16)
    together = probe.probe(model, states, solve=False)["contacts"]
    states.qpos[::2], states.qpos[3::4, 2::7] = np.nan, 5
    apart = probe.probe(model, states, solve=False)["contacts"]
    for before, after in zip(together[1::4], apart[1::4]):
        assert len(probe.touching(before)) and np.array_equal(probe.touching(before), probe.touching(after))
