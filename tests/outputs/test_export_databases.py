"""An export replaces only its own table, wholly or not at all, and keeps the password to itself."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from export_site import export, exported, finished_run
from groupcheck.config import parse_config
from groupcheck.errors import InputError
from groupcheck.outputs.export import database_table, writers
from groupcheck.outputs.export.destination import check_destination
from groupcheck.outputs.export.exporting import drafted
from groupcheck.outputs.export.request import Request
from groupcheck.store.workdir import WorkDir
from helpers import assert_refused
from postgres_server import postgres_server


@pytest.fixture(scope="module")
def server():
    with postgres_server() as started:
        yield started


@pytest.fixture
def postgres(server):
    return server.new_database()


@pytest.fixture(params=["psycopg", "psycopg2", "sqlite", "duckdb"])
def database(request, tmp_path):
    if request.param.startswith("psycopg"):
        pytest.importorskip(request.param)
        return request.getfixturevalue("postgres").replace("psycopg", request.param)
    return f"{tmp_path}/it's 100%.{request.param}"


def run_sql(database, *statements):
    """By the driver alone. Returns the last statement's rows."""
    if "://" in database:
        connection = psycopg.connect(f"postgresql://{database.partition('://')[2]}")
    else:
        connection = (duckdb if database.endswith(".duckdb") else sqlite3).connect(database)
    with closing(connection):
        for statement in statements:
            result = connection.execute(statement)
        names = [column[0] for column in result.description or ()]
        rows = [dict(zip(names, row, strict=True)) for row in (result.fetchall() if names else ())]
        connection.commit()
    return rows


def run_on(folder, **columns):
    folder.mkdir(exist_ok=True)
    rows = len(next(iter(columns.values())))
    pq.write_table(pa.table({"id": range(rows), **columns}), folder / "in.parquet")
    return finished_run(folder, folder / "in.parquet")


def write(work, target, *flags):
    result = export(work, target, *flags)
    assert result.code == 0 and "hunter2" not in result.out + result.err, result.err


def test_any_name_and_any_text_arrive_as_they_are(database, tmp_path):
    draw = random.Random(0)
    pieces = [*"\"',;\n\r\t\\%:é😀 ", "\\.", "\n\\.\n", "\\N", "NULL", "%s", "007", "--"]
    texts = [None, "", *("".join(draw.choices(pieces, k=draw.randint(1, 3))) for _ in range(300))]
    names = ['a "b"', "100%", "%(x)s", ":y ?", "select", "Order.Date"]
    work = run_on(tmp_path, **dict.fromkeys(names, texts))
    for _ in ("new", "again"):
        write(work, f'{database}#My "5%" table')
    expected = [{"entity_id": f"e{at}", "id": at} | dict.fromkeys(names, text) for at, text in enumerate(texts)]
    assert run_sql(database, 'SELECT * FROM "My ""5%"" table" ORDER BY id') == expected


def test_values_keep_their_types_or_become_text_that_loses_nothing(database, tmp_path):
    moment = datetime(2024, 2, 29, 13, 5, 7, 1)
    values = {"big": 2**63 - 1, "float": 0.1 + 0.2, "flag": True, "bytes": b"\0\xff", "day": date(1850, 1, 2)}
    values |= {"money": Decimal("12345678901234567890.12"), "seen": moment, "opens": time(9, 30), "tags": ["a"]}
    columns = {name: [value, None] for name, value in values.items()}
    columns |= {"Big": pa.array([2**64 - 1, None], pa.uint64()), "kind": pa.array(["a", None]).dictionary_encode()}
    columns |= {"fine": pa.array([1, None], pa.timestamp("ns")), "coarse": pa.array([0, None], pa.timestamp("ns"))}
    columns |= {"zoned": pa.array([0, None], pa.timestamp("ms", "Europe/Rome"))}
    work = run_on(tmp_path, **columns)
    write(work, f"{database}#people")
    expected = {"entity_id": "e0", "id": 0, **values, "Big.1": 2**64 - 1, "kind": "a", "coarse": datetime(1970, 1, 1)}
    expected["zoned"] = datetime(1970, 1, 1, tzinfo=UTC)
    if not database.endswith(".duckdb"):
        expected["tags"] = '["a"]'
        run_sql(database, "CREATE VIEW all_of_it AS SELECT * FROM people")  # which no column may change under
        write(work, f"{database}#people")
    if database.endswith(".sqlite"):
        expected |= {name: str(expected[name]) for name in ("day", "money", "seen", "Big.1")}
        expected |= {"opens": "09:30:00.000000", "coarse": "1970-01-01 00:00:00.000000"}
        expected["zoned"] = "1970-01-01 01:00:00+0100"
    first, second = run_sql(database, "SELECT *, CAST(fine AS TEXT) AS digits FROM people ORDER BY id")
    assert first.pop("digits") == "1970-01-01 00:00:00.000000001" and first.pop("fine")
    assert first == expected and set(second.values()) == {"e1", 1, None}


