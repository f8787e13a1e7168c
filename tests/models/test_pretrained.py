"""The pretrained network as a user meets it, and its pretraining. The records are generated."""

import random
from importlib.resources import files
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import groupcheck
from generated_people import FIELDS, People
from groupcheck.models.file import ModelFile
from groupcheck.models.scoring import ExactModel
from groupcheck.store import schemas, tensorfile
from groupcheck.store.parquet import read_whole
from pretraining import __main__ as pretraining
from pretraining.damage import generated_records
from pretraining.task import Pretraining, PretrainingTask


def repaired(people, fields=FIELDS, folder=None, **sections):
    records = pd.DataFrame(people.records)
    links = pd.DataFrame(people.links, columns=["source", "target", "score"])
    ends = {"source": "source", "target": "target", "score": "score"}
    config = {"records": {"id": "id"}, "links": ends, "fields": fields, "merge": {}} | sections
    result = groupcheck.repair(records.drop(columns="person"), links, config, working_path=folder, progress=False)
    return result.entities.set_index("record_id").entity_id


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """People, of whom some are welded to a stranger, some are missed, and some have a twin."""
    people, pick = People(600, 3, empty=0.05), random.Random(3)

    def couples(count, other):
        persons = [people.person() for _ in range(count)]
        return [tuple(people.linked_records(each, 2)[0] for each in (one, other(one))) for one in persons]

    welded = couples(20, lambda one: people.person(last=one["last"], city=one["city"]))
    people.links += [(*ends, round(pick.uniform(0.6, 0.9), 2)) for ends in welded]
    missed = couples(20, lambda one: one)
    twins = couples(20, lambda one: people.person(**{name: one[name] for name in FIELDS if name != "first"}))
    folder = tmp_path_factory.mktemp("town")
    entities = repaired(people, folder=folder)
    return SimpleNamespace(people=people, folder=folder, entities=entities, welded=welded, missed=missed, twins=twins)


def together(entities, couples):
    return np.mean([entities[one] == entities[other] for one, other in couples])


def test_with_no_labels_it_parts_strangers_and_joins_what_was_missed(town):
    assert together(town.entities, town.welded) <= 0.1 and together(town.entities, town.missed) >= 0.9


def test_the_names_and_the_order_of_the_fields_do_not_matter(town):
    names = {name: f"{len(FIELDS) - place}{name}" for place, name in enumerate(sorted(FIELDS))}
    records = [{names.get(name, name): value for name, value in record.items()} for record in town.people.records]
    renamed = SimpleNamespace(records=records, links=town.people.links)
    found = repaired(renamed, {names[name]: kind for name, kind in FIELDS.items()})
    assert (found[town.entities.index] == town.entities).mean() > 0.99  # samples go by hashes of the names


@pytest.mark.parametrize("others", [{}, {"city": "category"}, {"phone": "code"}], ids=str)
def test_records_that_a_vector_describes_stay_together(town, others):
    generator, persons = np.random.default_rng(0), pd.factorize(pd.DataFrame(town.people.records).person)[0]
    vectors = generator.normal(size=(persons.max() + 1, 64))[persons] + generator.normal(0, 0.3, (len(persons), 64))
    records = [record | {"face": vector} for record, vector in zip(town.people.records, vectors, strict=True)]
    found = repaired(SimpleNamespace(records=records, links=town.people.links), {"face": "vector"} | others)
    true_links = [link[:2] for link in town.people.links if link[:2] not in town.welded]
    assert together(found, true_links) > 0.99 and together(found, town.welded) <= 0.2


def test_too_few_examples_leave_the_groups_as_they_are():
    people = People(0, 1)
    people.links = [(people.record(people.person()), people.record(people.person()), 0.9) for _ in range(5)]
    assert together(repaired(people), [link[:2] for link in people.links]) == 1


def test_a_higher_cost_of_a_false_merge_merges_less(town):
    bold, careful = (repaired(town.people, model={"falseMergeCost": cost}) for cost in (0.1, 30))
    assert bold.nunique() < town.entities.nunique() < careful.nunique()
    assert together(careful, town.twins) <= 0.1


def test_a_few_answers_on_twins_leave_the_other_joins(town, tmp_path):
    verdicts = pd.DataFrame(town.twins[:6], columns=["source", "target"]).assign(verdict="different")
    verdicts.to_csv(tmp_path / "verdicts.csv", index=False)
    found = repaired(town.people, verdicts={"path": tmp_path / "verdicts.csv"})
    assert together(found, town.missed) >= 0.9
    assert together(found, town.twins[6:]) <= together(town.entities, town.twins[6:])


def test_a_group_scores_the_same_in_any_batch(town):
    model = ExactModel(ModelFile.load(str(town.folder / "model.safetensors")))
    (rows,) = read_whole(str(town.folder / "groupDataset"), schemas.GROUP_FEATURES).combine_chunks().to_batches()
    at_once = model.score(rows)
    assert all(model.score(rows[at : at + 1]).equals(at_once[at : at + 1]) for at in range(0, len(rows), 9))


def test_the_shipped_weights_are_small_and_say_what_they_saw():
    data = (files("groupcheck.models") / "pretrained.safetensors").read_bytes()
    assert len(data) < 5e6 and "generated" in tensorfile.unpack(data)[0]["seen"]


@pytest.mark.parametrize("seed", range(20))
def test_a_seed_decides_a_generated_world(seed):
    (fields, records), again = (generated_records(random.Random(seed), 80, seed % 4 == 0) for _ in range(2))
    assert (fields, records) == again and len(records) >= 80
    assert all(record.keys() <= {*fields, "entity", "block", "source"} for record in records)


def test_pretraining_lowers_the_loss_on_worlds_that_it_has_not_seen(tmp_path):
    seen, unseen = (
        [pretraining.world_in(tmp_path / f"generated-{number}", None) for number in numbers]
        for numbers in (range(8), range(8, 11))
    )
    task, losses = PretrainingTask(unseen, 1), []
    trained = {name: torch.tensor(array) for name, array in pretraining.trained(seen, 5).items()}
    for weights in ({}, trained):
        (network := Pretraining()).load_state_dict(weights, strict=False)
        losses.append(sum(task.loss(network(batch := make()), batch).item() for make in task.batches(0)))
    assert losses[1] < losses[0] / 2
