"""A robot's log as a recording. A robot does not know where it is, so its path is inferred from its feet."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from footwork import robots
from footwork.errors import UserError
from footwork.formats.deploy_log import DeployLog, read_log
from footwork.formats.policy_set import listed
from footwork.formats.recording import Ground, Recording, Scene
from footwork.replay import scene_of
from footwork.robots import Robot
from footwork.sim2real.identification.linkages import close_loops
from footwork.workflows.training.folder import robot_beside

logger = logging.getLogger(__name__)

MAX_STEPS = 200_000
POLICY_SERIES = "running policy"


def recording_of(path: Path | str, robot_folder: Path | str | None = None) -> Recording:
    """Turn a log into a recording, a row for each control step, without what a robot does not measure.

    `robot_folder` is an imported robot's, for when the run that trained the policy is not at hand.
    """
    log = read_log(path)
    info, states = log.info, log.states
    quat = states.get("imu_quat", np.ones((len(states["time_s"]), 1)))
    with np.errstate(all="ignore"):
        valid = np.isfinite(states["joint_pos"]).all(1) & (np.abs(np.linalg.norm(quat, axis=1) - 1) < 0.1)
    states = {name: values[valid] for name, values in states.items()}
    if not valid.any():
        raise UserError(f"{path} holds no state of the robot; give the log of a run that started")
    if np.ptp(states["time_s"]) > MAX_STEPS * info.control_dt:
        raise UserError(f"{path} spans over {MAX_STEPS} control steps; record a shorter run")
    time_s = np.arange(states["time_s"][0], states["time_s"][-1] + 1e-9, info.control_dt)
    joint_pos = _held(states, "joint_pos", time_s, 0.0)
    declared = log.commands if "command" in log.ticks else ()
    given = np.nan_to_num(_held(log.ticks, "command", time_s, 0.0).T) if declared else ()
    commands = {command.name: values for command, values in zip(declared, given)}
    title, axes = info.task, {x.name: x.axis for x in log.commands if x.axis}
    if log.others:  # a plot shows the number of the policy that drives, and 0 while none does
        drives = np.isin(log.mode_at(time_s), ("run", "recover", "settle"))
        commands[POLICY_SERIES], title = drives * (log.policy_at(time_s) + 1.0), listed(log.policies)
    driven = (_held(log.sent, "kp", time_s, 0.0) > 0) | info.is_velocity
    target = np.where(driven, _held({**log.sent, "target": log.targets}, "target", time_s, 0.0), np.nan)
    if log.run.get("dry_run"):
        target = _held(log.ticks, "joint_target", time_s, np.nan)
    torque = np.full_like(joint_pos, np.nan)
    if "joint_torque" in states:
        torque = _held(states, "joint_torque", time_s, 0.0)

    robot = logged_robot(log, Path(path), robot_folder)
    pos_w, quat_w = np.zeros((len(time_s), 1, 3)), np.tile([1.0, 0, 0, 0], (len(time_s), 1, 1))
    velocities = {}
    if robot:
        imu_quat = _held(states, "imu_quat", time_s, 0.0) if "imu_quat" in states else None
        pos_w, quat_w = body_poses(robot, info.joint_names, joint_pos, imu_quat)
        base = robot.model.body(robot.base).id
        velocities = base_velocities(pos_w[:, base], quat_w[:, base], info.control_dt) if robot.feet else {}
    unknown = np.full(len(time_s), np.nan)
    return Recording(
        title=f"{title}: {Path(path).name}",
        control_dt=info.control_dt,
        scene=replace(scene_of(robot.model), ground=Ground()) if robot else Scene((), Ground()),
        body_names=tuple(robot.model.body(i).name for i in range(robot.model.nbody)) if robot else ("world",),
        joint_names=info.joint_names,
        foot_names=(),
        base_name=robot.base if robot else "world",
        body_pos_w=pos_w,
        body_quat_w=quat_w,
        contact_force_w=np.zeros_like(pos_w),
        joint_pos=joint_pos,
        joint_vel=_held(states, "joint_vel", time_s, 0.0) if "joint_vel" in states else None,
        velocity_limit=info.velocity_limit,
        effort_limit=info.effort_limit,
        joint_target=target,
        joint_torque=torque,
        episode_start=np.arange(len(time_s)) == 0,
        commands=commands,
        command_axes=axes,
        actuals={name: velocities.get(axes.get(name, ""), unknown) for name in commands},
    )


def logged_robot(log: DeployLog, path: Path, given: Path | str | None) -> Robot | None:
    """Return the robot that is given, built in, or kept by the policy's run. Without one, warn."""
    info, policy_path = log.info, log.run.get("policy_path")
    if given is not None:
        sources: list[Path | str | None] = [given]
    elif info.training.imported_robot or info.robot not in robots.ROBOTS:
        sources = [robot_beside(Path(file)) for file in (policy_path, path) if isinstance(file, str | Path)]
    else:
        sources = [name for name in robots.ROBOTS if name.startswith(info.robot)]
    found = [robots.load(source) for source in sources if source]
    fitting = [robot for robot in found if set(robot.joint_names) == set(info.joint_names)]
    if not fitting:
        logger.warning(
            "there is no model of the %s with this log's joints, so only plots are shown; "
            "give its folder as --robot, or copy the log into the folder of the run that trained its policy",
            info.robot,
        )
    return min(fitting, key=lambda robot: robot.variant != info.variant, default=None)


