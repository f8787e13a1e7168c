"""groupcheck.repair on a caller's Spark session. test_oldest_spark.py runs these on Spark 3.5 too."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from unittest.mock import patch

import pandas as pd
import pytest
from pyspark.sql import functions as F

import groupcheck
from groupcheck import InputError
from groupcheck.compute.tether import Tether
from groupcheck.store import storage
from helpers import ROOT
from live_airflow import free_port, wait_for
from sample_frames import as_one_table, in_two_tables, partition, sample_frames
from spark_cluster import SPARK_HOME

RECORDS, LINKS = sample_frames()
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def connect_server(tmp_path_factory):
    """The URL of a Connect server on loopback."""
    folder, port = tmp_path_factory.mktemp("connect"), free_port()
    conf = {"connect.grpc.binding.address": "127.0.0.1", "connect.grpc.binding.port": port, "ui.enabled": "false"}
    options = [f"--conf=spark.{name}={value}" for name, value in conf.items()]
    server = "org.apache.spark.sql.connect.service.SparkConnectServer"
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]", "--class", server, *options, "spark-internal"]
    path = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(ROOT / "jobs")])
    environment = os.environ | {"SPARK_HOME": str(SPARK_HOME), "PYSPARK_PYTHON": sys.executable, "PYTHONPATH": path}
    with ExitStack() as stack, (folder / "log").open("w") as log, Tether(environment=environment):
        stack.callback(subprocess.Popen(command, env=environment, stdout=log, stderr=log, cwd=folder).wait)
        wait_for(lambda: "Connect server started" in (folder / "log").read_text(), 600)
        yield f"sc://127.0.0.1:{port}"


@pytest.fixture(params=["classic", pytest.param("connect", marks=slow)])
def session(request):
    if request.param == "classic":
        yield request.getfixturevalue("spark")
        return
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    url = request.getfixturevalue("connect_server")
    with patch.dict(os.environ, SPARK_CONNECT_MODE_ENABLED="1"):  # as SparkSession.builder.remote leaves it
        connected = ConnectSession.builder.remote(url).create()
        yield connected
        connected.stop()


@pytest.fixture
def temporary(session, tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    return groupcheck.repair(RECORDS, LINKS, working_path=tmp_path_factory.mktemp("embedded") / "run")


def frames(session, folder, records=RECORDS, links=LINKS):
    for name, frame in (("records", records), ("links", links)):
        frame.to_parquet(folder / f"{name}.parquet")
        yield session.read.parquet(str(folder / f"{name}.parquet"))


def local(frame):
    return pd.DataFrame(frame.collect(), columns=frame.columns)


def settings(session):
    return session.sql("SET").collect()


def test_frames_stay_on_the_session_and_give_the_embedded_result(session, embedded, temporary, tmp_path):
    records, links = frames(session, tmp_path)
    records, before = records.withColumn("id", F.col("id").cast("int")).repartition(3), settings(session)
    result = groupcheck.repair(records, links, num_partitions=1)
    assert not list(temporary.glob("groupcheck*")) and settings(session) == before
    assert type(result.entities) is type(records) and result.entities.sparkSession is session
    assert dict(result.entities.dtypes)["record_id"] == dict(result.questions.dtypes)["source"] == "int"
    joined = records.join(result.entities, F.col("id") == F.col("record_id")).select("record_id", "entity_id")
    assert partition(local(joined)) == partition(embedded.entities)
    assert result.counts == embedded.counts and result.cut_links.count() == len(embedded.cut_links)
    assert result.rejected_links.count() == 0 and result.metrics["selfTaught"] == embedded.metrics["selfTaught"]


@slow
def test_a_working_path_is_followed_and_datasets_come_back(session, embedded, tmp_path):
    ends = {"id_l": LINKS["source"], "id_r": LINKS["target"], "source_dataset_l": "a", "source_dataset_r": "a"}
    links = LINKS[["score"]].assign(**ends)
    records, _ = frames(session, tmp_path, RECORDS.assign(**{"source_dataset": "a", "left.out": None}))
    options = {"working_path": tmp_path / "run [1]", "model": f"{embedded.working_path}/model.safetensors"}
    first = local(groupcheck.repair(records, links, **options).entities)
    assert partition(first) == partition(embedded.entities) and set(first["dataset"]) == {"a"}
    second = local(groupcheck.repair(records, links, **options).entities)
    assert sorted(second["record_id"].astype(str) + second["entity_id"]) == sorted(
        first["record_id"].astype(str) + first["entity_id"]
    )


@slow
def test_several_frames_come_back_with_their_names_and_one_type_of_id(session, embedded, tmp_path):
    tables, links = in_two_tables(RECORDS, LINKS)
    crm, billing = frames(session, tmp_path, *tables.values())
    given = {"crm": crm.withColumn("id", F.col("id").cast("int")), "billing": billing.withColumnRenamed("id", "no")}
    result = groupcheck.repair(given, links, model=f"{embedded.working_path}/model.safetensors", num_partitions=1)
    assert result.entities.dtypes[:2] == [("dataset", "string"), ("record_id", "bigint")]
    assert partition(as_one_table(local(result.entities))) == partition(embedded.entities)


@slow
def test_two_ranks_train_where_the_session_can_start_them(session, tmp_path):
    config = {"training": {"workers": 2, "epochs": 1}, "merge": None}
    result = groupcheck.repair(*frames(session, tmp_path, *sample_frames(120, hidden=())), config)
    is_connect = "connect" in type(session).__module__
    assert any("one task trains" in warning for warning in result.warnings) == is_connect
    assert result.metrics["history"] and result.entities.count() == result.counts["records"]


def test_mistakes_are_input_errors(session, temporary, tmp_path):
    records, links = frames(session, tmp_path)
    with pytest.raises(InputError, match="links is a Spark frame"):
        groupcheck.repair(RECORDS, links)
    with pytest.raises(InputError, match="records has no rows"):
        groupcheck.repair(records.limit(0), LINKS)
    with pytest.raises(InputError, match='2 columns called "name"'):
        groupcheck.repair(records.select("id", "name", "name"), links)
    assert not list(temporary.glob("groupcheck*"))


@slow
def test_an_executors_error_speaks_of_the_frame(session, tmp_path):
    records, links = frames(session, tmp_path)
    config = {"fields": {"name": "name"}}
    with pytest.raises(InputError, match=r'^"name" in the frame of records holds objects'):
        groupcheck.repair(records.withColumn("name", F.struct("name")), links, config)


def test_executors_that_cannot_reach_the_folder_are_noticed(session, temporary, tmp_path):
    records, links = frames(session, tmp_path)
    refusal = pytest.raises(InputError, match=r"cannot read and write in a private folder.* Give a working_path")
    with patch.object(storage, "write"), refusal:  # so the driver's file is not where they look
        groupcheck.repair(records, links)
    assert not list(temporary.glob("groupcheck*"))
