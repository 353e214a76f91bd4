"""Every module, name, attribute and argument of the last release is still there, if only through compat."""

import importlib

import pytest

from footwork import compat, renaming
from tests.frozen import released

LISTED = released.read()


def faults_of_call(old, function, renames):
    """What would make a call that suited the old parameters fail, or bind to other parameters."""
    new = released.parameters(function)
    if old is None or new is None:
        return []
    old = [renames.get(x.rstrip("="), x.rstrip("=")) + "=" * x.endswith("=") for x in old]
    names, old_names = ([x.rstrip("=") for x in words] for words in (new, old))
    by_place = old_names[: old_names.index("*")] if "*" in old_names else old_names
    faults = [f"lost {x}" for x in old_names if x not in (*names, "*")]
    faults += [f"needs {x}" for x in new if x[-1] not in "=*" and x not in old]
    return faults or ([] if names[: len(by_place)] == by_place else [f"{old} became {new}"])


def renames_of(thing):
    owners = getattr(thing, "__mro__", [thing])
    paths = [f"{x.__module__.removeprefix('footwork.')}:{getattr(x, '__qualname__', '')}" for x in owners]
    return {
        k: x
        for path in paths
        for table in (compat.MEMBERS, compat.KEYWORDS)
        for k, x in table.get(path, {}).items()
    }


def faults_of(old, thing):
    if old is None:
        return []
    if not callable(thing):
        return ["cannot be called"]
    if not isinstance(old, dict):
        return faults_of_call(old, thing, renames_of(thing))
    faults = faults_of_call(old.get("()"), thing, renames_of(thing))
    if not isinstance(thing, type):  # a function may stand in for a class, and return its successor
        return faults
    now, aliases = released.members(thing), renaming._members(thing)
    for name, words in old.items():
        current = aliases.get(name, name)
        if name != "()" and current not in now and not hasattr(thing, current):
            faults.append(f"lost .{name}")
        elif name != "()" and words is not None:
            method = getattr(thing, current, None)
            faults += [
                f".{name} {x}" for x in faults_of_call(words, method, renames_of(method) if method else {})
            ]
    return faults


@pytest.mark.parametrize("path", LISTED)
def test_a_released_module_keeps_its_names(path):
    module = importlib.import_module(path)
    faults = {
        name: faults_of(old, getattr(module, name)) if hasattr(module, name) else ["is gone"]
        for name, old in LISTED[path].items()
    }
    assert not {name: x for name, x in faults.items() if x}


@pytest.mark.parametrize(
    ("changed", "allowed"),
    [
        (lambda run, out=None, more=0, *, force=False, other=1: None, True),
        (lambda run, out=None: None, False),
        (lambda path, out=None, *, force=False: None, False),
        (lambda run, more=0, out=None, *, force=False: None, False),
        (lambda run, out, *, force=False: None, False),
    ],
)
def test_a_changed_signature_is_noticed(changed, allowed):
    assert (not faults_of_call(["run", "out=", "*", "force="], changed, {})) == allowed
