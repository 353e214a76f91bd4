"""Follow velocity commands, with any robot that has feet."""

import mujoco
import numpy as np

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import legged, mirrors, observations, rewards
from footwork.tasks.interface import Mirror
from footwork.tasks.locomotion import commands, recipes
from footwork.tasks.locomotion import rewards as walking
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Privileged, Reward, Task


def walk(robot: Robot, settings: WalkSettings, seed: int = 0) -> Task:
    """The velocity-tracking task on flat ground, with a biped's or a quadruped's recipes."""
    if len(robot.feet) < 2:
        raise UserError(f"{robot.name} needs two feet or more to walk")
    gait, weights = settings.gait, dict(settings.rewards)
    height_m = settings.height_fraction * float(robot.default_qpos[2])
    least_apart_m = min(0.2, 0.85 * float(np.ptp(feet_b(robot)[:2, 1])))
    stepping = walking.should_step(gait.recovery_speed)
    arcs = walking.swing_arcs(gait_offsets(robot), gait.swing_fraction, stepping)
    recovering = Privileged(walking.recovering(gait.recovery_speed), mirrors.SCALAR)
    terms = {
        "alive": rewards.alive,
        "track_lin_vel_xy": rewards.exp_kernel(walking.speed_error, settings.lin_vel_std),
        "track_ang_vel_z": rewards.exp_kernel(walking.turn_error, settings.ang_vel_std),
        "feet_swing_height": walking.feet_swing_height(arcs, gait.lift_m),
        "swing_load": rewards.swing_load(arcs),
        "contact_forces": rewards.contact_forces,
        "feet_slip": rewards.feet_slip,
        "feet_orientation": rewards.feet_orientation,
        "feet_too_close": walking.feet_too_close(least_apart_m),
        "flat_orientation": rewards.flat_orientation,
        "lin_vel_z": rewards.lin_vel_z,
        "ang_vel_xy": rewards.ang_vel_xy,
        "base_height": rewards.base_height(height_m),
        "pose": rewards.pose_error(robot),
        "action_rate": rewards.action_rate,
        "action_jerk": rewards.action_jerk,
        "stand_still": walking.stand_still(stepping),
        "torques": rewards.torques(robot),
        "joint_pos_limits": rewards.joint_pos_limits(robot),
        "collisions": rewards.collisions,
    }
    ramps = {"action_jerk": Ramp(0, settings.jerk_ramp_steps, 0.2)}
    return Task(
        name=f"{robot.name}-walk",
        robot=robot,
        scene=legged.flat_ground,
        start=legged.standing_start,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "joint_vel": observations.joint_vel(robot),
            "gravity": observations.gravity(),
            "gyro": observations.gyro(),
            "command": observations.command(commands.MIRROR),
            "last_action": observations.last_action(robot),
            "clock": observations.gait_clock(runs_at_rest=gait.recovery_speed > 0),
        },
        critic=privileged_terms(robot) | ({"recovering": recovering} if gait.recovery_speed else {}),
        rewards={
            name: Reward(weights[name], x, ramps.get(name)) for name, x in terms.items() if weights[name]
        },
        min_reward=0.0,
        terminations={"fell": rewards.fallen(settings.tilt_limit, settings.fall_fraction * height_m)},
        commands=settings.commands,
        randomizers=legged.legged_randomizers(robot, settings.randomization),
        metrics={"speed_error": walking.speed_error, "turn_error": walking.turn_error},
        episode_s=settings.episode_s,
        history=settings.history,
        gait_hz=gait.hz,
        tilt_limit=settings.tilt_limit,
        recipes=recipes.for_flat_ground(robot),
        scenario="velocity",
        balances=True,
    )


def privileged_terms(robot: Robot) -> dict[str, Privileged]:
    """The privileged observations of the asymmetric critic."""
    return {
        "twist": Privileged(lambda world: world.base_twist_h, commands.MIRROR),
        "climb": Privileged(lambda world: world.sim.body_lin_vel_w[:, world.base, 2:], mirrors.SCALAR),
        "height": Privileged(lambda world: world.base_height[:, None], mirrors.SCALAR),
        "gravity": Privileged(lambda world: world.gravity_b[:, :2], Mirror.signs(1, -1)),
        "clearance": Privileged(lambda world: world.foot_clearance, mirrors.feet(robot)),
        "contact": Privileged(lambda world: world.foot_contact, mirrors.feet(robot)),
        "action_change": Privileged(
            rewards.action_change, mirrors.joints(robot, mirrors.moved_joints(robot))
        ),
        "friction": Privileged(lambda world: world.sim.parameter(Parameter.FRICTION)[:, :1], mirrors.SCALAR),
        "delay": Privileged(lambda world: world.sim.parameter(Parameter.DELAY)[:, None], mirrors.SCALAR),
        "mass": Privileged(
            lambda world: world.sim.parameter(Parameter.BODY_MASS)[:, world.base, None], mirrors.SCALAR
        ),
    }


def feet_b(robot: Robot) -> np.ndarray:
    """Positions of the feet from the base in the default pose, (feet, 3)."""
    data = mujoco.MjData(robot.model)
    data.qpos = robot.default_qpos
    mujoco.mj_kinematics(robot.model, data)
    return np.array([data.body(foot).xpos - data.body(robot.base).xpos for foot in robot.feet])


def gait_offsets(robot: Robot) -> list[float]:
    """Each foot's phase offset, half a stride from its neighbours: a walk on two legs, a trot on four."""
    x, y, _ = feet_b(robot).T
    return [0.5 * (int(y[i] < 0) + int(((x > x[i]) & (y * y[i] > 0)).sum())) % 1 for i in range(len(x))]