def _held(table: Mapping[str, np.ndarray], name: str, time_s: np.ndarray, before: float) -> np.ndarray:
    """The last row at each time."""
    rows = np.concatenate([np.full((1, table[name].shape[1]), before), table[name]])
    return np.asarray(rows[np.searchsorted(table["time_s"], time_s + 1e-9)])


def body_poses(
    robot: Robot, names: tuple[str, ...], joint_pos: np.ndarray, imu_quat: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Infer every body's position and orientation: the lowest foot or wheel stands, with no slip."""
    model, data = robot.model, mujoco.MjData(robot.model)
    places = [model.joint(name).qposadr[0] for name in names]
    pos_w, quat_w = np.zeros((len(joint_pos), model.nbody, 3)), np.zeros((len(joint_pos), model.nbody, 4))
    data.qpos[7 * bool(robot.feet) :] = robot.default_qpos[7 * bool(robot.feet) :]
    for step, angles in enumerate(joint_pos):
        data.qpos[places] = angles
        close_loops(model, data, robot.joint_ids)
        if robot.feet and imu_quat is not None:
            data.qpos[3:7] = imu_quat[step]
        mujoco.mj_kinematics(model, data)
        pos_w[step], quat_w[step] = data.xpos, data.xquat
    if robot.feet:
        ids = [model.body(foot).id for foot in robot.feet]
        feet = pos_w[:, ids]
        heights = feet[..., 2]
        stance = (heights[1:] + heights[:-1]).argmin(1)
        moves = np.diff(feet, axis=0)
        wheels = model.body_weldid[model.jnt_bodyid[robot.joint_ids[robot.is_velocity]]]
        for i in np.flatnonzero(np.isin(model.body_weldid[ids], wheels)) if len(moves) else ():
            turns = Rotation.from_quat(np.roll(quat_w[:, ids[i]], -1, 1))  # its rim stands, not its hub
            moves[:, i] -= np.cross((turns[1:] * turns[:-1].inv()).as_rotvec(), [0, 0, robot.foot_height_m])
        slips = moves[np.arange(len(stance)), stance]
        shift = np.concatenate([np.zeros((1, 3)), -slips.cumsum(0)])
        shift[:, 2] = robot.foot_height_m - heights.min(1)
        pos_w[:, 1:] += shift[:, None]
    return pos_w, quat_w


def base_velocities(pos_w: np.ndarray, quat_w: np.ndarray, dt: float) -> dict[str, np.ndarray]:
    """Differentiate a base's path into its forward, left and turning velocities, in the heading frame."""
    w, x, y, z = quat_w.T
    yaw = np.unwrap(np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))
    path = pos_w[:, 0] + 1j * pos_w[:, 1]
    velocity_h = np.diff(path, prepend=path[0]) / dt * np.exp(-1j * yaw)
    return {"forward": velocity_h.real, "left": velocity_h.imag, "turn": np.diff(yaw, prepend=yaw[0]) / dt}
