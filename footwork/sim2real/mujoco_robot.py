"""Sim-to-sim in a task's own scene: the robot of another MJCF or URDF file takes the place of ours.

The file's kinematics, inertias, joints and geoms are moved onto our robot's tree. So bodies, joints, motors
and sites keep their names and their order, and a task's terms read what they read in training.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch

from footwork import physics
from footwork.errors import UserError
from footwork.robots import Robot
from footwork.sim2real.plant import colliders, loading, read_spec, set_time_step
from footwork.sim2real.source_model import base_offset, place, pose_of, quat_of, set_inertia
from footwork.tasks.randomization import Draw
from footwork.tasks.sensing import Sensing
from footwork.tasks.task import Task
from footwork.tasks.world import World

log = logging.getLogger(__name__)

_OPTIONS = ("timestep", "integrator", "solver", "cone", "impratio", "tolerance", "noslip_iterations")
_CONTACT = ("friction", "solref", "solimp", "margin", "gap")
_LEAST_ITERATIONS = 50
"""Models that are tuned for GPUs stop the solver so early that a squeezed object shoots away."""
_SELF_COLLISION_SHIFT = 8
"""The file's collision bits move up by this, which leaves the low ones to the scene."""
_SOLE_MARGIN_M = 0.005
_HIDDEN_GROUP = 3
_BALL = int(mujoco.mjtJoint.mjJNT_BALL)


def on_model(task: Task, path: Path | str) -> Task:
    """The task with the robot of an MJCF or URDF file in its scene, on the `mujoco` backend.

    The scene, gains and torque limits stay the task's. The file's own floor and objects are left out.
    """
    spec = scene_spec(task, path := Path(path))
    with loading(path):
        model = spec.compile()
    decimation = round(task.control_dt / model.opt.timestep)
    moved = replace(task, scene=model, decimation=decimation, backend="mujoco")
    return replace(moved, randomizers=_usable_randomizers(moved, path))


def scene_spec(task: Task, path: Path | None = None) -> mujoco.MjSpec:
    """The task's scene before it is compiled, around its own robot or that of an MJCF or URDF file."""
    robot = task.robot
    if path is None:
        return _with_scene(task, robot.spec())
    with loading(path):
        joints = [
            robot.model.joint(i).name for i in range(robot.model.njnt) if robot.model.jnt_type[i] > _BALL
        ]
        theirs = read_spec(path, joints, robot.name).compile()
        spec = _with_scene(task, _Transplant(robot, theirs, path).spec)
        for name in _OPTIONS:
            setattr(spec.option, name, getattr(theirs.opt, name))
        spec.option.iterations = max(theirs.opt.iterations, _LEAST_ITERATIONS)
        spec.option.ls_iterations = max(theirs.opt.ls_iterations, _LEAST_ITERATIONS)
        set_time_step(spec.option, task.control_dt, path)
    return spec


def _with_scene(task: Task, spec: mujoco.MjSpec) -> mujoco.MjSpec:
    if isinstance(task.scene, mujoco.MjModel):
        _copy_ground(task, spec)
    else:
        task.scene(spec)
    return spec


