"""What a new verdict makes due in the DAGs, and how a model is promoted when nothing can be measured."""

import json
from pathlib import Path

import pytest

from groupcheck.production.promotion import promote
from groupcheck.production.publication import publish
from groupcheck.production.resumption import revised
from production_site import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.verdicts = Path(site.config).with_name("v.csv")
    site.verdicts.write_text("source,target,verdict\n")
    site.config = site.other_config(records={"path": "records.jsonl", "id": "id"}, verdicts={"path": "v.csv"})
    return site


def answer(site, row):
    site.verdicts.write_text(f"{site.verdicts.read_text()}{row}\n")


def test_a_new_verdict_makes_only_the_steps_after_the_features_due(site):
    site.finished("train", "first")
    train, audit = site.start("train", "second"), site.start("audit", "daily")
    site.work(train), site.work(audit)
    answer(site, "a,b,")
    assert site.work(train) == site.work(audit) == []
    answer(site, "a,b,same")
    assert (site.work(train), site.work(audit)) == (["train", "evaluate"], ["repair", "report"])
    assert site.work(train) == site.work(audit) == []


def test_a_published_run_takes_a_new_verdict_in_a_revision_and_stays_as_it_was(site):
    site.finished("train", "first")
    run = site.finished("audit", "daily")
    for number in (2, 3):
        files = {path: path.read_bytes() for path in Path(run.work.root).rglob("*") if path.is_file()}
        assert not run.has_new_verdicts("repair")
        answer(site, f"a,b{number},same")
        assert run.has_new_verdicts("repair") and not run.has_new_verdicts("score")
        revision = revised(run, "repair")
        revision.values = run.values
        assert site.named("audit", "daily").name == revision.name and revision.name.endswith(f"-r{number}")
        assert site.work(revision) == ["repair", "report"] and publish(revision, run.values).accepted
        assert site.latest() == revision.work.root and files == {path: path.read_bytes() for path in files}
        run = revision


@pytest.mark.parametrize(
    ("current", "force", "accepted"), [(True, False, True), (False, False, False), (False, True, True)]
)
def test_without_figures_a_self_taught_model_replaces_only_a_self_taught_one(site, current, force, accepted):
    site.finished("train", "first")
    run = site.start("train", "second", force=force)
    site.work(run)
    path = Path(run.work.path("evaluation.json"))
    unmeasured = json.loads(path.read_text())["candidate"] | {"groups": 0, "wrong": 0, "auc": None}
    site.evaluation = {
        "candidate": unmeasured,
        "current": unmeasured,
        "selfTaught": {"candidate": True, "current": current},
    }
    run.forget("evaluate")
    site.work(run)
    decision = promote(run, run.values)
    assert decision.accepted == accepted and "Nothing has been measured" in decision.message


def test_without_figures_a_model_of_older_input_is_not_promoted(site):
    older = site.start("train", "older")
    site.finished("train", "newer")
    unmeasured = {"groups": 0, "wrong": 0, "auc": None}
    site.evaluation = dict.fromkeys(("candidate", "current"), unmeasured) | {
        "selfTaught": {"candidate": 1, "current": 1}
    }
    site.work(older)
    decision = promote(older, older.values)
    assert not decision.accepted and "newer input" in decision.message


def test_the_questions_of_a_held_audit_reach_the_next_one(site):
    site.finished("train", "first")
    held = site.held("held")
    for name in ("questions", "usedVerdicts"):
        Path(held.work.path(name)).mkdir()
        Path(held.work.path(name), "part.parquet").write_text(name)
    assert Path(site.start("audit", "next").work.path("questions"), "part.parquet").read_text() == "questions"
