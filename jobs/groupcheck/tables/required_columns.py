"""Which columns a config needs from each table, and an early check that the files have them.

The check reads only headers, schemas and the first JSON lines, so a mistyped name fails before any work
is done.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from groupcheck.config import SCORE_KEY, Config, FieldConfig, column_key
from groupcheck.config.tables import SPARK_CATALOG, Table
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.store.schemas import field_column
from groupcheck.tables import csv_files, json_lines
from groupcheck.tables.cells import dotted_paths
from groupcheck.tables.identifiers import markers_for_none
from groupcheck.tables.parquet import column_paths, schema_of
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.values import MISSING
from groupcheck.tables.wanted_columns import WantedColumn

DATASET_OF, WITHIN = "dataset_of_", "within_"
COMPONENT_COLUMNS = [WantedColumn(name, name, "components", role="documents") for name in ("docs", "simrels")]
# How much the early check reads. A later file or line may still add a column, so past these limits the job decides.
_FILES = 200
_JSON_BYTES = 32 * 2**20


def wanted_columns(config: Config, labels_optional: bool) -> dict[str, list[WantedColumn]]:
    """Return the columns to read from each table, by the table's key in the config."""
    key, records = next(iter(config.tables)), config.record_source
    as_key = partial(WantedColumn, role="key", optional=labels_optional)
    wanted = {
        key: [
            WantedColumn("record_id", records.id, f"{key}.id", role="id"),
            as_key("label", records.label, f"{key}.label", markers=markers_for_none(records.no_label)),
            as_key("split_by", records.split_by, f"{key}.splitBy", markers=frozenset(MISSING)),
            *(want for name, field in config.fields.items() for want in _of_field(name, field)),
        ]
    }
    for place, column in enumerate(config.within):
        wanted[key].append(
            WantedColumn(f"{WITHIN}{place}", column, "merge.within", role="key", markers=frozenset(MISSING))
        )
    wanted[key] += [WantedColumn(rule.stored_as, rule.column, rule.key, role="key") for rule in config.each_rule]
    if links := config.links:
        wanted["links"] = [
            WantedColumn("source", links.source, "links.source", role="id"),
            WantedColumn("target", links.target, "links.target", role="id"),
            WantedColumn("score", links.score, SCORE_KEY, field=config.spelled_columns[SCORE_KEY]),
        ]
    if groups := config.groups:
        wanted["groups"] = [
            WantedColumn("record_id", groups.id, "groups.id", role="id"),
            WantedColumn(
                "group_id", groups.group, "groups.group", role="key", markers=markers_for_none(groups.no_group)
            ),
        ]
    datasets = {
        (key, "record_id", "dataset"): records.dataset,
        ("links", "source", "sourceDataset"): links and links.source_dataset,
        ("links", "target", "targetDataset"): links and links.target_dataset,
        ("groups", "record_id", "dataset"): groups and groups.dataset,
    }
    for (table, alias, option), name in datasets.items():
        if name:
            wanted[table].append(WantedColumn(DATASET_OF + alias, name, f"{table}.{option}", role="key"))
    return wanted


def _of_field(name: str, field: FieldConfig) -> list[WantedColumn]:
    alias, key = field_column(name), f"fields.{name}"
    if not field.point_columns:
        return [WantedColumn(alias, name, key, field.is_list, field=field)]
    return [
        WantedColumn(alias, field.latitude, f"{key}.latitude", field=field),
        WantedColumn(f"longitude_of_{alias}", field.longitude, f"{key}.longitude", longitude_of=alias),
    ]


def find_sources(config: Config, wanted: dict[str, list[WantedColumn]]) -> dict[str, TableFiles]:
    """Find each of the config's `inputs`, and check that it has the wanted columns. Spark's own tables are left out."""
    inputs = {key: table for key, table in config.inputs.items() if table.path != SPARK_CATALOG}
    return {key: find_source(config, key, table, wanted) for key, table in inputs.items()}


