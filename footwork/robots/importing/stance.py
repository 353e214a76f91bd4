"""Finds a standing pose: knees bent, soles level, and the feet under the centre of mass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, least_squares

from footwork.robots.importing.anatomy import Leg, neutral_pos
from footwork.robots.importing.colliders import Sole
from footwork.robots.importing.mechanism import Axis, Mechanism, transformed
from footwork.robots.importing.skeleton import Poses, Skeleton, centre_of_mass

BIPED_KNEE_RAD, OTHER_KNEE_RAD = 0.42, 1.5
SPLAY_RAD = 0.1
"""Legs on ball feet lean outwards, for a wider stance."""
ARM_OUT_RAD = 0.3
"""From hanging straight down, to clear the hips."""
LEG_STIFFNESS = 3.0
"""With over two legs: a joint's kp, times the number of legs, over the weight times the height."""
_WIDEST_RAD = 0.4
"""A foot that is further out than this, seen from its hip, loads the hip for no gain."""
_ROUNDS = 8
_MARGIN = 0.05  # of a joint's range, kept from each limit
_FURTHEST = 0.3  # that a foot goes ahead of its hip or behind it, in leg lengths

JointPos = dict[str, float]


def placed(mechanism: Mechanism, leg: Leg) -> list[tuple[Axis, np.ndarray, np.ndarray]]:
    """Return each driven hinge of the leg, with its anchor and direction in the file's zero pose."""
    poses = mechanism.poses({})
    hinges = (joint for joint in leg.motors if joint.kind == "hinge")
    return [(joint, *joint.placed(poses[mechanism.link_of(joint).name])) for joint in hinges]


def pitch_joints(mechanism: Mechanism, leg: Leg) -> list[Axis]:
    """Return the joints that swing the leg forward and back, from the hip down."""
    return [joint for joint, _, direction in placed(mechanism, leg) if abs(direction[1]) > 0.8]


def sprawls(mechanism: Mechanism, leg: Leg) -> bool:
    """Return whether a leg swings about an upright axis and reaches out from it, as an insect's does."""
    poses = mechanism.poses({})
    points, direction = leg.points(poses), leg.joints[0].placed(poses[leg.links[0].name])[1]
    return bool(
        abs(direction[2]) > 0.8 and np.hypot(*(points[-1] - points[0])[:2]) > 0.3 * leg.length_m(poses)
    )


def room(joint: Axis) -> tuple[float, float]:
    """Return the part of a joint's range that keeps clear of its limits."""
    low, high = joint.limits or (-np.pi, np.pi)
    margin = _MARGIN * min(high - low, np.pi)
    return low + margin, high - margin


def fitted(
    errors: Callable[[np.ndarray], Any], start: np.ndarray, low: np.ndarray, high: np.ndarray
) -> OptimizeResult:
    """Solve for joint positions by least squares, with steps that are coarser than the closing of loops."""

    def jacobian(x: np.ndarray) -> np.ndarray:
        return np.subtract([errors(x + step) for step in 1e-4 * np.eye(len(x))], errors(x)).T / 1e-4

    return least_squares(errors, start, jacobian, (low, high), ftol=1e-4, xtol=1e-4, max_nfev=40)


def resting_pos(mechanism: Mechanism, legs: list[Leg]) -> JointPos:
    """Return the file's own pose. Without one, the joints are neutral and a walker's arms are lowered."""
    joint_pos = neutral_pos(mechanism) | mechanism.rest_pos
    return joint_pos | (_arms_lowered(mechanism, legs, joint_pos) if legs else {})


def standing_pos(
    mechanism: Mechanism, legs: list[Leg], soles: list[Sole], bend: float = 1.0, tuck: float = 0.0
) -> JointPos:
    """Find a standing pose. Joints of no leg take the file's own pose, if it has one.

    `bend` scales the knees' usual bend. `tuck` is how far, from 0 to 1, the feet move in under the hips.
    """
    joint_pos, forward_m = resting_pos(mechanism, legs), 0.0
    if not legs:
        return joint_pos
    skeleton, neutral = Skeleton(mechanism), neutral_pos(mechanism)
    solvers = [_LegSolver(mechanism, skeleton, leg, sole, len(legs), bend) for leg, sole in zip(legs, soles)]
    for solver in solvers:
        joint_pos |= {x.name: neutral[x.name] for x in solver.leg.motors if x not in solver.motors}
        joint_pos |= solver.splayed(joint_pos, tuck)
    furthest_m = _FURTHEST * solvers[0].length_m
    for _ in range(_ROUNDS):  # bending the legs moves the centre of mass
        for solver in solvers:
            joint_pos |= solver.solve(joint_pos, forward_m)
        poses = skeleton.poses(joint_pos)
        behind_m = centre_of_mass(mechanism.links, poses)[0] - np.mean([x.loaded_m(poses) for x in solvers])
        if abs(behind_m) < 5e-4 or abs(forward_m) == furthest_m or solvers[0].sprawls:
            break
        # A whole step overshoots, since the legs' giving grows with it.
        forward_m = float(
            np.clip(forward_m + behind_m / (2 if len(legs) > 2 else 1), -furthest_m, furthest_m)
        )
    for pick in (min, max):  # the longer legs bend further, and if one cannot, the others stretch
        depths = [solver.depth_m(skeleton.poses(joint_pos)) for solver in solvers]
        for solver in solvers if np.ptp(depths) > 2e-3 * solvers[0].length_m else ():
            joint_pos |= solver.solve(joint_pos, forward_m, pick(depths))
    return joint_pos


