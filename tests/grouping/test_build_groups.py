import gzip
import json
import shutil

import pandas as pd
import pytest

from groupcheck.grouping import raw_tables
from groupcheck.store.schemas import field_column
from groupcheck.tables import file_splits
from helpers import assert_refused, read_map, run_step, write_json, write_lines

RECORDS = {"path": "records.jsonl", "id": "id"}
LINKS = {"path": "links.csv", "source": "a", "target": "b"}


@pytest.fixture(params=[1, 3], ids=["one partition", "three"])
def build(request):
    def run(folder, **config):
        path = write_json(folder / "config.json", {"fields": {}} | config)
        return run_step("build_groups", folder / "work", config=path, numPartitions=request.param)

    return run


def groups(folder):
    return read_map(folder / "work/groups", "record_id", "group_id")


def write_records(folder, ids):
    write_lines(folder / "records.jsonl", [{"id": record_id} for record_id in ids])


def test_links(build, tmp_path):
    write_records(tmp_path, ["007", 7, "NA", "null", 9007199254740993, "Łódź", "alone", "alone"])
    (tmp_path / "links.csv").write_text(
        "a;b;p\n7;007;0,5\n007;7;1,234\nNA;NA;1\nnull;Łódź;0\n9007199254740993;null;\nNA;7;-0,1\n"
    )
    result = build(tmp_path, records=RECORDS, links=LINKS | {"score": "p", "minScore": 0})
    big = "9007199254740993"
    assert groups(tmp_path) == {
        "007": "007",
        "7": "007",
        "NA": "NA",
        "alone": "alone",
        big: big,
        "null": big,
        "Łódź": big,
    }
    assert read_map(tmp_path / "work/checkedInput/links", "source", "score") == {"007": 1.234, "null": 0, big: None}
    for count in (
        "1 exact repeats",
        "1 links below minScore",
        "1 links from a record to itself",
        "1 links have no score",
        "merged 1 repeats of a link",
    ):
        assert count in result.out


def test_bad_links_can_be_set_aside(build, tmp_path):
    write_records(tmp_path, "abc")
    (tmp_path / "links.csv").write_text("a,b\na,b\nc,\nc,z\nb,z\n")
    assert_refused(build(tmp_path, records=RECORDS, links=LINKS), "empty end: 1 in all", "no record has: 2 in all")
    assert "set aside 3 links" in build(tmp_path, records=RECORDS, links=LINKS, setAsideBadLinks=True).out
    assert groups(tmp_path) == {"a": "a", "b": "a", "c": "c"}
    rejects = pd.read_parquet(tmp_path / "work/checkedInput/rejects").fillna({"target": ""})
    expected = [["b", "z", "unknownRecord"], ["c", "", "emptyEnd"], ["c", "z", "unknownRecord"]]
    assert sorted(rejects[["source", "target", "reason"]].to_numpy().tolist()) == expected


def test_blank_labels_are_unknown_and_an_empty_field_is_a_warning(build, tmp_path):
    ids = ["50|doi::1a", "b", "c"]
    write_lines(
        tmp_path / "records.jsonl",
        [{"id": i, "l": own, "x": []} for i, own in zip(ids, ["", " \t", " p "], strict=True)],
    )
    (tmp_path / "links.csv").write_text("a,b\n50|doi::1a,b\n")
    result = build(tmp_path, records=RECORDS | {"label": "l"}, links=LINKS, fields={"x": "set"})
    assert 'the field "x" is empty in every record' in result.out
    assert read_map(tmp_path / "work/checkedInput/records", "record_id", "label") == {ids[0]: None, "b": None, "c": "p"}


def test_no_links_leave_singletons(build, tmp_path):
    write_records(tmp_path, "ab")
    (tmp_path / "links.jsonl").touch()
    build(tmp_path, records=RECORDS, links=LINKS | {"path": "links.jsonl"})
    assert groups(tmp_path) == {"a": "a", "b": "b"}


