"""Refuses a coordinator in which daylight saving would give two runs the same day, week or month.

Paths and formatted times are in the processing zone, which has no daylight saving. A time that keeps its local hour
moves in that zone, and may cross midnight or an instance of a dataset. One period is then named twice at one change of
the clocks, and another is left out at the next. Only the app's owner can say which of its two calendars is meant.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from itertools import pairwise, product

from groupcheck.oozie.errors import ExpressionError, Missing
from groupcheck.oozie.schedules.coordinator import EVENTS
from groupcheck.oozie.schedules.coordinator_action import CoordinatorAction
from groupcheck.oozie.schedules.schedule import Schedule
from groupcheck.oozie.schedules.times import parse_time, parse_zone, time_in

_DAY, _YEAR = timedelta(days=1), timedelta(days=366)
_SHORTEST_DAY = timedelta(hours=22)
_RUNS_COMPARED = 5
_CRON_FIELDS = 5
_SLIPS = "make runs name the wrong day for part of the year. If it ran daily,"


def check_periods(action: CoordinatorAction, schedule: Schedule, now: datetime) -> None:
    """Raise ExpressionError if two runs share a name that they would not share in UTC. `action` is any of the runs."""
    start, end = parse_time(schedule.start), parse_time(schedule.end)
    since = max(start, min(now, end - _YEAR))
    changes = sorted({change for zone in action.zones() for change in _clock_changes(parse_zone(zone), since)})
    if not changes or changes[0] >= end:
        return
    # Runs past the end are compared too, as a period that is left out shows only by the repeat at the next change.
    endless = replace(schedule, end="9999-01-01T00:00Z")
    # A cron that leaves days out repeats nothing, but slips to the day before wherever a daily one would repeat.
    fields = schedule.frequency.split()
    daily = replace(endless, frequency=" ".join([*fields[:2], "* * *"])) if len(fields) == _CRON_FIELDS else endless
    for compared, change in product(dict.fromkeys((endless, daily)), changes):
        in_utc = dict(_repeats(replace(action, in_utc=True), replace(compared, timezone="UTC"), change))
        for source, repeat in _repeats(action, compared, change):
            if source not in in_utc:
                fault = "run one period twice and skip another:" if compared == endless else _SLIPS
                raise ExpressionError(
                    f"daylight saving would {fault} {repeat}. Set the timezone of the coordinator and its datasets to "
                    "UTC, or move their times over an hour away from midnight in the processing zone, and from each "
                    "other."
                )


def _clock_changes(zone: tzinfo, since: datetime) -> Iterator[datetime]:
    """Yield a time in the day before each change of the clocks, for a year."""
    for day, following in pairwise(since + _DAY * count for count in range(_YEAR.days + 1)):
        if day.astimezone(zone).utcoffset() != following.astimezone(zone).utcoffset():
            yield day


def _repeats(action: CoordinatorAction, schedule: Schedule, change: datetime) -> Iterator[tuple[str, str]]:
    """Yield each event or property that gives two successive runs near `change` the same value, and a description."""
    times = [schedule.latest(change - _DAY) or schedule.after(None)]
    while len(times) < _RUNS_COMPARED:
        times.append(schedule.after(times[-1]))
    runs = [replace(action, nominal=time) for time in times if time]
    if any(later.nominal - earlier.nominal < _SHORTEST_DAY for earlier, later in pairwise(runs)):
        return
    for (earlier, first), (later, second) in pairwise((run, set(_periods_named(run))) for run in runs):
        both = " and ".join(time_in(run.nominal, action.processing_zone) for run in (earlier, later))
        for source, value in sorted(first & second):
            yield source, f"the runs of {both} both have {action.properties.hide(value):.200} for {source}"


def _periods_named(action: CoordinatorAction) -> Iterator[tuple[str, str]]:
    for event in action.root.within(*EVENTS):
        with suppress(Missing):
            if action.dataset_times(event).period >= _DAY and not action.is_searched(event):
                yield from ((f"the {event.tag} {event['name']}", uri) for uri in action.uris(event))
                # An event with a distant offset reaches the same two instances only some runs later.
                yield f"the dataset {event['dataset']}", action.current_uri(event)
    yield from ((f"the property {name}", value) for name, value in action.workflow_properties(preview=True).items())
