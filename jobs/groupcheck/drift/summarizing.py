"""Summarising records, links and groups for the drift checks. What reaches the driver has a fixed size."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import (
    first_within,
    looked_up,
    marks,
    ranks_within,
    sorted_by,
    sorted_distinct,
    tuples_in,
    with_columns,
)
from groupcheck.compute.hashing import signed, xxhash64
from groupcheck.compute.job import Job, summed
from groupcheck.compute.stage import Table, View
from groupcheck.config import FieldType
from groupcheck.drift.data_summary import (
    COMMON_VALUES,
    EMPTY_FIELD,
    QUOTED_CHARACTERS,
    SKETCH_RECORDS,
    DataSummary,
    Quotes,
    Total,
)
from groupcheck.grouping.by_group import ByGroup
from groupcheck.store.schemas import field_column
from groupcheck.tables.spelled_values import items_of

# Link scores are binned by hundredths up to 1. Beyond it, as for match weights, bins grow by 2% each up to this.
LARGEST_SCORE, BIN_GROWTH = 1e6, 1.02


def summarize(groups: ByGroup) -> tuple[DataSummary, Quotes]:
    job, records, fields, evidence = groups.job, groups.records(), groups.config.field_types, groups.config.evidence
    totals = _totals(job, records, list(map(field_column, fields)), groups.links)
    common, quotes = _common_values(job, records, fields)
    scores = job.total(_score_bins, groups.links) if evidence == "scores" else {}
    sketch = job.top(View(partial(_sketch, list(map(field_column, fields))), records), ["key"], SKETCH_RECORDS)
    summary: DataSummary = {
        "records": totals["size"],
        "groupedRecords": totals["grouped"],
        "links": None if evidence == "groups" else totals["links"],
        "linkScores": sorted(map(list, scores.items())),
        "fields": {
            name: {"type": kind, "filled": totals[field_column(name)], "common": common[name]}
            for name, kind in fields.items()
        },
        "sketch": dict(tuples_in(sketch)),
    }
    return summary, quotes


def summarize_sizes(job: Job, groups: Table) -> DataSummary:
    """All that record_id and group_id alone can tell."""
    totals = _totals(job, groups, [])
    return DataSummary(
        records=totals["size"], groupedRecords=totals["grouped"], links=None, linkScores=[], fields={}, sketch={}
    )


def _totals(job: Job, records: Table, columns: list[str], links: Table | None = None) -> dict[str, Total]:
    """Sum each count over the groups. Integers make that exact in any order, so equal data gives equal model files."""

    def sums(groups: pa.Table, of_links: pa.Table | None = None) -> dict[tuple[str, str], int]:
        size = groups["size"].to_numpy()
        counts = {name: groups[name].to_numpy() for name in ("size", *columns)} | {"grouped": size * (size > 1)}
        if of_links is not None:
            counts["links"] = (
                looked_up(groups["group_id"], of_links, "group_id", {"": "links"})[""].fill_null(0).to_numpy()
            )
        return {
            (name, key): int((count * factor).sum())
            for name, count in counts.items()
            for key, factor in (("sum", 1), ("squares", count), ("timesSize", size))
        }

    filled = {name: (name, "count") for name in columns}
    tables = [job.aggregate(records, ["group_id"], {"size": ("record_id", "count"), **filled})]
    if links:
        tables.append(job.aggregate(links, ["group_id"], {"links": ("source", "count")}))
    found = job.total(sums, *tables)
    return {
        name: Total(sum=found[name, "sum"], squares=found[name, "squares"], timesSize=found[name, "timesSize"])
        for name, _ in found
    }


def _common_values(job: Job, records: Table, fields: dict[str, FieldType]) -> tuple[dict[str, dict[str, int]], Quotes]:
    """Find each field's commonest values, ignoring case. A list counts each item once, and a vector is one value."""
    common: dict[str, dict[str, int]] = {name: {} for name in fields}
    quotes: Quotes = {name: {} for name in fields}
    if not fields:
        return common, quotes
    held = View(lambda rows: pa.concat_tables(_held(name, rows[field_column(name)]) for name in fields), records)
    counts = job.aggregate(held, ["field", "value"], {"records": ("records", "sum"), "text": ("text", "min")})
    for name, hashed, text, count in tuples_in(
        sorted_by(job.best(counts, _commonest), ["-records", "hash"]), ["field", "hash", "text", "records"]
    ):
        text, key = text.removesuffix(".0") if fields[name] == "number" else text, f"{hashed % 2**64:016x}"
        common[name][key], quotes[name][key] = count, text[:QUOTED_CHARACTERS] + "…" * (len(text) > QUOTED_CHARACTERS)
    return common, quotes


