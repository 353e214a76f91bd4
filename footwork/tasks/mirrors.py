"""Left-right mirrors of the quantities that terms are made of."""

from collections.abc import Sequence

from footwork.robots import Robot
from footwork.tasks.interface import Mirror

SCALAR = Mirror.signs(1)
VECTOR = Mirror.signs(1, -1, 1)
ROTATION = Mirror.signs(-1, 1, -1)


def moved_joints(robot: Robot) -> list[str]:
    """The names of the joints that actions move."""
    return [name for name, joint in robot.joints.items() if joint.action_scale]


def joints(robot: Robot, names: Sequence[str]) -> Mirror | None:
    """The mirror of one value for each of these joints, or None if a joint's opposite is left out."""
    if not robot.sides:
        return None
    pairs = [robot.joint_mirror[name] for name in names]
    if any(other not in names for other, _ in pairs):
        return None
    return Mirror(tuple(names.index(other) for other, _ in pairs), tuple(sign for _, sign in pairs))


def feet(robot: Robot, each: Mirror = SCALAR) -> Mirror:
    """The mirror of one quantity for each foot."""
    size, others = len(each.source), [robot.feet.index(robot.opposite(foot)) for foot in robot.feet]
    return Mirror(tuple(size * other + i for other in others for i in each.source), each.sign * len(others))
