"""A generated groupDataset/, built without Spark so that it can be made on any machine that trains."""

import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import coo_array, csgraph

from groupcheck import sample
from groupcheck.config import Config
from groupcheck.features import state
from groupcheck.resolve.truth import labelled_rows
from groupcheck.store.outputs import DATASET
from groupcheck.tables import values

_SPLITS = ("test", "validation", *["train"] * 8)


def write_dataset(working_path: Path, blocks: int, profiles: bool = False) -> None:
    """Write the parts of a groupDataset/ that `read_shards` needs. A block has about 11 records and 1.2 groups."""
    config, (records, links) = Config.model_validate(sample.CONFIG), sample.generate(blocks)
    table = pa.Table.from_pylist(records)
    first, second, score = map(pa.array, zip(*links, strict=True))
    ends = [pc.index_in(end, table["id"].combine_chunks()).to_numpy() for end in (first, second)]
    group = csgraph.connected_components(coo_array((np.ones(len(links)), ends), shape=(len(table),) * 2))[1]
    columns = {
        "record_id": table["id"],
        "group_id": pa.array(group).cast(pa.string()),
        "label": table["orcid"],
        "entity_size": np.ones(len(table), np.int64),
        "split": [_SPLITS[zlib.crc32(record["block"].encode()) % len(_SPLITS)] for record in records],
    }
    for name, field in config.fields.items():
        column = table[name].combine_chunks()
        columns[state.field_column(name)] = values.parse(
            column if field.is_list else column.cast("string"), field, name
        )
    typed = pa.table(columns).combine_chunks()
    counted = state.count_tokens(typed.to_batches()[0], config.field_types)
    common = counted.filter(pc.field("count") > state.UNLISTED_COUNT)
    features = state.FeatureState(
        config.field_types,
        config.evidence,
        len(table),
        common["token"].to_numpy(),
        common["count"].to_numpy(),
        profiles=profiles,
    )
    ordered = {"source": pc.min_element_wise(first, second), "target": pc.max_element_wise(first, second)}
    rows = labelled_rows(typed.filter(np.bincount(group)[group] > 1), pa.table(ordered | {"score": score}), features)

    folder = working_path / DATASET.name
    folder.mkdir(parents=True)
    pq.write_table(rows, folder / "part-0.parquet", row_group_size=1000)
    (folder / state.FILE_NAME).write_bytes(features.to_bytes())
