"""One row an entity. pandas is the oracle of the rules."""

import random
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from export_site import export, exported, finished_run
from groupcheck.config import FieldConfig
from groupcheck.outputs.export import record_table
from groupcheck.outputs.export.real_values import exact_numbers
from groupcheck.outputs.export.request import RULES
from helpers import assert_refused, write_lines

REAL, PLACEHOLDERS, EMPTY = ["Ann", "Ann ", "Bob", "Zoë", "Anne Lee", "007"], ["N/A", "not available"], ["", "  "]


def expected_rows(frame, rules):
    frame = frame.assign(row=range(len(frame)), day=pd.to_datetime(frame.seen, format="%d/%m/%Y", errors="coerce"))
    for entity, own in frame.groupby("truth", sort=False):
        row = [entity, str(own.id.nunique()), own.id.min()]
        for column, rule in rules.items():
            text = own[column].str.strip()
            merit = {
                "commonest": own.groupby(text).id.transform("nunique"),
                "longest": text.str.len(),
                "newest": own.day,
            }[rule]
            ranked = own.assign(is_real=~text.isin(["", *PLACEHOLDERS]), is_filled=text != "", merit=merit)
            order = {"is_real": False, "is_filled": False, "merit": False, "id": True, "row": True}
            row.append(ranked.sort_values(list(order), ascending=list(order.values()))[column].iloc[0])
        yield row


@pytest.mark.parametrize("seed", range(3))
def test_any_records_give_the_values_that_pandas_chooses(seed, tmp_path, monkeypatch):
    pick = random.Random(seed)
    truth = {str(number): f"e{pick.randrange(40)}" for number in range(150)}
    days = ["", "N/A", "25/12/2019", "01/02/2024", "02/01/2024", "9/11/2023", "10/11/2023"]
    rows = [
        {"id": own, **{name: pick.choice(REAL + PLACEHOLDERS + EMPTY) for name in "abcd"}, "seen": pick.choice(days)}
        for own in pick.sample([*truth, *pick.choices(list(truth), k=60)], 210)
    ]
    (tmp_path / "in").mkdir()
    for part in range(3):
        pd.DataFrame(rows[70 * part :][:70]).to_csv(tmp_path / f"in/{part}.csv", index=False)
    monkeypatch.setattr(record_table, "CHUNK_BYTES", 1000)  # several chunks and buckets
    rules = dict(zip("abcd", [RULES[seed], *pick.sample(RULES, 3)], strict=True))
    named = ",".join(f"{name.upper()} = {rules[name]}" for name in "bcd")
    flags = "--rows", "entities", "--rule", rules["a"], "--columnRules", named, "--newestBy", "seen"
    header, *found = exported(finished_run(tmp_path, tmp_path / "in", truth.get), "each.csv", *flags)
    assert header == ["entity_id", "record_count", "id", *"abcd", "seen"]
    frame = pd.DataFrame(rows).assign(truth=lambda own: own.id.map(truth))
    assert [row[:-1] for row in found] == list(expected_rows(frame, rules))


def one_entity(tmp_path, columns, **options):
    rows = [
        {"id": str(at), **dict(zip(columns, row, strict=True))}
        for at, row in enumerate(zip(*columns.values(), strict=True))
    ]
    return finished_run(tmp_path, write_lines(tmp_path / "in.jsonl", rows), lambda _: "e", **options)


NEWEST = "--rows", "entities", "--rule", "newest", "--newestBy", "at"


