"""init and check, and other matchers' output with the configs that the manual gives for it."""

import json
import re

import pandas as pd

from groupcheck.config import load_config
from helpers import ROOT, assert_refused, read_map, run_cli, run_step, write_json, write_lines

NAMES = ['Bo "B", \\ Li', "back\\slash", 'ends in "']


def from_manual(heading, folder):
    text = (ROOT / "docs/quickstart.md").read_text().split(f"### {heading}\n")[1]
    return write_json(folder / "config.json", json.loads(re.search(r"```json\n(.*?)```", text, re.DOTALL)[1]))


def built(config):
    result = run_step("build_groups", config.parent / "work", config=config)
    assert result.code == 0, result.err
    return read_map(config.parent / "work/groups", "record_id", "group_id")


def suggested(folder, records, links):
    result = run_cli("init", folder / records, folder / links, "--config", folder / "suggested.json")
    assert result.code == 0, result.err
    return json.loads((folder / "suggested.json").read_text())


def test_splink(tmp_path):
    records = {"source_dataset": list("aab"), "unique_id": [1, 2, 1], "first_name": NAMES, "dob": ["1990-01-01"] * 3}
    pd.DataFrame(records).to_parquet(tmp_path / "records.parquet")
    (tmp_path / "predictions.csv").write_text(
        "match_weight,match_probability,source_dataset_l,source_dataset_r,unique_id_l,unique_id_r,first_name_l,"
        "first_name_r,match_key\ninf,1.0,a,b,1,1,x,x,0\n-16.6,1e-05,a,b,2,1,x,y,0\n"
    )
    config = from_manual("Splink", tmp_path)
    assert built(config) == {"a-__-1": "a-__-1", "a-__-2": "a-__-2", "b-__-1": "a-__-1"}
    own, documented = suggested(tmp_path, "records.parquet", "predictions.csv"), json.loads(config.read_text())
    assert (own["records"], own["links"]) == (documented["records"], documented["links"])
    assert built(tmp_path / "suggested.json") == built(config)  # without the pair that Splink rejected
    (tmp_path / "predictions.csv").write_text(
        "match_probability,source_dataset_l,source_dataset_r,unique_id_l,unique_id_r\n,a,b,2,1\n"
    )
    assert_refused(run_step("build_groups", tmp_path / "work", config=config), "minScore would let them all through")


def test_zingg(tmp_path):
    (tmp_path / "zinggOutput").mkdir()
    (tmp_path / "zinggOutput/_SUCCESS").touch()
    for at, name in enumerate([r'"Bo \"B\", \\ Li"', r"back\slash", r'"ends in \""']):  # NAMES, as Spark writes them
        (tmp_path / f"zinggOutput/part-{at:05}-0f3a-c000.csv").write_text(
            f"z_minScore,z_maxScore,z_cluster,id,fname,lname\n0.9,0.99,17000:{at // 2},rec-{at},{name},Lee\n"
        )
    config = from_manual("Zingg", tmp_path)
    assert built(config) == {"rec-0": "17000:0", "rec-1": "17000:0", "rec-2": "17000:1"}
    assert sorted(pd.read_parquet(tmp_path / "work/checkedInput/records").field_fname) == sorted(NAMES)
    own, documented = suggested(tmp_path, "zinggOutput", "zinggOutput"), json.loads(config.read_text())
    assert (own["records"], own["groups"], list(own["fields"])) == (
        documented["records"],
        documented["groups"],
        ["fname", "lname"],
    )
    del documented["records"]["escape"]
    assert_refused(run_step("build_groups", tmp_path / "work", config=write_json(config, documented)), 'set "escape"')


def test_dedupe(tmp_path):
    (tmp_path / "output.csv").write_text(
        "Cluster ID,confidence_score,Id,Site name,Address\r\n0,0.9,0,A,1 Main St\r\n1,1.0,1,B,\r\n0,0.9,2,A,1 Main\r\n"
    )
    config = from_manual("dedupe", tmp_path)
    assert built(config) == {"0": "0", "1": "1", "2": "0"}
    assert suggested(tmp_path, "output.csv", "output.csv")["groups"] == json.loads(config.read_text())["groups"]


def test_init_finds_the_samples_own_config(sample, tmp_path):
    own = load_config(str(sample))
    suggested(tmp_path, own.records.path, own.links.path)
    found = load_config(str(tmp_path / "suggested.json"))
    assert (found.records, found.links, found.fields.keys()) == (own.records, own.links, own.fields.keys())
    assert [found.field_types[name] for name in ("name", "title", "coauthors", "year")] == [
        "name",
        "text",
        "names",
        "number",
    ]
    again = run_cli("init", own.records.path, own.links.path, "--config", tmp_path / "suggested.json")
    assert_refused(again, "exists")


def test_init_reads_a_spreadsheet_and_nested_json(tmp_path):
    (tmp_path / "my records.csv").write_text(
        "\ufeffExport\r\n\r\nRecord No;Born;Height;Zip\r\n7;25.12.1990;1,8;01234\r\n8;;1,7;99\r\n"
    )
    write_lines(tmp_path / "l.jsonl", [{"pair": {"leftId": 7, "rightId": 8}, "similarity": 0.5}])
    assert suggested(tmp_path, "my records.csv", "l.jsonl") == {
        "records": {"path": "my records.csv", "id": "Record No"},
        "links": {"path": "l.jsonl", "source": "pair.leftId", "target": "pair.rightId", "score": "similarity"},
        "fields": {"Born": "date", "Height": "number", "Zip": "code"},
        "merge": {},
    }


