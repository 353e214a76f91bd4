"""The released tables of recipes by task name, made from what the built-in tasks declare."""

from collections import ChainMap

from footwork.tasks import registry
from footwork.tasks.recipe import Recipe, Recipes
from footwork.workflows.training import recipes

_DECLARED = {name: registry.make(name).recipes for name in registry.TASKS}
_DECLARED["walk"] = _DECLARED["go2-walk"]
_BUILT_IN = {(name, algo): x for name, own in _DECLARED.items() for algo, x in own.train.items()}

RECIPES = ChainMap(recipes.RECIPES, _BUILT_IN)  # a row that a program adds still takes effect
FALLBACK_ALGO = Recipes().algo
DEFAULT_ALGOS = {name: own.algo for name, own in _DECLARED.items() if own.algo != FALLBACK_ALGO}


def default_algo(task: str, residual: bool = False) -> str:
    """Return the name of a built-in task's default learner."""
    return recipes.RESIDUAL_ALGO if residual else DEFAULT_ALGOS.get(task, FALLBACK_ALGO)


def recipe(task: str, algo: str) -> Recipe:
    """Return a learner's recipe for a built-in task."""
    return recipes.choose(task, _DECLARED.get(task, Recipes()), algo)[1]
