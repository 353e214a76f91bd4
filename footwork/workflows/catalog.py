"""What footwork comes with."""

from footwork.physics import BACKENDS
from footwork.policies import ALGOS
from footwork.robots import ROBOTS
from footwork.tasks import registry


def catalog() -> dict[str, dict[str, str]]:
    """List the tasks, robots, learners and backends by name, each with a line about it."""
    robots = {name: make() for name, make in ROBOTS.items()}
    return {
        "tasks": {name: _describe(name) for name in registry.names()}
        | {"gym:ID": "Any Gymnasium environment with continuous actions"},
        "robots": {name: f"{len(x.joints)} joints, variant {x.variant}" for name, x in robots.items()},
        "learners": {name: learner.description for name, learner in ALGOS.items()},
        "backends": dict(BACKENDS),
    }


def _describe(task: str) -> str:
    try:
        return registry.entry(task).description
    except Exception as error:  # one broken package should not hide the rest
        return f"Cannot be loaded: {error!r}"
