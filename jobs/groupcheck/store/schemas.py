"""The schemas of the tables that the steps hand to one another. Each is declared here, and checked in and out."""

import pyarrow as pa


def field_column(name: str) -> str:
    """A field's column in the table of checked records. Users' names may hold what Spark would parse, such as dots."""
    return "field_" + "".join(char if char.isascii() and char.isalnum() else f"_{ord(char):x}_" for char in name)


LINKS = pa.schema({"source": pa.string(), "target": pa.string(), "score": pa.float64()})
GROUPS = pa.schema({"record_id": pa.string(), "group_id": pa.string()})
REJECTS = pa.schema([*LINKS, ("reason", pa.string())])
OVERSIZED = pa.schema({"group_id": pa.string(), "size": pa.int64()})
SCORES = pa.schema({"group_id": pa.string(), "size": pa.int64(), "p_correct": pa.float64()})
# As scores/ is written. SCORES is the part that pairScores/ and format version 1 have too.
SCORES_WITH_LABELS = pa.schema([*SCORES, ("labels_prove", pa.string())])
ENTITIES = pa.schema({"record_id": pa.string(), "group_id": pa.string(), "entity_id": pa.string(), "fit": pa.float64()})
CUT_LINKS = pa.schema(
    [
        *LINKS,
        ("p_same", pa.float64()),
        ("compared", pa.bool_()),
        *((name, pa.string()) for name in ("group_id", "source_entity_id", "target_entity_id")),
    ]
)
ENTITY_CHANGES = pa.schema(
    {"change": pa.string(), "previous_entity_id": pa.string(), "entity_id": pa.string(), "records": pa.int64()}
)

# Feature matrices are float32 bytes, row by row: Spark moves a list one element at a time.
DATASET = pa.schema(
    {
        "group_id": pa.string(),
        "size": pa.int64(),
        "label": pa.string(),
        "labelled": pa.int64(),
        "split": pa.string(),
        "record_ids": pa.list_(pa.string()),
        "record_entities": pa.list_(pa.int32()),
        "record_entity_sizes": pa.list_(pa.int64()),
        "node_features": pa.binary(),
        "node_profiles": pa.binary(),
        "pair_a": pa.list_(pa.int32()),
        "pair_b": pa.list_(pa.int32()),
        "pair_linked": pa.list_(pa.bool_()),
        "pair_features": pa.binary(),
    }
)

_KEPT = ("group_id", "size", "record_ids", "record_entities", "pair_a", "pair_b", "pair_linked")
# A scored group: all that repair needs of it.
PAIR_SCORES = pa.schema([*map(DATASET.field, _KEPT), ("p_correct", pa.float64()), ("p_same", pa.list_(pa.float32()))])
