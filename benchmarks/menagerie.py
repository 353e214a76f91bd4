"""The lane engine on MuJoCo Menagerie as it is shipped: python benchmarks/menagerie.py FOLDER

Each robot's folder gives one scene: its scene.xml, or else the first scene*.xml. Only textures and meshes
that merely show are dropped. All states come from MuJoCo, in runs that start at the first keyframe.

The error is the largest in an environment's qvel after 4 steps, against MuJoCo with the scene's own options.
It is taken on states with a contact, in runs with targets from all over the joints' ranges. The speed is
taken on states of standing, or for a fixed base of reaching, against `mujoco.batch` without sensors. Both
sides have one thread and time the second of two calls of 4 steps, in CPU time.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
import torch
import tyro
from fastest_mujoco import stripped
from mujoco.batch import Batch

from footwork import physics

STEPS, STATES, MAX_ERROR = 4, 64, 1e-3
STANDING, REACHING, ANYWHERE = 0.02, 0.15, 1.0
"""How far targets are from the first pose, as fractions of their ranges."""
FIELDS = ("qpos", "qvel", "ctrl", "qacc_warmstart")


@dataclass(frozen=True)
class Settings:
    folder: tyro.conf.Positional[Path]
    """A copy of Menagerie, or any folder of robots' folders."""
    scenes: tuple[str, ...] = ()
    """The folders to take, if not all."""
    envs: int = 512
    """For the timing."""
    repeats: int = 3
    """Of the timing. The median of their ratios is given."""


class Result(NamedTuple):
    error: float
    worst_tenth: float
    touching: bool
    ours_us: float
    theirs_us: float
    ratio: float
    creation_s: float


def scenes_in(folder: Path) -> dict[str, Path]:
    found = {x.name: sorted(x.glob("scene*.xml")) for x in sorted(folder.iterdir()) if x.is_dir()}
    return {name: paths[0] for name, paths in found.items() if paths}


def load(path: Path) -> mujoco.MjModel:
    """A mesh that only shows is kept if its body's mass comes from it, and its file is there."""
    spec = mujoco.MjSpec.from_file(str(path))
    meshes = {mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes}
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for geom in list(spec.geoms):
        if geom.type == mujoco.mjtGeom.mjGEOM_MESH and not (
            geom.contype or geom.conaffinity or geom.name in paired
        ):
            weighs = not geom.parent.explicitinertial and geom.mass != 0 and geom.density != 0
            if not (weighs and (path.parent / spec.meshdir / meshes[geom.meshname].file).exists()):
                spec.delete(geom)
    for name in meshes.keys() - {geom.meshname for geom in spec.geoms}:
        spec.delete(meshes[name])
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    for texture in list(spec.textures):
        spec.delete(texture)
    return spec.compile()


def controller(
    model: mujoco.MjModel, data: mujoco.MjData, spread: float, rng: np.random.Generator
) -> Callable[[], None]:
    """Towards a random target. A torque motor gets a PD law that saturates at an error of half a radian."""
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1.5, 1.5]).T
    on_joint = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    is_motor = on_joint & (model.actuator_biastype == mujoco.mjtBias.mjBIAS_NONE)
    offset = spread * rng.uniform(-0.5, 0.5, model.nu)
    middle = (low + high) / 2 if spread == ANYWHERE else data.ctrl
    data.ctrl = np.clip(middle + offset * (high - low), low, high)
    joints, gears = model.actuator_trnid[is_motor, 0], model.actuator_gear[is_motor, 0]
    at, dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    targets = data.qpos[at] + 3 * offset[is_motor]
    stable = 0.5 / (model.dof_invweight0[dofs] * model.opt.timestep)  # the most damping that is stable
    kp = np.minimum(2 * high[is_motor] * np.abs(gears), 50 * stable)

    def control() -> None:
        torque = kp * (targets - data.qpos[at] - 0.02 * data.qvel[dofs])
        data.ctrl[is_motor] = np.clip(torque / gears, low[is_motor], high[is_motor])

    return control if is_motor.any() else lambda: None


