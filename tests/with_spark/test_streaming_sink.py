"""Of a sink that Spark streamed to, only the files that it committed are read."""

import json
import shutil

import pytest

from export_site import exported, finished_run
from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.grouping.raw_tables import read_table
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn
from helpers import run_cli, write_lines

LOG_SETTINGS = {"compactInterval": "2", "cleanupDelay": "0"}


def names(path) -> list[str]:
    return [file.rpartition("/")[2] for file in TableFiles.find(str(path), "records").files]


def stream_to(spark, sink, form: str, batches: int) -> None:
    (queue := sink.parent / "queue").mkdir()
    for batch in range(batches):
        write_lines(queue / f"{batch}.json", [{"id": f"r{batch}", "name": 'A "B"', "day": f"1:{batch % 2} x"}])
    settings = {f"spark.sql.streaming.fileSink.log.{key}": value for key, value in LOG_SETTINGS.items()}
    for key, value in (settings := settings | {"spark.sql.streaming.minBatchesToRetain": "1"}).items():
        spark.conf.set(key, value)
    try:
        rows = spark.readStream.option("maxFilesPerTrigger", 1).json(str(queue), "id string, name string, day string")
        writer = rows.writeStream.partitionBy("day").trigger(availableNow=True).option("header", True)
        writer.start(str(sink), form, checkpointLocation=str(sink.parent / "checkpoint")).awaitTermination()
    finally:
        for key in settings:
            spark.conf.unset(key)


@pytest.mark.parametrize("form", ["parquet", pytest.param("csv", marks=pytest.mark.slow)])
def test_every_reader_takes_a_streaming_sink_as_spark_does(spark, job, tmp_path, form):
    stream_to(spark, sink := tmp_path / "my sink", form, batches=5)
    assert not (sink / "_spark_metadata/0").exists() and (sink / "_spark_metadata/3.compact").exists()
    uncommitted = spark.createDataFrame([("left over", "C", "c", "1:0 x")], ["id", "name", "other", "day"]).coalesce(1)
    uncommitted.write.partitionBy("day").option("header", True).save(str(tmp_path / "failed"), form)
    shutil.copytree(tmp_path / "failed", sink, dirs_exist_ok=True)
    ids = sorted(row.id for row in spark.read.option("header", True).load(str(sink), form).collect())
    assert ids == [f"r{batch}" for batch in range(5)]

    (tmp_path / "links.csv").write_text("source,target\nr0,r1\n")
    assert run_cli("init", sink, tmp_path / "links.csv", "--config", tmp_path / "config.json").code == 0
    config = json.loads((tmp_path / "config.json").read_text())
    assert "other" not in config["fields"]
    assert "5 records" in run_cli("check", "--config", tmp_path / "config.json").out
    source = TableFiles.find(Table(path=str(sink), escape=config["records"].get("escape")), "records")
    assert sorted(job.collect(read_table(job, source, [WantedColumn("id", "id", "")])[0])["id"].to_pylist()) == ids
    rows = exported(finished_run(tmp_path, sink, escape=source.escape), "all.parquet")
    assert sorted(rows["id"].to_pylist()) == ids and set(rows["name"].to_pylist()) == {'A "B"'}

    moved = sink.rename(tmp_path / "moved")
    assert len(names(moved)) == len(names(f"{moved}/*/*.{form}")) == 5 and len(names(moved / "day=1%3A0 x")) == 3
    shutil.rmtree(moved / "day=1%3A0 x")
    with pytest.raises(InputError, match="which its log lists"):
        names(moved)
    assert len(names(f"{moved}/*")) == 2
