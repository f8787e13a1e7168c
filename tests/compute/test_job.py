"""What a Job does with tables in partitions, against pandas on the whole table."""

import os
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from built_groups import spread
from groupcheck.compute import blocks
from groupcheck.compute import job as jobs
from groupcheck.compute.arrow import first_within, tuples_in
from groupcheck.compute.stage import PartitionNumber, Routed, Shuffled, View, by_key
from random_tables import SCHEMA, frame_of, random_table, rows_in


@pytest.fixture(params=[1, 2, 7], ids="{} partitions".format)
def job(job, request):
    return replace(job, partitions=request.param)


@pytest.fixture(params=[0, 3, 300], ids="{} rows".format)
def rows(request):
    return random_table(request.param, seed=request.param)


@pytest.mark.parametrize("key", [["word"], ["small"], ["word", "small"]], ids="+".join)
def test_a_shuffle_keeps_every_row_and_brings_equal_keys_together(job, rows, key, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 300)
    shuffled = job.shuffle(spread(job, rows), *key)
    found = job.collect(shuffled)
    assert rows_in(found) == rows_in(rows) and found.schema == SCHEMA and shuffled.rows == len(rows)
    held = job.map(lambda some: set(tuples_in(some, key)), shuffled)
    assert sum(map(len, held)) == len(set(tuples_in(rows, key)))
    assert job.shuffle(shuffled, *key) is shuffled
    # Another table with these keys lies beside it.
    other = job.shuffle(spread(job, rows[1::2]), *key)
    assert all(job.map(lambda some, more: set(tuples_in(some, key)) <= set(tuples_in(more, key)), other, shuffled))


def test_a_function_may_return_several_things_and_send_rows_anywhere(job, rows):
    def route(some, partition):
        return Routed(some), Routed(some, 9), Routed(some, some["small"].to_numpy() + 2), partition

    def ids_in(table):
        found = job.map(lambda some, at: [(each, at) for each in some["id"].to_pylist()], table, PartitionNumber())
        return dict(pair for pairs in found for pair in pairs)

    stayed, sent, dealt, numbers = job.map(route, spread(job, rows), PartitionNumber())
    ids = rows["id"].to_pylist()
    assert ids_in(stayed) == {each: at % job.partitions for at, each in enumerate(ids)}
    assert ids_in(sent) == dict.fromkeys(ids, 9)
    assert ids_in(dealt) == {each: small + 2 for each, small in tuples_in(rows, ["id", "small"])}
    assert numbers == list(range(max(min(job.partitions, len(rows)), 1)))


def test_a_generator_hands_on_all_that_it_yields(job, rows):
    def in_pieces(some):
        for start in range(0, len(some) + 1, 20):
            yield by_key(some[start : start + 20], "word"), len(some[start : start + 20])

    shuffled, counts = job.map(in_pieces, spread(job, rows))
    assert rows_in(job.collect(shuffled)) == rows_in(rows) and sum(counts) == len(rows)


@pytest.mark.parametrize("key", [["word"], ["small", "word"]], ids="+".join)
def test_aggregates(job, rows, key):
    figures = {"n": ("amount", "count"), "total": ("small", "sum"), "least": ("id", "min"), "most": ("amount", "max")}
    expected = frame_of(rows).groupby(key, dropna=False).agg(**figures).reset_index()
    assert rows_in(job.collect(job.aggregate(spread(job, rows), key, figures))) == rows_in(expected)
    assert rows_in(job.collect(job.aggregate(spread(job, rows), key, {}))) == rows_in(expected[key])
    assert job.total(lambda some: {"rows": len(some)}, spread(job, rows)) == {"rows": len(rows)}


@pytest.mark.parametrize("way", ["broadcast", "asked", "asked where it lies", "asked of a view"])
@pytest.mark.parametrize("known", [[], [None, "", "7", "common", "unused"]], ids=len)
def test_a_lookup_leaves_the_rows_where_they_are_and_null_finds_nothing(job, rows, known, way, monkeypatch):
    if way != "broadcast":
        monkeypatch.setattr(jobs, "BROADCAST_BYTES", -1)
    known = known + rows["id"].to_pylist()[::2] * bool(known)
    table = spread(job, pa.table({"key": pa.array(known, pa.string()), "at": pa.array(range(len(known)), pa.int64())}))
    table = {"asked where it lies": job.shuffle(table, "key"), "asked of a view": View(lambda some: some, table)}.get(
        way, table
    )
    places, before = {key: at for at, key in enumerate(known) if key is not None}, spread(job, rows)
    after = job.lookup(before, table, "key", {"word": {"of_word": "at", "found": "key"}, "id": {"of_id": "at"}})
    assert all(job.map(lambda one, other: other.select(SCHEMA.names) == one, before, after))
    for word, name, *added in tuples_in(job.collect(after), ["word", "id", "of_word", "found", "of_id"]):
        assert added == [places.get(word), word if word in places else None, places.get(name)]


def test_the_best_rows_are_those_of_the_whole_table(job, rows):
    table, expected = spread(job, rows), frame_of(rows).sort_values(["amount", "id"], ascending=[False, True])
    for count in (0, 5, 1000):
        assert job.top(table, ["-amount", "id"], count)["id"].to_pylist() == expected.id[:count].tolist()
    best = job.best(table, lambda some: first_within(some, ["small"], ["-amount", "id"], 2))
    assert sorted(best["id"].to_pylist()) == sorted(expected.groupby("small").head(2).id)
    assert rows_in(job.about(table, {"7", "Ż"}, "word")) == rows_in(rows.filter(pc.field("word").isin(["7", "Ż"])))


def test_a_written_table_has_a_file_for_each_partition_however_few_have_rows(job, rows, tmp_path):
    table = job.shuffle(spread(job, rows), "small")
    written = job.write(table, str(tmp_path / "table"), SCHEMA)
    assert job.map(lambda one, other: one == other, table, written) == [True] * job.partitions
    assert rows_in(job.collect(jobs.stored(str(tmp_path / "table"), SCHEMA))) == rows_in(rows)
    assert job.collect(jobs.stored([], SCHEMA)) == job.collect(Shuffled(SCHEMA, ())) == SCHEMA.empty_table()


def test_blocks_are_deleted_once_nothing_can_read_them(job):
    view = View(lambda some: some, spread(job, random_table(50)))
    assert len(job.collect(view)) == 50 and len(os.listdir(job.folder)) == job.partitions
    del view
    assert os.listdir(job.folder) == []
