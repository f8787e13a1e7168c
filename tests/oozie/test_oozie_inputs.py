"""Inputs that depend on which data exists: coord:latest, coord:future and input-logic."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from groupcheck.errors import InputError
from groupcheck.oozie.actions.planning import Planner
from groupcheck.oozie.app import App
from groupcheck.oozie.check import describe
from groupcheck.oozie.schedules.times import parse_time
from helpers import ROOT
from oozie_apps import coordinator, note, write_app

NOMINAL, CREATED = parse_time("2024-03-10T00:00Z"), parse_time("2024-03-14T12:00Z")


def span(start, end):
    return f"<start-instance>${{coord:{start}}}</start-instance><end-instance>${{coord:{end}}}</end-instance>"


def one(*calls):
    return "".join(f"<instance>${{coord:{call}}}</instance>" for call in calls)


def app_with(folder, events, logic="", shown=("a",), **properties):
    """Each event has a daily dataset of its own, whose instances are /a/01, /a/02 and so on."""
    datasets = "".join(
        f"<dataset name='{name}' frequency='${{coord:days(1)}}' initial-instance='2024-03-01T00:00Z' timezone='UTC'>"
        f"<uri-template>/{name}/${{DAY}}</uri-template></dataset>"
        for name in events
    )
    inputs = "".join(f"<data-in name='{name}' dataset='{name}'>{body}</data-in>" for name, body in events.items())
    body = f"<datasets>{datasets}</datasets><input-events>{inputs}</input-events><input-logic>{logic}</input-logic>"
    text = coordinator(body, **{name: f"${{coord:dataIn('{name}')}}" for name in shown})
    return App.load(
        str(write_app(folder, note("a", f"${{{shown[0]}}}"), files={"coordinator.xml": text}, **properties))
    )


def given_to_the_workflow(app, there, minutes=0):
    """Gives None while the action must wait."""
    action, flags = app.action({}, NOMINAL, CREATED, "id"), {f"/{each}/_SUCCESS" for each in there.split()}
    (wait,) = action.coordinator.waits
    chosen = action.choose(wait, flags.__contains__, CREATED + timedelta(minutes=minutes))
    return None if chosen is None else " | ".join(replace(action, chosen=chosen).workflow_properties().values())


@pytest.mark.parametrize(
    ("instances", "expected"),
    [
        (one("latest(0)"), "/a/13"),  # it counts from the action's creation, and not from its nominal time
        (one("latest(-2)", "current(0)"), "/a/10,/a/10"),
        (span("latest(-3)", "latest(-1)"), "/a/12,/a/10,/a/02"),
        (one("latestRange(-1, 0)"), "/a/13,/a/12"),
        (one("latest(-4)"), None),
        (one("future(0, 1)"), "/a/10"),
        (one("future(2, 3)"), "/a/13"),
        (one("future(2, 2)"), None),
        (span("future(1, 9)", "future(3, 9)"), "/a/12,/a/13,/a/15"),
        (one("currentRange(2, 3)"), "/a/13,/a/12"),
    ],
)
def test_latest_and_future_count_only_what_exists(tmp_path, instances, expected):
    assert given_to_the_workflow(app_with(tmp_path, {"a": instances}), "a/02 a/10 a/12 a/13 a/15") == expected


def test_latest_agrees_with_sorting_what_exists(tmp_path):
    rng, app = random.Random(0), app_with(tmp_path, {"a": span("latest(-2)", "latest(0)")})
    for _ in range(30):
        days = rng.sample(range(1, 20), rng.randrange(8))
        newest = sorted((day for day in days if day <= CREATED.day), reverse=True)[:3]
        expected = ",".join(f"/a/{day:02}" for day in newest) if len(newest) == 3 else None
        assert given_to_the_workflow(app, " ".join(f"a/{day:02}" for day in days)) == expected


def test_a_server_may_count_latest_from_the_present(tmp_path):
    app = app_with(tmp_path, {"a": one("latest(0)")}, **{"oozie.service.ELService.latest-el.use-current-time": "true"})
    assert given_to_the_workflow(app, "a/13 a/15", minutes=1440) == "/a/15"


A, B = "<data-in dataset='a'/>", "<data-in dataset='b'/>"
PATIENT = f"<or name='x'><data-in dataset='a' wait='60'/>{B}</or>"


@pytest.mark.parametrize(
    ("logic", "there", "minutes", "expected"),
    [
        (f"<or name='x'>{A}{B}</or>", "a/09 a/10 b/09 b/10", 0, "/a/10,/a/09"),
        (f"<or name='x'>{A}{B}</or>", "a/10 b/09 b/10", 0, "/b/10,/b/09"),
        (f"<or name='x'>{A}{B}</or>", "a/10 b/09", 0, None),
        (f"<and name='x'>{A}{B}</and>", "a/09 a/10 b/09", 0, None),
        (f"<and name='x' min='1'>{A}{B}</and>", "a/09 b/10", 0, "/b/10,/a/09"),
        (f"<combine name='x'>{A}{B}</combine>", "a/09 b/09 b/10", 0, "/b/10,/a/09"),
        (f"<combine name='x'>{A}{B}</combine>", "a/09 b/09", 0, None),
        (PATIENT, "b/09 b/10", 59, None),
        (PATIENT, "b/09 b/10", 60, "/b/10,/b/09"),
        (PATIENT, "a/09 a/10", 0, "/a/10,/a/09"),
        ("<data-in name='x' dataset='a' min='1' wait='${patience}'/>", "a/09", 9, None),
        ("<data-in name='x' dataset='a' min='1' wait='${patience}'/>", "a/09", 10, "/a/09"),
        ("<data-in name='x' dataset='a' min='0'/>", "", 0, ""),
        (f"<or>{A}<and name='x'>{B}</and></or>", "a/09 a/10 b/09 b/10", 0, "${coord:dataIn('x')}"),
        (f"<or name='x' min='1'>{A}<data-in dataset='c'/></or>", "c/03", 0, "/c/03"),
    ],
)
def test_input_logic(tmp_path, logic, there, minutes, expected):
    events = dict.fromkeys("ab", span("current(-1)", "current(0)")) | {"c": span("latest(-1)", "latest(0)")}
    assert given_to_the_workflow(app_with(tmp_path, events, logic, ["x"], patience=10), there, minutes) == expected


def test_a_dataset_that_has_not_begun_does_not_meet_a_condition(tmp_path):
    app = app_with(tmp_path, {"a": one("current(-20)"), "b": one("current(0)")}, f"<or name='x'>{A}{B}</or>", ["x"])
    assert [given_to_the_workflow(app, there) for there in ("", "b/10")] == [None, "/b/10"]


def test_check_shows_the_commands_as_if_all_the_data_were_there(tmp_path):
    shown = describe(app_with(tmp_path, dict.fromkeys("ab", one("future(1, 5)")), PATIENT, ["x"]))
    assert "starts when it has (a[wait 60] or b)" in shown and " sh /a/09 " in shown


@pytest.mark.parametrize(
    ("instances", "logic", "message"),
    [
        (one("latest(1)"), "", "takes 0 or less"),
        (one("future(0, 0)"), "", "a limit from 1"),
        (one("latest(-10000)"), "", "over 10,000 instances"),
        (span("latest(0)", "latest(-1)"), "", "is after its end"),
        (span("latest(-1)", "current(0)"), "", "the other must be too"),
        (one("latest(0)"), f"<combine>{A}{B}</combine>", "no coord:latest"),
        (span("current(-1)", "current(0)"), f"<or>{B}<combine>{A}{B}</combine></or>", "equally many"),
    ],
)
def test_mistakes_are_refused_before_any_run(tmp_path, instances, logic, message):
    with pytest.raises(InputError, match=f"coordinator.xml:1: .*{message}"):
        app_with(tmp_path, {"a": instances, "b": one("current(0)")}, logic).preview()


def test_the_example_follows_the_last_day_that_was_finished():
    app, now = App.load(str(ROOT / "examples/oozie/groupcheck")), parse_time("2026-01-04T05:00Z")
    there = {"/data/inbox/2026-01-04/_SUCCESS"}

    def first_argument_of_repair():
        action = app.action({}, now, now, "id")
        action = replace(action, chosen=action.choose("input-logic", there.__contains__, now))
        job = replace(app.job({}, coordinated=action.workflow_properties()), preview=True)
        return Planner(job, job.workflow.nodes["repair"].action, job.scope()).plan().work.arguments[0]

    assert first_argument_of_repair() == "--keepIds=true"
    there |= {f"/data/groupcheck/2026-01-0{day}/report.html" for day in (1, 2)}
    assert first_argument_of_repair() == "--previous=/data/groupcheck/2026-01-02"
