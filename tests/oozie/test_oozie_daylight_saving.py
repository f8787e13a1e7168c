"""Across the changes of the clocks, each period is run once: by its nominal time, and by the paths that it names."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter

from groupcheck.oozie.app import App
from groupcheck.oozie.errors import Refused
from groupcheck.oozie.schedules.schedule import Schedule
from groupcheck.oozie.schedules.times import parse_time, time_text
from oozie_apps import coordinator, note, write_app

LA, ROME = "America/Los_Angeles", "Europe/Rome"
ZONES = (LA, ROME, "Europe/Dublin", "Australia/Sydney", "Australia/Lord_Howe", "America/Santiago", "Asia/Tokyo", "UTC")
END = "2027-07-01T00:00Z"


def nominal_times(schedule):
    times = [schedule.after(None)]
    while following := schedule.after_run(times[-1]):
        times.append(following)
    return times


def app_with(folder, frequency, start, zone, unit="days", first=None, dataset_zone="UTC", instance="current(0)"):
    path = "${YEAR}-${MONTH}" + "-${DAY}" * (unit == "days")
    body = f"""<datasets><dataset name='d' frequency='${{coord:{unit}(1)}}' timezone='{dataset_zone}'
        initial-instance='{first or "2025-01-01T00:00Z"}'><uri-template>/{path}</uri-template></dataset></datasets>
        <output-events><data-out name='o' dataset='d'>
        <instance>${{coord:{instance}}}</instance></data-out></output-events>"""
    text = coordinator(frequency=frequency, start=start, end=END, written="${coord:dataOut('o')}", fixed="x")
    text = text.replace(f"'{LA}'>", f"'{zone}'>{body}")
    return App.load(str(write_app(folder, note("a"), files={"coordinator.xml": text})))


def periods_written(app):
    """Number the day or month in each run's path."""
    first = app.first_action()
    paths = (replace(first, nominal=time).data_out("o") for time in nominal_times(app.timing()[0]))
    parts = ([int(part) for part in path[1:].split("-")] for path in paths)
    return [datetime(*part).toordinal() if part[2:] else 12 * part[0] + part[1] for part in parts]


def steps(numbers):
    return {later - earlier for earlier, later in pairwise(numbers)}


@pytest.mark.parametrize(
    ("cron", "zone", "unit", "count"), [("0 0 * * *", LA, "days", 546), ("0 0 1 * *", ROME, "months", 18)]
)
def test_midnight_names_each_period_once(tmp_path, cron, zone, unit, count):
    app = app_with(tmp_path, cron, "2026-01-01T00:00Z", zone, unit)
    app.preview()
    assert (steps(periods := periods_written(app)), len(periods)) == ({1}, count)


def test_cron_times_are_croniters_in_the_processing_zone_whatever_the_timezone():
    rng = random.Random(0)
    for _ in range(60):
        hours, days = rng.choice(["0", "23", "1", "9,10", "*/12"]), rng.choice(["* * *", "1 * *", "* * SUN", "1 */3 *"])
        cron, offset = f"{rng.choice(['0', '30', '0,59'])} {hours} {days}", rng.choice([0, 8, -5])
        start = datetime(2026, rng.randint(1, 6), 15, 5, 5, tzinfo=UTC)
        schedule = Schedule(cron, time_text(start), END, rng.choice(ZONES), f"GMT{offset:+03}00")
        ahead, times = timedelta(hours=offset), nominal_times(schedule)
        oracle = croniter(cron, start + ahead)
        assert [time + ahead for time in times[:400]] == [oracle.get_next(datetime) for _ in times[:400]]


def test_a_frequency_of_days_or_months_runs_each_local_one_once():
    rng = random.Random(0)
    for _ in range(60):
        zone, count, unit = rng.choice(ZONES), rng.choice([1, 1, 7]), rng.choice(["days", "endOfDays", "months"])
        local = datetime(2026, rng.randint(1, 6), 1, rng.choice([0, 1, 2, 23]), 30, tzinfo=ZoneInfo(zone))
        times = nominal_times(Schedule(f"{count} {unit}", time_text(local.astimezone(UTC)), END, zone))
        dates = [time.astimezone(local.tzinfo).date() for time in times]
        assert steps([12 * day.year + day.month if unit == "months" else day.toordinal() for day in dates]) == {count}


