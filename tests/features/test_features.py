import math
import random
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest

from groupcheck.compute.hashing import hash_strings, mix
from groupcheck.features.dataset import pair_feature_names
from groupcheck.features.text import fold, plain_name
from helpers import dataset_of, fit_state, pair_matrix
from random_groups import FIELDS, random_links, random_records


def compared(kind, a, b):
    records = [{"id": "1", "x": a}, {"id": "2", "x": b}]
    state = fit_state(records, {"x": kind})
    (row,) = dataset_of(records, [], state).to_pylist()
    return dict(zip(pair_feature_names(state), pair_matrix(row)[0], strict=True))


@pytest.mark.parametrize(
    ("kind", "a", "b", "feature", "expected"),
    [
        ("name", "Müller, José", "jose MULLER", "value.cosine", 1),
        ("name", "K. Furukawa", "Koichi Furukawa", "words.conflict", 0),
        ("name", "Kenji Furukawa", "Koichi Furukawa", "words.conflict", math.log1p(math.log(5 / 2))),
        ("name", "martha", "marhta", "jaroWinkler", 0.9611),
        ("names", ["Ann B. Lee"], ["Lee, A."], "surnames.cosine", 1),
        ("names", ["Ann Lee"], ["A. Lee"], "items.cosine", 0),
        ("text", "Graph networks!", "graph theory", "words.cosine", 0.5),
        ("set", ["C++", "Go"], ["c#", "go"], "items.cosine", 0.5),
        ("category", "A+", "a+", "value.cosine", 1),
        ("category", "A+", "A-", "value.cosine", 0),
        ("number", "1999", "2002", "gap", math.log(4)),
        ("date", "1990-01-02", "12.01.1990", "gap", math.log(11)),
        ("vector", [1, 0], [1, 1], "cosine", math.sqrt(0.5)),
        ("vector", [0, 3], [4, 0], "distance", math.log(6)),
    ],
)
def test_comparisons(kind, a, b, feature, expected):
    features = compared(kind, a, b)
    assert features["x.known"] == 1
    assert features[f"x.{feature}"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", FIELDS)
def test_a_field_that_is_empty_everywhere_gives_zeros(kind):
    features = compared(kind, None, None)
    assert {value for name, value in features.items() if name.startswith("x.")} == {0}


def test_text_and_structure_match_a_plain_computation():
    pick = random.Random(0)
    records = random_records(pick, [12, 5, 40])
    links = random_links(pick, records)
    state = fit_state(records, FIELDS, version=3)  # in which a sparse record keeps all its links
    words = {record["id"]: set((record["text"] or "").split()) for record in records}
    counts = Counter(word for own in words.values() for word in own)
    weight = {word: math.log((len(records) + 3) / max(count, 2)) ** 2 for word, count in counts.items()}
    graph = nx.Graph()
    graph.add_weighted_edges_from(links)
    for row in dataset_of(records, links, state).to_pylist():
        for i, j, vector in zip(row["pair_a"], row["pair_b"], pair_matrix(row), strict=True):
            a, b = row["record_ids"][i], row["record_ids"][j]
            found = dict(zip(pair_feature_names(state), vector, strict=True))
            both, of_a, of_b = (sum(map(weight.get, bag)) for bag in (words[a] & words[b], words[a], words[b]))
            near_a, near_b = {a, *graph[a]}, {b, *graph[b]}
            expected = {
                "text.words.cosine": both and both / math.sqrt(of_a * of_b),
                "linked": graph.has_edge(a, b),
                "score": math.asinh(graph[a][b]["weight"]) if graph.has_edge(a, b) else 0,
                "neighbourJaccard": len(near_a & near_b) / len(near_a | near_b),
            }
            assert [found[name] for name in expected] == pytest.approx([*map(float, expected.values())], abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_group_gets_the_same_finite_row_in_any_order_and_company(seed):
    pick = random.Random(seed)
    records = random_records(pick, [2, 3, 25, 26, 90])
    links = random_links(pick, records)
    state = fit_state(records, FIELDS, profiles=True)
    for row in dataset_of(records, links, state).to_pylist():
        own = [record for record in records if record["group"] == row["group_id"]]
        own_links = [link for link in links if link[0] in row["record_ids"]]
        assert dataset_of(pick.sample(own, len(own)), own_links[::-1], state).to_pylist() == [row]
        assert np.isfinite(pair_matrix(row)).all()


@pytest.mark.parametrize(
    "graph",
    [nx.path_graph(7), nx.path_graph(40), nx.cycle_graph(9), nx.balanced_tree(2, 3), nx.barbell_graph(14, 3)],
    ids=["short chain", "long chain", "ring", "tree", "two cliques"],
)
def test_equal_records_get_the_same_features_whatever_their_ids(graph):
    found = set()
    for seed in range(4):
        ids = list(map(str, random.Random(seed).sample(range(100), len(graph))))
        records = [{"id": name, "text": "w1"} for name in ids]
        links = [(ids[a], ids[b], 0.9) for a, b in graph.edges]
        (row,) = dataset_of(records, links, fit_state(records, {"text": "text"})).to_pylist()
        found.add(repr(row | {"record_ids": None}))
    assert len(found) == 1


def test_small_groups_get_all_pairs_and_large_ones_a_linear_number():
    pick = random.Random(0)
    records = random_records(pick, [25, 3000])
    links = random_links(pick, records)
    small, large = dataset_of(records, links, fit_state(records, {})).to_pylist()
    assert list(zip(small["pair_a"], small["pair_b"], strict=True)) == list(combinations(range(25), 2))
    assert 10 <= len(large["pair_a"]) / 3000 <= 13

    ids = large["record_ids"]
    pairs = zip(large["pair_a"], large["pair_b"], large["pair_linked"], strict=True)
    kept = {tuple(sorted((ids[a], ids[b]))) for a, b, is_linked in pairs if is_linked}
    every, chosen = nx.Graph(), nx.Graph()
    every.add_weighted_edges_from(link for link in links if link[0] in set(ids))
    chosen.add_weighted_edges_from(link for link in links if link[:2] in kept)
    assert nx.is_connected(chosen)
    best, found = (nx.maximum_spanning_tree(graph).size("weight") for graph in (every, chosen))
    assert found == pytest.approx(best)


def test_a_large_group_without_links_is_still_connected():
    records = random_records(random.Random(0), [200])
    (row,) = dataset_of(records, [], fit_state(records, {}, "groups")).to_pylist()
    graph = nx.Graph(zip(row["pair_a"], row["pair_b"], strict=True))
    assert len(graph) == 200 and nx.is_connected(graph)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("text", lambda entity, n: f"common person{entity}"),
        ("name", lambda entity, n: ["Ann", "A.", "Ann B."][n % 3] + f" Lee{entity}"),
        ("number", lambda entity, n: str(10 * entity + n % 3)),
        ("vector", lambda entity, n: list(np.random.default_rng(entity).normal(size=16) + 0.01 * (n % 3))),
    ],
)
def test_a_large_group_without_links_compares_the_records_that_are_alike(kind, value):
    records = [{"id": f"{n:04}", "x": value(n // 3, n)} for n in range(1200)]
    (row,) = dataset_of(records, [], fit_state(records, {"x": kind}, "groups", profiles=True)).to_pylist()
    entity = [int(name) // 3 for name in row["record_ids"]]
    alike = nx.Graph((a, b) for a, b in zip(row["pair_a"], row["pair_b"], strict=True) if entity[a] == entity[b])
    assert [len(part) for part in nx.connected_components(alike)] == [3] * 400
    assert np.frombuffer(row["node_profiles"], "<f4")[-1] == pytest.approx(2 / 1200)  # betweenness, as in a clique


def test_betweenness_matches_networkx():
    pick = random.Random(0)
    records = random_records(pick, [2, 3, 9, 30])
    links = random_links(pick, records)
    graph = nx.Graph(link[:2] for link in links)
    for row in dataset_of(records, links, fit_state(records, FIELDS, profiles=True)).to_pylist():
        expected = nx.betweenness_centrality(graph.subgraph(row["record_ids"]), endpoints=True)
        found = np.frombuffer(row["node_profiles"], "<f4").reshape(row["size"], -1)[:, -1]
        assert found == pytest.approx([expected[name] for name in row["record_ids"]], abs=1e-5)


def test_labels_and_that_they_are_no_feature():
    cases = {"aa": "correct", "ab": "wrong", "a-b": "wrong", "aa-": "unknown", "--": "unknown"}
    records = [
        {"id": f"{group}{n}", "group": group, "label": None if label == "-" else label, "text": "w1"}
        for group in cases
        for n, label in enumerate(group)
    ]
    state = fit_state(records, {"text": "text"})
    rows = dataset_of(records, [], state)
    assert {row["group_id"]: row["label"] for row in rows.to_pylist()} == cases
    assert {row["group_id"]: row["record_entities"] for row in rows.to_pylist()}["a-b"] == [0, 1, -1]
    blind = dataset_of([record | {"label": None} for record in records], [], state)
    of_labels = ["label", "labelled", "record_entities", "record_ids"]  # of equal records, the labelled come first
    assert [*map(set, blind["record_ids"].to_pylist())] == [*map(set, rows["record_ids"].to_pylist())]
    assert blind.drop_columns(of_labels) == rows.drop_columns(of_labels)


def test_hashes():
    assert mix(np.array([0]))[0] == 0xE220A8397B1DCDAF  # SplitMix64's first output from seed 0
    strings = pa.array(["ab", "ba", "", "a", "a\0", "ab"])
    hashes = hash_strings(strings)
    assert len(set(hashes)) == 5 and hashes[0] == hashes[5]
    assert list(hash_strings(strings[3:])) == list(hashes[3:])


@pytest.mark.parametrize(
    ("text", "folded", "as_name"),
    [
        (" Dvořák,\tAntonín ", "dvorak, antonin", "antonin dvorak"),
        ("ΟΔΟΣ İz ﬁ²", "οδοσ iz fi2", "οδοσ iz fi2"),
        ("a,b,c_d", "a,b,c_d", "a b c d"),
        ("किताब 中文。", "किताब 中文。", "किताब 中文"),
    ],
)
def test_text_is_cleaned_as_stored_models_expect(text, folded, as_name):
    assert (fold(text), plain_name(text)) == (folded, as_name)
