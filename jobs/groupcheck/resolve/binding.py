"""Making the entities obey the verdicts, in two stages. Both see only what the verdicts touch.

A verdict is about two records, but it is also good evidence about their two clusters. So first the clusters follow
the majority of the verdicts between them. Then any record that is still on the wrong side of a verdict moves by itself.
The second stage alone guarantees that every verdict holds. The first lets one answer mend a whole entity, and lets a
second opinion take back a slip.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from groupcheck.resolve.entries import Verdict
from groupcheck.resolve.verdicts import Settled


class Cluster(NamedTuple):
    id: str
    size: int
    label: str | None
    spare: str | None  # its most typical record that no verdict names


class Join(NamedTuple):
    child: str
    parent: str
    p_same: float
    reason: str


def votes_between(verdicts: Iterable[Verdict], part_of: Mapping[str, str]) -> dict[tuple[str, str], int]:
    """Add up the votes between each two parts, such as clusters or entities. The smaller id comes first."""
    votes: defaultdict[tuple[str, str], int] = defaultdict(int)
    for own in verdicts:
        one, other = sorted((part_of[own.source], part_of[own.target]))
        if one != other:
            votes[one, other] += own.vote
    return dict(votes)


def bind_clusters(
    verdicts: Settled, cluster_of: Mapping[str, str], clusters: Mapping[str, Cluster], joins: Iterable[Join]
) -> tuple[list[Verdict], list[Join]]:
    """Return the verdicts that join two clusters, and the joins of the model to drop.

    `joins` are those that lead up from the clusters that verdicts touch. Two different labels never meet.
    """
    votes = votes_between(verdicts.decisive, cluster_of)
    # Ties go by the order in which the verdicts name the clusters, so that ids decide nothing.
    named = dict.fromkeys(cluster_of[end] for verdict in verdicts.standing for end in (verdict.source, verdict.target))
    places, trees = {cluster: place for place, cluster in enumerate(named)}, _Trees(clusters, votes)
    joins = sorted(joins, key=lambda join: (-join.p_same, places.get(join.child, len(places)), join))
    for join in joins:
        if join.reason == "label":
            trees.join(join.child, join.parent)
    carriers = []
    for own in verdicts.decisive:
        one, other = sorted((cluster_of[own.source], cluster_of[own.target]))
        if own.vote > 0 and votes.get((one, other), 0) > 0 and trees.join_if_allowed(one, other):
            carriers.append(own)
    by_model = [join for join in joins if join.reason != "label"]
    return carriers, [join for join in by_model if not trees.join_if_allowed(join.child, join.parent)]


class _Trees:
    """Clusters that are being joined, with the label of each tree and the votes between the trees."""

    def __init__(self, clusters: Mapping[str, Cluster], votes: Mapping[tuple[str, str], int]) -> None:
        self._sets = DisjointSet(clusters)
        self._labels = {own.id: own.label for own in clusters.values()}
        self._votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (one, other), total in votes.items():
            self._votes[one][other] = self._votes[other][one] = total

    def join_if_allowed(self, one: str, other: str) -> bool:
        one, other = self._sets[one], self._sets[other]
        labels = {self._labels[one], self._labels[other]} - {None}
        return len(labels) < 2 and self._votes[one][other] >= 0 and self.join(one, other)

    def join(self, one: str, other: str) -> bool:
        """Returns whether the two were apart until now."""
        one, other = self._sets[one], self._sets[other]
        if not self._sets.merge(one, other):
            return False
        root, gone = (one, other) if self._sets[one] == one else (other, one)
        self._labels[root] = self._labels[root] or self._labels[gone]
        for third, total in self._votes.pop(gone, Counter()).items():
            del self._votes[third][gone]
            if third != root:
                self._votes[root][third] = self._votes[third][root] = self._votes[root][third] + total
        return True


def bind_records(verdicts: Settled, entity_of: Mapping[str, str], sizes: Mapping[str, int]) -> dict[str, str]:
    """Return the records that must move, each with its new entity.

    Records that belong together go to the entity that holds most of them, or else the largest. If verdicts keep them
    out of all their entities, they start a new one, with any others that the same rival has kept out of the same place.
    So telling some records of an entity from the rest parts it in two, and scatters neither side.
    """
    # Ties go by the order in which the verdicts name the records, so that ids decide nothing.
    members: defaultdict[str, list[str]] = defaultdict(list)
    for record in dict.fromkeys(end for verdict in verdicts.decisive for end in (verdict.source, verdict.target)):
        members[verdicts.constraints.set_of(record)].append(record)
    held = {name: Counter(entity_of[record] for record in records) for name, records in members.items()}
    places = {name: place for place, name in enumerate(members)}
    rivals = {name: sorted(verdicts.constraints.apart_from(name), key=places.__getitem__) for name in members}
    opposed = {name: sum(held[other][entity] for other in rivals[name] for entity in held[name]) for name in members}
    homes: dict[str, str] = {}
    started: defaultdict[tuple[str, str], list[str]] = defaultdict(list)  # new entities, by rival and old entity
    # Those that are told apart from the most records around them are the ones that do not belong, so they choose last.
    for name in sorted(members, key=lambda name: (opposed[name], -len(members[name]))):
        taken = {homes.get(other) for other in rivals[name]}
        own_entities = sorted(held[name], key=lambda entity: (-held[name][entity], -sizes[entity]))
        causes = [(other, own_entities[0]) for other in rivals[name] if homes.get(other) == own_entities[0]]
        # A new entity gets a passing name, as repair names all the entities afresh after these moves.
        choices = chain(own_entities, *(started[cause] for cause in causes), [f"\0{name}"])
        homes[name] = next(entity for entity in choices if entity not in taken)
        if homes[name] == f"\0{name}":
            for cause in causes:
                started[cause].append(homes[name])
    return {record: homes[name] for name, own in members.items() for record in own if homes[name] != entity_of[record]}
