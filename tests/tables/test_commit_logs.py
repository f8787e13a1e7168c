"""Only the files that a Spark job committed, and has not removed since, are read."""

import json

import pytest

from groupcheck.errors import InputError
from groupcheck.tables.table_files import TableFiles
from helpers import write_json, write_lines


def names(path) -> list[str]:
    return [file.rpartition("/")[2] for file in TableFiles.find(str(path), "records").files]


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
