"""The columns that tell a matcher's input tables apart, where it linked several."""

from groupcheck.config import Config, column_key
from groupcheck.tables.datasets import DATASET_COLUMNS, check_datasets, id_ranges, missing_dataset
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.guessing.peeking import ROWS_TO_MATCH, Sample
from groupcheck.tables.guessing.roles import Sections
from groupcheck.tables.identifiers import key_text
from groupcheck.tables.table_files import TableFiles


def with_datasets(config: Sections, records: Sample, matched: Sample) -> Sections:
    key = "links" if "links" in config else "groups"
    endings = {"sourceDataset": "_l", "targetDataset": "_r"} if key == "links" else {"dataset": ""}
    for name in DATASET_COLUMNS:
        columns = {option: _column(matched, name + ending) for option, ending in endings.items()}
        of_records = _column(records, name)
        # Splink writes its column only for several tables. The others write theirs for one table too.
        if of_records and all(columns.values()) and (name == "source_dataset" or len(_held(records, of_records)) > 1):
            return config | {"records": config["records"] | {"dataset": of_records}, key: config[key] | columns}
    return config


def check_sampled_datasets(
    config: Config, record_source: TableFiles, matched_source: TableFiles, records: Sample, matched: Sample
) -> None:
    """Raise if the first rows prove that the matcher names a dataset which the records lack."""
    key, dataset = "links" if config.links else "groups", config.record_source.dataset
    if not records.is_whole and any(_column(records, name) for name in DATASET_COLUMNS):
        return  # a later row may hold it
    if not dataset:
        sources = {"records": record_source, key: matched_source}
        check_datasets(config, sources, lambda source, wanted: id_ranges(pieces_of(source), wanted, ROWS_TO_MATCH))
        return
    columns = (value for option, value in config.tables[key] if option.endswith("dataset"))
    named = set[str]().union(*(_held(matched, column) for column in columns))
    if named - _held(records, dataset):
        raise missing_dataset(matched_source.path, key, sorted(named)[:3], record_source.path)


def _column(sample: Sample, name: str) -> str | None:
    return next((found for found in sample.columns if column_key(found) == column_key(name)), None)


def _held(sample: Sample, column: str) -> set[str]:
    """The caller may spell a column in another letter case. The run refuses one that is not there."""
    found = _column(sample, column)
    return {key_text(value, column) for value in sample.columns[found]} if found else set()
