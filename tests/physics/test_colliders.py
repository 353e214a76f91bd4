"""Each pair of shapes in many shallow touches, against MuJoCo's contacts."""

from functools import cache

import mujoco
import numpy as np
import pytest

from footwork import physics
from tests.physics import probe
from tests.physics.models import States, loaded, run, stepped, worst

SIZES = {"sphere": "0.04", "capsule": "0.03 0.08", "box": "0.05 0.07 0.04"}
MARGIN = 0.002


@cache
def two(first, second):
    bodies = "".join(
        f'<body><freejoint/><geom type="{shape}" size="{SIZES[shape]}" margin="{MARGIN / 2}"/></body>'
        for shape in (first, second)
    )
    return mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{bodies}</worldbody></mujoco>")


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


def same_contacts(rows, data):
    ours = probe.touching(rows)[:, probe.DISTANCE : probe.FRAME.start + 3]
    theirs = np.hstack([data.contact.dist[:, None] - MARGIN, data.contact.pos, data.contact.frame[:, :3]])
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


def test_a_capsule_whose_axis_is_in_a_box_is_pushed_out():
    """MuJoCo's contacts are arbitrary there, so there is none to compare with."""
    model = two("capsule", "box")
    states = States.of([[0, 0, 0.03, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0]], np.zeros((1, 12)), np.zeros((1, 0)))
    (contact,) = probe.touching(probe.probe(model, states, solve=False)["contacts"][0])
    assert contact[probe.DISTANCE] + MARGIN == pytest.approx(-0.04, abs=1e-6)
    assert contact[probe.FRAME][:3] == pytest.approx([0, 0, -1], abs=1e-6)
