"""The settings of the Oozie server that an app was written for. They keep their names from oozie-site.xml."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, timezone

from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.properties import Properties
from groupcheck.oozie.times import offset_of, parse_fixed_zone, zone_name

PROCESSING_TIMEZONE = "oozie.processing.timezone"
DEFAULT_NAME_NODE = "oozie.actions.default.name-node"
_RETRY = "oozie.service.LiteWorkflowStoreService.user.retry"
RETRY_MAX, RETRY_DEFAULT, RETRY_POLICY = f"{_RETRY}.max", f"{_RETRY}.default", f"{_RETRY}.policy"
RETRY_INTERVAL = f"{_RETRY}.inteval"  # Oozie's own spelling
SERVER_SETTINGS = {PROCESSING_TIMEZONE, DEFAULT_NAME_NODE, RETRY_MAX, RETRY_DEFAULT, RETRY_INTERVAL, RETRY_POLICY}


@dataclass(frozen=True)
class Server:
    zone: timezone = UTC  # the processing time zone: that of cron, URI templates and every formatted time
    name_node: str = ""
    retry_max: int = 3  # whatever an action asks for
    retry_default: int = 0  # this and the next two are for an action that does not say
    retry_minutes: int = 10
    retry_policy: str = "periodic"

    @classmethod
    def of(cls, properties: Properties, written_times: Iterable[str] = ()) -> "Server":
        """`written_times` are the coordinator's start, end and initial instances."""
        return cls(
            _processing_zone(properties, written_times),
            properties.get(DEFAULT_NAME_NODE, "").strip(),
            _count(properties, RETRY_MAX, cls.retry_max),
            _count(properties, RETRY_DEFAULT, cls.retry_default),
            _count(properties, RETRY_INTERVAL, cls.retry_minutes),
            properties.get(RETRY_POLICY, "").strip() or cls.retry_policy,
        )


def _count(properties: Properties, name: str, default: int) -> int:
    if not (text := properties.get(name, "").strip()):
        return default
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ExpressionError(f'{name} is "{text:.60}". It must be a whole number, 0 or more.')
    return int(text)


def _processing_zone(properties: Properties, written_times: Iterable[str]) -> timezone:
    """Oozie accepts times only in its processing zone, so their offset tells which zone that was.

    A time in Z tells less, as someone may have written it since, to say where to catch up from.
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
