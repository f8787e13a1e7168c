"""Taking the records of a world from labelled data: a part of it, perhaps thinned out and with fewer fields."""

import json
import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from groupcheck.compute.arrow import components
from pretraining.matchers import Links


class Labelled(NamedTuple):
    fields: dict[str, str]
    records: pd.DataFrame  # the fields, `entity`, and the `block` that joins must stay within
    links: Links


def _table(path: Path) -> pd.DataFrame:
    if ".jsonl" in path.suffixes:
        return pd.read_json(path, lines=True, dtype=False, convert_dates=False)
    return pd.read_csv(path, dtype=str) if ".csv" in path.suffixes else pd.read_parquet(path)


@cache
def read_labelled(folder: Path) -> Labelled:
    """docs/quality.md says what the folder must hold."""
    config = json.loads((folder / "config.json").read_text())
    of_records, of_links = config["records"], config["links"]
    records, links = (_table(folder / table["path"]) for table in (of_records, of_links))
    ids = pd.Index(records[of_records["id"]].astype(str))
    a, b = (ids.get_indexer(links[of_links[end]].astype(str)) for end in ("source", "target"))
    added = {
        "entity": pd.factorize(records[of_records["label"]])[0],
        "block": records.get(of_records.get("splitBy"), ""),
    }
    links = Links(a, b, links[of_links["score"]].to_numpy(float))
    return Labelled(config["fields"], records[list(config["fields"])].assign(**added), links)


def part_of(chance: random.Random, whole: Labelled, count: int) -> Labelled:
    generator, entity = np.random.default_rng(chance.randrange(2**32)), whole.records.entity.to_numpy()
    # Entities that the matcher confuses are taken together, or the part would be easier than the whole.
    confused = whole.links.take(whole.links.scores >= np.quantile(whole.links.scores, chance.uniform(0, 0.5)))
    units = components(entity[confused.a], entity[confused.b], entity.max() + 1)[entity]
    units = units if whole.records.block.nunique() == 1 else pd.factorize(whole.records.block)[0]
    is_kept = generator.random(len(entity)) < chance.choice((1, 1, 1, 0.6, 0.3))
    is_single = generator.random(entity.max() + 1) < chance.choice((0, 0, 0, 0.5, 0.9))
    is_kept &= ~(
        is_single[entity] & whole.records.entity.sample(frac=1, random_state=generator).duplicated().sort_index()
    )
    order = np.lexsort((generator.permutation(entity.max() + 1)[entity], generator.permutation(units.max() + 1)[units]))
    rows = order[np.asarray(is_kept)[order]][:count]
    place = np.full(len(entity), -1)
    place[rows] = np.arange(len(rows))
    links = Links(place[whole.links.a], place[whole.links.b], whole.links.scores)
    share = chance.choice((1, 1, 0.6))
    fields = {name: kind for at, (name, kind) in enumerate(whole.fields.items()) if not at or chance.random() < share}
    return Labelled(
        fields, whole.records.iloc[rows].reset_index(drop=True), links.take((links.a >= 0) & (links.b >= 0))
    )
