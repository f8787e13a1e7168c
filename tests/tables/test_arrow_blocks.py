"""A block that Arrow parses gives what Python alone gives: the same rows, or the same error."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.tables import csv_files, json_lines, values
from groupcheck.tables.column_lists import table_columns
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.raw_batches import Findings
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn
from helpers import write_lines

SET = FieldConfig(type="set")
WANTED = [WantedColumn("id", "id", "id", role="id"), WantedColumn("a", "a", "a"), WantedColumn("b", "b", "b", True)]


def read(path):
    try:
        (piece,) = pieces_of(TableFiles.find(str(path), "records"))
        rows = [row for batch in piece.read(WANTED, Findings()) for row in batch.to_pylist()]
    except InputError as error:
        return str(error)
    return [row | {"b": row["b"] or None} for row in rows]


def random_csv(pick):
    odd = ['"', '""', ",", "\n", "\r", "\r\n", " ", "\0", "\ufeff", "\u3000", "ID", "a", "B", "Total", "7", "\\"]

    def cell():
        text = "".join(pick.choices(odd, k=pick.randrange(3)))
        return pick.choices(["x", "é", text, '"' + text.replace('"', '""') + '"'], [4, 2, 1, 3])[0]

    lines = [pick.choices([f"{cell()},{cell()},{cell()}", '"ID" ,A,b', "Total,,7"], [30, 1, 1])[0] for _ in range(5)]
    return pick.choice(["\n", "\r\n", "\r"]).join(["id,a,b", *lines]) + pick.choice(["", "\n"])


def random_json(pick):
    cells = ['"x"', '"2024-01-05"', "null", "7", "-0", "true", "[]", '["x", null]', "[7]", "[null]", '"é\\n"']
    odd = ["7.0", "1e2", "NaN", "07", str(2**63), '"\\ud83d"', '"\\udc00"', '"\t"', "{}", "[[7]]", "\r7", "\n7", "'x'"]
    odd += ['7, "a": null', 'null, "b": 7', '7, "A": 7', '7, "c": 7', '7}{"id": 7', "7,", "7} ", "7}\n\n{"]
    usual = {key: pick.choice(cells) for key in ("id", "a", "b")}

    def line():
        row = usual | ({pick.choice([*usual]): pick.choice(cells + odd)} if pick.random() < 0.15 else {})
        return "{" + ", ".join(f'"{key}": {cell}' for key, cell in row.items() if pick.random() < 0.95) + "}"

    return pick.choice(["\n", "\r\n"]).join(line() for _ in range(6)) + pick.choice(["", "\n"])


@pytest.mark.parametrize(
    ("name", "make", "owner"),
    [("r.csv", random_csv, csv_files._BlockParser), ("r.jsonl", random_json, json_lines)],
)
def test_any_file_is_read_alike(tmp_path, monkeypatch, rounds, name, make, owner):
    pick, by_arrow, taken = random.Random(0), owner._by_arrow, []
    monkeypatch.setattr(json_lines, "_SAMPLED_BYTES", 70)
    for _ in range(rounds // 3):
        (tmp_path / name).write_bytes((text := make(pick)).encode())
        monkeypatch.setattr(csv_files, "_BLOCK_CHARACTERS", pick.choice([9, 999]))
        monkeypatch.setattr(owner, "_by_arrow", lambda *_: None)
        expected = read(tmp_path / name)
        monkeypatch.setattr(owner, "_by_arrow", lambda *given: taken.append(by_arrow(*given)) or taken[-1])
        assert read(tmp_path / name) == expected, text
    assert sum(batch is not None for batch in taken) > len(taken) / 5


def test_lists_in_text_are_split_alike(rounds):
    pick = random.Random(0)
    items = [["".join(pick.choices('aé, "\\;[]\n', k=pick.randrange(3))) for _ in range(3)] for _ in range(rounds)]
    texts = [pick.choice([json.dumps(cell, ensure_ascii=False), ";".join(cell), None]) for cell in items]
    expected = [None if text is None else values.items_of(text, SET) for text in texts]
    assert values.split_lists(pa.array(texts), SET).to_pylist() == expected


@pytest.mark.parametrize("fraction", [1, 0.5])
def test_a_tables_columns_and_its_lists_are_found(tmp_path, fraction):
    rows = [{"z": fraction, "v": None, "none": None}, {"z": 2, "v": [fraction], "none": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "r.parquet")
    (tmp_path / "r.csv").write_text("A title\n\nz,v\n1,[1]\n")
    (tmp_path / "json").mkdir()
    write_lines(tmp_path / "json/1.jsonl", [row | {"mixed": [1]} for row in rows])
    write_lines(tmp_path / "json/2.jsonl", [{"late": [], "mixed": 1}])
    found = [
        table_columns(TableFiles.find(str(tmp_path / name), "data"), ["z"], map)
        for name in ("r.parquet", "r.csv", "json")
    ]
    assert found == [
        (["z", "v", "none"], {"v"}),
        (["z", "v"], set()),
        (["late", "mixed", "none", "v", "z"], {"late", "v"}),
    ]
