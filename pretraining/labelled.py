"""Taking the records of a world from labelled data: a part of it, perhaps thinned out and with fewer fields."""

import json
import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from groupcheck.compute.arrow import components
from pretraining.damage import Damage
from pretraining.entities import Attribute, log_uniform
from pretraining.matchers import Links, as_texts


class Labelled(NamedTuple):
    fields: dict[str, str]
    records: (
        pd.DataFrame
    )  # the fields, `entity`, the `block` that joins must stay within, and a duplicate-free `source`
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
    about = json.loads(path.read_text()) if (path := folder / "about.json").exists() else {}
    added = {
        "source": records[about["source"]].astype(str) if about.get("duplicateFree") else None,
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
    rank = whole.records.sample(frac=1, random_state=generator).groupby("entity").cumcount().sort_index()
    is_kept &= rank < np.where(is_single[entity], 1, chance.choice((np.inf, np.inf, np.inf, np.inf, 2, 5)))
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


def varied(chance: random.Random, part: Labelled) -> Labelled:
    """The same entities as another source might hold them: dirtier, with fields run together, or of other types."""
    fields, records = dict(part.fields), part.records.copy()
    texts = [name for name, kind in fields.items() if kind in ("name", "text", "category")]
    level = chance.choice((0, 0, 1)) * log_uniform(chance, 0.03, 0.3)
    for name in texts if level else ():
        records[name] = _damaged(chance, as_texts(records[[name]])[name].tolist(), level)
    if len(texts) > 1 and chance.random() < 0.3:
        kept, *moved = chance.sample(texts, chance.randint(2, len(texts)))
        share, fields[kept] = chance.choice((1, 1, 0.5, 0.1)), "text"
        for name in moved:
            rows = [chance.random() < share for _ in records.index]
            together = as_texts(records[[kept, name]]).agg(" ".join, axis=1).str.strip().replace("", None)
            records[kept], records[name] = together.where(rows, records[kept]), records[name].mask(rows)
    fields |= {name: "text" for name in texts if chance.random() < 0.1}
    return Labelled(fields, records, part.links)


def _damaged(chance: random.Random, values: list[str], level: float) -> list[str | None]:
    words = " ".join(values).split() or [""]
    damage = Damage(chance, Attribute("text", lambda _: chance.choice(values)), level, lambda: chance.choice(words))
    return [(chance.random() > damage.missing and damage.applied(value, {})) or None for value in values]
