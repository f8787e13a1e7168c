"""Training the pretrained network further on labels. The records are generated."""

import pandas as pd
import pytest
import torch

import groupcheck
from generated_people import FIELDS, People
from groupcheck.config.architectures import PairGnnConfig, at_cost
from groupcheck.models.batch import make_batch
from groupcheck.models.file import ModelFile
from groupcheck.models.fine_tuned import FineTuned
from groupcheck.models.weights import assign, restore
from groupcheck.store import schemas
from groupcheck.store.parquet import read_whole


def people_with_welds(seed, count=500):
    people = People(count, seed, empty=0.05)
    for _ in range(count // 5):
        one = people.person()
        ends = (people.linked_records(each, 2)[0] for each in (one, people.person(last=one["last"])))
        people.links.append((*ends, 0.7))
    return people


def repair(people, folder, label="person", **sections):
    config = {
        "records": {"id": "id", "label": label},
        "links": {"source": "source", "target": "target", "score": "score"},
        "fields": FIELDS,
        "merge": {},
        "training": {"epochs": 3},
    }
    links = pd.DataFrame(people.links, columns=["source", "target", "score"])
    groupcheck.repair(pd.DataFrame(people.records), links, config | sections, working_path=folder, progress=False)
    return ModelFile.load(str(folder / "model.safetensors"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return repair(people_with_welds(1), tmp_path_factory.mktemp("trained"))


def test_before_training_it_scores_as_the_self_taught_model(tmp_path):
    taught = repair(people_with_welds(1, 200), tmp_path, label=None)
    assign(network := FineTuned(PairGnnConfig(), taught.features).eval(), taught.weights)
    (rows,) = read_whole(str(tmp_path / "groupDataset"), schemas.GROUP_FEATURES).combine_chunks().to_batches()
    batch = make_batch(rows, taught.features)
    with torch.no_grad():
        torch.testing.assert_close(network(batch).pair_logits, restore(taught)(batch).pair_logits)


def test_labels_train_both_the_splits_and_the_joins(trained):
    assert isinstance(restore(trained), FineTuned) and trained.join_kind == "fine-tuned"
    assert trained.metrics["test"]["afterRepair"]["bCubed"]["f1"] > 0.95
    assert trained.parts()[0]["formatVersion"] == 6


def test_a_higher_cost_of_a_false_merge_raises_both_cuts_and_keeps_the_weights(trained, tmp_path):
    careful = repair(people_with_welds(1), tmp_path, model={"falseMergeCost": 10})
    assert careful.cut > trained.cut and careful.join.cut > trained.join.cut
    assert all((careful.weights[name] == array).all() for name, array in trained.weights.items())


@pytest.mark.parametrize("cost", [0.01, 1.5, 1000])
def test_no_cost_turns_splitting_or_joining_back_on(cost):
    assert (at_cost(0, cost), at_cost(1, cost)) == (0, 1)


@pytest.mark.parametrize("name", ["pair-gnn", "gcn"])
def test_labels_that_show_no_missed_link_leave_the_pretrained_joins(name, tmp_path):
    people = people_with_welds(2, 300)
    linked = {end for link in people.links for end in link[:2]}
    people.records = [record | ({} if record["id"] in linked else {"person": None}) for record in people.records]
    model = repair(people, tmp_path, model={"name": name})
    assert model.join_kind == "pretrained" and not model.undoes_splits
    assert (pd.read_parquet(tmp_path / "joins").reason == "model").sum() > 10