def test_groups_keep_their_ids_and_singletons_do_not_join_them(build, tmp_path):
    write_records(tmp_path, range(1, 7))
    pd.DataFrame({"rid": [1, 2, 3, 4, 4], "cluster": [5, 5, None, 9, 9]}).to_parquet(tmp_path / "groups.parquet")
    build(tmp_path, records=RECORDS, groups={"path": "groups.parquet", "id": "rid", "group": "cluster"})
    assert groups(tmp_path) == {"1": "5", "2": "5", "3": "3", "4": "9", "5": "record:5", "6": "6"}


@pytest.mark.parametrize("name", ["part-00000.gz", "export.parquet", "export.csv"])
def test_components(build, tmp_path, name):
    def line(ids, simrels):
        docs = [json.dumps({"id": i, "orcid": "", "coAuthors": [{"fullname": f"Ann {i}"}]}) for i in ids]
        return {"docs": docs, "simrels": [{"source": a, "target": b, "type": "simRel"} for a, b in simrels]}

    lines = [line("cba", ["cb", "ba"]), line("def", ["ef"]), line("g", [])]
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    elif name.endswith(".csv"):
        pd.DataFrame(lines).map(json.dumps).to_csv(tmp_path / name, index=False)
    else:
        pd.DataFrame(lines).to_parquet(tmp_path / name)
    components = {"path": name, "id": "id", "label": "orcid"}
    result = build(tmp_path, components=components, fields={"coAuthors.fullname": "names"})
    assert result.code == 0, result.err
    assert groups(tmp_path) == dict(zip("abcdefg", "aaadddg", strict=True))
    records = pd.read_parquet(tmp_path / "work/checkedInput/records").set_index("record_id")
    assert records.label.isna().all()
    assert list(records.loc["b", field_column("coAuthors.fullname")]) == ["Ann b"]
    assert len(pd.read_parquet(tmp_path / "work/checkedInput/links")) == 3


def test_a_column_settles_its_own_date_order(build, tmp_path):
    write_lines(tmp_path / "records.jsonl", [{"id": 1, "born": "01/02/1990"}, {"id": 2, "born": "25/12/1990"}])
    (tmp_path / "links.csv").write_text("a,b\n")
    build(tmp_path, records=RECORDS, links=LINKS, fields={"born": "date"})
    found = read_map(tmp_path / "work/checkedInput/records", "record_id", "field_born")
    assert found == {"1": "1990-02-01", "2": "1990-12-25"}
    assert json.loads((tmp_path / "work/groups/_groupcheck.json").read_text())["config"]["fields"]["born"]["dayFirst"]


