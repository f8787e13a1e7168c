"""A small sample as pandas frames, with integer ids."""

import pandas as pd

from groupcheck.sample import generate


def sample_frames(blocks=25, hidden=("orcid", "block")):
    records, links = generate(blocks)
    records = pd.DataFrame(records).drop(columns=list(hidden))
    numbers = {name: 1000 + 7 * place for place, name in enumerate(records["id"])}
    links = pd.DataFrame(links, columns=["source", "target", "score"])
    links = links.assign(source=links["source"].map(numbers), target=links["target"].map(numbers))
    return records.assign(id=records["id"].map(numbers)), links


def partition(entities, name=lambda record_id: record_id):
    """Which records share an entity, from a pandas frame."""
    return {frozenset(map(name, ids)) for _, ids in entities.groupby("entity_id")["record_id"]}
