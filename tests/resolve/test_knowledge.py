"""What is known is a table of its own, joined to the groups' features as they are read."""

import random
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groupcheck.compute.arrow import flattened
from groupcheck.config.architectures import PairGnnConfig
from groupcheck.config.training import Training
from groupcheck.errors import InputError
from groupcheck.features.dataset import feature_rows
from groupcheck.features.field import fields_of
from groupcheck.models.on_partitions import scored
from groupcheck.resolve.knowledge import Knowledge
from groupcheck.resolve.truth import with_truth
from groupcheck.store import schemas
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.process_group import Ranks
from groupcheck.training.worker import train
from helpers import fit_state, records_table

FIELDS = {"name": "name", "year": "number"}
NAMES = ["Ann Lee", "A. Lee", "Anne Leigh", "Bo Chen", "Cy Diaz", None]


def generated(pick, groups=12, sizes=(2, 3, 5, 30)):
    records = [
        {"id": f"{pick.getrandbits(32):08x}", "group": f"g{group}", "name": pick.choice(NAMES)}
        | {"year": str(pick.randint(1990, 1995))}
        for group in range(groups)
        for _ in range(pick.choice(sizes))
    ]
    inside = [(a["id"], b["id"]) for a, b in combinations(records, 2) if a["group"] == b["group"]]
    return records, [(*sorted(ends), pick.random()) for ends in inside if pick.random() < 0.5]


def table(rows, schema):
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=False)) for row in rows], schema)


def pair_ids(row):
    return [(row["record_ids"][a], row["record_ids"][b]) for a, b in zip(row["pair_a"], row["pair_b"], strict=True)]


def rows_of_groups(records, links, state):
    rows = records_table(records, FIELDS)
    return feature_rows(rows, fields_of(rows, state), table(links, schemas.LINKS), state)


@pytest.mark.parametrize("seed", range(3))
def test_a_link_across_groups_changes_no_feature(seed):
    pick = random.Random(seed)
    records, links = generated(pick)
    across = pick.sample(
        [(a["id"], b["id"], 0.75) for a, b in combinations(records, 2) if a["group"] != b["group"]], 20
    )
    state, more = fit_state(records, FIELDS), [*links, *across, (records[0]["id"], "elsewhere", 1.0)]
    assert rows_of_groups(records, more, state).equals(rows_of_groups(records, links, state))


@pytest.mark.parametrize("seed", range(5))
def test_the_truth_of_a_pair_is_its_own_fact_or_else_what_its_labels_say(seed):
    pick = random.Random(seed)
    records, links = generated(pick)
    rows = rows_of_groups(records, links, fit_state(records, FIELDS))
    labels = {own["id"]: (pick.choice("ab"), pick.choice([1, 0.5])) for own in records if pick.random() < 0.6}
    anywhere = pick.sample(list(combinations(sorted(own["id"] for own in records), 2)), 600)
    said = {ends: (pick.random() < 0.5, pick.choice([0.25, 2])) for ends in anywhere}
    facts = [(record, label, 7, None, None, "label", weight) for record, (label, weight) in labels.items()]
    for ends, (same, weight) in said.items():
        first, second = pick.sample(ends, 2)
        facts += [(first, None, None, second, same, "a", weight), (second, None, None, first, not same, "b", 0.1)]
    pick.shuffle(facts)

    for row in with_truth(rows, table(facts, schemas.KNOWLEDGE)).to_pylist():
        for (a, b), *found in zip(pair_ids(row), row["pair_truth"], row["pair_weight"], strict=True):
            by_labels = (-1, 0)
            if a in labels and b in labels:
                by_labels = labels[a][0] == labels[b][0], min(labels[a][1], labels[b][1])
            assert tuple(found) == said.get((min(a, b), max(a, b)), by_labels)
        own = [labels.get(record, [None])[0] for record in row["record_ids"]]
        assert row["record_entities"] == [own.index(label) if label else -1 for label in own]
        assert row["record_entity_sizes"] == [7 * bool(label) for label in own]
        assert row["label"] == ("wrong" if {"a", "b"} <= set(own) else "unknown" if None in own else "correct")


def test_the_stored_table_gives_exactly_the_facts_of_the_buckets_asked_for(tmp_path):
    pick = random.Random(0)
    buckets = sorted(pick.choices(range(0, 60, 2), k=300))
    facts = table([(str(n), "a", 1, None, None, "label", 1, own) for n, own in enumerate(buckets)], schemas.KNOWLEDGE)
    for name, part in {"a": facts[:100], "b": facts[:0], "c": facts[100:]}.items():
        pq.write_table(part, tmp_path / f"{name}.parquet", row_group_size=7)
    for _ in range(20):
        asked = pick.sample(range(62), pick.randrange(5))
        found = Knowledge(str(tmp_path)).about(pa.table({"bucket": pa.array(asked, pa.int64())}))
        assert found["record_id"].to_pylist() == [str(n) for n, own in enumerate(buckets) if own in asked]
    with pytest.raises(InputError, match="Run build_dataset"):
        Knowledge(str(tmp_path / "gone")).about(pa.table({"bucket": [1]}))


def test_facts_about_pairs_teach_without_any_label_and_without_rebuilding_the_features(tmp_path):
    records, links = generated(random.Random(0), groups=80, sizes=(3, 4))
    records = [own | {"split": "validation" if own["group"].endswith("0") else "train"} for own in records]
    state, year = fit_state(records, FIELDS), {record["id"]: int(record["year"]) for record in records}
    rows = rows_of_groups(records, links, state)
    rows = rows.append_column("bucket", pa.array([0] * len(rows)))
    (tmp_path / "groupDataset/_knowledge").mkdir(parents=True)
    pq.write_table(rows, tmp_path / "groupDataset/part.parquet")
    (tmp_path / "groupDataset/_features.safetensors").write_bytes(state.to_bytes())
    pairs = [ends for row in rows.to_pylist() for ends in pair_ids(row)]
    close = np.array([abs(year[a] - year[b]) < 2 for a, b in pairs])

    for same in (close, ~close):
        facts = [(a, None, None, b, bool(own), "test", 1, 0) for (a, b), own in zip(pairs, same, strict=True)]
        pq.write_table(table(facts, schemas.KNOWLEDGE), tmp_path / "groupDataset/_knowledge/part.parquet")
        training = Training.model_validate({"epochs": 8, "batchSize": 8, "learningRate": 0.02})
        model = train(GroupPlan(str(tmp_path), PairGnnConfig(), training), Ranks.alone())
        p_same = flattened(scored(model.to_bytes(), rows)["p_same"])[0].to_numpy()
        assert ((p_same > 0.5) == same).mean() > 0.9
