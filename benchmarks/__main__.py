"""make bench, or python -m benchmarks [NAME ...]. It exits 1 when a figure misses its bound."""

import argparse
import os
import platform
import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = ("components", "loader", "ranks", "sharing", "pipeline", "giant_group", "scorer")

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; by default all")
parser.add_argument("--config", help="the labelled data for the sharing benchmark; by default a generated sample")
options = parser.parse_args()
if unknown := set(options.names) - set(NAMES):
    parser.error(f"there is no benchmark {unknown.pop()}")

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
all_hold = True
for name in options.names or NAMES:
    with tempfile.TemporaryDirectory(prefix="groupcheck-bench-") as folder:
        for figure in import_module(f"benchmarks.{name}").measure(Path(folder), options):
            print(figure, flush=True)
            all_hold &= figure.holds
sys.exit(not all_hold)
