import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck.compute.arrow import tuples_in
from groupcheck.errors import InputError
from groupcheck.grouping.raw_tables import read_table
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn
from helpers import write_lines

WANTED = [WantedColumn("id", "id", "records.id"), WantedColumn("name", "full_name", "fields.full_name")]
ROWS = [("007", "Lee, Ann"), ("NA", 'Bo "B"\nLi'), ("Łódź", None)]
CLEAN = 'id,full_name\n007,"Lee, Ann"\nNA,"Bo ""B""\nLi"\nŁódź,\n'


def read(job, path, wanted=WANTED):
    table, _ = read_table(job, TableFiles.find(str(path), "records"), wanted)
    return sorted(tuples_in(job.collect(table)))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        '\ufeffid;full_name\r\n007;Lee, Ann\r\nNA;"Bo ""B""\nLi"\r\nŁódź;\r\n',
        'Full Name\t ID \nLee, Ann\t007\n"Bo ""B""\nLi"\tNA\n\tŁódź',
        "Export of people, by id\n,\n\n" + CLEAN.replace("\nŁ", "\n\n,\n\ufeffID,full_name\nŁ") + "\n\n",
        'id, full_name\n007, "Lee, Ann"\nNA, "Bo ""B""\nLi"\nŁódź, \n',
    ],
    ids=["clean", "excel", "tabs and other headers", "title and empty rows", "padded"],
)
def test_csv_as_people_save_it(job, tmp_path, text):
    (tmp_path / "r.csv").write_bytes(text.encode())
    assert read(job, tmp_path / "r.csv") == ROWS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id,full_name\n1,Lee, Ann\n", "line 2: 3 cells where the header has 2"),
        (b'id,full_name\n1,"Lee\n2,Li\n', "double quotes"),
        (b"id,fullname\n1,a\n", 'no column "full_name", which fields.full_name names. Did you mean fullname'),
        (b"1,a\n2,b\nid,full_name\n3,c\n", "rows above its header, which is on line 3"),
        (b"id,full_name\n1,a\nfull_name,id\nb,2\n", "line 3: a second header"),
        (b"id,full_name\n1,a\nid,full_name,x\n2,b,c\n3,d,e\n4,f,g\n", "line 4: 3 cells"),
        (b"id,id,full_name\n1,2,a\n", '2 columns called "id"'),
        ("id,full_name\n1,é\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_bad_csv_is_refused(job, tmp_path, data, message):
    (tmp_path / "r.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read(job, tmp_path / "r.csv")


@pytest.mark.parametrize("form", ["csv.gz", "jsonl.gz", "parquet", "gz"])
def test_files_folders_and_globs(job, tmp_path, form):
    folder = tmp_path / "my data [2]"
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    frame = pd.DataFrame(ROWS, columns=["id", "full_name"])
    for number, part in enumerate([frame[:1], frame[1:][["full_name", "id"]]]):
        path = folder / f"part-{number}.{form}"
        if form == "parquet":
            part.to_parquet(path)
        elif form == "csv.gz":
            part.to_csv(path, index=False)
        else:
            path.write_bytes(gzip.compress(part.to_json(orient="records", lines=True).encode() + b"\n"))
    assert read(job, folder) == ROWS
    assert read(job, tmp_path / "my*" / "part-*") == ROWS
    assert read(job, folder / f"part-0.{form}") == ROWS[:1]


def test_json_keeps_long_ids_and_reaches_nested_keys(job, tmp_path):
    rows = [{"ID": 9007199254740993, "paper": {"authors": [{"name": "a"}, {"name": "b"}]}, "x.y": 1.5}]
    path = write_lines(tmp_path / "r.jsonl", rows)
    wanted = [
        WANTED[0],
        WantedColumn("names", "paper.authors.name", "", is_list=True),
        WantedColumn("dotted", "x.y", ""),
    ]
    assert read(job, path, wanted) == [("9007199254740993", ["a", "b"], "1.5")]
    with pytest.raises(InputError, match=r'name one of their keys, such as "paper\.authors\.name"'):
        read(job, path, [WantedColumn("names", "paper.authors", "", is_list=True)])


def test_pythons_nan_in_json_is_empty(job, tmp_path):
    rows = [{"id": 1, "full_name": float("nan")}, {"id": 2, "full_name": "NaN"}, {"id": 3, "full_name": -float("inf")}]
    assert read(job, write_lines(tmp_path / "r.jsonl", rows)) == [("1", None), ("2", "NaN"), ("3", "-Infinity")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1, "full_name": "a"}\n{"id": 2, "fu', '\'{"id": 2, "fu\''),
        (json.dumps([{}]), "array"),
        ('{"id": 1, "full_name": "a"}\n{"id": 2, "Full_Name": "b"}', 'others "Full_Name"'),
        ('{"id": 1, "full_name": "é"}', "not UTF-8"),
    ],
)
def test_bad_json_is_refused(job, tmp_path, text, message):
    (tmp_path / "r.json").write_text(text, encoding="latin-1")
    with pytest.raises(InputError, match=message):
        read(job, tmp_path / "r.json")


def test_parquet_as_pandas_writes_it(job, tmp_path):
    table = pa.table(
        {
            "id": [7.0, 8.0],
            "label": [1.0, float("nan")],
            "born": pa.array([0, 86_400 * 10**9], pa.timestamp("ns")),
            "nothing": pa.nulls(2),
            "block": ["007", "007"],
        }
    )
    pq.write_to_dataset(table, tmp_path / "r", partition_cols=["block"])
    assert read(job, tmp_path / "r", [WantedColumn(name, name, "") for name in table.column_names]) == [
        ("7", "1", "1970-01-01 00:00:00", None, "007"),
        ("8", None, "1970-01-02 00:00:00", None, "007"),
    ]


def test_files_that_cannot_be_read_are_named(job, tmp_path):
    (tmp_path / "a.csv").touch()
    (tmp_path / "b.parquet").write_text("id\n1\n")
    with pytest.raises(InputError, match="mixes CSV"):
        read(job, tmp_path)
    with pytest.raises(InputError, match=r"b\.parquet"):
        read(job, tmp_path / "b.parquet")
    (tmp_path / "c.jsonl.gz").write_bytes(gzip.compress(b'{"id": 1, "full_name": "a"}\n' * 100_000)[:-2000])
    with pytest.raises(InputError, match=r"c\.jsonl\.gz"):
        read(job, tmp_path / "c.jsonl.gz")
