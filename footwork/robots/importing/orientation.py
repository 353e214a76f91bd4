"""Turns a robot's base so that its x axis points forward and its z axis up."""

from typing import Literal, get_args

import numpy as np

from footwork.errors import UserError, unknown
from footwork.robots.importing import names
from footwork.robots.importing.anatomy import DIRECTIONS, Footing, Leg, drawn_poses, neutral_pos
from footwork.robots.importing.mechanism import Mechanism, pose_of, transformed
from footwork.robots.importing.notes import Notes
from footwork.robots.importing.shapes import outline
from footwork.robots.importing.skeleton import Poses, Skeleton

AxisName = Literal["x", "y", "z", "-x", "-y", "-z"]
_SNAP_COS = 0.98


def direction_of(name: str | None) -> np.ndarray | None:
    """Return the unit vector of an axis such as `-y`."""
    if name is not None and name not in get_args(AxisName):
        raise unknown("axis", name, get_args(AxisName))
    return None if name is None else np.eye(3)["xyz".index(name[-1])] * (-1 if name[0] == "-" else 1)


def check_axes(forward: np.ndarray | None, up: np.ndarray | None) -> None:
    """Refuse a forward direction that is along the upward one."""
    if forward is not None and up is not None and abs(forward @ up) > 0.5:
        fault = f"forward is {_named(forward)} and up is {_named(up)}"
        raise UserError(f"{fault}, which are not at a right angle; correct --forward or --up")


def snapped(
    direction: np.ndarray, choices: np.ndarray = DIRECTIONS, least_cos: float = _SNAP_COS
) -> np.ndarray:
    """Return the nearest of `choices` if it is near, or else the direction as a unit vector."""
    unit = direction / np.linalg.norm(direction)
    return np.asarray(choices[np.argmax(choices @ unit)] if (choices @ unit).max() > least_cos else unit)


def frame_of(forward: np.ndarray | None, up: np.ndarray) -> np.ndarray:
    """Return the pose with these x and z axes. Without `forward`, x stays x if it can."""
    if forward is None:
        forward = np.eye(3)[0 if abs(up[0]) < 0.5 else 1]
    return pose_of(np.zeros(3), np.column_stack([forward, np.cross(up, forward), up]))


def face_forward(mechanism: Mechanism, footing: Footing, forward: np.ndarray | None, notes: Notes) -> None:
    """Turn the base of a robot with legs, and bring its origin between the hips if it is far from them."""
    (legs, up), base, poses = footing, mechanism.links[0], drawn_poses(mechanism)
    check_axes(forward, up)
    found, reason = _forward(mechanism, footing, poses, notes if forward is None else Notes())
    if forward is not None and reason and found @ forward < 0.5:
        notes.add("warning", f"Forward is {_named(forward)} as given, but {_named(found)} by {reason}")
    frame = frame_of(found if forward is None else forward, up)
    how = " as given" if forward is not None else f" by {reason}" if reason else ", though nothing shows it"
    text = f"In the axes of {base.name}, up is {_named(up)}, and forward is {_named(frame[:3, 0])}{how}"
    is_turned = not np.allclose(frame, np.eye(4))
    notes.add(
        "warning" if is_turned and forward is None and not reason else "guess",
        f"{text}. --forward and --up say otherwise",
    )
    if is_turned:
        notes.add("repair", f"The axes of {base.name} are turned, so that x is forward and z is up")
    hips, length_m = np.array([leg.points(poses)[0] for leg in legs]) @ frame[:3, :3], legs[0].length_m(poses)
    middle = (hips.min(0) + hips.max(0)) / 2
    room = np.ptp(hips, axis=0) / 2 * (1, 0, 1) + length_m * np.array(
        [0.4, 0.02, 0.4 if middle[2] > 0 else 1]
    )
    if (shift := middle * (np.abs(middle) > room)).any():
        frame[:3, 3] = frame[:3, :3] @ shift
        notes.add(
            "repair", f"The origin of {base.name} is moved by {np.linalg.norm(shift):.2f} m, to the hips"
        )
    if is_turned or shift.any():
        mechanism.reframe(base, frame)
    base.pose = np.eye(4)


def _named(direction: np.ndarray) -> str:
    axis = int(np.abs(direction).argmax())
    if abs(direction[axis]) < 1 - 1e-6:
        return "({:z.2f}, {:z.2f}, {:z.2f})".format(*direction)
    return "-" * bool(direction[axis] < 0) + "xyz"[axis]


