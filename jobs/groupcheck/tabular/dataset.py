"""Builds networkDataset/ from a table: fits the transform, encodes each row and assigns it to a split."""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh64_intdigest

from groupcheck.compute.arrow import grouped, matrix_rows
from groupcheck.compute.hashing import offsets_of, whole
from groupcheck.compute.job import Job, summed
from groupcheck.compute.session import Session
from groupcheck.compute.stage import Routed, Shuffled, View, by_key
from groupcheck.config import FieldConfig, column_key
from groupcheck.config.tables import Table as InputTable
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.grouping.raw_tables import FILE_BYTES, parsed, read_table, search_in
from groupcheck.models.export import DESCRIPTION, read_model
from groupcheck.models.file import TABULAR_KIND
from groupcheck.store import storage, tensorfile
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.store.outputs import TABULAR_DATASET
from groupcheck.store.parquet import STREAMED_ROW_GROUP_BYTES
from groupcheck.store.schemas import field_column
from groupcheck.tables import values
from groupcheck.tables.column_lists import table_columns
from groupcheck.tables.columns import settle
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.fit_transform import fit_columns
from groupcheck.tabular.model_file import TabularModelFile
from groupcheck.tabular.plan import SCHEMA, SPLITS
from groupcheck.tabular.transform import TABLE_PARSING, Column, Transform, find_roles, number_type
from groupcheck.tabular.transform_spec import Treatment, find_column

_PARTITION_BYTES = 2**25
_ROW_BYTES = 32  # of a row's key and split, and the offsets of its cells
_SHARE_STEPS = 10**6
_SEED = 42  # of Spark's xxhash64, so that a table keeps the splits that earlier releases gave it


def build_dataset(session: Session, config: TabularConfig) -> None:
    work, data = session.work, config.data
    if not data.path:
        raise InputError("The config names no data. Set data.path to a Parquet or CSV table.")
    work.check_replaceable(TABULAR_DATASET)
    source = TableFiles.find(InputTable(path=data.path, escape=data.escape), "data")
    load = sum(size for size, *_ in source.stamps) / FILE_BYTES
    with work.scratch() as folder, session.job(folder, load) as job:
        names, lists = _columns_of(job, source, config)
        treatments = data.transform.treatments(names, source.path)
        used = {name for role in find_roles(config, names, source.path).values() for name in role.inputs + role.targets}
        fields = {
            name: _field(name, treatment, name in lists, config)
            for name, treatment in treatments.items()
            if name in used or treatment.omit
        }
        table, settled = _read(job, source, fields)
        job = session.sized(job, (table.bytes + table.rows * _ROW_BYTES) / _PARTITION_BYTES)
        columns = _earlier_columns(config, fields)
        if fresh := {name: field for name, field in fields.items() if name not in columns}:
            columns |= {column.name: column for column in fit_columns(job, table, treatments, fresh, data)}
        transform = Transform.of(config, names, [columns[name] for name in fields])
        counts = _write(job, table, transform, config, work.staged(folder, TABULAR_DATASET))
        if not counts["test" if config.training.mode == "testing" else "train"]:
            raise InputError(f"{source.path} has too few rows. Add some, or lower data.validationShare and .testShare.")
        decimals = {name: field.decimal for name, field in settled.items() if field.type == "number"}
        details = {"config": config.model_dump(), "rows": counts, "decimals": decimals, **transform.to_json()}
        work.publish(folder, {TABULAR_DATASET: details})
    omitted = table.rows - sum(counts.values())
    log.info("rows: " + ", ".join(f"{count:,} {what}" for what, count in (counts | {"omitted": omitted}).items()))


