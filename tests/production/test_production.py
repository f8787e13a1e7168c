"""Run folders, promotion, publication and retention. Copies of stored outputs stand for the steps' work."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from groupcheck.errors import InputError
from groupcheck.production.ledger import Ledger, Overtaken
from groupcheck.production.promotion import promote
from groupcheck.production.publication import publish
from groupcheck.production.retention import prune
from groupcheck.production.run import ACTIVITY
from groupcheck.production.start import NoModelYet
from helpers import assert_refused, run_cli, write_json
from production_site import STORED, Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path.resolve())


@pytest.fixture
def with_model(site):
    site.finished("train", "first")
    return site


def test_of_writers_that_saw_the_same_history_one_succeeds(tmp_path):
    ledger = Ledger(str(tmp_path))

    def attempt(head, writer):
        try:
            return ledger.append(head, {"writer": writer})
        except Overtaken:
            return None

    for number in range(1, 11):
        with ThreadPoolExecutor(8) as pool:
            winners = list(filter(None, pool.map(attempt, [ledger.head()] * 8, range(8))))
        assert winners == [ledger.head()]
        assert winners[0].number == number
    assert attempt(ledger.entries()[3], "late") is None
    assert len(os.listdir(tmp_path)) == 10


def test_only_work_that_is_due_is_done_again(with_model):
    site = with_model
    run = site.start("audit", "../a b")
    assert Path(run.work.root).parent == site.root / "runs/audit"
    assert site.work(run) == list(run.steps)
    assert site.work(site.start("audit", "../a b", numPartitions=3)) == []
    assert site.work(site.start("audit", "../a b", cut=0.7)) == ["repair", "report"]
    shutil.rmtree(run.work.path("scores"))
    assert site.work(site.start("audit", "../a b", cut=0.7)) == ["score", "repair", "report"]
    with Path(site.config).with_name("links.csv").open("a") as links:
        links.write("\n")
    assert site.work(site.start("audit", "../a b", cut=0.7)) == list(run.steps)


def test_a_step_that_failed_or_was_redone_alone_blocks_what_follows(site):
    run = site.start("train", "t")
    site.work(run)
    with pytest.raises(KeyboardInterrupt), run.doing("train", {}):
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="Clear train"):
        promote(run, run.values)
    with run.doing("train", {}):
        site.leave_outputs(run, "train", {})
    with pytest.raises(InputError, match="Clear evaluate"):
        promote(run, run.values)
    assert site.home.current_model() is None


def test_a_candidate_is_promoted_only_if_it_is_no_worse(with_model):
    site = with_model
    worse = site.finished("train", "worse", 0.79).decision
    assert not worse.accepted
    assert "0.79000 for the candidate and 0.80000 for the current" in worse.message
    assert "too few to measure (1, with 0 wrong)" in worse.message
    assert site.current() == 0.9
    assert site.finished("train", "equal", 0.8).decision.accepted
    assert site.finished("train", "near", 0.79, tolerance=0.02).decision.accepted
    assert site.finished("train", "forced", 0.5, force=True).decision.accepted
    assert (site.current(), len(site.home.models.entries())) == (0.5, 4)


def test_overlapping_and_repeated_promotions(with_model):
    site = with_model
    slow = site.start("train", "slow")
    site.work(slow, 0.85)
    fast = site.finished("train", "fast", 0.95)
    with pytest.raises(InputError, match="current model has changed"):
        promote(slow, slow.values)
    assert site.work(slow, 0.85, current=0.95) == ["evaluate"]
    assert not promote(slow, slow.values).accepted

    (site.root / "models/current").unlink()  # as if the task had died before its last move
    assert promote(fast, fast.values) == fast.decision
    first = site.start("train", "first")
    assert "since replaced" in promote(first, first.values).message
    assert (site.current(), len(site.home.models.entries())) == (0.95, 2)


def test_rolling_back_goes_further_back_each_time(with_model):
    site = with_model
    site.finished("train", "second", 0.92)
    site.finished("train", "third", 0.93)
    rollback = ("rollback", "--workingPath", site.root)
    assert [(run_cli(*rollback).code, site.current()) for _ in range(2)] == [(0, 0.92), (0, 0.9)]
    assert_refused(run_cli(*rollback), "--to")
    assert_refused(run_cli(*rollback, "--to", 99), "earlier model")
    assert (run_cli(*rollback, "--to", 3).code, site.current()) == (0, 0.93)
    assert site.start("audit", "a").start()["model"] == f"{site.root}/models/000006/model.safetensors"
    assert "Rolled back to model 3" in run_cli("status", "--workingPath", site.root).out
    assert_refused(run_cli("status", "--workingPath", site.root / "runs"), "no models")


def test_an_audit_keeps_its_model_and_takes_ids_from_the_latest_output(with_model):
    site = with_model
    first = site.finished("audit", "a", config=None)
    assert (site.latest(), first.start()["config"]) == (first.work.root, site.config)
    second = site.start("audit", "b")
    site.finished("train", "meanwhile")
    flags = second.flags("repair", second.values)
    assert (flags["previous"], flags["model"]) == (first.work.root, f"{site.root}/models/000001/model.safetensors")


def test_output_is_held_back_until_a_resumed_run_allows_it(with_model):
    site = with_model
    first = site.finished("audit", "a")
    share = first.decision.figures["splitShare"]
    manifests = [json.loads((STORED / name / "_groupcheck.json").read_text()) for name in ("entities", "groups")]
    assert share == manifests[0]["recordsSplitOff"] / manifests[1]["records"] > 0
    with pytest.raises(InputError, match="Held back"):
        site.finished("audit", "b", maxSplitShare=share - 1e-6)
    assert site.latest() == first.work.root
    resumed = site.start("audit", "c", resumeFrom="publish", maxSplitShare=share)
    assert site.work(resumed) == []
    assert publish(resumed, resumed.values).accepted
    assert site.latest() == resumed.work.root


def test_an_audit_without_groups_does_not_dissolve_the_entities(with_model):
    first, empty = with_model.finished("audit", "a"), with_model.start("audit", "b")
    with_model.work(empty)
    manifest = Path(empty.work.root, "groups/_groupcheck.json")
    write_json(manifest, json.loads(manifest.read_text()) | {"groups": 0})
    with pytest.raises(InputError, match="no group of two or more"):
        publish(empty, empty.values)
    assert with_model.latest() == first.work.root
    assert publish(empty, empty.values | {"maxDrift": 1}).accepted


def test_overlapping_audits_neither_go_back_in_time_nor_lose_ids(with_model):
    site = with_model
    oldest, middle, newest = (site.start("audit", name) for name in "abc")
    for run in (oldest, middle, newest):
        site.work(run)
    assert publish(middle, middle.values).accepted
    assert "newer input" in publish(oldest, oldest.values).message
    with pytest.raises(InputError, match="Clear repair"):
        publish(newest, newest.values)
    assert site.work(newest) == ["repair", "report"]
    assert publish(newest, newest.values).accepted
    assert not publish(middle, middle.values).accepted
    assert site.latest() == newest.work.root


def test_a_run_resumes_from_a_named_step(with_model):
    site = with_model
    assert site.work(site.start("train", "again", resumeFrom="train")) == ["train", "evaluate"]
    assert site.work(site.start("train", "named", resumeFrom="evaluate", resumeRun="first")) == ["evaluate"]
    with pytest.raises(InputError, match="No run called nobody"):
        site.start("train", "x", resumeFrom="train", resumeRun="nobody")
    with pytest.raises(InputError, match="has finished build_dataset"):
        site.start("audit", "x", resumeFrom="score")
    with pytest.raises(InputError, match="resumeRun needs resumeFrom"):
        site.start("train", "x", resumeRun="first")


def test_the_check_names_what_is_wrong_and_leaves_nothing(site):
    with pytest.raises(NoModelYet):
        site.start("audit", "a")
    config = json.loads(Path(site.config).read_text())
    config["records"]["label"] = "orcidd"
    with pytest.raises(InputError, match='no column "orcidd"'):
        site.start("train", "t", config=str(write_json(Path(site.config).with_name("other.json"), config)))
    assert not site.root.exists()
    (site.root / "latest").mkdir(parents=True)
    with pytest.raises(InputError, match="latest is not a link"):
        site.start("train", "t")


def test_pruning_spares_the_latest_output_runs_at_work_and_other_folders(with_model):
    site = with_model
    (site.root / "runs/audit/mine").mkdir(parents=True)
    old, latest = site.finished("audit", "old"), site.finished("audit", "latest")
    failed, abandoned, working, newest = (site.start("audit", name) for name in "fawn")
    long_ago = (datetime.now(UTC) - timedelta(days=8)).isoformat()
    abandoned.write_note(ACTIVITY, abandoned.note(ACTIVITY) | {"at": long_ago})
    for run in (old, latest, failed):
        run.mark_active(False)
    assert set(prune(newest, keep=1)) == {old.name, failed.name, abandoned.name}
    assert set(os.listdir(site.root / "runs/audit")) == {"mine", latest.name, working.name, newest.name}
    with pytest.raises(InputError, match="has been pruned"):
        site.work(old)


@pytest.mark.parametrize("seed", range(3))
def test_the_current_model_and_latest_output_outlast_any_order_of_tasks(with_model, seed):
    site, choose = with_model, random.Random(seed)
    site.finished("audit", "first")
    runs = []
    for number in range(40):
        kind = choose.choice(["train", "audit"])
        if not runs or choose.random() < 0.3:
            runs.append(site.start(kind, str(number)))
        run = choose.choice(runs[-4:])
        try:
            if not run.entry() and choose.random() < 0.7:
                site.work(run, choose.choice([0.7, 0.9]))
            if choose.random() < 0.6:
                (promote if run.kind == "train" else publish)(run, run.values)
                prune(run, keep=1)
        except InputError as error:
            assert "Clear" in str(error)
        assert site.current() == 0.9
        assert site.latest() == site.home.latest_output()
        assert all((site.root / "latest" / name).exists() for name in ("entities", "scores", "report.html"))
