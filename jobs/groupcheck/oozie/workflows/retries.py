"""Decides how often a failed action is retried, from its retry attributes and the server's defaults and limit."""

from typing import NamedTuple

from groupcheck.oozie.el.scope import Scope
from groupcheck.oozie.el.values import as_long
from groupcheck.oozie.schedules.server import Server
from groupcheck.oozie.workflows.workflow import Node


class Retries(NamedTuple):
    most: int = 0  # retry-max, capped by the server's limit
    minutes: int = 0  # retry-interval
    exponential: bool = False

    @classmethod
    def of(cls, node: Node, scope: Scope, server: Server) -> "Retries":
        interval, policy = (
            scope.text(node.element.attributes.get(f"retry-{name}", "")) for name in ("interval", "policy")
        )
        return cls(
            max(min(retries_asked(node, scope, server), server.retry_max), 0),
            max(as_long(interval) if interval else server.retry_minutes, 0),
            (policy or server.retry_policy).lower() == "exponential",
        )


def retries_asked(node: Node, scope: Scope, server: Server) -> int:
    """Return the action's retry-max, or the server's default, before the server's limit is applied."""
    count = scope.text(node.element.attributes.get("retry-max", ""))
    return as_long(count) if count else server.retry_default
