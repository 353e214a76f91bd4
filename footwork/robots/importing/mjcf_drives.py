"""What drives and couples the joints of an MJCF: its actuators, tendons and equality constraints."""

from typing import Any

import mujoco
import numpy as np
from numpy.polynomial import Polynomial

from footwork.robots.importing.mechanism import Axis, Loop, Mechanism, axes_of, pose_of
from footwork.robots.importing.notes import Notes

_ON_JOINTS = (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT)
_LOOPS = (mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD)


def name_of(part: Any, kind: str) -> str:
    """Return the name of a model's part, or make one up from its id."""
    return str(part.name or f"{kind}_{part.id}")


def add_drives(model: mujoco.MjModel, mechanism: Mechanism, notes: Notes) -> None:
    """Give each joint the torque limit and the gains of its actuators, and couple the mimic joints."""
    named = {joint.name: joint for joint in mechanism.joints}
    ids = (i for i in range(model.njnt) if name_of(model.joint(i), "joint") in named)
    joints = {i: named[name_of(model.joint(i), "joint")] for i in ids}
    for i, joint in joints.items():
        joint.driven = not model.nu and joint.kind != "ball"
        joint.effort = float(np.abs(model.jnt_actfrcrange[i]).min()) if model.jnt_actfrclimited[i] else 0.0
    for motor in map(model.actuator, range(model.nu)):
        moved = {i: ratio for i, ratio in _transmission(model, motor).items() if i in joints}
        if not moved or any(joints[i].kind == "ball" for i in moved):
            notes.add("left out", "Actuators that drive no hinge or slide", name_of(motor, "actuator"))
            continue
        for i, ratio in moved.items():
            _drive(joints[i], motor, ratio, sum(map(abs, moved.values())))
    for i in np.flatnonzero(model.eq_active0 & (model.eq_type == mujoco.mjtEq.mjEQ_JOINT)).tolist():
        follower, leader = joints.get(model.eq_obj1id[i]), joints.get(model.eq_obj2id[i])
        if follower and leader:
            _couple(
                follower,
                leader,
                Polynomial(model.eq_data[i, :5]).trim(),
                model.eq_obj1id[i] < model.eq_obj2id[i],
            )
        elif follower:
            notes.add("warning", "Equalities that lock a joint are left out, so it is free", follower.name)
    for tendon in map(model.tendon, range(model.ntendon)):
        text = "Tendons; the joints of a fixed one that has an actuator get motors"
        notes.add("left out", text, name_of(tendon, "tendon"))
        if model.tendon_limited[tendon.id] or np.any(model.tendon_stiffness[tendon.id]):
            text = "Tendons with a limit or a spring are left out, so their joints are not coupled"
            notes.add("warning", text, name_of(tendon, "tendon"))
    for joint in (x for x in joints.values() if not (x.driven or x.follows)):
        notes.add("guess", "Joints with no actuator stay passive", joint.name)


def _transmission(model: mujoco.MjModel, motor: Any) -> dict[int, float]:
    """The joints that an actuator drives, each with its torque for a unit of the actuator's force."""
    target, gear = int(motor.trnid[0]), float(motor.gear[0])
    if mujoco.mjtTrn(motor.trntype[0]) in _ON_JOINTS:
        return {target: gear}
    if motor.trntype[0] != mujoco.mjtTrn.mjTRN_TENDON:
        return {}
    wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
    fixed = (i for i in wraps if model.wrap_type[i] == mujoco.mjtWrap.mjWRAP_JOINT)
    return {int(model.wrap_objid[i]): gear * float(model.wrap_prm[i]) for i in fixed}


