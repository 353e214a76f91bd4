"""Logs of a robot in plain MuJoCo whose parameters the test knows."""

from collections import deque
from dataclasses import dataclass

import mujoco
import numpy as np

from footwork import PolicyFile, robots
from footwork.formats.deploy_log import Event, LogWriter, layout_of
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.policy_set import Member

STEP_S = 0.001
NOISE = {"joint_pos": 0.001, "joint_vel": 0.05, "joint_torque": 0.1, "imu_gyro": 0.01, "imu_quat": 0.001}


@dataclass(frozen=True)
class Truth:
    delay: int = 0
    strength: float = 1.0
    damping: float = 1.0
    joint_friction: float = 1.0
    armature: float = 1.0
    payload: float = 0.0


def build(robot, truth, file=None):
    spec = mujoco.MjSpec.from_file(str(file)) if file else robot.spec()
    for element in (*spec.keys, *spec.sensors, *spec.actuators):
        spec.delete(element)
    for name in robot.joint_names:
        spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(kp=1, kv=1)
    if robot.feet and not file:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], friction=[0.8, 0, 0])
    model = spec.compile()
    model.opt.timestep, model.opt.integrator = STEP_S, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model.actuator_gainprm[:, 0] = truth.strength * robot.kp
    model.actuator_biasprm[:, 1:3] = -truth.strength * np.stack([robot.kp, robot.kd], 1)
    model.actuator_forcelimited[:], model.actuator_ctrllimited[:] = True, False
    model.actuator_forcerange = truth.strength * robot.effort_limit[:, None] * [-1, 1]
    model.dof_damping *= truth.damping
    model.dof_frictionloss *= truth.joint_friction
    model.dof_armature *= truth.armature
    if truth.payload:
        model.body(robot.base if robot.feet else "gripper").mass += truth.payload
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def described(robot, task):
    names = ("joint_names", "kp", "kd", "effort_limit", "velocity_limit", "joint_limits", "default_joint_pos")
    return PolicyInfo(
        robot=robot.name,
        variant=robot.variant,
        task=task,
        control_dt=0.1 if robot.servo else 0.02,
        control_mode="servo" if robot.servo else "pd",
        **{name: np.asarray(getattr(robot, name)).tolist() for name in names},
    )


def write_log(
    path,
    task,
    truth,
    *,
    seconds,
    excite,
    walk=True,
    file=None,
    seed=0,
    noise=1.0,
    period=2,
    without=(),
    second=None,
):
    """The shipped policy walks, or the robot holds its default pose; sines of `excite` rad are added.

    `second` is the metadata of a policy that takes over, with its gains, after a third of the time.
    """
    robot, random = robots.load(task.split("-")[0]), np.random.default_rng(seed)
    policy = PolicyFile(find_policy(task)) if walk and robot.feet else None
    info, model = policy.info if policy else described(robot, task), build(robot, truth, file)
    data, first = mujoco.MjData(model), 6 * bool(robot.feet)
    data.qpos, data.ctrl = robot.default_qpos, robot.default_joint_pos
    hz = random.uniform(*((0.5, 6) if robot.feet else (0.2, 2)), (3, model.nu))
    phases, under_way = random.uniform(0, 7, hz.shape), deque()
    torque_range, no_load_speed = model.actuator_forcerange.copy(), robot.velocity_limit[:, None]
    absent = {*without, *(() if robot.feet else ("imu_quat", "imu_gyro"))}
    members, gains = [Member("first", info), Member("second", second)] if second else [], info
    with path.open("wb") as stream:
        log = None
        for step in range(0, round(seconds / STEP_S)):
            now_s = step * STEP_S
            if step % period == 0:
                state = {"joint_pos": data.qpos[-model.nu :], "joint_vel": data.qvel[first:]}
                state |= {
                    "joint_torque": data.actuator_force,
                    "imu_quat": data.qpos[3:7],
                    "imu_gyro": data.qvel[3:6],
                }
                state = {k: x + random.normal(0, noise * NOISE[k], len(x)) for k, x in state.items()}
                if log is None:
                    sizes = {name: len(x) for name, x in state.items() if name not in absent}
                    log = LogWriter(stream, info, {"dry_run": False}, layout_of(info, sizes, {}), members)
                    log.event(Event(0.0, "mode", "run"))
                log.add("states", now_s, state)
            if step % round(info.control_dt / STEP_S) == 0:
                if second and gains is info and now_s >= seconds / 3:
                    gains = second
                    log.event(Event(now_s, "policy", "second"))
                    model.actuator_gainprm[:, 0] = truth.strength * np.array(gains.kp)
                    model.actuator_biasprm[:, 1:3] = -truth.strength * np.stack([gains.kp, gains.kd], 1)
                if step % 2000 == 0:
                    command = random.uniform(-1, 1, 3) * [0.6, 0.3, 0.6]
                target = robot.default_joint_pos
                if policy:
                    target = policy({name: x[None] for name, x in (state | {"command": command}).items()})[0]
                target = target + excite * np.sin(2 * np.pi * hz * now_s + phases).mean(0)
                log.add("sent", now_s, {"target": target, "kp": gains.kp, "kd": gains.kd, "torque_on": 1})
                log.add("ticks", now_s, {"joint_target": target, "latency_s": 0.0})
                under_way.append((step + truth.delay, target))
            if under_way and under_way[0][0] <= step:
                data.ctrl = under_way.popleft()[1]
            spare = 2 * (1 + data.qvel[first:, None] * [1, -1] / no_load_speed)
            model.actuator_forcerange = torque_range * spare.clip(0, 1)
            mujoco.mj_step(model, data)
        log.finish()
    return path
