"""Only the files that a Spark job committed, and has not removed since, are read."""

import json
import shutil

import pytest

from export_site import exported, finished_run
from groupcheck.compute.spark.ingest.scan import read_source
from groupcheck.errors import InputError
from groupcheck.tables.table_files import TableFiles, WantedColumn
from helpers import run_cli, write_json, write_lines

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
def test_every_reader_takes_a_streaming_sink_as_spark_does(spark, tmp_path, form):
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
    source = TableFiles.find(str(sink), "records", config["records"].get("escape"))
    assert sorted(row.id for row in read_source(spark, source, [WantedColumn("id", "id", "")]).collect()) == ids
    rows = exported(finished_run(tmp_path, sink, escape=source.escape), "all.parquet")
    assert sorted(rows["id"].to_pylist()) == ids and set(rows["name"].to_pylist()) == {'A "B"'}

    moved = sink.rename(tmp_path / "moved")
    assert len(names(moved)) == len(names(f"{moved}/*/*.{form}")) == 5 and len(names(moved / "day=1%3A0 x")) == 3
    shutil.rmtree(moved / "day=1%3A0 x")
    with pytest.raises(InputError, match="which its log lists"):
        names(moved)
    assert len(names(f"{moved}/*")) == 2


def test_a_stream_may_go_on_but_its_log_must_be_whole(tmp_path):
    def commit(batch: int, name: str, action: str = "add") -> None:
        write_lines(tmp_path / name, [{"id": 1}])
        entry = {"path": (tmp_path / name).as_uri(), "action": action}
        (tmp_path / f"_spark_metadata/{batch}").write_text(f"v1\n{json.dumps(entry)}")

    (tmp_path / "_spark_metadata").mkdir()
    commit(0, "a.json")
    source = TableFiles.find(str(tmp_path), "records")
    commit(1, "b.json")
    commit(2, "a.json", "delete")
    assert names(tmp_path) == ["b.json"] and len(source.files) == 1
    commit(4, "c.json")
    with pytest.raises(InputError, match="lacks batch 3"):
        names(tmp_path)
    (tmp_path / "_spark_metadata/3").write_text('v1\n{"path": "fi')
    with pytest.raises(InputError, match=r"Cannot read .*/3, which says"):
        names(tmp_path)
    (tmp_path / "_spark_metadata/3").write_text("v1")
    source = TableFiles.find(str(tmp_path), "records")
    commit(5, "d.json")
    source.check_unchanged()


def test_a_transaction_on_databricks_counts_once_it_is_committed(tmp_path):
    (folder := tmp_path / "day=1").mkdir()
    old, new, retried, pending, vacuumed = (f"part-{at}-tid-{tid}-u.csv" for at, tid in enumerate([11, 22, 22, 33, 44]))
    for name in (old, new, retried, pending, vacuumed, "plain.csv"):
        (folder / name).write_text("id\n1\n")
    for marker in ("_started_22", "_started_33", "_committed_33"):
        (folder / marker).touch()
    write_json(folder / "_committed_11", {"added": [old], "removed": []})
    write_json(folder / "_committed_22", {"added": [new], "removed": [old, "plain.csv"]})
    write_json(folder / "_committed_vacuum5", {"added": [], "removed": ["_committed_44"]})
    assert names(tmp_path) == names(f"{folder}/*.csv") == [new, vacuumed]
    (source := TableFiles.find(str(tmp_path), "records")).check_unchanged()
    write_json(folder / "_committed_33", {"added": [pending], "removed": [new]})
    assert names(tmp_path) == [pending, vacuumed]
    with pytest.raises(InputError, match="changed while"):
        source.check_unchanged()
    (folder / "_committed_33").write_text('{"added": [')
    with pytest.raises(InputError, match=r"Cannot read .*_committed_33"):
        names(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["base_0000002/000000_0", "delta_0000001_0000001_0000/000000_0"], "transactional Hive table"),
        (["a.csv", "b.csv._COPYING_"], "still being copied"),
    ],
)
def test_a_folder_whose_current_rows_cannot_be_told_is_refused(tmp_path, files, message):
    for name in files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("id\n1\n")
    with pytest.raises(InputError, match=message):
        names(tmp_path)
