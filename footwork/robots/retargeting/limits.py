"""The robot's limits as inequalities for mink: ranges and speeds, the floor and self-collision."""

import mink
import mujoco
import numpy as np

from footwork.robots.robot import Robot

LONGEST_STEP_RAD = 0.5  # of one iteration, within which the linearization holds
MARGIN_M = 0.02  # contacts are seen from this far
SOLE_DEPTH_M = 0.01  # by which the rest of a foot may dip below the sole that it stands on
PUSH_M = 0.02  # out of an overlap, in one iteration
MOST_PER_PAIR = 4


class Bounds(mink.Limit):
    """Keeps the driven joints between `low` and `high`, at first their ranges, and holds all others."""

    def __init__(self, robot: Robot) -> None:
        model = robot.model
        self.qpos_ids, self._dof_ids = model.jnt_qposadr[robot.joint_ids], model.jnt_dofadr[robot.joint_ids]
        is_limited = model.jnt_limited[robot.joint_ids].astype(bool)
        self.range = np.where(is_limited[:, None], robot.joint_limits, [-np.inf, np.inf]).T
        self.low, self.high = self.range
        self._rows = np.vstack([np.eye(model.nv)[6:], -np.eye(model.nv)[6:]])

    def compute_qp_inequalities(self, configuration: mink.Configuration, dt: float) -> mink.Constraint:
        joint_pos, room = configuration.data.qpos[self.qpos_ids], np.full((2, configuration.nv), 1e-6)
        room[:, self._dof_ids] = np.minimum((self.high - joint_pos, joint_pos - self.low), LONGEST_STEP_RAD)
        return mink.Constraint(self._rows, room[:, 6:].ravel())


class Clearance(mink.Limit):
    """Keeps links above the floor and out of each other.

    mink's own limit only stops an overlap from growing, and has a row for every pair of geoms. This one takes
    MuJoCo's contacts, and pushes out of them.
    """

    def __init__(
        self, model: mujoco.MjModel, ignored: np.ndarray, feet: list[int], clearance_m: float
    ) -> None:
        self.pushes = True
        """Without pushing, standing still is always a solution."""
        self.overlap_m = 0.0
        """The deepest overlap at the last iteration."""
        self._link, self._ignored = model.body_weldid[model.geom_bodyid], ignored
        self._clearance_m = clearance_m
        is_shoe = np.isin(self._link, model.body_weldid[feet]) & ~np.isin(model.geom_bodyid, feet)
        self._floor_m = np.where(is_shoe, -SOLE_DEPTH_M, 0.0)

    def compute_qp_inequalities(self, configuration: mink.Configuration, dt: float) -> mink.Constraint:
        model, data = configuration.model, configuration.data
        mujoco.mj_collision(model, data)
        geoms, normals, points = data.contact.geom, data.contact.frame[:, :3], data.contact.pos
        links = self._link[geoms]
        low, high = links.min(1), links.max(1)
        room = data.contact.dist - np.where(low == 0, self._floor_m[geoms].min(1), self._clearance_m)
        pairs, rows, kept = (low * model.nbody + high).tolist(), [], []
        counts = dict.fromkeys(pairs, 0)
        first, second = np.empty((2, 3, model.nv))
        near = np.flatnonzero(~self._ignored[low, high])
        for i in near[np.argsort(room[near])].tolist():
            if counts[pairs[i]] < MOST_PER_PAIR:
                counts[pairs[i]] += 1
                mujoco.mj_jac(model, data, first, None, points[i], links[i, 0])
                mujoco.mj_jac(model, data, second, None, points[i], links[i, 1])
                rows.append(normals[i] @ (first - second))
                kept.append(i)
        self.overlap_m = -float(room[kept].min(initial=0))
        if not rows:
            return mink.Constraint()
        return mink.Constraint(np.array(rows), np.maximum(room[kept], -PUSH_M if self.pushes else 1e-6))
