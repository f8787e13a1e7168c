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

from groupcheck.config import load_config

_SAMPLE_SECONDS = 0.5
_TORCHRUN = ("torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")


class Usage(NamedTuple):
    seconds: float
    all_gb: float  # the peak of the resident memory of all its processes together
    largest_gb: float  # of any one of them
    output: str


def run_module(*words: object, **environment: str) -> Usage:
    command, started = [sys.executable, "-m", *map(str, words)], time.perf_counter()
    together = largest = 0
    with tempfile.TemporaryFile("w+") as output:
        main = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=os.environ | environment)
        while main.poll() is None:
            now, peaks = _memory(main)
            together, largest = max(together, now), max(largest, peaks)
            time.sleep(_SAMPLE_SECONDS)
        output.seek(0)
        usage = Usage(time.perf_counter() - started, together / 1e9, largest / 1e9, output.read())
    if main.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{usage.output[-3000:]}")
    return usage


def _memory(main: psutil.Process) -> tuple[int, int]:
    sizes = [(0, 0)]
    for process in (main, *main.children(recursive=True)):
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            # Linux keeps each process's own peak, which a sample could miss.
            peak = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
            sizes.append((process.memory_info().rss, int(peak) * 1024))
    return sum(now for now, _ in sizes), max(peak for _, peak in sizes)


def torchrun(ranks: int, *words: object) -> Usage:
    return run_module(*_TORCHRUN, f"--nproc-per-node={ranks}", "-m", *words, CUDA_VISIBLE_DEVICES="")


def config_with(config: str, path: Path, **sections: Any) -> Path:
    path.write_text(json.dumps(load_config(config).model_dump() | sections))
    return path
