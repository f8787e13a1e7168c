"""Building the tables of build_groups from a small input."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.spark.components.contraction import solve_alone
from groupcheck.config import Config, Limits
from groupcheck.grouping import faults
from groupcheck.in_memory import records as record_cleaning
from groupcheck.in_memory.raw_tables import RawTables, with_column
from groupcheck.in_memory.records import examples, search_in
from groupcheck.store import schemas
from groupcheck.store.outputs import CHECKED_LINKS, CHECKED_RECORDS, CHECKED_WEAK_LINKS, GROUPS, OVERSIZED, REJECTS
from groupcheck.tables import columns


class BuiltInMemory(NamedTuple):
    config: Config  # with the spellings that the input showed
    tables: dict[str, pa.Table]  # by their place in a working path
    counts: dict[str, int]


def build(
    raw: RawTables, config: Config, trained: columns.Trained, version: int, problems: list[str] | None = None
) -> BuiltInMemory:
    """If it is given a list of `problems`, it adds each mistake in the input to that and goes on, where it can."""
    if not len(raw.records):
        raise faults.no_records(config)
    record_cleaning.check_lengths(raw.records, config)
    config = columns.with_spellings(config, search_in(raw.records), search_in(raw.links), trained, version)
    records = record_cleaning.clean_records(raw.records, config, version)
    faults.noting(problems, lambda: record_cleaning.check_records(records, len(raw.records), config))
    place_of = {own: place for place, own in enumerate(records["record_id"].to_pylist()) if own}
    if len(place_of) < len(records):
        records = records.take(pa.array(place_of.values(), pa.int64()))

    built = BuiltInMemory(config, {CHECKED_RECORDS: records}, {})
    _add_links(built, raw.links, place_of, version, problems)
    links = built.tables[CHECKED_LINKS]
    if config.groups and raw.members is not None:
        group_of = _groups_as_given(raw.members, place_of, config)
    else:
        first: dict[str, str] = {}
        within = [] if raw.members is None else rows_in(raw.members)
        edges = [(first.setdefault(group, own), own) for own, group in within if own]
        group_of = smallest_connected([*rows_in(links.select(["source", "target"])), *edges])
    groups = pa.table([list(place_of), [group_of.get(own, own) for own in place_of]], schema=schemas.GROUPS)
    built.tables[GROUPS.name] = groups
    _count_groups(built, config.limits)
    return built


def rows_in(table: pa.Table) -> list[tuple]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def smallest_connected(edges: Collection[tuple[str, str]]) -> dict[str, str]:
    batches = [pa.record_batch(list(zip(*edges, strict=True)), ["source", "target"])] if edges else []
    return {vertex: smallest for batch in solve_alone(iter(batches)) for vertex, smallest in rows_in(pa.table(batch))}


def _add_links(
    built: BuiltInMemory, raw: pa.Table, ids: Collection[str], version: int, problems: list[str] | None
) -> None:
    config, tables, counts = built
    given, weak = _strong_and_weak_links(raw, config, version)
    ends = rows_in(given.select(["source", "target"]))
    reasons = ["emptyEnd" if not (a and b) else None if a in ids and b in ids else "unknownRecord" for a, b in ends]
    bad = {fault: [own for own, why in zip(ends, reasons, strict=True) if why == fault] for fault in faults.LINK_FAULTS}
    if config.set_aside_bad_links:
        judged = given.append_column("reason", pa.array(reasons, pa.string()))
        tables[REJECTS] = judged.filter(pc.is_valid(judged["reason"]))
    else:
        found = {fault: examples(own) for fault, own in bad.items() if own}
        faults.noting(problems, lambda: faults.refuse_bad_links(found, config))

    sound = given.filter(pa.array([why is None for why in reasons], pa.bool_()))
    tables[CHECKED_LINKS] = _distinct_links(sound)
    counts["links"] = len(tables[CHECKED_LINKS])
    counts["selfLinks"] = len(sound.filter(pc.field("source") == pc.field("target")))
    counts["rejectedLinks"] = len(given) - len(sound)
    counts["repeatedLinks"] = len(sound) - counts["selfLinks"] - counts["links"]
    faults.report_dropped_links(counts)
    if config.set_aside_bad_links and not len(sound):
        unknown = examples(bad["unknownRecord"]) if bad["unknownRecord"] else None
        faults.noting(problems, lambda: faults.refuse_if_no_link_is_sound(unknown, config))
    if config.merge and len(weak):
        tables[CHECKED_WEAK_LINKS] = _distinct_links(weak)
        counts["weakLinks"] = len(tables[CHECKED_WEAK_LINKS])


def _strong_and_weak_links(raw: pa.Table, config: Config, version: int) -> tuple[pa.Table, pa.Table]:
    if not config.links or not config.links.score:
        return with_column(raw, "score", pa.nulls(len(raw), pa.float64())), schemas.LINKS.empty_table()
    links = record_cleaning.parsed(raw, columns.of_score(config), schemas.LINKS, version)
    is_weak = pc.less(links["score"], pa.scalar(config.links.min_score, pa.float64())).fill_null(False)
    weak = links.filter(is_weak)
    faults.report_scores(len(links), len(weak), links["score"].null_count, config)
    return links.filter(pc.invert(is_weak)), weak


def _distinct_links(links: pa.Table) -> pa.Table:
    links = links.filter(pc.field("source") != pc.field("target"))
    ends = links["source"], links["target"]
    ordered = pa.table([pc.min_element_wise(*ends), pc.max_element_wise(*ends), links["score"]], schema=schemas.LINKS)
    found = ordered.group_by(["source", "target"], use_threads=False).aggregate([("score", "max")])
    return found.rename_columns({"score_max": "score"}).select(schemas.LINKS.names)


def _groups_as_given(members: pa.Table, ids: Collection[str], config: Config) -> dict[str, str]:
    rows = set(rows_in(members.select(["record_id", "group_id"])))
    if unknown := {(own,) for own, _ in rows if own not in ids}:
        raise faults.unknown_members(examples(unknown), config)
    if in_several := _repeated(own for own, group in rows if group):
        raise faults.members_of_several_groups(examples(in_several), config)
    group_of = {own: group for own, group in rows if group}
    alone = {own: own for own in ids if own not in group_of}
    while alone:
        taken = set(group_of.values())
        group_of |= {own: name for own, name in alone.items() if name not in taken}
        alone = {own: f"record:{name}" for own, name in alone.items() if name in taken}
    return group_of


def _repeated(ids: Iterable[str]) -> list[tuple[str]]:
    return [(own,) for own, count in Counter(ids).items() if count > 1]


def _count_groups(built: BuiltInMemory, limits: Limits) -> None:
    group_of = dict(rows_in(built.tables[GROUPS.name]))
    sizes = Counter(group_of.values())
    links = Counter(map(group_of.get, built.tables[CHECKED_LINKS]["source"].to_pylist()))
    over = {own: size for own, size in sizes.items() if size > limits.group_size or links[own] > limits.group_links}
    built.counts.update(
        records=len(group_of),
        groups=sum(size > 1 for size in sizes.values()),
        largestGroup=max(sizes.values(), default=0),
        oversizedGroups=len(over),
    )
    if over:
        built.tables[OVERSIZED] = pa.table([list(over), list(over.values())], schema=schemas.OVERSIZED)
        faults.warn_of_oversized(faults.examples_text(len(over), sorted(over.items())[: faults.EXAMPLES]), limits)
