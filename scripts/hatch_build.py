"""A build hook that puts each script in jobs/ into the wheel, because pyproject.toml cannot name them by a glob."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class JobScripts(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for script in Path(self.root, "jobs").glob("*.py"):
            build_data["force_include"][str(script)] = f"groupcheck/_assets/jobs/{script.name}"
