"""Leg odometry, the capture point, the feed-forward targets and the push curriculum, held against MuJoCo."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from footwork import robots
from footwork.tasks import registry
from footwork.tasks.controller import Sensors
from footwork.tasks.env import Env
from footwork.tasks.tracking.clips import blended, routine
from footwork.tasks.tracking.odometry import Odometry, as_in_base
from footwork.tasks.tracking.tables import tabulate
from tests.tracking.motions import DT, G1, bending, task_of

T1 = robots.load("t1")


def moving(robot, seed):
    random, data = np.random.default_rng(seed), mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos + random.uniform(-0.5, 0.5, robot.model.nq)
    data.qpos[3:7] /= np.linalg.norm(data.qpos[3:7])
    data.qvel = random.uniform(-2, 2, robot.model.nv)
    mujoco.mj_forward(robot.model, data)
    return data


def twist(data, body, local):
    result = np.zeros(6)
    mujoco.mj_objectVelocity(data.model, data, mujoco.mjtObj.mjOBJ_XBODY, data.body(body).id, result, local)
    return result[:3], result[3:]


def readings(robot, data, imu):
    model, ids = robot.model, robot.joint_ids
    values = data.qpos[model.jnt_qposadr[ids]], data.qvel[model.jnt_dofadr[ids]], data.body(imu).xquat
    return Sensors(*(torch.tensor(x).float()[None] for x in (*values, twist(data, imu, 1)[0], [])))


@pytest.mark.parametrize("robot", [G1, T1], ids=["g1", "t1"])
def test_odometry_gives_the_feet_from_the_centre_of_mass_in_a_level_frame(robot):
    standing = mujoco.MjData(robot.model)
    standing.qpos = robot.default_qpos
    mujoco.mj_forward(robot.model, standing)
    data, odometry = moving(robot, 0), Odometry(robot, control_dt=1.0)
    base, sensors = data.body(robot.base), readings(robot, data, robot.base)
    lever_w = base.xmat.reshape(3, 3) @ (standing.subtree_com[1] - standing.xpos[1])
    spin_w, velocity_w = twist(data, robot.base, 0)
    level = Rotation.from_euler("z", -2 * np.arctan2(base.xquat[3], base.xquat[0]))
    pos = level.apply([data.body(x).xpos - base.xpos - lever_w for x in robot.feet])
    vel = level.apply([twist(data, x, 0)[1] - velocity_w - np.cross(spin_w, lever_w) for x in robot.feet])

    stance = odometry.stance(sensors, odometry.filter.update(sensors, torch.zeros(1, 6)))[0].numpy()
    assert stance[:12] == pytest.approx(np.r_[pos.ravel(), vel.ravel()], abs=1e-4)
    assert abs(pos[0, 2] - pos[1, 2]) > 0.03 and stance[16 + pos[:, 2].argmin()] > 0.85


@pytest.mark.parametrize("link", ["torso_link", "left_shoulder_roll_link"])
def test_an_imu_in_another_link_is_read_as_if_it_were_in_the_base(link):
    data = moving(G1, 1)
    got, wanted = (
        as_in_base(replace(G1, imu_body=link))(readings(G1, data, link)),
        readings(G1, data, "pelvis"),
    )
    assert (got.imu_quat * wanted.imu_quat).sum().abs() == pytest.approx(1, abs=1e-6)
    assert got.imu_gyro.numpy() == pytest.approx(wanted.imu_gyro.numpy(), abs=1e-4)


def mirrored(qpos, root=(1, -1, 1, 1, -1, 1, -1)):
    others, signs = zip(*G1.joint_mirror.values())
    joints = qpos[..., len(root) :][..., [G1.joint_names.index(x) for x in others]] * signs
    return np.concatenate([qpos[..., : len(root)] * root, joints], -1)


def test_a_mirrored_robot_on_the_mirrored_clip_sees_the_mirrored_observation():
    steps, data, seen = routine(G1, DT)[150:210], moving(G1, 2), []
    flipped = mirrored(data.qpos), mirrored(data.qvel, (1, -1, 1, -1, 1, -1))
    for motion, state in ((steps, (data.qpos.copy(), data.qvel.copy())), (mirrored(steps), flipped)):
        data.qpos, data.qvel = state
        task = task_of(motion)
        mujoco.mj_forward(G1.model, data)
        memory = task.controller.start(sensors := readings(G1, data, "pelvis"))
        clock = torch.tensor([[task.clips[0].first + 25.0, 1, 1, 0, 0, 0]])
        seen.append(task.controller.observe(sensors, memory._replace(phase=clock))[0][0])
    assert task.symmetry.actor(seen[0]).numpy() == pytest.approx(seen[1].numpy(), abs=0.01)
    assert (seen[0] - seen[1]).abs().mean() > 0.2


def test_inertial_targets_make_a_swung_arm_follow_its_clip():
    shoulder = 7 + G1.joint_names.index("left_shoulder_pitch_joint")
    qpos = np.tile(G1.default_qpos, (50, 1))
    qpos[:, shoulder] -= 0.8 * np.sin(np.linspace(0, 2 * np.pi, 50)) ** 2
    clip, spec, errors = blended(G1, "swing", qpos, DT), G1.spec(), []
    spec.delete(spec.joints[0])
    spec.delete(spec.keys[0])
    for inertial in (False, True):
        tables, data, log = (
            tabulate(G1, [clip], ["torso_link"], DT, inertial=inertial),
            mujoco.MjData(spec.compile()),
            [],
        )
        data.qpos = G1.default_joint_pos
        for target, wanted in zip(tables.joint_target, tables.qpos[1:, shoulder]):
            mujoco.mj_step(data.model, data, 2)  # the usual delay
            data.ctrl = target
            mujoco.mj_step(data.model, data, 2)
            log.append(data.qpos[shoulder - 7] - wanted)
        errors.append(np.std(log))
    assert errors[1] < 0.5 * errors[0]


def placed(task, frame, qpos, qvel):
    """A world whose one robot is in this state, at this frame of an unturned clip."""
    world = Env(task, 1, backend="mujoco", threads=1).world
    world.memory.phase[:] = torch.tensor([frame, 1, 1, 0, 0, 0])
    world.sim.set_state(qpos, qvel)
    world.refresh()
    return world


def on_one_leg():
    qpos = np.tile(G1.default_qpos, (60, 1))
    qpos[:, 7:11] += -0.8, 0, 0, 1.2
    return task_of(qpos, randomization={"enabled": False})


def test_the_capture_point_is_the_whole_bodys_and_counts_from_the_foot_that_stands():
    task, data, points = on_one_leg(), moving(G1, 3), []
    frame, tables = task.clips[0].first + 20, task.clock.tables
    world = placed(task, frame, data.qpos, data.qvel)
    for state in ((data.qpos.copy(), data.qvel.copy()), (tables.qpos[frame], tables.qvel[frame])):
        data.qpos, data.qvel = state
        mujoco.mj_forward(G1.model, data)
        mujoco.mj_subtreeVel(G1.model, data)
        point = data.subtree_com[1] + np.sqrt(G1.default_qpos[2] / 9.81) * data.subtree_linvel[1]
        points.append((point - data.body(G1.feet[1]).xpos)[:2])
    error = task.critic["capture_point"].term(world)[0].numpy()
    assert error == pytest.approx(points[0] - points[1], abs=2e-3) and np.abs(error).min() > 0.05


def test_off_balance_on_one_leg_only_a_hop_counts_as_a_step():
    task = on_one_leg()
    frame = task.clips[0].first + 20

    def missed(speed, raised_m, load_n):
        qpos = task.clock.tables.qpos[frame] + raised_m * np.eye(36)[2]
        world = placed(task, frame, qpos, speed * np.eye(35)[0])
        world.sim.contact_force_w[0, G1.model.body(G1.feet[1]).id, 2] = load_n
        return task.rewards["missed_step"].term(world).item()

    balanced, rooted, on_tiptoe, hopping = (0, 0, 300), (0.6, 0, 300), (0.6, 0.06, 300), (0.6, 0.06, 0)
    assert [missed(*x) for x in (balanced, rooted, on_tiptoe, hopping)] == pytest.approx(
        [0, 1, 1, 0], abs=0.01
    )


@pytest.mark.parametrize(("gravity", "asked"), [(9.81, 1), (2.0, 0)])
def test_a_flight_is_asked_for_only_where_the_body_falls(gravity, asked):
    qpos, half_s = np.tile(G1.default_qpos, (61, 1)), np.sqrt(2 * 0.15 / gravity)
    qpos[:, 2] += (gravity / 2 * (half_s**2 - (DT * np.arange(-30, 31)) ** 2)).clip(min=0)
    clip = blended(G1, "jump", qpos, DT)
    flying = tabulate(G1, [clip], ["torso_link"], DT).flying
    assert flying[clip.first + 31] == asked and flying[: clip.first].max() == 0


def test_pushes_grow_for_a_robot_that_stands_them_and_shrink_for_one_that_falls():
    task = task_of(bending(0))
    world, ids = Env(task, 2, backend="mujoco", threads=1, training=True).world, torch.arange(2)
    for _ in range(10):
        task.curricula["push_level"](world, ids)
    world.terminated[1] = 1
    assert task.curricula["push_level"](world, ids).tolist() == pytest.approx([1, 0.8])
    world.steps, fastest = 10**9, torch.zeros(2)
    for _ in range(200):
        world.sim.set_state(world.sim.qpos, 0 * world.sim.qvel)
        replace(task.randomizers["pushes"], mean_interval_s=1e-9).step(world)
        fastest = fastest.maximum(world.sim.qvel[:, :2].abs().amax(1))
    assert fastest.tolist() == pytest.approx([0.75, 0.6], abs=0.02)


def test_another_biped_needs_no_flags_and_a_lively_clip_gets_more_steps():
    task = registry.make("track", robot="t1")
    rows, links = task.clips[0].rows, registry.default_settings("track", "t1").bodies
    assert rows[:, 2].min() < 0.9 * rows[0, 2] and np.hypot(*rows[-1, :2]) > 0.5
    assert task.controller.action_size == 23 and task.symmetry and {"Trunk", "Shank_Left"} < set(links)
    kicking = np.tile(G1.default_qpos, (100, 1))
    kicking[:, 7] -= np.sin(np.linspace(0, 6 * np.pi, 100)) ** 2
    assert task_of(kicking).recipes.train["ppo"].steps > task_of(bending(0)).recipes.train["ppo"].steps
