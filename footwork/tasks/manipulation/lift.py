"""Lifting a cube, and stacking one on another, with any arm."""

from footwork.robots import Robot
from footwork.tasks import tabletop as kit
from footwork.tasks.tabletop import items, recipes
from footwork.tasks.task import Task

CUBE_M = 0.025
LIFT_M = 0.05
"""Both are for a small arm, and grow with an arm's size."""


def cube_side_m(robot: Robot) -> float:
    """The side of a cube that suits an arm, and leaves room in its open gripper."""
    arm = kit.Arm(robot)
    return round(min(CUBE_M * arm.size, 0.55 * arm.widest_m), 3)


def lift(robot: Robot, settings: kit.TabletopSettings, seed: int = 0) -> Task:
    """Grasp a cube, and hold it above the table."""
    cube = kit.cube("red_cube", cube_side_m(robot), items.RED)
    table = kit.Tabletop(robot, [cube], settings)
    height_m = LIFT_M * table.arm.size
    return table.task(
        f"{robot.name}-lift",
        kit.lifting(table, cube, height_m),
        expert=kit.follow(table, kit.pick_up(table, cube, 1.3 * height_m)),
        instructions=kit.templates("lift the {it}", "pick up the {it}", it=("red cube", "block")),
        recipes=recipes.for_steps(2_500_000),
    )


def stack(robot: Robot, settings: kit.TabletopSettings, seed: int = 0) -> Task:
    """Put the red cube on the blue one, and let go."""
    red, blue = (
        kit.cube(f"{x}_cube", cube_side_m(robot), rgb)
        for x, rgb in (("red", items.RED), ("blue", items.BLUE))
    )
    table = kit.Tabletop(robot, [red, blue], settings)
    texts = ("stack the red {it} on the blue one", "put the red {it} on top of the blue {it}")
    return table.task(
        f"{robot.name}-stack",
        kit.placing(table, red, blue),
        expert=kit.follow(table, kit.pick_up(table, red) + kit.put_down(table, red, blue)),
        instructions=kit.templates(*texts, it=("cube", "block")),
        recipes=recipes.for_steps(3_200_000),
    )
