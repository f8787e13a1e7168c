"""Which records share an entity depends neither on the partitions, nor on the order of rows, nor on the ids."""

import pytest

from groupcheck.models.file import ModelFile
from tied_records import LABELLED, WEAK_LINKS, tied_input

# The options of the generated input, and the sections of the config.
CASES = {
    "no labels": ({}, {}),
    "no joining": ({}, {"merge": None}),
    "some labels": ({"labelled": 0.15}, LABELLED),
    "verdicts": ({"verdicts": 300}, {}),
    "merge.within": ({"lands": True}, {"merge": {"within": ["land"]}}),
    "weak links": ({"weak_links": 400}, WEAK_LINKS),
    "pair-gnn": ({"labelled": 0.8}, LABELLED | {"model": {"name": "pair-gnn"}, "training": {"epochs": 4}}),
}


@pytest.mark.parametrize("case", CASES)
def test_only_interchangeable_records_swap_places(tmp_path, case):
    options, sections = CASES[case]
    given = tied_input(1, **options)
    other = given.respelled(1)
    work = given.run(tmp_path / "given", "--numPartitions", 1, **sections)
    found = other.entities(other.run(tmp_path / "other", "--numPartitions", 3, **sections))
    assert found == given.entities(work)
    model = ModelFile.load(str(work / "model.safetensors"))
    assert model.is_self_taught == (case != "pair-gnn") and bool(model.join) == (case != "no joining")
    assert not model.is_self_taught or model.metrics["selfTaught"]["hasLearnt"]
