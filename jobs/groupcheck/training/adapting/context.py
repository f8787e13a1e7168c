"""Adapting the pretrained network to a data set, with no labels.

Each level is described by how common it is among several kinds of pairs, and by what else those pairs have in common.
A pretrained encoder turns that description into the level's row of the table.
"""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit
from torch import Tensor, nn

from groupcheck.features.state import FeatureState
from groupcheck.models.base import Standardize
from groupcheck.models.levels import FIELD_LEVELS, FIELD_STEPS, SCORE_LEVELS, SCORES
from groupcheck.models.link_evidence import GROUP_SIZE, LINKED, OVERLAP
from groupcheck.models.pretrained import SCORE, TABLE_WIDTH, GraphNetwork, Pretrained
from groupcheck.models.weights import load_all
from groupcheck.store import tensorfile
from groupcheck.training.adapting.examples import Examples, group_weights
from groupcheck.training.adapting.likeness import FEWEST_EXAMPLES, closeness, fit_unit

_KINDS = ("name", "text", "list", "category", "number", *SCORES)
_KIND_OF = {"text": "text", "names": "list", "set": "list", "category": "category"}  # and any other is a name
_KIND_OF |= dict.fromkeys(("number", "date", "vector"), "number")
DESCRIPTION_WIDTH = 81
_HIDDEN = 96
WEIGHTS = files("groupcheck.models") / "pretrained.safetensors"


