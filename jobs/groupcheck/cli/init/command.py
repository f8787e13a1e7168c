"""The `init` command itself: sample both tables, write the suggested config, and print advice."""

import json
import os
import re
from dataclasses import replace

from groupcheck.cli.init.datasets import check_sampled_datasets, with_datasets
from groupcheck.cli.init.peeking import ROWS_TO_MATCH, peek
from groupcheck.cli.init.roles import advice, suggest_config, without_leaks
from groupcheck.config import parse_config
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.table_files import TableFiles

_WRITTEN_BY_SPARK = r"part-\d+-.*[-.]c\d+\.csv.*"


def write_config(records: str, links: str, path: str) -> None:
    path = storage.absolute(path)
    if storage.exists(path):
        raise InputError(f"{path} exists. Remove it, or name another file with --config.")
    record_source, link_source = _find(records, "records"), _find(links, "links")
    sample = peek(record_source)
    config = suggest_config(sample, peek(link_source))
    larger_samples = [peek(source, ROWS_TO_MATCH) for source in (record_source, link_source)]
    config, leaks = without_leaks(with_datasets(config, *larger_samples), *larger_samples)
    for key in config.keys() - {"fields"}:
        config[key] = _table(record_source if key == "records" else link_source, path) | config[key]
    config["merge"] = {}
    check_sampled_datasets(parse_config(config, "the suggested config"), record_source, link_source, *larger_samples)
    text = json.dumps(config, indent=2, ensure_ascii=False) + "\n"
    try:
        storage.write(path, text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error}") from None
    print(text, *advice(config, sample), *leaks, sep="\n")
    print(f"These are guesses from {sample.rows:,} records. Edit them, then: groupcheck check --config {path}")


def _find(path: str, key: str) -> TableFiles:
    path = storage.absolute(path)
    if not storage.data_files(path):
        raise InputError(f"There is no file of {key} at {path}.")
    source = TableFiles.find(path, key)
    return (
        replace(source, escape="\\") if re.fullmatch(_WRITTEN_BY_SPARK, os.path.basename(source.files[0])) else source
    )


def _table(source: TableFiles, config_path: str) -> dict[str, str]:
    table = {"path": source.path.removeprefix(f"{storage.parent(config_path)}/")}
    return table | {"escape": source.escape} if source.escape else table