@pytest.mark.parametrize(
    "oldest_first",
    [
        [None, 9, 10.5],
        ["-3", "9,5", "1.000,5"],
        ["9999-12-31", "2023", "2023-06", "5 Jan 2024"],
        ["31/12/9999", "25/01/2021"],
        ["9999-12-31 23:59:59", "2021-01-25"],
        ["44000", "2022", "20230105", "2024"],
        ["Fri Jan 05 2024 10:00:00 GMT+0200 (EET)", "2024-01-05 09:00 UTC", "Jan 5, 2024 11 AM", "Jan 5, 2024 1 PM"],
        ["2024-01-05", "2024-01-05T12:00:00+05:00", "2024-01-05 9:30", "2024-01-05T09:30:00.5Z", "Jan 5 2024 1:00 PM"],
        ["2024-01-04", "45296.25", "45296.5"],
        [2**53, 2**53 + 1, 10**30, 10**30 + 1],
        ["-1700000000000000002", "-1700000000000000001", "1700000000.000000001", "1700000000.000000002"],
        ["2024-01-05T09:30:00.000000001Z", "2024-01-05 10:30:00.000000002+01:00", "2024-01-05T09:30:00.00000001"],
        ["2024", "2024.9", "2024.10", "2024.11", "2025.1"],
        [1.234, 2.25, 2.5, 950],
    ],
    ids=lambda values: str(values[-1]),
)
def test_newest_orders_by_meaning_and_not_by_spelling(oldest_first, tmp_path):
    # Each column lacks one more of the newest records, so together they show the whole order.
    places = range(len(oldest_first))
    columns = {f"upto{last}": [str(own) if own <= last else None for own in places] for last in places}
    (row,) = exported(one_entity(tmp_path, {"at": oldest_first} | columns), "each.csv", *NEWEST)[1:]
    assert row[4:] == list(map(str, places))


def test_newest_takes_the_timestamps_of_parquet_and_keeps_an_id_with_its_dataset(tmp_path):
    times = pa.array([datetime(2024, 1, 5, hour, tzinfo=UTC) for hour in (9, 11, 10)], pa.timestamp("ns", "Asia/Tokyo"))
    pq.write_table(
        pa.table({"set": list("abb"), "id": [3, 1, 2], "at": times, "n": [4, 5, 6]}), tmp_path / "in.parquet"
    )
    work = finished_run(tmp_path, tmp_path / "in.parquet", lambda _: "e", dataset="set")
    (row,) = exported(work, "each.parquet", *NEWEST).to_pylist()
    assert row == {"entity_id": "e", "record_count": 3, "set": "a", "id": 3, "at": times[1].as_py(), "n": 5}


def test_commonest_counts_values_and_not_their_spellings(tmp_path):
    columns = {"year": ["2020", "2021", "2021.0"], "born": ["1/1/1900", "1/1/1900", "25/05/2020"]}
    work = one_entity(tmp_path, columns | {"tags": [["N/A"], ["N/A"], ["real"]]}, fields={"year": "number"})
    assert exported(work, "each.csv", "--rows", "entities")[1][3:] == ["2021", "25/05/2020", '["real"]']


def test_a_json_key_in_two_spellings_orders_nothing(tmp_path):
    rows = [{"id": "1", "at": 2021}, {"id": "2", "At": 2023}]
    work = finished_run(tmp_path, write_lines(tmp_path / "in.jsonl", rows), lambda _: "e")
    assert_refused(export(work, tmp_path / "each.csv", *NEWEST), 'some rows have "at" and others "At"')
    assert "Each gets a value of its own" in export(work, tmp_path / "each.csv", "--rows", "entities").out


def test_a_column_that_cannot_order_the_records_is_refused(tmp_path):
    for dates, message in [
        (["01/02/2024", "02/01/2024"], "--dayFirst"),
        (["2024-01-01", "soon"], "'soon'"),
        ([""], "empty"),
        (["01.02.2024", "02.01.2024"], "--dayFirst"),
        (["1.234", "950"], "thousands mark"),
        *((texts, "months or versions") for texts in (["2024.9", "2024.11"], ["1.9", "1.10"])),
        (["2024-01-05 10:00 EST"], "the zone EST"),
        *((own, "numbers or dates") for own in (["12.2020", "1.2024"], ["31122020", "01012024"], ["44000", "2024"])),
    ]:
        assert_refused(export(one_entity(tmp_path, {"at": dates}), tmp_path / "each.csv", *NEWEST), message)
    work = one_entity(tmp_path, {"at": ["01/02/2024", "02/01/2024"]})
    assert exported(work, "each.csv", *NEWEST, "--dayFirst", "false")[1][3] == "02/01/2024"
    work = one_entity(tmp_path, {"at": ["2024-02-30", "2020-01-01"]}, fields={"at": "date"})
    assert "count as the oldest" in export(work, tmp_path / "each.csv", *NEWEST).out
    work = one_entity(tmp_path, {"at": ["25/12/24", "2020-01-01"]}, fields={"at": "date"})
    assert_refused(export(work, tmp_path / "each.csv", *NEWEST), "'25/12/24'", "placeholders")


