import random
from datetime import UTC, datetime, timedelta

import pytest
from croniter import croniter

from groupcheck.errors import InputError
from groupcheck.oozie.app import App
from groupcheck.oozie.check import describe
from groupcheck.oozie.schedules.cron import Cron
from groupcheck.oozie.schedules.schedule import Schedule, frequency
from groupcheck.oozie.schedules.times import format_time, parse_time, parse_zone, time_text
from groupcheck.oozie.xml.properties import Properties
from helpers import compile_java, run_program
from oozie_apps import action, coordinator, note, write_app

LA = "America/Los_Angeles"


@pytest.mark.parametrize(
    ("written", "start", "zone", "expected"),
    [
        ("${coord:days(1)}", "2009-03-07T08:00Z", LA, "03-07T08:00 03-08T08:00 03-09T07:00"),
        ("${coord:days(1)}", "2009-10-31T19:00Z", LA, "10-31T19:00 11-01T20:00 11-02T20:00"),
        ("${coord:days(1)}", "2009-03-07T10:30Z", LA, "03-07T10:30 03-08T10:30 03-09T09:30"),  # no 02:30 on the 8th
        ("${coord:days(1)}", "2009-03-07T08:00Z", "PST", "03-07T08:00 03-08T08:00 03-09T07:00"),
        ("1440", "2009-03-07T19:00Z", LA, "03-07T19:00 03-08T19:00 03-09T19:00"),
        ("${coord:hours(1)}", "2009-11-01T08:00Z", LA, "11-01T08:00 11-01T09:00 11-01T10:00"),
        ("${2 * HOUR}", "2009-01-01T24:00Z", "GMT+05:30", "01-02T00:00 01-02T02:00 01-02T04:00"),
        ("${coord:months(1)}", "2009-01-31T20:00Z", LA, "01-31T20:00 02-28T20:00 03-31T19:00"),
        ("${coord:endOfDays(1)}", "2009-03-07T09:00Z", LA, "03-08T08:00 03-09T07:00 03-10T07:00"),
        ("${coord:endOfWeeks(1)}", "2017-01-04T08:00Z", LA, "01-08T08:00 01-15T08:00 01-22T08:00"),
        ("${coord:endOfMonths(1)}", "2009-02-02T08:00Z", LA, "03-01T08:00 04-01T07:00 05-01T07:00"),
        ("0 10 * * 1", "2024-03-03T10:00Z", LA, "03-03T10:00 03-10T10:00 03-17T10:00"),  # Sundays
        ("10 23 * * *", "2016-11-04T00:00Z", LA, "11-04T23:10 11-05T23:10 11-06T23:10"),
        ("10 13 1 */3 *", "2016-01-01T13:10Z", LA, "01-01T13:10 04-01T13:10 07-01T13:10"),
        ("10 */20 * * *", "2016-03-12T20:00Z", LA, "03-12T20:10 03-13T00:10 03-13T20:10"),
        ("0,30 9 * * SUN", "2016-10-30T09:30Z", LA, "10-30T09:30 11-06T09:00 11-06T09:30"),
        ("0 0 30 JAN 2", "2024-01-20T00:00Z", "UTC", "01-22T00:00 01-29T00:00 01-30T00:00"),
        ("1 2 L-3 * *", "2024-01-01T00:00Z", "UTC", "01-28T02:01 02-26T02:01 03-28T02:01"),
        ("0 0 1W * ?", "2024-06-01T00:00Z", "UTC", "06-03T00:00 07-01T00:00 08-01T00:00"),
        ("0 0 LW * ?", "2024-06-01T00:00Z", "UTC", "06-28T00:00 07-31T00:00 08-30T00:00"),
        ("0 0 ? * 6L", "2024-06-01T00:00Z", "UTC", "06-28T00:00 07-26T00:00 08-30T00:00"),
        ("0 0 ? * tue#2", "2024-06-01T00:00Z", "UTC", "06-11T00:00 07-09T00:00 08-13T00:00"),
        ("5/50 23-0 * * *", "2024-06-01T00:06Z", "UTC", "06-01T00:55 06-01T23:05 06-01T23:55"),
    ],
)
def test_nominal_times(written, start, zone, expected):
    schedule, times = Schedule(frequency(written, Properties({})), start, "2030-01-01T00:00Z", zone), [None]
    for _ in range(3):
        times.append(schedule.after(times[-1]))
    assert " ".join(time_text(time)[5:-1] for time in times[1:]) == expected
    assert [schedule.latest(time - timedelta(seconds=1)) for time in times[1:]] == times[:-1]


