"""Giving a generated world fields that hold no words: vectors in place of texts, and codes in place of names."""

import random

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer


def recoded(
    chance: random.Random, fields: dict[str, str], records: pd.DataFrame
) -> tuple[dict[str, str], pd.DataFrame]:
    share = chance.choice((0, 0.3, 1))
    kept = {name: kind for name, kind in fields.items() if chance.random() < share}
    kept |= {name: "code" for name, kind in kept.items() if kind in ("name", "category") and chance.random() < 0.6}
    if len(kept) > 1 and chance.random() < 0.3:
        return kept, records
    return kept | {"vector": "vector"}, records.assign(
        vector=list(_vectors(chance, records[list(fields)], records.entity))
    )


def _vectors(chance: random.Random, fields: pd.DataFrame, entity: pd.Series) -> np.ndarray:
    """An embedding of each record's text, or its entity's own point with noise, as of a face."""
    generator, width = np.random.default_rng(chance.randrange(2**32)), chance.choice((16, 64, 128))
    if chance.random() < 0.5:
        texts = (" ".join(map(str, row.dropna())) for _, row in fields.iterrows())
        counts = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 3), n_features=2**12).transform(texts)
        vectors = counts @ generator.normal(size=(2**12, width))
    else:
        noise = chance.uniform(0.05, 0.9) * generator.lognormal(0, 0.3, (len(entity), 1))
        vectors = generator.normal(size=(entity.max() + 1, width))[entity] + noise * generator.normal(
            size=(len(entity), width)
        )
    return vectors + chance.choice((0, 0, 0.5, 1.5)) * generator.normal(size=width)  # many encoders share a direction
