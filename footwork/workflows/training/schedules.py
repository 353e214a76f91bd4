"""Fitting a recipe to a run of another length."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from footwork.tasks.env import pays_to_compile
from footwork.tasks.recipe import OFTEN, SCHEDULE


def fitted(recipe: Any, steps: int, envs: int) -> dict[str, Any]:
    """Return, by dotted keys, what a recipe's `TrainSettings` become for a run of this size."""
    values = dict(_scaled(recipe, steps / recipe.steps))
    # A brief trial that turns out hopeless then has no checkpoint, and so leaves its folder free.
    values["checkpoint_steps"] = max(values["checkpoint_steps"], min(recipe.checkpoint_steps, OFTEN))
    return values | {"compiled": pays_to_compile(envs, steps)}


def _scaled(settings: BaseModel, factor: float, prefix: str = "") -> Iterator[tuple[str, Any]]:
    def times(steps: int | None) -> int | None:
        return steps and max(1, round(steps * factor))

    for name, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, name), BaseModel):
            yield from _scaled(value, factor, f"{prefix}{name}.")
        elif any(x is SCHEDULE for x in field.metadata):
            yield prefix + name, tuple(map(times, value)) if isinstance(value, tuple | list) else times(value)
