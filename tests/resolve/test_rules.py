"""The config's rules, against plain oracles. Scores are made up from the values, so no model is trained."""

import random
import zlib
from collections import defaultdict
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from scipy.cluster.hierarchy import DisjointSet
from scipy.special import expit

from built_groups import RECORDS, built_groups, write_input
from groupcheck.compute.arrow import tuples_in, with_columns
from groupcheck.compute.stage import View
from groupcheck.config.rules import Rules
from groupcheck.curation.asking import questions_for
from groupcheck.features.dataset import feature_rows
from groupcheck.features.field import fields_of
from groupcheck.grouping.by_group import IS_COMPARED
from groupcheck.resolve import changes
from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.joining import Suitors
from groupcheck.resolve.repairing import Repairer
from groupcheck.resolve.rules import ruled
from groupcheck.resolve.splitting import ScoredGroup, split_group
from groupcheck.resolve.trees import Joiner
from groupcheck.resolve.verdicts import settle
from groupcheck.store import schemas
from helpers import assert_refused, fit_state, run_cli

FIELDS = {"name": "text"}
RULES = {"duplicateFree": {"source": ["crm", "billing"]}, "mustAgree": ["born"], "identifies": ["tax", "mail"]}


def clash(one, other):
    is_duplicate = one.get("source") == other.get("source") and one.get("source") in ("crm", "billing")
    return is_duplicate or len({one.get("born"), other.get("born")} - {None}) > 1


def share_an_identifier(one, other):
    return any(one.get(column) and one.get(column) == other.get(column) for column in RULES["identifies"])


def random_record(pick, identifiers):
    values = {"source": ["crm", "billing", "web", "web"], "born": ["1980", "1981"]}
    values |= {column: [f"{column}{n}" for n in range(identifiers)] for column in RULES["identifies"]}
    chances = {"source": 0.8, "born": 0.3, "tax": 0.25, "mail": 0.15}
    return {name: pick.choice(of) if of and pick.random() < chances[name] else None for name, of in values.items()}


def parts_of(entity_of):
    found = defaultdict(set)
    for record, entity in entity_of.items():
        found[entity].add(record)
    return set(map(frozenset, found.values()))


@pytest.mark.parametrize("seed", range(150))
def test_splitting_merges_the_likeliest_clusters_that_no_rule_parts(seed):
    pick = random.Random(seed)
    records = [random_record(pick, 0) for _ in range(pick.randint(2, 9))]
    p_same = {pair: pick.random() ** 0.5 for pair in combinations(range(len(records)), 2)}
    p_correct, clusters = pick.choice([0.1, 0.9]), [{at} for at in range(len(records))]
    is_whole = p_correct > 0.5 and not any(clash(*two) for two in combinations(records, 2))
    while True:
        means = [
            (np.mean([p_same[min(pair), max(pair)] for pair in product(one, other)]), one, other)
            for one, other in combinations(clusters, 2)
            if not any(clash(records[a], records[b]) for a, b in product(one, other))
        ]
        mean, one, other = max(means, default=(-1, None, None))
        if mean < (0 if is_whole else 0.6):
            break
        clusters = [*(cluster for cluster in clusters if cluster not in (one, other)), one | other]

    rules, (a, b) = Rules.model_validate(RULES).each, np.array(list(p_same)).T
    stored = [record | {"source": None} if record["source"] == "web" else record for record in records]
    known = [ruled(str(at), [record[rule.column] for rule in rules], rules) for at, record in enumerate(stored)]
    group = ScoredGroup(p_correct, np.full(len(records), -1), a, b, a < 0, np.array([*p_same.values()]), ruled=known)
    assert parts_of(dict(enumerate(split_group(group, [0.6])[0]))) == set(map(frozenset, clusters))


class Outcome(NamedTuple):
    entity_of: dict
    questions: list
    joins: list
    suitors: set  # the pairs of records for which the join network was asked

    @property
    def entities(self):
        return {"".join(sorted(part)) for part in parts_of(self.entity_of)}


