"""What keeps two parts of a group apart. Verdicts outrank labels, and labels the model."""

from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple

from groupcheck.resolve.entries import Verdict

Reason = Literal["verdict", "label", "model"]
REASONS: tuple[Reason, ...] = ("verdict", "label", "model")
Parted = Container[frozenset[Hashable]]  # the pairs of entities that a verdict tells apart


class Part(NamedTuple):
    """The records of one group that are in one entity."""

    entity: Hashable
    labels: frozenset[str]


def parted_entities(verdicts: Iterable[Verdict], entity_of: Mapping[str, Hashable]) -> set[frozenset[Hashable]]:
    return {frozenset(entity_of[record] for record in own.pair) for own in verdicts if own.vote < 0}


def why_apart(one: Part, other: Part, parted: Parted, is_scored: bool = True) -> Reason:
    """Nothing but a verdict can part two equal labels, or split a group that the model has not scored."""
    if frozenset((one.entity, other.entity)) in parted or one.labels & other.labels or not is_scored:
        return "verdict"
    return "label" if one.labels and other.labels else "model"
