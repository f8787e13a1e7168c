"""How often repair parts a record from a copy of itself, which the matcher has linked to it with near certainty."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.quality import product
from benchmarks.quality.data import LabelledData, read_table
from groupcheck.errors import InputError
from groupcheck.store.outputs import ENTITIES, MODEL

COUNT = 500  # of each kind
SCORE = 0.999999


def measure(data: LabelledData) -> dict[str, int]:
    """Train on the data as it is, then repair it with the copies added and no labels. Count the parted, by kind."""
    source, links = data.config.record_source, data.config.links
    if not links or not links.score:
        raise InputError("--copies needs links with scores.")
    draw = np.random.default_rng(0)
    originals = data.records.astype({source.id: str}).sample(min(2 * COUNT, len(data.records)), random_state=0)
    rows = originals.to_dict("records")
    edited = [_edited(row, list(data.config.fields), draw) for row in rows[len(rows) // 2 :]]
    ids, copy_ids = originals[source.id].to_numpy(), (originals[source.id] + " copy").to_numpy()
    copies = pd.DataFrame(rows[: len(rows) // 2] + edited).assign(**{source.id: copy_ids})
    records = pd.concat([data.records.astype({source.id: str}), copies], ignore_index=True)
    given = read_table(links.path, [links.source, links.target]).astype({links.source: str, links.target: str})
    added = pd.DataFrame({links.source: ids, links.target: copy_ids, links.score: SCORE})

    with tempfile.TemporaryDirectory(prefix="groupcheck-bench-") as name:
        folder = Path(name)
        model = product.run(data, np.ones(len(data.records), bool), False, folder / "trained") / MODEL
        pd.concat([given[added.columns], added]).to_parquet(folder / "links.parquet", index=False)
        config = data.config.model_copy(update={"links": links.model_copy(update={"path": f"{name}/links.parquet"})})
        with_copies = data._replace(config=config, records=records)
        work = product.run(with_copies, np.zeros(len(records), bool), False, folder / "copies", "--model", model)
        entity = pd.read_parquet(work / ENTITIES.name).set_index("record_id").entity_id
    parted = entity[ids].to_numpy() != entity[copy_ids].to_numpy()
    return {"exact": int(parted[: len(rows) // 2].sum()), "edited": int(parted[len(rows) // 2 :].sum())}


def _edited(row: dict, fields: list[str], draw: np.random.Generator) -> dict:
    """Empty one field, and mistype one letter of another."""
    emptied, *others = draw.permutation(fields).tolist()
    row = row | {emptied: None}
    for name in others:
        if isinstance(text := row[name], str) and len(text) > 2:
            at = draw.integers(len(text))
            return row | {name: f"{text[:at]}x{text[at + 1 :]}"}
    return row
