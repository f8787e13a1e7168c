"""Releasing a held audit, forcing a promotion, and what a resumed run takes from the form."""

import math
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from groupcheck.errors import InputError
from groupcheck.production.promotion import promote
from groupcheck.production.publication import publish
from groupcheck.production.reviewing import locate
from groupcheck.production.run import Run
from groupcheck.production.start import check_copied_input_is_current, start_run
from groupcheck.store.outputs import GROUPS
from production_site import site_in_use, values_in

RELEASE = {"resumeFrom": "publish", "maxSplitShare": 1}


@pytest.fixture
def site(tmp_path):
    return site_in_use(tmp_path)


def source_of(run):
    return run.start()["source"]


def test_doing_as_the_message_says_releases_that_run_and_no_other(site):
    own = site.held("own", config=site.other_config(), cut=0.7)
    site.held("usual")
    entered = values_in(own.message)
    assert entered == {
        "config": site.other_config(),
        "workingPath": site.home.root,
        "resumeFrom": "publish",
        "resumeRun": "own",
        "maxSplitShare": math.ceil(100 * 44 / own.work.manifest(GROUPS)["records"]) / 100,
        "maxDrift": 0.25,
    }
    released = site.start("audit", "release", **entered)
    assert site.work(released) == []
    assert publish(released, released.values).accepted
    assert (source_of(released), site.latest()) == (own.name, released.work.root)


def test_a_release_that_could_mean_two_runs_is_refused(site):
    usual, own = site.held("usual"), site.held("own", config=site.other_config())
    with pytest.raises(InputError, match=r"could mean 2 runs.*\n  own, with the config .*other.json\n  usual, with"):
        site.start("audit", "x", **RELEASE)
    assert source_of(site.start("audit", "y", **RELEASE, config=site.other_config())) == own.name
    assert source_of(site.start("audit", "z", **RELEASE, resumeRun=f" {usual.work.root}/")) == usual.name
    shutil.rmtree(own.work.path("scores"))
    with pytest.raises(InputError, match="could mean 2 runs"):
        site.start("audit", "x", **RELEASE)


def test_a_release_finds_the_only_waiting_run_whatever_its_config(site):
    with pytest.raises(InputError, match="is waiting to publish"):
        site.start("audit", "x", **RELEASE)
    site.held("own", config=site.other_config())
    site.held("limit too low", resumeFrom="publish")  # a copy, which is no second candidate
    released = site.finished("audit", "release", **RELEASE)
    assert (site.latest(), released.start()["config"]) == (released.work.root, site.other_config())
    for name in ("own", "published"):
        with pytest.raises(InputError, match=f"{name} cannot be released"):
            site.start("audit", "again", **RELEASE, resumeRun=name)


def test_a_cleared_release_keeps_its_run(site):
    held = site.held("monday")
    site.start("audit", "release", **RELEASE)
    site.held("tuesday")
    assert source_of(site.start("audit", "release", **RELEASE)) == held.name


def test_runs_that_share_an_id_are_told_apart_by_folder(site):
    first = site.held("same")
    second = Run.named(site.home, "audit", "same", datetime(2026, 2, 2, tzinfo=UTC))
    second.values = first.values
    start_run(second, "same", second.values, {})
    site.work(second)
    with pytest.raises(InputError, match=f"resumeRun: {second.name}"):
        publish(second, second.values)
    with pytest.raises(InputError, match=f"(?s)could mean 2 runs.*{first.name}"):
        site.start("audit", "x", **RELEASE, resumeRun="same")


def test_a_forced_promotion_takes_the_named_candidate_and_its_config(site):
    own = site.finished("train", "own", 0.5, config=site.other_config())
    site.finished("train", "usual", 0.6)
    with pytest.raises(InputError, match="could mean 2 runs"):
        site.start("train", "x", resumeFrom="promote", force=True)
    entered = values_in(own.decision.message, "train")
    assert site.finished("train", "forced", **entered | {"config": site.config}).decision.accepted
    assert (site.current(), site.home.models.head().details["config"]) == (0.5, site.other_config())


