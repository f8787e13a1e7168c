import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck.config import load_config
from groupcheck.errors import InputError
from groupcheck.tables import required_columns
from helpers import write_json, write_lines

ROWS = [{"id": "1"}, {"ID": "2", "Paper": {"authors": [{"name": "x"}]}}]


def look(folder, path, *fields):
    (folder / "links.csv").write_text("a,b\n")
    tables = {"records": {"path": path, "id": "id"}, "links": {"path": "links.csv", "source": "a", "target": "b"}}
    config = load_config(str(write_json(folder / "c.json", tables | {"fields": dict.fromkeys(fields, "names")})))
    return required_columns.find_sources(config, required_columns.wanted_columns(config, labels_optional=False))[
        "records"
    ].format


def test_a_json_key_may_come_late_and_past_the_limit_is_left_to_the_tasks(tmp_path, monkeypatch):
    write_lines(tmp_path / "r.jsonl", ROWS)
    assert look(tmp_path, "r.jsonl", "paper.authors.name") == "JSON lines"
    with pytest.raises(InputError, match=r"Did you mean Paper\.authors\.name"):
        look(tmp_path, "r.jsonl", "paper.author.name")
    monkeypatch.setattr(required_columns, "_JSON_BYTES", 20)
    assert look(tmp_path, "r.jsonl", "anything") == "JSON lines"


def test_a_parquet_column_may_be_in_a_later_file_or_a_folder_name(tmp_path):
    for number, row in enumerate(ROWS):
        (tmp_path / f"r/block={number}").mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist([row]), tmp_path / f"r/block={number}/part.parquet")
    assert look(tmp_path, "r", "paper.authors.name", "block") == "Parquet"
    with pytest.raises(InputError, match='no column "title"'):
        look(tmp_path, "r", "title")