@pytest.mark.parametrize("kind", [pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "Asia/Tokyo")], ids=str)
def test_newest_tells_nanoseconds_apart_in_parquet(tmp_path, kind):
    times = pa.array([1_700_000_000 * 10**9 + later for later in (1, 3, 2)], kind)
    pq.write_table(pa.table({"id": [1, 2, 3], "at": times, "n": [4, 5, 6]}), tmp_path / "in.parquet")
    work = finished_run(tmp_path, tmp_path / "in.parquet", lambda _: "e")
    assert exported(work, "each.parquet", *NEWEST)["n"].to_pylist() == [5]


def test_commonest_tells_large_numbers_apart(tmp_path):
    work = one_entity(tmp_path, {"n": [2**53, 2**53 + 1, 2**53 + 1]}, fields={"n": "number"})
    assert exported(work, "each.csv", "--rows", "entities")[1][3] == str(2**53 + 1)


def test_any_number_is_read_with_all_its_digits():
    chance = random.Random(0)
    digits = [chance.randrange(-(10**width), 10**width) for width in chance.choices([1, 2, 40], k=3000)]
    numbers = [Decimal(f"{each}e{chance.randrange(-12, 12)}") for each in digits] + [Decimal("inf"), Decimal("-inf")]
    texts = pa.array([*map(str, numbers), "1e" + "9" * 20, "N/A", None])
    assert exact_numbers(texts, FieldConfig(type="number"), "n") == [*numbers, Decimal("inf"), None, None]


def test_the_placeholders_are_those_of_the_config(tmp_path):
    columns = {
        "height": [0, 0.0, 1.8],
        "land": ["NA", "NA", "IT"],
        "name": ["Na", "Na", "Li"],
        "tags": [["N/A"], ["N/A"], ["a"]],
        "truth": [-1, -1, 4],
        "home": [{"city": None}, {"city": None}, {"city": "Pisa"}],
        "born": ["1900-01-01 00:00:00", "1900-01-01 00:00:00", "1980-01-25"],
        "record_count": [None, "-", None],
    }
    fields = {
        "height": {"type": "number", "placeholders": [0]},
        "land": {"type": "category", "notPlaceholders": ["NA"]},
    }
    work = one_entity(tmp_path, columns, fields=fields | {"name": "name", "tags": "set"}, label="truth")
    (row,) = exported(work, "each.parquet", "--rows", "entities").to_pylist()
    assert list(row.values()) == ["e", 3, "0", 1.8, "NA", "Na", ["a"], 4, {"city": "Pisa"}, "1980-01-25", "-"]
    assert list(row)[-1] == "input_record_count"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rule longest", "Set --rows to entities"),
        ("--rows entities --rule newest", "Name it in --newestBy"),
        ("--rows entities --newestBy name", "no rule is newest"),
        ("--rows entities --columnRules name", "Write it like"),
        ("--rows entities --columnRules name=longst", "Did you mean longest?"),
        ("--rows entities --columnRules name=longest,name=commonest", "two rules"),
        ("--rows entities --columnRules name=longest --columnRules id=longest", "once"),
        ("--rows entities --columnRules nme=longest", "Did you mean name?"),
    ],
)
def test_bad_rules_are_refused(flags, message, tmp_path):
    assert_refused(export(one_entity(tmp_path, {"name": ["Ann"]}), tmp_path / "each.csv", *flags.split()), message)
