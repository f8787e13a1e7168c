"""What keeps two parts of a group apart. Verdicts outrank labels, labels the rules, and the rules the model."""

from collections.abc import Container, Hashable, Iterable, Mapping
from typing import Literal, NamedTuple

from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.rules import Claims, conflict

Reason = Literal["verdict", "label", "rule", "model"]
REASONS: tuple[Reason, ...] = ("verdict", "label", "rule", "model")
Parted = Container[frozenset[Hashable]]  # the pairs of entities that a verdict tells apart


class Part(NamedTuple):
    """The records of one group that are in one entity."""

    entity: Hashable
    labels: frozenset[str]
    claims: Claims | None = None  # those of the whole entity, if there are rules


def parted_entities(verdicts: Iterable[Verdict], entity_of: Mapping[str, Hashable]) -> set[frozenset[Hashable]]:
    return {frozenset(entity_of[record] for record in own.pair) for own in verdicts if own.vote < 0}


def why_apart(one: Part, other: Part, parted: Parted, is_scored: bool = True) -> Reason:
    """Nothing but a verdict can part two equal labels, and only that or a rule can split a group with no score."""
    if frozenset((one.entity, other.entity)) in parted or one.labels & other.labels:
        return "verdict"
    if not is_scored:
        return "verdict" if one.claims is None else "rule"
    if one.labels and other.labels:
        return "label"
    return "rule" if conflict(one.claims or {}, other.claims or {}) else "model"
