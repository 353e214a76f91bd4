"""The hand's task, against closed forms and plain MuJoCo."""

import copy
import math
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from footwork import robots
from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.hand import fingers, held
from footwork.tasks.hand.settings import SpinRandomization, SpinSettings

LEAP = robots.load("leap")
UNVARIED = SpinRandomization(enabled=False)


def make(count, task=None, **settings):
    task = task or registry.make("leap-spin", SpinSettings(**settings))
    return Env(task, count, backend="mujoco", threads=1, auto_reset=False)


def hold_still(env, steps):
    for _ in range(steps):
        step = env.step(torch.zeros(env.num_envs, 16))
    return step


def in_plain_mujoco(env, i):
    model = copy.copy(env.task.model)
    model.geom_size = env.sim.parameter(Parameter.GEOM_SIZE)[i]
    data = mujoco.MjData(model)
    data.qpos = env.sim.qpos[i]
    mujoco.mj_kinematics(model, data)
    return model, data


def coasting(spins_w, **settings):
    """A weightless ball that touches nothing, each with its own angular velocity."""
    task = registry.make("leap-spin", SpinSettings(randomization=UNVARIED, episode_s=5.0, **settings))
    task.model.opt.gravity = 0
    task.model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)

    def start(world, ids):
        qpos, qvel = held.on_the_palm(world, ids)
        for row, quat, spin_w in zip(qvel, qpos[:, -4:].double().numpy(), spins_w):
            spin_b = np.zeros(3)
            mujoco.mju_rotVecQuat(spin_b, np.array(spin_w, float), quat * [1, -1, -1, -1])
            row[-3:] = torch.tensor(spin_b)
        return qpos, qvel

    return make(len(spins_w), replace(task, start=start))


@pytest.mark.parametrize("clockwise", [False, True])
def test_only_a_fast_enough_turn_the_right_way_about_the_vertical_succeeds(clockwise):
    spins_w = np.array([[0, 0, 0.53], [0, 0, 0.48], [0, 0, -0.53], [3, 0, 0], [0.5, -1, 2]])
    env = coasting(spins_w, clockwise=clockwise)
    hold_still(env, 50)
    assert env.ended.succeeded.tolist() == ([0, 0, 1, 0, 0] if clockwise else [1, 0, 0, 0, 1])
    assert_allclose(held.turning(env.world).rate_w, spins_w, rtol=0.005, atol=1e-4)
    # The first step is not counted. The last ball passes the half turns at which a quaternion flips.
    expected = (-1 if clockwise else 1) * spins_w[:, 2] * 49 / 50
    assert_allclose(env.ended.metrics["turn_rad_s"], expected, rtol=0.005, atol=1e-4)


def test_turning_pays_up_to_the_top_speed_and_tumbling_costs():
    env = coasting([[0, 0, 1.0], [0.6, -0.8, 2.5], [0, 0, -3.5]])
    hold_still(env, 3)
    paid = dict(zip(env.task.rewards, env.reward_terms))
    assert_allclose(paid["object_ang_vel_z"], [1, 1.5, -3], rtol=0.005)
    assert_allclose(paid["object_ang_vel_xy"], [0, -0.35, 0], atol=0.003)


def test_an_object_strays_25_mm_for_free():
    env = make(3, randomization=UNVARIED)
    qpos = env.world.tensor(env.task.model.qpos0).repeat(3, 1)
    qpos[:, -7] += torch.tensor([0.02, 0.05, 0.1])
    env.sim.set_state(qpos, env.sim.qvel)
    env.world.refresh()
    assert_allclose(env.task.rewards["object_offset"].term(env.world), [0, 1, 3], atol=1e-4)
    assert env.task.rewards["drop"].term(env.world).tolist() == [0, 0, 1]


def test_a_new_episode_starts_its_count_afresh():
    env = coasting([[0, 0, 2.0]])
    hold_still(env, 10)
    env.reset()
    hold_still(env, 3)
    assert held.turning(env.world).total_rad.item() == pytest.approx(0.4, abs=0.002)


