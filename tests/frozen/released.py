"""Every public name of a release. As a script, this lists those of the footwork that it imports."""

import ast
import importlib
import inspect
import json
import pkgutil
import textwrap
from pathlib import Path

LISTING = Path(__file__).with_name("released.jsonl")


def read():
    """By module and name: a function's parameters, a class's members and their parameters, or None."""
    return dict(json.loads(line) for line in LISTING.read_text("utf-8").splitlines())


def parameters(function):
    """Such as ["run", "out=", "*", "force="], where = marks a default."""
    try:
        given = [x for x in inspect.signature(function).parameters.values() if x.name not in ("self", "cls")]
    except (TypeError, ValueError):
        return None
    words = []
    for x in given:
        words += ["*"] * (x.kind in (x.KEYWORD_ONLY, x.VAR_POSITIONAL) and "*" not in words)
        if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD):
            words.append(x.name + "=" * (x.default is not x.empty))
    return words


def members(cls):
    """With the attributes that its methods assign."""
    found = {}
    for base in (x for x in reversed(cls.__mro__) if x.__module__.startswith("footwork")):
        found |= dict.fromkeys(inspect.get_annotations(base))
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(base)))):
            is_assigned = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_assigned and getattr(node.value, "id", None) == "self":
                found[node.attr] = None
        for name, member in vars(base).items():
            is_method = inspect.isfunction(member) or isinstance(member, staticmethod | classmethod)
            found[name] = parameters(getattr(base, name)) if is_method else None
    return {k: x for k, x in found.items() if k == "__call__" or not k.startswith(("_", "model_config"))}


def _defined(module):
    names = list(vars(module).get("__all__", ()))
    for node in ast.parse(inspect.getsource(module)).body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        names += [getattr(node, "name", "_")]
        names += [x.id for target in targets if target for x in ast.walk(target) if isinstance(x, ast.Name)]
    things = {x: getattr(module, x, None) for x in names if x[0] != "_" and x != "log" and hasattr(module, x)}
    return {name: x for name, x in things.items() if type(x).__name__ != "TypeVar"}


def _describe(thing, module):
    if getattr(thing, "__module__", None) != module or not callable(thing):
        return None
    if not isinstance(thing, type):
        return parameters(thing)
    by_hand = not hasattr(thing, "model_fields") and not getattr(thing, "_is_protocol", False)
    return members(thing) | ({"()": parameters(thing)} if by_hand else {})


if __name__ == "__main__":
    import footwork

    for name in sorted(x.name for x in pkgutil.walk_packages(footwork.__path__, "footwork.")):
        try:
            module = None if name.endswith("__main__") else importlib.import_module(name)
        except (ImportError, footwork.UserError):
            continue
        if module:
            row = {key: _describe(thing, name) for key, thing in _defined(module).items()}
            print(json.dumps([name, row], separators=(",", ":")))
