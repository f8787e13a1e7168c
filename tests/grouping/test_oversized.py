"""A group too large for one task lies in all the partitions, stays one entity, and still obeys verdicts."""

from collections import Counter

import networkx as nx
import pyarrow.parquet as pq
import pytest

from built_groups import tables_in
from generated_people import People
from groupcheck.compute import job
from helpers import ROOT, entities_in, read_map
from tied_records import Input

MODEL = ROOT / "tests/stored/v6/model.safetensors"


@pytest.mark.parametrize("merge", [{}, None])
@pytest.mark.parametrize("has_verdicts", [False, True])
def test_oversized_groups_are_spread_and_only_verdicts_change_them(tmp_path, monkeypatch, has_verdicts, merge):
    people = People(30, 0)
    star, other = people.true_star(90, 0.9), people.true_star(60, 0.8)
    dense, loner = people.linked_records(people.person(), 16), people.record(people.person())
    verdicts = [(star[0], star[5], "different"), (star[5], star[6], "same"), (star[9], loner, "same")]
    verdicts += [(other[3], dense[3], "same"), (dense[1], dense[2], "unsure")]
    given = Input(people.records, people.links + people.links[-100:], verdicts * has_verdicts)
    sections, works = {"limits": {"groupSize": 40, "groupLinks": 45}, "merge": merge}, []
    for partitions in (1, 4):
        works.append(given.run(tmp_path / str(partitions), "--model", MODEL, "--numPartitions", partitions, **sections))
        monkeypatch.setattr(job, "BROADCAST_BYTES", -1)
    work = works[1]
    assert tables_in(works[0]) == tables_in(work)

    sizes = {min(ids): len(ids) for ids in (star, other, dense)}
    assert read_map(work / "checkedInput/oversized", "group_id", "size") == sizes
    for table in ("records", "links"):
        for file in (work / "checkedInput" / table).glob("*.parquet"):
            assert 5 < Counter(pq.read_table(file)["group_id"].to_pylist())[min(star)] < 45
    assert pq.read_table(work / "checkedInput/links").num_rows == len(people.links)
    assert not sizes.keys() & read_map(work / "scores", "group_id", "size").keys()

    entity = entities_in(work)
    assert all((entity[a] == entity[b]) == (said == "same") for a, b, said in given.verdicts if said != "unsure")
    named = {record for verdict in given.verdicts for record in verdict[:2]}
    assert len({entity[record] for record in {*star, *other, *dense} - named}) == 3
    members = nx.utils.groups(entity)
    assert len(entity) == len(people.records) and all(name == min(ids) for name, ids in members.items())
    cut = pq.read_table(work / "cutLinks").to_pylist()
    expected = [sorted((a, b)) for a, b, _ in people.links if entity[a] != entity[b]]
    assert sorted([link["source"], link["target"]] for link in cut) == sorted(expected)
    assert any(link["group_id"] == min(star) for link in cut) == has_verdicts
