"""The columns that a config asks of its inputs, and a look for them that takes seconds and no Spark."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck import delimited, storage
from groupcheck.config import Config, column_key
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.features.state import field_column
from groupcheck.sources import Source, Wanted

DATASET_OF = "dataset_of_"
COMPONENT_COLUMNS = [Wanted(name, name, "components") for name in ("docs", "simrels")]
# Any file or line may bring a new column. Past these, a missing one is left for Spark to find.
_FILES = 200
_JSON_BYTES = 32 * 2**20


def wanted_columns(config: Config, labels_optional: bool) -> dict[str, list[Wanted]]:
    key, records = next(iter(config.tables)), config.record_source
    wanted = {
        key: [
            Wanted("record_id", records.id, f"{key}.id"),
            Wanted("label", records.label, f"{key}.label", optional=labels_optional),
            Wanted("split_by", records.split_by, f"{key}.splitBy", optional=labels_optional),
            *(
                Wanted(field_column(name), name, f"fields.{name}", is_list=field.is_list)
                for name, field in config.fields.items()
            ),
        ]
    }
    if links := config.links:
        columns = {"source": links.source, "target": links.target, "score": links.score}
        wanted["links"] = [Wanted(alias, name, f"links.{alias}") for alias, name in columns.items()]
    if groups := config.groups:
        wanted["groups"] = [
            Wanted("record_id", groups.id, "groups.id"),
            Wanted("group_id", groups.group, "groups.group"),
        ]
    datasets = {
        (key, "record_id", "dataset"): records.dataset,
        ("links", "source", "sourceDataset"): links and links.source_dataset,
        ("links", "target", "targetDataset"): links and links.target_dataset,
        ("groups", "record_id", "dataset"): groups and groups.dataset,
    }
    for (table, alias, option), name in datasets.items():
        if name:
            wanted[table].append(Wanted(DATASET_OF + alias, name, f"{table}.{option}"))
    return wanted


def find_sources(config: Config, wanted: dict[str, list[Wanted]]) -> dict[str, Source]:
    sources = {key: Source.find(table.path, key, table.escape) for key, table in config.tables.items()}
    for key, source in sources.items():
        own = COMPONENT_COLUMNS if key == "components" else wanted[key]
        if source.format == "CSV":
            _check_csv(source, own)
        else:
            _check_nested(source, own)
    return sources


def _check_csv(source: Source, wanted: Sequence[Wanted]) -> None:
    found = ((file, check_csv_header(file, wanted)) for file in islice(source.files, _FILES))
    if titles := [(file, line) for file, own in found if own for line in own[0].title]:
        log.info(f"skipped {len(titles):,} lines above a header, such as {titles[0][1]!r:.100} in {titles[0][0]}")


def check_csv_header(file: str, wanted: Sequence[Wanted]) -> tuple[delimited.Header, list[int | None]] | None:
    """The header, and the position in it of each wanted column."""
    header = delimited.read_header(file, [want.name for want in wanted if want.name])
    if header is None:
        return None
    found = [want.among(header.names, file) for want in wanted]
    return header, [None if name is None else header.names.index(name) for name in found]


def _check_nested(source: Source, wanted: Sequence[Wanted]) -> None:
    missing = {column_key(want.name) for want in wanted if want.name and not want.optional}
    seen: dict[str, None] = {}
    for names in _parquet_names(source) if source.format == "Parquet" else _json_names(source):
        if names is None:
            return
        seen |= dict.fromkeys(names)
        missing -= set(map(column_key, names))
        if not missing:
            return
    for want in wanted if seen else ():
        want.among(list(seen), source.path)


def _parquet_names(source: Source) -> Iterator[list[str] | None]:
    """The columns of one file after another, then None if some files are left."""
    for file in islice(source.files, _FILES):
        filesystem, inner = storage.locate(file)
        try:
            schema = pq.read_schema(inner, filesystem=filesystem)
        except (OSError, pa.ArrowException):
            raise InputError(
                f"Cannot read {file}. Check that it is whole, and in the format that its name says."
            ) from None
        folders = re.findall(r"/([^/=]+)=[^/]*(?=/)", file.removeprefix(source.path))
        yield [*_paths(pa.struct(schema)), *folders]
    if len(source.files) > _FILES:
        yield None


def _json_names(source: Source) -> Iterator[list[str] | None]:
    """The keys of one line after another, then None at the limit or at a line that Spark is to judge."""
    left = _JSON_BYTES
    for file in source.files:
        try:
            with storage.open_stream(file) as stream:
                text = stream.read(left)
            left -= len(text)
            yield from (list(_paths(json.loads(line))) for line in text.splitlines() if line.strip())
        except (OSError, ValueError, RecursionError):
            left = 0
        if not left:
            yield None


def _paths(value: Any) -> Iterator[str]:
    """The dotted paths into a JSON value or an Arrow type."""
    if isinstance(value, pa.StructType):
        value = {field.name: field.type for field in value}
    elif isinstance(value, pa.DataType) and hasattr(value, "value_type"):
        value = [value.value_type]
    if isinstance(value, list):
        for item in value:
            yield from _paths(item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from (name, *(f"{name}.{path}" for path in _paths(inner)))
