"""The imported robot moves as MuJoCo's own reading of the file does."""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from footwork import import_robot, robots
from tests.importing.files import imported, urdf

MAKERS = Path(__file__).parents[3] / "shared/robots"
needs_makers = pytest.mark.skipif(not MAKERS.is_dir(), reason="the makers' models are not beside the clone")


def mujocos_reading(text):
    root = ElementTree.fromstring(text)
    for link in root.iter("link"):  # shapes would give a mass to links that have none
        link[:] = link.findall("inertial")
    root[:] = root.findall("link") + root.findall("joint")
    ElementTree.SubElement(ElementTree.SubElement(root, "mujoco"), "compiler", fusestatic="false")
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))


def state(model, angles, bodies):
    """In the base's frame: the bodies' poses and the centre of mass. Then the joints' mass matrix."""
    data, dofs = mujoco.MjData(model), [model.joint(name).dofadr[0] for name in angles]
    for name, angle in angles.items():
        data.joint(name).qpos = angle
    mujoco.mj_forward(model, data)
    origin, axes = data.xpos[1], data.xmat[1].reshape(3, 3)
    points = [*(data.body(name).xpos for name in bodies), data.subtree_com[1]]
    columns = np.zeros((len(dofs), model.nv))
    for column, dof in zip(columns, dofs):
        mujoco.mj_mulM(model, data, column, np.eye(model.nv)[dof])
    turns = [axes.T @ data.body(name).xmat.reshape(3, 3) for name in bodies]
    return (points - origin) @ axes, np.array(turns), columns[:, dofs] - np.diag(model.dof_armature[dofs])


def assert_same_mechanism(robot, theirs):
    ours, random = robot.model, np.random.default_rng(0)
    bodies = [ours.body(ours.joint(name).bodyid[0]).name for name in robot.joints]
    assert ours.body_mass.sum() == pytest.approx(theirs.body_mass.sum(), abs=1e-5)
    for name in robot.joints:
        assert ours.joint(name).range == pytest.approx(theirs.joint(name).range)
    for _ in range(3):
        angles = {name: random.uniform(-1, 1) for name in robot.joints}
        for mine, true in zip(state(ours, angles, bodies), state(theirs, angles, bodies)):
            np.testing.assert_allclose(mine, true, atol=2e-6, rtol=1e-5)


@needs_makers
@pytest.mark.parametrize(
    ("file", "mass_kg", "motors", "feet"),
    [
        ("go2/go2.urdf", 15.019, 12, 4),
        ("g1/g1_29dof.urdf", 35.1151, 29, 2),
        ("t1/T1_serial.urdf", 31.6144, 23, 2),
        ("so101/so101_new_calib.urdf", 0.632006, 6, 0),
    ],
)
def test_a_makers_urdf(file, mass_kg, motors, feet):
    report, root = import_robot(MAKERS / file, "out"), ElementTree.parse(MAKERS / file).getroot()
    robot = robots.load("out")
    moving = {x.get("name"): x.find("limit") for x in root.findall("joint") if x.get("type") == "revolute"}
    assert report.mass_kg == pytest.approx(sum(float(x.get("value")) for x in root.iter("mass")), rel=1e-7)
    assert report.mass_kg == pytest.approx(mass_kg, rel=1e-5)
    assert (set(report.joints), len(moving), len(report.feet)) == (set(moving), motors, feet)
    assert robot.effort_limit == pytest.approx([float(moving[x].get("effort")) for x in robot.joints])
    assert report.stands
    assert report.floating == bool(robot.sides) == bool(feet)
    assert_same_mechanism(robot, mujocos_reading((MAKERS / file).read_text()))


@needs_makers
@pytest.mark.parametrize(("file", "name"), [("go2/scene.xml", "go2"), ("leap/scene.xml", "leap_rh")])
def test_a_makers_mjcf_in_its_scene(file, name):
    report = import_robot(MAKERS / file, "out")
    assert (report.name, report.stands) == (name, True)
    spec = mujoco.MjSpec.from_file(str(MAKERS / file))
    assert_same_mechanism(robots.load("out"), spec.compile())


def numbers(low, high):
    return st.tuples(*[st.floats(low, high).map(lambda x: round(x, 3))] * 3)


ORIGINS = st.builds(
    lambda xyz, rpy: '<origin xyz="{} {} {}" rpy="{} {} {}"/>'.format(*xyz, *rpy),
    numbers(-0.3, 0.3),
    numbers(-3.2, 3.2),
)


@st.composite
def trees(draw):
    lines = []
    for i in range(draw(st.integers(2, 8))):
        x, y, z = draw(numbers(0.02, 0.03))  # these and the products always make a possible tensor
        tensor = '<inertia ixx="{}" iyy="{}" izz="{}" ixy="{}" ixz="{}" iyz="{}"/>'
        tensor = tensor.format(x, y, z, *draw(numbers(-0.002, 0.002)))
        mass = f'<mass value="{draw(st.integers(1, 50)) / 10}"/>'
        lines.append(f'<link name="l{i}"><inertial>{draw(ORIGINS)}{mass}{tensor}</inertial></link>')
        if i:
            kind = draw(st.sampled_from(["revolute", "continuous", "prismatic", "fixed"][: 3 + (i > 1)]))
            axis = '<axis xyz="{} {} {}"/>'.format(*draw(numbers(-1, 1).filter(any)))
            limit = '<limit lower="-1" upper="2" effort="30" velocity="5"/>' * (kind != "continuous")
            ends = f'<parent link="l{draw(st.integers(0, i - 1))}"/><child link="l{i}"/>'
            lines.append(f'<joint name="j{i}" type="{kind}">{ends}{draw(ORIGINS)}{axis}{limit}</joint>')
    return urdf(*draw(st.permutations(lines)))


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(trees())
def test_any_tree(text):
    with tempfile.TemporaryDirectory() as folder:
        _, robot = imported(text, Path(folder, "bot.urdf"), Path(folder, "out"), floating=False)
        assert len(robot.joints) == text.count("<joint") - text.count('"fixed"')
        assert_same_mechanism(robot, mujocos_reading(text))
