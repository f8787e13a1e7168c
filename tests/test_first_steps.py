"""init and check, and other matchers' output with the configs that the manual gives for it."""

import json
import re

import pandas as pd
import pytest

from groupcheck.config import load_config
from helpers import ROOT, assert_refused, read_map, run_cli, run_step, write_json, write_lines

pytestmark = pytest.mark.usefixtures("spark")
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
    assert (own["records"], own["links"] | {"minScore": 0.9}) == (documented["records"], documented["links"])


def test_zingg(spark, tmp_path):
    rows = [(0.9, 0.99, f"17000:{at // 2}", f"rec-{at}", name, "Lee") for at, name in enumerate(NAMES)]
    frame = spark.createDataFrame(rows, ["z_minScore", "z_maxScore", "z_cluster", "id", "fname", "lname"])
    frame.repartition(4).write.csv(str(tmp_path / "zinggOutput"), header=True)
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
        "fields": {"Born": "date", "Height": "number", "Zip": "name"},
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
    assert result.code == 0 and "but not trained on" in result.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["c.json", "l.csv", "r.csv"]
