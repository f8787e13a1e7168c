"""Decides from a coordinator's <input-logic> whether an action has its data, and which instances it gets."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import NamedTuple

from groupcheck.oozie.el.scope import Scope
from groupcheck.oozie.el.values import as_long
from groupcheck.oozie.errors import ExpressionError
from groupcheck.oozie.xml.document import Element


class Instance(NamedTuple):
    event: str  # the name of its data-in
    time: datetime


class Unmet(Enum):
    ABSENT = "absent"
    WAITING = "waiting"  # its `wait` has not passed, so an <or> may not move on to its next choice


@dataclass(frozen=True)
class Condition:
    """An <and>, an <or>, a <combine> or a <data-in>, with the `min` and `wait` that it sets or inherits."""

    operator: str
    name: str = ""
    event: str = ""  # for a data-in
    parts: tuple["Condition", ...] = ()
    least: int | None = None
    wait: timedelta = timedelta()
    is_logic: bool = False  # False for a data-in of a coordinator without input logic

    @classmethod
    def of(cls, element: Element, scope: Scope, parent: "Condition | None" = None) -> "Condition":
        values = {key: scope.text(text).strip() for key, text in element.attributes.items()}
        parent = parent or cls("and")
        least = as_long(values["min"]) if values.get("min") else parent.least
        wait = timedelta(minutes=min(as_long(values["wait"]), 10**9)) if values.get("wait") else parent.wait
        if (least or 0) < 0 or wait < timedelta():
            raise ExpressionError("min and wait must be 0 or more.")
        inherited = cls("and", least=least, wait=wait)
        parts = tuple(cls.of(child, scope, inherited) for child in element.children)
        operator = "and" if element.tag == "input-logic" else element.tag
        return cls(operator, values.get("name", ""), values.get("dataset", ""), parts, least, wait, is_logic=True)

    @property
    def events(self) -> list[str]:
        """Return the names of the data-ins that a <combine> or a <data-in> reads."""
        return [part.event for part in self.parts] or [self.event]

    def walk(self) -> Iterator["Condition"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def __str__(self) -> str:
        if self.operator in ("and", "or"):
            joined = f" {self.operator} ".join(map(str, self.parts))
            return f"({joined})" if len(self.parts) > 1 else joined
        text = self.event or f"combine({', '.join(self.events)})"
        options = [f"min {self.least}"] * (self.least is not None)
        options += [f"wait {self.wait // timedelta(minutes=1)}"] * bool(self.wait)
        return f"{text}[{', '.join(options)}]" if options else text

    def met(self, look: "Look", waited: timedelta) -> list[Instance] | Unmet:
        """Return the instances that meet the condition. Parts are looked at in order, and only as far as is needed."""
        if self.operator == "or":
            results = (part.met(look, waited) for part in self.parts)
            return next((each for each in results if each is not Unmet.ABSENT), Unmet.ABSENT)
        found: list[Instance] = []
        if self.operator == "and":
            for part in self.parts:
                if isinstance(result := part.met(look, waited), Unmet):
                    return result
                found = result + found  # Oozie lists the later part first
            return found
        is_whole = True
        for instance in look(self.events):
            if instance:
                found.append(instance)
                continue
            is_whole = False
            if self.least is None:
                break
        if self.is_logic and not found:  # a dataset that starts later has no instance to miss, but gives no data
            is_whole = False
        if not is_whole and waited < self.wait:
            return Unmet.WAITING
        return found if is_whole or (self.least is not None and len(found) >= self.least) else Unmet.ABSENT


# Takes the names of data-ins. Yields for each wanted instance that of the first data-in which has it, or else None.
Look = Callable[[list[str]], Iterable[Instance | None]]
