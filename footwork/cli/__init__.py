"""The `footwork` command. Each command's module is imported only when it runs."""

from footwork.cli.dispatch import main

__all__ = ["main"]