def test_a_failure_leaves_the_old_table_and_success_the_new_columns(database, tmp_path, monkeypatch):
    def failing(rows):
        yield from read_back(rows)
        raise OSError("the disk went away")

    write(run_on(tmp_path / "old", name=["Ann"], zip=[7], gone=["x"]), f"{database}#people")
    run_sql(database, "CREATE VIEW names AS SELECT name FROM people")
    old, new = run_sql(database, "SELECT * FROM people"), run_on(tmp_path / "new", name=["Bo"], zip=["007"], more=[1])
    read_back = writers.read_back
    with monkeypatch.context() as patch:
        patch.setattr(writers, "read_back", failing)
        for table in ("people", "fresh"):
            assert_refused(export(new, f"{database}#{table}"), "Cannot write", "the disk went away")
    assert run_sql(database, "SELECT * FROM people") == old
    run_sql(database, "CREATE TABLE fresh (a INT)")  # so it was not left behind
    write(new, f"{database}#people")
    assert run_sql(database, "SELECT * FROM people") == [
        {"entity_id": "e0", "id": 0, "name": "Bo", "zip": "007", "more": 1}
    ]
    assert run_sql(database, "SELECT * FROM names") == [{"name": "Bo"}]


def test_only_an_earlier_export_that_is_no_input_is_replaced(database, tmp_path):
    own = "CREATE TABLE own AS SELECT 'x' AS entity_id, 'a' AS id"
    run_sql(database, own, "CREATE VIEW seen AS SELECT * FROM own")
    work = run_on(tmp_path, name=["Ann"])
    for table in ("own", "seen"):
        assert_refused(export(work, f"{database}#{table}"), "no export made it")
    assert_refused(export(work, f"{database}#groupcheck_verdicts"), "decisions")
    with drafted(WorkDir(str(work)), Request.of(f"{database}#late", {})) as draft:
        run_sql(database, own.replace("own", "late"))
        with pytest.raises(InputError, match="no export made it"):
            draft.deliver()
    write(work, f"{database}#people")
    for name, keys in {"a": {"table": "people"}, "b": {"query": "SELECT * FROM people"}}.items():
        (tmp_path / name).mkdir()
        work = finished_run(tmp_path / name, database, **keys)
        assert_refused(export(work, f"{database.replace('127.0.0.1', 'localhost')}#People"), "would replace the input")
        write(work, f"{database}#beside", "--records", database, "--rows", "entities")
        assert run_sql(database, "SELECT record_count, name FROM beside") == [{"record_count": 1, "name": "Ann"}]
    assert run_sql(database, "SELECT * FROM own UNION ALL SELECT * FROM late") == [{"entity_id": "x", "id": "a"}] * 2


def test_sqlite_refuses_a_date_that_python_cannot_hold(tmp_path):
    work = run_on(tmp_path, until=pa.array([3_000_000], pa.date32()))
    assert_refused(export(work, f"{tmp_path}/out.sqlite#people"), "years 1 to 9999")


def test_the_table_of_verdicts_is_refused_before_it_exists(tmp_path):
    sections = {"records": {"path": "/a.csv", "id": "id"}, "groups": {"path": "/b.csv", "id": "id", "group": "g"}}
    verdicts = {"database": f"sqlite:///{tmp_path}/v.sqlite"}
    config = parse_config(sections | {"fields": {}, "verdicts": verdicts}, "the test")
    with pytest.raises(InputError, match=r"verdicts\.database"):
        check_destination(Request.of(f"{tmp_path}/v.sqlite#verdicts", {}), config, str(tmp_path), [])


@pytest.mark.parametrize("database", ["sqlite", "duckdb"], indirect=True)
def test_a_file_that_is_read_as_its_only_table_gets_no_second(database, tmp_path):
    run_sql(database, "CREATE TABLE given AS SELECT 1 AS id")
    assert_refused(export(work := finished_run(tmp_path, database), f"{database}#people"), 'set "table"')
    assert exported(work, "all.csv") == [["entity_id", "id"], ["e1", "1"]]


