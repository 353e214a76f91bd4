"""Two stages of differential inverse kinematics on mink, after GMR: first rotations, and then positions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mink
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from footwork.robots.reference import posed
from footwork.robots.retargeting.humanoid import Humanoid
from footwork.robots.retargeting.limits import MARGIN_M, Bounds, Clearance
from footwork.robots.retargeting.parts import LEG, SIDES, Limb, local
from footwork.robots.retargeting.smoothing import calmed, covering, smoothed
from footwork.robots.review.joints import JUMP_M, JUMP_RAD
from footwork.robots.review.surfaces import ignored_pairs, outlined

# Costs per rad about each axis of a part's frame. A bone's direction counts for more than its twist, and an
# arm at its limits must not drag the trunk along.
ROTATION_COSTS = {
    "pelvis": (6, 6, 6),
    "chest": (10, 10, 10),
    "head": (1, 1, 1),
    "thigh": (1, 6, 6),
    "shin": (0, 6, 6),
    "foot": (2, 2, 2),
    "upper_arm": (0.5, 3, 3),
    "forearm": (0, 3, 3),
    "hand": (0.4, 0.4, 0.4),
}
# The second stage's costs, per m and per rad. Each joint costs 1 for leaving the first stage's angle.
PELVIS_COSTS, CHEST_COST = ((8, 8, 4), 3), 3
FOOT_COSTS = ((1, 40, 300), (0.1, 2, 20))  # by its firmness
SPEED_FRACTION = 0.9  # of a motor's no-load speed
CORRECTION_SPEED = 6.0  # how fast a joint outside the legs may depart from the first stage, in rad/s
SMOOTHING_S = 0.012
STUCK_RAD, STUCK_S = 0.3, 0.4  # a limb that is this far off for this long is solved from other poses too
SEEDS = 300
SUNK_M = 0.012
SOLE_M = 0.003  # the unevenness of a sole


@dataclass(frozen=True)
class Goals:
    """Where the hips and the feet belong, frame by frame."""

    hips_w: np.ndarray  # (frames, 3)
    feet_w: np.ndarray  # (frames, 2, 3), of the ankles
    feet_rot_w: np.ndarray  # (frames, 2, 3, 3)
    firmness: np.ndarray  # (frames, 2): 1 for a planted foot, 0 for one in a step, -1 for one that is free


class Solver:
    """A robot with a site at each of its parts, whose links keep `clearance_m` apart."""

    def __init__(self, humanoid: Humanoid, fps: float, clearance_m: float) -> None:
        self.humanoid, self.robot, self.fps = humanoid, humanoid.robot, fps
        spec, frames = outlined(self.robot), humanoid.frames()
        for part, (body, pos, rot) in frames.items():
            quat = Rotation.from_matrix(rot).as_quat()[[3, 0, 1, 2]]
            spec.bodies[body].add_site(name=f"retargeting/{part}", pos=pos, quat=quat)
        plain = spec.compile()
        ignored = ignored_pairs(plain, self.robot)
        for geom in spec.geoms:
            geom.margin = MARGIN_M / 2
        self.model = spec.compile()
        self.model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_EQUALITY  # followers are placed afterwards
        self.sites = {part: self.model.site(f"retargeting/{part}").id for part in frames}
        self._configuration = mink.Configuration(self.model, self.robot.default_qpos)
        self._bounds = Bounds(self.robot)
        self._clearance = Clearance(self.model, ignored, [humanoid.foot(side) for side in SIDES], clearance_m)

    def parts(self, qpos: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Return each part's positions (frames, 3) and rotation matrices (frames, 3, 3)."""
        rows = np.array([np.hstack([data.site_xpos, data.site_xmat]) for data in posed(self.model, qpos)])
        pos_w = {part: rows[:, site, :3] for part, site in self.sites.items()}
        return pos_w, {part: rows[:, site, 3:].reshape(-1, 3, 3) for part, site in self.sites.items()}

    def com_w(self, qpos: np.ndarray) -> np.ndarray:
        """Return the centre of mass in each of these poses."""
        masses = self.model.body_mass
        return np.array([masses @ data.xipos for data in posed(self.model, qpos)]) / masses.sum()

    def spin_w(self, qpos: np.ndarray) -> np.ndarray:
        """Return the angular momentum about the centre of mass in each frame, for each kilogram."""
        model, spins = self.model, np.zeros((len(qpos), 3))
        for t, data in enumerate(posed(model, qpos)):
            before, after = max(t - 1, 0), min(t + 1, len(qpos) - 1)
            mujoco.mj_differentiatePos(
                model, data.qvel, (after - before) / self.fps, qpos[before], qpos[after]
            )
            mujoco.mj_comPos(model, data)
            mujoco.mj_comVel(model, data)
            mujoco.mj_subtreeVel(model, data)
            spins[t] = data.subtree_angmom[0]
        return np.asarray(spins / model.body_mass.sum())

    def soles(self) -> list[np.ndarray]:
        """Return the points on which each foot stands, in that part's frame."""
        data, found = next(posed(self.model, self.robot.default_qpos[None])), []
        mujoco.mj_collision(self.model, data)
        bodies = np.sort(self.model.geom_bodyid[data.contact.geom], axis=1)
        for side in SIDES:
            foot, site = self.humanoid.foot(side), data.site(self.sites[f"{side}_foot"])
            own = (bodies == (0, foot)).all(1)
            points_w = np.column_stack([data.contact.pos[own, :2], data.contact.dist[own]])
            points_w = points_w if own.any() else data.xpos[[foot]] * [1, 1, 0]
            points = local(site.xmat.reshape(3, 3), points_w - site.xpos)
            found.append(points[points[:, 2] < points[:, 2].min() + SOLE_M])
        return found

    def lowest(self, qpos: np.ndarray) -> np.ndarray:
        """Return the height of the robot's lowest point in each of these poses."""
        model = self.model
        floor = int(np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE)[-1])
        geoms = np.flatnonzero(model.geom_contype & (model.geom_bodyid > 0))
        return np.array(
            [
                min(mujoco.mj_geomDistance(model, x, floor, g, 10, None) for g in geoms)
                for x in posed(model, qpos)
            ]
        )

    def orient(self, rot_w: Mapping[str, np.ndarray]) -> np.ndarray:
        """The first stage: turn each part as the human's is turned, within the joints' ranges and speeds.

        Returns qpos for each frame, with the root anywhere.
        """
        parts = [part for part in self.sites if part in rot_w]
        costs = [ROTATION_COSTS[part.removeprefix("left_").removeprefix("right_")] for part in parts]
        tasks = [mink.FrameTask(self.sites[part], "site", 0, cost) for part, cost in zip(parts, costs)]
        resting = mink.PostureTask(self.model, 0.02)  # for any joint that no part needs
        resting.set_target(self.robot.default_qpos)
        goals = np.stack([_poses(rot_w[part], 0) for part in parts], axis=1)
        self._bounds.low, self._bounds.high = self._bounds.range

        def solve(frame: int, start: np.ndarray, iterations: int) -> tuple[np.ndarray, np.ndarray]:
            for task, goal in zip(tasks, goals[frame]):
                task.set_target(mink.SE3(goal))
            qpos = self._descend(start, [*tasks, resting], [self._bounds], 0.05, 0.05, iterations)
            along = self._configuration.data.site_xmat[bones, ::3]
            return qpos, np.arccos(np.clip((along * wanted[frame]).sum(-1), -1, 1)).sum(1)

        limbs = list(self.humanoid.limbs)
        names = [[f"{side}_{part}" for part in kind.parts[:2]] for side, kind in limbs]
        bones = np.array([[self.sites[name] for name in pair] for pair in names])
        wanted = np.array([[rot_w[name][..., 0] for name in pair] for pair in names]).transpose(2, 0, 1, 3)
        qpos, errors = np.empty((len(goals), self.model.nq)), np.empty((len(goals), len(limbs)))
        start, tried, patience = self.robot.default_qpos.copy(), 0, max(1, round(STUCK_S * self.fps))
        start[3:7] = goals[0, 0, :4]
        for frame in range(len(goals)):
            qpos[frame], errors[frame] = solve(frame, qpos[frame - 1] if frame else start, 4 if frame else 40)
            stuck = errors[max(0, frame - patience) : frame + 1].min(0) > STUCK_RAD
            if not stuck.any() or 0 < frame < tried + patience:
                continue
            # A shoulder reaches most directions in two ways, and its range may end the way that it is on.
            tried, other = frame, qpos[frame].copy()
            for limb in np.flatnonzero(stuck):
                self._reseed(other, limbs[limb], bones[limb], wanted[frame, limb])
            other, other_errors = solve(frame, other, 15)
            better = other_errors < 0.5 * errors[frame]
            for earlier in range(frame, -1, -1):
                if not (better := better & stuck & (other_errors < errors[earlier] - 0.03)).any():
                    break
                for limb in np.flatnonzero(better):
                    own = self.model.jnt_qposadr[self.humanoid.limbs[limbs[limb]].joints]
                    qpos[earlier, own], errors[earlier, limb] = other[own], other_errors[limb]
                other, other_errors = solve(max(earlier - 1, 0), other, 4)
        qpos[1:, 3:7] *= np.cumprod(np.where((qpos[1:, 3:7] * qpos[:-1, 3:7]).sum(1) < 0, -1, 1))[:, None]
        return self._calmed(smoothed(qpos, SMOOTHING_S, self.fps), 0.5)

    def place(self, qpos: np.ndarray, goals: Goals) -> np.ndarray:
        """The second stage: put the hips and feet in their places, clear of the floor and of each other."""
        pos_w, rot_w = self.parts(qpos)
        qpos = qpos.copy()
        qpos[:, :3] += goals.hips_w - pos_w["pelvis"]
        feet = [mink.FrameTask(self.sites[f"{side}_foot"], "site", 0, 0) for side in SIDES]
        tasks = [
            mink.FrameTask(self.sites["pelvis"], "site", *PELVIS_COSTS),
            mink.FrameTask(self.sites["chest"], "site", 0, CHEST_COST),
            *feet,
        ]
        targets = [_poses(rot_w["pelvis"], goals.hips_w), _poses(rot_w["chest"], 0)]
        targets += [_poses(goals.feet_rot_w[:, foot], goals.feet_w[:, foot]) for foot in range(2)]
        costs = np.exp(
            np.stack([np.interp(goals.firmness, (-1, 0, 1), np.log(x)) for x in FOOT_COSTS], -1)
        ).repeat(3, -1)
        posture, bounds, solved = mink.PostureTask(self.model, 1.0), self._bounds, np.empty_like(qpos)
        joints, reach = bounds.qpos_ids, SPEED_FRACTION * self.robot.velocity_limit / self.fps
        bounds.low, bounds.high = bounds.range
        legs = [joint for side in SIDES for joint in self.humanoid.limbs[side, LEG].joints]
        slack = np.where(np.isin(self.robot.joint_ids, legs), np.inf, CORRECTION_SPEED / self.fps)
        change, overlaps_m = np.zeros(self.model.nv), np.zeros(len(qpos))
        for frame, start in enumerate(qpos.copy()):
            for task, target in zip(tasks, targets):
                task.set_target(mink.SE3(target[frame]))
            for task, cost in zip(feet, costs[frame]):
                task.cost = cost
            posture.set_target(qpos[frame])
            if frame:
                mujoco.mj_differentiatePos(self.model, change, 1, qpos[frame - 1], solved[frame - 1])
                mujoco.mj_integratePos(self.model, start, change, 1)
                last = solved[frame - 1, joints]
                allowed = np.clip((last - reach, last + reach), *bounds.range)
                near = start[joints] + slack * np.array([[-1], [1]])
                bounds.low, bounds.high = np.clip(near, *allowed)
                start[joints] = np.clip(start[joints], bounds.low, bounds.high)
            limits = [bounds, self._clearance]
            solved[frame] = self._descend(start, [*tasks, posture], limits, 0.5, 0.02, 5 if frame else 40)
            overlaps_m[frame] = self._clearance.overlap_m
        calm = self._calmed(solved, 0.9)
        # Smoothing knows nothing of the floor, and a motor may have been too slow to get off it.
        doubtful = (overlaps_m > SUNK_M) | (np.abs(calm - solved).max(1) > 1e-3)
        sunk_m = np.zeros(len(calm))
        sunk_m[doubtful] = np.maximum(0, -self.lowest(calm[doubtful]) - SUNK_M)
        calm[:, 2] += covering(sunk_m, self.fps)
        self.robot.place_followers(calm.T)
        return calm

    def _descend(
        self,
        start: np.ndarray,
        tasks: Sequence[mink.Task],
        limits: Sequence[mink.Limit],
        damping: float,
        tolerance: float,
        iterations: int,
    ) -> np.ndarray:
        """Take Gauss-Newton steps until one is shorter than `tolerance`."""
        configuration = self._configuration
        configuration.update(start)
        for _ in range(iterations):
            step = np.zeros(self.model.nv)
            for self._clearance.pushes in (True, False):
                try:
                    step = mink.solve_ik(configuration, tasks, 1.0, "daqp", damping, limits=limits)
                    break
                except mink.NoSolutionFound:  # overlaps on both sides of a link, or no speed left to get out
                    continue
            configuration.integrate_inplace(step, 1.0)
            if np.abs(step).max() < tolerance and (len(limits) == 1 or self._clearance.overlap_m < 0.005):
                break
        qpos, joints = configuration.q, self._bounds.qpos_ids
        qpos[joints] = np.clip(qpos[joints], self._bounds.low, self._bounds.high)
        return qpos

    def _reseed(self, qpos: np.ndarray, limb: Limb, sites: np.ndarray, wanted: np.ndarray) -> None:
        """Set a limb to the best of many poses, which are the same ones each time."""
        chain = self.humanoid.limbs[limb]
        joints = chain.joints[: chain.middle + 1]
        ranges = np.where(self.model.jnt_limited[joints, None], self.model.jnt_range[joints], [-np.pi, np.pi])
        poses = np.tile(qpos, (SEEDS, 1))
        poses[:, self.model.jnt_qposadr[joints]] = np.random.default_rng(0).uniform(
            ranges[:, 0], ranges[:, 1], (SEEDS, len(joints))
        )
        fits = [(data.site_xmat[sites, ::3] * wanted).sum() for data in posed(self.model, poses)]
        default = self.robot.default_qpos
        qpos[:] = poses[
            np.argmax(fits - (0.1 if limb[1] is LEG else 0.01) * np.square(poses - default)[:, 7:].sum(1))
        ]

    def _calmed(self, qpos: np.ndarray, fraction: float) -> np.ndarray:
        """Spread out what nears the review's jumps, as after a glitch or at a shoulder's singularity."""
        jumps, speeds = np.full((2, self.model.nq), np.inf)
        jumps[:3], jumps[3:7], jumps[self._bounds.qpos_ids] = JUMP_M / 2, JUMP_RAD / 4, JUMP_RAD
        speeds[self._bounds.qpos_ids] = SPEED_FRACTION * self.robot.velocity_limit * (1 + 1e-6)
        qpos = calmed(qpos, fraction * jumps, speeds, self.fps).copy()
        qpos[:, 3:7] /= np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
        return qpos


def _poses(rot_w: np.ndarray, pos_w: np.ndarray | float) -> np.ndarray:
    """Rows of a wxyz quaternion and a position, as mink's SE3 takes them."""
    quat = np.roll(Rotation.from_matrix(rot_w).as_quat(), 1, axis=1)
    return np.hstack([quat, np.broadcast_to(pos_w, (len(quat), 3))])
