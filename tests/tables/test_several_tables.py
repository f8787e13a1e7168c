"""Several tables of records whose ids overlap. The records are generated."""

import pandas as pd
import pytest

from generated_people import FIELDS, People
from groupcheck import Scorer
from helpers import assert_refused, run_cli, write_json

ENDS = {"source": "id_l", "target": "id_r", "sourceDataset": "source_dataset_l", "targetDataset": "source_dataset_r"}


@pytest.fixture
def config(tmp_path):
    people = People(0, 1, empty=0.05)
    for person in [people.person() for _ in range(80)]:
        people.record(person), people.record(person)
    crm, billing = (pd.DataFrame(people.records[side::2])[[*FIELDS]].assign(id=range(80)) for side in (0, 1))
    billing = billing.assign(id=billing.id[::-1].to_numpy(), city=None)
    crm.to_csv(tmp_path / "crm.csv", sep=";", index=False, encoding="utf-16")
    billing.drop(columns="city").rename(columns={"id": "no", "last": "surname"}).to_parquet(
        tmp_path / "billing.parquet"
    )
    pd.concat([crm.assign(source_dataset="crm"), billing.assign(source_dataset="billing")]).to_parquet(
        tmp_path / "stacked.parquet", index=False
    )
    links = pd.DataFrame({"id_l": crm.id, "id_r": billing.id, "source_dataset_l": "crm", "source_dataset_r": "billing"})
    links[:70].to_csv(tmp_path / "links.csv", index=False)
    tables = {
        "crm": {"path": "crm.csv"},
        "billing": {"path": "billing.parquet", "columns": {"id": "no", "Last": "surname", "city": None}},
    }
    return {
        "records": {"tables": tables, "id": "id", "dataset": "source_dataset"},
        "links": {"path": "links.csv", **ENDS},
        "fields": FIELDS,
        "merge": {},
        "rules": {"duplicateFree": {"source_dataset": True}},
    }


def run(folder, config, command="run", name="work"):
    work = ["--workingPath", folder / name] * (command == "run")
    return run_cli(command, "--config", write_json(folder / "config.json", config), *work)


def entities(folder, config, name):
    assert (result := run(folder, config, name=name)).code == 0, result.err
    return pd.read_parquet(folder / name / "entities").set_index("record_id").entity_id.to_dict()


def test_they_give_the_entities_of_one_stacked_table(config, tmp_path):
    stacked = config | {"records": {"path": "stacked.parquet", "id": "id", "dataset": "source_dataset"}}
    found = entities(tmp_path, config, "several")
    assert found == entities(tmp_path, stacked, "stacked")
    assert found["crm-__-0"] == found["billing-__-79"] != found["billing-__-0"]
    assert "billing.parquet" in (tmp_path / "several/report.html").read_text()


def test_a_tables_name_may_stand_for_the_links_column(config, tmp_path):
    pd.read_csv(tmp_path / "links.csv")[["id_l", "id_r"]].to_csv(tmp_path / "links.csv", index=False)
    config["links"] |= {"sourceDataset": "crm", "targetDataset": "billing"}
    assert "160 records and 70 distinct links make 70 groups" in run(tmp_path, config, "check").out


def test_the_scorer_takes_each_tables_own_names(config, tmp_path):
    config["links"] |= {"sourceDataset": "crm", "targetDataset": "billing"}
    entities(tmp_path, config, "work")
    stacked = pd.read_parquet(tmp_path / "stacked.parquet").set_index(["source_dataset", "id"], drop=False)
    one, other = (stacked.loc[key].dropna().to_dict() for key in (("crm", 0), ("billing", 79)))
    own = {{"id": "no", "last": "surname"}.get(name, name): value for name, value in other.items()}
    with Scorer.load(tmp_path / "work/model.safetensors") as scorer:
        expected = scorer.score_group([one, other], [("crm-__-0", "billing-__-79")])
        assert scorer.score_group([one, own], [{"id_l": 0, "id_r": 79}]) == expected
        del own["surname"]
        assert scorer.score_group([one, own], [{"id_l": 0, "id_r": 79}]).pairs != expected.pairs


def test_a_column_that_one_table_lacks_must_be_declared(config, tmp_path):
    del config["records"]["tables"]["billing"]["columns"]["city"]
    assert_refused(run(tmp_path, config), 'billing.parquet has no column "city"', "records.tables.billing.columns")


def test_ids_that_overlap_need_a_dataset(config, tmp_path):
    del config["records"]["dataset"], config["links"]["sourceDataset"], config["links"]["targetDataset"]
    assert_refused(run(tmp_path, config), "crm.csv with ", "records.dataset")


def test_a_path_beside_the_tables_is_refused(config, tmp_path):
    config["records"]["path"] = "crm.csv"
    assert_refused(run(tmp_path, config), 'either "path", or several "tables"')
