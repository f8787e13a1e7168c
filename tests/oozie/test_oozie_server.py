"""What depends on the Oozie server's own settings."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from croniter import croniter

from groupcheck.errors import InputError
from groupcheck.oozie.app import App
from groupcheck.oozie.schedules.cron import Cron
from groupcheck.oozie.schedules.times import parse_time
from groupcheck.oozie.workflows.retries import Retries
from helpers import run_cli
from oozie_apps import action, coordinator, note, notes, run_app, sh, write_app

ZONE = "oozie.processing.timezone"
RETRY = "oozie.service.LiteWorkflowStoreService.user.retry"
HOURLY = """<datasets><dataset name='d' frequency='60' initial-instance='${initial}' timezone='Asia/Shanghai'>
    <uri-template>/d/${YEAR}${MONTH}${DAY}${HOUR}${MINUTE}</uri-template></dataset></datasets>
    <input-events><data-in name='in' dataset='d'><instance>${coord:current(0)}</instance></data-in></input-events>"""
VALUES = {
    "data": "${coord:dataIn('in')}",
    "nominal": "${coord:nominalTime()}",
    "day": "${coord:formatTime(coord:nominalTime(), 'yyyyMMdd')}",
    "monthBefore": "${coord:dateOffset(coord:nominalTime(), -1, 'MONTH')}",
    "tokyo": "${coord:dateTzOffset(coord:nominalTime(), 'Asia/Tokyo')}",
    "tokyoHour": "${coord:formatTime(coord:dateTzOffset(coord:nominalTime(), 'Asia/Tokyo'), 'HH')}",
    "epoch": "${coord:epochTime(coord:nominalTime(), 'false')}",
}


def daily_app(folder, frequency="${coord:days(1)}", **properties):
    times = {"first": "2024-02-29T16:00Z", "end": "2025-01-01T00:00Z", "initial": "2024-01-01T00:00Z"}
    text = coordinator(HOURLY, frequency, "${first}", "${end}", **VALUES).replace(
        "America/Los_Angeles", "Asia/Shanghai"
    )
    deleting = action("a", "<fs><delete path='${data}'/></fs>")
    return write_app(folder, deleting, files={"coordinator.xml": text}, **times | properties)


@pytest.mark.parametrize(
    "properties",
    [
        {"first": "2024-03-01T00:00+0800"},
        {"end": "2025-01-01T00:00+0800"},
        {"initial": "2024-01-01T00:00+08:00"},
        {ZONE: "GMT+0800"},
        {ZONE: "GMT+0800", "first": "2024-02-29T17:00+0100", "end": "2025-01-01T00:00+0200"},
    ],
)
def test_a_server_east_of_greenwich_names_its_own_day(tmp_path, properties):
    app, nominal = App.load(str(daily_app(tmp_path, **properties))), parse_time("2024-02-29T16:00Z")
    assert app.timing()[0].after(None) == nominal
    assert app.action({}, nominal, nominal, "").workflow_properties() == {
        "data": "/d/202403010000",
        "nominal": "2024-03-01T00:00+0800",
        "day": "20240301",
        "monthBefore": "2024-02-01T00:00+0800",
        "tokyo": "2024-03-01T01:00+0800",
        "tokyoHour": "01",
        "epoch": "1709222400",
    }
    shown = run_cli("oozie", "check", tmp_path).out
    assert "are in GMT+0800" in shown and "delete /d/202403010000" in shown
    assert ZONE not in app.form()


@pytest.mark.parametrize("properties", [{}, {ZONE: "UTC", "first": "2024-03-01T00:00+0800"}])
def test_a_server_in_utc_names_the_day_in_utc(tmp_path, properties):
    assert "delete /d/202402291600" in run_cli("oozie", "check", daily_app(tmp_path, **properties)).out


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({ZONE: "Asia/Shanghai"}, "must be UTC or an offset"),
        ({"first": "2024-03-01T00:00+0800", "initial": "2024-01-01T00:00-0330"}, f"GMT-0330. Set {ZONE}"),
    ],
)
def test_an_unclear_processing_zone_is_refused(tmp_path, properties, message):
    with pytest.raises(InputError, match=f"coordinator.xml:1: .*{message}"):
        App.load(str(daily_app(tmp_path, **properties))).preview()


def test_cron_is_in_the_processing_zone(tmp_path):
    schedule = App.load(str(daily_app(tmp_path, "0 2 * * MON", first="2024-03-01T00:00+0800"))).timing()[0]
    assert schedule.after(None) == parse_time("2024-03-03T18:00Z")


def test_cron_agrees_with_croniter_at_any_offset():
    rng = random.Random(0)
    for _ in range(200):
        zone = timezone(timedelta(minutes=15 * rng.randrange(-48, 57)))
        text = f"{rng.randrange(60)} {rng.randrange(24)} {rng.choice(['*', 1, 28])} * *"
        time = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(10**6))
        assert Cron(text, zone).after(time) == croniter(text, time.astimezone(zone)).get_next(datetime)


def test_a_timestamp_is_in_the_processing_zone_also_in_a_child(tmp_path):
    write_app(tmp_path / "child", note("a", "${timestamp()}").replace("${out}", str(tmp_path)))
    write_app(tmp_path, action("a", "<sub-workflow><app-path>child</app-path></sub-workflow>"), **{ZONE: "GMT-0330"})
    assert run_app(tmp_path) is None
    (stamp,) = notes(tmp_path)
    assert stamp.endswith("-0330") and abs(datetime.now(UTC) - parse_time(stamp)) < timedelta(minutes=5)


@pytest.mark.parametrize(("settings", "tries"), [({}, 4), ({f"{RETRY}.max": 9}, 6), ({f"{RETRY}.max": 0}, 1)])
def test_the_server_caps_retries_also_in_a_child(tmp_path, settings, tries):
    failing = sh('echo try >> "$1/notes"; exit 1', tmp_path)
    write_app(tmp_path / "child", action("a", failing, attributes="retry-max='5' retry-interval='0'"))
    write_app(tmp_path, action("a", "<sub-workflow><app-path>child</app-path></sub-workflow>"), **settings)
    assert "exit code 1" in run_app(tmp_path) and len(notes(tmp_path)) == tries
    assert (f"retry-max is 5, which {RETRY}.max caps" in run_cli("oozie", "check", tmp_path).out) == (tries < 6)


def test_the_server_gives_the_retries_of_an_action_that_names_none(tmp_path):
    settings = {f"{RETRY}.default": 7, f"{RETRY}.inteval": 2, f"{RETRY}.policy": "exponential"}
    own = note("b", attributes="retry-max='0' retry-interval='5' retry-policy='periodic'")
    job = App.load(str(write_app(tmp_path, note("a", ok="b"), own, **settings))).job({})
    assert [Retries.of(job.workflow.nodes[name], job.scope(), job.server) for name in "ab"] == [
        (3, 2, True),
        (0, 5, False),
    ]


def test_a_cap_that_is_no_number_is_refused(tmp_path):
    result = run_cli("oozie", "check", write_app(tmp_path, note("a"), **{f"{RETRY}.max": "many"}))
    assert result.code == 2 and "must be a whole number" in result.err
