"""The columns that tell a matcher's input tables apart, where it linked several."""

from collections.abc import Iterator

from groupcheck.config import Config
from groupcheck.tables.datasets import DATASET_COLUMNS, check_datasets, id_ranges, missing_dataset
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.guessing.pairs import ENDS
from groupcheck.tables.guessing.peeking import ROWS_TO_MATCH, Sample, spelled
from groupcheck.tables.guessing.roles import Sections
from groupcheck.tables.identifiers import key_text
from groupcheck.tables.table_files import TableFiles


def dataset_columns(key: str, matched: Sample) -> Iterator[tuple[str, dict[str, str | None]]]:
    """Each name for a column of datasets that the links or groups have, with their config's keys for it."""
    for name in DATASET_COLUMNS:
        columns = {option: spelled(matched, name + ending) for _, option, ending in ENDS[key]}
        if all(columns.values()):
            yield name, columns


def with_datasets(config: Sections, records: Sample, matched: Sample) -> Sections:
    key = "links" if "links" in config else "groups"
    for name, columns in dataset_columns(key, matched):
        of_records = spelled(records, name)
        # Splink writes its column only for several tables. The others write theirs for one table too.
        if of_records and (name == "source_dataset" or len(held(records, of_records)) > 1):
            return config | {"records": config["records"] | {"dataset": of_records}, key: config[key] | columns}
    return config


def check_sampled_datasets(
    config: Config, record_source: TableFiles, matched_source: TableFiles, records: Sample, matched: Sample
) -> None:
    """Raise if the first rows prove that the matcher names a dataset which the records lack."""
    key, dataset = "links" if config.links else "groups", config.record_source.dataset
    if not records.is_whole and any(spelled(records, name) for name in DATASET_COLUMNS):
        return  # a later row may hold it
    if not dataset:
        sources = {"records": record_source, key: matched_source}
        check_datasets(config, sources, lambda source, wanted: id_ranges(pieces_of(source), wanted, ROWS_TO_MATCH))
        return
    columns = (value for option, value in config.tables[key] if option.endswith("dataset"))
    named = set[str]().union(*(held(matched, column) for column in columns))
    if named - held(records, dataset):
        raise missing_dataset(matched_source.path, key, sorted(named)[:3], config.record_source.shown)


def held(sample: Sample, column: str) -> set[str]:
    """The caller may spell a column in another letter case. The run refuses one that is not there."""
    found = spelled(sample, column)
    return {key_text(value, column) for value in sample.columns[found]} if found else set()
