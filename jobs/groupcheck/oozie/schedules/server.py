"""The settings of the Oozie server that an app was written for. They keep their names from oozie-site.xml."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, timezone

from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.schedules.times import offset_of, parse_fixed_zone, zone_name
from groupcheck.oozie.xml.properties import Properties

PROCESSING_TIMEZONE = "oozie.processing.timezone"
DEFAULT_NAME_NODE = "oozie.actions.default.name-node"
_RETRY = "oozie.service.LiteWorkflowStoreService.user.retry"
RETRY_MAX, RETRY_DEFAULT, RETRY_POLICY = f"{_RETRY}.max", f"{_RETRY}.default", f"{_RETRY}.policy"
RETRY_INTERVAL = f"{_RETRY}.inteval"  # Oozie's own spelling
LATEST_FROM_NOW = "oozie.service.ELService.latest-el.use-current-time"
ALERT_EVENTS = "oozie.sla.service.SLAService.alert.events"
SERVER_SETTINGS = {PROCESSING_TIMEZONE, DEFAULT_NAME_NODE, LATEST_FROM_NOW, ALERT_EVENTS}
SERVER_SETTINGS |= {RETRY_MAX, RETRY_DEFAULT, RETRY_INTERVAL, RETRY_POLICY}


@dataclass(frozen=True)
class Server:
    zone: timezone = UTC  # the processing time zone, used for cron, URI templates and every formatted time
    name_node: str = ""
    retry_max: int = 3  # the limit on an action's retry-max
    retry_default: int = 0  # this and the next two are the defaults of an action's retry attributes
    retry_minutes: int = 10
    retry_policy: str = "periodic"
    latest_from_now: bool = False  # coord:latest counts back from the present, and not from the action's start
    alert_events: str = "end_miss"  # for an SLA without <alert-events>

    @classmethod
    def of(cls, properties: Properties, written_times: Iterable[str] = ()) -> "Server":
        """Read the settings from properties.

        `written_times` are the coordinator's start, end and initial instances, which show the processing time zone if
        no property sets it.
        """
        return cls(
            _processing_zone(properties, written_times),
            properties.get(DEFAULT_NAME_NODE, "").strip(),
            _count(properties, RETRY_MAX, cls.retry_max),
            _count(properties, RETRY_DEFAULT, cls.retry_default),
            _count(properties, RETRY_INTERVAL, cls.retry_minutes),
            properties.get(RETRY_POLICY, "").strip() or cls.retry_policy,
            properties.get(LATEST_FROM_NOW, "").strip().lower() == "true",
            properties.get(ALERT_EVENTS, "").strip() or cls.alert_events,
        )


def _count(properties: Properties, name: str, default: int) -> int:
    if not (text := properties.get(name, "").strip()):
        return default
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ExpressionError(f'{name} is "{text:.60}". It must be a whole number, 0 or more.')
    return int(text)


def _processing_zone(properties: Properties, written_times: Iterable[str]) -> timezone:
    """Return the configured processing time zone, or else infer it from the offsets of the coordinator's times.

    Oozie accepts times only in that zone. A time in Z gives way to any other offset, since someone may have written it
    after leaving Oozie, to set where catching up starts.
    """
    if name := properties.get(PROCESSING_TIMEZONE, "").strip():
        if not (zone := parse_fixed_zone(name)):
            raise ExpressionError(f'{PROCESSING_TIMEZONE} is "{name}". It must be UTC or an offset such as GMT+0800.')
        return zone
    zones = {zone for time in written_times if (zone := offset_of(time))} - {UTC}
    if len(zones) > 1:
        raise ExpressionError(
            f"The coordinator has times in {' and '.join(sorted(map(zone_name, zones)))}. "
            f"Set {PROCESSING_TIMEZONE} to the zone of the Oozie server, which dates in paths depend on."
        )
    return zones.pop() if zones else UTC
