"""Rules in a whole run, and in all that reads it: the Scorer, the review app, the report, the export and `init`."""

import json
from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest

from groupcheck import Scorer
from helpers import run_cli, write_lines
from review_site import reviewing
from ruled_run import MODEL, rule_on, ruled_input, ruled_run

RECORDS, LINKS = ruled_input()
BY_ID = {record["id"]: record for record in RECORDS.to_dict("records")}
RULED_PAIRS = {(a, b): rule for a, b in combinations(BY_ID, 2) if (rule := rule_on(BY_ID[a], BY_ID[b]))}


@pytest.fixture(scope="module", params=[{}, None], ids=["merge", "no merge"])
def run(request, tmp_path_factory):
    return ruled_run(tmp_path_factory.mktemp("ruled") / "work", merge=request.param)


def by_record(run, column):
    return dict(zip(run.entities["record_id"], run.entities[column], strict=True))


def scorer_of(run):
    return Scorer.load(MODEL, f"{run.working_path}/repair-config.json")


def test_the_rules_hold_and_no_question_is_spent_on_them(run):
    entity_of = by_record(run, "entity_id")
    kept_apart = {frozenset(map(entity_of.get, pair)) for pair, rule in RULED_PAIRS.items() if rule != "identifies"}
    assert all(len(entities) == 2 for entities in kept_apart)
    identified = [frozenset(map(entity_of.get, pair)) for pair, rule in RULED_PAIRS.items() if rule == "identifies"]
    assert identified and all(len(entities) == 1 or entities in kept_apart for entities in identified)
    asked = run.questions[["source", "target"]].to_numpy().tolist()
    assert len(asked) > 100 and not any(rule_on(BY_ID[a], BY_ID[b]) for a, b in asked)
    assert any("lie in several entities" in warning for warning in run.warnings)
    assert '"rule"' in Path(run.working_path, "report.html").read_text()


def test_the_scorer_obeys_them_in_a_group_and_in_a_join(run):
    with scorer_of(run) as scorer:
        for _, members in run.entities.groupby("group_id")["record_id"]:
            links = LINKS[LINKS["source"].isin(members)].to_dict("records")
            entity_of = scorer.score_group(map(BY_ID.get, members), links).entities
            for a, b in combinations(members, 2):
                assert entity_of[a] != entity_of[b] or rule_on(BY_ID[a], BY_ID[b]) in (None, "identifies")
        one, far = (
            BY_ID[record] | dict.fromkeys(["library", "country", "orcid"]) for record in (min(BY_ID), max(BY_ID))
        )
        near = one | {"id": "copy"}
        for other, values, is_joined in [
            (far, ({"orcid": 7}, {"orcid": "7.0"}), True),
            (far, ({"orcid": "N/A"}, {"orcid": "N/A"}), False),
            (far, ({"orcid": 7, "country": "fr"}, {"orcid": 7, "country": "it"}), False),
            (near, ({"library": "other"}, {"library": "other"}), True),
            (near, ({"library": "first"}, {"library": "first"}), False),
        ]:
            assert scorer.score_join([one | values[0]], [other | values[1]]).joined == is_joined


def test_the_scorer_keeps_the_holders_of_an_identifier_together_unless_they_are_too_many(run):
    group = run.entities.groupby("group_id")["entity_id"].nunique().idxmax()
    members = run.entities["record_id"][run.entities["group_id"] == group]
    records = [BY_ID[record] | {"library": None, "country": None} for record in members]
    links = LINKS[LINKS["source"].isin(members)].to_dict("records")
    many = [records[0] | {"id": f"copy{n}"} for n in range(100)]
    with scorer_of(run) as scorer:

        def entities(orcid, more=()):
            return scorer.score_group([record | {"orcid": orcid} for record in (*records, *more)], links).entities

        assert len({*entities("0000-0001").values()}) == 1 < len({*entities(None).values()})
        assert entities("0000-0001", many) == entities(None, many)


def test_the_review_app_gives_the_rule_as_the_reason(run):
    entity_of, group_of = by_record(run, "entity_id"), by_record(run, "group_id")
    with reviewing(run.working_path) as app:
        examples = {
            (rule, group_of[a] == group_of[b], entity_of[a] == entity_of[b]): (a, b)
            for (a, b), rule in RULED_PAIRS.items()
        }
        assert len(examples) >= 6
        for (rule, _, is_together), (a, b) in examples.items():
            found = app.get("pair", a=a, b=b)
            assert found["reason"] == "rule" and f"rules.{rule}" in " ".join(found["sentences"])
            assert ("outranks" in found["sentences"][-1]) == (rule == "identifies" and not is_together)
        # Nothing is put down to verdicts or labels, of which there are none.
        in_entities = (
            pair for _, ids in run.entities.groupby("entity_id")["record_id"] for pair in combinations(ids, 2)
        )
        pairs = [*run.cut_links[["source", "target"]].to_numpy().tolist(), *in_entities][::25]
        assert {app.get("pair", a=a, b=b)["reason"] for a, b in pairs} == {"rule", "model"}
        a, _ = examples["duplicateFree", True, False]
        group = app.get("group", id=group_of[a])
        assert "rule" in group["reasons"] and "rule" in [link[4] for link in group["links"]]


def test_the_review_app_drops_the_questions_that_an_answer_and_a_rule_settle(run):
    asked = run.questions[["source", "target"]].to_numpy().tolist()
    (a, b), settled = next(
        (one, other)
        for one, other in combinations(asked, 2)
        if len(ends := {*one} ^ {*other}) == 2 and rule_on(*map(BY_ID.get, ends)) == "duplicateFree"
    )
    with reviewing(run.working_path) as app:
        saved = app.say(a, b, "same")
        assert app.question(again=settled) != tuple(settled) and app.get("status")["progress"]["open"] <= len(asked) - 2
        app.undo(saved)
        assert app.question(again=settled) == tuple(settled)


def test_the_export_reads_the_records_again(run, tmp_path):
    result = run_cli("export", "--workingPath", run.working_path, tmp_path / "all.csv")
    assert result.code == 0 and len(pd.read_csv(tmp_path / "all.csv")) == len(RECORDS), result.err


@pytest.mark.parametrize(
    ("inner", "suggested"),
    [
        ([], True),
        ([("web1", "web2")], ["billing", "crm"]),
        ([("web1", "web2"), ("crm1", "crm2"), ("billing1", "billing2")], None),
    ],
)
def test_init_suggests_the_sources_within_which_no_link_lies(tmp_path, inner, suggested):
    sources = "crm", "billing", "web"
    write_lines(
        tmp_path / "records.jsonl",
        [{"id": f"{each}{n}", "system": each, "name": f"n{n}"} for each in sources for n in range(60)],
    )
    links = [*inner, *((f"{a}{n}", f"{b}{n}") for a, b in combinations(sources, 2) for n in range(60))]
    write_lines(tmp_path / "links.jsonl", [{"source": a, "target": b} for a, b in links])
    result = run_cli("init", tmp_path / "records.jsonl", tmp_path / "links.jsonl", "--config", tmp_path / "config.json")
    assert result.code == 0 and "rules" not in json.loads((tmp_path / "config.json").read_text())
    assert (
        json.dumps({"duplicateFree": {"system": suggested}}) in result.out if suggested else "rules" not in result.out
    )
