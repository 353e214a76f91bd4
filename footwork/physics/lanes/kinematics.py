"""Where each body is and how it moves.

Positions and spatial vectors are in world axes, about the origin of their tree: a point that travels with its
root. That keeps float32 exact enough however far a robot has walked.
"""

from dataclasses import dataclass, field, replace

import mujoco

from footwork.physics.lanes import algebra as la
from footwork.physics.lanes.algebra import Matrix, Vector
from footwork.physics.lanes.tracer import sincos

FREE, SLIDE, HINGE = (int(getattr(mujoco.mjtJoint, f"mjJNT_{name}")) for name in ("FREE", "SLIDE", "HINGE"))
ZERO, AXES = [0.0, 0.0, 0.0], [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]


@dataclass(frozen=True)
class Frame:
    origin_w: Vector
    pos: Vector
    mat: Matrix
    quat: Vector

    def point(self, local: Vector) -> Vector:
        return la.add(self.pos, la.apply(self.mat, local))

    def child(self, pos: Vector, quat: Vector) -> "Frame":
        mat = la.matmul(self.mat, la.rotation_matrix(quat))
        return Frame(self.origin_w, self.point(pos), mat, la.quat_product(self.quat, quat))

    def about(self, origin_w: Vector) -> "Frame":
        if origin_w is self.origin_w:
            return self
        return replace(self, origin_w=origin_w, pos=la.add(la.sub(self.origin_w, origin_w), self.pos))


@dataclass
class Kinematics:
    frames: list[Frame] = field(default_factory=list)
    """One for each body."""
    axes: list[Vector] = field(default_factory=list)
    """For each degree of freedom, the spatial velocity that a unit of it gives."""


def joints_of(model: mujoco.MjModel, body: int) -> range:
    return range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])


def dofs_of(model: mujoco.MjModel, body: int) -> range:
    return range(model.body_dofadr[body], model.body_dofadr[body] + model.body_dofnum[body])


def moves(model: mujoco.MjModel, body: int) -> bool:
    return bool(model.body_weldid[body])


def chain(model: mujoco.MjModel, dof: int) -> list[int]:
    """`dof` and the degrees of freedom above it, up to the root."""
    return [] if dof < 0 else [int(dof), *chain(model, model.dof_parentid[dof])]


def last_dof(model: mujoco.MjModel, body: int) -> int:
    """The lowest degree of freedom that moves `body`, or -1."""
    return dofs_of(model, model.body_weldid[body])[-1] if moves(model, body) else -1


def forward_kinematics(model: mujoco.MjModel, qpos: Vector) -> Kinematics:
    result = Kinematics([Frame(ZERO, ZERO, AXES, [1.0, *ZERO])])
    for body in range(1, model.nbody):
        parent = model.body_parentid[body]
        frame = result.frames[parent].child(model.body_pos[body].tolist(), model.body_quat[body].tolist())
        axes: list[Vector] = []
        for joint in joints_of(model, body):
            at, kind = model.jnt_qposadr[joint], model.jnt_type[joint]
            if kind == FREE:
                quat = la.unit_quat(qpos[at + 3 : at + 7])
                frame = Frame(qpos[at : at + 3], ZERO, la.rotation_matrix(quat), quat)
                axes = [ZERO + axis for axis in AXES] + [axis + ZERO for axis in la.transpose(frame.mat)]
                continue
            local_axis, travel = model.jnt_axis[joint].tolist(), qpos[at] - float(model.qpos0[at])
            axis = la.apply(frame.mat, local_axis)
            if kind == HINGE:
                local_anchor = model.jnt_pos[joint].tolist()
                anchor = frame.point(local_anchor)
                axes.append(axis + la.cross(anchor, axis))
                sin, cos = sincos(travel * 0.5)
                frame = frame.child(ZERO, [cos, *la.scale(local_axis, sin)])
                frame = replace(frame, pos=la.sub(anchor, la.apply(frame.mat, local_anchor)))
            elif moves(model, parent):
                axes.append(ZERO + axis)
                frame = replace(frame, pos=la.add(frame.pos, la.scale(axis, travel)))
            else:  # a root's slide carries the origin along
                shift = la.scale(axis, travel)
                axes = [*(earlier[:3] + la.point_velocity(earlier, shift) for earlier in axes), ZERO + axis]
                frame = replace(frame, origin_w=la.add(frame.origin_w, shift))
        if not moves(model, body):
            frame = replace(frame, origin_w=la.add(frame.origin_w, frame.pos), pos=ZERO)
        elif not moves(model, parent):
            axes = [axis[:3] + la.point_velocity(axis, frame.pos) for axis in axes]
            frame = replace(frame, origin_w=la.add(frame.origin_w, frame.pos), pos=ZERO)
        result.frames.append(frame)
        result.axes += axes
    return result


def body_motions(model: mujoco.MjModel, axes: list[Vector], rates: Vector) -> list[Vector]:
    """Each body's spatial velocity for these joint velocities; likewise for accelerations."""
    motions = [ZERO + ZERO]
    for body in range(1, model.nbody):
        motion = motions[model.body_parentid[body]]
        for dof in dofs_of(model, body):
            motion = la.add(motion, la.scale(axes[dof], rates[dof]))
        motions.append(motion)
    return motions


def subtree_sums(model: mujoco.MjModel, values: list[Vector]) -> list[Vector]:
    """For each moving body, its vector plus those of all bodies below it."""
    sums = list(values)
    for body in reversed(range(1, model.nbody)):
        parent = model.body_parentid[body]
        if moves(model, parent):
            sums[parent] = la.add(sums[parent], sums[body])
    return sums


def joint_forces(model: mujoco.MjModel, axes: list[Vector], wrenches: list[Vector]) -> Vector:
    """The generalized force of a spatial force on each body."""
    sums = subtree_sums(model, wrenches)
    return [la.dot(axis, sums[body]) for axis, body in zip(axes, model.dof_bodyid)]