def test_a_drop_ends_the_episode_as_a_failure():
    env = make(2, randomization=UNVARIED)
    env.sim.push(torch.tensor([[0.0] * 16 + [-1.5, 0, 1, 0, 0, 0]]), [1])
    assert hold_still(env, 2).terminated.tolist() == [False, True]
    assert not env.ended.succeeded.any()


@pytest.mark.parametrize("shape", held.SHAPES)
def test_objects_of_every_size_start_clear_of_the_hand_and_stay_in_it(shape):
    env = make(32, object=shape, randomization=SpinRandomization(nudge_m_s=0.0, tilt_rad=0.0))
    solid = np.flatnonzero(LEAP.model.geom_contype) + 1  # after the bench
    gaps_m = []
    for i in range(env.num_envs):
        model, data = in_plain_mujoco(env, i)
        thing = model.geom(held.OBJECT).id
        gaps_m.append(min(mujoco.mj_geomDistance(model, data, thing, x, 0.1, None) for x in solid))
    assert np.quantile(gaps_m, 0.1) > 0 and min(gaps_m) > -0.006 and max(gaps_m) < 0.01
    assert not hold_still(env, 10).terminated.any()


@pytest.mark.parametrize(("shape", "moment"), [("ball", 2 / 5), ("cube", 2 / 3)])
def test_size_mass_and_friction_vary_and_inertia_follows(shape, moment):
    env = make(200, object=shape)
    size, mass = held.half_size_m(env.world), env.sim.parameter(Parameter.BODY_MASS)[:, -1]
    friction = env.sim.parameter(Parameter.FRICTION)[:, env.task.model.geom(held.OBJECT).id]
    assert_allclose(torch.stack(size.aminmax()) / held.SHAPES[shape][1], [0.85, 1.15], atol=0.01)
    assert_allclose(torch.stack(mass.aminmax()), [0.032, 0.16], atol=0.005)
    assert_allclose(torch.stack(friction.aminmax()), [0.18, 0.6], atol=0.015)
    assert_allclose(env.sim.parameter(Parameter.BODY_INERTIA)[:, -1].T, [moment * mass * size**2] * 3, 1e-5)


def test_crowding_and_fingertips_follow_mujocos_geometry():
    env, hand = make(200, randomization=UNVARIED), fingers.Fingers(LEAP)
    qpos = env.sim.qpos.clone()
    qpos[:, :16] += env.world.uniform(-0.5, 0.5, 200, 16)
    env.sim.set_state(qpos, env.sim.qvel)
    env.world.refresh()
    crowding, gaps_m = hand.crowding(env.world).numpy(), []
    for i, tips_w in enumerate(hand.tips_w(env.world)):
        model, data = in_plain_mujoco(env, i)
        assert_allclose(tips_w, [data.geom(f"{x}_tip").xpos for x in ("if", "mf", "rf", "th")], atol=1e-6)
        pairs = [x for x in zip(model.pair_geom1, model.pair_geom2) if model.geom_bodyid[[*x]].min() > 1]
        gaps_m.append(min(mujoco.mj_geomDistance(model, data, *pair, 0.1, None) for pair in pairs))
    touching, clear = np.less(gaps_m, 0), np.greater(gaps_m, fingers.CLEARANCE_M)
    assert touching.sum() > 10 and clear.sum() > 10
    assert crowding[touching].min() > 0.5 and not crowding[clear].any()


def test_the_critic_cannot_tell_a_cubes_faces_apart():
    env, faces = make(3, object="cube"), held.privileged_terms("cube")["faces"].term
    qpos = env.sim.qpos[:1].repeat(3, 1)
    for row, angle in zip(qpos[1:], (math.pi / 2, math.pi / 4)):
        quat = row[-4:].double().numpy()
        mujoco.mju_quatIntegrate(quat, np.array([1.0, 0, 0]), angle)
        row[-4:] = torch.tensor(quat)
    env.sim.set_state(qpos, env.sim.qvel)
    first, alike, other = faces(env.world)
    assert (first - alike).abs().max() < 1e-5 and (first - other).abs().max() > 0.1


def test_a_robot_that_is_no_hand_is_refused():
    with pytest.raises(UserError, match="so101 is not a hand"):
        registry.make("leap-spin", robot="so101")
