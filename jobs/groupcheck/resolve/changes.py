"""Listing and counting what repair changed: the links that it cut, and the joins that it made."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import grouped, key_codes, looked_up, with_columns
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Routed, Shuffled, Table, View, by_key
from groupcheck.grouping.by_group import ByGroup
from groupcheck.resolve.trees import CHOICES
from groupcheck.store.schemas import ENTITIES

ENDS = ("source", "target")
WITH_ENTITIES = {end: {f"{end}_entity_id": "entity_id"} for end in ENDS}  # for Job.lookup
_IS_PARTED = pc.field("source_entity_id") != pc.field("target_entity_id")
_IS_ACROSS_GROUPS = pc.field("source_group_id") != pc.field("target_group_id")


def with_entities(pairs: pa.Table, entities: pa.Table) -> pa.Table:
    """Add the entity of each end, where it is among these."""
    for end, added in WITH_ENTITIES.items():
        pairs = with_columns(pairs, looked_up(pairs[end], entities, "record_id", added))
    return pairs


def links_cut(groups: ByGroup, cut_pairs: Table, entities: Table, is_bound: bool) -> View:
    """List the links whose two records are now in different entities. `is_bound` if by verdicts or rules."""
    links = View(with_entities, groups.links, entities)
    if is_bound and groups.built["oversizedGroups"]:  # nothing else parts those, whose records lie anywhere
        links = groups.job.lookup(groups.links, entities, "record_id", WITH_ENTITIES)
    return View(_with_probabilities, links, cut_pairs, entities)


def across_groups(job: Job, entities: Table, edges: Table, choices: Shuffled | None) -> tuple[View, View]:
    """The joins and the network's choices, with their ends' entities. One inside a group only undoes a split."""
    tables = [
        View(lambda rows: rows.filter(_IS_ACROSS_GROUPS), table) for table in (edges, choices or Shuffled(CHOICES, ()))
    ]
    both = job.keep(View(lambda *parts: pa.concat_tables(parts, promote_options="default"), *tables))
    found = job.keep(job.lookup(both, entities if both.rows else Shuffled(ENTITIES, ()), "record_id", WITH_ENTITIES))
    is_choice = pc.field("is_made").is_valid()

    def made(rows: pa.Table) -> pa.Table:
        return with_columns(rows := rows.filter(~is_choice & ~_IS_PARTED), {"entity_id": rows["source_entity_id"]})

    return View(made, found), View(lambda rows: rows.filter(is_choice), found)


def _with_probabilities(links: pa.Table, cut_pairs: pa.Table, entities: pa.Table) -> pa.Table:
    """Keep the parted links, each with the model's probability.

    In a large group, not every link was compared. Such a link gets the mean probability of the compared pairs between
    its two entities or, if there are none, of all the pairs that were cut in its group. If only a verdict or a rule
    parted its two records, it gets 0.
    """
    links, pairs = links.filter(_IS_PARTED), with_entities(cut_pairs, entities).filter(_IS_PARTED)
    pairs = with_columns(pairs, looked_up(pairs["source"], entities, "record_id", {"group_id": "group_id"}))
    compared = _mean_by(links, pairs.filter(~pc.field("unlinked")), list(ENDS))
    between = [with_columns(rows, _in_order(rows)) for rows in (links, pairs)]
    means = _mean_by(between[0], between[1], ["group_id", "first", "second"]), _mean_by(links, pairs, ["group_id"])
    return with_columns(links, {"p_same": pc.coalesce(compared, *means, 0.0), "compared": compared.is_valid()})


def count_joins(joins: pa.Table) -> dict[str, int]:
    reasons = Counter(joins["reason"].to_pylist())
    return {"joins": len(joins)} | {
        f"joinsBy{reason.title()}": reasons[reason] for reason in ("label", "verdict", "rule")
    }


def count_entities(job: Job, entities: Table, with_joins: bool) -> dict[str, int]:
    """A record is split off if another entity holds more of its group. It is joined in the opposite case."""
    key = ["group_id", "entity_id"]

    def parts(rows: pa.Table) -> tuple[Routed, ...]:
        sizes = grouped(rows, key, {"size": ("record_id", "count")})
        return tuple(by_key(sizes, whole) for whole in key)

    def count(by_group: pa.Table, by_entity: pa.Table) -> dict[str, int]:
        groups, joined = (
            _outside_the_largest(grouped(rows, key, {"size": ("size", "sum")}), whole)
            for rows, whole in zip((by_group, by_entity), key, strict=True)
        )
        figures = len(joined), (groups > 0).sum(), groups.sum(), (joined > 0).sum(), joined.sum()
        names = "entities", "splitGroups", "recordsSplitOff", *["joinedEntities", "recordsJoined"] * with_joins
        return dict(zip(names, map(int, figures), strict=False))

    return dict(job.total(count, *job.map(parts, entities)))


def _outside_the_largest(parts: pa.Table, whole: str) -> np.ndarray:
    sizes = grouped(parts, [whole], {"all": ("size", "sum"), "largest": ("size", "max")})
    return sizes["all"].to_numpy() - sizes["largest"].to_numpy()


def _in_order(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    ends = rows["source_entity_id"], rows["target_entity_id"]
    return {"first": pc.min_element_wise(*ends), "second": pc.max_element_wise(*ends)}


def _mean_by(links: pa.Table, pairs: pa.Table, key: list[str]) -> pa.Array:
    """For each link, the mean p_same of the pairs with its key, or null."""
    both = pa.concat_tables([links.select(key), pairs.select(key)])
    owner = key_codes(both, key)
    totals, counts = (
        np.bincount(owner[len(links) :], weights, len(both)) for weights in (pairs["p_same"].to_numpy(), None)
    )
    return pa.array((totals / np.maximum(counts, 1))[owner[: len(links)]], mask=counts[owner[: len(links)]] == 0)
