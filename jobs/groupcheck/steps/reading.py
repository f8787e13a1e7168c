"""Parquet, JSON lines and CSV to a DataFrame of the wanted columns, as text or as lists."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from groupcheck import delimited, storage
from groupcheck.columns import check_csv_header
from groupcheck.config import column_key
from groupcheck.errors import InputError
from groupcheck.sources import Source, Wanted, match_column
from groupcheck.steps import tables

_CSV_BATCH_ROWS, _BATCH_BYTES = 10_000, 2**24
_CORRUPT = "_corrupt_record"


def read_source(spark: SparkSession, source: Source, wanted: Sequence[Wanted]) -> DataFrame:
    if source.format == "CSV":
        return _read_csv(spark, source, wanted)
    return pick_columns(read_nested(spark, source), wanted, source.path)


def read_nested(spark: SparkSession, source: Source) -> DataFrame:
    """Every column of Parquet or JSON lines."""
    files = [tables.literal_uri(file) for file in source.files]
    if source.format == "JSON lines":
        _check_lines(spark, source.files)
        # Spark would read a byte that is not UTF-8 as a question mark.
        spoiled = F.concat(F.lit("not UTF-8: "), F.make_valid_utf8("value"))
        lines = spark.read.text(files).select(
            F.when(F.is_valid_utf8("value"), F.col("value")).otherwise(spoiled).alias("value")
        )
        return parse_json(lines.where(F.col("value").rlike(r"\S")), "value", source.path)
    reader = spark.read.option("mergeSchema", True)
    if storage.exists(source.path) and not storage.is_file(source.path):
        reader = reader.option("basePath", tables.uri(source.path))  # keeps the columns of key=value folders
    return _in_microseconds(reader.parquet(*files))


def _check_lines(spark: SparkSession, files: list[str]) -> None:
    """Spark holds a line whole, however long it is."""

    def check(file: str) -> list[pa.RecordBatch]:
        length = 0
        try:
            with storage.open_stream(file) as stream:
                while block := stream.read(_BATCH_BYTES):
                    first, last = block.find(b"\n"), block.rfind(b"\n")
                    delimited.check_line(length + (len(block) if first < 0 else first), file)
                    length = length + len(block) if first < 0 else len(block) - last - 1
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error}") from None
        return []

    sizes = (size for size, _ in storage.sizes_and_times(files))
    # Packed, a line can take a thousandth of its length.
    if large := [
        file
        for file, size in zip(files, sizes, strict=True)
        if size > delimited.MAX_LINE // 1100 or file.endswith(".bz2")
    ]:
        tables.map_files(spark, large, check, pa.schema({"nothing": pa.bool_()})).collect()


def _in_microseconds(frame: DataFrame) -> DataFrame:
    """pandas writes timestamps in nanoseconds, a type that Spark reads but for which PySpark has no class."""
    as_json, found = re.subn(r'"timestamp_[nl]tz\(\d\)"', '"timestamp"', frame._jdf.schema().json())
    if not found:
        return frame
    fields = T.StructType.fromJson(json.loads(as_json))
    return frame.select(*(_column([field.name]).cast(field.dataType).alias(field.name) for field in fields))


def parse_json(frame: DataFrame, column: str, path: str) -> DataFrame:
    """Replace a column of JSON objects with their keys. Numbers stay text, so that long ids keep every digit."""
    schema = frame.sparkSession.read.json(frame.select(column), primitivesAsString=True).schema
    if not schema.fields:
        return frame.drop(column)
    parsed = F.from_json(column, schema, {"columnNameOfCorruptRecord": _CORRUPT})
    if _CORRUPT in schema.names:
        example = frame.where(parsed[_CORRUPT].isNotNull()).select(F.substring(column, 1, 100)).first()
        shown = f": {example[0]!r}" if example else ""
        raise InputError(f"{path} holds a line that is not one whole JSON object{shown}. Mend or remove it.")
    return frame.withColumn(column, parsed).select(*frame.drop(column).columns, f"{column}.*")


def pick_columns(frame: DataFrame, wanted: Sequence[Wanted], path: str) -> DataFrame:
    columns = []
    for want in wanted:
        # A JSON file with no rows has no keys either.
        found = _find(frame, want._replace(optional=True) if not frame.columns else want, path)
        value = F.lit(None).cast("string") if found is None else _plain(found, frame, want, path)
        columns.append(value.alias(want.alias))
    return frame.select(columns)


def _find(frame: DataFrame, want: Wanted, path: str) -> Column | None:
    """By name, or by a dotted path into objects and lists of objects."""
    paths = _column_paths(frame.schema)
    found = match_column(want.name, frame.columns, path) if want.name else None
    if (name := found or want.among(list(paths), path)) is None:
        return None
    column = _column(paths[name])
    for other in (other for other in paths if other != name and column_key(other) == column_key(name)):
        twin = frame.where(_column(paths[other]).isNotNull())
        # Two columns that are never filled together are one, spelled in two ways.
        if not twin.isEmpty() and twin.where(column.isNotNull()).isEmpty():
            raise InputError(f'In {path}, some rows have "{name}" and others "{other}". Spell them all one way.')
    return column


def _column(parts: list[str]) -> Column:
    return F.col(".".join("`{}`".format(part.replace("`", "``")) for part in parts))


def _column_paths(kind: T.DataType) -> dict[str, list[str]]:
    if isinstance(kind, T.ArrayType):
        return _column_paths(kind.elementType)
    fields = kind.fields if isinstance(kind, T.StructType) else []
    paths = {field.name: [field.name] for field in fields}
    for field in fields:
        for name, parts in _column_paths(field.dataType).items():
            paths.setdefault(f"{field.name}.{name}", [field.name, *parts])
    return paths


def _plain(column: Column, frame: DataFrame, want: Wanted, path: str) -> Column:
    kind = frame.select(column).schema[0].dataType
    while isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.ArrayType):
        column, kind = F.flatten(F.array_compact(column)), kind.elementType
    element = kind.elementType if isinstance(kind, T.ArrayType) else kind
    if isinstance(element, T.StructType | T.MapType):
        example = f', such as "{want.name}.{element.names[0]}"' if isinstance(element, T.StructType) else ""
        raise InputError(f'"{want.name}" in {path} holds objects. In {want.key}, name one of their keys{example}.')
    if not isinstance(kind, T.ArrayType):
        return _text(column, kind)
    if want.is_list and isinstance(element, T.FloatType | T.DoubleType):
        return column  # a vector, which would be slow as text
    items = F.transform(column, lambda item: _text(item, element))
    return items if want.is_list else F.array_join(items, " ")


def _text(column: Column, kind: T.DataType) -> Column:
    if isinstance(kind, T.StringType):
        # Python writes NaN and Infinity into JSON, and Spark gives them back with quotes around them.
        infinite = column.isin('"Infinity"', '"-Infinity"')
        return F.when(infinite, F.btrim(column, F.lit('"'))).when(column != '"NaN"', column)
    if not isinstance(kind, T.FloatType | T.DoubleType):
        return column.cast("string")
    # pandas stores an integer column with gaps as floats, yet 7.0 must match the id 7 and NaN is no label.
    whole = column.try_cast("long")
    return F.when(F.isnan(column), None).when(whole == column, whole.cast("string")).otherwise(column.cast("string"))


def _read_csv(spark: SparkSession, source: Source, wanted: Sequence[Wanted]) -> DataFrame:
    schema = pa.schema({want.alias: pa.string() for want in wanted})
    return tables.map_files(spark, source.files, lambda file: _csv_batches(file, wanted, schema, source.escape), schema)


def _csv_batches(
    file: str, wanted: Sequence[Wanted], schema: pa.Schema, escape: str | None
) -> Iterator[pa.RecordBatch]:
    found = check_csv_header(file, wanted)
    if found is None:
        return
    header, positions = found
    rows = delimited.read_rows(file, header, escape)
    while batch := _next_batch(rows):
        columns = [[None] * len(batch) if at is None else [row[at] or None for row in batch] for at in positions]
        yield pa.record_batch(columns, schema=schema)


def _next_batch(rows: Iterator[list[str]]) -> list[list[str]]:
    batch, length = [], 0
    for row in islice(rows, _CSV_BATCH_ROWS):
        batch.append(row)
        if (length := length + sum(map(len, row))) > _BATCH_BYTES:
            break
    return batch