def test_clearing_redoes_a_copied_step_whose_baseline_has_changed(site):
    earlier = site.start("audit", "earlier")
    site.work(earlier)
    site.held("held", cut=0.7)
    released = site.start("audit", "release", **RELEASE, resumeRun="held")
    publish(earlier, earlier.values)
    with pytest.raises(InputError, match="Clear repair and the tasks after it"):
        publish(released, released.values)
    assert site.work(released) == ["repair", "report"]
    assert released.note("repair")["choices"] == {"cut": 0.7, "joinCut": None, "previous": earlier.work.root}
    assert publish(released, released.values).accepted

    site.finished("train", "worse", 0.5)
    forced = site.start("train", "forced", resumeFrom="promote", force=True)
    site.finished("train", "meanwhile")
    with pytest.raises(InputError, match="Clear evaluate"):
        promote(forced, forced.values)
    assert site.work(forced) == ["evaluate"]
    assert promote(forced, forced.values).accepted


@pytest.mark.parametrize("task", ["report", "publish"])
def test_a_value_for_a_skipped_step_is_refused(site, task):
    held = site.held("held", cut=0.6)
    resume = {"resumeFrom": task, "resumeRun": "held"}
    model = shutil.copy(site.home.current_model(), site.root / "mine.safetensors")
    for values, message in [
        ({"cut": 0.7}, "cut is 0.7, but it would be ignored.*Set resumeFrom to repair"),
        ({"previous": held.work.root}, "previous is .* would be ignored"),
        ({"config": site.other_config()}, "other.json would be ignored"),
        ({"model": str(model)}, "resume from build_dataset"),
    ]:
        with pytest.raises(InputError, match=message):
            site.start("audit", "x", **resume, **values)
    assert site.work(site.start("audit", "x", **resume, cut=0.6, numPartitions=3)) == ["report"] * (task == "report")


def test_resuming_from_train_takes_only_the_model_and_training_of_another_config(site):
    resume = {"resumeFrom": "train", "resumeRun": "first"}
    longer = site.other_config("longer.json", training={"epochs": 99})
    assert site.start("train", "x", **resume, config=longer).start()["config"] == longer
    for values in ({"config": site.other_config()}, {"config": longer, "resumeFrom": "evaluate"}):
        with pytest.raises(InputError, match="would be ignored"):
            site.start("train", "y", **resume | values)


def test_the_forms_defaults_give_way_to_what_the_resumed_run_chose(site):
    first = site.latest()
    site.finished("audit", "second")
    site.defaults = {"cut": 0.6}
    held = site.held("held", cut=0.7, previous=first)
    released = site.start("audit", "release", **values_in(held.message))
    assert site.work(released) == []
    assert publish(released, released.values).accepted


def test_a_damaged_table_is_not_published_and_clearing_redoes_it(site):
    held = site.held("held")
    released = site.start("audit", "release", **RELEASE)
    for run in (held, released):
        next(Path(run.work.root, "scores").glob("*.parquet")).unlink()
        with pytest.raises(InputError, match="Clear score and the tasks after it"):
            publish(run, run.values)
        assert site.work(run) == ["score", "repair", "report"]
    assert publish(released, released.values).accepted


def test_a_release_reads_no_newer_input_than_its_run_did(site):
    site.held("held")
    released = site.start("audit", "release", **RELEASE)
    check_copied_input_is_current(released)
    with Path(site.config).with_name("links.csv").open("a") as links:
        links.write("\n")
    with pytest.raises(InputError, match="the input has changed"):
        check_copied_input_is_current(released)


def test_the_review_app_follows_a_latest_that_is_a_file_as_on_a_remote_store(site):
    published, latest = site.latest(), site.root / "latest"
    latest.unlink()
    latest.write_text(f"runs/audit/{Path(published).name}")
    assert locate(str(latest)).working_path == published
