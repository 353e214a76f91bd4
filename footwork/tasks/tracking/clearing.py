"""Keeps a clip's arms out of its legs.

Retargeted motion often has them overlap. A policy would learn to lean on that contact, which no model gets right.
"""

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d

from footwork.robots import Robot

GAP_M = 0.02
_KEPT = 0.9
"""The share of a correction that lasts into the next frame, so that an arm stays on one side of a leg."""
_LIMB_SHARE = 0.2
"""A joint that carries more of the robot's mass than this is the waist's."""
_SMOOTH_FRAMES = 3.0


def cleared(robot: Robot, qpos: np.ndarray) -> np.ndarray:
    """With the arms moved as little as leaves a gap in each of the model's contact pairs that they are in."""
    model, data = robot.model, mujoco.MjData(robot.model)
    legs = np.any([_carrying(model, model.body(foot).id) for foot in robot.feet], axis=0)
    arms = ~legs & (model.body_subtreemass[model.dof_bodyid] < _LIMB_SHARE * model.body_mass.sum())
    pairs = [
        (geom, other)
        for both in zip(model.pair_geom1, model.pair_geom2)
        for geom, other in (both, both[::-1])
        if (_carrying(model, model.geom_bodyid[geom]) & arms).any()
    ]
    shifts, shift = np.zeros((len(qpos), model.nv - 6)), np.zeros(model.nv - 6)
    jacobian, ends = np.zeros((3, model.nv)), np.zeros(6)
    for t, pose in enumerate(qpos):
        shift *= _KEPT
        for _ in range(4):
            data.qpos = pose
            data.qpos[7:] += shift
            mujoco.mj_kinematics(model, data)
            gap, *pair = min(
                ((mujoco.mj_geomDistance(model, data, *x, GAP_M, None), *x) for x in pairs), default=(GAP_M,)
            )
            if gap > 0.9 * GAP_M:
                break
            mujoco.mj_geomDistance(model, data, *pair, GAP_M, ends)
            mujoco.mj_comPos(model, data)
            mujoco.mj_jac(model, data, jacobian, None, ends[:3], model.geom_bodyid[pair[0]])
            slope = ((ends[:3] - ends[3:]) / (gap or 1.0) @ jacobian * arms)[6:]
            shift += slope * (GAP_M - gap) / (slope @ slope + 1e-3)
        shifts[t] = shift
    return np.concatenate([qpos[:, :7], qpos[:, 7:] + gaussian_filter1d(shifts, _SMOOTH_FRAMES, axis=0)], 1)


def _carrying(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Which degrees of freedom move it."""
    chain = [body]
    while chain[-1]:
        chain.append(model.body_parentid[chain[-1]])
    return np.isin(model.dof_bodyid, chain)
