"""Builds networkDataset/ from a table: fits the transform, encodes each row and assigns it to a split."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from groupcheck.compute.spark import tables
from groupcheck.compute.spark.ingest.inferred_schema import read_nested
from groupcheck.compute.spark.ingest.parsing import parse_columns, settle_spellings
from groupcheck.compute.spark.ingest.scan import keep_source
from groupcheck.compute.spark.queries import aggregate
from groupcheck.compute.spark.session import Session
from groupcheck.config import FieldConfig, column_key
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.features.dataset import matrix_rows
from groupcheck.models.export import DESCRIPTION, read_model
from groupcheck.models.file import TABULAR_KIND
from groupcheck.store import storage, tensorfile
from groupcheck.store.outputs import TABULAR_DATASET
from groupcheck.store.schemas import field_column
from groupcheck.tables import csv_files, parquet, values
from groupcheck.tables.table_files import TableFiles, WantedColumn
from groupcheck.tabular.config import TabularConfig
from groupcheck.tabular.fit_transform import fit_columns
from groupcheck.tabular.model_file import TabularModelFile
from groupcheck.tabular.plan import SCHEMA, SPLITS
from groupcheck.tabular.transform import TABLE_PARSING, Transform, find_roles, number_type
from groupcheck.tabular.transform_spec import Treatment, find_column

PARTITION_ROWS = 500_000
_SHARE_STEPS = 10**6


def build_dataset(session: Session, config: TabularConfig) -> None:
    work, data = session.work, config.data
    if not data.path:
        raise InputError("The config names no data. Set data.path to a Parquet or CSV table.")
    work.check_replaceable(TABULAR_DATASET)
    source = TableFiles.find(data.path, "data", data.escape)
    names, lists = _columns_of(session, source, config)
    treatments = data.transform.treatments(names, source.path)
    used = {name for own in find_roles(config, names, source.path).values() for name in own.inputs + own.targets}
    fields = {
        name: _field(name, own, name in lists, config) for name, own in treatments.items() if name in used or own.omit
    }

    with work.scratch() as folder:
        scratch, staged = tables.Scratch(folder), work.staged(folder, TABULAR_DATASET)
        table, settled = _read(session, source, fields, scratch)
        earlier = _earlier_columns(config, fields)
        fresh = {name: field for name, field in fields.items() if name not in earlier}
        columns = earlier | {own.name: own for own in (fit_columns(table, treatments, fresh, data) if fresh else ())}
        transform = Transform.of(config, names, [columns[name] for name in fields])
        total = table.count()
        rows = with_splits(encoded(table, transform, number_type(config)), config)
        rows = rows.repartition(session.partitions(total, PARTITION_ROWS), "key").sortWithinPartitions("key")
        written = tables.write(rows, staged, SCHEMA, tables.STREAMED_ROW_GROUP_BYTES)
        counts = aggregate(written, {split: F.count_if(F.col("split") == split) for split in SPLITS})
        if not counts["test" if config.training.mode == "testing" else "train"]:
            raise InputError(f"{source.path} has too few rows. Add some, or lower data.validationShare and .testShare.")
        decimals = {name: field.decimal for name, field in settled.items() if field.type == "number"}
        details = {"config": config.model_dump(), "rows": counts, "decimals": decimals, **transform.to_json()}
        work.publish(folder, {TABULAR_DATASET: details})
    omitted = total - sum(counts.values())
    log.info("rows: " + ", ".join(f"{count:,} {what}" for what, count in (counts | {"omitted": omitted}).items()))


def encoded(table: DataFrame, transform: Transform, dtype: np.dtype) -> DataFrame:
    """Encode each row into one binary `values` cell, and drop the rows that data.transform.omit leaves out."""
    shared = table.sparkSession.sparkContext.broadcast(transform)

    def encode(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            by_column = {
                name: column.encode(batch[field_column(name)]) for name, column in shared.value.columns.items()
            }
            matrix = np.hstack(list(by_column.values()))[shared.value.complete_rows(by_column, training=True)]
            yield pa.record_batch({"values": matrix_rows(np.arange(len(matrix) + 1), matrix, dtype)})

    return table.mapInArrow(encode, "values binary")


def with_splits(rows: DataFrame, config: TabularConfig) -> DataFrame:
    """Assign each row to a split by a hash of its content, so that the order of rows and files cannot matter.

    Duplicate rows are numbered first, so each copy is assigned independently.
    """
    rows = rows.withColumn("content", F.xxhash64("values"))
    key = F.xxhash64("content", F.row_number().over(Window.partitionBy("content").orderBy("content")))
    draw, data = F.pmod(F.xxhash64("key"), _SHARE_STEPS) / _SHARE_STEPS, config.data
    split = F.when(draw < (1 if config.training.mode == "testing" else data.test_share), "test")
    split = split.when(draw < data.test_share + data.validation_share, "validation").otherwise("train")
    return rows.withColumn("key", key).withColumn("split", split).drop("content")


def _columns_of(session: Session, source: TableFiles, config: TabularConfig) -> tuple[list[str], set[str]]:
    """Return the names of all the table's columns, and the names of those that hold lists."""
    if source.format == "CSV":
        header = csv_files.read_header(source.files[0], [own for own in config.columns_named() if isinstance(own, str)])
        names, lists = header.names if header else [], set()
    elif source.format == "Parquet":
        types = {field.name: field.type for file in source.files for field in parquet.schema_of(file)}
        names, lists = list(types), {name for name, kind in types.items() if parquet.is_list(kind)}
    else:
        schema = read_nested(session.spark, source).schema
        names, lists = schema.names, {field.name for field in schema if isinstance(field.dataType, T.ArrayType)}
    if not names:
        raise InputError(f"{source.path} holds no rows. Check that it is the right file.")
    # Partition columns are included by default only for a folder of Parquet. Otherwise the config must name them.
    named = {column_key(own) for own in config.columns_named() if isinstance(own, str)}
    takes_all = source.format == "Parquet" and storage.exists(source.path)
    names += [own for own in source.partition_columns() if own not in names and (takes_all or column_key(own) in named)]
    return names, lists | {find_column(column, names, "data.lists", source.path) for column in config.data.lists}


def _field(name: str, treatment: Treatment, is_list: bool, config: TabularConfig) -> FieldConfig:
    if is_list and treatment._replace(omit=False) != Treatment():
        raise InputError(f'"{name}" holds lists of numbers, which data.transform can only omit. Remove it there.')
    if is_list or treatment.is_text:
        return FieldConfig(type="vector" if is_list else "category")
    return FieldConfig(type="number", decimal=config.data.decimal)


def _read(
    session: Session, source: TableFiles, fields: dict[str, FieldConfig], scratch: tables.Scratch
) -> tuple[DataFrame, dict[str, FieldConfig]]:
    """Return the parsed table, and the fields with the decimal marks that were detected in it."""
    wanted = [
        WantedColumn(field_column(name), name, "the config", own.is_list, field=own) for name, own in fields.items()
    ]
    schema = pa.schema({field_column(name): values.ARROW_TYPES[field.type] for name, field in fields.items()})
    described = {
        field_column(name): (f'"{name}", which is read as numbers unless data.transform recodes it', field)
        for name, field in fields.items()
    }
    raw, _ = keep_source(session.spark, source, wanted, scratch)
    settled = settle_spellings(raw, described)
    table = scratch.keep(parse_columns(raw, settled, schema, TABLE_PARSING))
    return table, {name: settled[field_column(name)][1] for name in fields}


def _earlier_columns(config: TabularConfig, fields: dict[str, FieldConfig]) -> dict:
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