def _write(job: Job, table: Shuffled, transform: Transform, config: TabularConfig, folder: str) -> dict[str, int]:
    """Write the encoded rows in the order of their keys, and return how many each split has.

    The data alone sets the number of files, so each rank gets the same rows however the dataset was built.
    """
    dtype = number_type(config)
    row_bytes = _ROW_BYTES + dtype.itemsize * sum(column.length or 1 for column in transform.columns.values())
    rows_each = max(_PARTITION_BYTES // row_bytes, 1)
    files = table.rows // rows_each + 1

    def to_files(distinct: pa.Table) -> Iterator[tuple[Routed, Counter]]:
        for rows in _with_splits(distinct, config, rows_each):
            to = ((rows["key"].to_numpy() >> 32) + 2**31) * files >> 32
            yield Routed(rows, to), Counter(rows["split"].to_pylist())

    rows, counts = job.map(to_files, job.map(partial(_encoded, transform, dtype), table))
    in_order = View(lambda some: some.sort_by("key"), rows)
    replace(job, partitions=files).write(in_order, folder, SCHEMA, STREAMED_ROW_GROUP_BYTES)
    return {split: summed(counts)[split] for split in SPLITS}


def _encoded(transform: Transform, dtype: np.dtype, rows: pa.Table) -> Routed:
    """Encode each row into one binary cell, drop those that data.transform.omit leaves out, and count the copies."""
    by_column = {name: column.encode(whole(rows[name])) for name, column in transform.columns.items()}
    matrix = np.hstack(list(by_column.values()))[transform.complete_rows(by_column, training=True)]
    cells, copies = matrix_rows(np.arange(len(matrix) + 1), matrix, dtype).value_counts().flatten()
    content = pa.array((xxh64_intdigest(cell, _SEED) for cell in cells.to_pylist()), pa.uint64())
    return by_key(pa.table({"content": content, "values": cells, "copies": copies}), "content")


def _with_splits(distinct: pa.Table, config: TabularConfig, rows_each: int) -> Iterator[pa.Table]:
    """Assign each row to a split by a hash of its content, so that the order of rows and files cannot matter.

    The copies of a row are numbered, so each is assigned independently. They may be many, so they come in parts.
    """
    distinct, data = grouped(distinct, ["content", "values"], {"copies": ("copies", "sum")}), config.data
    starts = offsets_of(distinct["copies"].to_numpy())
    test_share = 1 if config.training.mode == "testing" else data.test_share
    for start in range(0, max(starts[-1], 1), rows_each):
        places = np.arange(start, min(start + rows_each, starts[-1]))
        of_row = starts.searchsorted(places, "right") - 1
        copies = zip(distinct["content"].take(of_row).to_pylist(), (places - starts[of_row] + 1).tolist(), strict=True)
        keys = [xxh64_intdigest(struct.pack("<I", copy), _hashed(content)) for content, copy in copies]
        draw = np.fromiter(map(_hashed, keys), np.uint64).view(np.int64) % _SHARE_STEPS / _SHARE_STEPS
        split = np.select([draw < test_share, draw < data.test_share + data.validation_share], [2, 1], 0)
        columns = (
            np.array(keys, np.uint64).view(np.int64),
            pa.array(SPLITS).take(split),
            distinct["values"].take(of_row),
        )
        yield pa.table(list(columns), SCHEMA.names)


def _hashed(number: int) -> int:
    return xxh64_intdigest(struct.pack("<Q", number), _SEED)


def _columns_of(job: Job, source: TableFiles, config: TabularConfig) -> tuple[list[str], set[str]]:
    """Return the names of all the table's columns, and the names of those that hold lists."""
    expected = [column for column in config.columns_named() if isinstance(column, str)]
    names, lists = table_columns(source, expected, job.map)
    if not names:
        raise InputError(f"{source.path} holds no rows. Check that it is the right file.")
    # Partition columns are included by default only for a folder of Parquet. Otherwise the config must name them.
    named = set(map(column_key, expected))
    takes_all = source.format == "Parquet" and storage.exists(source.path)
    names += [
        name for name in source.partition_columns() if name not in names and (takes_all or column_key(name) in named)
    ]
    return names, lists | {find_column(column, names, "data.lists", source.path) for column in config.data.lists}


def _field(name: str, treatment: Treatment, is_list: bool, config: TabularConfig) -> FieldConfig:
    if is_list and treatment._replace(omit=False) != Treatment():
        raise InputError(f'"{name}" holds lists of numbers, which data.transform can only omit. Remove it there.')
    if is_list or treatment.is_text:
        return FieldConfig(type="vector" if is_list else "category")
    return FieldConfig(type="number", decimal=config.data.decimal)


def _read(job: Job, source: TableFiles, fields: dict[str, FieldConfig]) -> tuple[Shuffled, dict[str, FieldConfig]]:
    """Return the parsed table, and the fields with the decimal marks that were detected in it."""
    wanted = [
        WantedColumn(field_column(name), name, "the config", field.is_list, field=field)
        for name, field in fields.items()
    ]
    schema = pa.schema({field_column(name): values.ARROW_TYPES[field.type] for name, field in fields.items()})
    described = {
        field_column(name): (f'"{name}", which is read as numbers unless data.transform recodes it', field)
        for name, field in fields.items()
    }
    raw, _ = read_table(job, source, wanted)
    settled = settle(search_in(job, raw), described, None, FEATURE_VERSION)
    table = job.keep(View(lambda rows: parsed(rows, settled, schema, TABLE_PARSING).rename_columns(list(fields)), raw))
    return table, {name: settled[field_column(name)][1] for name in fields}


def _earlier_columns(config: TabularConfig, fields: dict[str, FieldConfig]) -> dict[str, Column]:
    """Return the fitted columns of the training.startFrom model, if it has the same data.transform.

    Its weights only make sense with the category codes that they were trained on, so those are not fitted again.
    """
    path = config.training.start_from
    if not path or not (storage.is_file(path) or storage.is_file(f"{path}/{DESCRIPTION}")):
        return {}
    model = read_model(path, _if_tabular)
    if model is None or model.config.data.transform != config.data.transform:
        return {}
    log.info(f"keeping the transform of {path}")
    return {name: column for name, column in model.transform.columns.items() if name in fields}


def _if_tabular(description: dict[str, Any], arrays: tensorfile.Arrays) -> TabularModelFile | None:
    return TabularModelFile.from_parts(description, arrays) if description.get("kind") == TABULAR_KIND else None
