"""The lane engine against MuJoCo on random trees. FOOTWORK_TREES and FOOTWORK_MODELS draw more of them."""

import os

import mujoco
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings

from footwork import physics
from tests.physics import stages
from tests.physics.models import States, loaded, run, stepped, worst
from tests.physics.trees import Body, Plan, grow, plans, seeded_plan

FREE, BALL, HINGE, SLIDE = ("free",), ("ball",), ("hinge",), ("slide",)
CHOSEN = {
    "lone box": Plan((Body(-1, FREE, "box"),), "implicitfast", True, "none", 1),
    "separate trees": Plan(
        (Body(-1, FREE, "cylinder"), Body(0, (), "sphere"), Body(-1, SLIDE + HINGE, "capsule")),
        "implicitfast",
        False,
        "none",
        2,
    ),
    "meshes": Plan(
        (Body(-1, FREE, "mesh"), Body(0, HINGE, "ellipsoid"), Body(0, (), "mesh"), Body(-1, BALL, "mesh")),
        "Euler",
        True,
        "none",
        4,
        ("margins",),
    ),
    "masks": Plan(
        (
            Body(-1, FREE, "capsule"),
            Body(0, HINGE, "box"),
            Body(1, SLIDE, "capsule"),
            Body(0, HINGE, "sphere"),
        ),
        "Euler",
        False,
        "masks",
        3,
    ),
    "arm with pairs": Plan(
        (
            Body(-1, HINGE + SLIDE, "sphere"),
            Body(0, HINGE, "cylinder"),
            Body(1, HINGE + HINGE, "sphere"),
            Body(2, SLIDE, "capsule"),
        ),
        "implicitfast",
        True,
        "pairs",
        7,
    ),
    "tendons": Plan(
        (
            Body(-1, FREE, "sphere"),
            Body(0, HINGE, "capsule"),
            Body(1, HINGE, "sphere"),
            Body(0, HINGE + SLIDE, "box"),
        ),
        "implicitfast",
        False,
        "masks",
        1,
        ("tendons", "equalities", "margins"),
    ),
    "loose things": Plan(
        (
            Body(-1, FREE, "box"),
            Body(-1, FREE, "box"),
            Body(-1, FREE, "capsule"),
            Body(-1, SLIDE + BALL, "sphere"),
        ),
        "Euler",
        False,
        "masks",
        12,
        ("condim", "mixing", "fluid"),
    ),
    "RK4": Plan(
        (Body(-1, FREE, "box"), Body(0, BALL, "capsule"), Body(1, HINGE + SLIDE, "sphere")),
        "RK4",
        False,
        "none",
        5,
        ("tendons",),
    ),
    "affine actuators": Plan(
        (Body(-1, FREE, "box"), Body(0, HINGE + SLIDE, "cylinder"), Body(1, HINGE + HINGE, "sphere")),
        "implicitfast",
        False,
        "none",
        6,
        ("affine", "tendons"),
    ),
    "loops": Plan(
        (
            Body(-1, FREE, "box"),
            Body(0, BALL, "capsule"),
            Body(0, HINGE + SLIDE, "sphere"),
            Body(-1, SLIDE + BALL, "sphere"),
        ),
        "implicitfast",
        False,
        "none",
        8,
        ("loops", "gravcomp", "mocap", "sites"),
    ),
    "elliptic": Plan(
        (
            Body(-1, SLIDE + BALL, "box"),
            Body(0, BALL, "capsule"),
            Body(-1, FREE, "box"),
            Body(-1, FREE, "sphere"),
        ),
        "implicitfast",
        True,
        "pairs",
        10,
        ("elliptic", "condim", "margins"),
    ),
}


def has_a_fixed_axle(model):
    """MuJoCo's contacts with such a body are infinitely hard."""
    return model.body_invweight0[model.body_dofnum[model.body_weldid] > 0, 0].min() < 1e-9


