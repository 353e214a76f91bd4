"""A parameter set for one environment acts as if the model had been compiled with it."""

import mujoco
import numpy as np
import pytest
import torch

from footwork import physics
from footwork.errors import UserError
from footwork.physics import Parameter
from tests.physics.models import HOPPER, States, hopper, hopper_states, loaded, run, stepped, worst

# Edits of the MJCF, from which the parameter's values are then read.
EDITS = {
    Parameter.BODY_MASS: {'mass="2"': 'mass="5"', 'mass="0.2"': 'mass="0.1"'},
    Parameter.BODY_COM: {'pos="0.01 0 0"': 'pos="-0.04 0.03 0.02"', 'pos="0 0 0"': 'pos="0.02 0 0.03"'},
    Parameter.BODY_INERTIA: {"0.02 0.03 0.04": "0.06 0.04 0.09", "0.002 0.002 0.001": "0.01 0.01 0.004"},
    Parameter.FRICTION: {'friction="0.7"': 'friction="0.2"', 'friction="0"': 'friction="0.3"'},
    Parameter.GEOM_SIZE: {'size="0.05"': 'size="0.065"', 'size="0.04"': 'size="0.03"'},
    Parameter.ARMATURE: {'armature="0.01"': 'armature="0.2"'},
    Parameter.DAMPING: {'damping="0.2"': 'damping="2"'},
    Parameter.JOINT_FRICTION: {'frictionloss="0.05"': 'frictionloss="1"'},
    Parameter.KP: {'kp="20"': 'kp="8"', '<motor joint="shin"': '<general gainprm="1.5" joint="shin"'},
    Parameter.KD: {'kv="0.5"': 'kv="2"'},
    Parameter.STRENGTH: {
        'kp="20" kv="0.5" forcerange="-4 4"': 'kp="5" kv="0.125" forcerange="-1 1"',
        "<motor": '<general gainprm="0.25"',
        "-8 8": "-2 2",
    },
}
LONE = """
<mujoco>
  <option timestep="0.004" integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="block" pos="0 0 0.049" simple="{simple}">
      {joints}
      <inertial pos="{com}" mass="{mass}" diaginertia="0.002 0.004 0.005"/>
      <geom type="box" size="0.1 0.07 0.05"/>
    </body>
  </worldbody>
</mujoco>
"""


def lone(simple="auto", joints="<freejoint/>", com="0 0 0", mass=1):
    model = mujoco.MjModel.from_xml_string(LONE.format(simple=simple, joints=joints, com=com, mass=mass))
    qvel = np.random.default_rng(0).normal(0, 1, (8, model.nv))
    return model, States.of(np.tile(model.qpos0, (8, 1)), qvel, np.zeros((8, 0)))


def assert_follows(sim, changed, states):
    """The odd environments follow the changed model and the even ones their own, which are far apart."""
    run(sim, states, 50)
    own, new = (np.hstack(stepped(model, states, 50)) for model in (sim.model, changed))
    ours = torch.cat([sim.qpos, sim.qvel], 1)
    assert np.median(worst(own, new)) > 1e-2
    assert np.median(worst(ours[::2], own[::2])) < 2e-4
    assert np.median(worst(ours[1::2], new[1::2])) < 2e-4


@pytest.mark.parametrize("parameter", EDITS)
def test_equals_a_compiled_model(create, parameter):
    if parameter == Parameter.GEOM_SIZE and create.args == ("isaaclab",):
        with pytest.raises(UserError, match="cannot vary on isaaclab"):
            create(hopper(), 1).set_parameter(parameter, hopper().geom_size * [[1], [2], [2], [2]])
        return
    xml = HOPPER
    for old, new in EDITS[parameter].items():
        assert old in xml
        xml = xml.replace(old, new)
    changed, sim = mujoco.MjModel.from_xml_string(xml), create(hopper(), 20)
    values = physics.fields.nominal_parameters(changed)[parameter]
    sim.step([0, 0])  # so that the constants are not new anyway
    sim.set_parameter(parameter, [0.25, 0.25] if parameter == Parameter.STRENGTH else values, range(1, 20, 2))
    assert_follows(sim, changed, hopper_states(20))


def test_a_grown_geom_is_met_where_its_old_bounds_end(create):
    def model(radius):
        geoms = f'<geom size="{radius}"/><geom size="0.01" pos="0.01 0 0"/>'
        inertial = '<inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/>'
        post = '<body><geom size="0.1"/><geom size="0.01" pos="0.01 0 0"/></body>'
        ball = f'<body pos="0 0.01 0.29"><freejoint/>{inertial}{geoms}</body>'
        return mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{post}{ball}</worldbody></mujoco>")

    sim, grown = create(model(0.02), 2), model(0.2)
    sim.set_parameter(Parameter.GEOM_SIZE, grown.geom_size, [1])
    assert_follows(sim, grown, States.of([grown.qpos0] * 2, np.zeros((2, 6)), np.zeros((2, 0))))


def test_only_primitives_change_their_size(create):
    with pytest.raises(UserError, match="'floor' is no primitive"):
        create(hopper(), 1).set_parameter(Parameter.GEOM_SIZE, 2 * hopper().geom_size)