class _Transplant:
    """Builds `spec`: our robot's tree with the file's physics. Poses are 4 by 4, in the file's world."""

    def __init__(self, robot: Robot, theirs: mujoco.MjModel, path: Path) -> None:
        self.spec, self._robot, self._theirs, self._path = robot.spec(), robot, theirs, path
        self._ours, self._bodies = robot.model, list(self.spec.bodies)
        self._data = mujoco.MjData(theirs)
        mujoco.mj_kinematics(theirs, self._data)
        self._base = self._ours.body(robot.base).id
        self._poses: dict[int, np.ndarray] = {}
        self._owners: dict[int, int] = {}
        """For each of the file's links, the body of ours that it becomes part of."""
        self._match_links()
        for body, pose in self._poses.items():
            if body != self._base:
                place(self._bodies[body], np.linalg.inv(self._poses[self._ours.body_parentid[body]]) @ pose)
            self._copy_inertia(body)
            for joint in self._bodies[body].joints:
                if joint.type != mujoco.mjtJoint.mjJNT_FREE:
                    self._copy_joint(joint, pose)
        self._copy_geoms()

    def _match_links(self) -> None:
        """Links are matched by their joints, or else by name. One that the file lacks follows its parent."""
        ours, theirs = self._ours, self._theirs
        self._poses[self._base], top = self._base_pose()
        self._owners[top] = self._base
        welds = {ours.body_weldid[self._base]: theirs.body_weldid[top]}
        for body in range(self._base + 1, ours.nbody):
            if (parent := ours.body_parentid[body]) not in self._poses:
                break
            pose = self._poses[parent] @ pose_of(ours.body_pos[body], ours.body_quat[body])
            link = mujoco.mj_name2id(theirs, mujoco.mjtObj.mjOBJ_BODY, ours.body(body).name)
            if ours.body_jntnum[body]:
                our_joint = ours.joint(ours.body_jntadr[body])
                joint = theirs.joint(our_joint.name)
                link = welds[body] = joint.bodyid[0]
                above = theirs.body_weldid[theirs.body_parentid[link]]
                alike = joint.type == our_joint.type and theirs.body_jntnum[link] == ours.body_jntnum[body]
                if not alike or above != welds[ours.body_weldid[parent]]:
                    raise self._unlike(f"its joint {joint.name} is of another kind, or on another link")
                if abs(joint.axis @ our_joint.axis) > 0.9:
                    pose[:3, :3] = self._link_pose(link)[:3, :3]  # otherwise its axes are named differently
                pose[:3, 3] = self._data.xanchor[joint.id] - pose[:3, :3] @ our_joint.pos
            elif link > 0 and theirs.body_weldid[link] == welds[ours.body_weldid[body]]:
                pose[:3, 3] = self._data.xpos[link]
            else:
                link = -1
            self._poses[body] = pose
            self._owners |= {link: body} if link > 0 else {}
        for link in range(1, theirs.nbody):
            if theirs.body_rootid[link] == theirs.body_rootid[top]:
                self._owners.setdefault(link, self._owners.get(theirs.body_parentid[link], self._base))
        self._check_extras()

    def _base_pose(self) -> tuple[np.ndarray, int]:
        """The pose of our base, and the file's link that it is."""
        ours, theirs = self._ours, self._theirs
        joint = ours.joint(int(self._robot.joint_ids.min()))
        child = theirs.joint(joint.name).bodyid[0]
        if joint.bodyid[0] == self._base:
            return self._link_pose(child), child
        data, parent = mujoco.MjData(ours), theirs.body_parentid[child]
        mujoco.mj_kinematics(ours, data)
        named = mujoco.mj_name2id(theirs, mujoco.mjtObj.mjOBJ_BODY, self._robot.base)
        link = named if named > 0 and theirs.body_weldid[named] == theirs.body_weldid[parent] else parent
        if not link:
            raise self._unlike(f"it has no base link above {joint.name}")
        base, first = (pose_of(data.xpos[i], data.xquat[i]) for i in (self._base, joint.bodyid[0]))
        fitted, own = self._link_pose(child) @ np.linalg.inv(first) @ base, self._link_pose(link)
        # An import may have turned the base, so that x is forward and z is up.
        same_axes = joint.axis @ theirs.joint(joint.name).axis > 0.9
        is_turned = np.abs(fitted[:3, 3] - own[:3, 3]).max() < 1e-3 and same_axes
        return fitted if is_turned else own @ base_offset(self._robot, theirs, link), link

    def _check_extras(self) -> None:
        ours, theirs = self._ours, self._theirs
        # A tendon that only passes a motor's force to two fingers goes with that motor.
        driven = theirs.actuator_trnid[theirs.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON, 0]
        if theirs.neq > ours.neq or theirs.ntendon - len(set(driven)) > ours.ntendon:
            raise self._unlike("it has equality constraints or tendons of its own")
        joints = [theirs.joint(i) for i in range(theirs.njnt) if theirs.jnt_bodyid[i] in self._owners]
        known = {ours.joint(i).name for i in range(ours.njnt)}
        if extra := [x.name for x in joints if x.type[0] and x.name not in known]:
            log.warning(
                "%s has joints that the task lacks, which are locked: %s", self._path, ", ".join(extra)
            )

    def _unlike(self, reason: str) -> UserError:
        return UserError(
            f"{self._path} cannot take the place of the {self._robot.name}: {reason}; "
            "give a model of the same mechanism, or `footwork import` it and pass it as --robot"
        )

    def _link_pose(self, link: int) -> np.ndarray:
        return pose_of(self._data.xpos[link], self._data.xquat[link])

    def _copy_inertia(self, body: int) -> None:
        links = [link for link, owner in self._owners.items() if owner == body]
        masses, pose = self._theirs.body_mass[links], self._poses[body]
        centres = (self._data.xipos[links] - pose[:3, 3]) @ pose[:3, :3]
        centre, inertia = masses @ centres / max(masses.sum(), 1e-12), np.zeros((3, 3))
        for link, mass, lever in zip(links, masses, centres - centre):
            axes = pose[:3, :3].T @ self._data.ximat[link].reshape(3, 3)
            inertia += axes * self._theirs.body_inertia[link] @ axes.T
            inertia += mass * (lever @ lever * np.eye(3) - np.outer(lever, lever))
        moments, axes = np.linalg.eigh(inertia)
        principal = np.column_stack([axes * np.linalg.det(axes), centre])
        set_inertia(self._bodies[body], masses.sum(), moments.clip(min=0), principal)

    def _copy_joint(self, joint: mujoco.MjsJoint, pose: np.ndarray) -> None:
        theirs, source = self._theirs, self._theirs.joint(joint.name)
        in_degrees = self.spec.compiler.degree and joint.type == mujoco.mjtJoint.mjJNT_HINGE
        unit, dof = np.degrees(1) if in_degrees else 1, source.dofadr[0]
        joint.pos = (self._data.xanchor[source.id] - pose[:3, 3]) @ pose[:3, :3]
        joint.axis = self._data.xaxis[source.id] @ pose[:3, :3]
        joint.limited, joint.range = int(source.limited[0]), unit * source.range
        joint.ref, joint.springref = unit * source.qpos0[0], unit * source.qpos_spring[0]
        joint.armature, joint.frictionloss = source.armature[0], source.frictionloss[0]
        for name in ("damping", "stiffness"):  # newer releases of MuJoCo keep polynomials here
            values = np.zeros_like(getattr(joint, name))
            values.flat[0] = getattr(source, name)[0]
            setattr(joint, name, values)
        joint.solref_limit, joint.solimp_limit = theirs.jnt_solref[source.id], theirs.jnt_solimp[source.id]
        joint.solref_friction, joint.solimp_friction = theirs.dof_solref[dof], theirs.dof_solimp[dof]

    def _copy_geoms(self) -> None:
        spec, ours, theirs = self.spec, self._ours, self._theirs
        for element in (*spec.pairs, *spec.excludes):
            spec.delete(element)
        sources = [i for i in range(theirs.ngeom) if theirs.geom_bodyid[i] in self._owners]
        solid, added = colliders(theirs), {}
        scene_bits = int(np.bitwise_or.reduce(ours.geom_contype, initial=1))
        is_drawn = (theirs.geom_group[sources] < _HIDDEN_GROUP).any()
        owners = {
            i: self._geom_owner(i) if solid[i] else self._owners[theirs.geom_bodyid[i]] for i in sources
        }
        names = self._geom_names({i: body for i, body in owners.items() if solid[i]})
        for i, body in owners.items():
            geom = added[i] = _copy_geom(theirs, i, spec, self._bodies[body])
            place(geom, np.linalg.inv(self._poses[body]) @ self._geom_pose(i))
            geom.name, geom.group = names.get(i, f"model_geom_{i}"), geom.group if is_drawn else 0
            geom.contype = (geom.contype << _SELF_COLLISION_SHIFT) % 2**31 | scene_bits * int(solid[i])
            geom.conaffinity = (geom.conaffinity << _SELF_COLLISION_SHIFT) % 2**31
        for i, (first, second) in enumerate(zip(theirs.pair_geom1, theirs.pair_geom2)):
            if first in added and second in added:
                contact = {name: getattr(theirs, f"pair_{name}")[i] for name in _CONTACT}
                geoms = {"geomname1": added[first].name, "geomname2": added[second].name}
                spec.add_pair(condim=theirs.pair_dim[i], **geoms, **contact)
        excluded = {tuple(map(self._owners.get, divmod(x, 2**16))) for x in theirs.exclude_signature.tolist()}
        for first, second in (pair for pair in excluded if None not in pair and pair[0] != pair[1]):
            spec.add_exclude(bodyname1=ours.body(first).name, bodyname2=ours.body(second).name)

    def _geom_pose(self, geom: int) -> np.ndarray:
        return pose_of(self._data.geom_xpos[geom], quat_of(self._data.geom_xmat[geom].reshape(3, 3)))

    def _our_geom_pos(self, geom: int) -> np.ndarray:
        return np.asarray(self._poses[self._ours.geom_bodyid[geom]] @ [*self._ours.geom_pos[geom], 1])

    def _geom_owner(self, geom: int) -> int:
        """A collider that lies where a sole of ours does goes to that foot, to count as its contact."""
        ours, owner = self._ours, self._owners[self._theirs.geom_bodyid[geom]]
        centre, half = self._theirs.geom_aabb[geom].reshape(2, 3)
        to_local = np.linalg.inv(self._geom_pose(geom))
        for foot in (ours.body(name).id for name in self._robot.feet):
            if ours.body_weldid[foot] == ours.body_weldid[owner]:
                for sole in np.flatnonzero((ours.geom_bodyid == foot) & colliders(ours)):
                    offset = (to_local @ self._our_geom_pos(int(sole)))[:3] - centre
                    if (np.abs(offset) < half + _SOLE_MARGIN_M).all():
                        return int(foot)
        return owner

    def _geom_names(self, owners: dict[int, int]) -> dict[int, str]:
        """Pass our geoms' names to the colliders of the same name, or else to the nearest on the same link.

        A named geom of ours that finds no heir stays as a hidden marker, and the others are deleted.
        """
        ours, theirs, geoms = self._ours, self._theirs, list(self.spec.geoms)
        known = {geom.name for geom in geoms if geom.name}
        names = {i: theirs.geom(i).name for i in owners if theirs.geom(i).name in known}
        for i, geom in enumerate(geoms):
            if ours.geom_bodyid[i] not in self._poses:
                continue
            free = [x for x, body in owners.items() if body == ours.geom_bodyid[i] and x not in names]
            if geom.name and geom.name not in names.values() and free:
                apart = np.linalg.norm(self._data.geom_xpos[free] - self._our_geom_pos(i)[:3], axis=1)
                names[free[apart.argmin()]] = geom.name
            if geom.name and geom.name not in names.values():
                geom.contype, geom.conaffinity, geom.group = 0, 0, _HIDDEN_GROUP
            else:
                self.spec.delete(geom)
        return names


