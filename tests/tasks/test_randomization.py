from dataclasses import dataclass, replace

import mujoco
import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.tasks import randomization as dr
from tests.tasks.toys import BACKENDS, DT, actions, crawl, make_env, rollout, scene, standing

SCALED = [p for p in Parameter if p not in (Parameter.DELAY, Parameter.EXTERNAL_WRENCH, Parameter.GEOM_SIZE)]
RANDOMIZERS = {
    **{p.value: dr.Scale(p, (0.3, 1.7)) for p in SCALED},
    "payload": dr.Shift(Parameter.BODY_MASS, (0.0, 1.0), "trunk"),
    "com": dr.Shift(Parameter.BODY_COM, (-0.03, 0.03), "trunk"),
    "force": dr.SteadyForce("trunk", 3.0),
    "torque": dr.SteadyForce("trunk", 0.0, 0.5),
    "action_delay": dr.ActionDelay((0.0, 0.025)),
    "sensor_delay": dr.SensorDelay((0.0, 0.03)),
    "noise": dr.SensorError("joint_vel", noise=0.1),
    "bias": dr.SensorError("imu_quat", bias=0.1),
    "offset": dr.EncoderOffset(0.05),
    "pushes": dr.Pushes(0.5, mean_interval_s=0.1),
    "spins": dr.Pushes(0.0, 1.0, mean_interval_s=0.1),
}


def randomized(*randomizers, count=4, backend="mujoco", **changes):
    task = crawl(start=standing, randomizers={str(i): r for i, r in enumerate(randomizers)}, **changes)
    return make_env(task, count, backend)


def spread(env):
    """How far the environments' observations come apart under the same actions."""
    seen = torch.stack([env.step(a[:1].expand_as(a)).observations.actor for a in actions(env, 12)])
    return (seen - seen[:, :1]).abs().max()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", RANDOMIZERS)
def test_each_randomizer_sets_environments_apart(name, backend):
    assert spread(randomized(RANDOMIZERS[name], backend=backend)) > 1e-2


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_factor_of_one_changes_nothing(backend):
    ones = [dr.Scale(parameter, (1, 1)) for parameter in SCALED]
    assert spread(randomized(*ones, backend=backend)) == 0
    assert torch.equal(
        rollout(randomized(*ones, backend=backend), 20), rollout(randomized(backend=backend), 20)
    )


@pytest.mark.parametrize(
    ("randomizer", "message"),
    [
        (dr.Scale(Parameter.BODY_MASS, (1, 2), "torso"), "no body fits 'torso'.*trunk"),
        (dr.Scale(Parameter.KP, (1, 2), "*knee"), "no joint fits"),
        (dr.Shift(Parameter.DAMPING, (0, 1), "*knee"), "no joint fits"),
        (dr.Shift(Parameter.FRICTION, (0, 1), "floor"), "no geom fits"),
        (dr.SteadyForce("torso", 1.0), "no body fits"),
        (dr.SensorError("gyro", 0.1), "unknown sensor"),
        (dr.Scale(Parameter.EXTERNAL_WRENCH, (1, 2)), "does nothing"),
        (dr.Shift(Parameter.DELAY, (0, 1)), "use ActionDelay"),
    ],
)
def test_a_randomizer_that_would_do_nothing_is_refused(randomizer, message):
    with pytest.raises(UserError, match=message):
        randomized(randomizer)


def test_names_choose_the_parts_in_the_models_own_order():
    env = randomized(dr.Scale(Parameter.KP, (2, 2), "left*"), dr.Shift(Parameter.DAMPING, (1, 1), "wag"))
    assert env.sim.parameter(Parameter.KP)[0].tolist() == [10, 6, 20]
    np.testing.assert_allclose(env.sim.parameter(Parameter.DAMPING)[0], [0] * 6 + [0.1, 0.1, 1.1])


def test_a_shared_factor_is_one_draw_for_each_environment():
    strength = randomized(dr.Scale(Parameter.STRENGTH, (0.5, 1), shared=True)).sim.parameter("motor_strength")
    assert (strength == strength[:, :1]).all() and len(strength[:, 0].unique()) == 4


