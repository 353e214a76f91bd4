"""Noticing changes in the Python state of a user's term, which compiled code neither sees nor makes."""

import dis
import itertools
import random
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from footwork.physics import Simulator
from footwork.tasks.mdp import MDP
from footwork.tasks.sensing import Sensing
from footwork.tasks.world import World

_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "scipy", "mujoco", "pydantic", "pydantic_core"}
_VALUES = (bool, int, float, str, bytes, np.generic, type(None))
_MOST_ITEMS = 4096
"""A larger container is taken for constant data, since it would be read in every step."""


class PythonState:
    """The variables that a function can reach: its closure, its object's attributes and its globals.

    footwork's own objects keep none that matter, so they are only searched for a user's.
    """

    def __init__(self, function: Any) -> None:
        self._watched: list[tuple[Callable[[], list[Any]], list[Any]]] = []
        self._places: set[Hashable] = set()
        seen, waiting = dict[int, Any](), [(function, False)]
        while waiting:
            value, is_users = waiting.pop()
            if not (isinstance(value, (*_VALUES, World, Simulator, MDP, Sensing)) or id(value) in seen):
                seen[id(value)] = value
                waiting += self._parts(value, is_users)

    def overlaps(self, other: "PythonState") -> bool:
        """Whether both reach the same object, closure variable or global of a user's."""
        return not self._places.isdisjoint(other._places)

    def has_changed(self) -> bool:
        """Whether any of them has another value than at first."""
        for read, first in self._watched:
            if len(now := read()) != len(first) or not all(map(_is_same, now, first)):
                return True
        return False

    def _parts(self, value: Any, is_users: bool) -> list[tuple[Any, bool]]:
        readers: list[Callable[[], list[Any]]]
        if isinstance(value, MethodType):
            return [(value.__self__, is_users), (value.__func__, is_users)]
        if isinstance(value, partial):
            return [(x, is_users) for x in (value.func, *value.args, *value.keywords.values())]
        if isinstance(value, tuple | list | set | deque | dict):
            items = value.values() if isinstance(value, dict) else value
            readers = [lambda: list(items)] if len(value) <= _MOST_ITEMS else []
        elif isinstance(value, np.ndarray):
            readers = [lambda: [value.tobytes()]] if value.size <= _MOST_ITEMS and is_users else []
        elif isinstance(value, itertools.count | random.Random | np.random.Generator | np.random.RandomState):
            readers = [lambda: [_position(value)]]
        elif isinstance(value, SimpleNamespace):
            return [(vars(value), is_users)]
        else:
            owner = value if isinstance(value, FunctionType | type) else type(value)
            if (package := _package(owner.__module__)) in _LIBRARIES:
                return []
            is_users = package != "footwork"
            names = list(_names(value)) if is_users else []
            globals_ = {} if isinstance(value, type) else {(id(x), k): x[k] for x, k in names}
            self._places |= {k for k, x in globals_.items() if not isinstance(x, ModuleType)}
            readers = [partial(_variables, value, names)]
        found = [(read, read()) for read in readers]
        if is_users and found and not isinstance(value, tuple):
            self._watched += found
            self._places |= {id(value), *map(id, getattr(value, "__closure__", None) or ())}
        return [(x, is_users) for _, values in found for x in values]


def global_chance() -> tuple[Any, ...]:
    """The states of Python's and NumPy's global random generators."""
    return random.getstate(), repr(np.random.get_state()[2:]), np.random.get_state()[1].tobytes()  # type: ignore[index]


def _position(source: Any) -> Any:
    if isinstance(source, random.Random):
        return hash(source.getstate())
    if isinstance(source, np.random.RandomState):
        return repr(source.get_state())
    return repr(source.bit_generator.state if isinstance(source, np.random.Generator) else source)


def _names(value: Any) -> Iterator[tuple[Any, str]]:
    """The names that a function or a class may read, each with its namespace."""
    if isinstance(value, type):
        yield from ((vars(value), x) for x in vars(value) if x == "__call__" or not x.startswith("__"))
    elif isinstance(value, FunctionType):
        used, space = set(_names_in(value.__code__)), value.__globals__
        for name in {name for name, is_global in used if is_global and name in space}:
            yield space, name
            module = space[name]
            if isinstance(module, ModuleType) and _package(module.__name__) not in (*_LIBRARIES, "footwork"):
                yield from ((vars(module), x) for x, _ in used if x in vars(module))


def _names_in(code: CodeType) -> Iterator[tuple[str, bool]]:
    """The attributes and globals that code names, each with whether it is a global."""
    yield from (
        (x.argval, "GLOBAL" in x.opname) for x in dis.get_instructions(code) if x.opcode in dis.hasname
    )
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _variables(value: Any, names: list[tuple[Any, str]]) -> list[Any]:
    found = [space.get(name) for space, name in names]
    if isinstance(value, type):
        return [*found, *value.__bases__]
    found += getattr(value, "__dict__", {}).values()
    if isinstance(value, FunctionType):
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return [*found, *defaults, *map(_contents, value.__closure__ or ())]
    slots = [x for kind in type(value).__mro__ for x in vars(kind).get("__slots__", ())]
    return [*found, type(value), *(getattr(value, x, None) for x in slots)]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, _VALUES) and type(a) is type(b) and bool(a == b))
