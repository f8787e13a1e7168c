"""The part of `groupcheck check` that lists each field's placeholders, and values common enough to be placeholders."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import first_within, grouped, tuples_in, with_columns
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Table, View
from groupcheck.config import Config
from groupcheck.console import log
from groupcheck.store.schemas import field_column
from groupcheck.tables import placeholders
from groupcheck.tables.spelled_values import items_of
from groupcheck.tables.whole_numbers import as_whole_number

LISTED = 6  # how many of a field's commonest placeholders are looked at, and how many of its other values
SHOWN_CHARACTERS = 60
# A value is unusually common if it is in at least _FEWEST_GROUPS groups, and _TIMES as many as the last value listed.
_FEWEST_GROUPS, _TIMES = 10, 5
KNOWN_PLACEHOLDERS = frozenset([*placeholders.ANY_CASE, *placeholders.DATES])


class CommonValue(NamedTuple):
    field: int  # its position
    value: str
    records: int
    groups: int


def report_common_values(
    job: Job, members: Table, config: Config, real: Mapping[str, Sequence[str]], version: int
) -> None:
    """`real` are the notPlaceholders, and `version` is that of the features, of the model if there is one."""
    fields = {name: field for name, field in config.fields.items() if field.type != "vector"}
    rows = commonest(job, members, list(fields)) if fields else []
    for position, (name, field) in enumerate(fields.items()):
        is_placeholder = placeholders.placeholder_test(field.type, real.get(name, ()))
        of_field = sorted((row for row in rows if row.field == position), key=lambda row: (-row.groups, row.value))
        if known := [row for row in of_field if is_placeholder(row.value)]:
            listed = ", ".join(f"{row.value!r} in {row.records:,} records" for row in known)
            if version == 1:
                log.warning(
                    f"warning: this older model takes the placeholders in {name} for values: {listed}. "
                    f"Train again, or list them in fields.{name}.placeholders."
                )
            else:
                log.info(f"  {name}: placeholders, compared as empty: {listed}")
        if field.placeholders:
            log.info(f"  {name}: declared placeholders, read as empty: {', '.join(map(repr, field.placeholders))}")
        others = [row for row in of_field if row not in known][:LISTED]
        # A column of few values, such as a gender, has no such thing as an unusually common one.
        least = max(_FEWEST_GROUPS, _TIMES * others[-1].groups) if len(others) == LISTED else None
        if least and field.type != "category" and (common := [row for row in others if row.groups >= least]):
            listed = ", ".join(f"{as_whole_number(row.value)!r} in {row.records:,} records" for row in common)
            log.warning(
                f"warning: {name} has unusually common values: {listed}. "
                f"If one stands for a missing value, list it in fields.{name}.placeholders."
            )


def commonest(job: Job, members: Table, fields: list[str]) -> list[CommonValue]:
    """Find each field's commonest values.

    They are ranked by groups, not records, because the records of one large entity rightly share their values.
    """

    def held(rows: pa.Table) -> pa.Table:
        by_field = enumerate(items_of(rows[field_column(name)]) for name in fields)
        items = pa.concat_tables(
            pa.table({"field": pa.repeat(field, len(row)), "value": value, "row": row})
            for field, (value, row) in by_field
        )
        items = grouped(items, ["field", "value", "row"], {})
        items = with_columns(items, {"group_id": rows["group_id"].take(items["row"])})
        return grouped(items, ["field", "value", "group_id"], {"records": ("row", "count")})

    def listed(counts: pa.Table) -> pa.Table:
        is_known = pc.is_in(pc.utf8_lower(counts["value"]), pa.array(KNOWN_PLACEHOLDERS))
        return first_within(with_columns(counts, {"known": is_known}), ["field", "known"], ["-groups", "value"], LISTED)

    in_groups = job.aggregate(View(held, members), ["field", "value", "group_id"], {"records": ("records", "sum")})
    counts = job.aggregate(
        in_groups, ["field", "value"], {"records": ("records", "sum"), "groups": ("group_id", "count")}
    )
    found = tuples_in(job.best(counts, listed), CommonValue._fields)
    return [CommonValue(field, value[:SHOWN_CHARACTERS], *counts) for field, value, *counts in found]