def test_cron_agrees_with_croniter_once_weekdays_are_renumbered():
    rng = random.Random(0)

    def field(low, high):
        a, b = sorted(rng.sample(range(low, high), 2))
        return rng.choice(["*", "*", "{0}", "{0},{1}", "{0}-{1}"]), a, b

    for _ in range(200):
        fields = [field(*bounds) for bounds in ((0, 60), (0, 24), (1, 29), (1, 13), (1, 7))]
        ours = [form.format(a, b) for form, a, b in fields]
        theirs = [*ours[:4], fields[4][0].format(fields[4][1] - 1, fields[4][2] - 1)]
        time = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(10**6))
        assert Cron(" ".join(ours)).after(time) == croniter(" ".join(theirs), time).get_next(datetime)


def test_the_end_may_be_the_last_minute_of_the_calendar():
    schedule = Schedule("0 0 * * *", "2024-01-01T00:00Z", "9999-12-31T23:59Z", "UTC")
    assert time_text(schedule.latest(parse_time("2025-05-05T05:05Z"))) == "2025-05-05T00:00Z"


def test_a_time_without_an_offset_is_in_the_processing_zone(tmp_path):
    files = {"coordinator.xml": coordinator(start="2024-03-08T08:00", end="2024-03-11T07:00+0100")}
    schedule, _ = App.load(str(write_app(tmp_path, note("a"), files=files))).timing()
    assert time_text(schedule.after(None)) == "2024-03-08T07:00Z"


def test_times_are_formatted_as_java_does(tmp_path):
    pattern = "yyyy yy YYYY M MM MMM MMMM w W D d dd F E EEEE u a H HH k K h mm ss SSS z zzzz Z X XX XXX 'o''clock' ''"
    source = """public class Show { public static void main(String[] given) {
        var format = new java.text.SimpleDateFormat(given[0], java.util.Locale.US);
        for (var zone : given[2].split(",")) for (var own : given[1].split(",")) {
            format.setTimeZone(java.util.TimeZone.getTimeZone(zone));
            System.out.println(format.format(1000 * Long.parseLong(own))); } } }"""
    times = [datetime(2020, 12, 20, tzinfo=UTC) + timedelta(minutes=4020 * n + n % 3) for n in range(600)]
    seconds = ",".join(str(int(time.timestamp())) for time in times)
    zones, jar = ["UTC", "GMT+0800", "GMT-0330"], compile_java(tmp_path, "Show", source)
    shown = run_program("java", "-cp", jar, "Show", pattern, seconds, ",".join(zones)).stdout
    assert [format_time(time, pattern, parse_zone(zone)) for zone in zones for time in times] == shown.splitlines()


DATASETS = f"""<datasets><include>shared.xml</include>
    <dataset name='daily' frequency='${{coord:days(1)}}' initial-instance='2024-03-09T08:00Z' timezone='{LA}'>
        <uri-template>/d/${{YEAR}}${{MONTH}}${{DAY}}${{HOUR}}</uri-template><done-flag/></dataset></datasets>"""
SHARED = f"""<datasets><dataset name='hourly' frequency='60' initial-instance='2024-01-01T00:30Z' timezone='{LA}'>
    <uri-template>${{base}}/${{DAY}}-${{HOUR}}${{MINUTE}}</uri-template></dataset></datasets>"""


