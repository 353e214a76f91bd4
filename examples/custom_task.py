"""A task of your own: a Go2 holds its body at a commanded height. Train it, export it and score it."""

from pathlib import Path

import mujoco
import torch
import tyro
from torch import Tensor

import footwork
from footwork import robots
from footwork.physics import Parameter
from footwork.tasks import mirrors, observations, randomization, rewards
from footwork.tasks.task import Privileged, Reward, Task
from footwork.tasks.world import World


class HeightCommands:
    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return {"height": (0.2, 0.35)}

    def reset(self, world: World, ids: Tensor) -> None:
        world.command[ids] = world.uniform(*self.ranges["height"], len(ids), 1)

    def step(self, world: World) -> None:
        self.reset(world, world.at_random_times(mean_interval_s=2.0))

    def achieved(self, world: World) -> Tensor:
        return world.base_height[:, None]


def height_error(world: World) -> Tensor:
    return (world.base_height - world.command[:, 0]).abs()


def ground(spec: mujoco.MjSpec) -> None:
    spec.worldbody.add_geom(name="ground", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], contype=0)


def standing(world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
    qpos = torch.tensor(world.robot.default_qpos, dtype=torch.float32).repeat(len(ids), 1)
    return qpos, world.uniform(-0.1, 0.1, len(ids), world.sim.model.nv)


def squat(robot: robots.Robot) -> Task:
    return Task(
        name=f"{robot.name}-squat",
        robot=robot,
        scene=ground,
        start=standing,
        commands=HeightCommands(),
        actor={
            "joint_pos": observations.joint_pos(robot),
            "joint_vel": observations.joint_vel(robot),
            "gravity": observations.gravity(),
            "command": observations.command(mirrors.SCALAR),
            "last_action": observations.last_action(robot),
        },
        critic={"height": Privileged(lambda world: world.base_height[:, None], mirrors.SCALAR)},
        rewards={
            "height": Reward(4.0, lambda world: (-height_error(world) / 0.05).exp()),
            "level": Reward(-10.0, rewards.flat_orientation),
            "feet_down": Reward(1.0, lambda world: world.foot_contact.mean(1)),
            "action_rate": Reward(-0.1, rewards.action_rate),
        },
        terminations={"tilted": lambda world: world.gravity_b[:, 2] > -0.7},
        randomizers={
            "payload": randomization.Shift(Parameter.BODY_MASS, (0.0, 2.0), robot.base),
            "delay": randomization.ActionDelay((0.0, 0.02)),
            "encoders": randomization.SensorError("joint_pos", noise=0.01),
        },
        metrics={"height_error": height_error},
        episode_s=4.0,
    )


def main(out: Path = Path("runs/squat"), steps: int = 1_000_000, envs: int = 512) -> None:
    task = squat(robots.go2())
    trained = footwork.train(task, out=out, steps=steps, envs=envs)
    print(f"policy: {trained.policy}")
    for name, estimate in footwork.evaluate(trained.policy, task=task, episodes=32).metrics.items():
        print(f"{name}: {estimate.mean:.3f}")


if __name__ == "__main__":
    tyro.cli(main)