def test_check_gives_counts_and_every_problem(tmp_path):
    (tmp_path / "r.csv").write_text("id,label,name\n1,p,a\n2,q,\n3,p,b\n4,p,c\n5,,d\n5,,e\n")
    (tmp_path / "l.csv").write_text("a,b\n1,2\n3,4\n5,9\n")
    tables = {
        "records": {"path": "r.csv", "id": "id", "label": "label"},
        "links": {"path": "l.csv", "source": "a", "target": "b"},
    }
    config = write_json(tmp_path / "c.json", tables | {"fields": {"name": "name"}})
    result = run_cli("check", "--config", config)
    assert result.code == 2 and "'5'" in result.err and "('5', '9')" in result.err
    for line in (
        "label: filled in 4 of 5 records, 80.0%",
        "make 2 groups",
        "1 groups are correct, 1 wrong and 0 unknown",
    ):
        assert line in result.out
    (tmp_path / "r.csv").write_text("id,label,name\n" + "".join(f"{n},,a\n" for n in range(10)))
    result = run_cli("check", "--config", config)
    assert result.code == 0 and "will teach itself, as the labels settle no group" in result.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.json", "l.csv", "r.csv"]


def test_init_takes_an_unnamed_index_for_the_ids_and_never_scores(tmp_path):
    records = pd.DataFrame({"name": ["Ann Reed", "A. Reed", "Bo Lund", "B. Lund"], "city": list("aabb")})
    records.to_csv(tmp_path / "r.csv")
    pairs = pd.DataFrame({"name": [1.0, 0.9], "city": 1}, pd.MultiIndex.from_tuples([(1, 0), (3, 2)]))
    pairs.to_csv(tmp_path / "l.csv")
    pairs.to_csv(tmp_path / "scores.csv", index=False)
    assert_refused(run_cli("init", tmp_path / "r.csv", tmp_path / "scores.csv", "-c", tmp_path / "c"), "Cannot tell")
    assert list(suggested(tmp_path, "r.csv", "l.csv")["fields"]) == ["name", "city"]
    assert built(tmp_path / "suggested.json") == dict(zip("0123", "0022", strict=True))


def test_init_leaves_out_what_follows_the_groups_and_finds_separators_and_partitions(tmp_path):
    entity = pd.Series(range(120)) // 3
    records = {"id": range(120), "name": entity.map("Firm {}".format), "leuven_id": 4000 + entity * 7}
    records |= {"harmonised": 90_000 + entity, "zip": 10_000 + entity, "founded": 1900 + entity}
    records |= {"Class": ["A61N**A61B", "G01N", "B01L**C11D**G02F"] * 40}
    (tmp_path / "r/country=nl").mkdir(parents=True)
    pd.DataFrame(records).to_csv(tmp_path / "r/country=nl/part.csv", index=False)
    pd.DataFrame({"source": range(119), "target": range(1, 120)}).query("target % 3 > 0").to_parquet(tmp_path / "l")
    result = run_cli("init", tmp_path / "r", tmp_path / "l", "--config", tmp_path / "c.json")
    assert "leuven_id follows the groups too well" in result.out
    fields = json.loads((tmp_path / "c.json").read_text())["fields"]
    assert list(fields) == ["name", "zip", "founded", "Class", "country"]
    assert fields["Class"] == {"type": "set", "separator": "**"}


def test_check_lists_placeholders_and_ends_on_what_would_stop_a_run(tmp_path):
    names = ["N/A"] * 12 + ["ZZZ"] * 20 + [f"name {number}" for number in range(28)]
    dates = ["0000-00-00", "1980-02-31", "1900-01-01", "1900-01-01"] + ["1980-02-29"] * 56
    # One value of splitBy puts every group in one split, here the test split.
    records = pd.DataFrame({"id": range(60), "label": [0, 0, 1, 2] * 15, "block": "c", "name": names, "born": dates})
    records.to_csv(tmp_path / "r.csv", index=False)
    pd.DataFrame({"a": range(0, 60, 2), "b": range(1, 60, 2)}).to_csv(tmp_path / "l.csv", index=False)
    config = {
        "records": {"path": "r.csv", "id": "id", "label": "label", "splitBy": "block"},
        "links": {"path": "l.csv", "source": "a", "target": "b"},
        "fields": {"name": "name", "born": "date"},
    }
    result = run_cli("check", "--config", write_json(tmp_path / "c.json", config))
    for line in (
        "name: placeholders, compared as empty: 'N/A' in 12 records",
        "name has unusually common values: 'ZZZ' in 20 records",
        "'1900-01-01' in 2 records",
        '2 values of "born"',
    ):
        assert line in result.out
    assert "teach itself, as the labels are too few" in result.out
    (tmp_path / "l.csv").write_text("a,b\n")
    result = run_cli("check", "--config", tmp_path / "c.json")
    assert "no group of two or more" in result.out.splitlines()[-1] and "Nothing" not in result.out
