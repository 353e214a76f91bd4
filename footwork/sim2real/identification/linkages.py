"""The joints that no encoder reads, such as a mimic finger or a linkage's rod, from those that one does."""

import mujoco
import numpy as np

_MOST_ITERATIONS, _CLOSED = 20, 1e-6
_RANK_TOLERANCE = 1e-4  # the rows of a planar loop are redundant


def close_loops(model: mujoco.MjModel, data: mujoco.MjData, measured: np.ndarray) -> None:
    """Move the joints that are not among the ids `measured` until the model's equality constraints hold.

    Their velocities are set too. Each moves as little as it can from where `data` has it.
    """
    known = np.isin(model.dof_jntid, measured) | (
        model.jnt_type[model.dof_jntid] == mujoco.mjtJoint.mjJNT_FREE
    )
    if not model.neq or known.all():
        return
    step = np.zeros(model.nv)
    for _ in range(_MOST_ITERATIONS):
        mujoco.mj_fwdPosition(model, data)
        jacobian, error = _equality_jacobian(model, data), data.efc_pos[: data.ne]
        inverse = np.linalg.pinv(jacobian[:, ~known], _RANK_TOLERANCE)
        step[~known] = -inverse @ error
        if np.abs(step).max() < _CLOSED:
            break
        mujoco.mj_integratePos(model, data.qpos, step, 1.0)
    data.qvel[~known] = -inverse @ jacobian[:, known] @ data.qvel[known]


def _equality_jacobian(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    if not mujoco.mj_isSparse(model):
        return np.asarray(data.efc_J.reshape(-1, model.nv)[: data.ne])
    dense = np.zeros((data.nefc, model.nv))
    mujoco.mju_sparse2dense(dense, data.efc_J, data.efc_J_rownnz, data.efc_J_rowadr, data.efc_J_colind)
    return dense[: data.ne]
