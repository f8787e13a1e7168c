"""Guessing a whole config from the tables of records and one of links or groups."""

from collections.abc import Mapping

from groupcheck.config import parse_config
from groupcheck.config.tables import Table
from groupcheck.tables.guessing.datasets import check_sampled_datasets, with_datasets
from groupcheck.tables.guessing.opening import open_table
from groupcheck.tables.guessing.roles import Sections, advice, suggest_config, without_leaks
from groupcheck.tables.guessing.several import stack_of
from groupcheck.tables.guessing.sources import duplicate_free_advice
from groupcheck.tables.required_columns import wanted_columns


def guess_config(
    records: Mapping[str, Table], links: Table, given: Sections | None = None
) -> tuple[Sections, list[str]]:
    """Return a config with absolute paths, and lines of advice on it. The last says how many records were seen.

    `records` are by their own names, such as those of their files. What is `given` stands: each key of a table's
    section, and any other section whole.
    """
    given, origin = given or {}, "the config" if given else "the suggested config"
    tables, matched = (
        {name: open_table(table, "records") for name, table in records.items()},
        open_table(links, "links"),
    )
    notes = [note for table in (*tables.values(), matched) for note in table.notes]
    first, stack = next(iter(tables.values())), stack_of(tables, matched, given) if len(tables) > 1 else None
    if stack:
        given = given | {key: given.get(key, {}) | section for key, section in stack.settled.items()}
        sample, larger_samples, notes = stack.sample, (stack.larger_sample, stack.matched), notes + stack.notes
        config = suggest_config(sample, matched.sample, given)
        place: dict = {"tables": stack.section(())}
    else:
        sample, larger_samples, place = first.sample, (first.larger_sample, matched.larger_sample), first.place
        config = with_datasets(suggest_config(sample, matched.sample, given), *larger_samples)
    for key in config.keys() - {"fields"}:
        config[key] = (place if key == "records" else matched.place) | config[key] | given.get(key, {})
    config, leaks = without_leaks(config, *larger_samples)
    config["merge"] = {}
    config |= {key: section for key, section in given.items() if key not in ("records", "links", "groups")}
    if stack:  # only now is it known which columns are read
        config["records"] |= place
        wanted = wanted_columns(parse_config(config, origin), labels_optional=False)["records"]
        config["records"]["tables"] = stack.section(want.name for want in wanted if want.name)
    check_sampled_datasets(parse_config(config, origin), first.source, matched.source, *larger_samples)
    notes += advice(config, sample) + ([] if "fields" in given else leaks)
    notes += [] if "rules" in given else duplicate_free_advice(config, *larger_samples)
    return config, [*dict.fromkeys(notes), f"These are guesses from {sample.rows:,} records."]