@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_an_infinite_date_is_written_as_such(database, tmp_path):
    columns = "'infinity'::date AS a, '-infinity'::timestamp AS b, 'infinity'::timestamptz AS c"
    run_sql(database, f"CREATE TABLE given AS SELECT 1 AS id, {columns}")
    work = finished_run(tmp_path, database)
    assert exported(work, "all.csv")[1] == ["e1", "1", "infinity", "'-infinity", "infinity"]


def test_postgres_keeps_grants_indexes_and_all_that_depends_on_the_table(postgres, tmp_path, monkeypatch):
    target, long = f"{postgres}#Sales.people", "é" * 40
    run_sql(postgres, 'CREATE SCHEMA "Sales"')
    write(work := run_on(tmp_path / "old", name=["Ann"], **{f"{long}a": [1], f"{long}b": [2]}), target)
    old = run_sql(postgres, everything := 'SELECT * FROM "Sales".people')
    assert list(old[0].values()) == ["e0", 0, "Ann", 1, 2]
    run_sql(
        postgres,
        'CREATE ROLE analyst; GRANT SELECT ON "Sales".people TO analyst',
        'CREATE UNIQUE INDEX ON "Sales".people (id); CREATE VIEW names AS SELECT name FROM "Sales".people',
    )
    assert_refused(export(run_on(tmp_path / "nul", name=["Bo", "a\0b"]), target), "Cannot write", "0x00")
    assert_refused(export(run_on(tmp_path / "less", city=["Pisa"]), target), "view names depends")
    with psycopg.connect(postgres.replace("+psycopg", "")) as reader:
        reader.execute(everything)
        monkeypatch.setattr(database_table, "WAIT_SECONDS", 0.05)
        assert_refused(export(work, target), "lock timeout")
        monkeypatch.undo()
    run_sql(postgres, 'CREATE TABLE notes (id BIGINT REFERENCES "Sales".people (id) ON DELETE CASCADE)')
    assert_refused(export(work, target), "foreign key")
    assert run_sql(postgres, "DROP TABLE notes", everything) == old
    write(run_on(tmp_path / "new", name=["Bo"]), target)
    kept = "has_table_privilege('analyst', '\"Sales\".people', 'SELECT') AS granted, count(*) FROM pg_indexes"
    assert run_sql(postgres, f"SELECT {kept} WHERE tablename = 'people'") == [{"granted": True, "count": 1}]


def test_no_password_is_shown_or_stored(postgres, tmp_path, monkeypatch):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    run_sql(postgres, "CREATE TABLE given AS SELECT 1 AS id, 1.50 AS due")
    work, file = finished_run(tmp_path, postgres, table="given"), tmp_path / "all.csv"
    assert_refused(export(work, file), "PGPASSWORD")
    write(work, file, "--records", f"{postgres}#given")
    assert file.stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    assert exported(work, "all.csv") == [["entity_id", "id", "due"], ["e1", "1", "1.50"]]
    bare = postgres.replace(":hunter2", "")
    for target in (bare, f"{bare}?password=hunter2"):
        write(work, f"{target}#people")
    for mistake in (
        postgres,
        f"{postgres}x#people",
        f"{postgres}#nowhere.people",
        f"{postgres}#given",
        f"jdbc:{postgres}#people",
        postgres.replace("://", ":/") + "#people",
        postgres.replace("hunter2", "hunter2x") + "#people",
        postgres.replace("hunter2", "a@hunter2") + "#people",
        postgres.replace("hunter2", "1#hunter2"),
        postgres.replace("psycopg", "nothing") + "#people",
    ):
        result = export(work, mistake)
        assert result.code == 2 and "hunter2" not in result.out + result.err, result
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("ending", ["sqlite", "duckdb"])
def test_a_database_file_and_its_log_are_as_closed_as_the_input(tmp_path, monkeypatch, ending):
    def watched(rows):
        yield from read_back(rows)
        modes.update(entry.stat().st_mode & 0o777 for entry in folder.iterdir())

    work, folder, read_back, modes = run_on(tmp_path, name=["Ann"]), tmp_path / "new", writers.read_back, set()
    (tmp_path / "in.parquet").chmod(0o600)
    monkeypatch.setattr(writers, "read_back", watched)
    for target in (f"{ending}:///{folder}/out.db#people", f"{folder}/out.db#people"):
        write(work, target)
    assert modes == {0o600} and [entry.name for entry in folder.iterdir()] == ["out.db"]
    assert_refused(export(work, f"{work}/entities/out.{ending}#people"), "only what groupcheck's runs write")
    Path(other := f"{tmp_path}/text.{ending}").write_text("no database")
    for target in (f"{other}#people", f"{folder}/out.db", f"{folder}/new.db#people"):
        assert_refused(export(work, target), "Cannot tell what to export to")
