"""Starting one of the package's modules in a process of its own."""

import os
import sys
from pathlib import Path


def module_command(name: str, *arguments: str) -> list[str]:
    """-P keeps the current folder off the import path, where a user's random.py would take the place of Python's."""
    return [sys.executable, "-P", "-m", name, *arguments]


def same_imports() -> dict[str, str]:
    """The variable with which it imports what this process does. A job's script and Airflow each add to sys.path."""
    home, folders = str(Path(__file__).parents[2]), list(filter(None, sys.path))
    return {"PYTHONPATH": os.pathsep.join(folders if home in folders else [home, *folders])}
