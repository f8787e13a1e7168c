"""Reading the verdicts for a step, and finding the records that they name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import first_within, sorted_by, tuples_in
from groupcheck.compute.job import Job, stored
from groupcheck.compute.session import Session
from groupcheck.compute.stage import Table, View
from groupcheck.config.verdicts import VerdictSource
from groupcheck.console import log
from groupcheck.curation.samples import Records
from groupcheck.curation.verdict_sources import read_entries, spellings_of, with_record_ids
from groupcheck.errors import InputError
from groupcheck.grouping.by_group import ByGroup
from groupcheck.resolve.entries import Entry, Verdict
from groupcheck.resolve.stand_ins import Member, new_stand_ins, still_needed
from groupcheck.resolve.verdicts import NO_VERDICTS, Settled, moves_among, records_of, settle, used_stand_ins
from groupcheck.store import manifests, schemas, storage
from groupcheck.store.outputs import CONFLICTS, ENTITIES, GROUPS

_MOST_MEMBERS = 1000  # of each part of an entity, among which a stand-in is chosen
_FLOAT_ENDING = r"\.0+$"
_OF_MEMBERS = ("record_id", "entity_id", "group_id")


def settled_verdicts(session: Session, source: VerdictSource | None) -> Settled:
    work = session.work
    paths = [work.root, *session.working_paths[1:]]
    if not (entries := read_entries(source, paths, Records.of_run(work.root), keep_as=work.access)):
        return NO_VERDICTS
    if not storage.exists(path := work.path(GROUPS)):  # a dataset may be trained on by itself
        return settle(given := [entry.said for entry in entries], records_of(given))
    with work.scratch() as folder, ByGroup.open(session, folder) as groups:
        verdicts = settled_among(groups.job, stored(path, schemas.GROUPS), entries, session.working_paths[-1])
    if reasons := Counter(conflict.reason for conflict in verdicts.conflicts):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))
        log.warning(f"warning: some verdicts cannot be honoured: {counts}. Repair lists them in {CONFLICTS.name}/.")
    return verdicts


def settled_among(job: Job, records: Table, entries: Sequence[Entry], last_run: str | None = None) -> Settled:
    """`last_run` is the working path whose entities, if it has any, show which records were with a deleted one."""
    named = records_of(said := [entry.said for entry in entries])
    spellings = pa.array(named.union(*map(spellings_of, named)), pa.string())

    def meant(rows: pa.Table) -> pa.Table:
        ids = rows["record_id"]
        loosely = pc.replace_substring_regex(ids, _FLOAT_ENDING, "")
        return rows.select(["record_id"]).filter(pc.or_(pc.is_in(ids, spellings), pc.is_in(loosely, spellings)))

    ids = _ids_in(job.collect(View(meant, records)))
    given = with_record_ids(said, ids)
    entries = [entry._replace(said=verdict) for entry, verdict in zip(entries, given, strict=True)]
    stand_ins = _stand_ins(job, records, entries, ids, last_run) if last_run else []
    ids |= _ids_in(job.about(records, records_of(stand_ins))) if stand_ins else set()
    verdicts = settle(given, ids, stand_ins)
    return verdicts._replace(moves=moves_among(entries, verdicts))


def _ids_in(rows: pa.Table) -> set[str]:
    return set(rows["record_id"].to_pylist())


def _stand_ins(job: Job, records: Table, entries: Sequence[Entry], ids: set[str], last_run: str) -> list[Verdict]:
    same = [entry.said for entry in entries if entry.said.vote > 0]
    if records_of(same) <= ids:
        return []
    try:
        manifests.verify(last_run, ENTITIES)
    except InputError:  # there is no earlier run, or a damaged one that this run is to replace
        return []
    kept: list[Verdict] = []
    with suppress(InputError):
        kept = still_needed(used_stand_ins(last_run), same, ids)
    entities, missing = stored(f"{last_run}/{ENTITIES.name}", schemas.ENTITIES), records_of(same + kept) - ids
    missing -= _ids_in(job.about(records, missing))
    if not (gone := list(map(Member._make, tuples_in(job.about(entities, missing), _OF_MEMBERS)))):
        return kept
    bereft = pc.field("entity_id").isin([record.entity for record in gone])
    found = job.lookup(
        View(lambda rows: rows.filter(bereft), entities), records, "record_id", {"record_id": {"still": "record_id"}}
    )
    remaining, order = View(lambda rows: rows.filter(pc.field("still").is_valid()), found), ["-fit", "record_id"]
    typical = job.best(
        remaining, partial(first_within, key=["entity_id", "group_id"], order=order, count=_MOST_MEMBERS)
    )
    members = defaultdict(list)
    for member in map(Member._make, tuples_in(sorted_by(typical, order), _OF_MEMBERS)):
        members[member.entity].append(member)
    joins = [entry.said for entry in entries if entry.kind == "join" and entry.said.vote > 0]
    return kept + new_stand_ins(same + kept, joins, gone, members)
