"""Posing a model whose joints are tied together, by mimic joints or by closed kinematic loops."""

import math

import mujoco
import numpy as np

_LOOPS = (int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD))
_LONGEST_STEP = 0.15
"""In rad. A linkage can be assembled in several ways, and small steps keep it in the one that is drawn."""
_SPRING_WEIGHT = 1e-2
_ITERATIONS = 30


def place_followers(model: mujoco.MjModel, qpos: np.ndarray) -> None:
    """Set the mimic joints from the joints that they follow. `qpos` is (nq,) or (nq, poses)."""
    coupled = np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0))
    for i in np.tile(coupled, len(coupled)):  # again and again, since a follower may lead another
        follower, leader = model.jnt_qposadr[[model.eq_obj1id[i], model.eq_obj2id[i]]]
        moved = np.polyval(model.eq_data[i, 4::-1], qpos[leader] - model.qpos0[leader])
        qpos[follower] = model.qpos0[follower] + moved


def move(model: mujoco.MjModel, data: mujoco.MjData, qpos_ids: np.ndarray, positions: np.ndarray) -> None:
    """Move these joints to `positions`, and with them the passive joints that mimics and loops tie on."""
    if not np.isin(model.eq_type[model.eq_active0.astype(bool)], _LOOPS).any():
        if model.neq:
            data.qpos[qpos_ids] = positions
            place_followers(model, data.qpos)
        data.qpos[qpos_ids] = positions
        return
    start, joints = data.qpos[qpos_ids], model.dof_jntid
    is_passive = ~np.isin(model.jnt_qposadr[joints], qpos_ids)
    dofs = np.flatnonzero(is_passive & (model.jnt_type[joints] != mujoco.mjtJoint.mjJNT_FREE))
    weights = np.where(model.jnt_stiffness[joints[dofs]] > 0, _SPRING_WEIGHT, 1.0)
    steps = max(math.ceil(np.abs(positions - start).max() / _LONGEST_STEP), 1)
    for between in np.linspace(start, positions, steps + 1)[1:]:
        data.qpos[qpos_ids] = between
        _close(model, data, dofs, weights)


def _close(model: mujoco.MjModel, data: mujoco.MjData, dofs: np.ndarray, weights: np.ndarray) -> None:
    """Gauss-Newton on MuJoCo's own equality constraints."""
    units = np.eye(model.nv)[dofs]
    for _ in range(_ITERATIONS if len(dofs) else 0):
        mujoco.mj_fwdPosition(model, data)
        error, columns = data.efc_pos[: data.ne], np.zeros((len(dofs), data.nefc))
        for unit, column in zip(units, columns):
            mujoco.mj_mulJacVec(model, data, column, unit)
        jacobian = columns[:, : data.ne].T * weights
        # The damping keeps a planar linkage that is drawn slightly out of plane from folding up.
        normal = jacobian.T @ jacobian + (1e-9 + 0.1 * error @ error) * np.eye(len(dofs))
        step = -weights * np.linalg.solve(normal, jacobian.T @ error)
        mujoco.mj_integratePos(model, data.qpos, step @ units, 1.0)
        if np.abs(step).max() < 1e-6:
            return


def independent_qpos(model: mujoco.MjModel) -> np.ndarray:
    """Mask of the qpos of hinges and slides that can change alone, and break no mimic joint or loop."""
    free = np.isin(model.jnt_type, (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)))
    for i in np.flatnonzero(model.eq_active0):
        ends = np.array([model.eq_obj1id[i], model.eq_obj2id[i]])
        if model.eq_type[i] == mujoco.mjtEq.mjEQ_JOINT:
            free[ends[ends >= 0]] = False
        elif model.eq_type[i] in _LOOPS:
            bodies = model.site_bodyid[ends] if model.eq_objtype[i] == mujoco.mjtObj.mjOBJ_SITE else ends
            first, second = (chain_to(model, body) for body in bodies)
            free[np.isin(model.jnt_bodyid, list(first ^ second))] = False
    return np.isin(np.arange(model.nq), model.jnt_qposadr[free])


def chain_to(model: mujoco.MjModel, body: int) -> set[int]:
    """The ids of a body and of its ancestors, without the world."""
    return {int(body)} | chain_to(model, model.body_parentid[body]) if body else set()
