"""Reaching: bring the end effector to a goal, and hold it there."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from footwork.robots import Robot
from footwork.tasks import observations
from footwork.tasks.constant import Constant
from footwork.tasks.controller import Actions, Memory, Observation, Sensors
from footwork.tasks.manipulation.settings import ReachSettings
from footwork.tasks.objects import near_and_far
from footwork.tasks.recipe import Recipe, Recipes
from footwork.tasks.tabletop import Area, Arm, table
from footwork.tasks.tabletop.settings import arm_randomizers
from footwork.tasks.task import Privileged, Reward, Task, redraw
from footwork.tasks.world import World

REACHED_M = 0.02
GOAL_S = 3.0
ACTIONS = Actions(relative=True, scale=0.4)
GRASP_SITE = "grasp"
"""The end effector of a robot that names none."""
RECIPES = Recipes({"ppo": Recipe(1_500_000, 512, {"gamma": 0.9, "minibatch": 1024, "initial_std": 0.3})})


@dataclass(frozen=True)
class Goals:
    """A command generator of end-effector positions, in metres in the base's frame."""

    arm: Arm

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The box that goals are drawn from."""
        size = self.arm.size
        area = Area((0.14 * size, 0.32 * size), (-0.18 * size, 0.18 * size)).turned(self.arm.bearing)
        return {"x": area.x_m, "y": area.y_m, "z": (0.03 * size, 0.2 * size)}

    def reset(self, world: World, ids: Tensor) -> None:
        """Draw new goals."""
        low, high = world.tensor(list(self.ranges.values())).unbind(1)
        world.command[ids] = low.lerp(high, world.uniform(0, 1, len(ids), 3))

    def step(self, world: World) -> None:
        """Draw a new goal every `GOAL_S` seconds."""
        redraw(self, world, world.episode_steps % round(GOAL_S / world.control_dt) == 0)

    def achieved(self, world: World) -> Tensor:
        """The end effector's position."""
        return self.arm.tip(world).pos


def reach(robot: Robot, settings: ReachSettings, seed: int = 0) -> Task:
    """The reaching task, for an arm."""
    robot = settings.control.on(robot, ACTIONS.scale)
    arm = Arm(robot, robot.end_effector or GRASP_SITE)
    goals, default = Goals(arm), Constant(robot.default_joint_pos)

    def to_goal(sensors: Sensors, _: Memory) -> Tensor:
        return near_and_far(arm.end_effector(sensors.joint_pos).offset_to(sensors.command[:, None])[:, 0])

    def distance_m(world: World) -> Tensor:
        return (goals.achieved(world) - world.command).norm(dim=1)

    def reached(world: World) -> Tensor:
        return distance_m(world) < REACHED_M

    shaped = {
        "near": Reward(
            1.0, lambda world: 2 - (distance_m(world) / 0.15).tanh() - (distance_m(world) / 0.02).tanh()
        ),
        "motion": Reward(-0.3, lambda world: world.memory.action.square().sum(1)),
        # Three joints are enough to reach, and nothing else would hold the others.
        "wrist": Reward(
            -0.15, lambda world: (world.joint_pos - default.like(world.joint_pos))[:, 3:].square().sum(1)
        ),
    }
    sparse = {"reached": Reward(1.0, lambda world: reached(world).float())}
    randomization = settings.randomization
    return Task(
        name=f"{robot.name}-reach",
        robot=robot,
        scene=table.scene,
        start=table.near_default,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "pull": observations.target_lead(robot),
            "to_goal": Observation(to_goal),
        },
        critic={"miss": Privileged(lambda world: goals.achieved(world) - world.command)},
        rewards=shaped if settings.reward == "shaped" else sparse,
        success=reached,
        commands=goals,
        randomizers=arm_randomizers(arm, randomization) if randomization.enabled else {},
        metrics={"distance": distance_m},
        actions=ACTIONS,
        decimation=settings.control.decimation or table.decimation(robot),
        episode_s=settings.episode_s,
        end_effector=arm.site,
        recipes=RECIPES,
        scenario="reach",
    )
