"""The manual agrees with the code, as far as that shows without running anything."""

import ast
import inspect
import pkgutil
import re
from importlib.util import find_spec
from urllib.parse import unquote

import pytest

from footwork.cli import eval_command, flags
from footwork.cli.dispatch import COMMANDS
from footwork.errors import UserError
from footwork.formats.settings import overrides
from footwork.sim2real.emulator.registry import DEFAULT_PROTOCOL, GENERIC_PROTOCOL
from footwork.tasks import registry
from tests.docs import pages, reference
from tests.docs.pages import PAGES, ROOT

WRITTEN = [page for page in PAGES if not page.startswith("docs/reference/")]
NOT_PYTHON = {"footwork.drivers", "footwork.protocols", "footwork.checkpoint"}
"""Groups of entry points, and a key of a checkpoint's metadata."""


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_reference_is_current(name):
    is_current = (reference.FOLDER / name).read_text("utf-8") == reference.text_of(name)
    assert is_current, f"docs/reference/{name} is stale; renew it with: {reference.COMMAND}"


def broken_links(text, path):
    for link in (x for x in pages.links(text) if "://" not in x):
        file, _, fragment = unquote(link).partition("#")
        target = path.parent / file if file else path
        if not target.exists() or (fragment and fragment not in pages.anchors(target.read_text("utf-8"))):
            yield link


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    assert not list(broken_links(pages.read(page), ROOT / page))


def test_the_index_lists_every_page():
    listed = {f"docs/{x.partition('#')[0]}" for x in pages.links(pages.read("docs/README.md"))}
    assert not set(PAGES) - listed - {"README.md", "docs/README.md"}


