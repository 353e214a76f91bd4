"""What the lane engine refuses, and what it says."""

import logging

import mujoco
import numpy as np
import pytest

from footwork import physics
from footwork.physics.lanes import support
from footwork.physics.lanes.backend import checked_program
from tests.physics.models import HOPPER, hopper, hopper_states, run, stepped, worst

BALL = '<geom size="0.1" contype="0" conaffinity="0"/>'
FIELD = '<asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>'
MESH = {
    "top": '<asset><mesh name="m" vertex="0 0 0 1 0 0 0 1 0 0 0 1"/></asset>',
    "geom": 'type="mesh" mesh="m"',
}
SPATIAL = '<tendon><spatial {}><site site="s"/>{}<site site="w"/></spatial></tendon>'
SITE, IMPLICIT = '<site name="w"/>', '<option integrator="implicitfast"/>'


def scene(top="", world="", joint="", geom="", body="", inside="", floor='type="plane" size="0 0 1"'):
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      {top}
      <worldbody>
        <geom name="floor" {floor}/>
        <body name="b" pos="0 0 1" {body}>
          <joint name="j" {joint}/><geom name="g" size="0.1 0.1 0.1" {geom}/><site name="s"/>{inside}
        </body>
        {world}
      </worldbody>
    </mujoco>""")


def actuator(text):
    return {"top": f"<actuator>{text}</actuator>"}


def pair(attributes):
    return {"top": f'<contact><pair geom1="floor" geom2="g" {attributes}/></contact>'}


def tendon(attributes):
    return {"top": f'<tendon><fixed {attributes}><joint joint="j" coef="1"/></fixed></tendon>'}


def flag(text):
    return {"top": f"<option><flag {text}/></option>"}


FEATURES = [
    ("springs on free joints", {"joint": 'type="free" stiffness="1"'}),
    ("joint margin", {"joint": 'range="0 1" margin="1"'}),
    ("polynomial springs", {"joint": 'stiffness="1 2"'}),
    ("polynomial damping", {"joint": 'damping="1 2"'}),
    ("solref with mixed signs", {"geom": 'solref="0.02 -1"'}),
    ("wrap around geoms", {"top": SPATIAL.format("", '<geom geom="g"/>'), "world": SITE}),
    (
        "spatial tendon under implicitfast",
        {"top": IMPLICIT + SPATIAL.format('damping="1"', ""), "world": SITE},
    ),
    ("armature on a tendon", tendon('armature="1"')),
    ("force limit on a tendon", tendon('actuatorfrcrange="-1 1" actuatorfrclimited="true"')),
    ("tendon margin", tendon('range="0 1" margin="1"')),
    ("fluid forces under implicitfast", {"top": '<option density="1" integrator="implicitfast"/>'}),
    ("ellipsoid model of fluid", {"geom": 'fluidshape="ellipsoid"'}),
    ("anything but a hinge", actuator('<position site="s"/>')),
    ("anything but a hinge", actuator('<adhesion body="b" ctrlrange="0 1"/>')),
    ("anything but a hinge", actuator('<motor joint="j"/>') | {"joint": 'type="ball"'}),
    ("solreffriction", pair('solreffriction="0.02 1"')),
    ("flexes", {"world": '<flexcomp name="f" dim="2" count="2 2 1"><edge equality="true"/></flexcomp>'}),
    ("implicit integrator", {"top": '<option integrator="implicit"/>'}),
    ("noslip", {"top": '<option noslip_iterations="2"/>'}),
    ("disabled actuator groups", {"top": '<option actuatorgroupdisable="1"/>'}),
    ('override="enable"', flag('override="enable"')),
    ('sleep="enable"', flag('sleep="enable"')),
    ('constraint="disable"', flag('constraint="disable"')),
    ('actuation="disable"', flag('actuation="disable"')),
    ('spring="disable"', flag('spring="disable"')),
    ('damper="disable"', flag('damper="disable"')),
    ("is not affine", actuator('<general joint="j" gaintype="user"/>')),
    ("actuator dynamics", actuator('<position joint="j" timeconst="0.1"/>')),
    ("actuator dynamics", actuator('<intvelocity joint="j" actrange="0 1"/>')),
    ("damping set on an actuator", actuator('<motor joint="j" damping="1"/>')),
    ("armature set on an actuator", actuator('<motor joint="j" armature="1"/>')),
    ("delay set on an actuator", actuator('<motor joint="j" delay="0.01" nsample="8"/>')),
    ("adhesion", {"geom": 'adhesion="1"'}),
    ("surface velocity", {"geom": 'surfacevel="1 0 0 0 0 0"'}),
    ("height fields other than one", {"top": FIELD, "floor": 'type="hfield" hfield="h" euler="0 0 30"'}),
    ("height fields other than one", {"top": FIELD, "world": '<geom type="hfield" hfield="h"/>' * 2}),
    ("more than 100 degrees of freedom", {"world": f"<body><freejoint/>{BALL}</body>" * 17}),
    ("more than 200 bodies", {"world": "<body/>" * 200}),
    ("more than 500 colliders", {"inside": '<geom size="0.1"/>' * 500}),
]


@pytest.mark.parametrize(("feature", "parts"), FEATURES, ids=[feature for feature, _ in FEATURES])
def test_names_the_feature(feature, parts):
    with pytest.raises(physics.UnsupportedModel, match=feature):
        physics.create("lanes", scene(**parts), 1)


def test_a_geom_that_meets_a_height_field_keeps_its_size():
    sim = physics.create("lanes", scene(FIELD, floor='type="hfield" hfield="h"', geom='pos="0.1 0 0"'), 1)
    with pytest.raises(physics.UnsupportedModel, match="varied size"):
        sim.set_parameter(physics.Parameter.GEOM_SIZE, sim.model.geom_size * [[1], [2]])


def test_the_scene_is_otherwise_covered():
    visual = '<geom type="ellipsoid" size="1 1 1" contype="0" conaffinity="0" condim="6" margin="1"/>'
    assert len(checked_program(scene(inside=visual), physics.Motors()).pairs) == 1


def test_meshes_are_limited_by_their_hulls(monkeypatch):
    model = scene(**MESH)
    monkeypatch.setattr(support, "MAX_HULL_VERTICES", 4)
    checked_program(model, physics.Motors())
    monkeypatch.setattr(support, "MAX_HULL_VERTICES", 3)
    with pytest.raises(physics.UnsupportedModel, match="more than 3 hull vertices"):
        checked_program(model, physics.Motors())


def test_meshes_are_refused_where_mujoco_makes_other_contacts(monkeypatch):
    monkeypatch.setattr(mujoco, "__version__", "3.12.0")
    with pytest.raises(physics.UnsupportedModel, match=r"plane-mesh collisions before MuJoCo 3\.13"):
        checked_program(scene(**MESH), physics.Motors())


def test_a_capsule_on_a_cylinder_is_reported():
    model = scene(joint='type="free"', geom='type="capsule"', floor='type="cylinder" size="1 1"')
    (said,) = support.substitutions(model, checked_program(model, physics.Motors()).pairs)
    assert "a capsule and a cylinder" in said


def test_names_all_features_in_one_line():
    model = scene('<option integrator="implicit" noslip_iterations="1"/>', joint='damping="1 2"')
    with pytest.raises(physics.UnsupportedModel) as caught:
        physics.create("lanes", model, 1)
    assert set(caught.value.features) == {
        "the implicit integrator",
        'the noslip solver (noslip_iterations="1")',
        "polynomial damping (joint 'j')",
    }
    assert all(feature in str(caught.value) for feature in caught.value.features)
    assert "\n" not in str(caught.value)


def test_auto_says_which_and_why(caplog):
    caplog.set_level(logging.INFO)
    assert physics.create("auto", hopper(), 1).name == "lanes"
    sim = physics.create("auto", scene('<option noslip_iterations="1"/>'), 1)
    sim.step([])
    assert sim.name == "mujoco" and not sim.diverged.any()
    assert caplog.messages == [
        "backend: lanes",
        'backend: mujoco, because lanes does not cover: the noslip solver (noslip_iterations="1")',
    ]


def test_substitutions_are_reported(caplog):
    sim = physics.create("lanes", scene('<option solver="PGS" iterations="2"/>', geom='pos="0.1 0 0"'), 1)
    assert sim.substitutions == [
        "Newton's method in place of PGS",
        "a converged solution in place of 2 solver iterations",
    ]
    assert caplog.messages == [f"lanes uses {text}" for text in sim.substitutions]


@pytest.mark.parametrize("names", ["limit frictionloss gravity refsafe", "contact clampctrl eulerdamp"])
def test_flags_that_are_honoured(names):
    def model(names):
        flags = " ".join(f'{name}="disable"' for name in names)
        xml = HOPPER.replace('integrator="implicitfast"/>', f"><flag {flags}/></option>")
        xml = xml.replace('ctrlrange="-3 3"', 'ctrlrange="0 0.1"').replace("-0.02 0.02", "-0.002 0.002")
        return mujoco.MjModel.from_xml_string(
            xml.replace('friction="0"', 'friction="0" priority="1" condim="1" solref="0.006 1"')
        )

    names, states = set(names.split()), hopper_states(16)
    ours = run(physics.create("lanes", model(names), 16), states, 4).qvel
    assert np.median(worst(ours, stepped(model(names), states, 4)[1])) < 1e-4
    for name in names:
        assert np.median(worst(ours, stepped(model(names - {name}), states, 4)[1])) > 1e-3, name


def test_a_contact_that_mujoco_makes_infinitely_hard_is_reported():
    (said,) = physics.create("lanes", scene(), 1).substitutions
    assert "fixed axle" in said


def test_a_refusal_names_the_first_few_elements():
    model = scene(geom='adhesion="1"', inside='<geom size="0.1" adhesion="1"/>' * 4)
    with pytest.raises(physics.UnsupportedModel) as caught:
        checked_program(model, physics.Motors())
    assert caught.value.features == ["adhesion (geom 'g', 2 of body 'b', 3 of body 'b' and 2 more)"]


def test_simplifying_is_asked_for_and_reported(caplog):
    xml = HOPPER.replace('"implicitfast"', '"implicit" noslip_iterations="2" density="1"')
    model = mujoco.MjModel.from_xml_string(xml.replace('name="hip"', 'name="hip" damping="0.2 3"'))
    with pytest.raises(physics.UnsupportedModel, match="or lanes-simplified"):
        physics.create("lanes", model, 1)
    sim, states = physics.create("lanes-simplified", model, 8, 1), hopper_states(8)
    assert sim.substitutions == [
        "the model without polynomial damping (joint 'hip')",
        'the model without the noslip solver (noslip_iterations="2")',
        'the model without fluid forces (density="1", viscosity="0")',
        "implicitfast in place of the implicit integrator",
    ]
    assert caplog.messages == [f"lanes uses {text}" for text in sim.substitutions]
    assert np.median(worst(run(sim, states, 4).qvel, stepped(hopper(), states, 4)[1])) < 1e-4
    with pytest.raises(physics.UnsupportedModel, match=r"dynamics \(actuator 0\)\. Use the mujoco backend$"):
        physics.create("lanes-simplified", scene(**actuator('<position joint="j" timeconst="0.1"/>')), 1)


def test_loose_solver_options_are_reported_and_the_solution_converges():
    xml = HOPPER.replace("<option", '<option tolerance="1e-2" ls_iterations="2"')
    sim, states = physics.create("lanes", mujoco.MjModel.from_xml_string(xml), 32, 1), hopper_states(32)
    assert sim.substitutions == [
        'a converged solution in place of tolerance="0.01"',
        'a converged solution in place of ls_iterations="2"',
    ]
    assert worst(run(sim, states, 4).qvel, stepped(hopper(), states, 4)[1]).max() < 1e-3