def action_at(folder, nominal, dataset, *instances, **values):
    tags = ["instance"] if len(instances) == 1 else ["start-instance", "end-instance"]
    written = "".join(f"<{tag}>${{coord:{each}}}</{tag}>" for tag, each in zip(tags, instances, strict=True))
    body = f"{DATASETS}<input-events><data-in name='in' dataset='{dataset}'>{written}</data-in></input-events>"
    write_app(
        folder, note("a"), files={"coordinator.xml": coordinator(body, **values), "shared.xml": SHARED}, base="/h"
    )
    return App.load(str(folder)).action({}, parse_time(nominal), parse_time(nominal), "id")


def test_instances_and_done_flags(tmp_path):
    def awaited(*given):
        return action_at(tmp_path, "2024-03-11T07:00Z", *given).awaited("in")

    assert awaited("hourly", "current(0)") == ["/h/11-0630/_SUCCESS"]
    assert awaited("daily", "current(-5)", "current(1)") == [
        f"/d/202403{at}" for at in ("1207", "1107", "1008", "0908")
    ]
    assert awaited("hourly", "offset(-90, 'MINUTE')", "offset(59, 'MINUTE')") == [
        "/h/11-0630/_SUCCESS",
        "/h/11-0530/_SUCCESS",
    ]
    assert len(awaited("hourly", "current(-(coord:hoursInDay(-1) - 1))", "current(0)")) == 23
    since = [len(awaited("hourly", f"endOf{unit}(-1)", "current(0)")) for unit in ("Days", "Weeks", "Months")]
    assert since == [0, 23, 10 * 24 - 1]
    with pytest.raises(InputError, match="is after its end"):
        awaited("hourly", "current(0)", "current(-3)")


def first_action(folder, template, dataset="d", given=None, values=None, **properties):
    body = f"""<datasets><dataset name='d' frequency='60' initial-instance='2024-01-01T00:00Z' timezone='UTC'>
        <uri-template>{template}</uri-template></dataset></datasets><input-events>
        <data-in name='in' dataset='{dataset}'><instance>${{coord:current(0)}}</instance></data-in></input-events>"""
    text = coordinator(body, data="${coord:dataIn('in')}", **values or {})
    write_app(folder, action("a", "<fs><delete path='${data}'/></fs>"), files={"coordinator.xml": text}, **properties)
    time = parse_time("2024-03-08T08:00Z")
    return App.load(str(folder)).action(given or {}, time, time, "id")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ('/d/${"$"}{MONTH + 0}/${"$"}{DAY + 0}/${"$"}{HOUR + 0}', "/d/3/8/8"),
        ("/d/\\${YEAR % 100}${MONTH}", "/d/2403"),
        ("/d/${partition}", "/d/2024/3"),
        ("/d/${MONTH + 0}", "/d/3"),
    ],
)
def test_a_uri_template_is_evaluated_twice(tmp_path, template, expected):
    own = first_action(tmp_path, template, partition="${YEAR}/${MONTH + 0}")
    assert (own.workflow_properties(), own.awaited("in")) == ({"data": expected}, [f"{expected}/_SUCCESS"])


def test_an_empty_name_in_a_template_still_forbids_a_delete(tmp_path):
    first_action(tmp_path, '/d/${"$"}{DAY + 0}/${blank}', blank="")
    assert "Refused to delete" in App.load(str(tmp_path)).preview().nodes["a"].failure


def test_a_property_may_name_a_dataset_or_another_property(tmp_path):
    own = first_action(tmp_path, "/d/${DAY}", "${which}", values={"${key}": "v"}, which="d", key="k")
    assert own.workflow_properties() == {"data": "/d/08", "k": "v"}
    assert "waits for in: /d/08/_SUCCESS" in describe(App.load(str(tmp_path)))
    with pytest.raises(InputError, match=r"coordinator\.xml:3: there is no dataset other"):
        first_action(tmp_path, "/d", "${which}", which="other")
    assert first_action(tmp_path, "/d/x", "${which}", given={"which": "d"}).awaited("in") == ["/d/x/_SUCCESS"]
    assert "still needed: which" in describe(App.load(str(tmp_path)))


