"""Released helpers that drop flags from a command line, which today's parser has no need of."""

import re
from collections.abc import Callable, Container
from itertools import pairwise

from footwork.cli.flags import FLAG
from footwork.cli.task_flags import is_task


def without_env(args: list[str]) -> list[str]:
    """Drop the --env flags and their values from a command line, but keep a TASK that follows them."""
    tasks = [word for before, word in pairwise(args) if not re.fullmatch("--[^=]*", before)]
    return without_flags(args, lambda flag: flag.startswith("--env."), list(filter(is_task, tasks)))


def without_flags(args: list[str], dropped: Callable[[str], bool], always: Container[str] = ()) -> list[str]:
    """Drop some flags and their values from a command line, but keep the words in `always`."""
    kept, keeping = [], True
    for word in args:
        if FLAG.match(word):
            keeping = not dropped(word.partition("=")[0])
        if keeping or word in always:
            kept.append(word)
    return kept