def states(
    model: mujoco.MjModel, spread: float, seconds: float, touching: bool
) -> dict[str, np.ndarray] | None:
    """Four from each run, at random moments. None if too few of them touch anything."""
    rng, data, found = np.random.default_rng(0), mujoco.MjData(model), list[list[np.ndarray]]()
    for _ in range(STATES):
        mujoco.mj_resetDataKeyframe(model, data, 0 if model.nkey else -1)
        control, seen = controller(model, data, spread, rng), []
        for step in range(round(seconds / model.opt.timestep)):
            control()
            mujoco.mj_step(model, data)
            if step % 10 == 9 and (not touching or (data.contact.efc_address >= 0).any()):
                seen.append([getattr(data, name).astype(np.float32) for name in FIELDS])
        found += [seen[i] for i in rng.permutation(len(seen))[:4]]
        if len(found) >= STATES:
            break
    if len(found) < STATES // 8:
        return None
    return dict(zip(FIELDS, map(np.array, zip(*(found[i] for i in rng.permutation(len(found)))))))


def start(sim: physics.Simulator, batch: Batch, rows: dict[str, np.ndarray]) -> np.ndarray:
    """Put both sides in the same states, and return the controls."""
    rows = {name: np.resize(x, (sim.num_envs, x.shape[1])) for name, x in rows.items()}
    sim.set_state(rows["qpos"], rows["qvel"])
    for name, x in rows.items():
        batch.bind(name)[:] = x
    return rows["ctrl"]


def second_call_s(call: Callable[[], object]) -> float:
    call()
    before = time.process_time()
    call()
    return time.process_time() - before


def measure(model: mujoco.MjModel, settings: Settings) -> Result:
    before = time.process_time()
    sim = physics.create("lanes", model, settings.envs, 1)
    creation_s, lean = time.process_time() - before, stripped(model)
    lean.opt.jacobian = model.opt.jacobian
    batch = Batch(lean, settings.envs, 1)
    is_free = model.jnt_type[model.body_jntadr[model.dof_bodyid[0]]] == mujoco.mjtJoint.mjJNT_FREE
    usual = states(model, STANDING if is_free else REACHING, 0.5, False)
    touching = states(model, ANYWHERE, 1.0, True)
    assert usual

    ctrl = start(sim, batch, rows := touching or usual)
    sim.step(ctrl, STEPS)
    batch.step(None, STEPS)
    errors = np.abs(sim.qvel.numpy() - batch.bind("qvel")).max(1)[: len(rows["qpos"])]
    times = []
    for _ in range(settings.repeats):
        calls = partial(sim.step, start(sim, batch, usual), STEPS), partial(batch.step, None, STEPS)
        times.append([second_call_s(call) for call in calls])
    ours_us, theirs_us = np.median(times, 0) * 1e6 / settings.envs / STEPS
    ratio = float(np.median([theirs / ours for ours, theirs in times]))
    return Result(
        *np.quantile(errors, [0.5, 0.9]), touching is not None, ours_us, theirs_us, ratio, creation_s
    )


def main(settings: Settings) -> None:
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    mujoco.set_mju_user_warning(lambda _: None)  # else it writes a log file
    scenes = scenes_in(settings.folder)
    if unknown := set(settings.scenes) - set(scenes):
        raise SystemExit(f"{settings.folder} has no scene for {', '.join(sorted(unknown))}")
    scenes = {name: scenes[name] for name in settings.scenes or scenes}
    headings = [
        "Scene",
        "Median error",
        "90th percentile",
        "Lanes, µs",
        "MuJoCo, µs",
        "Ratio",
        "Created in, s",
        "Note",
    ]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    results = []
    for name, path in scenes.items():
        try:
            results.append(x := measure(load(path), settings))
        except physics.UnsupportedModel as error:
            cells = [""] * 6 + [f"Refused: {'; '.join(error.features)}"]
        except ValueError as error:
            cells = [""] * 6 + [f"MuJoCo cannot load it: {str(error).splitlines()[0]}"]
        else:
            cells = [
                f"{x.error:.0e}",
                f"{x.worst_tenth:.0e}",
                f"{x.ours_us:.2f}",
                f"{x.theirs_us:.1f}",
                f"{x.ratio:.1f}",
            ]
            cells += [
                f"{x.creation_s:.1f}",
                "" if x.touching else "It hardly touches anything, so the error is of free motion",
            ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    accurate = [x for x in results if x.error < MAX_ERROR]
    print(f"\n{len(results)} of {len(scenes)} scenes run.")
    touching = sum(x.touching for x in accurate)
    print(f"{len(accurate)} have a median error under {MAX_ERROR:g}, {touching} of them in contact.")
    if results:
        print(f"The median speed is {np.median([x.ratio for x in results]):.1f} times that of mujoco.batch.")


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
