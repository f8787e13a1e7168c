"""Guessing a whole config from a table of records and one of links or groups."""

import os
import re
from dataclasses import replace

from groupcheck.config import parse_config
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.guessing.datasets import check_sampled_datasets, with_datasets
from groupcheck.tables.guessing.peeking import ROWS_TO_MATCH, peek
from groupcheck.tables.guessing.roles import Sections, advice, suggest_config, without_leaks
from groupcheck.tables.guessing.sources import duplicate_free_advice
from groupcheck.tables.table_files import TableFiles

_WRITTEN_BY_SPARK = r"part-\d+-.*[-.]c\d+\.csv.*"


def guess_config(records_path: str, links_path: str, given: Sections | None = None) -> tuple[Sections, list[str]]:
    """Return a config with absolute paths, and lines of advice on it. The last says how many records were seen.

    What is `given` stands: each key of a table's section, and any other section whole.
    """
    given = given or {}
    record_source, link_source = _find(records_path, "records"), _find(links_path, "links")
    sample = peek(record_source)
    config = suggest_config(sample, peek(link_source), given)
    larger_samples = [peek(source, ROWS_TO_MATCH) for source in (record_source, link_source)]
    config, leaks = without_leaks(with_datasets(config, *larger_samples), *larger_samples)
    for key in config.keys() - {"fields"}:
        source = record_source if key == "records" else link_source
        place = {"path": source.path} | ({"escape": source.escape} if source.escape else {})
        config[key] = place | config[key] | given.get(key, {})
    config["merge"] = {}
    config |= {key: section for key, section in given.items() if key not in ("records", "links", "groups")}
    leaks = [] if "fields" in given else leaks
    origin = "the config" if given else "the suggested config"
    check_sampled_datasets(parse_config(config, origin), record_source, link_source, *larger_samples)
    rules = [] if "rules" in given else duplicate_free_advice(config, *larger_samples)
    return config, [*advice(config, sample), *leaks, *rules, f"These are guesses from {sample.rows:,} records."]


def _find(path: str, key: str) -> TableFiles:
    path = storage.absolute(path)
    if not storage.data_files(path):
        raise InputError(f"There is no file of {key} at {path}.")
    source = TableFiles.find(path, key)
    return (
        replace(source, escape="\\") if re.fullmatch(_WRITTEN_BY_SPARK, os.path.basename(source.files[0])) else source
    )
