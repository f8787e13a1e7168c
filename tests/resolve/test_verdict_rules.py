"""Which verdicts stand, and that the entities then obey them, against a plain oracle on random cases."""

import itertools
import random

import networkx as nx
import numpy as np
import pytest

from groupcheck.resolve.binding import Cluster, Join, bind_clusters, bind_records
from groupcheck.resolve.entries import Entry, Verdict
from groupcheck.resolve.splitting import ScoredGroup, split_group
from groupcheck.resolve.stand_ins import Member, new_stand_ins, still_needed
from groupcheck.resolve.verdicts import moves_among, records_of, settle

RECORDS = list("abcdefghij")


def settled(*written):
    words = {"=": "same", "!": "different", "?": "unsure"}
    return settle([Verdict(one, other, words[sign]) for one, sign, other in written], RECORDS)


def random_verdicts(chance):
    answers = chance.choices(["same", "different", "unsure"], [4, 4, 1], k=chance.randrange(25))
    return [Verdict(*chance.sample(RECORDS, 2), answer) for answer in answers]


def is_consistent(verdicts):
    graph = nx.Graph(own.pair for own in verdicts if own.verdict == "same")
    graph.add_nodes_from(RECORDS)
    return not any(nx.has_path(graph, *own.pair) for own in verdicts if own.verdict == "different")


def test_a_verdict_stands_unless_later_ones_rule_it_out():
    for seed in range(300):
        given, expected, seen = random_verdicts(random.Random(seed)), [], set()
        for own in reversed(given):
            expected += [own] * (own.pair not in seen and is_consistent([*expected, own]))
            seen.add(own.pair)
        found = settle(given, RECORDS)
        assert found.standing == expected
        accounted = {
            (own.pair, own.verdict) for own in (*found.standing, *(Verdict(*own[:3]) for own in found.conflicts))
        }
        assert {(own.pair, own.verdict) for own in given if own.vote} <= accounted


def test_each_conflict_has_its_reason():
    found = settled("a=b", "b!a", "c!e", "c=d", "d=e", "a=z", "f!f", "g=h", "g?h", "i?j", "i=j", "j=i")
    assert [(own.source + own.target, own.reason) for own in found.conflicts] == [
        ("ab", "overruled"),
        ("ce", "contradicted"),
        ("az", "unknownRecord"),
        ("ff", "oneRecord"),
        ("gh", "overruled"),
    ]
    assert [found.constraints.implied(*pair) for pair in ("ab", "ce", "gh", "ij")] == [False, True, None, True]


def test_deleting_records_changes_nothing_that_verdicts_imply_of_the_others():
    for seed in range(500):
        chance = random.Random(seed)
        given, left = random_verdicts(chance), chance.sample(RECORDS, chance.randint(2, 9))
        before, after = settle(given, RECORDS), settle(given, left)
        same = nx.Graph(each.pair for each in before.decisive if each.vote > 0)
        same.add_nodes_from(RECORDS)
        for one, other in itertools.combinations(left, 2):
            sides = [nx.node_connected_component(same, end) for end in (one, other)]
            apart = any(each.vote < 0 and all(side & {*each.pair} for side in sides) for each in before.decisive)
            assert after.constraints.implied(one, other) == (True if other in sides[0] else False if apart else None)
        assert records_of(after.standing) <= set(left)
        assert len({each.pair for each in after.standing}) == len(after.standing)
        entity_of = {each: chance.choice("XYZ") for each in left}
        entity_of |= bind_records(after, entity_of, dict.fromkeys("XYZ", 1))
        assert all((entity_of[each.source] == entity_of[each.target]) == (each.vote > 0) for each in after.decisive)


def test_a_confirmation_without_its_anchor_is_no_conflict_and_an_empty_id_ties_nothing():
    assert settled("a=z", "b=z", "c=z").conflicts == []
    for no_id in ("", "#N/A"):
        found = settle([Verdict(each, no_id, "same") for each in "ab"], RECORDS)
        assert not found.standing and len(found.conflicts) == 2


def test_a_record_that_was_with_a_deleted_one_stands_in_for_it():
    join, gone = Verdict("z", "a", "same"), [Member("z", "E", "G")]

    def chosen(*members, joins=()):
        found = new_stand_ins([join], joins, gone, {"E": [Member(record, "E", group) for record, group in members]})
        return "".join(each.source for each in found)

    assert chosen("bG", "cG") == chosen("aH", "dH", "eI", "bG") == chosen("aH", "dH", "bI") == "b"
    assert chosen("aG", "bG", "cG", "dH") == chosen("aH", "dH") == ""
    assert chosen("aG", "bG", "cG", "dH", joins=[join]) == "bc"
    chain = [Verdict("y", "z", "same"), Verdict("b", "y", "same")]
    assert still_needed(chain, [join], RECORDS) == chain
    assert still_needed(chain, [], RECORDS) == still_needed(chain, [join], "az") == []
    assert settle([join], RECORDS, chain)[1:3] == ([Verdict("b", "a", "same")], [])
    overruled = settle([join, Verdict("a", "b", "different")], RECORDS, chain)
    assert overruled.constraints.implied("a", "b") is False