def _copy_geom(model: mujoco.MjModel, i: int, spec: mujoco.MjSpec, body: mujoco.MjsBody) -> mujoco.MjsGeom:
    fields = (*_CONTACT, "pos", "quat", "size", "group", "contype", "conaffinity", "condim", "priority")
    geom = body.add_geom(spec.default, mass=0, **{name: getattr(model, f"geom_{name}")[i] for name in fields})
    material, source, asset = model.geom_matid[i], model.geom_dataid[i], f"model_asset_{body.name}_{i}"
    geom.type = mujoco.mjtGeom(model.geom_type[i])
    geom.rgba = model.geom_rgba[i] if material < 0 else model.mat_rgba[material]
    if geom.type == mujoco.mjtGeom.mjGEOM_HFIELD:
        field, geom.hfieldname = model.hfield(source), asset
        rows, columns = field.data.shape
        spec.add_hfield(name=asset, size=field.size, nrow=rows, ncol=columns, userdata=field.data.ravel())
    elif geom.type == mujoco.mjtGeom.mjGEOM_MESH:
        vertices = model.mesh_vert[model.mesh_vertadr[source] :][: model.mesh_vertnum[source]]
        faces = model.mesh_face[model.mesh_faceadr[source] :][: model.mesh_facenum[source]]
        mesh = spec.add_mesh(name=asset, uservert=vertices.ravel(), userface=faces.ravel())
        geom.meshname = asset
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # a visual mesh need not hold a volume
    return geom


