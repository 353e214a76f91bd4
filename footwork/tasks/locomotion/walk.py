"""Follow velocity commands, with any robot that has feet."""

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.robots import Robot
from footwork.tasks import mirrors, observations
from footwork.tasks.locomotion import commands, rewards
from footwork.tasks.locomotion.privileged import walking_terms
from footwork.tasks.locomotion.randomizers import walking_randomizers
from footwork.tasks.locomotion.scene import scene, standing_start
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Privileged, Reward, Task


def walk(robot: Robot, settings: WalkSettings, seed: int = 0) -> Task:
    if len(robot.feet) < 2:
        raise UserError(f"{robot.name} needs two feet or more to walk")
    gait, weights = settings.gait, settings.rewards
    height_m = settings.height_share * float(robot.default_qpos[2])
    least_apart_m = min(0.2, 0.85 * float(np.ptp(feet_b(robot)[:2, 1])))
    stepping = rewards.should_step(gait.recovery_speed)
    arcs = rewards.swing_arcs(gait_offsets(robot), gait.swing_share, stepping)
    knocked = Privileged(rewards.recovering(gait.recovery_speed), mirrors.SCALAR)
    paid = {
        "alive": Reward(weights.alive, rewards.alive),
        "speed": Reward(weights.speed, rewards.closeness(rewards.speed_error, settings.speed_width)),
        "turn": Reward(weights.turn, rewards.closeness(rewards.turn_error, settings.turn_width)),
        "foot_timing": Reward(weights.foot_timing, rewards.foot_timing(arcs, gait.lift_m)),
        "swing_load": Reward(weights.swing_load, rewards.swing_load(arcs)),
        "stamping": Reward(weights.stamping, rewards.stamping),
        "foot_slip": Reward(weights.foot_slip, rewards.foot_slip),
        "foot_tilt": Reward(weights.foot_tilt, rewards.foot_tilt),
        "feet_too_close": Reward(weights.feet_too_close, rewards.feet_too_close(least_apart_m)),
        "tilt": Reward(weights.tilt, rewards.tilt),
        "bounce": Reward(weights.bounce, rewards.bounce),
        "wobble": Reward(weights.wobble, rewards.wobble),
        "height": Reward(weights.height, rewards.height_error(height_m)),
        "pose": Reward(weights.pose, rewards.pose_error(robot)),
        "action_rate": Reward(weights.action_rate, rewards.action_rate),
        "action_jerk": Reward(
            weights.action_jerk, rewards.action_jerk, Ramp(0, settings.jerk_ramp_steps, 0.2)
        ),
        "fidgeting": Reward(weights.fidgeting, rewards.fidgeting(stepping)),
        "effort": Reward(weights.effort, rewards.effort(robot)),
        "near_limits": Reward(weights.near_limits, rewards.near_limits(robot)),
        "collisions": Reward(weights.collisions, rewards.collisions),
    }
    return Task(
        name=f"{robot.name}-walk",
        robot=robot,
        scene=scene(robot),
        start=standing_start,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "joint_vel": observations.joint_vel(robot),
            "gravity": observations.gravity(),
            "gyro": observations.gyro(),
            "command": observations.command(commands.MIRROR),
            "last_action": observations.last_action(robot),
            "clock": observations.gait_clock(runs_at_rest=gait.recovery_speed > 0),
        },
        critic=walking_terms(robot) | ({"recovering": knocked} if gait.recovery_speed else {}),
        rewards={name: reward for name, reward in paid.items() if reward.weight},
        min_reward=0.0,
        terminations={"fell": rewards.fallen(settings.tilt_limit, settings.fall_share * height_m)},
        commands=settings.commands,
        randomizers=walking_randomizers(robot, settings.randomization),
        metrics={"speed_error": rewards.speed_error, "turn_error": rewards.turn_error},
        episode_s=settings.episode_s,
        history=settings.history,
        gait_hz=gait.hz,
        tilt_limit=settings.tilt_limit,
        backend="auto",
    )


def feet_b(robot: Robot) -> np.ndarray:
    """(feet, 3) in the default pose."""
    data = mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_kinematics(robot.model, data)
    return np.array([data.body(foot).xpos - data.body(robot.base).xpos for foot in robot.feet])


def gait_offsets(robot: Robot) -> list[float]:
    """Each foot is half a stride from its neighbours across and along: a walk on two legs, a trot on four."""
    x, y, _ = feet_b(robot).T
    return [0.5 * (int(y[i] < 0) + int(((x > x[i]) & (y * y[i] > 0)).sum())) % 1 for i in range(len(x))]
