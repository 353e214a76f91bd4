"""Keeps a clip's arms out of its legs, and off the floor unless they rest on it.

Retargeted motion often has them overlap, or all but touch. A policy would learn to lean on such a contact,
which no model gets right.
"""

from collections.abc import Iterator

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from footwork.robots import Robot
from footwork.robots.posing import posed

LEG_GAP_M = 0.02
FLOOR_GAP_M = 0.06
RESTING_M = 0.01
"""A collider that a clip brings this near to the floor is meant to touch it, within `_RESTING_FRAMES`."""
_RESTING_FRAMES = 25
_KEPT = 0.9
"""The share of a correction that lasts into the next frame, so that an arm stays on one side of a leg."""
_LIMB_SHARE = 0.2
"""A joint that carries more of the robot's mass than this is the waist's."""
_SMOOTH_FRAMES = 3.0


def heights(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Of each geom above the floor: exact for spheres, and for a flat box or a capsule that lies level."""
    return np.asarray(data.geom_xpos[:, 2] - np.where(model.geom_size > 0, model.geom_size, np.inf).min(1))


def resting(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    """(frames, nbody): which bodies the clip has on the floor, then or about then."""
    down = np.array([heights(model, data) < RESTING_M for data in posed(model, qpos)]) & (
        model.geom_contype > 0
    )
    bodies = down @ (model.geom_bodyid[:, None] == np.arange(model.nbody))
    return np.asarray(maximum_filter1d(bodies, 2 * _RESTING_FRAMES + 1, axis=0))


def cleared(robot: Robot, qpos: np.ndarray, on_floor: np.ndarray) -> np.ndarray:
    """With the arms moved as little as leaves the gaps. `on_floor` is what `resting` gives."""
    arms, model, data = _Arms(robot), robot.model, mujoco.MjData(robot.model)
    shifts, shift, jacobian = (
        np.zeros((len(qpos), model.nv - 6)),
        np.zeros(model.nv - 6),
        np.zeros((3, model.nv)),
    )
    for t, pose in enumerate(qpos):
        shift *= _KEPT
        for _ in range(6):
            data.qpos = pose
            data.qpos[7:] += shift
            mujoco.mj_kinematics(model, data)
            if not (lacks := [x for x in arms.lacks(data, on_floor[t]) if x[0] > 0.002]):
                break
            lack_m, geom, point, outwards = max(lacks, key=lambda x: x[0])
            mujoco.mj_comPos(model, data)
            mujoco.mj_jac(model, data, jacobian, None, point, model.geom_bodyid[geom])
            slope = (outwards @ jacobian * arms.dofs)[6:]
            shift += slope * lack_m / (slope @ slope + 1e-3)
        shifts[t] = shift
    return np.concatenate([qpos[:, :7], qpos[:, 7:] + gaussian_filter1d(shifts, _SMOOTH_FRAMES, axis=0)], 1)


class _Arms:
    def __init__(self, robot: Robot) -> None:
        self._model = model = robot.model
        legs = np.any([_moving(model, model.body(foot).id) for foot in robot.feet], axis=0)
        self.dofs = ~legs & (model.body_subtreemass[model.dof_bodyid] < _LIMB_SHARE * model.body_mass.sum())
        on_arm = np.array([(_moving(model, body) & self.dofs).any() for body in range(model.nbody)])[
            model.geom_bodyid
        ]
        self._hands = np.flatnonzero(on_arm & (model.geom_contype > 0)).tolist()
        pairs = [*zip(model.pair_geom1, model.pair_geom2), *zip(model.pair_geom2, model.pair_geom1)]
        self._pairs = [pair for pair in pairs if on_arm[pair[0]]]

    def lacks(
        self, data: mujoco.MjData, on_floor: np.ndarray
    ) -> Iterator[tuple[float, int, np.ndarray, np.ndarray]]:
        """For each gap: by how much it is too small, the arm's geom, its nearest point, and the way out."""
        model = self._model
        for geom, other in self._pairs:
            ends = np.zeros(6)
            gap_m = mujoco.mj_geomDistance(model, data, geom, other, LEG_GAP_M, ends)
            if gap_m < LEG_GAP_M:
                yield LEG_GAP_M - gap_m, geom, ends[:3], (ends[:3] - ends[3:]) / (gap_m or 1.0)
        for geom, height_m in zip(self._hands, heights(model, data)[self._hands]):
            if height_m < FLOOR_GAP_M and not on_floor[model.geom_bodyid[geom]]:
                yield FLOOR_GAP_M - height_m, geom, data.geom_xpos[geom], np.array([0.0, 0.0, 1.0])


def _moving(model: mujoco.MjModel, body: int) -> np.ndarray:
    """Which degrees of freedom move it."""
    chain = [body]
    while chain[-1]:
        chain.append(model.body_parentid[chain[-1]])
    return np.isin(model.dof_bodyid, chain)
