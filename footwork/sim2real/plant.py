"""A robot in plain MuJoCo, for `check` and the emulator. It shares no code with the training environment."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from footwork.errors import UserError

LONGEST_STEP_S = 0.0025
SHORTEST_STEP_S = 1e-4
FULL_TORQUE_FRACTION = 0.5
"""A motor has all its torque up to this fraction of its velocity limit, and none left at the limit."""
_ALL_GROUPS = 2**31 - 1
_SCALAR = (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE)


@dataclass(frozen=True)
class RobotModel:
    """A compiled model with a PD motor on each of a robot's joints. Index arrays are in the joints' order."""

    path: Path
    model: mujoco.MjModel
    qpos_ids: np.ndarray
    dof_ids: np.ndarray
    motor_ids: np.ndarray
    base: int
    """The root body of the robot."""

    def body(self, name: str, purpose: str) -> int:
        """Find a body by name. `purpose` completes the error message if there is none."""
        found: int = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_BODY, name)
        if found < 0:
            raise UserError(f"{self.path} has no body {name!r}, which {purpose}; give the link that name")
        return found

    def obstructed(self, data: mujoco.MjData) -> np.ndarray:
        """Mask of the contacts that are between the robot and something fixed."""
        bodies = self.model.geom_bodyid[data.contact.geom]
        fixed = self.model.body_weldid[bodies] == 0
        moving = (self.model.body_rootid[bodies] == self.base) & ~fixed
        return np.asarray(fixed.any(1) & moving.any(1) & (data.contact.dist < 0))


@contextmanager
def loading(path: Path) -> Iterator[None]:
    """Turn MuJoCo's complaints about a model file into one line."""
    try:
        yield
    except UserError:
        raise
    except ValueError as error:
        reason = " ".join(str(error).split())[:300]
        raise UserError(f"MuJoCo cannot load {path}: {reason}; give a model that it opens") from error


def read_spec(path: Path, joint_names: Sequence[str], robot: str) -> mujoco.MjSpec:
    """Parse an MJCF or URDF file that must have these joints. `robot` names it in the error message."""
    if not path.is_file():
        raise UserError(f"there is no file {path}; give an MJCF or URDF file as the model")
    with loading(path):
        if path.suffix.islower() or path.suffix.lower() not in (".xml", ".urdf"):
            spec = mujoco.MjSpec.from_file(str(path))
        else:  # MuJoCo knows these endings only in lower case
            lower = str(path.with_suffix(path.suffix.lower()))
            spec = mujoco.MjSpec.from_file(lower, include={lower: path.read_bytes()})
    spec.compiler.fusestatic = False  # it would take a URDF's base link, and others that are named
    folder = Path(spec.meshdir)
    for mesh in spec.meshes:  # Unitree's URDFs give the folder both in `meshdir` and in each file name
        if not (path.parent / folder / mesh.file).exists() and (path.parent / mesh.file).is_file():
            mesh.file = str((path.parent / mesh.file).resolve())
    present = {joint.name for joint in spec.joints if joint.type in _SCALAR}
    if missing := [name for name in joint_names if name not in present]:
        listed = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        raise UserError(
            f"{path} has no joint {listed}; give a model of the {robot} with the maker's joint names"
        )
    _exclude_first_links(spec, root_body(spec, joint_names[0]))
    return spec


def _exclude_first_links(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    """MuJoCo lets a link collide with its parent if that is fixed, which jams an arm from a URDF."""
    excluded = [{x.bodyname1, x.bodyname2} for x in spec.excludes]
    for child in () if body.joints else body.bodies:
        if child.joints and body.name and child.name and {body.name, child.name} not in excluded:
            spec.add_exclude(bodyname1=body.name, bodyname2=child.name)
        _exclude_first_links(spec, child)


def root_body(spec: mujoco.MjSpec, joint: str) -> mujoco.MjsBody:
    """The top body of the tree that a joint is in."""
    root = spec.joint(joint).parent
    while root.parent.name != spec.worldbody.name:
        root = root.parent
    return root


def colliders(model: mujoco.MjModel) -> np.ndarray:
    """Mask of the geoms that can touch anything."""
    paired = np.isin(np.arange(model.ngeom), [*model.pair_geom1, *model.pair_geom2])
    return np.asarray((model.geom_contype | model.geom_conaffinity).astype(bool) | paired)


def set_time_step(option: mujoco.MjOption, control_dt: float, path: Path) -> None:
    """Shorten the time step to at most `LONGEST_STEP_S`, and so that it divides `control_dt`."""
    if not option.timestep >= SHORTEST_STEP_S:
        raise UserError(f"{path} has too short a time step; give it {SHORTEST_STEP_S} s or more")
    option.timestep = control_dt / math.ceil(control_dt / min(option.timestep, LONGEST_STEP_S) - 1e-9)
    # A motor's own loop is far faster than the time step, and an explicit kd would make light joints ring.
    if option.integrator != mujoco.mjtIntegrator.mjINT_IMPLICIT:
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
