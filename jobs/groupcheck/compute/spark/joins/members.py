"""The table that joining starts from: each record's values, beside a description of its cluster."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import BinaryType, DoubleType, StructField, StructType

from groupcheck.features.dataset import matrix_rows
from groupcheck.features.encoder import encode
from groupcheck.features.field import Field, prepare_fields
from groupcheck.features.hashing import utf8_bytes
from groupcheck.features.information import information
from groupcheck.features.state import FeatureState
from groupcheck.store.schemas import CLUSTER, JOIN_KEY, field_column


def members_of(clustered: DataFrame, records: DataFrame, labels: DataFrame, features: FeatureState | None) -> DataFrame:
    """Return record_id, label, join_key, the fields, `cluster` (schemas.CLUSTER) and `node`, a number for the record.

    `clustered` has record_id, group_id, entity_id (the cluster) and whole_id, and may have split. `labels` has
    record_id, label and entity_size. Joining by labels alone needs no `features`, and then the fields are left out.
    """
    if "split" not in clustered.columns:
        clustered = clustered.withColumn("split", F.lit(""))
    if JOIN_KEY not in records.columns:
        records = records.withColumn(JOIN_KEY, F.lit(""))
    if "information" not in records.columns:
        records = records.withColumn("information", F.lit(0.0))
    fields = [field_column(name) for name in features.fields] if features else []
    found = (
        records.select("record_id", JOIN_KEY, "information", *fields)
        .join(clustered, "record_id")
        .join(labels, "record_id", "left")
    )

    cluster = Window.partitionBy("group_id", "entity_id")
    found = found.repartition("group_id").withColumn(
        "majority", F.count("label").over(Window.partitionBy("group_id", "entity_id", "label"))
    )
    commonest = F.max(F.struct("majority", "label", F.coalesce("entity_size", F.lit(0)).alias("size"))).over(cluster)
    described = {
        "id": F.col("entity_id"),
        "size": F.count("*").over(cluster),
        "group_size": F.count("*").over(Window.partitionBy("group_id")),
        "label": commonest["label"],
        "labelled": F.count("label").over(cluster),
        "majority": commonest["majority"],
        "entity_size": commonest["size"],
        "information": F.max("information").over(cluster),
    }
    struct = F.struct(*(described.get(field.name, F.col(field.name)).alias(field.name) for field in CLUSTER))
    found = found.select("record_id", "label", JOIN_KEY, *fields, struct.alias("cluster"), _node(fields).alias("node"))
    return _with_encodings(found, features) if features and features.encoders else found


def with_information(records: DataFrame, features: FeatureState) -> DataFrame:
    """Add each record's `information`. Without it, members_of takes no cluster to be sparse."""

    def add(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            fields = prepare_fields({name: batch[field_column(name)] for name in features.fields}, features, {})
            yield batch.append_column("information", pa.array(information(fields, features, len(batch))))

    return records.mapInArrow(add, StructType([*records.schema, StructField("information", DoubleType())]))


def fields_of(members: pa.Table | pa.RecordBatch, features: FeatureState) -> list[Field]:
    table = pa.table(members)
    columns = {name: table[field_column(name)].combine_chunks() for name in features.fields}
    encoded = {
        name: utf8_bytes(table[_encoded(name)].combine_chunks())[0].view("<f4").reshape(-1, len(encoder.probe))
        for name, encoder in features.encoders.items()
    }
    return prepare_fields(columns, features, encoded)


def _node(fields: list[str]) -> Column:
    """A hash of the record. Its highest bits come from the values, so that those and not the ids break ties."""
    of_values = F.shiftleft(F.xxhash64(JOIN_KEY, *fields), 48)
    return of_values.bitwiseOR(F.shiftrightunsigned(F.xxhash64("record_id"), 16))


def _with_encodings(members: DataFrame, features: FeatureState) -> DataFrame:
    """Encode each text once, because a record is then compared in many tasks."""
    sources = {name: encoder.source for name, encoder in features.encoders.items()}

    def add(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for name, source in sources.items():
                vectors = encode(source, batch[field_column(name)])
                batch = batch.append_column(_encoded(name), matrix_rows(np.arange(len(batch) + 1), vectors))
            yield batch

    added = (StructField(_encoded(name), BinaryType()) for name in sources)
    return members.mapInArrow(add, StructType([*members.schema, *added]))


def _encoded(name: str) -> str:
    return f"encoded_{field_column(name)}"
