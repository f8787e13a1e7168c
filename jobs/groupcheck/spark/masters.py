"""Spark's master URLs."""

import re

EXAMPLES = "local[*], spark://HOST:PORT or yarn"
_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|local-cluster\[.+\]|yarn|spark://.+:\d+|k8s://.+")


def is_master(master: str) -> bool:
    return bool(_MASTER.fullmatch(master))


def is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")
