"""Parsing the matcher's links, and setting apart those that are weak or name no record."""

from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import grouped, marks, with_columns
from groupcheck.compute.job import Job, summed
from groupcheck.compute.stage import Routed, Shuffled, Table, View, by_key
from groupcheck.config import Config
from groupcheck.grouping import faults
from groupcheck.grouping.raw_tables import parsed
from groupcheck.store import schemas
from groupcheck.tables import columns

ENDS = ("source", "target")
_HAS_ENDS = ((pc.field("source") != "") & (pc.field("target") != "")).isin([True])


def strong_and_weak_links(job: Job, raw: Shuffled, config: Config, version: int) -> tuple[Shuffled, Shuffled, int]:
    """Links with no score are strong. Also returns how many of the strong ones have an empty end."""
    is_scored, least = bool(config.links and config.links.score), config.links and config.links.min_score

    def divided(rows: pa.Table) -> tuple[Routed, Routed, dict[str, int]]:
        if is_scored:
            links = parsed(rows, columns.of_score(config), schemas.LINKS, version)
        else:
            links = with_columns(rows, {"score": pa.nulls(len(rows), pa.float64())})
        is_weak = marks(pc.less(links["score"], pa.scalar(least, pa.float64())))
        strong, weak = links.filter(~is_weak), links.filter(is_weak & bool(config.merge))
        counts = {"weak": int(is_weak.sum()), "unscored": links["score"].null_count}
        return Routed(strong), by_key(ordered(weak), *ENDS), counts | {"empty": len(strong.filter(~_HAS_ENDS))}

    strong, weak, counts = job.map(divided, raw)
    found = summed(counts)
    if is_scored:
        faults.report_scores(raw.rows, found["weak"], found["unscored"], config)
    return strong, weak, found["empty"]


def sound_and_rejected(job: Job, links: Shuffled, records: Table) -> tuple[Shuffled, Shuffled]:
    """The second table has the rows of schemas.REJECTS."""

    def divided(rows: pa.Table) -> tuple[Routed, Routed]:
        is_known = pc.field("known_source").is_valid() & pc.field("known_target").is_valid()
        bad = {"emptyEnd": rows.filter(~_HAS_ENDS), "unknownRecord": rows.filter(_HAS_ENDS & ~is_known)}
        rejected = pa.concat_tables(
            with_columns(some, {"reason": pa.repeat(reason, len(some))}) for reason, some in bad.items()
        )
        return Routed(rows.filter(is_known).select(schemas.LINKS.names)), by_key(rejected, *ENDS)

    return job.map(
        divided, job.lookup(links, records, "record_id", {end: {f"known_{end}": "record_id"} for end in ENDS})
    )


def check_rejected(job: Job, rejected: Shuffled, sound: Shuffled, config: Config) -> None:
    def with_fault(reason: str, rows: pa.Table) -> pa.Table:
        return rows.filter(pc.field("reason") == reason).select(ENDS)

    by_fault = {reason: job.keep(View(partial(with_fault, reason), rejected)) for reason in faults.LINK_FAULTS}
    examples = {reason: faults.examples(job, some) for reason, some in by_fault.items() if some.rows}
    if not config.set_aside_bad_links:
        faults.refuse_bad_links(examples, config)
    elif not sound.rows:
        faults.refuse_if_no_link_is_sound(examples.get("unknownRecord"), config)


def ordered(links: pa.Table) -> pa.Table:
    """Let each link lead from the smaller id to the larger, and drop those from a record to itself."""
    links = links.filter(pc.field("source") != pc.field("target"))
    ends = links["source"], links["target"]
    return with_columns(links, {"source": pc.min_element_wise(*ends), "target": pc.max_element_wise(*ends)})


def distinct(links: pa.Table) -> pa.Table:
    """Keep each of these ordered links once, with its highest score."""
    return grouped(links, [name for name in links.column_names if name != "score"], {"score": ("score", "max")})