def repaired(folder, records, links, likeness, verdicts=(), partitions=2, p_correct=None, **sections):
    """`likeness` gives two records' probability. Without `p_correct`, a group's is that of its least likely pair."""
    by_id, seen = {record["id"]: record for record in records}, set()
    sections = {"records": RECORDS | {"label": "label"}, "fields": FIELDS, "rules": RULES} | sections
    blank = dict.fromkeys(["label", "source", "born", "tax", "mail"]) | {"name": "ann"}
    groups = built_groups(folder, [blank | record for record in records], links, partitions, **sections)
    job, repairer, state = groups.job, Repairer(groups), fit_state(records, FIELDS)

    def score(members, their_links):
        members = members.filter(IS_COMPARED)
        members = with_columns(members, {"split": pa.nulls(len(members), pa.string())})
        rows = feature_rows(members, fields_of(members, state), their_links, state).to_pylist()
        for row in rows:
            held = [by_id[record] for record in row["record_ids"]]
            row["p_same"] = [likeness(held[a], held[b]) for a, b in zip(row["pair_a"], row["pair_b"], strict=True)]
            row["p_correct"] = p_correct or min(row["p_same"])
        return pa.Table.from_pylist(rows, schemas.SCORED)

    def judge(rows):
        suitors = Suitors(rows)
        seen.update(pairs := list(zip(suitors.column("source"), suitors.column("target"), strict=True)))
        p_same = np.array([likeness(by_id[a], by_id[b]) for a, b in pairs]).clip(0.001, 0.999)
        return suitors, (logits := np.log(p_same / (1 - p_same))), expit(logits)

    scored = repairer.with_labels(job.keep(View(score, groups.records(), groups.links)))
    settled = settle([Verdict(*verdict) for verdict in verdicts], by_id)
    clustered, _, doubts = repairer.split(scored, (0.5, 0.5), settled.votes(), 100)
    entities, edges, choices, touched = repairer.join(clustered, Joiner(state, judge, 0.5, False), settled)
    joins, choices = changes.across_groups(job, entities := job.keep(entities), edges, choices)
    return Outcome(
        dict(tuples_in(job.collect(entities), ["record_id", "entity_id"])),
        questions_for(repairer, scored, doubts, choices, entities, touched, settled),
        tuples_in(job.collect(joins), ["source", "target", "reason"]),
        seen,
    )


def by_names(one, other):
    """Few distinct values, so that there are many ties."""
    return (0.2, 0.6, 0.7, 0.9, 1.0)[zlib.crc32(" ".join(sorted([one["name"], other["name"]])).encode()) % 5]


def random_input(seed):
    pick, count = random.Random(seed), 60
    records = [
        random_record(pick, 14) | {"id": f"r{n}", "name": f"family{n // 10} given{pick.randrange(4)}"}
        for n in range(count)
    ]
    for record in records:
        record["label"] = f"label{pick.randrange(8)}" if seed % 3 == 1 and pick.random() < 0.15 else None
    links = [(f"r{n}", f"r{n - pick.randint(1, min(n % 10, 2))}", 0.9) for n in range(count) if n % 10 and n % 3]
    pairs = ((n, (n + pick.randint(1, 8)) % count) for n in pick.sample(range(count), 8 * (seed % 4 > 1)))
    verdicts = [(f"r{a}", f"r{b}", pick.choice(["same", "different"])) for a, b in pairs]
    return records, links, verdicts, {"merge": {}} if seed % 5 else {}


@pytest.mark.parametrize("seed", range(24))
def test_the_rules_hold_in_the_entities_unless_something_outranks_them(tmp_path, seed):
    records, links, verdicts, sections = random_input(seed)
    found = repaired(tmp_path, records, links, by_names, verdicts, **sections)
    by_id, entity_of = {record["id"]: record for record in records}, found.entity_of
    standing = settle([Verdict(*verdict) for verdict in verdicts], by_id).standing
    assert all((entity_of[a] == entity_of[b]) == (said == "same") for a, b, said in standing)
    assert all(entity_of[record] == min(part) for part in parts_of(entity_of) for record in part)

    forced, different = DisjointSet(by_id), {verdict.pair for verdict in standing if verdict.vote < 0}
    for a, b in combinations(sorted(by_id), 2):
        has_one_label = by_id[a]["label"] and by_id[a]["label"] == by_id[b]["label"] and entity_of[a] == entity_of[b]
        if has_one_label or (a, b) in {verdict.pair for verdict in standing if verdict.vote > 0}:
            forced.merge(a, b)

    def must_part(a, b):
        labels = {by_id[a]["label"], by_id[b]["label"]} - {None}
        return clash(by_id[a], by_id[b]) or len(labels) > 1 or (min(a, b), max(a, b)) in different

    members = {entity_of[min(part)]: part for part in parts_of(entity_of)}
    for a, b in combinations(by_id, 2):
        one, other, entity = by_id[a], by_id[b], members[entity_of[a]]
        if b in entity and clash(one | {"born": None}, other):
            assert forced.connected(a, b)
        elif b in entity and clash(one, other):
            assert any({by_id[record]["born"] for record in forced.subset(c)} >= {"1980", "1981"} for c in entity)
        elif b not in entity and share_an_identifier(one, other):
            # The model's ties give way, so what parts them must be tied to them by more than the model.
            tied = [tied_to(end, members[entity_of[end]], by_id, forced) for end in (a, b)]
            assert any(must_part(*pair) for pair in product(*tied))
    assert found.questions
    for question in found.questions:
        one, other = (by_id[end] for end in question.pair)
        assert not clash(one, other) or verdicts  # a `same` may have made two values one
        assert not share_an_identifier(one, other)
    assert not any(clash(by_id[a] | {"born": None}, by_id[b]) for a, b in found.suitors)


