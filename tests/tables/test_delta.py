"""Delta tables that Spark changed in place, against the rows that Spark read from them. See delta_by_spark.py."""

import json
import random
import shutil
import zipfile
import zlib
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from pyroaring import BitMap64
from table_rows import assert_reads_as, pieces, rows, whole_rows

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables import file_splits
from helpers import write_lines

TABLES = ["vectors", "row_groups", "by_name", "by_id", "widened"]


@pytest.fixture
def lake(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("delta_by_spark.zip")) as archive:
        archive.extractall(folder := tmp_path / "São lake")
    return folder


def sparks_rows(lake, name):
    """Without the maps, which no config can name."""
    table = pq.read_table(lake / f"{name}.parquet")
    return table.select([field.name for field in table.schema if not pa.types.is_map(field.type)])


@pytest.mark.parametrize("name", TABLES)
def test_the_rows_are_those_that_spark_reads(lake, name):
    assert_reads_as(sparks_rows(lake, name), lake, lake / name)


@pytest.mark.parametrize("name", ["row_groups", "by_name", "by_id", "widened"])
def test_all_columns_come_with_the_tables_names_and_types(lake, name):
    expected = pq.read_table(lake / f"{name}.parquet").sort_by("id")
    partitions = ["block", "day"] if name.startswith("by_") else []
    assert whole_rows(lake / name) == expected.drop_columns(partitions).to_pylist()


@pytest.mark.parametrize("piece_bytes", [300, 1000, 2500])
def test_each_piece_of_a_file_loses_its_own_deleted_rows(lake, monkeypatch, piece_bytes):
    monkeypatch.setattr(file_splits, "PIECE_BYTES", piece_bytes)
    assert sum(bool(list(piece.read_all([]))) for piece in pieces(lake / "row_groups")) > 3
    assert_reads_as(sparks_rows(lake, "row_groups"), lake, lake / "row_groups")


def test_on_s3_and_through_a_link_and_in_one_partition(lake, bucket):
    storage.copy(str(lake / "vectors"), f"{bucket}/my lake/vectors")
    (lake / "link").symlink_to(lake / "vectors")
    for path in (f"{bucket}/my lake/vectors", f"{bucket}/my lake/vectors".replace("s3:", "s3a:"), lake / "link"):
        assert_reads_as(sparks_rows(lake, "vectors"), lake, path)
    assert rows(lake / "vectors/block=a b", "id", "name") == [("3", "changed"), ("6", "n6"), ("9", "n9")]


def write_table(tmp_path, count, vector):
    pq.write_table(pa.table({"id": range(count)}), part := tmp_path / "part.parquet", row_group_size=40_000)
    column = {"name": "id", "type": "long", "nullable": True, "metadata": {}}
    metadata = {"id": "1", "format": {"provider": "parquet", "options": {}}, "partitionColumns": []}
    metadata |= {"schemaString": json.dumps({"type": "struct", "fields": [column]}), "configuration": {}}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
    added = {"path": "part.parquet", "partitionValues": {}, "size": part.stat().st_size, "modificationTime": 1}
    added |= {"dataChange": True, "stats": json.dumps({"numRecords": count}), "deletionVector": vector}
    (tmp_path / "_delta_log").mkdir()
    write_lines(tmp_path / f"_delta_log/{0:020}.json", [{"protocol": protocol}, {"metaData": metadata}, {"add": added}])


def test_a_deletion_vector_within_the_log(tmp_path):
    """Spark writes none of these. This one marks the rows of the example in Delta's protocol."""
    vector = {"storageType": "i", "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"}
    write_table(tmp_path, 40, vector | {"sizeInBytes": 44, "cardinality": 6})
    assert [row["id"] for row in whole_rows(tmp_path)] == sorted(set(range(40)) - {3, 4, 7, 11, 18, 29})


@pytest.mark.parametrize(
    ("files", "damage", "cause"),
    [
        ("deletion_vector_*", None, "deletion_vector_"),
        ("deletion_vector_*", lambda data: data[:-6] + b"\xff" + data[-5:], "fails its checksum"),
        ("*/*.parquet", None, "which its log lists"),
        ("*/*.parquet", lambda data: data[:-20], "intact"),
        ("_delta_log/*2.json", lambda data: data[:-20], "Cannot read the Delta table"),
        ("_delta_log/*2.json", None, "Cannot read the Delta table"),
        ("_delta_log/*.json", lambda data: data.replace(b'"deletionVectors"', b'"timeTravel9"'), "timeTravel9"),
    ],
)
def test_damage_is_named(lake, files, damage, cause):
    for file in (lake / "vectors").glob(files):
        file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.raises(InputError, match=cause):
        rows(lake / "vectors", "id")


def test_a_table_with_features_but_no_deleted_rows(lake):
    for commit in lake.glob("vectors/_delta_log/*[123].json"):
        commit.unlink()
    assert [row["id"] for row in whole_rows(lake / "vectors")] == list(range(12))


def test_rows_stay_deleted_after_deletion_vectors_are_turned_off(lake):
    last, setting = max(lake.glob("vectors/_delta_log/*.json")), '"delta.enableDeletionVectors":'
    assert setting in last.read_text()
    last.write_text(last.read_text().replace(f'{setting}"true"', f'{setting}"false"'))
    assert_reads_as(sparks_rows(lake, "vectors"), lake, lake / "vectors")


@pytest.mark.parametrize("seed", range(3))
def test_long_vectors_against_delta_rs(tmp_path, seed):
    """Dense runs and sparse rows, past the 65,536 of one container."""
    pick = random.Random(seed)
    gone = BitMap64([*pick.sample(range(150_000), 10 ** (seed + 2)), *range(60_000, pick.randrange(60_000, 90_000))])
    gone.run_optimize()
    data = (1681511377).to_bytes(4, "little") + gone.serialize()
    (tmp_path / "ab").mkdir()
    stored = b"\1" + len(data).to_bytes(4, "big") + data + zlib.crc32(data).to_bytes(4, "big")
    (tmp_path / f"ab/deletion_vector_{UUID(int=0)}.bin").write_bytes(stored)
    vector = {"storageType": "u", "pathOrInlineDv": "ab" + "0" * 20, "offset": 1}
    write_table(tmp_path, 150_000, vector | {"sizeInBytes": len(data), "cardinality": len(gone)})
    expected = DeltaTable(tmp_path).to_pyarrow_table(engine="datafusion")["id"].to_pylist()
    found = [some.written["id"] for piece in pieces(tmp_path) for some in piece.read_all([])]
    assert pa.chunked_array(found).to_pylist() == sorted(expected) and len(expected) == 150_000 - len(gone)


def test_a_folder_that_needs_quoting(lake):
    shutil.move(lake / "vectors", path := lake / "100% #1?")
    assert_reads_as(sparks_rows(lake, "vectors"), lake, path)
