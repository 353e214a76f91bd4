"""Pushing a T-shaped block to a goal pose, with the closed fingers of any arm."""

import math
from dataclasses import replace

import mujoco
import torch
from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import tabletop as kit
from footwork.tasks.constant import Constant
from footwork.tasks.controller import ActionSpace, Filter, Memory, Observation, Sensors
from footwork.tasks.end_effector_actions import end_effector_deltas
from footwork.tasks.manipulation.push_expert import pusher, turned
from footwork.tasks.objects import near_and_far
from footwork.tasks.tabletop import items, recipes
from footwork.tasks.tabletop.arm import SMALL_REACH_M
from footwork.tasks.tabletop.stages import closeness
from footwork.tasks.tabletop.table import near_default
from footwork.tasks.task import Privileged, Reward, Task
from footwork.tasks.world import World

GOAL_YAW_RAD = math.pi / 4
NEAR_M, NEAR_RAD = 0.0125, 0.2
"""The block is at its goal within these. Lengths are a small arm's, and grow with an arm's size."""
LOST_M = 0.09
_BOXES_M = (((0.075, 0.02, 0.02), (0, 0.0275, 0)), ((0.02, 0.055, 0.02), (0, -0.01, 0)))
_START_YAW_RAD = (GOAL_YAW_RAD + 2 * NEAR_RAD, GOAL_YAW_RAD + 2 * math.pi - 2 * NEAR_RAD)
_SMOOTHING = 0.7
"""The weight of the tracker's newest reading."""
_GOAL_FACING = Constant([[math.cos(GOAL_YAW_RAD), math.sin(GOAL_YAW_RAD)]])
_CONJUGATE = Constant([1, -1])
"""Times the cosine and sine of a turn, it gives those of the turn back."""


