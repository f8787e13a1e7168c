"""The values that the rules go by. Whatever must not bind is made null, so that no later step need ask."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import codes_of, marks, tuples_in, with_columns
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Shuffled, View
from groupcheck.config import Config, column_key
from groupcheck.config.rules import Rule
from groupcheck.console import log
from groupcheck.tables import placeholders
from groupcheck.tables.identifiers import key_text, markers_for_none
from groupcheck.tables.values import MISSING

# What people type where a form demands a number: 000-00-0000, 999999999 or xxx. Shorter ones may be serial numbers.
_FILLER = r"(?i)^(-1|[^\pL\pN]+|[0 ./()+-]{7,}|[9 ./()+-]{8,}|[x ./-]{3,})$"
_LISTED = 3


def binding_values(records: pa.Table, config: Config) -> dict[str, pa.Array]:
    """Each rule's column, read as a key, without its placeholders and the sources that may hold duplicates."""
    found = {}
    for rule in config.each_rule:
        values = records[rule.stored_as]
        if rule.sources:
            binds = marks(pc.is_in(values, pa.array([key_text(source, rule.key) for source in rule.sources])))
        else:
            binds = ~marks(pc.is_in(pc.utf8_lower(values), pa.array(_placeholders(rule, config), pa.string())))
        if rule.kind == "identifies":
            binds &= ~marks(pc.match_substring_regex(values, _FILLER))
        found[rule.stored_as] = pc.if_else(binds, values, None)
    return found


def rule_values_among(records: pa.Table, config: Config) -> pa.Table:
    """For the Scorer, which can count the holders of an identifier only among these records."""
    found = binding_values(records, config)
    for rule in config.each_rule:
        if rule.kind == "identifies" and config.rules:
            codes = codes_of(values := found[rule.stored_as])
            found[rule.stored_as] = pc.if_else(
                np.bincount(codes)[codes] > config.rules.identifies_at_most, None, values
            )
    return with_columns(records, found)


def checked_rule_values(job: Job, records: Shuffled, config: Config) -> Shuffled:
    """Drop the identifiers that too many records hold, and warn of a rule that binds nothing."""
    for rule in config.each_rule:
        values = View(partial(_filled, rule.stored_as), records)
        counts = job.keep(job.aggregate(values, ["value"], {"records": ("value", "count")}))
        if rule.sources:
            held = {*job.collect(counts)["value"].to_pylist()}
            if absent := [source for source in rule.sources if key_text(source, rule.key) not in held]:
                log.warning(f'warning: {rule.key}: no record has {" or ".join(map(repr, absent))} in "{rule.column}"')
        elif not counts.rows:
            log.warning(f'warning: {rule.key}: "{rule.column}" is empty in every record')
        if rule.kind == "identifies" and config.rules:
            records = _without_common_values(job, records, counts, rule, config.rules.identifies_at_most)
    return records


def _placeholders(rule: Rule, config: Config) -> set[str]:
    """In lower case. A column that is also a field has that field's options."""
    found = {*MISSING, *placeholders.ANY_CASE, *placeholders.DATES, ""}
    for name, field in config.fields.items():
        if column_key(name) == column_key(rule.column):
            found |= markers_for_none(field.placeholders or ())
            found -= {value.lower() for value in field.not_placeholders or ()}
    return found


def _filled(name: str, records: pa.Table) -> pa.Table:
    return pa.table({"value": records[name].drop_null()})


def _without_common_values(job: Job, records: Shuffled, counts: Shuffled, rule: Rule, most: int) -> Shuffled:
    common = job.keep(View(lambda rows: rows.filter(pc.field("records") > most), counts))
    if not common.rows:
        return records
    first = tuples_in(job.top(common, ["-records", "value"], _LISTED), ["value", "records"])
    log.warning(
        f'warning: {rule.key}: values of "{rule.column}" that over {most:,} records hold identify nothing. There are '
        f"{common.rows:,}, such as {', '.join(f'{value!r:.60} in {count:,} records' for value, count in first)}. "
        "If they are real, raise rules.identifiesAtMost."
    )

    def dropped(rows: pa.Table) -> pa.Table:
        kept = pc.if_else(rows["holders"].is_valid(), None, rows[rule.stored_as])
        return with_columns(rows, {rule.stored_as: kept}).drop_columns("holders")

    found = job.lookup(records, common, "value", {rule.stored_as: {"holders": "records"}})
    return job.keep(View(dropped, found))
