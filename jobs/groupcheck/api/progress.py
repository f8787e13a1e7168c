"""Showing a run in Python's own words: frames rather than their files, and arguments rather than flags."""

import logging
import re
import sys
from collections.abc import Sequence
from html import escape
from typing import Any, Self

from pydantic.alias_generators import to_snake

from groupcheck.api.workspace import Workspace
from groupcheck.console import PROGRESS

_STEP = re.compile(r"\[(\d+)/(\d+)\] (\w+)")
_DOING = {
    "build_groups": "checking the frames and closing the links into groups",
    "build_dataset": "comparing the records",
    "train": "training the model",
    "score": "scoring the groups",
    "repair": "splitting and joining",
    "report": "writing the report",
}


class Wording:
    def __init__(self, space: Workspace, flags: Sequence[str]) -> None:
        self._space, self._flag = space, re.compile(rf"--({'|'.join(flags)})\b(?: (false|true|[\d.]*\d)\b)?")

    def __call__(self, message: str) -> str:
        for name, folder in self._space.folders.items():
            files, frame = rf"{re.escape(folder)}\b(/part-\d+\.parquet)?", f"frame of {name}".replace("\\", r"\\")
            message = re.sub(rf"(?:^|(?<=\. )){files}", f"The {frame}", message)
            message = re.sub(files, f"the {frame}", message)
        message = message.replace(self._space.frames, self._space.root)
        if not self._space.is_kept:
            message = message.replace(self._space.root, "working_path")
        return self._flag.sub(lambda flag: to_snake(flag[1]) + (f"={flag[2].title()}" if flag[2] else ""), message)


class Progress(logging.Handler):
    """In a notebook, one bar that goes when the run ends. Elsewhere, a line for each step on standard error."""

    def __init__(self, wording: Wording, is_shown: bool) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self._wording, self._doing, self._share = wording, "", 0.0
        self._display = _notebook_display() if is_shown else None
        self._stream = sys.stderr if is_shown and not self._display else None

    def __enter__(self) -> Self:
        self._show("reading the frames", 0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.update({"text/plain": "", "text/html": ""}, raw=True)

    def emit(self, record: logging.LogRecord) -> None:
        line = self._wording(record.getMessage()).strip()
        if record.levelno > PROGRESS:
            self.warnings.append(line.removeprefix("warning: "))
            self._print(line)
        elif step := _STEP.match(line):
            self._show(_DOING[step[3]], int(step[1]) / (int(step[2]) + 1))
        elif record.levelno == PROGRESS and "working_path" not in line and not re.match(r"\w+ took \d", line):
            self._draw(line)

    def _show(self, doing: str, share: float) -> None:
        self._doing, self._share = doing, share
        self._print(doing)
        self._draw("")

    def _print(self, line: str) -> None:
        if self._stream:
            print(f"groupcheck: {line}", file=self._stream, flush=True)

    def _draw(self, detail: str) -> None:
        if self._display:
            bar = f'<progress value="{self._share:.2f}"></progress> {self._doing}<br>'
            bar += f"<small>{escape(detail)}&nbsp;</small>"
            self._display.update({"text/plain": self._doing, "text/html": bar}, raw=True)


def _notebook_display() -> Any:
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return ipython.display.display({"text/plain": ""}, raw=True, display_id=True)
    return None