def test_a_thousand_resets_leave_every_draw_within_its_range():
    names = [
        "body_mass",
        "payload",
        "com",
        "motor_kp",
        "force",
        "action_delay",
        "sensor_delay",
        "bias",
        "offset",
    ]
    env = randomized(*(RANDOMIZERS[name] for name in names), count=64, backend="lanes")
    for _ in range(1000):
        env.reset()
    sim, model = env.sim, env.task.model
    drawn = [
        (sim.parameter(Parameter.BODY_MASS)[:, 1], 0.6, 4.4),
        (sim.parameter(Parameter.BODY_INERTIA)[:, 1].numpy() / model.body_inertia[1], 0.3, 1.7),
        (sim.parameter(Parameter.BODY_COM)[:, 1].numpy() - model.body_ipos[1], -0.03, 0.03),
        (sim.parameter(Parameter.KP).numpy() / [10, 6, 10], 0.3, 1.7),
        (sim.parameter(Parameter.EXTERNAL_WRENCH)[:, 1, :3], -3, 3),
        (sim.parameter(Parameter.DELAY), 0, 0.025),
        (env.sensing.delay_steps * DT, 0, 0.03),
        (env.sensing.bias, -0.1, 0.1),
        (env.sensing.encoder_offset, -0.05, 0.05),
    ]
    for values, low, high in drawn:
        assert low - 1e-6 <= values.min() and values.max() <= high + 1e-6
        assert values.max() - values.min() > 0.6 * (high - low)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_randomized_robot_moves_as_a_model_compiled_with_its_values(backend):
    env = randomized(
        dr.Scale(Parameter.BODY_MASS, (3, 3), "trunk"),
        dr.Shift(Parameter.BODY_COM, (0.02, 0.02), "trunk"),
        dr.Scale(Parameter.ARMATURE, (4, 4)),
        dr.Scale(Parameter.FRICTION, (0.5, 0.5)),
        dr.Scale(Parameter.KP, (1.5, 1.5)),
        count=1,
        backend=backend,
    )
    spec = scene()
    trunk = spec.body("trunk")
    trunk.mass, trunk.inertia, trunk.ipos = 6, [0.03, 0.036, 0.045], [0.03, 0.02, 0.02]
    for name in env.task.robot.joints:
        spec.joint(name).armature = 0.04
    for geom in spec.geoms:
        geom.friction[0] *= 0.5
    for motor in spec.actuators:
        motor.gainprm[0], motor.biasprm[1] = 1.5 * motor.gainprm[0], 1.5 * motor.biasprm[1]
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos = env.sim.qpos[0]
    for t in range(100):
        wag, right, left = 0.3 * np.sin(0.2 * t + np.arange(3))
        env.step(torch.tensor([[wag, right, left]]))
        data.ctrl = [0.1 + 0.5 * right, 0.3 * wag, 0.1 + 0.5 * left]
        mujoco.mj_step(model, data, nstep=4)
    np.testing.assert_allclose(env.sim.qpos[0], data.qpos, atol=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_push_leaves_the_other_environments_bit_equal(backend):
    pushed, calm = randomized(dr.Pushes(1.0, 1.0), backend=backend), randomized(backend=backend)
    pushed.world.happens = lambda _: torch.arange(pushed.num_envs) == 0
    moved, unmoved = rollout(pushed, 5), rollout(calm, 5)
    assert torch.equal(moved[:, 1:], unmoved[:, 1:]) and not torch.equal(moved[:, 0], unmoved[:, 0])


def test_pushes_have_their_rate_and_their_ramped_size():
    env = randomized(dr.Pushes(1.0, 3.0, 0.08, dr.Ramp(0, 100)), count=2000, backend="lanes")
    env.world.training, env.world.steps = True, 50
    env.task.randomizers["0"].step(env.world)
    assert env.sim.qvel.any(1).float().mean() == pytest.approx(DT / 0.08, abs=0.03)
    np.testing.assert_allclose(env.sim.qvel.abs().amax(0), [0.5, 0.5, 0, 1.5, 1.5, 1.5, 0, 0, 0], rtol=0.02)


def test_action_delays_add_up():
    def angles(*randomizers):
        env = randomized(*randomizers, count=1)
        return torch.stack([env.step(torch.full((1, 3), x)).final.actor[0, :3] for x in (0.0, 1.0, 1.0)])

    late = angles(dr.ActionDelay((0.005, 0.005)), dr.ActionDelay((0.015, 0.015)))
    np.testing.assert_allclose(late[2], angles()[1], atol=3e-3)
    assert late[1].abs().max() < 1e-3 and late[2].min() > 0.01


def test_a_randomizer_of_your_own_starts_from_the_nominal_value():
    @dataclass(frozen=True)
    class Weak(dr.Randomizer):
        def reset(self, draw):
            draw[Parameter.STRENGTH].mul_(0.5)

    env = randomized(Weak())
    env.reset()
    assert (env.sim.parameter(Parameter.STRENGTH) == 0.5).all()


def test_motor_settings_take_new_defaults_and_a_factor_of_one_needs_no_randomizer():
    class Servos(dr.MotorRandomization):
        kp: tuple[float, float] = (0.5, 0.5)
        kd: tuple[float, float] = (1.0, 1.0)

    randomizers = dr.motor_randomizers(Servos())
    sim = randomized(*randomizers.values()).sim
    assert "kd" not in randomizers and "stiffness" in Servos.model_fields["kp"].description
    assert torch.equal(sim.parameter(Parameter.KP), (sim.nominal(Parameter.KP) / 2).expand(4, -1))


def test_the_joints_and_sizes_of_a_scenes_parts_are_randomized_by_name():
    def with_drawer(spec):
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        drawer = spec.worldbody.add_body(name="drawer", pos=[1, 0, 1])
        drawer.add_joint(name="slide", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[1, 0, 0], frictionloss=0.5)
        drawer.add_geom(name="knob", size=[0.1, 0, 0])

    randomizers = {
        "motors": dr.Scale(Parameter.JOINT_FRICTION, (3, 3)),
        "rails": dr.Scale(Parameter.JOINT_FRICTION, (2, 2), "slide"),
        "knob": dr.Scale(Parameter.GEOM_SIZE, (2, 2), "knob"),
    }
    task = crawl(scene=with_drawer, randomizers=randomizers)
    start = torch.tensor(task.model.qpos0).float(), torch.zeros(task.model.nv)
    sim = make_env(replace(task, start=lambda *_: start)).world.sim
    assert sim.parameter(Parameter.JOINT_FRICTION)[:, -1].tolist() == [1.0] * 3
    assert sim.parameter(Parameter.GEOM_SIZE)[0, -1].tolist() == pytest.approx([0.2, 0, 0])