def push(robot: Robot, settings: kit.TabletopSettings, seed: int = 0) -> Task:
    """Push the T from any yaw onto its outline on the table."""
    arm = kit.Arm(robot)
    size, low_m = arm.size, arm.fingertip_m + 0.008 * arm.size

    def around(x_m: float, y_m: float, left_m: float = 0.0) -> kit.Area:
        ends = ((SMALL_REACH_M - x_m, SMALL_REACH_M + x_m), (left_m - y_m, left_m + y_m))
        return kit.Area(*((size * low, size * high) for low, high in ends)).turned(arm.bearing)

    boxes = (size * torch.tensor(_BOXES_M)).tolist()
    tee, goal_m, reach = kit.block("tee", boxes, items.BLUE), around(0, 0).centre_m, around(0.1, 0.135)
    robot = arm.starting_at((*around(0, 0, 0.125).centre_m, low_m), arm.gripper.closed_pos)
    table = kit.Tabletop(
        robot, [tee], settings, areas={tee.name: replace(around(0.025, 0.05), yaw_rad=_START_YAW_RAD)}
    )
    goal, tracked = Constant(goal_m), Filter(4, _last_seen)
    plane = (reach.x_m[0], reach.y_m[0], low_m), (reach.x_m[1], reach.y_m[1], low_m)
    moves = end_effector_deltas(
        table.robot,
        arm.site,
        (),
        0.7 * table.step_m,
        2 * table.step_m,
        orientation="down",
        turn_rad=0,
        workspace_m=plane,
    )

    def scene(spec: mujoco.MjSpec) -> None:
        table.scene(spec)
        outline = spec.worldbody.add_frame(
            pos=[*goal_m, 0], quat=[math.cos(GOAL_YAW_RAD / 2), 0, 0, math.sin(GOAL_YAW_RAD / 2)]
        )
        for geom in tee.geoms:
            flat = {**geom, "size": [*geom["size"][:2], 0.0003], "rgba": [*items.GREEN, 1]}
            spec.worldbody.add_geom(contype=0, conaffinity=0, **flat).set_frame(outline)

    def start(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        qpos, qvel = near_default(world, ids, spread_rad=0.01)
        return table.scattered(world, ids, qpos), qvel

    def fingers(joint_pos: Tensor) -> Tensor:
        return arm.between_fingers(arm.end_effector(joint_pos))[:, :2]

    def from_block(tip: Tensor, block: Tensor, facing: Tensor) -> Tensor:
        """The hand and the goal as the block sees them, in which frame a push always does the same."""
        back = facing * _CONJUGATE.like(tip)
        seen = [near_and_far(turned(x - block, back) / size) for x in (tip, goal.like(tip))]
        to_turn = turned(_GOAL_FACING.like(tip), back)
        return torch.cat([*seen, to_turn, (4 * to_turn[:, 1:]).tanh()], 1)

    def sensed(sensors: Sensors, memory: Memory) -> Tensor:
        (block, facing), tip = _block(tracked, memory), fingers(sensors.joint_pos)
        lead = turned(fingers(memory.target) - tip, facing * _CONJUGATE.like(tip))
        return torch.cat([from_block(tip, block, facing), lead / size, sensors.others["object_seen"]], 1)

    def true(world: World) -> Tensor:
        yaw = table.yaw(world, tee)
        facing = torch.stack([yaw.cos(), yaw.sin()], 1)
        return from_block(fingers(world.joint_pos), table.pos(world, tee)[:, :2], facing)

    def miss_m(world: World) -> Tensor:
        return (table.pos(world, tee)[:, :2] - goal.like(world.joint_pos)).norm(dim=1) / size

    def miss_rad(world: World) -> Tensor:
        return ((table.yaw(world, tee) - GOAL_YAW_RAD + math.pi) % (2 * math.pi) - math.pi).abs()

    task = table.task(
        f"{robot.name}-push",
        success=lambda world: (miss_m(world) < NEAR_M) & (miss_rad(world) < NEAR_RAD),
        shaping={
            "position": Reward(1.0, lambda world: closeness(miss_m(world))),
            "yaw": Reward(1.5, lambda world: 1 - miss_rad(world) / math.pi),
            "pose": Reward(1.0, lambda world: 1 - (miss_m(world) / 0.03 + miss_rad(world) / 0.6).tanh()),
            "approach": Reward(
                0.3, lambda world: 1 - ((table.distance(world, tee) / size - 0.06).clamp(min=0) / 0.05).tanh()
            ),
        },
        scene=scene,
        start=start,
        actor={"block": Observation(sensed)},
        critic={"block": Privileged(true)},
        filter=tracked,
        terminations={"out_of_reach": lambda world: miss_m(world) > LOST_M},
        metrics={"miss_m": miss_m, "miss_rad": miss_rad},
        expert=pusher(table, tee, moves, (*goal_m, GOAL_YAW_RAD), (NEAR_M * size, NEAR_RAD)),
        instructions=kit.templates(
            "push the {it} onto {place}",
            "slide the {it} into {place}",
            "nudge the {it} until it covers {place}",
            it=("T", "blue block", "T-shaped block"),
            place=("its outline", "the green outline"),
        ),
        recipes=recipes.for_steps(
            6_000_000, gamma=0.975, gae_lambda=0.85, horizon=16, epochs=3, entropy=0.01
        ),
    )
    if settings.actions == "end_effector":
        return replace(task, actions=_in_frame_of(tracked, moves))
    return replace(task, actor={**table.observations, **task.actor})


def _last_seen(sensors: Sensors, state: Tensor) -> Tensor:
    """The block's x, y, and the cosine and sine of its yaw: smoothed, and held while it is not seen."""
    yaw, is_first = sensors.others["object_yaw"], state[:, 2:].abs().sum(1, keepdim=True) < 1e-6
    reading = torch.cat([sensors.others["object_pos"][:, :2], yaw.cos(), yaw.sin()], 1)
    weight = _SMOOTHING + (1 - _SMOOTHING) * is_first.float()
    return torch.where(sensors.others["object_seen"] > 0.5, state + weight * (reading - state), state)


def _block(tracked: Filter, memory: Memory) -> tuple[Tensor, Tensor]:
    """Its position, and the direction of its x axis. That is zero until it is seen, so the hand waits."""
    state = tracked.state(memory)
    return state[:, :2], state[:, 2:] / (state[:, 2:].square().sum(1, keepdim=True) + 1e-8).sqrt()


def _in_frame_of(tracked: Filter, moves: ActionSpace) -> ActionSpace:
    """Deltas along the block's own axes. A push is then learnt once, and not again for each yaw."""

    def action_for(target: Tensor, memory: Memory) -> Tensor:
        assert moves.action_for
        return turned(moves.action_for(target, memory), _block(tracked, memory)[1] * _CONJUGATE.like(target))

    return ActionSpace(
        2,
        lambda action, memory: moves.targets(turned(action, _block(tracked, memory)[1]), memory),
        action_for,
    )
