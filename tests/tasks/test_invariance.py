"""The actor knows only what sensors tell it, and a task's mirror is a true one."""

import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch

from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.tasks import mirrors, observations, registry
from footwork.tasks.controller import Sensors
from footwork.tasks.interface import Mirror
from footwork.tasks.task import Privileged
from tests.tasks.toys import CRAWLER, WALKS, actions, built_in, crawl, make_env

FLIP_Y = torch.tensor([1.0, -1, 1])


@pytest.mark.parametrize("name", registry.TASKS)
def test_the_actor_is_a_function_of_the_readings_that_ignores_yaw(name):
    task = built_in(name)
    env, controller, memory = make_env(task, 2), replace(task).controller, None
    generator = np.random.default_rng(0)
    for action in actions(env, 5):
        readings = {key: values.clone() for key, values in env.sensors.inputs().items()}
        if (
            memory is None or not task.clips
        ):  # a clip is steered by how far the robot has turned since it began
            yaws = generator.uniform(1, 5, 2)
        for quat, yaw in zip(readings["imu_quat"], yaws):
            turned = np.zeros(4)
            mujoco.mju_mulQuat(turned, [np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)], quat.tolist())
            quat[:] = torch.tensor(turned)
        sensors = Sensors.from_inputs(readings)
        seen, memory = controller.observe(sensors, memory or controller.start(sensors))
        np.testing.assert_allclose(seen, env.observations.actor, atol=1e-5)
        memory = controller.act(action, memory)[1]
        assert not env.step(action).terminated.any()


@pytest.mark.parametrize("name", WALKS)
def test_the_actor_cannot_tell_the_bases_speed_and_the_critic_can(name):
    env = make_env(built_in(name), 2)
    before = env.observations
    env.sim.push([1.0, -0.5, 0.3] + [0] * (env.task.model.nv - 3))
    env.world.refresh()
    after = env.reset(torch.tensor([], dtype=torch.long))
    assert torch.equal(after.actor, before.actor) and not torch.equal(after.critic, before.critic)


def opposite(name):
    pairs = {"left": "right", "Left": "Right", "FL": "FR", "RL": "RR", "AL": "AR"}
    swap = pairs | {other: one for one, other in pairs.items()}
    return re.sub("|".join(swap), lambda found: swap[found[0]], name, count=1)


class Reflection:
    """In the plane y = 0, from the model's names and axes alone."""

    def __init__(self, model):
        self.model = model
        self.bodies = [model.body(opposite(model.body(i).name)).id for i in range(model.nbody)]

    def joints(self, values, names):
        signs = [1 if self.model.joint(name).axis[1] else -1 for name in names]
        return values[:, [names.index(opposite(name)) for name in names]] * torch.tensor(signs)

    def state(self, sim):
        names = [self.model.joint(i).name for i in range(1, self.model.njnt)]
        qpos = [sim.qpos[:, :7] * torch.tensor([1, -1, 1, 1, -1, 1, -1]), self.joints(sim.qpos[:, 7:], names)]
        qvel = [sim.qvel[:, :3] * FLIP_Y, sim.qvel[:, 3:6] * -FLIP_Y, self.joints(sim.qvel[:, 6:], names)]
        return torch.cat(qpos, 1), torch.cat(qvel, 1)

    def follow(self, sim, source):
        """Stands in for stepping, since real robots' inertias are not quite symmetric."""
        sim.set_state(*self.state(source))
        sim.contact_force_w[:] = source.contact_force_w[:, self.bodies] * FLIP_Y
        driven = [self.model.joint(i).name for i in self.model.actuator_trnid[:, 0]]
        sim.motor_torque[:] = self.joints(source.motor_torque, driven)


def with_every_term(name):
    """The task with any terms that its defaults leave out."""
    settings = registry.entry(name).settings
    values = overrides.flatten(settings)
    changes = {key: 1.0 for key, x in values.items() if key.startswith("rewards.") and x == 0}
    changes |= {key: True for key in values if key.endswith(".scan")}
    return registry.make(name, overrides.apply(settings, changes))


@pytest.mark.parametrize("make", [built_in, with_every_term])
@pytest.mark.parametrize("name", WALKS)
def test_a_mirrored_run_has_mirrored_observations_and_the_same_rewards(name, make):
    task = replace(make(name), randomizers={})
    symmetry, reflection = task.symmetry, Reflection(task.model)
    env = make_env(task, 4, auto_reset=False)
    twin = make_env(replace(task, start=lambda *_: reflection.state(env.sim)), 4, auto_reset=False)
    twin.sim.step = lambda *_: reflection.follow(twin.sim, env.sim)
    twin.sim.ground_height = lambda xy: env.sim.ground_height(xy * FLIP_Y[:2])
    twin.world.refresh()
    twin.world.memory.phase[:] = 0.5
    command = torch.tensor([[0.5, 0.3, -0.4], [0, 0, 0], [-0.3, -0.2, 0], [0, 0, 0.7]])
    env.hold_command(command), twin.hold_command(command * torch.tensor([1, -1, -1]))
    moved = [joint for joint, figures in task.robot.joints.items() if figures.action_scale]

    for action in actions(env, 25):
        mirrored_action = reflection.joints(action, moved)
        assert torch.equal(symmetry.action(action), mirrored_action)
        step, mirrored = env.step(action), twin.step(mirrored_action)
        reflected = env.sim.body_pos_w[:, reflection.bodies] * FLIP_Y
        np.testing.assert_allclose(twin.sim.body_pos_w, reflected, atol=1e-4)
        np.testing.assert_allclose(
            twin.joint_target, reflection.joints(env.joint_target, list(task.robot.joints))
        )
        np.testing.assert_allclose(mirrored.final.actor, symmetry.actor(step.final.actor), atol=1e-4)
        np.testing.assert_allclose(mirrored.final.critic, symmetry.critic(step.final.critic), atol=1e-4)
        for term, ours, theirs in zip(task.rewards, twin.reward_terms, env.reward_terms):
            np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=1e-4, err_msg=term)
        assert torch.equal(mirrored.terminated, step.terminated)


def test_a_task_is_symmetric_only_if_every_term_is():
    one_sided = {"hip": observations.joint_pos(CRAWLER, ["left_hip"])}
    assert crawl(critic={}).symmetry.action == Mirror((0, 2, 1), (-1, 1, 1))
    assert crawl().symmetry is None
    assert crawl(critic={}, actor=one_sided).symmetry is None
    assert crawl(replace(CRAWLER, sides=()), critic={}).symmetry is None


def test_a_mirror_of_the_wrong_size_is_refused():
    with pytest.raises(UserError, match="the critic has 18 elements but its mirror 16"):
        make_env(crawl(critic={"gravity": Privileged(lambda world: world.gravity_b, mirrors.SCALAR)}))
