"""The tabletop kit: any arm with a gripper, things on a table before it, and the terms that a task needs."""

from footwork.tasks.tabletop.arm import Arm
from footwork.tasks.tabletop.expert import Waypoint, follow, pick_up, put_down
from footwork.tasks.tabletop.items import Item, ball, block, box, container, cube, cylinder, mat, mesh
from footwork.tasks.tabletop.placement import Area
from footwork.tasks.tabletop.settings import TabletopRandomization, TabletopSettings
from footwork.tasks.tabletop.stages import Stages, lifting, placing, staged_rewards
from footwork.tasks.tabletop.tabletop import Tabletop, templates

__all__ = [
    "Area",
    "Arm",
    "Item",
    "Stages",
    "Tabletop",
    "TabletopRandomization",
    "TabletopSettings",
    "Waypoint",
    "ball",
    "block",
    "box",
    "container",
    "cube",
    "cylinder",
    "follow",
    "lifting",
    "mat",
    "mesh",
    "pick_up",
    "placing",
    "put_down",
    "staged_rewards",
    "templates",
]
