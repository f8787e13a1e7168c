"""What a user could build in a day without a graph network, and the ceiling that no splitting can pass."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from benchmarks.quality import folds
from benchmarks.quality.data import LabelledData
from benchmarks.quality.graphs import components, graph_metrics
from benchmarks.quality.metrics import Figures, b_cubed, group_truth, ranking
from benchmarks.quality.pairs import all_pairs, pair_features
from groupcheck.errors import InputError

_FOLDS = range(folds.COUNT)
_LINKAGE_CUT = 0.5


def measure(data: LabelledData) -> Iterator[tuple[str, Figures]]:
    truth, links, groups = data.truth, data.links, group_truth(data.truth)
    if links is None:
        raise InputError("The baselines need the matcher's links. Give a config with links in place of groups.")
    yield "the groups as given", {"accuracy": 1 - groups.wrong.mean(), "b3_f1": b_cubed(truth.label, truth.group)}
    yield "perfect splitting", {"b3_f1": b_cubed(truth.label, truth.groupby(["group", "label"]).ngroup())}
    yield "link scores alone", _link_scores(truth, links, groups)
    graphs = graph_metrics(truth, links)
    yield "graph metrics + trees", ranking(groups.wrong, pd.concat(_forest(graphs, groups, fold) for fold in _FOLDS))
    yield "pair model + trees", _pair_model(data, all_pairs(truth, links), graphs, groups)


def _link_scores(truth: pd.DataFrame, links: pd.DataFrame, groups: pd.DataFrame) -> Figures:
    """Rank groups by the mean link score over all their pairs, and repair them by raising the matcher's threshold.

    The threshold is the best one in hindsight, which flatters this baseline.
    """
    total_score = links.score.groupby(truth.group.to_numpy()[links.a]).sum()[groups.index]
    ranked = ranking(groups.wrong, 1 - total_score / (groups["size"] * (groups["size"] - 1) / 2))
    thresholds = links.score.quantile(np.arange(0, 0.5, 0.025)).unique()
    candidates = (links[links.score >= threshold] for threshold in thresholds)
    best = max(b_cubed(truth.label, components(len(truth), kept.a, kept.b)) for kept in candidates)
    return {"auc": ranked["auc"], "ap": ranked["ap"], "b3_f1": best}


def _forest(features: pd.DataFrame, groups: pd.DataFrame, fold: int) -> pd.Series:
    """Train a forest on the other folds, and return the probability that each group of `fold` is wrong."""
    values, held_out = features.loc[groups.index].fillna(-1).to_numpy(), (groups.fold == fold).to_numpy()
    model = ExtraTreesClassifier(400, min_samples_leaf=2, random_state=0)
    model.fit(values[~held_out], groups.wrong[~held_out])
    return pd.Series(model.predict_proba(values[held_out])[:, 1], groups.index[held_out])


def _pair_model(data: LabelledData, pairs: pd.DataFrame, graphs: pd.DataFrame, groups: pd.DataFrame) -> Figures:
    """Score pairs with boosted trees, rank groups by a forest on summaries of their pairs, and split by linkage.

    The folds are nested. The forest for one fold trains on pair scores from models that saw neither that fold nor the
    pair's own fold, so a fold's labels reach neither of the two models that score it.
    """
    features, labels = pair_features(data.config, data.records, pairs), data.truth.label.to_numpy()
    same, pair_fold = labels[pairs.a] == labels[pairs.b], data.truth.fold.to_numpy()[pairs.a]
    weight = 1 / pairs["size"].to_numpy()

    def predict_without(left_out: tuple[int, int]) -> np.ndarray:
        train = ~np.isin(pair_fold, left_out)
        model = HistGradientBoostingClassifier(random_state=0).fit(features[train], same[train], weight[train])
        return model.predict_proba(features)[:, 1]

    without = {frozenset(two): predict_without(two) for two in combinations_with_replacement(_FOLDS, 2)}
    p_same, p_wrong = np.zeros(len(pairs)), []
    for fold in _FOLDS:
        unseen = np.choose(pair_fold, [without[frozenset((fold, other))] for other in _FOLDS])
        p_same[pair_fold == fold] = unseen[pair_fold == fold]
        summary = pd.DataFrame(np.c_[unseen, features]).groupby(pairs.group).agg(["min", "mean", "max"])
        p_wrong.append(_forest(pd.concat([summary, graphs], axis=1), groups, fold))
    entities = _average_linkage(data.truth, pairs, p_same)
    return ranking(groups.wrong, pd.concat(p_wrong)) | {"b3_f1": b_cubed(labels, entities)}


def _average_linkage(truth: pd.DataFrame, pairs: pd.DataFrame, p_same: np.ndarray) -> pd.Series:
    members, cluster = truth.groupby("group").indices, np.zeros(len(truth), int)
    for group, rows in pairs.groupby("group").indices.items():
        cluster[members[group]] = fcluster(linkage(1 - p_same[rows], "average"), 1 - _LINKAGE_CUT, "distance")
    return truth.groupby(["group", cluster]).ngroup()
