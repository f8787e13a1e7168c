"""The features of the pair baseline: plain similarities, for every pair of records inside a group."""

import re

import numpy as np
import pandas as pd
from rapidfuzz.distance import JaroWinkler
from rapidfuzz.process import cpdist
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.quality.graphs import links_by_group
from groupcheck.config import Config, FieldType
from groupcheck.errors import InputError


def all_pairs(truth: pd.DataFrame, links: pd.DataFrame) -> pd.DataFrame:
    """List every pair (`a`, `b`) inside a group, in the order of scipy's condensed distance matrices.

    Each has its `group` and that group's `size`, its link's `score` or 0, and the `overlap` of its two neighbourhoods.
    """
    members, pairs = truth.groupby("group").indices, []
    for group, inside in links_by_group(truth, links).items():
        rows = members[group]
        score = np.zeros((len(rows), len(rows)))
        score[np.searchsorted(rows, inside.a), np.searchsorted(rows, inside.b)] = inside.score
        score = np.maximum(score, score.T)
        neighbours = (score > 0) + np.eye(len(rows))
        in_common, degree = neighbours @ neighbours, neighbours.sum(1)
        i, j = np.triu_indices(len(rows), 1)
        overlap = in_common[i, j] / np.minimum(degree[i], degree[j])
        columns = {"a": rows[i], "b": rows[j], "score": score[i, j], "overlap": overlap}
        pairs.append(pd.DataFrame(columns | {"group": group, "size": len(rows)}))
    return pd.concat(pairs, ignore_index=True)


def pair_features(config: Config, records: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    a, b = pairs.a.to_numpy(), pairs.b.to_numpy()
    fields = [values for name, field in config.fields.items() for values in _compare(records[name], field.type, a, b)]
    return np.column_stack([pairs.score, pairs.overlap, pairs["size"], *fields])


def _compare(column: pd.Series, kind: FieldType, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """Return the similarities of the pairs (a, b) on one field. They are NaN where either value is empty."""
    if kind == "number":
        numbers = column.to_numpy(float, na_value=np.nan)
        return [np.abs(numbers[a] - numbers[b])]
    if kind in ("set", "names"):
        key = _surname_and_initial if kind == "names" else str.lower
        tokens = [[key(item) for item in items] for items in _lists(column)]
        present = np.array([bool(items) for items in tokens])
        weights = TfidfVectorizer(analyzer=list, binary=True).fit_transform(tokens)
        product = weights[a].multiply(weights[b]).tocsr()
        similarities = [np.asarray(product.sum(1)).ravel(), product.getnnz(1)]
    else:
        text = column.fillna("").astype(str).str.lower().to_numpy(object)
        present = text != ""
        if kind == "text":
            weights = TfidfVectorizer(sublinear_tf=True).fit_transform(text)
            similarities = [np.asarray(weights[a].multiply(weights[b]).sum(1)).ravel()]
        else:
            rarity = -np.log(pd.Series(text).map(pd.Series(text).value_counts(normalize=True)).to_numpy())
            similarities = [(text[a] == text[b]) * rarity[a], cpdist(text[a], text[b], scorer=JaroWinkler.similarity)]
    return [np.where(present[a] & present[b], values, np.nan) for values in similarities]


def _lists(column: pd.Series) -> list[list[str]]:
    if any(isinstance(value, str) for value in column):
        raise InputError(f'The baselines need arrays in "{column.name}", not text. Use JSON lines or Parquet.')
    return [list(value) if pd.api.types.is_list_like(value) else [] for value in column]


def _surname_and_initial(name: str) -> str:
    words = re.findall(r"\w+", name.lower())
    return f"{words[-1]} {words[0][0]}" if words else ""
