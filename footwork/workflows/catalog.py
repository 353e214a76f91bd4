"""What footwork comes with."""

import sys

from footwork import summaries
from footwork.robots import ROBOTS
from footwork.tasks import registry


def catalog() -> dict[str, dict[str, str]]:
    """List the tasks, robots, learners and backends by name, each with a line about it."""
    robots = {name: make() for name, make in ROBOTS.items()}
    built_in = registry.TASKS.summaries() | registry.FOR_ANY_ROBOT.summaries()
    algos = getattr(sys.modules.get("footwork.policies.registry"), "ALGOS", {})  # a program may add its own
    return {
        "tasks": {name: built_in.get(name) or _describe(name) for name in registry.names()}
        | {"gym:ID": "Any Gymnasium environment with continuous actions"},
        "robots": {name: f"{len(x.joints)} joints, variant {x.variant}" for name, x in robots.items()},
        "learners": summaries.LEARNERS | {name: learner.description for name, learner in algos.items()},
        "backends": dict(summaries.BACKENDS),
    }


def _describe(task: str) -> str:
    try:
        return registry.entry(task).description
    except Exception as error:  # one broken package should not hide the rest
        return f"Cannot be loaded: {error!r}"
