"""Follow velocity commands, with any robot that has feet."""

import math
from dataclasses import replace

import numpy as np

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import legged, mirrors, observations, rewards
from footwork.tasks.interface import Mirror
from footwork.tasks.locomotion import commands, recipes, upper_body
from footwork.tasks.locomotion import rewards as walking
from footwork.tasks.locomotion.gait import Gait, feet_b, gait_offsets, has_wheels
from footwork.tasks.locomotion.reflex import Reflex, Stepping
from footwork.tasks.locomotion.rough import on_terrain
from footwork.tasks.locomotion.settings import WalkSettings
from footwork.tasks.randomization import Ramp
from footwork.tasks.task import Privileged, Reward, Task, Term

_STYLE = (
    "feet_swing_height",
    "feet_clearance",
    "swing_load",
    "stand_still",
    "motion_at_rest",
    "arm_swing",
    "pose",
    "touchdown",
)
"""The rewards that are waived while the robot catches itself."""


def walk(robot: Robot, settings: WalkSettings, seed: int = 0) -> Task:
    """The velocity-tracking task, with a biped's or a quadruped's recipes."""
    if len(robot.feet) < 2:
        raise UserError(f"{robot.name} needs two feet or more to walk")
    robot = settings.control.on(upper_body.unlocked(robot) if settings.whole_body else robot)
    gait, height_m = settings.gait, settings.height_fraction * float(robot.default_qpos[2])
    decimation = settings.control.decimation or 4
    stepper = _stepper(robot, gait, decimation * robot.model.opt.timestep)
    # In proportion to the speed at which a robot of this height topples.
    is_agile = settings.whole_body or settings.randomization.push_speed > 0.4 * math.sqrt(9.81 * height_m)
    flat = Task(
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
            "clock": observations.gait_clock(gait.runs_at_rest, stepper.stepping if stepper else None),
        },
        critic=privileged_terms(robot) | _reward_states(robot, settings),
        rewards=_rewards(robot, settings, height_m, stepper),
        min_reward=0.0,
        terminations={"fell": rewards.fallen(settings.tilt_limit, settings.fall_fraction * height_m)},
        commands=settings.commands,
        curricula=settings.commands.curricula,
        randomizers=legged.legged_randomizers(robot, settings.randomization),
        metrics={"speed_error": walking.speed_error, "turn_error": walking.turn_error},
        decimation=decimation,
        episode_s=settings.episode_s,
        history=settings.history,
        gait_hz=gait.hz,
        gait_tempo=gait.tempo if gait.hz_per_speed else None,
        filter=stepper.filter if stepper else None,
        tilt_limit=settings.tilt_limit,
        recipes=recipes.for_flat_ground(robot, is_agile=is_agile),
        scenario="velocity",
        balances=True,
    )
    return on_terrain(flat, settings, seed) if settings.on_terrain else flat


def rough(robot: Robot, settings: WalkSettings, seed: int = 0) -> Task:
    """The velocity-tracking task on terrain that is generated from `seed`."""
    task = walk(robot, settings.model_copy(update={"on_terrain": True}), seed)
    return replace(task, name=f"{robot.name}-rough")


def run(robot: Robot, settings: WalkSettings, seed: int = 0) -> Task:
    """The velocity-tracking task, with the longer recipe that running needs."""
    return replace(walk(robot, settings, seed), name=f"{robot.name}-run", recipes=recipes.RUNNING)


def _stepper(robot: Robot, gait: Gait, control_dt: float) -> Stepping | None:
    if has_wheels(robot):  # leg odometry, and so the reflex, cannot tell a push from rolling
        return Stepping(1 / gait.hz, control_dt, rolls=True)
    if not gait.recovery_speed or gait.runs_at_rest:
        return None
    if gait.recovery == "reflex":
        return Reflex(robot, gait.recovery_speed, 1 / gait.hz, control_dt)
    return Stepping(1 / gait.hz, control_dt)


def _rewards(
    robot: Robot, settings: WalkSettings, height_m: float, stepper: Stepping | None
) -> dict[str, Reward]:
    gait, weights = settings.gait, dict(settings.rewards)
    least_apart_m = min(0.2, 0.85 * float(np.ptp(feet_b(robot)[:2, 1])))
    moving = walking.should_step(gait.recovery_speed if gait.runs_at_rest else 0.0)
    stepping: Term = (lambda world: stepper.stepping(world.command, world.memory)) if stepper else moving
    if not isinstance(stepper, Reflex):  # a robot that sets off its own reflex still pays for not standing
        moving = stepping
    offsets = gait_offsets(robot, gait.pattern)
    arcs = walking.swing_arcs(
        offsets,
        gait.swing_fraction,
        stepping,
        per_speed=gait.swing_per_speed,
        is_soft=gait.soft_landing,
        peak_fraction=gait.peak_fraction,
    )
    upset = rewards.upset(gait.recovery_speed)
    terms = {
        "alive": rewards.alive,
        "track_lin_vel_xy": rewards.exp_kernel(walking.speed_error, settings.lin_vel_std),
        "track_ang_vel_z": rewards.exp_kernel(walking.turn_error, settings.ang_vel_std),
        "feet_swing_height": walking.feet_swing_height(arcs, gait.lift_m, per_speed=gait.lift_per_speed),
        "feet_clearance": walking.feet_clearance(arcs, gait.lift_m, per_speed=gait.lift_per_speed),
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
        "stand_still": walking.stand_still(moving),
        "torques": rewards.torques(robot),
        "joint_pos_limits": rewards.joint_pos_limits(robot),
        "collisions": rewards.collisions,
        "touchdown": rewards.touchdown(robot, gait.touchdown_spread_s),
        "joint_vel_limits": rewards.joint_vel_limits(robot),
        "torque_limits": rewards.torque_limits(robot),
        "capture_point": walking.capture_point(robot, upset),
        "motion_at_rest": walking.motion_at_rest(moving),
        "track_mean_vel": walking.track_mean_vel(0.4 * settings.lin_vel_std, 0.4 * settings.ang_vel_std),
    }
    if settings.whole_body and weights["arm_swing"]:
        terms["arm_swing"] = upper_body.arm_swing(robot)
    if gait.recovery_speed and not gait.runs_at_rest:
        terms |= {name: rewards.unless_upset(x, upset) for name, x in terms.items() if name in _STYLE}
    ramps = dict.fromkeys(
        ("action_jerk", "touchdown", "joint_vel_limits"), Ramp(0, settings.jerk_ramp_steps, 0.2)
    )
    return {name: Reward(weights[name], x, ramps.get(name)) for name, x in terms.items() if weights[name]}


def _reward_states(robot: Robot, settings: WalkSettings) -> dict[str, Privileged]:
    """What the rewards remember. Without it, the critic could not foresee them."""
    gait, terms = settings.gait, {}
    if gait.recovery_speed:
        timer = rewards.recovering if gait.runs_at_rest else rewards.upset
        terms["recovering"] = Privileged(timer(gait.recovery_speed), mirrors.SCALAR)
    if settings.rewards.touchdown:
        terms["descent"] = Privileged(rewards.foot_descent, mirrors.feet(robot))
    if settings.rewards.touchdown and gait.touchdown_spread_s:
        terms["touchdown_owed"] = Privileged(rewards.touchdown_owed, mirrors.SCALAR)
    if settings.rewards.track_mean_vel:
        terms["mean_velocity_error"] = Privileged(walking.mean_velocity_error, commands.MIRROR)
    return terms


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