def test_a_move_names_who_left_and_who_stayed():
    said = [Verdict(*pair, "different") for pair in ("ac", "bc", "ab", "de")]
    entries = [Entry(each, kind=kind) for each, kind in zip(said, ["move"] * 3 + ["answer"], strict=True)]
    assert moves_among(entries, settle(said, RECORDS)) == [("a", "c"), ("b", "c")]


def test_moving_records_makes_any_entities_obey():
    for seed in range(500):
        chance = random.Random(seed)
        verdicts, before = settle(random_verdicts(chance), RECORDS), {own: chance.choice("XYZ") for own in RECORDS}
        moves = bind_records(verdicts, before, {entity: [*before.values()].count(entity) for entity in "XYZ"})
        after = before | moves
        assert all((after[own.source] == after[own.target]) == (own.vote > 0) for own in verdicts.decisive)
        assert bind_records(verdicts, after, dict.fromkeys(after.values(), 1)) == {}


def test_the_record_that_is_told_apart_from_the_rest_is_the_one_that_leaves():
    assert list(bind_records(settled("a!b", "a!c"), dict.fromkeys("abc", "X"), {"X": 9})) == ["a"]


CLUSTER_OF = dict(zip("abcdef", "AABBCC", strict=True))


def bound(verdicts, joins=(), labels=()):
    clusters = {own: Cluster(own, 5, dict(labels).get(own), None) for own in "ABCD"}
    carriers, dropped = bind_clusters(verdicts, CLUSTER_OF, clusters, [Join(*own) for own in joins])
    return ["".join(own.pair) for own in carriers], [own.child + own.parent for own in dropped]


def test_clusters_follow_the_majority_of_their_verdicts():
    assert bound(settled("a=c")) == (["ac"], [])
    assert bound(settled("a=c", "b!d")) == ([], [])
    assert bound(settled("a!c"), [("A", "B", 0.99, "model")]) == ([], ["AB"])


def test_of_two_joins_that_a_verdict_keeps_apart_the_weaker_goes():
    assert bound(settled("a!c"), [("A", "D", 0.6, "model"), ("B", "D", 0.9, "model")]) == ([], ["AD"])


def test_a_verdict_never_brings_two_labelled_clusters_together():
    labels = {"A": "one", "B": "other"}
    assert bound(settled("a=c"), labels=labels) == ([], [])
    assert bound(settled("e=a"), [("C", "B", 0.9, "model")], labels) == (["ae"], ["CB"])


@pytest.mark.parametrize("compared", [True, False])
def test_a_different_splits_a_group_where_it_is_weakest(compared):
    a, b = np.array([pair for pair in itertools.combinations(range(6), 2) if compared or pair != (0, 5)]).T
    group = ScoredGroup(0.99, np.full(6, -1), a, b, a < 0, np.where((a < 3) == (b < 3), 0.95, 0.8))
    for votes, expected in ([[0, 5, -1]], [0, 0, 0, 3, 3, 3]), ([[0, 5, -1], [1, 4, 1]], [0] * 6):
        assert split_group(group._replace(votes=np.array(votes)), [0.5])[0].tolist() == expected


def test_records_that_move_out_together_do_not_scatter_those_that_stay():
    verdicts = settled("a=b", *(f"{moved}!{stays}" for moved in "ab" for stays in "cde"))
    assert bind_records(verdicts, {"a": "X"} | dict.fromkeys("bcde", "Y"), {"X": 1, "Y": 4}) == {"b": "X"}


def test_telling_some_records_from_the_rest_parts_an_entity_in_two():
    for seed in range(200):
        chance = random.Random(seed)
        records = chance.sample(RECORDS, len(RECORDS))
        leaving, rest = records[: (count := chance.randint(1, len(records) - 1))], records[count:]
        known = [f"{own}={side[0]}" for side in (leaving, rest) for own in side[1 : chance.randint(1, len(side))]]
        verdicts = settled(*known, *(f"{one}!{other}" for one in leaving for other in rest))
        moves = bind_records(verdicts, dict.fromkeys(records, "X"), {"X": 99})
        assert len(set(moves.values())) == 1 and set(moves) in (set(leaving), set(rest))
        assert len(moves) == min(len(leaving), len(rest))
