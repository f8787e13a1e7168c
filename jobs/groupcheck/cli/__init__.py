"""The `groupcheck` command. Start with `commands.main`, which runs the subcommand that was asked for.

The longer subcommands live apart, in `init`, `model_commands` and `tabular_demos`. `without_spark` is a separate entry
point, for training without Spark.
"""

from groupcheck.cli.commands import main

__all__ = ["main"]
