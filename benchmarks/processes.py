"""Running groupcheck as a user does, and watching its time and memory."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from groupcheck.compute.rank_processes import run_ranks
from groupcheck.config import load_config
from groupcheck.errors import GroupcheckError

_SAMPLE_SECONDS = 0.1


class Usage(NamedTuple):
    seconds: float
    all_gb: float  # the peak resident memory of all the command's processes together
    largest_gb: float  # the peak of the largest single process
    output: str


def use_loopback() -> None:
    """Make Spark and the ranks talk over the loopback interface, unless the environment names another."""
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


def run_module(*words: object) -> Usage:
    """Run `python -m WORDS` to its end. If it fails, exit with the end of its output."""
    command, started = [sys.executable, "-m", *map(str, words)], time.perf_counter()
    together = largest = 0
    with tempfile.TemporaryFile("w+") as output:
        main = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while main.poll() is None:
            now, peaks = memory_of(main)
            together, largest = max(together, now), max(largest, peaks)
            time.sleep(_SAMPLE_SECONDS)
        output.seek(0)
        usage = Usage(time.perf_counter() - started, together / 1e9, largest / 1e9, output.read())
    if main.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{usage.output[-3000:]}")
    return usage


def memory_of(main: psutil.Process) -> tuple[int, int]:
    """Return the bytes that the process tree holds now, and the highest peak of any one of its processes."""
    sizes = [(0, 0)]
    for process in (main, *main.children(recursive=True)):
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            # Linux keeps each process's own peak, which a sample could miss.
            peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            sizes.append((process.memory_info().rss, int(peak) * 1024))
    return sum(now for now, _ in sizes), max(peak for _, peak in sizes)


def run_on_ranks(count: int, *words: object) -> float:
    """Run `python -m WORDS` as each of `count` ranks on the CPU, and return the seconds that it took."""
    lines, started = list[str](), time.perf_counter()
    try:
        run_ranks(["-m", *map(str, words)], range(count), count, lines.append, variables={"CUDA_VISIBLE_DEVICES": ""})
    except GroupcheckError:
        raise SystemExit("\n".join(lines[-40:])) from None
    return time.perf_counter() - started


def config_with(config: str, path: Path, **sections: Any) -> Path:
    """Write a copy of the config to `path`, with the given sections replaced."""
    path.write_text(json.dumps(load_config(config).model_dump() | sections))
    return path
