"""Evaluates one <sla:info>, of version 0.1 or 0.2: by when a job or an action should start and end."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from groupcheck.oozie.el.scope import Scope
from groupcheck.oozie.el.values import as_double
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.schedules.server import Server
from groupcheck.oozie.schedules.times import parse_time
from groupcheck.oozie.xml.document import Element

SLA_CONSTANTS = {"MINUTES": 1, "HOURS": 60, "DAYS": 1440}
_LIMITS = {"start_miss": "should-start", "end_miss": "should-end", "duration_miss": "max-duration"}
SLA_ELEMENTS = (
    *("nominal-time", *_LIMITS.values(), "alert-events", "alert-contact", "notification-msg", "upstream-apps"),
    *("app-name", "parent-client-id", "parent-sla-id", "dev-contact", "qa-contact", "se-contact"),
    *("alert-frequency", "alert-percentage"),
)
_LONGEST_MINUTES = 100 * 365 * 1440


@dataclass(frozen=True)
class Sla:
    nominal: datetime | None  # None if only a run can tell
    limits: dict[str, timedelta | None]  # for each event that alerts; None if its value is not known
    contact: str
    message: str
    missing: frozenset[str]  # the properties that a limit lacks

    @classmethod
    def of(cls, element: Element, scope: Scope, server: Server) -> "Sla":
        """Evaluate the element in a preview's scope."""
        with element.refusing():
            scope.missing.clear()
            texts = {each.tag: scope.text(each.text).strip() for each in element.children}
            nominal, asked = texts.get("nominal-time", ""), texts.get("alert-events", "")
            events = _events(server.alert_events if not asked or scope.is_open(asked) else asked)
            limits = {
                event: None if scope.is_open(texts[tag]) else _minutes(tag, texts[tag])
                for event, tag in _LIMITS.items()
                if tag in texts and event in events
            }
            if "duration_miss" in events and "max-duration" not in texts and {"should-start", "should-end"} <= {*texts}:
                ends = [(tag, texts[tag]) for tag in ("should-end", "should-start")]  # Oozie allows the time between
                is_known = not any(scope.is_open(text) for _, text in ends)
                limits["duration_miss"] = _minutes(*ends[0]) - _minutes(*ends[1]) if is_known else None
            if (longest := limits.get("duration_miss")) is not None and longest <= timedelta():  # which means no limit
                del limits["duration_miss"]
            time = None if not nominal or scope.is_open(nominal) else parse_time(nominal)
        contact, message = (scope.properties.hide(texts.get(tag, "")) for tag in ("alert-contact", "notification-msg"))
        return cls(time, limits, contact, message, frozenset(scope.missing if None in limits.values() else ()))


def _events(text: str) -> set[str]:
    """As in Oozie, a name that is no event stands for end_miss."""
    names = {name.strip().lower() for name in text.split(",")}
    return {name if name in _LIMITS or name.endswith("_met") else "end_miss" for name in names}


def _minutes(tag: str, text: str) -> timedelta:
    if not (math.isfinite(minutes := as_double(text)) and 0 <= minutes <= _LONGEST_MINUTES):
        raise ExpressionError(f"{tag} must be a number of minutes, from 0 to 100 years.")
    return timedelta(minutes=minutes)
