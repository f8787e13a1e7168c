"""Audits that publish and prune at the same time, as processes of their own."""

import multiprocessing
import os
import time

import pytest

from groupcheck.errors import GroupcheckError, InputError
from groupcheck.production.home import Home
from groupcheck.production.publication import publish
from groupcheck.production.retention import prune
from groupcheck.production.run import Run
from groupcheck.store import storage
from production_site import Site

AUDITS_EACH = int(os.environ.get("GROUPCHECK_OVERLAP_ROUNDS", 6))


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path.resolve())
    site.finished("train", "first")
    return site


def audit_and_prune(site, worker, together):
    for day in range(AUDITS_EACH):
        run = site.start("audit", f"{worker} {day}")
        site.work(run)
        together.wait(120)
        while True:
            try:
                publish(run, run.values)
                break
            except InputError as error:
                assert "Clear repair" in str(error)
                site.work(run)
        prune(run, keep=1)


def test_overlapping_publishes_and_prunes_leave_latest_whole_at_every_moment(site):
    prune(site.finished("audit", "first"), keep=1)
    spawn = multiprocessing.get_context("spawn")
    together = spawn.Barrier(3)
    workers = [spawn.Process(target=audit_and_prune, args=(site, worker, together)) for worker in range(3)]
    for worker in workers:
        worker.start()
    try:
        while any(worker.is_alive() for worker in workers) and not any(worker.exitcode for worker in workers):
            assert (site.root / "latest/entities/_groupcheck.json").exists()
            assert site.home.published.entries() and site.home.latest_output() and Run.all(site.home, "audit")
            time.sleep(0.001)
    finally:
        together.abort()
        for worker in workers:
            worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0, 0]
    assert site.latest() == site.home.latest_output()
    assert site.home.published.head().number > AUDITS_EACH


def test_a_prune_spares_what_latest_points_at_after_a_publish_was_killed(site, monkeypatch):
    first = site.finished("audit", "first")
    prune(first, keep=1)
    monkeypatch.setattr(Home, "point_at_latest_output", lambda _: None)
    assert prune(site.finished("audit", "killed"), keep=1) == []
    assert site.latest() == first.work.root


def test_a_prune_makes_room_before_it_writes_and_revives_no_pruned_run(site, monkeypatch):
    old = site.finished("audit", "old")
    prune(old, keep=1)
    new = site.finished("audit", "new")
    write = storage.replace

    def write_if_there_is_room(path, data):
        assert not os.path.exists(old.work.root)
        write(path, data)

    monkeypatch.setattr(storage, "replace", write_if_there_is_room)
    assert prune(new, keep=1) == [old.name]
    assert prune(old, keep=1) == []
    assert not os.path.exists(old.work.root)


def test_publishing_and_pruning_take_turns_on_s3(bucket, monkeypatch):
    monkeypatch.setattr("groupcheck.store.lock.RENEW_SECONDS", 0.04)
    home = Home(f"{bucket}/home")
    with home.locked("audit"):
        home.published.append(None, {"run": "a"})
        home.point_at_latest_output()
        monkeypatch.setattr("groupcheck.production.home._WAIT_SECONDS", 0.1)
        with pytest.raises(GroupcheckError, match="Another run has held"), home.locked("audit"):
            pass
    with home.locked("audit"):
        assert home.run_behind_latest() == "a"
