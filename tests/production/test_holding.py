"""An audit that has drifted or joined too much is held back, until someone releases it. So is a worse model."""

import json
from pathlib import Path

import pytest

from groupcheck.drift.holding import DEFAULT_LIMITS
from groupcheck.errors import InputError
from groupcheck.production.promotion import promote, roll_back
from groupcheck.production.publication import publish
from groupcheck.production.settings import Settings
from groupcheck.store.outputs import GROUPS
from production_site import STORED, site_in_use, values_in


@pytest.fixture
def site(tmp_path):
    return site_in_use(tmp_path)


def amend(run, output, **details):
    path = Path(run.work.root, output, "_groupcheck.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | details))


def audit(site, **sizes):
    """A finished audit. Each measure has moved by (from training, from the previous run)."""
    run = site.start("audit", f"day {len(list(site.root.glob('runs/audit/*')))}")
    site.work(run)
    drift = [
        {"measure": measure, "against": against, "size": size, "message": f"{measure} moved from {against}."}
        for measure, pair in sizes.items()
        for against, size in zip(("training", "previous"), pair, strict=True)
    ]
    amend(run, "entities", drift=drift)
    return run


def held_for(run, **values):
    """The reasons, and none if it was published."""
    try:
        assert publish(run, run.values | values).accepted
    except InputError as error:
        run.message = str(error)
        return [line.removeprefix("* ") for line in run.message.splitlines() if line.startswith("* ")]
    return []


def test_every_reason_is_given_at_once_with_values_that_release_the_run(site):
    run, before = audit(site, links=(0.3, 0.571), fill=(0.25, 0.1)), site.latest()
    split, *moves = held_for(run, maxSplitShare=0.01)
    assert "were split off" in split
    assert moves == ["links moved from previous.", "links moved from training."]
    assert (site.latest(), values_in(run.message)["maxDrift"]) == (before, 0.58)
    assert site.finished("audit", "release", **values_in(run.message)).decision.accepted

    empty = audit(site, links=(1, 1))
    amend(empty, "groups", groups=0)
    assert ["no group of two" in reason for reason in held_for(empty)] == [True, False, False]
    assert site.finished("audit", "release 2", **values_in(empty.message)).decision.accepted


def test_each_limit_lifts_only_its_own_hold(site):
    run = audit(site, links=(1, 1))
    amend(run, "groups", groups=0)
    assert len(held_for(run, maxDrift=0.99, maxSplitShare=1, maxJoinShare=1)) == 3
    (reason,) = held_for(run, maxDrift=1, maxSplitShare=0.01)
    assert "were split off" in reason
    assert not held_for(run, maxDrift=1)


def test_a_caller_that_gives_no_limit_gets_the_forms_default(site):
    assert DEFAULT_LIMITS.items() <= Settings().defaults("audit").items()
    with pytest.raises(InputError, match="links moved"):
        publish(audit(site, links=(0, 0.26)), {"maxSplitShare": 0.5})
    assert publish(audit(site, links=(0.25, 0.25)), {"maxSplitShare": 0.5}).accepted


def test_a_released_change_holds_no_later_day_until_it_moves_on(site):
    assert not held_for(audit(site, links=(0.5, 0.5)), maxDrift=0.5)
    for size in (0.51, 0.49, 0.7):
        assert not held_for(audit(site, links=(size, 0.2)))
    assert held_for(audit(site, links=(0.8, 0.1))) == ["links moved from training."]
    assert held_for(audit(site, links=(0.5, 0.3))) == ["links moved from training.", "links moved from previous."]
    other = audit(site, links=(0.7, 0), fill=(0.6, 0))
    assert held_for(other) == ["fill moved from training."]
    assert not held_for(other, maxDrift=values_in(other.message)["maxDrift"])


def test_a_change_that_creeps_in_or_comes_back_is_held(site):
    assert not held_for(audit(site, links=(0.2, 0.2)))
    crept = audit(site, links=(0.4, 0.2))
    assert held_for(crept)
    assert not held_for(crept, maxDrift=1)
    assert not held_for(audit(site, links=(0.2, 0.2)))
    assert held_for(audit(site, links=(0.4, 0.2)))


def test_a_release_is_for_its_model_under_any_number(site):
    assert not held_for(audit(site, links=(0.5, 0.5)), maxDrift=1)
    site.finished("train", "second")
    Path(site.home.current_model()).write_bytes((STORED.parent / "gcn.safetensors").read_bytes())
    assert held_for(audit(site, links=(0.5, 0)))
    roll_back(site.home, None)
    assert not held_for(audit(site, links=(0.5, 0)))


def test_too_many_joins_are_held_back_until_the_limit_is_raised(site):
    run = audit(site)
    records = run.work.manifest(GROUPS)["records"]
    amend(run, "entities", recordsJoined=int(records * DEFAULT_LIMITS["maxJoinShare"]) + 1)
    (reason,) = held_for(run)
    assert "were joined" in reason and "maxJoinShare is 0.3" in reason
    assert not held_for(run, maxJoinShare=values_in(run.message)["maxJoinShare"])


@pytest.mark.parametrize(
    ("by", "whole", "accepted"), [("auc", 0.91, True), ("auc", 0.89, False), ("bCubedF1", 0.89, False)]
)
def test_a_candidate_that_joins_worse_is_not_promoted_whatever_its_auc(site, by, whole, accepted):
    run = site.start("train", "second", promoteBy=by)
    site.whole_repair = {"candidate": whole, "current": 0.9}
    site.work(run, candidate=0.99)
    decision = promote(run, run.values)
    assert decision.accepted == accepted and f"{whole:.5f}" in decision.message
