"""Files as R, pandas, spreadsheets and table formats write them, through the readers and the parser."""

import random
import uuid
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from one_partition import search_in

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.tables import columns, file_splits, values
from groupcheck.tables.findings import review
from groupcheck.tables.identifiers import markers_for_none
from groupcheck.tables.python_values import read_cells
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn
from helpers import write_lines

ID = WantedColumn("id", "id", "records.id", role="id")
LABEL = WantedColumn("label", "label", "records.label", role="key", markers=markers_for_none(None))


def read(path, *wanted):
    wanted = [WantedColumn(own, own, own) if isinstance(own, str) else own for own in wanted]
    findings = Counter()
    pieces = file_splits.pieces_of(TableFiles.find(str(path), "records"))
    rows = [
        tuple(row.values()) for piece in pieces for batch in piece.read(wanted, findings) for row in batch.to_pylist()
    ]
    review(findings, wanted, str(path))
    return rows


def write(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        write_lines(path, frame.to_dict("records"))
    else:
        frame.to_parquet(path)
    return path


FORMS = pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])


@FORMS
def test_a_key_is_its_whole_number_and_a_marker_is_none(tmp_path, form):
    numbers = write(pd.DataFrame({"label": [7, None, -1, 100000, 2.5]}).assign(id=0), tmp_path / f"a.{form}")
    assert read(numbers, LABEL) == [("7",), (None,), (None,), ("100000",), ("2.5",)]
    written = {"7.00": "7", " 7,0": "7", "1e+05": "100000", "1.0E7": "10000000", "007.0": "007.0", "12e3": "12e3"}
    written |= dict.fromkeys(["NA", "-1.0", "NULL", "\\N", "unknown", "#N/A", " "]) | {"0": "0", "1.10": "1.10"}
    texts = write(pd.DataFrame({"label": list(written)}).assign(id=0), tmp_path / f"b.{form}")
    assert [own for (own,) in read(texts, LABEL)] == list(written.values())
    only_zero = [own for (own,) in read(texts, LABEL._replace(markers=markers_for_none((0,))))]
    assert {"NA", "-1"} <= set(only_zero) and "0" not in only_zero


@pytest.mark.parametrize(
    ("column", "form"),
    [
        ([2.0**53 + 2], "parquet"),
        ([2.0**60], "csv"),
        ([2.0**60], "jsonl"),
        (np.array([2**24 + 2], np.float32), "parquet"),
        (["1.23457E+11"], "csv"),
    ],
)
def test_ids_that_lost_digits_are_refused(tmp_path, column, form):
    path = write(pd.DataFrame({"id": column, "label": column}), tmp_path / f"r.{form}")
    for want in (ID, LABEL):
        with pytest.raises(InputError, match="lost its last digits"):
            read(path, want)


def test_a_thousands_mark_does_not_weld_two_clusters(tmp_path):
    (tmp_path / "r.csv").write_text("id;label\na;1\nb;1.000\nc;1.001\n")
    with pytest.raises(InputError, match="may mean 1 or 1000"):
        read(tmp_path / "r.csv", LABEL)


