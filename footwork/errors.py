"""Errors that are the user's to fix."""

import difflib
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""


def closest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that was most likely meant, whatever the letter case."""
    folded = {other.casefold(): other for other in known}
    close = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`."""
    names = sorted(known)
    hint = f"did you mean {close!r}? " if (close := closest(name, names)) else ""
    return UserError(f"unknown {kind} {name!r}; {hint}choose from: {', '.join(names)}")


def one_line(error: object, most: int = 300) -> str:
    """Another library's message on one line, cut to at most this many characters."""
    return " ".join(str(error).split())[:most]


def without_secrets(source: object) -> str:
    """An address without its user, password and query, for messages and logs."""
    scheme, mark, rest = str(source).partition("://")
    place, _, query = rest.partition("?")
    # With an @ after a ?, either side may be part of a password or a token.
    return scheme + mark + ("..." if "@" in query else place.rpartition("@")[2])


def require_posix(what: str) -> None:
    """Refuse, on Windows, what needs a POSIX terminal, signals or process groups."""
    if not hasattr(os, "setsid"):
        raise UserError(f"{what} needs Linux or macOS; on Windows, run it under WSL")


@contextmanager
def optional(extra: str) -> Iterator[None]:
    """Turn a failed import in this block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"this needs the package {error.name}; {_how_to_install(extra)}") from error


def _how_to_install(extra: str) -> str:
    """The advice that fits the way in which footwork was installed: a URL or a wheel leaves no clone."""
    from importlib import metadata

    installed = next(iter(metadata.distributions(name="footwork")), None)
    if installed is None or '"dir_info"' in (installed.read_text("direct_url.json") or '"dir_info"'):
        return f'in the clone, run: pip install ".[{extra}]"'
    # This Python's own pip reads the extra from the installed footwork, and looks for no other.
    return f'run: {shlex.quote(sys.executable)} -m pip install "footwork[{extra}]"'
