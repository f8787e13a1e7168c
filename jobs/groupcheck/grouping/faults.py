"""What to say about the records, links and given groups once they are counted."""

from collections.abc import Callable, Mapping
from typing import Any

from groupcheck.compute.arrow import tuples_in
from groupcheck.compute.job import Job
from groupcheck.compute.stage import Shuffled
from groupcheck.config import Config, Limits
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.store.schemas import field_column
from groupcheck.tables.required_columns import WITHIN

EXAMPLES = 3
LINK_FAULTS = {"emptyEnd": "have an empty end", "unknownRecord": "name an id that no record has"}
SHOWN_ID_CHARACTERS = 100
_DROPPED = {
    "selfLinks": "dropped {:,} links from a record to itself",
    "repeatedLinks": "merged {:,} repeats of a link, keeping the highest score",
    "rejectedLinks": "set aside {:,} links with an empty or unknown end",
}


def examples(job: Job, table: Shuffled) -> str:
    """Describe the rows for a message: how many there are, and the first few in sorted order."""
    first = tuples_in(job.top(table, table.schema.names, EXAMPLES))
    return f"{table.rows:,} in all, such as " + ", ".join(f"{row[0] if len(row) == 1 else row!r:.300}" for row in first)


def noting(problems: list[str] | None, check: Callable[[], None]) -> bool:
    """Return whether the check passes. If it fails, add its message to `problems` or, without that list, raise."""
    try:
        check()
    except InputError as error:
        if problems is None:
            raise
        problems.append(str(error))
        return False
    return True


def no_records(config: Config) -> InputError:
    return InputError(f"{config.record_source.shown} holds no records. Check that it is the right file.")


def refuse_long_values(first_too_long: Mapping[str, str | None], config: Config) -> None:
    """`first_too_long` has, for each raw column, the smallest id of a record whose value is over the limit."""
    source = config.record_source
    names = {"record_id": source.id, "label": source.label, "split_by": source.split_by}
    names |= {field_column(name): name for name in config.fields}
    names |= {f"{WITHIN}{place}": name for place, name in enumerate(config.within)}
    names |= {rule.stored_as: rule.column for rule in config.each_rule}
    for column, record in first_too_long.items():
        if record is not None:
            raise InputError(
                f'In {source.shown}, "{names[column]}" of the record {record!r} is over '
                f"{config.limits.field_length:,} characters long. Shorten it, or raise limits.fieldLength."
            )


def review_records(found: Mapping[str, Any], raw_count: int, config: Config, repeated: Callable[[], str]) -> None:
    """Raise for missing or repeated ids and for vectors of unequal length. Warn of empty fields and invalid values.

    `found` has the counts "rows", "ids", "no id" and "no join key"; and for a field X, "filled X", for some types
    "odd X" and "example X", and for vectors "shortest X" and "longest X". `repeated` gives examples of repeated ids.
    """
    source = config.record_source
    if found["no id"]:
        named = '" or "'.join(filter(None, (source.id, source.dataset)))
        raise InputError(f'{source.shown} has {found["no id"]:,} records with an empty "{named}". Give each an id.')
    if found["ids"] < found["rows"]:
        raise InputError(
            f'In {source.shown}, different records have the same "{source.id}": {repeated()}. '
            "Give each record an id of its own or, if they are from several datasets, set records.dataset."
        )
    if raw_count > found["rows"]:
        log.info(f"dropped {raw_count - found['rows']:,} exact repeats of a record")
    if found.get("no join key"):
        log.warning(f"warning: {found['no join key']:,} records lack a value of merge.within, so they carry no join")
    for name, field in config.fields.items():
        if found.get(f"shortest {name}") != found.get(f"longest {name}"):
            raise InputError(
                f"fields.{name}: its vectors hold from {found[f'shortest {name}']} to {found[f'longest {name}']} "
                "numbers. Make them all one length."
            )
        if not found[f"filled {name}"]:
            log.warning(f'warning: the field "{name}" is empty in every record')
        if found.get(f"odd {name}") and field.type != "date":
            log.warning(
                f'warning: {found[f"odd {name}"]:,} values of "{name}", such as {found[f"example {name}"]!r:.100}, '
                f"cannot be read as the type {field.type}. They are kept, and compared as empty."
            )
        elif found.get(f"odd {name}"):
            log.warning(
                f'warning: {found[f"odd {name}"]:,} values of "{name}", such as {found[f"example {name}"]!r}, are not '
                "valid dates with a four-digit year. Check any dayFirst. They are kept and, unless they are "
                "placeholders, compared by their spelling."
            )


def report_scores(count: int, weak: int, unscored: int, config: Config) -> None:
    if config.links and config.links.min_score is not None and unscored == count > 0:
        raise InputError(
            f'No link in {config.links.shown} has a "{config.links.score}", so minScore would let them all through. '
            "Check links.score or, if every link is a match, remove links.minScore."
        )
    if weak and config.merge:
        log.info(f"kept {weak:,} links below minScore as candidates for joins")
    elif weak:
        log.info(f"dropped {weak:,} links below minScore")
    if unscored:
        log.warning(f"warning: {unscored:,} links have no score. They are kept.")


def report_dropped_links(counts: Mapping[str, int]) -> None:
    for name, message in _DROPPED.items():
        if counts[name]:
            log.info(message.format(counts[name]))


def refuse_bad_links(examples: Mapping[str, str], config: Config) -> None:
    """`examples` has an entry for each of the LINK_FAULTS that occurs."""
    if examples:
        found = " Also, ".join(f"links {LINK_FAULTS[reason]}: {own}." for reason, own in examples.items())
        raise InputError(
            f"In {(config.links or config.record_source).shown}, {found} "
            'Fix them, or set "setAsideBadLinks": true in the config.'
        )


def refuse_if_no_link_is_sound(unknown: str | None, config: Config) -> None:
    """For when every link was set aside. `unknown` has examples of those that name an unknown id, if any do.

    Ids that never match point to a wrong column or spelling, not to a few stray rows.
    """
    if unknown:
        raise InputError(
            f"No link in {(config.links or config.record_source).shown} names two records: {unknown}. "
            f'Check that their ends are written as "{config.record_source.id}" is in the records.'
        )


def unknown_members(examples: str, config: Config) -> InputError:
    return InputError(
        f'{config.tables["groups"].shown} names ids that no record has as its "{config.record_source.id}": {examples}. '
        "Add those records, or remove the rows that name them."
    )


def members_of_several_groups(examples: str, config: Config) -> InputError:
    return InputError(
        f"In {config.tables['groups'].shown}, records are in more than one group: {examples}. Keep one for each."
    )


def warn_of_oversized(examples: str, limits: Limits) -> None:
    log.warning(
        f"warning: groups of over {limits.group_size:,} records or {limits.group_links:,} links are neither "
        f"scored nor split: {examples}. Raise minScore, or the config's limits."
    )
