"""The figures that every method is judged by. They use none of groupcheck's own code for metrics."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.metrics import average_precision_score, roc_auc_score

Figures = dict[str, float]
_CALIBRATION_BINS = 10


def group_truth(truth: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each group of two or more records: its `size`, its `fold` and whether it is `wrong`."""
    groups = truth.groupby("group").agg(size=("id", "size"), entities=("label", "nunique"), fold=("fold", "first"))
    return groups.assign(wrong=groups.entities > 1)[groups["size"] > 1]


def ranking(wrong: pd.Series, p_wrong: pd.Series) -> Figures:
    """Measure how well `p_wrong` finds the wrong groups. `ece` is the expected calibration error."""
    p_wrong = p_wrong[wrong.index]
    bins = np.minimum(p_wrong * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return {
        "auc": roc_auc_score(wrong, p_wrong),
        "ap": average_precision_score(wrong, p_wrong),
        "accuracy": ((p_wrong > 0.5) == wrong).mean(),
        "ece": (p_wrong - wrong).groupby(bins).sum().abs().sum() / len(wrong),
    }


def b_cubed_terms(labels: ArrayLike, clusters: ArrayLike) -> pd.DataFrame:
    """Return each record's B-cubed `precision` and `recall`."""
    records = pd.DataFrame({"label": np.asarray(labels), "cluster": np.asarray(clusters), "count": 1})
    in_both, in_cluster, in_entity = (
        records.groupby(keys)["count"].transform("sum") for keys in (["label", "cluster"], "cluster", "label")
    )
    return pd.DataFrame({"precision": in_both / in_cluster, "recall": in_both / in_entity})


def f1(terms: pd.DataFrame) -> float:
    precision, recall = terms.precision.mean(), terms.recall.mean()
    return 2 * precision * recall / (precision + recall)


def b_cubed(labels: ArrayLike, clusters: ArrayLike) -> float:
    return f1(b_cubed_terms(labels, clusters))


def of_answers(answers: pd.DataFrame) -> Figures:
    """Compute the figures of groupcheck's pooled answers. `b3_gain` is the gain over the groups as given."""
    p_wrong = 1 - answers.groupby("group").p_correct.first()
    repaired, given = f1(answers), b_cubed(answers.label, answers.group)
    return ranking(group_truth(answers).wrong, p_wrong) | {"b3_f1": repaired, "b3_gain": repaired - given}