def tied_to(record, entity, by_id, forced):
    tied = [record]
    for one in tied:
        tied += [b for b in entity - {*tied} if forced.connected(one, b) or share_an_identifier(by_id[one], by_id[b])]
    return tied


@pytest.mark.parametrize("seed", [0, 3, 4, 6, 7, 8])
def test_neither_ids_nor_order_nor_partitions_matter(tmp_path, seed):
    records, links, verdicts, sections = random_input(seed)
    pick = random.Random(seed)
    new = {record["id"]: f"x{pick.random()}" for record in records}
    shuffled = pick.sample([record | {"id": new[record["id"]]} for record in records], len(records))
    other_links, other_verdicts = ([(new[a], new[b], said) for a, b, said in pairs] for pairs in (links, verdicts))

    def contents(rows, outcome):
        values = {row["id"]: repr(row | {"id": None}) for row in rows}
        return sorted(sorted(map(values.get, part)) for part in parts_of(outcome.entity_of))

    given = repaired(tmp_path, records, links, by_names, verdicts, 1, **sections)
    other = repaired(tmp_path, shuffled, other_links, by_names, other_verdicts, 3, **sections)
    assert contents(records, given) == contents(shuffled, other)


def small(folder, values, links="", likely=None, verdicts=(), **sections):
    """Records with one letter as their id. `likely` has the probability of some pairs, and the others have 0.1."""
    records = [{"id": record, "name": "ann"} | given for record, given in values.items()]

    def likeness(one, other):
        return (likely or {}).get("".join(sorted(one["id"] + other["id"])), 0.1)

    return repaired(folder, records, [(a, b, 0.9) for a, b in links.split()], likeness, verdicts, **sections)


CRM, BILLING = {"source": "crm"}, {"source": "billing"}


def test_a_group_judged_correct_stays_whole_only_if_it_breaks_no_rule(tmp_path):
    values = {"a": CRM, "b": BILLING, "c": {}, "d": CRM, "e": CRM, "f": BILLING}
    found = small(tmp_path, values, "ab bc de ef", {"de": 1.0, "df": 0.8, "ef": 0.9}, p_correct=0.99)
    assert found.entities == {"abc", "d", "ef"}
    assert ("d", "f") in [question.pair for question in found.questions]


def test_of_two_that_would_join_a_third_the_likelier_wins(tmp_path):
    values = {"a": CRM, "b": CRM, "c": BILLING, "d": {}}
    found = small(tmp_path, values, "cd", {"cd": 0.9, "ac": 0.7, "ad": 0.7, "bc": 0.8, "bd": 0.8}, merge={})
    assert found.entities == {"a", "bcd"} and [join[0] for join in found.joins] == ["b"]


def test_a_cluster_whose_best_suitor_is_ruled_out_takes_its_next(tmp_path):
    values = {"a": CRM, "b": CRM, "c": {}, "d": BILLING, "e": {}}
    likely = {"bc": 0.9, "de": 0.9, "ab": 0.99, "ac": 0.99, "ad": 0.6, "ae": 0.6}
    found = small(tmp_path, values, "bc de", likely, merge={})
    assert found.entities == {"ade", "bc"} and not {("a", "b"), ("a", "c")} & found.suitors


def test_an_identifier_joins_groups_without_merge_and_outranks_the_model(tmp_path):
    values = {"a": {"tax": "7"}, "b": CRM, "c": {"tax": 7.0, "mail": "m"}, "d": CRM, "e": {"mail": "m"}, "f": {}}
    found = small(tmp_path, values, "ab cd ef", {"ab": 0.9, "cd": 0.8, "ef": 0.9})
    assert found.entities == {"abcef", "d"} and [join[2] for join in found.joins] == ["rule"] * 2


