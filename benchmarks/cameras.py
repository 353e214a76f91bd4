"""Time a task's cameras on one core, in CPU time, and optionally save a contact sheet of them.

    python benchmarks/cameras.py [--task so101-pick] [--side 64] [--subdivisions 5] [--sheet FILE.png]

Each figure is the best of five rounds, and counts every camera's image as one.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
import torch
import trimesh
from PIL import Image

from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import SEED, capture, render

ENVS, BATCHES, EXPERT_STEPS = 512, (32, 512), 10


def fastest_s(work: Callable[[], object]) -> float:
    times = []
    for _ in range(6):  # the first also builds the renderer
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times[1:])


def with_meshes(task: Task, subdivisions: int) -> Task:
    """The same scene, with a robot of as many triangles as one from CAD has."""
    spec = task.robot.spec()
    for i, geom in enumerate(spec.geoms):
        if geom.type == mujoco.mjtGeom.mjGEOM_BOX and not geom.contype:
            box = trimesh.creation.box(2 * geom.size)
            for _ in range(subdivisions):
                box = box.subdivide()
            spec.add_mesh(name=f"box{i}", uservert=box.vertices.ravel(), userface=box.faces.ravel())
            geom.type, geom.meshname = mujoco.mjtGeom.mjGEOM_MESH, f"box{i}"
    task.scene(spec)
    model = spec.compile()
    print(f"{model.nmeshface:,} triangles")
    return replace(task, scene=model)


def save_sheet(path: Path, images: dict[str, np.ndarray]) -> None:
    """The cameras of 48 episodes side by side, in 8 rows."""
    episodes = np.concatenate(list(images.values()), 2)
    Image.fromarray(np.vstack([np.hstack(row) for row in np.split(episodes[:48], 8)])).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--task", default="so101-pick", help="a task with cameras and an expert")
    parser.add_argument("--side", type=int, default=64, help="of each image, in pixels")
    parser.add_argument("--subdivisions", type=int, help="draw the robot's boxes as meshes, split this often")
    parser.add_argument("--sheet", type=Path, help="where to save the contact sheet")
    args = parser.parse_args()
    torch.set_num_threads(1)
    task = registry.make(args.task)
    task = with_meshes(task, args.subdivisions) if args.subdivisions else task
    varied, plain = (Env(x, ENVS, threads=1, compiled=False) for x in (task, replace(task, randomizers={})))
    for _ in range(EXPERT_STEPS):
        varied.drive(task.expert(varied.world))
    plain.start_from(varied.sim.qpos, varied.world.command)
    view = task.cameras, dict.fromkeys(task.cameras, (args.side, args.side))
    if args.sheet:
        save_sheet(args.sheet, render(varied.world, *view, torch.arange(48)))

    def with_new_looks(ids: torch.Tensor) -> None:
        varied.world.buffers[SEED] += 1
        render(varied.world, *view, ids)

    cases = {
        "no randomization": partial(render, plain.world, *view),
        "all randomization": partial(render, varied.world, *view),
        "with depth and segmentation": partial(capture, varied.world, *view),
        "with new looks for every image": with_new_looks,
    }
    for name, work in cases.items():
        rates = (n * len(task.cameras) / fastest_s(partial(work, torch.arange(n))) for n in BATCHES)
        print(f"{name}:", ", ".join(f"{x:,.0f} images/s in batches of {n}" for x, n in zip(rates, BATCHES)))


if __name__ == "__main__":
    main()
