"""The memory that executors ask for, and what the user is told when a task fails."""

import errno
import os

import pytest

from groupcheck.compute.job import Job
from groupcheck.compute.spark.backend import OnSpark
from groupcheck.compute.spark.shipping import room_for_python
from groupcheck.compute.stage import PartitionNumber
from groupcheck.errors import DiskFull, GroupcheckError, InputError, StoreUnavailable, disk_full_as_message


@pytest.fixture
def on_spark(spark, tmp_path):
    return Job(OnSpark(lambda _: spark), str(tmp_path), 1)


@pytest.mark.parametrize(
    ("raised", "kind", "message"),
    [
        (InputError("No such column."), InputError, r"^No such column\.$"),
        (GroupcheckError("It lacks a column."), GroupcheckError, r"^It lacks a column\.$"),
        (OSError(errno.ENOSPC, "full"), DiskFull, "^The disk is full"),
        (StoreUnavailable("hdfs://a", "no answer"), StoreUnavailable, "^hdfs://a is unavailable: no answer. Nothing"),
    ],
)
def test_the_error_of_a_task_keeps_its_kind_and_its_message(on_spark, raised, kind, message):
    def fail(_):
        raise raised

    with pytest.raises(kind, match=message) as caught, disk_full_as_message():
        on_spark.map(fail, PartitionNumber())
    assert caught.type is kind


def test_a_killed_worker_is_put_down_to_memory(on_spark):
    with pytest.raises(GroupcheckError, match=r"lack of memory\. Raise --numPartitions"):
        on_spark.map(lambda _: os.kill(os.getpid(), 9), PartitionNumber())


@pytest.mark.parametrize(
    ("conf", "overhead"),
    [
        ({}, "1920m"),
        ({"spark.executor.cores": "4"}, "6528m"),
        ({"spark.executor.cores": "4", "spark.task.cpus": "2"}, "3456m"),
        ({"spark.executor.memoryOverhead": "1g"}, None),
        ({"spark.executor.memoryOverheadFactor": "0.5"}, None),
        ({"spark.executor.pyspark.memory": "3g"}, None),
    ],
)
def test_an_executor_has_room_for_a_python_worker_in_each_task_unless_the_site_decides(conf, overhead):
    assert room_for_python(conf).get("spark.executor.memoryOverhead") == overhead
