"""A cache of `footwork train TASK --help`. Its defaults come from the built task, which takes torch."""

import hashlib
import io
import re
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path

from footwork.formats.files import cache_folder, write_bytes
from footwork.tasks.registry import TASKS


def is_cacheable(args: list[str]) -> bool:
    """Whether a command line asks for a page that depends on footwork's own files alone."""
    tasks = "|".join(map(re.escape, TASKS))
    return bool(re.fullmatch(rf"train( ({tasks}))?( --algo[ =][\w-]+)? (-h|--help)", " ".join(args)))


def show(args: list[str], write_page: Callable[[], object]) -> None:
    """Print the page that `write_page` prints, from the cache if footwork has not changed since."""
    sources = [(x, x.stat()) for x in sorted(Path(__file__).parents[1].rglob("*.py"))]
    state = (
        sys.version,
        shutil.get_terminal_size().columns,
        [(x, s.st_mtime_ns, s.st_size) for x, s in sources],
    )
    path = cache_folder("help") / _digest(repr(args))
    with suppress(OSError, ValueError):
        digest, page = path.read_text("utf-8").split("\n", 1)
        if digest == _digest(repr(state) + page):
            sys.stdout.write(page)
            return
    with redirect_stdout(io.StringIO()) as written, suppress(SystemExit):
        write_page()
    page = written.getvalue()
    with suppress(OSError):  # the cache may be read-only
        write_bytes(path, f"{_digest(repr(state) + page)}\n{page}".encode())
    sys.stdout.write(page)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