def _arms_lowered(mechanism: Mechanism, legs: list[Leg], joint_pos: JointPos) -> JointPos:
    """Many humanoids are drawn with their arms stretched out, which no motor should hold for long."""
    poses, lowered = mechanism.poses(joint_pos), {}
    settled = {link for leg in legs for link in (*mechanism.chain(leg.foot.name), *leg.linkage)}
    for link in mechanism.links:
        for joint in (x for x in link.joints if x.kind == "hinge" and x.driven and link not in settled):
            arm, (anchor, (forward, _, _)) = mechanism.carried(link), joint.placed(poses[link.name])
            ahead, y, z = centre_of_mass(arm, poses) - anchor
            raised = np.arctan2(abs(y), -z)
            is_out = abs(forward) > 0.9 and abs(raised - np.pi / 2) < 0.6 and abs(y) > abs(ahead)
            if is_out and arm[1:] and not mechanism.rest_pos:
                angle = joint_pos[joint.name] - np.sign(y * forward) * (raised - ARM_OUT_RAD)
                lowered[joint.name] = float(np.clip(angle, *room(joint)))
                settled.update(arm)
    return lowered


class _LegSolver:
    """Inverse kinematics of one leg."""

    def __init__(
        self, mechanism: Mechanism, skeleton: Skeleton, leg: Leg, sole: Sole, legs: int, bend: float
    ) -> None:
        self.leg, self._sole, self._skeleton, self._legs, self._bend = leg, sole, skeleton, legs, bend
        zero = mechanism.poses({})
        self.length_m, self.sprawls = leg.length_m(zero), legs > 2 and sprawls(mechanism, leg)
        wheel = leg.joints[-1] if sole.rolls else None
        self._hinges = [x for x in placed(mechanism, leg) if x[0] is not wheel]
        bending = [
            (link, joint)
            for link in leg.links
            for joint in link.joints
            if joint.kind == "hinge" and joint is not wheel and (joint.driven or not joint.stiffness)
            if (
                joint is not leg.joints[0] if self.sprawls else abs(joint.placed(zero[link.name])[1][1]) > 0.8
            )
        ]
        self._bending, self._knee_sign = bending, 0.0
        """The joints that bend the leg in its plane, passive ones too."""
        pitching = [x for x, _, direction in self._hinges if abs(direction[1]) > 0.8]
        self.motors = [x for x, _, _ in self._hinges[1:]] if self.sprawls else pitching
        if sole.flat and len(pitching) > 1:  # an ankle that rolls levels the sole from side to side
            below = self._hinges[[x for x, _, _ in self._hinges].index(pitching[1]) :]
            self.motors = pitching + [x for x, _, direction in below if abs(direction[0]) > 0.8]
        self._rolls = len(self.motors) > len(pitching)

    def _foot(self, poses: Poses) -> np.ndarray:
        return np.asarray(poses[self.leg.foot.name] @ self._sole.pose)

    def depth_m(self, poses: Poses) -> float:
        """How far the ground under this foot is below the base."""
        return float(self._sole.radius - self._foot(poses)[2, 3])

    def splayed(self, joint_pos: JointPos, tuck: float) -> JointPos:
        """The position of a hip that rolls."""
        if not self._hinges or self._sole.flat or self._sole.rolls or abs(self._hinges[0][2][0]) < 0.8:
            return {}
        joint, pos, direction = self._hinges[0]
        aside_m = abs(self._foot(self._skeleton.poses(joint_pos))[1, 3] - pos[1])
        lean = np.arctan2(aside_m, 0.72 * self.length_m)
        splay = np.clip(_WIDEST_RAD - lean, -SPLAY_RAD, SPLAY_RAD) * (self._legs > 2)
        outwards = (1 - tuck) * splay - tuck * lean
        return {
            joint.name: float(
                np.clip(joint.reference + outwards * np.sign(pos[1] * direction[0]), *room(joint))
            )
        }

    def loaded_m(self, poses: Poses) -> float:
        """How far forward the sole is once its leg has given, with the weight on half of the legs.

        Left uncorrected, the giving tips a quadruped onto its haunches.
        """
        foot = self._foot(poses)[:3, 3]
        axes = (joint.placed(poses[link.name]) for link, joint in self._bending if self._legs > 2)
        rates = [np.cross(direction, foot - anchor) for anchor, direction in axes]
        giving_m = sum(x * z for x, _, z in rates) * 2 / (LEG_STIFFNESS * max(-foot[2], 1e-3))
        return float(foot[0] + giving_m * (not self._sole.rolls))

    def solve(self, joint_pos: JointPos, forward_m: float, depth_m: float | None = None) -> JointPos:
        """Put the sole `forward_m` ahead of the hip, with the usual bend or at this depth."""
        if not self.motors or (len(self._bending) < 2 and not self.sprawls):
            return {}
        names, (low, high) = [x.name for x in self.motors], np.array([room(x) for x in self.motors]).T
        start = np.clip([joint_pos[name] for name in names], low, high)

        def solved(shape: Callable[[Poses], list[float]]) -> tuple[float, np.ndarray]:
            def errors(angles: np.ndarray) -> list[float]:
                poses = self._skeleton.poses(joint_pos | dict(zip(names, angles)))
                level = 0.0 if depth_m is None else 60 * (self.depth_m(poses) - depth_m) / self.length_m
                return [
                    *shape(poses),
                    level,
                    1000 * self._skeleton.gap_m / self.length_m,
                    *1e-3 * (angles - start),
                ]

            fit = fitted(errors, start, low, high)
            return fit.cost, fit.x

        if self.sprawls:
            return dict(zip(names, solved(self._sprawled)[1].tolist()))
        signs = (
            [self._knee_sign] if self._knee_sign else self._knee_signs(joint_pos | dict(zip(names, start)))
        )
        fits = [solved(partial(self._upright, knee_sign=x, forward_m=forward_m)) for x in signs]
        best = int(fits[-1][0] < fits[0][0] - 1e-3) * (len(fits) - 1)
        self._knee_sign = signs[best]
        return dict(zip(names, fits[best][1].tolist()))

    def _knee_signs(self, joint_pos: JointPos) -> list[float]:
        """Where the limits allow both, a knee bends as the file has it, or as a person's or a dog's elbow."""
        drawn = self._knee(self._skeleton.poses(joint_pos))
        least = 0.3 if self._legs == 2 else 0.15
        usual = float(np.sign(drawn)) if abs(drawn) > least else 1.0 if self._legs == 2 else -1.0
        return [usual, -usual]

    def _points(self, poses: Poses) -> list[np.ndarray]:
        anchors = [transformed(poses[link.name], joint.anchor) for link, joint in self._bending]
        return [*anchors, self._foot(poses)[:3, 3]]

    def _knee(self, poses: Poses) -> float:
        hip, knee, ankle = (complex(-x[2], -x[0]) for x in self._points(poses)[:3])
        return float(np.angle((ankle - knee) * (knee - hip).conjugate()))

    def _upright(self, poses: Poses, knee_sign: float, forward_m: float) -> list[float]:
        """Errors of the knee's bend, of the sole's place, and of its slope."""
        foot, hip = self._foot(poses), self._points(poses)[0]
        bend = knee_sign * self._bend * (BIPED_KNEE_RAD if self._sole.flat else OTHER_KNEE_RAD)
        # As an angle, so that a leg that is drawn level or pointing up is brought down too.
        ahead = np.arctan2(foot[0, 3] - hip[0] - forward_m, hip[2] - foot[2, 3])
        slopes = foot[2, :2] * self._sole.flat * (1, self._rolls)
        return [self._knee(poses) - bend, 100 * ahead, *100 * slopes]

    def _sprawled(self, poses: Poses) -> list[float]:
        """The last link stands almost upright, and the first is level, or lower when `bend` is less."""
        links = np.diff(self._points(poses), axis=0)
        outwards = self._points(poses)[-1][:2] - self.leg.points(poses)[0][:2]
        drops = np.arctan2(-links[:, 2], links[:, :2] @ outwards / (np.linalg.norm(outwards) + 1e-9))
        if len(drops) == 1:
            return [drops[0] - (1.6 - 0.6 * self._bend)]
        return [3 * (drops[-1] - 1.45), drops[0] - (1.5 - 1.3 * self._bend)]
