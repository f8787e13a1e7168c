"""The `groupcheck` command and its subcommands."""

from groupcheck.cli.commands import main

__all__ = ["main"]