def test_an_app_is_refused_exactly_if_its_runs_would_repeat_or_skip_a_path(tmp_path):
    rng, outcomes = random.Random(0), []
    for _ in range(40):
        zone, unit, month = rng.choice(ZONES[:-1]), rng.choice(["days", *["months"] * 5]), rng.choice([1, 6])
        hour = rng.choice([0, 0, 7, 23])
        dataset_hour = (hour + rng.choice([0, 0, 0, -1, 1, 12])) % 24
        frequency = rng.choice([f"0 {hour} {'*' if unit == 'days' else 1} * *", f"${{coord:{unit}(1)}}"])
        start, first = f"2026-{month:02}-01T{hour:02}:00Z", f"2025-{month:02}-01T{dataset_hour:02}:00Z"
        given = (frequency, start, zone, unit, first, rng.choice([zone, "UTC"]), f"current({rng.choice([0, -1, -7])})")
        app = app_with(tmp_path, *given)
        try:
            outcomes.append(bool(app.preview(actual=parse_time(start))))
        except Refused as refusal:
            outcomes.append(False)
            assert "daylight saving would run one period twice" in str(refusal)
        assert outcomes[-1] == (steps(periods_written(app)) == {1}), given
    assert 10 <= sum(outcomes) <= 30


@pytest.mark.parametrize(
    ("frequency", "time", "is_refused"),
    [
        ("${coord:days(1)}", "coord:nominalTime()", True),
        ("${coord:days(1)}", f'coord:dateTzOffset(coord:nominalTime(), "{LA}")', False),
        ("0 0 * * *", "coord:nominalTime()", False),
        ("0 7 * * *", f'coord:dateTzOffset(coord:nominalTime(), "{LA}")', True),
        ("${coord:hours(6)}", "coord:nominalTime()", False),
    ],
)
def test_a_day_that_a_property_names(tmp_path, frequency, time, is_refused):
    text = coordinator("", frequency, "2026-01-01T00:00Z", END, day=f"${{coord:formatTime({time}, 'yyyyMMdd')}}")
    app = App.load(str(write_app(tmp_path, note("a"), files={"coordinator.xml": text})))
    if is_refused:
        with pytest.raises(Refused, match=r"both have 202\d+ for the property day"):
            app.preview()
    else:
        assert app.preview().job.properties["day"] in ("20260101", "20251231")


@pytest.mark.parametrize("days", ["* * MON-FRI", "* * MON", "1 * *"])
def test_a_cron_that_leaves_days_out_does_not_slip_to_the_day_before(tmp_path, days):
    start = "2026-06-01T14:00Z"
    with pytest.raises(Refused, match="name the wrong day"):
        app_with(tmp_path, f"0 14 {days}", start, LA, first=start, dataset_zone=LA).preview(actual=parse_time(start))
    app = app_with(tmp_path, f"0 16 {days}", start, LA, first=start, dataset_zone=LA)
    app.preview(actual=parse_time(start))
    assert periods_written(app) == [time.toordinal() for time in nominal_times(app.timing()[0])]


def test_a_site_that_upgrades_on_any_day_goes_on_with_the_next_day():
    rng = random.Random(0)
    for _ in range(300):
        zone = ZoneInfo(rng.choice([LA, ROME, "Australia/Sydney", "Australia/Lord_Howe"]))
        start = datetime(2026, rng.choice([1, 6]), 1, rng.choice([0, 10, 23]), rng.choice([0, 10, 45]), tzinfo=UTC)
        due = start + timedelta(days=rng.randrange(1, 365))
        last = due + start.astimezone(zone).dst() - due.astimezone(zone).dst()  # as release 0.2 made it
        following = Schedule(f"{start:%M %H} * * *", time_text(start), END, zone.key).after_run(last)
        assert following == datetime.combine(last.date() + timedelta(days=1), start.timetz())
