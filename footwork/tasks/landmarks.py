"""A task's landmarks, which are its objects and its end effector, and the truth about them in an image."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from footwork.tasks import rotations
from footwork.tasks.task import Task
from footwork.tasks.vision.renderer import Shot
from footwork.tasks.world import World

HAND = "end effector"
LEAST_PIXELS = 3
"""An object that covers fewer pixels counts as out of view."""
USUAL_DEPTH_M = 0.2


def landmarks_of(task: Task) -> tuple[str, ...]:
    """The names of what an image encoder's keypoints can be taught to find."""
    return (*(task.objects.names if task.objects else ()), *[HAND] * bool(task.end_effector))


def locate(task: Task, world: World, shots: Sequence[Shot]) -> tuple[Tensor, Tensor, Tensor]:
    """Find the K landmarks in V shots of all environments. The results are as in `interface.Images`."""
    sim, model, objects = world.sim, task.model, task.objects
    bodies = [model.body(name).id for name in (objects.names if objects else ())]
    points_w = sim.body_pos_w[:, bodies]
    if task.end_effector:
        link, offset = model.site(task.end_effector).bodyid[0], model.site(task.end_effector).pos
        inverse = sim.body_quat_w[:, link] * world.tensor([1, -1, -1, -1])
        offset_w = rotations.to_body(inverse, world.tensor(offset).expand(world.num_envs, 3))
        points_w = torch.cat([points_w, (sim.body_pos_w[:, link] + offset_w)[:, None]], 1)
    yaws = objects.yaw(world).numpy(force=True) if objects else np.zeros((world.num_envs, 0))
    views = []
    for shot in shots:
        place, depth_m = np.split(shot.project(points_w.numpy(force=True)), [2], 2)
        present = np.abs(place).max(2) < 1
        for i, body in enumerate(bodies):
            present[:, i] = np.count_nonzero(shot.body == body, axis=(1, 2)) >= LEAST_PIXELS
        descriptor = np.zeros((*present.shape, 3))
        descriptor[..., :1] = 2 * np.log(depth_m.clip(min=USUAL_DEPTH_M / 20) / USUAL_DEPTH_M)
        if objects:
            turned = objects.symmetry * (yaws - np.arctan2(shot.axes_w[:, 1, :1], shot.axes_w[:, 0, :1]))
            descriptor[:, : yaws.shape[1], 1:] = np.stack([np.cos(turned), np.sin(turned)], 2)
        views.append((present & (depth_m[..., 0] > 0), place.clip(-9, 9), descriptor))
    present_, place_, descriptor_ = (torch.tensor(np.stack(x, 1)).float().nan_to_num(0) for x in zip(*views))
    return present_, place_, descriptor_