class Shipped(nn.Module):
    """All that pretraining learns."""

    def __init__(self) -> None:
        super().__init__()
        self.network = GraphNetwork()
        layers = nn.Linear(DESCRIPTION_WIDTH, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.ReLU()
        self.encoder = nn.Sequential(*layers, nn.Linear(_HIDDEN, TABLE_WIDTH))


class _Samples(NamedTuple):
    """Weighted pairs, of five kinds: typical, sure, missed, look-alikes and close look-alikes."""

    weights: list[np.ndarray]
    signs: np.ndarray  # a row for each typical pair, with other signs that it is true: centred, and of unit spread


@torch.no_grad()
def adapted(examples: Examples, features: FeatureState) -> Pretrained:
    shipped, network = load_all(Shipped(), tensorfile.unpack(WEIGHTS.read_bytes())[1]), Pretrained(features)
    network.network = shipped.network
    network.table.copy_(shipped.encoder(describe_levels(network, examples, features)))
    return network.eval().requires_grad_(False)


@torch.no_grad()
def describe_levels(network: Pretrained, examples: Examples, features: FeatureState) -> Tensor:
    """Fit how the network reads pairs as levels, and return a row that describes each level."""
    if len(examples.missed) < FEWEST_EXAMPLES:  # the matcher linked every pair of each group
        examples = examples._replace(missed=examples.sure)
    in_groups = [torch.tensor(rows) for rows in examples[:3]]
    compared = [*map(network.compared, in_groups), torch.tensor(examples.look_alikes)]
    weights = list(map(group_weights, examples[:3]))
    _fit_likeness(network, compared, weights, examples.weakly_linked)
    links = [*((rows[:, SCORE], rows[:, LINKED] > 0) for rows in in_groups)]
    links.append((torch.zeros(len(compared[-1])), torch.zeros(len(compared[-1]), dtype=torch.bool)))
    measured = [network.levels.scores(rows, link) for rows, (link, _) in zip(compared, links, strict=True)]
    scores = [each[1].numpy() for each in measured]
    _fit_edges(network, scores[0], scores[-1], links[0][1].numpy())

    found = [network.levels.rows(*each[:2], link[1]).numpy() for each, link in zip(measured, links, strict=True)]
    likeness = scores[-1][0] - (np.quantile(scores[2][0], 0.25) if len(examples.missed) else 0)
    weights += [np.ones(len(likeness)), expit(2 * likeness)]
    found.append(found[-1])
    link_level = np.where(links[0][1], found[0][:, -1] - (network.levels.count - SCORE_LEVELS), np.nan)
    signs = np.c_[examples.typical[:, OVERLAP + 1], link_level, scores[0][SCORES.index("similarity")]]
    samples = _Samples(weights, _centred(signs, weights[0]))

    kinds = [_KIND_OF.get(kind, "name") for kind in features.fields.values()]
    of_data, rows, start = _of_the_data(examples, weights, features), [], 0
    for place, kind in enumerate([*kinds, *SCORES]):
        steps = (SCORE_LEVELS - 1, 1, 1, 1) if kind in SCORES else FIELD_STEPS
        described = _described([levels[:, place] - start for levels in found], steps, samples)
        constant = np.r_[np.array(_KINDS) == kind, of_data]
        rows.append(np.c_[described, np.broadcast_to(constant, (len(described), len(constant)))])
        start += SCORE_LEVELS if kind in SCORES else FIELD_LEVELS
    return torch.tensor(np.concatenate(rows), dtype=torch.float32)


def _fit_likeness(network: Pretrained, compared: list[Tensor], weights: list[np.ndarray], linked: np.ndarray) -> None:
    names, standardize = network.levels.names, Standardize(len(network.levels.names))
    standardize.fit(Standardize.moments(compared[0]) + Standardize.moments(compared[-1]))
    standardize.scale.clamp_(max=20)
    typical, sure, missed, look_alikes = (((rows - standardize.mean) * standardize.scale).numpy() for rows in compared)
    network.usual[:] = torch.stack([compared[2].mean(0).nan_to_num(), standardize.scale])
    unlinked = look_alikes[~linked]
    likeness = fit_unit(missed, weights[2], unlinked, np.ones(len(unlinked)), names)
    close = closeness(likeness.logits(unlinked), likeness.logits(typical)) if len(typical) else np.empty(0)
    for row, unit in zip(
        network.levels.likeness, (likeness, fit_unit(sure, weights[1], unlinked, close, names)), strict=True
    ):
        row[:-1] = torch.tensor(unit.weights) * standardize.scale
        row[-1] = unit.bias - row[:-1] @ standardize.mean


def _fit_edges(network: Pretrained, typical: np.ndarray, look_alikes: np.ndarray, is_linked: np.ndarray) -> None:
    """Half of a score's edges are quantiles of the pairs in groups, and half are among the best look-alikes."""
    count = SCORE_LEVELS - 2
    shares = np.linspace(0, 1, count // 2 + 3)[1:-1] ** 2, 1 - np.geomspace(0.5, 0.002, count // 2)
    for edges, *scores in zip(network.levels.edges[:-1], typical, look_alikes, strict=False):
        quantiles = (np.quantile(each if len(each) else [0], at) for each, at in zip(scores, shares, strict=True))
        # Just above, since many pairs may have a quantile's very score, and its last bits depend on the batch.
        edges[:] = torch.tensor(np.sort(np.concatenate([*quantiles])) + 1e-4)
    if len(links := typical[-1][is_linked]):
        network.levels.edges[-1] = torch.tensor(np.quantile(links, np.linspace(0, 1, count + 1)[:-1] ** 1.5) - 1e-6)
        is_probability = 0 <= links.min() < links.max() <= np.arcsinh(1.001)
        network.levels.link_range[:] = torch.tensor([*np.quantile(links, (0.01, 0.9)), is_probability])


def _centred(signs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    known = ~np.isnan(signs) * weights[:, None]
    total, signs = known.sum(axis=0) + 1e-9, np.nan_to_num(signs)
    signs = (signs - (signs * known).sum(axis=0) / total) * (known > 0)
    return signs / (np.sqrt((signs**2 * known).sum(axis=0) / total) + 0.05)


def _described(found: list[np.ndarray], steps: tuple[int, ...], samples: _Samples) -> np.ndarray:
    """Describe the levels of one field or score, the last of which is for none. `found` are those of the samples."""
    count = int(np.prod(steps))
    counts = np.array(
        [np.bincount(levels, weights, count + 1) for levels, weights in zip(found, samples.weights, strict=True)]
    )
    signs = np.array([np.bincount(found[0], samples.weights[0] * sign, count + 1) for sign in samples.signs.T])
    columns, known = [], counts[:, :-1].sum(axis=1, keepdims=True)
    for axis, step in enumerate(np.unravel_index(np.arange(count), steps)):
        others = tuple(1 + other for other in range(len(steps)) if other != axis)
        held, summed = (each[:, :-1].reshape(-1, *steps).sum(axis=others) for each in (counts, signs))
        shares = (held + 1 / steps[axis]) / (known + 1)
        columns += [step / max(steps[axis] - 1, 1), *(np.log(shares) / 3)[:, step], *(summed / (held[0] + 3))[:, step]]
        if not axis:
            below = logit(shares.cumsum(axis=1) - shares / 2) / 3
            columns += [*below[:, step], *np.broadcast_to(shares[:, -1:], (len(shares), count))]
    columns += [*np.log((counts[:, :-1] + 1 / count) / (known + 1)) / 4]
    by_level = np.pad(np.array(columns).T, ((0, 1), (0, 0)))
    is_missing, filled = np.arange(count + 1) == count, (known[:, 0] + 0.5) / (counts.sum(axis=1) + 1)
    return np.c_[by_level, is_missing, np.broadcast_to(filled, (count + 1, len(filled)))]


def _of_the_data(examples: Examples, weights: list[np.ndarray], features: FeatureState) -> list[float]:
    typical, total = examples.typical, weights[0].sum() + 1e-9
    linked, overlap, jaccard, log_size = weights[0] @ typical[:, [LINKED, OVERLAP, OVERLAP + 1, GROUP_SIZE]] / total
    # Capped, since pretraining sees no large data, and more examples than this say little more.
    amounts = np.log1p(np.minimum([len(examples.sure), len(examples.look_alikes)], 3000)) / 4
    close = np.log((weights[-1].sum() + 0.5) / (len(weights[-1]) + 1)) / 3
    evidence = features.evidence == "groups", len(np.unique(typical[typical[:, LINKED] > 0, SCORE])) > 1
    return [
        linked,
        overlap,
        jaccard,
        min(log_size, 6) / 3,
        *amounts,
        close,
        *evidence,
        2 / (len(features.fields) + 1),
        examples.missed is examples.sure,
        2 * examples.share_alone,
        min(examples.log_mean_size, 4) / 2,
        examples.has_clean_sources,
    ]
