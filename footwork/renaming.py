"""Serving the old names in `compat.py`: of settings and terms where they are read, and by an import hook."""

import dataclasses
import functools
import importlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from footwork.compat import KEYWORDS, MEMBERS, MODULES, NAMES, TERMS


def renamed(values: Mapping[str, Any], names: Mapping[str, str] | type) -> dict[str, Any]:
    """Rename old keys, by a table or by a class's. They win, since `replace` passes every new one too."""
    table = _members(names) if isinstance(names, type) else names
    kept = {key: x for key, x in values.items() if key not in table}
    return kept | {table[key]: x for key, x in values.items() if key in table}


def current_key(model: Any, key: str) -> str:
    """Translate a dotted key of nested settings, given as an instance, to today's spelling."""
    words = []
    for word in key.split("."):
        words.append(_members(model.__class__).get(word, word))
        model = getattr(model, words[-1], None)
    return ".".join(words)


def rename_overrides(cls: Any) -> None:
    """Move a subclass's own defaults for renamed settings to their new names."""
    for old, new in _members(cls).items():
        if old in cls.model_fields:
            for table in (cls.model_fields, cls.__annotations__):
                table[new] = table.pop(old)
            cls.model_rebuild(force=True)


class Terms(dict[str, Any]):
    """A task's terms by name, in which a built-in term also answers to its old name."""

    def __init__(self, terms: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        given = dict(terms)
        functions = [getattr(x, "term", x) for x in given.values()]
        # Only a task derived from a built-in one, which has its family's terms, can mean to replace one.
        is_derived = any(map(_is_of_a_family, functions))
        for (name, term), source in zip(given.items(), map(_module_of, functions)):
            if is_derived and (old := TERMS.get(name, "")) in given and source.startswith("footwork."):
                logging.getLogger(__name__).info("the term %r replaces %r, which had that name", old, name)
                name, term = old, given[old]
            super().__setitem__(name, term)

    def copy(self) -> "Terms":
        """Copy the terms, with their old names."""
        return Terms(self)

    def _current(self, name: Any) -> Any:
        has = super().__contains__
        if has(name):
            return name
        group, slash, old = str(name).rpartition("/")  # as in a report's "reward/NAME"
        names = (group + slash + new for new, before in TERMS.items() if before == old)
        return next(filter(has, names), name)


def _module_of(thing: Any) -> str:
    return getattr(thing, "__module__", None) or ""


def _is_of_a_family(term: Any) -> bool:
    """Whether a family of tasks wrote this term, or the one that a shared term such as `exp_kernel` wraps."""
    is_shared = inspect.isfunction(term) and _module_of(term).startswith("footwork.")
    wrapped = []
    for cell in (is_shared and term.__closure__) or ():
        with suppress(ValueError):  # a variable that was never set
            wrapped.append(cell.cell_contents)
    modules = map(_module_of, [term, *filter(inspect.isfunction, wrapped)])
    return any(x.startswith("footwork.tasks.") and x.count(".") == 3 for x in modules)


def _by_either_name(method: str) -> Callable[..., Any]:
    return lambda self, name, *rest: getattr(dict, method)(self, self._current(name), *rest)


for _method in ("__getitem__", "__setitem__", "__delitem__", "__contains__", "get", "pop"):
    setattr(Terms, _method, _by_either_name(_method))


def install() -> None:
    """Start serving the old names. `import footwork` calls this."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]


def _short(module: str) -> str:
    return module.removeprefix("footwork.")


@functools.cache
def _members(cls: Any) -> dict[str, str]:
    paths = (f"{_short(x.__module__)}:{x.__qualname__}" for x in reversed(cls.__mro__))
    return {old: new for path in paths for old, new in MEMBERS.get(path, {}).items()}


def _home(module: str, name: str) -> tuple[ModuleType, str]:
    """Today's module and name for a name that `module` had."""
    where, _, new = NAMES.get(module, {}).get(name, name).rpartition(":")
    return importlib.import_module(f"footwork.{where or MODULES.get(module, module)}"), new


def _old_name(module: str, name: str) -> Any:
    if f"{module}.{name}" in MODULES:
        return importlib.import_module(f"footwork.{module}.{name}")
    if name in NAMES.get(module, ()) or (module in MODULES and not name.startswith("__")):
        return getattr(*_home(module, name))
    raise AttributeError(f"module 'footwork.{module}' has no attribute {name!r}")


class _Moved(ModuleType):
    """Stands at an old module's path. Setting a name here sets it in today's module too."""

    def __getattr__(self, name: str) -> Any:
        module = _short(self.__name__)
        if name == "__all__":
            return [x for x in (*vars(_home(module, "")[0]), *NAMES.get(module, ())) if x[0] != "_"]
        return _old_name(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, _Moved):
            super().__setattr__(name, value)
        else:
            vars(self).setdefault("_before", {}).setdefault(name, getattr(self, name, None))
            setattr(*_home(_short(self.__name__), name), value)

    def __delattr__(self, name: str) -> None:  # this is how a mock undoes its patch
        setattr(*_home(_short(self.__name__), name), self._before.pop(name))


class _Finder:
    """Finds footwork's own modules, so that each gets its old names as it is imported."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("footwork."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        elif _short(name) in MODULES:
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _Moved(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        pass


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        short, own = _short(module.__name__), vars(module).get("__getattr__")

        def lookup(name: str) -> Any:
            is_old = name in NAMES.get(short, ()) or f"{short}.{name}" in MODULES
            return own(name) if own and not is_old else _old_name(short, name)

        vars(module)["__getattr__"] = lookup
        for path in (path for path in MEMBERS | KEYWORDS if path.startswith(f"{short}:")):
            *classes, name = path.partition(":")[2].split(".")
            owner = functools.reduce(getattr, classes, module)
            if isinstance(thing := vars(owner)[name], type):
                _give_old_members(thing, MEMBERS.get(path, {}), KEYWORDS.get(path, {}))
            elif isinstance(thing, staticmethod | classmethod):
                setattr(owner, name, type(thing)(_with_old_keywords(thing.__func__, MEMBERS[path])))
            else:
                setattr(owner, name, _with_old_keywords(thing, MEMBERS[path]))


def _with_old_keywords(function: Callable[..., Any], names: Mapping[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **renamed(keywords, names))

    return call


class _Alias:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, cls: type) -> Any:
        return getattr(cls if instance is None else instance, self._name)

    def __set__(self, instance: Any, value: Any) -> None:
        setattr(instance, self._name, value)


def _give_old_members(cls: Any, members: Mapping[str, str], keywords: Mapping[str, str]) -> None:
    for old, new in members.items():
        setattr(cls, old, _Alias(new))
    if not hasattr(cls, "model_fields"):  # Settings renames its own keys
        for method in ("__new__", "_replace") if issubclass(cls, tuple) else ("__init__",):
            setattr(cls, method, _with_old_keywords(getattr(cls, method), {**members, **keywords}))
    if dataclasses.is_dataclass(cls):
        _serve_pickles_and_subclasses(cls, members, keywords)


def _serve_pickles_and_subclasses(cls: Any, members: Mapping[str, str], keywords: Mapping[str, str]) -> None:
    def new(sub: Any, *_args: Any, **_keywords: Any) -> Any:
        # The decorator writes a subclass's __init__ after the class is made, so it is wrapped at first use.
        init = vars(sub).get("__init__")
        if init and "__dataclass_fields__" in vars(sub) and not hasattr(init, "__wrapped__"):
            own = inspect.signature(init).parameters
            names = {old: x for old, x in {**members, **keywords}.items() if old not in own}
            sub.__init__ = _with_old_keywords(init, names)
        return object.__new__(sub)

    cls.__setstate__ = lambda self, state: self.__dict__.update(renamed(state, members))
    cls.__init_subclass__ = classmethod(lambda sub: setattr(sub, "__new__", staticmethod(new)))