def _drive(joint: Axis, motor: Any, ratio: float, whole_ratio: float) -> None:
    """`whole_ratio` is summed over the joints of a tendon, which are taken to move together."""
    is_servo = motor.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE and motor.biasprm[1:3].any()
    efforts = [joint.effort] if joint.effort else []
    if motor.forcelimited[0]:
        efforts.append(abs(ratio) * np.abs(motor.forcerange).min())
    if motor.ctrllimited[0] and not is_servo:
        efforts.append(abs(ratio * motor.gainprm[0]) * np.abs(motor.ctrlrange).min())
    joint.driven, joint.effort = True, float(min(efforts, default=0.0))
    if not is_servo:
        return
    kp, kd = (-motor.biasprm[1:3]).clip(min=0) * abs(ratio) * whole_ratio
    joint.kp, joint.kd = joint.kp + float(kp), joint.kd + float(kd)
    if kp and motor.ctrllimited[0] and motor.gainprm[0] == -motor.biasprm[1] and ratio == whole_ratio == 1:
        low, high = motor.ctrlrange.tolist()
        joint.limits = joint.limits or (low, high)  # its targets cannot leave this range


def _couple(follower: Axis, leader: Axis, polynomial: Polynomial, is_first: bool) -> None:
    """MuJoCo's polynomial is between the distances from the two joints' references."""
    should_lead = follower.follows or (follower.driven and (is_first or not leader.driven))
    if should_lead and polynomial.degree() == 1 and not leader.follows:
        offset, slope = np.asarray(polynomial.coef, float).tolist()
        follower, leader, polynomial = leader, follower, Polynomial([-offset / slope, 1 / slope])
    shifted = polynomial(Polynomial([-leader.reference, 1])) + follower.reference
    follower.follows = leader.name, tuple(np.real(shifted.coef).tolist())
    if follower.driven:  # one motor does the work of both
        slope = abs(float(polynomial.deriv()(0.0)))
        leader.effort = leader.effort * leader.driven + slope * follower.effort
        leader.kp, leader.kd = leader.kp + slope**2 * follower.kp, leader.kd + slope**2 * follower.kd
        leader.driven, follower.driven = True, False


def add_loops(model: mujoco.MjModel, mechanism: Mechanism, notes: Notes) -> None:
    """Keep the `connect` and `weld` constraints between the robot's links."""
    links = {link.name: link for link in mechanism.links}
    for i in np.flatnonzero(model.eq_active0 & (model.eq_type != mujoco.mjtEq.mjEQ_JOINT)).tolist():
        name = name_of(model.equality(i), "loop")
        if mujoco.mjtEq(model.eq_type[i]) not in _LOOPS:
            notes.add("warning", "Equalities of tendons are left out, so their joints are not coupled", name)
            continue
        ends, base = [], mechanism.links[0]
        for body, pose in _ends(model, i):
            if link := links.get(name_of(model.body(body), "body")):
                ends.append((link, pose))
            elif not (body or mechanism.floating):  # the world, to which the base is fixed as well
                ends.append((base, np.linalg.inv(base.pose) @ pose))
        if len(ends) < 2:
            notes.add("left out", "Constraints that tie the robot to something else", name)
            continue
        frames = f"{name}_first", f"{name}_second"
        for frame, (link, pose) in zip(frames, ends):
            link.frames[frame] = pose
        is_weld = model.eq_type[i] == mujoco.mjtEq.mjEQ_WELD
        mechanism.loops.append(Loop(name, "weld" if is_weld else "connect", frames))


def _ends(model: mujoco.MjModel, i: int) -> list[tuple[int, np.ndarray]]:
    """The two bodies of a constraint, each with the pose on it that is held to the other's."""
    ids, values = (int(model.eq_obj1id[i]), int(model.eq_obj2id[i])), model.eq_data[i]
    if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_SITE:
        return [(int(x.bodyid[0]), pose_of(x.pos, axes_of(x.quat))) for x in map(model.site, ids)]
    if model.eq_type[i] == mujoco.mjtEq.mjEQ_CONNECT:
        return [(ids[0], pose_of(values[:3])), (ids[1], pose_of(values[3:6]))]
    return [(ids[0], pose_of(values[3:6], axes_of(values[6:10]))), (ids[1], pose_of(values[:3]))]