@pytest.mark.parametrize(
    ("records", "links", "fragments"),
    [
        ([{"id": 1, "x": [1]}, {"id": 1, "x": [2]}], "", ['same "id"', "'1'"]),
        ([{"id": 1, "x": [1]}, {"x": [2]}], "", ['empty "id"']),
        ([{"id": 1, "x": [1]}], "1,9\n8,1\n", ["no record has: 2 in all, such as ('1', '9'), ('8', '1')"]),
        ([{"id": 1, "x": [1]}], "1,\n", ["empty end", "('1', None)"]),
        ([{"id": 1, "x": [1]}, {"id": 2, "x": [1, 2]}], "", ["from 1 to 2 numbers"]),
        ([{"id": 1, "x": ["a"]}], "", ["fields.x", "'a'"]),
        ([{"id": 1, "y": [1]}], "", ['no column "x"', "'id', 'y'"]),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(build, tmp_path, records, links, fragments):
    write_lines(tmp_path / "records.jsonl", records)
    (tmp_path / "links.csv").write_text("a,b\n" + links)
    assert_refused(build(tmp_path, records=RECORDS, links=LINKS, fields={"x": "vector"}), *fragments)
    assert list(tmp_path.glob("work/*")) == []


def test_a_failed_run_keeps_the_earlier_output_and_a_good_one_replaces_it(build, tmp_path):
    write_records(tmp_path, "abc")
    for links, expected in [("a,b", "aac"), ("a,z", "aac"), ("b,c", "abb")]:
        (tmp_path / "links.csv").write_text(f"a,b\n{links}")
        build(tmp_path, records=RECORDS, links=LINKS)
        assert groups(tmp_path) == dict(zip("abc", expected, strict=True))


def test_a_folder_of_the_users_is_never_replaced(build, tmp_path):
    write_records(tmp_path, "ab")
    (tmp_path / "links.csv").write_text("a,b\n")
    (tmp_path / "work/groups").mkdir(parents=True)
    assert_refused(build(tmp_path, records=RECORDS, links=LINKS), "was not written by groupcheck")


def test_markers_for_no_cluster_and_no_label_are_logged_and_can_be_turned_off(build, tmp_path):
    (tmp_path / "r.csv").write_text("id,cluster,truth\n1,0,7\n2,0.0,7.0\n3,-1,-1\n4,-1,-1\n5,NA,8\n6,NA,8\nTotal,-2,\n")
    records, given = {"path": "r.csv", "id": "id", "label": "truth"}, {"path": "r.csv", "id": "id", "group": "cluster"}
    out = build(tmp_path, records=records, groups=given).out
    assert groups(tmp_path) == dict(zip("123456", "003456", strict=True))
    labels = read_map(tmp_path / "work/checkedInput/records", "record_id", "label")
    assert labels == {"1": "7", "2": "7", "3": None, "4": None, "5": "8", "6": "8"}
    for line in ("'-1' in 2 rows, 'NA' in 2 rows", "groups.noGroup", "records.noLabel", "skipped 1 rows of totals"):
        assert line in out
    build(tmp_path, records=records | {"noLabel": []}, groups=given | {"noGroup": ["NA"]})
    assert groups(tmp_path) == {"1": "0", "2": "0", "3": "-1", "4": "-1", "5": "5", "6": "6"}
    assert read_map(tmp_path / "work/checkedInput/records", "record_id", "label")["3"] == "-1"


def test_an_id_written_as_a_float_finds_its_record(build, tmp_path):
    write_records(tmp_path, ["1", "2", "3.0", "100000", "5", "5.0", "6"])
    (tmp_path / "links.csv").write_text("a,b\n1,2.0\n2,\n3,1e+05\n6,5.0\n")
    assert "set aside 1 links" in build(tmp_path, records=RECORDS, links=LINKS, setAsideBadLinks=True).out
    expected = {"1": "1", "2": "1", "3.0": "100000", "100000": "100000", "5": "5", "5.0": "5.0", "6": "5.0"}
    assert groups(tmp_path) == expected
    (tmp_path / "links.csv").write_text("a,b\nr1,r2\n")
    assert_refused(build(tmp_path, records=RECORDS, links=LINKS, setAsideBadLinks=True), "names two records")


@pytest.mark.parametrize("change", ["replaced", "removed", "added"])
def test_input_that_changes_during_the_run_is_refused(build, tmp_path, monkeypatch, change):
    (tmp_path / "records").mkdir()
    part = write_lines(tmp_path / "records/a.jsonl", [{"id": "a"}, {"id": "b"}])
    (tmp_path / "links.csv").write_text("a,b\n")

    def pieces_after_a_change(source):
        pieces = file_splits.pieces_of(source)
        # Of the same size and time, as rsync leaves it.
        shutil.copystat(part, new := write_lines(tmp_path / "records/b.jsonl", [{"id": "a"}, {"id": "c"}]))
        if change != "added":
            new.replace(part)
        if change == "removed":
            part.unlink()
        return pieces

    monkeypatch.setattr(raw_tables, "pieces_of", pieces_after_a_change)
    assert_refused(build(tmp_path, records=RECORDS | {"path": "records"}, links=LINKS), "changed while it was being")