def _held(name: str, column: pa.ChunkedArray) -> pa.Table:
    """A row for each spelling of a value. The records that hold the value are counted in the first."""
    items, rows = items_of(column)
    spellings, spelling = (encoded := items.dictionary_encode()).dictionary, encoded.indices.to_numpy()
    # Arrow and Python lower a few letters in different ways, and the stored hashes are of Python's.
    unusual = pc.invert(pc.string_is_ascii(spellings))
    lowered = pa.array(map(str.lower, spellings.filter(unusual).to_pylist()), pa.string())
    values = pc.replace_with_mask(pc.ascii_lower(spellings), unusual, lowered)
    first = pc.index_in(values, values).to_numpy()
    records = np.bincount(sorted_distinct(rows << 32 | first[spelling]) & 2**32 - 1, minlength=len(values))
    text = pc.utf8_slice_codeunits(spellings, 0, QUOTED_CHARACTERS + 1)
    return pa.table({"field": pa.repeat(name, len(values)), "value": values, "records": records, "text": text})


def _commonest(counts: pa.Table) -> pa.Table:
    counts = counts.filter(pc.field("records") > 1)
    # The hash breaks ties. It is slow, so first go those that it cannot help.
    last = counts.filter(ranks_within(counts, ["field"], ["-records"]) == COMMON_VALUES - 1)
    fewest = looked_up(counts["field"], last, "field", {"": "records"})[""]
    counts = counts.filter(~marks(pc.less(counts["records"], fewest)))
    hashes = pa.array((signed(xxhash64(value)) for value in counts["value"].to_pylist()), pa.int64())
    return first_within(with_columns(counts, {"hash": hashes}), ["field"], ["-records", "hash"], COMMON_VALUES)


def _score_bins(links: pa.Table) -> Counter[float]:
    scores = links["score"].drop_null().to_numpy().clip(-LARGEST_SCORE, LARGEST_SCORE)
    edges, large = np.floor(100 * scores + 1e-9) / 100, np.abs(scores) > 1  # 100 x 0.29 falls just short of 29
    steps = np.log(np.abs(scores[large])) / np.log(BIN_GROWTH)
    edges[large] = np.where(scores[large] > 0, BIN_GROWTH ** np.floor(steps), -(BIN_GROWTH ** np.ceil(steps)))
    return summed(
        {round(float(edge), 4): int(count)} for edge, count in zip(*np.unique(edges, return_counts=True), strict=True)
    )


def _sketch(columns: list[str], records: pa.Table) -> pa.Table:
    def byte_of(cell: pa.Scalar) -> str:
        if not cell.is_valid:
            return EMPTY_FIELD
        value = cell.values.to_numpy(zero_copy_only=False) if isinstance(cell, pa.ListScalar) else cell.as_py()
        return f"{xxhash64(value) % 256:X}"

    hashes = np.fromiter(map(xxhash64, records["record_id"].to_pylist()), np.uint64, len(records))
    lowest = np.argsort(hashes)[:SKETCH_RECORDS]
    cells = [list(map(byte_of, records[name].take(lowest))) for name in columns]
    rows = [[column[place] for column in cells] for place in range(len(lowest))]
    return pa.table(
        {
            "key": pa.array(map("{:016X}".format, hashes[lowest].tolist()), pa.string()),
            "fields": pa.array(rows, pa.list_(pa.string())),
        }
    )
