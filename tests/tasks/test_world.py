from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.tasks import randomization as dr
from footwork.tasks.task import Reward
from footwork.tasks.world import selection
from tests.tasks.toys import BACKENDS, CRAWLER, crawl, make_env, rollout, scene


def velocity(model, data, body, local=False):
    found = np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, model.body(body).id, found, local)
    return found[:3], found[3:]


def assert_kinematics(env, ground_m):
    model, world, robot = env.task.model, env.world, env.task.robot
    for i in range(env.num_envs):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = env.sim.qpos[i], env.sim.qvel[i]
        mujoco.mj_forward(model, data)
        base, (spin, speed) = data.body(robot.base), velocity(model, data, robot.base)
        forward = base.xmat[[0, 3]] / np.hypot(*base.xmat[[0, 3]])
        feet = np.array([data.body(foot).xpos for foot in robot.feet])
        expected = {
            "joint_pos": [data.joint(name).qpos[0] for name in robot.joints],
            "joint_vel": [data.joint(name).qvel[0] for name in robot.joints],
            "base_pos_w": base.xpos,
            "base_quat_w": base.xquat,
            "base_height": base.xpos[2] - ground_m,
            "gravity_b": -base.xmat[6:],
            "base_ang_vel_b": velocity(model, data, robot.base, local=True)[0],
            "base_twist_h": [forward @ speed[:2], np.linalg.det([forward, speed[:2]]), spin[2]],
            "foot_pos_w": feet,
            "foot_vel_w": [velocity(model, data, foot)[1] for foot in robot.feet],
            "foot_clearance": feet[:, 2] - ground_m - 0.04,
        }
        for name, values in expected.items():
            np.testing.assert_allclose(getattr(world, name)[i], values, atol=2e-5, err_msg=name)


def tumbling(world, ids):
    model = world.sim.model
    qpos = world.uniform(-0.5, 0.5, len(ids), model.nq).double().numpy()
    for row in qpos:
        mujoco.mj_normalizeQuat(model, row)
    return torch.tensor(qpos), world.uniform(-2, 2, len(ids), model.nv)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("base", ["trunk", "tail"])
def test_quantities_match_mujoco_after_a_reset_and_after_a_step(backend, base):
    spec = scene()
    spec.geom("ground").pos = [0, 0, -2]
    env = make_env(crawl(replace(CRAWLER, base=base), model=spec.compile(), start=tumbling), 3, backend)
    assert_kinematics(env, -2)
    rollout(env, 1)
    assert_kinematics(env, -2)


def test_the_robot_need_not_be_the_first_free_body():
    spec = mujoco.MjSpec.from_string(
        CRAWLER.mjcf.read_text().replace(
            "<worldbody>", '<worldbody><geom type="plane" size="0 0 1"/><body><freejoint/><geom/></body>'
        )
    )
    pushes = dr.Pushes(1.0, 1.0, mean_interval_s=0.01)
    env = make_env(crawl(model=spec.compile(), start=tumbling))
    assert_kinematics(env, 0)
    before = env.sim.qvel.clone()
    pushes.step(env.world)
    assert (env.sim.qvel != before).any(0).nonzero()[:, 0].tolist() == [6, 7, 9, 10, 11]


def test_a_fixed_base_cannot_be_pushed():
    with pytest.raises(UserError, match="use SteadyForce"):
        make_env(crawl(replace(CRAWLER, base="tail"), randomizers={"pushes": dr.Pushes(1.0)}))


@pytest.mark.parametrize("backend", BACKENDS)
def test_torques_and_contacts_match_mujoco(backend):
    env, contacts = make_env(crawl(), 1, backend), set()
    model, data = env.task.model, mujoco.MjData(env.task.model)
    for t in range(20):
        data.qpos, data.qvel = env.sim.qpos[0], env.sim.qvel[0]
        env.step(torch.tensor([[0.5, -0.3, 1.0 if t > 5 else 0.0]]))
        data.ctrl = [-0.05, 0.15, 0.6 if t > 5 else 0.1]
        mujoco.mj_step(model, data, nstep=4)
        mujoco.mj_rnePostConstraint(model, data)
        torques = [data.joint(name).qfrc_actuator[0] for name in CRAWLER.joints]
        np.testing.assert_allclose(env.world.joint_torque[0], torques, atol=2e-3)
        touching = [np.abs(data.body(foot).cfrc_ext[3:]).sum() > 1 for foot in CRAWLER.feet]
        assert env.world.foot_contact[0].tolist() == touching
        contacts.add(tuple(touching))
    assert len(contacts) > 1


@pytest.mark.parametrize("indices", [[], [3], [1, 2, 3], [0, 3, 6], [3, 2, 1], [1, 1], [0, 1, 3]])
def test_a_selection_picks_its_indices(indices):
    assert torch.arange(8)[selection(indices)].tolist() == indices


def test_a_shared_term_is_computed_once_for_a_steps_scores_and_afresh_otherwise():
    calls = []

    def counted(world):
        calls.append(world.ticks)
        return world.base_height

    def twice(world):
        return world.shared(counted) + world.shared(counted)

    env = make_env(replace(crawl(), rewards={"twice": Reward(1.0, twice)}, metrics={"once": counted}), 2)
    calls.clear()  # of the check at the start
    for _ in range(2):
        env.step(torch.zeros(2, env.spaces.action))
        assert torch.equal(env.reward_terms[0], 2 * env.world.base_height)
    assert calls == [1, 2]
    twice(env.world)
    assert calls == [1, 2, 2, 2]
