"""Rules for the source as a whole: families keep to their folders, and public names are documented."""

import ast
import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import footwork
from footwork.formats.settings import Settings
from footwork.tasks import registry
from tests.tasks.toys import built_in

SOURCE = Path(footwork.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(SOURCE.rglob("*.py"))}
EXEMPT = (SOURCE / "tasks/registry.py", SOURCE / "compat.py", SOURCE / "retired")


def words_of(family):
    """What only this family may say in code: its modules, tasks, settings classes, commands and sites."""
    words = {f"tasks.{family}", *registry.FAMILIES[family]}
    for path, tree in TREES.items():
        if path.parent == SOURCE / "tasks" / family:
            module = importlib.import_module(f"footwork.tasks.{family}.{path.stem}")
            classes = (getattr(module, x.name) for x in tree.body if isinstance(x, ast.ClassDef))
            words |= {x.__name__ for x in classes if issubclass(x, Settings) and "Settings" in x.__name__}
    for task in map(built_in, registry.FAMILIES[family]):
        names = [*task.command_ranges, task.end_effector, *(task.objects.bodies if task.objects else ())]
        # Single letters and the words of a motion clip or of any object mean other things too.
        words |= {x for x in names if x and len(x) > 1 and x not in ("clip", "object")}
    return words - {"lift", "stack", "push", "grasp"}  # and so do these verbs


def mentions(tree, words):
    docs = {id(x.value) for x in ast.walk(tree) if isinstance(x, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom | ast.Import):
            texts = [f"{getattr(node, 'module', '')}.{x.name}" for x in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in docs:
            texts = [node.value]
        else:
            continue
        for word in words:
            is_long = re.search(r"[.A-Z_-]", word)  # a plain word counts only as a whole string
            if any(re.search(rf"\b{re.escape(word)}\b", x) if is_long else x == word for x in texts):
                yield node.lineno, word


@pytest.mark.parametrize("family", registry.FAMILIES)
def test_no_module_outside_a_family_names_it(family):
    words = words_of(family)
    outside = {
        path: tree
        for path, tree in TREES.items()
        if not any(map(path.is_relative_to, EXEMPT)) and path.parent != SOURCE / "tasks" / family
    }
    found = [
        f"{path.relative_to(SOURCE)}:{line} {word}"
        for path, tree in outside.items()
        for line, word in mentions(tree, words)
    ]
    assert not found


@pytest.mark.parametrize(
    "code",
    [
        "from footwork.tasks.locomotion.walk import walk",
        "from footwork.tasks import locomotion",
        "if name == 'go2-walk': pass",
        "speed = commands['vx']",
        "from somewhere import WalkSettings",
    ],
)
def test_a_family_that_is_named_is_noticed(code):
    assert list(mentions(ast.parse(code), words_of("locomotion")))


def test_a_new_family_is_its_folder_and_one_registry_line(tmp_path):
    (tmp_path / "crawling").mkdir()
    (tmp_path / "crawling/family.py").write_text(
        "from footwork.formats.settings import Settings\n"
        "from footwork.tasks.entry import Entry\n"
        "def crawl(*_):\n"
        "    from tests.tasks import toys\n"
        "    return toys.crawl(episode_s=0.1)\n"
        "TASKS = {'crawl': Entry('Crawl', crawl, None, Settings(), None, False)}\n"
    )
    program = f"""
import footwork.tasks, footwork.tasks.registry as registry
footwork.tasks.__path__.append({str(tmp_path)!r})
registry.FAMILIES["crawling"] = ("crawl",)

import gymnasium
from footwork.cli import main
gymnasium.make("footwork/crawl-v0").reset()
for line in ("list", "train crawl --steps 64 --envs 4 --out run", "eval run", "check run --levels 0"):
    assert main(line.split()) == 0, line
"""
    env = os.environ | {"PYTHONPATH": str(SOURCE.parent)}
    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert run.returncode == 0 and "Crawl" in run.stdout, run.stderr


def undocumented(path, tree):
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name[0] != "_":
            if not ast.get_docstring(node) and "overload" not in map(ast.unparse, node.decorator_list):
                yield node.name
            methods = [
                x for x in node.body if isinstance(x, ast.FunctionDef) and isinstance(node, ast.ClassDef)
            ]
            documented = {x.name for x in methods if ast.get_docstring(x)}
            for name in {x.name for x in methods if x.name[0] != "_"} - documented:
                if not (node.bases and overrides(path, node.name, name)):
                    yield f"{node.name}.{name}"


def overrides(path, cls, method):
    try:
        module = importlib.import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    except ImportError:  # of an extra that is not installed
        return True
    return any(
        inspect.getdoc(getattr(x, method)) for x in getattr(module, cls).__mro__[1:] if hasattr(x, method)
    )


def test_every_public_class_and_function_has_a_docstring():
    assert not [
        f"{p.relative_to(SOURCE)}: {name}" for p, tree in TREES.items() for name in undocumented(p, tree)
    ]
