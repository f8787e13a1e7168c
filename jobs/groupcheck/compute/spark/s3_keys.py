"""Bringing the AWS keys to the Python workers, which read and write S3 themselves."""

import os

from defusedxml import ElementTree
from pyspark.sql import SparkSession

from groupcheck.store import uris

_S3_SCHEMES = ("s3", "s3a")
_S3_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# The submitter's Hadoop settings, in the folder that a driver on YARN starts in. Only the job's user can read them.
_SUBMITTED_SETTINGS = "__spark_conf__/__spark_hadoop_conf__.xml"


def share_s3_keys(spark: SparkSession, *paths: str | None) -> None:
    """If a path is on S3, give the AWS keys to the Python workers of the queries that are planned from now on.

    They travel inside each task. As spark.executorEnv they would be in every container's start script, which YARN logs.
    """
    if any(path and uris.split(path)[0] in _S3_SCHEMES for path in paths):
        for name in os.environ.keys() & _S3_KEYS:
            spark.sparkContext.environment.setdefault(name, os.environ[name])


def take_s3_keys_of_submitter() -> None:
    """In YARN's cluster mode, restore the variables that Spark turned into fs.s3a settings where it was submitted."""
    if not os.path.isfile(_SUBMITTED_SETTINGS) or os.environ.keys() & _S3_KEYS:
        return
    for setting in ElementTree.parse(_SUBMITTED_SETTINGS).iter("property"):
        if (name := setting.findtext("source", "").rpartition(" ")[2]) in _S3_KEYS:
            os.environ[name] = setting.findtext("value", "")