def test_the_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("footwork/**/*.py"), *ROOT.glob("examples/*.*py*"), ROOT / "pyproject.toml"]
    named = {x for path in sources for x in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and not named - set(PAGES)


def task_in(args):
    """The task that a line names. A built-in one stands in for one of the reader's own."""
    if any(word.startswith(registry.GYM) for word in args):
        return "gym:Hopper-v5"
    if args[:1] == ["track"]:
        return "g1-track"
    return next((word for word in args if word in registry.TASKS), "go2-walk")


def parser_for(command, args):
    """The command's parser, given the words that decide which flags it has, and none that names a file."""
    deciding = {x: flags.value_of(x, args) for x in ("--algo", "--method", "--driver", "--protocol")}
    if command == "emulate" and not deciding["--protocol"]:
        deciding["--protocol"] = DEFAULT_PROTOCOL.get("".join(args[:1]), GENERIC_PROTOCOL)
    words = [f"{flag} {x}" for flag, x in deciding.items() if x and not x.isupper() and "." not in x]
    words += ["--pixels"] * ("--pixels" in args) + ["--guide lift"] * ("--guide" in args)
    if command in ("train", "sweep") or (command == "finetune" and task_in(args) != "go2-walk"):
        words.insert(0, task_in(args))
    _, options, fields = reference.parser(" ".join(["footwork", command, *words]))
    if "env" not in fields and "--env" in inspect.getdoc(options) + str(fields.get("task")):
        env = reference.parser(f"footwork train {task_in(args)}")[2]["env"]
        fields = flags.Fields(fields | {"env": env}, *fields.models)
    return options, fields


def parse(command, *args):
    """Raise the parser's error for an unknown flag, a stray word, or a value that its setting refuses."""
    options, fields = parser_for(command, args := list(args))
    if flags.wants_help(args):
        return
    if command == "eval":
        args, _ = eval_command._split_off_policies(args)
    _, given = flags.parse(command, options, args, fields)
    for group in ("env", "learner"):
        if changes := {k.partition(".")[2]: x for k, x in given.items() if k.startswith(f"{group}.")}:
            overrides.apply(fields[group][1], changes)
    for pair in args[args.index("--over") + 1 :] if "--over" in args else ():
        if "=" in pair and fields.key_of(pair.partition("=")[0]) not in dict(fields.leaves()):
            raise UserError(f"{pair} sweeps no setting")


def refused_commands(text):
    for block in pages.blocks(text, *pages.SHELLS):
        for args in pages.commands(block.content):
            try:
                parse(*args)
            except UserError as error:
                yield f"footwork {' '.join(args)}: {error}"


@pytest.mark.parametrize("page", WRITTEN)
def test_every_command_line_parses(page):
    assert not list(refused_commands(pages.read(page)))


def unknown_flags(text):
    """A command within a sentence is often incomplete, so only its flags' names are checked."""
    for span in pages.spans(text):
        if found := re.fullmatch(r"footwork ([a-z-]+)(.*)", span):
            command, args = found[1], found[2].split()
            if command not in COMMANDS:
                yield span
                continue
            fields = parser_for(command, args)[1]
            known = {"help", *dict(fields.leaves())}
            yield from (f"{span}: {x}" for x in args if x[:2] == "--" and fields.key_of(x) not in known)


@pytest.mark.parametrize("page", WRITTEN)
def test_every_command_in_a_sentence_has_its_flags(page):
    assert not list(unknown_flags(pages.read(page)))


def exists(path):
    """The object of a dotted name, or None."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        return None


def python_faults(text):
    """Names that do not resolve, and calls that fit no signature. A block has its page's earlier imports."""
    imported = {"footwork": "footwork"}

    def path_of(node):
        root, dot, rest = ast.unparse(node).partition(".")
        is_plain = isinstance(node, ast.Name | ast.Attribute) and re.fullmatch(r"[\w.]*", rest)
        return imported[root] + dot + rest if is_plain and root in imported else None

    for block in pages.blocks(text, "python"):
        compile(block.content, "the manual", "exec")
        nodes = list(ast.walk(ast.parse(block.content)))
        for node in (x for x in nodes if isinstance(x, ast.Import | ast.ImportFrom)):
            for x in node.names:
                path = f"{node.module}.{x.name}" if isinstance(node, ast.ImportFrom) else x.name
                if path.startswith("isaaclab") and not find_spec("isaaclab"):  # it has its own environment
                    continue
                if exists(path) is None:
                    yield path
                elif path.startswith("footwork"):
                    imported[x.asname or x.name] = path
        for node in nodes:
            if (path := path_of(node)) and exists(path) is None:
                yield path
            elif isinstance(node, ast.Call) and (path := path_of(node.func)) and (called := exists(path)):
                try:
                    inspect.signature(called).bind(*node.args, **{x.arg: x for x in node.keywords if x.arg})
                except TypeError as error:
                    yield f"{path}: {error}"
    for span in pages.spans(text):
        found = re.match(r"footwork(\.\w+)+", span)
        if found and found[0] not in NOT_PYTHON and exists(found[0]) is None:
            yield found[0]


@pytest.mark.parametrize("page", WRITTEN)
def test_the_python_names_resolve(page):
    assert not list(python_faults(pages.read(page)))


def links_from_the_index(text):
    return broken_links(text, ROOT / "docs/README.md")


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (links_from_the_index, "[a](gone.md)"),
        (links_from_the_index, "| a |\n|---|\n| [a](runs.md#gone) |"),
        (refused_commands, "```sh\nfootwork train go2-walk \\\n  --sed 1\n```"),
        (refused_commands, "```sh\nfootwork train lift --env.rewards.feet-slip -1\n```"),
        (refused_commands, "```sh\nfootwork train go2-walk --learner.epochs many\n```"),
        (refused_commands, "```sh\nfootwork sweep go2-walk --over learner.epoch=1,2\n```"),
        (refused_commands, "```sh\nfootwork deploy go2-walk --driver booster --release\n```"),
        (refused_commands, "```sh\nfootwork check go2-walk --env.episode-s 1\n```"),
        (refused_commands, "```sh\nfor x in 1 0; do footwork eval go2-walk --episodes $x; done\n```"),
        (unknown_flags, "Run `footwork check RUN --level 0`."),
        (python_faults, "```python\nfrom footwork.tasks import gone\n```"),
        (python_faults, "```python\nfrom footwork import robots\nrobots.gone()\n```"),
        (python_faults, "```python\nfootwork.evaluate('go2-walk', episode=1)\n```"),
        (python_faults, "Call `footwork.physics.gone()`."),
    ],
)
def test_a_mistake_is_noticed(check, text):
    assert len(list(check(text))) == 1