def pierces_a_cylinder(model, data):
    return any(
        model.geom_type[x.geom].tolist() == [3, 5] and x.dist < -model.geom_size[x.geom[0], 0]
        for x in data.contact
    )


def check(case):
    for stage in stages.STAGES:
        stage(case)


@pytest.mark.parametrize("name", CHOSEN)
def test_chosen_trees(name):
    check(stages.Case(*grow(CHOSEN[name])))


@settings(
    max_examples=int(os.environ.get("FOOTWORK_TREES", 4)),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # shrinking would compile hundreds of models
    suppress_health_check=list(HealthCheck),
)
@given(plans())
def test_drawn_trees(plan):
    case = stages.Case(*grow(plan))
    assume(not has_a_fixed_axle(case.model))
    check(case)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FOOTWORK_MODELS", 2))))
def test_seeded_models(seed, record_property):
    """Whole steps alone: between curved shapes, MuJoCo's contact points are only as good as its tolerance."""
    model, states = grow(seeded_plan(seed), 24)
    if has_a_fixed_axle(model):
        pytest.skip("a body is on a fixed axle")
    if np.mean([pierces_a_cylinder(model, data) for data in loaded(model, states)]) > 0.25:
        pytest.skip("a capsule's axis is inside a cylinder, where lanes reports that it differs")
    errors = worst(run(physics.create("lanes", model, 24, 1), states, 4).qvel, stepped(model, states, 4)[1])
    record_property("median_error", float(np.median(errors)))
    assert np.median(errors) < 1e-3


@pytest.mark.parametrize("width", [4, 8, 16])
def test_bodies_in_contact_at_every_width_whatever_the_neighbours(width, monkeypatch):
    monkeypatch.setenv("FOOTWORK_LANES", str(width))
    case = stages.Case(*grow(CHOSEN["loose things"]))
    stages.whole_step(case)
    order = np.random.default_rng(0).permutation(len(case.theirs))
    expected = case.sim.qvel[order].clone()
    assert case.sim.width == width
    assert run(case.sim, States(*(rows[order] for rows in case.states)), 4).qvel.equal(expected)


def test_the_chosen_trees_use_every_feature():
    cases = [stages.Case(*grow(plan)) for plan in CHOSEN.values()]
    for name in (
        *("jnt_pos", "jnt_stiffness", "jnt_margin", "jnt_actfrclimited", "dof_damping", "geom_priority"),
        *("actuator_ctrllimited", "actuator_forcelimited", "actuator_biastype"),
    ):
        assert {bool(np.any(x)) for case in cases for x in getattr(case.model, name)} == {False, True}, name
    assert any(case.model.opt.impratio != 1 for case in cases)
    assert any((case.model.actuator_gear[:, 0] != 1).any() for case in cases)
    assert any((case.model.geom_solref < 0).any() for case in cases)

    everything = [(case.model, data) for case in cases for data in case.theirs]
    kinds = {
        "-".join(mujoco.mjtGeom(kind).name[7:].lower() for kind in model.geom_type[geoms])
        for model, data in everything
        for geoms in data.contact.geom
    }
    assert kinds == {
        *("plane-sphere", "plane-capsule", "plane-cylinder", "plane-box", "plane-ellipsoid", "plane-mesh"),
        *("sphere-sphere", "sphere-capsule", "capsule-capsule", "sphere-box", "capsule-box", "box-box"),
    }
    rows = {mujoco.mjtConstraint(kind).name[8:] for _, data in everything for kind in data.efc_type}
    assert rows == {
        *("EQUALITY", "FRICTION_DOF", "FRICTION_TENDON", "LIMIT_JOINT", "LIMIT_TENDON"),
        *("CONTACT_FRICTIONLESS", "CONTACT_PYRAMIDAL", "CONTACT_ELLIPTIC"),
    }
    cones = {(int(model.opt.cone), dim) for model, data in everything for dim in data.contact.dim.tolist()}
    assert cones == {(cone, dim) for cone in (0, 1) for dim in (1, 3, 4, 6)}