def find_source(config: Config, key: str, table: Table, wanted: dict[str, list[WantedColumn]]) -> TableFiles:
    """`table` is the input with this key, or a copy of it."""
    section, _, name = key.partition(".tables.")
    records, source = config.record_source, TableFiles.find(table, key)
    if name:
        own_names = {column_key(column): own for column, own in records.tables[name].columns.items()}
        source = replace(source, constants={records.table_name_column: name}, own_names=own_names)
    elif section != "records":  # where all links go from one table to another, its name may stand for a column
        source = replace(source, constants={name: name for name in _tables_named(config, wanted[section])})
    columns = COMPONENT_COLUMNS if key == "components" else source.as_named_here(wanted[section])
    try:
        (_check_csv if source.format == "CSV" else _check_nested)(source, columns)
    except InputError as error:
        hint = f" Under {key}.columns, give its own name for that column, or null if it has none."
        raise InputError(f"{error}{hint * bool(name and 'has no column' in str(error))}") from None
    return source


def _tables_named(config: Config, wanted: Sequence[WantedColumn]) -> list[str]:
    datasets = (want.name for want in wanted if want.alias.startswith(DATASET_OF))
    return [name for name in datasets if name and name in config.record_source.tables]


def first_column_names(source: TableFiles, expected: Sequence[str]) -> list[str]:
    """The columns of the first header, schema or JSON line. The `expected` names help to find a header."""
    if source.format == "CSV":
        headers = ((file, csv_files.read_header(file, expected)) for file in source.files[:_FILES])
        names = next(([*header.names, *source.partition_values(file)] for file, header in headers if header), None)
    else:
        names = next(_parquet_names(source) if source.format == "Parquet" else _json_names(source), None)
    return list(dict.fromkeys(names or ()))


def _check_csv(source: TableFiles, wanted: Sequence[WantedColumn]) -> None:
    found = ((file, check_csv_header(file, wanted, source.partition_values(file))) for file in source.files[:_FILES])
    if titles := [(file, line) for file, checked in found if checked for line in checked[0].title]:
        log.info(f"skipped {len(titles):,} lines above a header, such as {titles[0][1]!r:.100} in {titles[0][0]}")


def check_csv_header(
    file: str, wanted: Sequence[WantedColumn], partition_columns: Iterable[str] = ()
) -> tuple[csv_files.Header, list[int | None]] | None:
    """Return the header and the position of each wanted column, or None if the file has no text.

    Raise if a required column is missing. Partition columns are numbered after the header's columns.
    """
    header = csv_files.read_header(file, [want.name for want in wanted if want.name])
    if header is None:
        return None
    in_header = set(map(column_key, header.names))
    outer = [name for name in partition_columns if column_key(name) not in in_header]
    positions = []
    for want in wanted:
        names = (header.addressable_names() if want.name else header.names) + outer
        positions.append(None if (name := want.among(names, file)) is None else names.index(name))
    return header, positions


def _check_nested(source: TableFiles, wanted: Sequence[WantedColumn]) -> None:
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


def _parquet_names(source: TableFiles) -> Iterator[list[str] | None]:
    """Yield the column names of each file, then None if some files were left unread."""
    for file in source.files[:_FILES]:
        yield [*column_paths(pa.struct(schema_of(file))), *source.partition_values(file)]
    if len(source.files) > _FILES:
        yield None


def _json_names(source: TableFiles) -> Iterator[list[str] | None]:
    """Yield the keys of each line. Yield None at the byte limit, or at a bad line, which the job will report."""
    left = _JSON_BYTES
    try:
        for file in source.files:
            outer = source.partition_values(file)
            for line in (
                line for block in json_lines.blocks(file, 0, None) for line in json_lines.lines_of(block, file)
            ):
                if (left := left - len(line)) < 0:
                    yield None
                yield [*dotted_paths(json_lines.read_object(line, file)), *outer]
    except (InputError, RecursionError):
        yield None
