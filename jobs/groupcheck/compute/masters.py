"""Spark's master URLs."""

import os
import re

LOOPBACK = "127.0.0.1"
BIND_VARIABLE = "SPARK_LOCAL_IP"
EXAMPLES = "local[*], spark://HOST:PORT or yarn"
_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|local-cluster\[.+\]|yarn|spark://.+:\d+|k8s://.+")


def is_under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def is_master(master: str) -> bool:
    return bool(_MASTER.fullmatch(master))


def is_local_master(master: str) -> bool:
    return master == "local" or master.startswith("local[")


def is_one_machine(master: str) -> bool:
    return is_local_master(master) or master.startswith("local-cluster[")


def loopback_variables(master: str) -> dict[str, str]:
    """What to start a JVM with, so that on one machine all of Spark's servers listen on loopback."""
    return {BIND_VARIABLE: LOOPBACK} if is_one_machine(master) else {}
