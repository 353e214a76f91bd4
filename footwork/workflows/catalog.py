"""What footwork comes with."""

from footwork.physics import BACKENDS
from footwork.policies import LEARNERS
from footwork.robots import ROBOTS
from footwork.tasks.registry import TASKS


def catalog() -> dict[str, dict[str, str]]:
    """The tasks, robots, learners and backends: each one's name, and a line about it."""
    robots = {name: make() for name, make in ROBOTS.items()}
    return {
        "tasks": {name: entry.description for name, entry in TASKS.items()},
        "robots": {name: f"{len(x.joints)} joints, variant {x.variant}" for name, x in robots.items()},
        "learners": {name: learner.description for name, learner in LEARNERS.items()},
        "backends": dict(BACKENDS),
    }