def test_an_identifier_yields_to_the_other_rules_and_goes_to_the_likelier(tmp_path):
    values = {record: source | {"tax": "7"} for record, source in zip("abc", (CRM, CRM, BILLING), strict=True)}
    assert small(tmp_path, values, "ab bc", {"ac": 0.2, "bc": 0.3}).entities == {"a", "bc"}


def test_labels_outrank_the_rules(tmp_path):
    values = {"a": CRM | {"label": "x"}, "b": CRM | {"label": "x"}, "c": CRM}
    values |= {"d": {"tax": "7", "label": "y"}, "e": {"tax": "7", "label": "z"}}
    assert small(tmp_path, values, "ab bc", {"ac": 0.9, "bc": 0.9}).entities == {"ab", "c", "d", "e"}


def test_a_verdict_breaks_a_rule_only_for_its_own_records(tmp_path):
    values = {"a": CRM, "b": BILLING, "c": CRM, "d": BILLING, "e": {"tax": "7"}, "f": {"tax": "7"}}
    found = small(tmp_path, values, "ab cd", {"ab": 0.9, "cd": 0.8}, [("a", "c", "same"), ("e", "f", "different")])
    assert found.entities == {"abc", "d", "e", "f"}


def test_a_same_makes_two_values_one_in_its_entity(tmp_path):
    values = {record: {"born": born} for record, born in zip("abcd", ("1980", "1980", "1981", "1981"), strict=True)}
    assert small(tmp_path, values, "ab cd", {"ab": 0.9, "cd": 0.9}, [("a", "c", "same")]).entities == {"abcd"}


def test_no_question_is_asked_that_a_rule_and_a_verdict_answer_together(tmp_path):
    values, likely = {"a": CRM, "b": BILLING, "c": CRM}, {"ab": 0.9, "bc": 0.8}
    assert not small(tmp_path, values, "ab bc", likely, [("a", "b", "same")]).questions


def test_an_oversized_group_that_breaks_a_rule_falls_into_single_records(tmp_path):
    values = {"a": CRM, "b": CRM, "c": {"tax": "7"}, "d": {"tax": "7"}, "e": CRM, "f": {}, "g": {}}
    found = small(tmp_path, values, "ab bc cd ef fg", limits={"groupSize": 2})
    assert found.entities == {"a", "b", "cd", "efg"}


@pytest.mark.parametrize("value", ["N/A", " ", "-1", "000-00-0000", "999999999", "XXX", "***", "declared", "common"])
def test_a_placeholder_identifies_nothing(tmp_path, value):
    values = {record: {"tax": value} for record in ("abcd" if value == "common" else "ab")}
    sections = {"fields": FIELDS | {"tax": {"type": "name", "placeholders": ["declared"]}}}
    others = {"x": {"tax": "0"}, "y": {"tax": "0"}, "z": {"tax": "0"}}
    found = small(tmp_path, values | others, rules=RULES | {"identifiesAtMost": 3}, **sections)
    assert found.entities == {*values, "xyz"}


def test_check_warns_of_rules_that_bind_less_than_they_say(tmp_path):
    records = [{"id": n, "source": "crm", "born": None, "tax": "12345", "mail": n} for n in range(101)]
    result = run_cli("check", "--config", write_input(tmp_path, records, [(0, 1, 0.9)], rules=RULES))
    assert result.code == 0, result.err
    for warning in ("no record has 'billing'", '"born" is empty in every record', "'12345' in 101 records"):
        assert warning in result.out + result.err


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"duplicateFree": ["source"]}, '{"source": true}'),
        ({"duplicateFree": {"source": False}}, '{"source": true}'),
        ({"duplicateFree": {"source": []}}, '{"source": true}'),
        ({"mustagree": ["source"]}, "mustAgree"),
        ({"identifies": ["tax"]}, "rules.identifies"),
        ({"identifies": ["Label"]}, "is the label"),
    ],
)
def test_a_mistake_in_the_rules_is_refused(tmp_path, rules, message):
    records = [{"id": 1, "source": "crm", "label": "x"}]
    config = write_input(tmp_path, records, [], rules=rules, records=RECORDS | {"label": "label"})
    assert_refused(run_cli("check", "--config", config), message)