def _copy_ground(task: Task, spec: mujoco.MjSpec) -> None:
    """A compiled scene cannot be edited, but one that adds only fixed geoms can be copied."""
    model, ours = task.model, task.robot.model
    fixed = np.flatnonzero(model.geom_bodyid == 0)[ours.body_geomnum[0] :]
    if (model.nbody, model.ngeom - len(fixed), model.neq) != (ours.nbody, ours.ngeom, ours.neq):
        raise UserError(
            f"{task.name} has a compiled scene with objects, which takes no other robot; "
            "make its `scene` a function that adds them to an MjSpec, or leave out --model"
        )
    for i in fixed:
        _copy_geom(model, i, spec, spec.worldbody).name = model.geom(i).name


def _usable_randomizers(task: Task, path: Path) -> dict[str, Any]:
    """Leave out those that have nothing to vary in this model, such as a factor on a URDF's armature of 0."""
    usable = dict(task.randomizers)
    for name, randomizer in task.randomizers.items():
        bare = replace(task, randomizers={name: randomizer})
        try:
            sim = physics.create("mujoco", task.model, 1, 1, bare.motors)
            world = World(sim, task.robot, task.control_dt, len(task.command_ranges))
            sensing = Sensing(world, task.sensors, randomizer.max_sensor_delay_s)
            randomizer.setup(world, sensing)
            randomizer.reset(draw := Draw(world, sensing, torch.arange(1)))
            draw.apply()
        except UserError as error:
            log.info("The randomizer %s is left out on %s: %s", name, path, str(error).partition(";")[0])
            del usable[name]
    return usable
