"""Reading the manual: its pages, and their links, code blocks and command lines."""

import re
import shlex
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [x.relative_to(ROOT).as_posix() for x in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))]
SHELLS = ("", "sh", "bash")


@cache
def tokens(text):
    """The text's block tokens, and the inline ones within them."""
    blocks = MarkdownIt().enable("table").parse(text)
    return [x for block in blocks for x in (block, *(block.children or ()))]


def read(page):
    return (ROOT / page).read_text("utf-8")


def anchor(heading):
    """The fragment that GitHub gives a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def anchors(text):
    found = tokens(text)
    names = [anchor(x.content) for before, x in pairwise(found) if before.type == "heading_open"]
    return {f"{x}-{n}" if (n := names[:i].count(x)) else x for i, x in enumerate(names)}


def links(text):
    return [x.attrs.get("href") or x.attrs["src"] for x in tokens(text) if x.type in ("link_open", "image")]


def spans(text):
    """The pieces of code within sentences and tables."""
    return [x.content for x in tokens(text) if x.type == "code_inline"]


def blocks(text, *languages):
    return [x for x in tokens(text) if x.type == "fence" and x.info in languages]


def commands(script):
    """The arguments of each call of footwork in a shell script. A loop gives a call for each value."""
    variables, calls = {}, []
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line)
        if found := re.match(r"(\w+)=(\S+)$|for (\w+) in ([^;]+);", line):
            variables[found[1] or found[3]] = (found[2] or found[4]).split()
        for call in re.findall(r"(?:^|bin/|-m |do |&& )footwork ([^;&|]+)", line):
            name = next((x for x in variables if f"${x}" in call), None)
            for text in [call.replace(f"${name}", x) for x in variables[name]] if name else [call]:
                calls.append([word for word in shlex.split(text) if word != "..."])
    return calls