def _forward(mechanism: Mechanism, footing: Footing, poses: Poses, notes: Notes) -> tuple[np.ndarray, str]:
    """The forward direction, and the evidence for it in words, which is empty if there is none."""
    legs, up = footing
    level = np.eye(3) - np.outer(up, up)
    points = np.array([leg.points(poses)[:-1].mean(0) for leg in legs]) @ level
    sides, rows = names.sides_and_rows([leg.links for leg in legs])
    left, ahead = (_between(points, labels) for labels in (sides, rows * (len(legs) > 2)))
    by_sides = None if left is None else np.cross(left, up)
    line = _fore_and_aft(footing, poses, points)
    toes = _toes(legs, poses, line) if len(legs) == 2 else 0
    if ahead is not None:
        found, reason = ahead, "the names of the front and hind legs"
    elif toes and toes == _knees(mechanism, legs, poses, line):
        found, reason = toes * line, "the toes and the knees"
    elif by_sides is not None and toes * line[0] < _SNAP_COS:
        found, reason = by_sides, "the names of the left and right legs"
    elif toes:
        found, reason = toes * line, "the toes"
    elif abs(line[0]) > _SNAP_COS:
        found, reason = line * np.sign(line[0]), ""
    else:  # as a person's knees point forward, and those of most robot dogs back
        found, reason = line * (_knees(mechanism, legs, poses, line) * (1 if len(legs) == 2 else -1) or 1), ""
    if by_sides is not None and by_sides @ found < -0.5:
        notes.add("warning", f"The legs that are named left are on the right, going by {reason}")
    # Names give the way, and geometry the exact line, since a lopsided robot's hips would skew it.
    return snapped(found, np.array([line, -line, *DIRECTIONS]), 0.9 if reason else _SNAP_COS), reason


def _between(points: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """The direction from the points that are labelled -1 to those that are labelled 1."""
    if not ((labels > 0).any() and (labels < 0).any()):
        return None
    apart = points[labels > 0].mean(0) - points[labels < 0].mean(0)
    return apart / length if (length := np.linalg.norm(apart)) > 0.1 * np.ptp(points, axis=0).max() else None


def _fore_and_aft(footing: Footing, poses: Poses, points: np.ndarray) -> np.ndarray:
    """The line of travel, either way: across a biped's hips, across the knees' axes, or along the body."""
    legs, up = footing
    _, spread, axes = np.linalg.svd(points - points.mean(0))
    knees = np.array([leg.joints[-1].placed(poses[leg.foot.name])[1] for leg in legs])
    hips = np.array([leg.joints[0].placed(poses[leg.links[0].name])[1] for leg in legs])
    is_sagittal = (np.abs(knees @ knees[0]) > 0.9).all() and np.abs([*(hips @ up), knees[0] @ up]).max() < 0.5
    if len(legs) == 2 and spread[0] > 1e-6:
        line = np.cross(axes[0], up)
    elif is_sagittal and legs[0].joints[-1].kind == "hinge":
        line = np.cross((knees * np.sign(knees @ knees[0])[:, None]).mean(0), up)
    else:
        line = axes[0] if spread[0] > 1.3 * spread[1] else frame_of(None, up)[:3, 0]
    line = snapped(line)
    return np.asarray(line * np.sign(line[np.abs(line).argmax()]))


def _toes(legs: list[Leg], poses: Poses, line: np.ndarray) -> int:
    """Which way along `line` the feet reach further from the ankles, or 0."""
    if len(legs[0].joints) < 5 or not (solids := legs[0].foot.colliders or legs[0].foot.visuals):
        return 0
    along = (transformed(poses[legs[0].foot.name], outline(solids)) - legs[0].points(poses)[-2]) @ line
    return int(np.sign(along.max() + along.min())) * bool(
        abs(along.max() + along.min()) > 0.1 * np.ptp(along)
    )


def _knees(mechanism: Mechanism, legs: list[Leg], poses: Poses, line: np.ndarray) -> int:
    """Which way along `line` the knees point in the middle of their range, or 0."""
    skeleton, neutral, votes = Skeleton(mechanism), neutral_pos(mechanism), []
    for leg in legs:
        points = leg.points(poses)
        knee = int(np.linalg.norm(points[:-1] - (points[0] + points[-1]) / 2, axis=1).argmin())
        joint = leg.joints[knee]
        bent = leg.points(skeleton.poses(neutral | {joint.name: float(np.mean(joint.limits or 0.0))}))
        chord = (bent[-1] - bent[0]) / (np.linalg.norm(bent[-1] - bent[0]) + 1e-9)
        out = bent[knee] - bent[0] - chord * (chord @ (bent[knee] - bent[0]))
        votes.append(out @ line / leg.length_m(poses))
    return int(np.sign(np.mean(votes))) * bool(abs(np.mean(votes)) > 0.05)
