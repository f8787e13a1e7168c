"""Checking that Spark has a connector for a path's file system."""

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from groupcheck.errors import InputError
from groupcheck.spark import private_api
from groupcheck.store import storage


def check_file_system(spark: SparkSession, path: str) -> None:
    """Refuse a path whose scheme Spark cannot read. s3:// is given the S3A connector, unless another is set."""
    if storage.is_local(path):
        return
    hadoop = private_api.hadoop_configuration(spark)
    hadoop.setIfUnset("fs.s3.impl", "org.apache.hadoop.fs.s3a.S3AFileSystem")  # Hadoop itself knows only s3a://
    scheme = path.partition(":")[0]
    try:
        private_api.java_packages(spark).org.apache.hadoop.fs.FileSystem.getFileSystemClass(scheme, hadoop)
    except Py4JJavaError:
        raise InputError(
            f"This Spark cannot read {scheme}:// paths. Add Hadoop's connector for them (hadoop-aws for S3) "
            "to spark.jars.packages, or choose another --workingPath."
        ) from None