BERLIN, KEY = ZoneInfo("Europe/Berlin"), uuid.UUID(int=2**127 + 5)
LOGICAL_TYPES = {
    "zoned": (
        pa.array([datetime(1980, 1, 2, tzinfo=BERLIN)], pa.timestamp("ms", "Europe/Berlin")),
        "1980-01-02 00:00:00",
    ),
    "nanoseconds": (pa.array([1_500_000_000], pa.timestamp("ns")), "1970-01-01 00:00:01.5"),
    "old": (pa.array([date(1500, 3, 1)]), "1500-03-01"),
    "time": (pa.array([time(12, 30)]), "12:30:00"),
    "whole": (pa.array([Decimal("70.000")], pa.decimal128(38, 18)), "70"),
    "zero": (pa.array([Decimal(0)], pa.decimal256(50, 10)), "0"),
    "unsigned": (pa.array([2**64 - 1], pa.uint64()), "18446744073709551615"),
    "half": (pa.array([np.float16(1.5)]), "1.5"),
    "single": (pa.array([0.1], pa.float32()), "0.1"),
    "flag": (pa.array([True]), "true"),
    "uuid": (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
    "hash": (pa.array([b"\xff\x00"], pa.binary(2)), "ff00"),
    "bytes": (pa.array(["é".encode()]), "é"),
    "dictionary": (pa.array(["a"]).dictionary_encode(), "a"),
    "json": (pa.array(["[1]"], pa.json_()), "[1]"),
    "duration": (pa.array([timedelta(seconds=5)], pa.duration("s")), "5"),
    "lists": (pa.array([[["a"], None, ["b"]]], pa.large_list(pa.list_(pa.string()))), "a b"),
    "fixed": (pa.array([[1.0, 2.0]], pa.list_(pa.float32(), 2)), "1 2"),
}


def test_every_logical_type_is_read_and_an_unnamed_column_never_matters(tmp_path):
    columns = {name: pa.concat_arrays([own, pa.nulls(1, own.type)]) for name, (own, _) in LOGICAL_TYPES.items()}
    columns["map"] = pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8()))
    columns["inner"] = pa.array([{"far": 2**62, "a": 1}, None], pa.struct({"far": pa.timestamp("us"), "a": pa.int8()}))
    pq.write_table(pa.table(columns), tmp_path / "r.parquet")
    expected = [(*(text for _, text in LOGICAL_TYPES.values()), "1"), (None,) * (len(LOGICAL_TYPES) + 1)]
    assert read(tmp_path / "r.parquet", *LOGICAL_TYPES, "inner.a") == expected
    with pytest.raises(InputError, match="holds objects"):
        read(tmp_path / "r.parquet", "map")

    far = pa.table({"end": pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))})
    pq.write_table(far, tmp_path / "hive.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(tmp_path / "hive.parquet", "end") == [("9999-12-31 00:00:00",)]
    (tmp_path / "r.jsonl").write_text(
        '{"id": 1, "_corrupt_record": "x", "a": {"b": 1, "b": 2}}\n{"id": "\\ud83d", "a": 3}'
    )
    assert read(tmp_path / "r.jsonl", ID) == [("1",), ("?",)]


def test_files_may_differ_in_their_types_and_columns(tmp_path):
    pq.write_table(pa.table({"id": [1], "year": [1990], "tags": [["a", "b"]], "other": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"ID": ["2"], "year": [1990.0], "tags": ["a;b"], "other": [[1]]}), tmp_path / "b.parquet")
    pq.write_table(pa.table({"id": [3.0], "year": pa.nulls(1)}), tmp_path / "c.parquet")
    found = read(tmp_path, ID, "year", WantedColumn("tags", "tags", "", is_list=True))
    assert found == [("1", "1990", ["a", "b"]), ("2", "1990", ["a", "b"]), ("3", None, None)]
    with pytest.raises(InputError, match=r'no column "yaer".*Did you mean year'):
        read(tmp_path, "yaer")


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_a_file_in_pieces_gives_each_row_once(tmp_path, monkeypatch, form):
    pick = random.Random(0)
    ids = [f"{number}{'é' * pick.randrange(9)}" for number in range(60)]
    path = write_lines(tmp_path / "r.jsonl", [{"id": own} for own in ids])
    if form == "parquet":
        pq.write_table(pa.table({"id": ids}), path := tmp_path / "r.parquet", row_group_size=7)
    for size in (11, 12, 13, 100, 700):
        monkeypatch.setattr(file_splits, "PIECE_BYTES", size)
        assert sorted(own for (own,) in read(path, ID)) == sorted(ids)


@FORMS
@pytest.mark.parametrize("pattern", ["", "/*/*/part.*", "/_day=1/block=*"])
def test_partition_folders_are_columns(tmp_path, form, pattern):
    folders = {"007": "007", "S%C3%A3o%20P%2Fx": "São P/x", "__HIVE_DEFAULT_PARTITION__": None, "a+b": "a+b"}
    for number, folder in enumerate(folders):
        write(pd.DataFrame({"id": [number]}), tmp_path / f"r/_day=1/block={folder}/part.{form}")
    write(pd.DataFrame({"id": [9]}), tmp_path / f"r/_temporary/block=1/part.{form}")
    expected = [(str(number), own, "1") for number, own in enumerate(folders.values())]
    assert sorted(read(f"{tmp_path}/r{pattern}", ID, "Block", "_day")) == expected


def delta_table(path):
    """Its current version has the ids 1, 3 and 4, after a checkpoint."""
    write_deltalake(path, pa.table({"id": [1, 2, 3], "block": ["a b", "a b", "São/%"]}), partition_by="block")
    DeltaTable(path).delete("id = 2")
    DeltaTable(path).create_checkpoint()
    write_deltalake(path, pa.table({"id": [4], "block": pa.array([None], pa.string())}), mode="append")
    return [("1", "a b"), ("3", "São/%"), ("4", None)]


def test_a_delta_table_is_read_at_its_current_version(tmp_path, bucket):
    path = tmp_path / "my table"
    expected = delta_table(path)
    storage.copy(str(path), f"{bucket}/delta")
    for own in (path, f"{path}/*/*.parquet", f"{bucket}/delta"):
        assert sorted(read(own, ID, "block")) == expected
    assert read(path / "block=a%20b", ID) == [("1",)]
    next(path.glob("block=S*/*.parquet")).unlink()
    with pytest.raises(InputError, match="which its log lists"):
        read(path, ID)


@pytest.mark.parametrize(("marker", "name"), [("schema/schema-0", "Paimon"), (".hoodie/a.commit", "Hudi")])
@pytest.mark.parametrize("pattern", ["", "/data", "/data/day=1/*.parquet"])
def test_other_table_formats_are_refused_by_name(tmp_path, marker, name, pattern):
    write(pd.DataFrame({"id": [1]}), tmp_path / "data/day=1/part.parquet")
    (tmp_path / marker).parent.mkdir()
    (tmp_path / marker).write_text("{}")
    with pytest.raises(InputError, match=f"in the {name} format"):
        read(f"{tmp_path}{pattern}", ID)


TABLE = "name;id;amount\n" + "".join(f"n{number};{number};{number},5\n" for number in range(1, 7))


@pytest.mark.parametrize("last", ["Total;;24", "Summe:;21;24,00", ";Grand Total;24", ";21;24", "TOTAL;;6"])
def test_a_row_that_adds_up_the_others_is_skipped(tmp_path, last):
    (tmp_path / "r.csv").write_text(f"{TABLE}{last}\n\n")
    assert read(tmp_path / "r.csv", ID) == [(str(number),) for number in range(1, 7)]


def test_a_row_that_only_looks_like_totals_is_refused_unless_it_is_a_record(tmp_path):
    for last in (";Total;99", ";Total;", ";Subtotal;24\nn7;7;1"):
        (tmp_path / "r.csv").write_text(f"{TABLE}{last}\n")
        with pytest.raises(InputError, match="row of totals"):
            read(tmp_path / "r.csv", ID)
    for last in ("Total;7;6", ";7;24"):  # an oil company, and a record with no name
        (tmp_path / "r.csv").write_text(f"{TABLE}{last}\n")
        assert read(tmp_path / "r.csv", ID)[-1] == ("7",)


def random_column(pick):
    """A field, and cells of one Python type or of text."""
    days = [date(1930, 1, 1) + timedelta(pick.randrange(30_000)) for _ in range(4)]
    moments = [datetime.combine(day, time(pick.choice([0, 23])), BERLIN) for day in days]
    numbers = [round(pick.uniform(-3000, 3000), pick.choice([0, 1, 3])) for _ in range(4)]
    typed = [numbers, list(map(round, numbers)), [Decimal(f"{own:.3f}") for own in numbers]]
    words = ["7.0", " Ann Lee\u00a0", "N/A", "", "Lee, Ann", "a;b|c", "['x', 'y']", "1e+05", "zz", "\x1cé"]
    texts = {
        "number": [
            "1.234",
            "1,234",
            "0,5",
            "0.5",
            "1 234",
            "12",
            "1e3",
            "NA",
            "unknown",
            "-1",
            "inf",
            "1.234,5",
            "\t7",
        ],
        "date": [
            "01/02/1990",
            "25/12/1990",
            "12/25/1990",
            "01.02.1990",
            "29245",
            "1990",
            "19800102.0",
            "May 1843",
            "NA",
        ],
        "vector": ["[1, 2.5]", "1;2.5", "NA", ""],
    }
    others = {
        "number": typed,
        "date": [days, moments, [29245.0, 19800102.0]],
        "vector": [[numbers[:2], numbers[2:]], [[1, 2]]],
        "names": [[pick.sample(words, 3), [], [None, "a"]], [numbers]],
        "set": [[pick.sample(words, 3)], [[1, 2]], *typed],
    }
    kind = pick.choice(list(values.ARROW_TYPES))
    options = {"number": {"decimal": pick.choice([None, ".", ","])}, "set": {"separator": pick.choice([None, "|"])}}
    options["date"] = {"dayFirst": pick.choice([None, True, False]), "dateSerials": pick.choice([None, True, False])}
    field = FieldConfig(type=kind, placeholders=pick.choice([None, ["ZZ", -1]]), **options.get(kind, {}))
    cells = pick.choice(others.get(kind, [*typed, days, moments, [True], [words[:2]]]))
    return field, [*(pick.sample(texts.get(kind, words), 3) if pick.random() < 0.6 else cells), None]


def outcome(parse, *arguments):
    try:
        return parse(*arguments).to_pylist()
    except InputError:
        return "refused"


def test_the_scorer_and_the_jobs_read_any_column_alike(tmp_path):
    def as_a_job(path, field):
        want = WantedColumn("x", "x", "x", field.is_list, field=field)
        (raw,) = file_splits.pieces_of(TableFiles.find(str(path), "records"))[0].read([want], Counter())
        fields = columns.settle(search_in(raw), {"x": ("x", field)}, None, FEATURE_VERSION)
        _, settled = fields["x"]
        return values.parse(raw["x"], settled, "x")

    pick, outcomes = random.Random(0), Counter()
    for _ in range(60 * len(values.ARROW_TYPES)):
        field, cells = random_column(pick)
        expected = outcome(read_cells, cells, field, "x")
        outcomes[expected == "refused"] += 1
        pq.write_table(pa.table({"x": cells}), tmp_path / "r.parquet")
        paths = [tmp_path / "r.parquet"]
        if not isinstance(cells[0], date | Decimal):
            paths.append(write_lines(tmp_path / "r.jsonl", [{"x": own} for own in cells]))
        if isinstance(cells[0], str):
            paths.append(write(pd.DataFrame({"id": 0, "x": cells}), tmp_path / "r.csv"))
        for path in paths:
            assert outcome(as_a_job, path, field) == expected, (path.suffix, field, cells)
    assert outcomes[False] > 400 and outcomes[True] > 10
