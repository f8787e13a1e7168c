"""How often a failed action is tried again: what the action asks for, within what the server allows."""

from typing import NamedTuple

from groupcheck.oozie.el import Scope
from groupcheck.oozie.el_values import as_long
from groupcheck.oozie.server import Server
from groupcheck.oozie.workflow import Node


class Retries(NamedTuple):
    most: int = 0
    minutes: int = 0
    exponential: bool = False

    @classmethod
    def of(cls, node: Node, scope: Scope, server: Server | None = None) -> "Retries":
        server = server or Server.of(scope.properties)
        interval, policy = (
            scope.text(node.element.attributes.get(f"retry-{name}", "")) for name in ("interval", "policy")
        )
        return cls(
            max(min(retries_asked(node, scope, server), server.retry_max), 0),
            max(as_long(interval) if interval else server.retry_minutes, 0),
            (policy or server.retry_policy).lower() == "exponential",
        )


def retries_asked(node: Node, scope: Scope, server: Server) -> int:
    """Before the server's cap."""
    count = scope.text(node.element.attributes.get("retry-max", ""))
    return as_long(count) if count else server.retry_default