def test_javas_short_zone_names_have_javas_offsets(tmp_path):
    source = """public class Show { public static void main(String[] given) {
        for (var name : java.time.ZoneId.SHORT_IDS.keySet()) for (var at : given) System.out.println(
            name + " " + at + " " + java.util.TimeZone.getTimeZone(name).getOffset(1000 * Long.parseLong(at))); } }"""
    seconds = [str(int(datetime(2019, month, 15, tzinfo=UTC).timestamp())) for month in (1, 7)]
    lines = run_program("java", "-cp", compile_java(tmp_path, "Show", source), "Show", *seconds).stdout.splitlines()
    assert len(lines) == 2 * 28
    for name, at, milliseconds in map(str.split, lines):
        offset = datetime.fromtimestamp(int(at), parse_zone(name)).utcoffset()
        assert offset == timedelta(milliseconds=int(milliseconds)), name


def test_the_workflow_is_given_data_and_times(tmp_path):
    values = {
        "input": "${coord:dataIn('in')}",
        "before": "${coord:formatTime(coord:dateOffset(coord:nominalTime(), -1, 'MONTH'), 'yyyy/MM/dd')}",
        "local": f"${{coord:dateTzOffset(coord:nominalTime(), '{LA}')}}",
    }
    own = action_at(tmp_path, "2024-03-31T07:00Z", "hourly", "current(-1)", "current(0)", **values)
    expected = {"input": "/h/31-0630,/h/31-0530", "before": "2024/02/29", "local": "2024-03-31T00:00Z"}
    assert own.workflow_properties() == expected


def test_last_only_skips_what_a_later_time_has_overtaken(tmp_path):
    text = coordinator("<controls><execution>LAST_ONLY</execution></controls>")
    app, now = App.load(str(write_app(tmp_path, note("a"), files={"coordinator.xml": text}))), datetime.now(UTC)
    assert [app.action({}, parse_time(f"2024-03-{day}T08:00Z"), now, "").is_overtaken(now) for day in (9, 10)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"frequency": "0 0 * * 0"}, "from 1 .Sunday. to 7"),
        ({"frequency": "0 10 30 2 *"}, "never comes"),
        ({"frequency": "0"}, "from a minute"),
        ({"start": "2024-03-08"}, "is not a time"),
        ({"end": "2020-01-01T00:00Z"}, "No action is due"),
        ({"value": "${coord:latest(0)}"}, "coord:latest cannot be used here"),
        ({"body": "<input-logic><data-in dataset='a'/></input-logic>"}, "<input-events> has no event a"),
        ({"body": "<input-logic><or/></input-logic>"}, "<or> is empty"),
        ({"body": "<input-logic><combine><or/></combine></input-logic>"}, "<or> in <combine> is not supported"),
        ({"body": "<controls><execution>ANY</execution></controls>"}, "must be one of FIFO, LIFO"),
    ],
)
def test_refusals_name_the_line(tmp_path, values, message):
    with pytest.raises(InputError, match=f"coordinator.xml:1: .*{message}"):
        App.load(str(write_app(tmp_path, note("a"), files={"coordinator.xml": coordinator(**values)}))).preview()


@pytest.mark.parametrize("other", ["team/billing", "billing"])
def test_another_apps_workflow_is_not_mistaken_for_a_local_one(tmp_path, other):
    write_app(tmp_path / "billing/flow", note("a"))
    files = {"coordinator.xml": coordinator().replace(">.<", f">hdfs://nn/apps/{other}/flow<")}
    deployed = {"oozie.coord.application.path": "hdfs://nn/apps/team/cleanup"}
    with pytest.raises(InputError, match="is not in the apps' folder"):
        App.load(str(write_app(tmp_path / "elsewhere/cleanup", note("a"), files=files, **deployed)))