def test_external_wrench(create):
    states, sim = hopper_states(8), create(hopper(), 8)
    wrenches = np.random.default_rng(0).normal(0, 1, (8, 4, 6)) * [3, 3, 3, 0.3, 0.3, 0.3]
    sim.set_parameter(Parameter.EXTERNAL_WRENCH, wrenches)
    run(sim, states, 50)
    theirs = []
    for data, wrench in zip(loaded(hopper(), states), wrenches):
        data.xfrc_applied = wrench
        mujoco.mj_step(hopper(), data, 50)
        theirs.append(data.qvel)
    assert np.median(worst(sim.qvel, theirs)) < 2e-4


@pytest.mark.parametrize(
    "joints", ["<freejoint/>", '<joint type="slide"/><joint type="slide" axis="1 0 0"/>']
)
class TestSimpleBody:
    """MuJoCo's compiler takes shortcuts for a lone body with its centre of mass at its origin."""

    def test_mass(self, create, joints):
        model, states = lone(joints=joints)
        assert model.body_simple[1]
        sim = create(model, 8, 1)
        sim.set_parameter(Parameter.BODY_MASS, [0, 3], [1, 3, 5, 7])
        sim.step([])
        sim.set_parameter(Parameter.BODY_MASS, [0, 3], [7])  # its constants must reach no other
        run(sim, states, 50)
        heavy = lone(joints=joints, mass=3)[0]
        assert np.median(worst(sim.qvel[1::2], stepped(heavy, states, 50)[1][1::2])) < 2e-4
        sim.reset()
        sim.step([], 100)
        np.testing.assert_allclose(sim.contact_force_w[:, 1, 2], [9.81, 3 * 9.81] * 4, rtol=1e-3)

    def test_centre_of_mass(self, create, joints):
        model, states = lone(joints=joints)
        sim, com = create(model, 8), [[0, 0, 0], [0.04, -0.02, 0.01]]
        if sim.name != "lanes":
            with pytest.raises(UserError, match=r'block.*simple="false"'):
                sim.set_parameter(Parameter.BODY_COM, com)
            assert not sim.parameter(Parameter.BODY_COM).any()
            sim = create(lone("false", joints)[0], 8)
        sim.set_parameter(Parameter.BODY_COM, com)
        moved = lone(joints=joints, com="0.04 -0.02 0.01")[0]
        assert np.median(worst(run(sim, states, 10).qvel, stepped(moved, states, 10)[1])) < 1e-4


ACTUATORS = {
    "motor": '<motor joint="j" gear="2"/>',
    "position": '<position joint="j" kp="7" kv="0.3" forcerange="-2 3"/>',
    "velocity": '<velocity joint="j" kv="0.7"/>',
    "intvelocity": '<intvelocity joint="j" kp="7" kv="0.3" actrange="-1 1"/>',
    "filtered": '<position joint="j" kp="7" timeconst="0.05"/>',
    "general": '<general joint="j" gainprm="3" biastype="affine" biasprm="0.5 -1 -0.2"/>',
    "damper": '<damper joint="j" kv="0.7" ctrlrange="0 1"/>',
}


def pendulum(actuator):
    body = '<body><joint name="j" axis="0 1 0"/><geom size="0.05" pos="0.2 0 0"/></body>'
    xml = f"<mujoco><worldbody>{body}</worldbody><actuator>{actuator}</actuator></mujoco>"
    return mujoco.MjModel.from_xml_string(xml), States.of([[0.2]] * 3, [[1.0]] * 3, [[0.4]] * 3)


@pytest.mark.parametrize("kind", ACTUATORS)
def test_a_scale_of_one_changes_nothing_and_strength_scales_the_torque(create, kind):
    model, states = pendulum(ACTUATORS[kind])
    if create.args == ("lanes",) and kind in ("intvelocity", "filtered"):
        with pytest.raises(physics.UnsupportedModel):
            create(model, 3)
        return
    sim = create(model, 3)
    before = run(sim, states, 50).qvel.clone()
    assert worst(before, stepped(model, states, 50)[1]).max() < 1e-4
    for parameter in Parameter:
        sim.set_parameter(parameter, sim.nominal(parameter) * 1.0)
    if kind == "damper" and create.args != ("lanes",):
        with pytest.raises(UserError, match="fixed gain"):
            sim.set_parameter(Parameter.STRENGTH, [0.5])
    else:
        sim.set_parameter(Parameter.STRENGTH, [0.5], [2])
        torque = run(sim, states, 1).motor_torque[:, 0]
        assert torque[0] != 0 and torque[2] == pytest.approx(torque[0] / 2)
    assert torch.equal(run(sim, states, 50).qvel[:2], before[:2])


def test_a_limp_position_actuator_can_be_stiffened(create):
    model, states = pendulum('<position joint="j" kp="0"/>')
    sim = create(model, 3)
    sim.set_parameter(Parameter.KP, [10])
    np.testing.assert_allclose(run(sim, states, 1).motor_torque, 10 * (0.4 - 0.2), rtol=1e-5)
