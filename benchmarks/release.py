"""Running the first release beside today's code. It is taken from git, so this needs a clone with its history."""

import io
import subprocess
import tarfile
from pathlib import Path

from benchmarks.processes import Usage, run_module

RELEASE = "2abe267"


class Version:
    """Runs the groupcheck command of today's code, or with `of_release` of the release, with outputs in `folder`."""

    def __init__(self, folder: Path, of_release: bool = False) -> None:
        self.folder = folder / ("release" if of_release else "today")
        self.folder.mkdir(parents=True)
        self._environment = {}
        if of_release:
            archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(self.folder / "code", filter="data")
            self._environment = {"PYTHONPATH": str(self.folder / "code/jobs")}

    def groupcheck(self, *words: object, **environment: str) -> Usage:
        return run_module("groupcheck", *words, **self._environment, **environment)

    def run(self, config: object, name: str, *flags: object, **environment: str) -> Usage:
        return self.groupcheck("run", "--config", config, "--workingPath", self.folder / name, *flags, **environment)
