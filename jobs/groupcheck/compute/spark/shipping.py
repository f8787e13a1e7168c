"""The Spark settings that bring executors a packed environment, the variables that they need, and room for Python.

This module does not import PySpark, so that parsing a DAG stays light.
"""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from groupcheck.compute.masters import is_local_master
from groupcheck.errors import InputError
from groupcheck.store import storage

FOLDER = "groupcheck-env"  # Spark unpacks the archive under this name, beside each executor
PYTHON = f"./{FOLDER}/bin/python"
CODE_VARIABLE = "GROUPCHECK_CODE"  # the packed Python refuses to start for a driver with other code
OTHER_CODE = "The packed environment holds another version of groupcheck than the driver"
NOT_INSTALLED = (
    "The cluster's machines have no Python with this groupcheck. Pack this one with groupcheck pack, and name the "
    "archive as environment in the settings file, or in --environment."
)
# YARN and Kubernetes kill a container that outgrows its heap and overhead, and the work is done outside the heap.
_JVM_OVERHEAD_MIB, _TASK_MIB = 384, 1536
_ROOM_BESIDE_HEAP = {f"spark.executor.{name}" for name in ("memoryOverhead", "memoryOverheadFactor", "pyspark.memory")}
ROOM_FOR_DRIVER = {"spark.driver.minMemoryOverhead": "2g"}  # a site's own spark.driver.memoryOverhead overrides it
_ARCHIVES = ("spark.yarn.dist.archives", "spark.archives")
# Variables that name a file are left out, as the file is on this machine. So are secrets: YARN logs these values.
_PASSED_ON = (
    *("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED"),
    *("GROUPCHECK_HDFS_WAIT_SECONDS", "HF_ENDPOINT", "HF_HUB_OFFLINE"),
)


def archive_conf(archive: str | None, master: str, mode: str | None, conf: Mapping[str, str]) -> dict[str, str]:
    """What to add to `conf`, before the job is submitted, to ship the archive that `groupcheck pack` wrote."""
    if not archive or is_local_master(master):
        return {}
    archive = storage.absolute(archive)
    if not storage.is_file(archive):
        raise InputError(f"There is no packed environment at {archive}. Write it with groupcheck pack {archive}")
    # On YARN, spark.archives would make the driver fetch and unpack it too.
    key = _ARCHIVES[master != "yarn"]
    uri = Path(archive).as_uri() if storage.is_local(archive) else archive.replace("s3://", "s3a://", 1)
    added = {key: ",".join(filter(None, [conf.get(key), f"{uri}#{FOLDER}"]))}
    return added | ({"spark.pyspark.driver.python": PYTHON} if mode == "cluster" else {})


def is_shipped(conf: Mapping[str, str]) -> bool:
    return any(entry.endswith(f"#{FOLDER}") for key in _ARCHIVES for entry in conf.get(key, "").split(","))


def room_for_python(conf: Mapping[str, str]) -> dict[str, str]:
    """An executor's overhead, with a Python worker for each of its tasks, unless `conf` has a say in it."""
    if _ROOM_BESIDE_HEAP & conf.keys():
        return {}
    tasks = max(int(conf.get("spark.executor.cores", 1)) // int(conf.get("spark.task.cpus", 1)), 1)
    return {"spark.executor.memoryOverhead": f"{_JVM_OVERHEAD_MIB + tasks * _TASK_MIB}m"}


def variables(prefix: str) -> dict[str, str]:
    """The variables to pass on, as Spark settings that start with `prefix`."""
    found = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {CODE_VARIABLE: code_digest()}
    return {f"{prefix}.{name}": value for name, value in found.items()}


def code_digest() -> str:
    package = Path(__file__).parents[2]
    files = sorted([*package.rglob("*.py"), *package.rglob("*.safetensors")])
    sources = (file for file in files if "_assets" not in file.relative_to(package).parts)
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:16]
