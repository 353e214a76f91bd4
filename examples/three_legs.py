"""A Go2 stands on three legs, and holds its front left foot in the air.

footwork train examples/three_legs.py:make --out runs/three
footwork eval runs/three --task examples/three_legs.py:make --model go2/scene.xml
footwork check runs/three --task examples/three_legs.py:make
"""

from torch import Tensor

from footwork.robots import go2
from footwork.tasks import legged, observations, rewards
from footwork.tasks.locomotion.recipes import QUADRUPED
from footwork.tasks.task import Privileged, Reward, Task
from footwork.tasks.world import World


def lift_m(world: World) -> Tensor:
    return world.foot_clearance[:, 0]  # the robot's first foot


def make() -> Task:
    """Stand on three legs."""
    robot = go2()
    return Task(
        name="go2-three-legs",
        robot=robot,
        scene=legged.flat_ground,
        start=legged.standing_start,
        actor={
            "joint_pos": observations.joint_pos(robot),
            "joint_vel": observations.joint_vel(robot),
            "gravity": observations.gravity(),
            "gyro": observations.gyro(),
            "last_action": observations.last_action(robot),
        },
        critic={
            "feet": Privileged(lambda w: w.foot_clearance),
            "twist": Privileged(lambda w: w.base_twist_h),
        },
        rewards={
            "lift": Reward(3.0, lambda world: 1 - (lift_m(world) - 0.1).abs() / 0.1),
            "others_down": Reward(2.0, lambda world: world.foot_contact[:, 1:].mean(1)),
            "still": Reward(2.0, rewards.exp_kernel(lambda world: world.base_twist_h.norm(dim=1), 0.4)),
            "alive": Reward(2.0, rewards.alive),
            "base_height": Reward(-60.0, rewards.base_height(0.29)),
            "flat_orientation": Reward(-5.0, rewards.flat_orientation),
            "action_rate": Reward(-0.3, rewards.action_rate),
            "collisions": Reward(-2.0, rewards.collisions),
        },
        min_reward=0.0,
        terminations={"fell": rewards.fallen(tilt_rad=0.8, height_m=0.15)},
        success=lambda world: (lift_m(world) > 0.05) & world.foot_contact[:, 1:].bool().all(1),
        metrics={"lift_m": lift_m},
        randomizers=legged.legged_randomizers(robot, legged.LeggedRandomization(push_speed=0.3)),
        recipes=QUADRUPED,
        episode_s=6.0,
        tilt_limit=0.8,
    )
