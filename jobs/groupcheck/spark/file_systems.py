"""Making Spark reach a store in the same way as pyarrow, and checking that it has a connector for it."""

import os
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from groupcheck.errors import InputError
from groupcheck.spark import private_api
from groupcheck.store import uris


def check_file_system(spark: SparkSession, path: str) -> None:
    """Refuse a path whose scheme Spark cannot read. s3:// is given the S3A connector, unless another is set."""
    scheme = uris.split(path)[0]
    if not scheme:
        return
    hadoop = private_api.hadoop_configuration(spark)
    if scheme in ("s3", "s3a"):
        _configure_s3(hadoop)
    try:
        private_api.java_packages(spark).org.apache.hadoop.fs.FileSystem.getFileSystemClass(scheme, hadoop)
    except Py4JJavaError:
        raise InputError(
            f"This Spark cannot read {scheme}:// paths, such as {path}. Add Hadoop's connector for them "
            "(hadoop-aws for S3) to spark.jars.packages, or choose another path."
        ) from None


def _configure_s3(hadoop: Any) -> None:
    """Fill in from the AWS variables what the site's Hadoop settings leave at the default. Spark does so for keys."""
    endpoint = uris.s3_endpoint()
    settings = {
        "fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem",  # Hadoop itself knows only s3a://
        "fs.s3a.endpoint": endpoint,
        "fs.s3a.endpoint.region": os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
        "fs.s3a.path.style.access": endpoint and "true",
    }
    for key, value in settings.items():
        if value and list(hadoop.getPropertySources(key) or ()) in ([], ["core-default.xml"]):
            hadoop.set(key, value)
