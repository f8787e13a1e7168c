"""Matchers of the kinds that come before groupcheck: probabilistic, by text similarity, and by rules."""

import random
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.distance import JaroWinkler
from rapidfuzz.process import cpdist
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfVectorizer

from groupcheck.compute.arrow import components
from groupcheck.compute.hashing import mix


class Links(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    scores: np.ndarray

    def take(self, kept: np.ndarray) -> "Links":
        return Links(*(column[kept] for column in self))


def b_cubed(truth: np.ndarray, found: np.ndarray) -> float:
    both = np.unique(truth * len(truth) + found, return_inverse=True)[1]
    precision, recall = ((np.bincount(both)[both] / np.bincount(each)[each]).mean() for each in (found, truth))
    return 2 * precision * recall / (precision + recall)


def matched(chance: random.Random, fields: pd.DataFrame, truth: np.ndarray) -> Links:
    """Scored pairs, most of them below any sensible threshold.

    Whoever sets a matcher up knows the data, and may have fields that groupcheck is not given. So many are told a
    little of the truth.
    """
    links = _scored(chance, fields, truth)
    if chance.random() < 0.55 or not len(links.a):
        return links
    generator, is_same = np.random.default_rng(chance.randrange(2**32)), truth[links.a] == truth[links.b]
    # Mostly by record, since a record that misleads a matcher does so in all its pairs.
    by_record = generator.normal(0, 0.6, len(truth))
    noise = by_record[links.a] + by_record[links.b] + generator.normal(0, 0.5, len(is_same))
    hint = (is_same - 0.5) * chance.uniform(1.5, 5) + noise
    if links.scores.min() >= 0 and links.scores.max() <= 1:
        log_odds = logit(links.scores.clip(1e-9, 1 - 1e-9))
        return links._replace(scores=expit(log_odds + hint * log_odds.std() * chance.uniform(0.1, 0.5)))
    return links._replace(scores=links.scores + (hint > 0) / len(fields.columns))


def as_texts(fields: pd.DataFrame) -> pd.DataFrame:
    return fields.map(lambda value: " ".join(value) if np.ndim(value) else "" if pd.isna(value) else str(value))


def blocked(chance: random.Random, links: Links, fields: pd.DataFrame, truth: np.ndarray) -> Links:
    """Keep the pairs that agree on a blocking key. The groups then never show how those fields can be damaged."""
    names = chance.sample(list(fields), min(chance.choice((1, 2, 2)), len(fields.columns)))
    texts, length = as_texts(fields[names]), chance.choice((3, 100, 100))
    keys = np.array([pd.factorize(texts[name].str[:length].replace("", None))[0] for name in names])
    agree = (keys[:, links.a] == keys[:, links.b]) & (keys[:, links.a] >= 0)
    kept, is_same = agree.any(axis=0) if chance.random() < 0.7 else agree.all(axis=0), truth[links.a] == truth[links.b]
    return links.take(kept) if kept[is_same].sum() > 0.6 * is_same.sum() else links  # nobody would keep a worse key


def _scored(chance: random.Random, fields: pd.DataFrame, truth: np.ndarray) -> Links:
    names = [name for place, name in enumerate(fields) if not place or chance.random() < 0.9]
    texts = as_texts(fields[names])
    kind = chance.choices(("text", "probabilistic", "rules"), (4, 5 * (len(names) > 2), len(names) > 2))[0]
    if kind == "text":
        return _similar(chance, texts[names[: chance.randint(1, len(names))]], chance.choice((3, 5, 10, 10, 60)))
    links = _similar(chance, texts, chance.choice((20, 60, 150)))
    is_same = truth[links.a] == truth[links.b]
    levels = np.array([_agreement(texts[name].to_numpy(object), links.a, links.b) for name in names])
    if kind == "rules":
        agreeing, differing = (levels >= 3).sum(axis=0), (levels == 1).sum(axis=0)
        return links._replace(scores=(agreeing - chance.choice((0, 0.5, 2)) * differing) / len(names))
    weights = np.full(len(is_same), -np.log(len(truth)))
    strangers = np.random.default_rng(0).integers(len(truth), size=(2, 5000))
    for name, level in zip(names, levels, strict=True):
        counts = (level[is_same], _agreement(texts[name].to_numpy(object), *strangers))
        m, u = ((held := np.bincount(each, minlength=5)[1:] + 0.5) / held.sum() for each in counts)
        weights += np.r_[0, np.log(m / u) * chance.uniform(0.6, 1.3)][level]
    blocks = chance.sample(range(len(names)), chance.randint(2, len(names)))
    return links._replace(scores=expit(weights)).take((levels[blocks] == 4).any(axis=0))


def flawed(chance: random.Random, links: Links, truth: np.ndarray, is_careful: bool) -> Links:
    """Some matchers have a rule that tells relatives apart, and some never compare many of the true pairs."""
    between = mix(mix(truth[links.a]) + mix(truth[links.b])) / 2**64
    kept = (truth[links.a] == truth[links.b]) | (
        between < chance.choice((0.4, 0.2, 0.05) if is_careful else (1, 1, 1, 1, 0.5, 0.2, 0.05))
    )
    # A record is blocked with others by a few keys, of which damage spoils some.
    keys = np.random.default_rng(chance.randrange(2**32)).random((2, len(truth))) < chance.choice(
        (0, 0, 0, 0.1, 0.3, 0.5)
    )
    return links.take(kept & (keys[:, links.a] == keys[:, links.b]).any(axis=0))


def faultless(chance: random.Random, links: Links, truth: np.ndarray) -> Links:
    """Links that give exactly the entities, however little their records show of that."""
    generator, order = np.random.default_rng(chance.randrange(2**32)), np.argsort(truth, kind="stable")
    first = np.searchsorted(truth[order], truth[order])
    earlier = order[first + (generator.random(len(order)) * (np.arange(len(order)) - first)).astype(int)]
    tree = Links(earlier, order, generator.uniform(0.5, 1, len(order))).take(earlier != order)
    kept = links.take((truth[links.a] == truth[links.b]) & (links.scores > 0) & (chance.random() < 0.6))
    both = Links(*map(np.concatenate, zip(kept, tree, strict=True)))
    return both.take(np.unique(both.a * len(truth) + both.b, return_index=True)[1])


def threshold(chance: random.Random, links: Links, truth: np.ndarray) -> float:
    """Mostly near the best one, and at times much too timid or too bold."""
    true_scores = links.scores[truth[links.a] == truth[links.b]]
    cuts = np.unique(np.quantile(true_scores, (0, 0.003, 0.01, 0.03, 0.06, 0.1, 0.17, 0.25, 0.35, 0.5, 0.65, 0.8)))
    figures = np.array([b_cubed(truth, components(*links.take(links.scores >= cut)[:2], len(truth))) for cut in cuts])
    slack = chance.choice((0.003, 0.02, 0.04, 0.1))
    return float(chance.choices(cuts, np.exp((figures - figures.max()) / slack))[0])


def _similar(chance: random.Random, texts: pd.DataFrame, nearest: int) -> Links:
    by_letters = {"analyzer": "char_wb", "ngram_range": (3, 3)} if chance.random() < 0.5 else {"token_pattern": r"\w+"}
    vectors = TfidfVectorizer(dtype=np.float32, **by_letters).fit_transform(
        " ".join(row)[:300] for row in texts.to_numpy()
    )
    cosines, count = (vectors @ vectors.T).toarray(), len(texts)
    np.fill_diagonal(cosines, 0)
    nearest = min(nearest, count - 1)
    b, a = np.argpartition(-cosines, nearest)[:, :nearest].ravel(), np.arange(count).repeat(nearest)
    a, b = np.divmod(np.unique(np.minimum(a, b) * count + np.maximum(a, b)), count)
    return Links(a, b, cosines[a, b].astype(float).round(4)).take(cosines[a, b] > 0.05)


def _agreement(values: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """0 for a missing value, and then from 1 for unlike to 4 for equal."""
    values = np.array([value[:40] for value in values], object)
    similarity = cpdist(values[a], values[b], scorer=JaroWinkler.similarity)
    return (1 + np.digitize(similarity, (0.75, 0.9, 1))) * (values != "")[a] * (values != "")[b]
