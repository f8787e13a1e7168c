"""Making Spark reach a store in the same way as pyarrow, and checking that it has a connector for it."""

import os
from typing import Any

from defusedxml import ElementTree
from py4j.protocol import Py4JJavaError
from pyspark import SparkFiles
from pyspark.sql import SparkSession

from groupcheck.compute.spark import private_api
from groupcheck.errors import InputError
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


def check_file_system(spark: SparkSession, path: str) -> None:
    """Refuse a path whose scheme Spark cannot read. s3:// is given the S3A connector, unless another is set."""
    scheme = uris.split(path)[0]
    if not scheme:
        return
    hadoop = private_api.hadoop_configuration(spark)
    if scheme in _S3_SCHEMES:
        _configure_s3(hadoop, str(spark.sparkContext.master))
        share_s3_keys(spark, path)
    try:
        private_api.java_packages(spark).org.apache.hadoop.fs.FileSystem.getFileSystemClass(scheme, hadoop)
    except Py4JJavaError:
        raise InputError(
            f"This Spark cannot read {scheme}:// paths, such as {path}. Add Hadoop's connector for them "
            "(hadoop-aws for S3) to spark.jars.packages, or choose another path."
        ) from None


def _configure_s3(hadoop: Any, master: str) -> None:
    """Fill in from the AWS variables what the site's Hadoop settings leave at the default. Spark does so for keys."""
    endpoint = uris.s3_endpoint()
    # Rows wait there to be uploaded, by default open to all in /tmp. These are the private folders of a YARN container,
    # of a standalone executor and of the driver. A pod's /tmp is its own.
    buffer = "${env.LOCAL_DIRS:-${env.SPARK_EXECUTOR_DIRS:-" + SparkFiles.getRootDirectory() + "}}/s3a"
    settings = {
        "fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",  # Hadoop itself knows only s3a://
        "fs.s3a.endpoint": endpoint,
        "fs.s3a.endpoint.region": os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        "fs.s3a.path.style.access": endpoint and "true",
        "fs.s3a.buffer.dir": None if master.startswith("k8s://") else buffer,
    }
    for key, value in settings.items():
        if value and list(hadoop.getPropertySources(key) or ()) in ([], ["core-default.xml"]):
            hadoop.set(key, value)
