"""The pretrained graph network, which judges the pairs inside groups and the candidates for joins.

Its weights do not depend on the fields. What does is kept beside them, and training.adapting fits it: how pairs are
read as levels, the table of what each level says, and a linear correction that verdicts and labels teach.

Stored models depend on the constants here and in models.levels, so a change to one needs a new format version.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from groupcheck.compute.arrow import codes_of, components
from groupcheck.features.dataset import BRIDGED, LOG_PARTS, copy_place
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import PAIR_FEATURES
from groupcheck.models import levels
from groupcheck.models.base import GroupNetwork
from groupcheck.models.batch import GroupBatch, Prediction
from groupcheck.models.join_batch import RIVALRY_WIDTH, SHAPE_WIDTH, JoinBatch
from groupcheck.models.link_evidence import GROUP_SIZE, LINKED, OVERLAP
from groupcheck.models.pooling import Segments, at_least_float32, scatter
from groupcheck.resolve.joining import SIZE_CAUTION

TABLE_WIDTH, WIDTH = 48, 32
_DRAFT_CUTS = (4.0, 2.0, 0.5)  # on the logits of the first round
SCORE = PAIR_FEATURES.index("score")
_PAIR_INPUTS, _JOIN_INPUTS = levels.INPUTS + 10, levels.INPUTS + SHAPE_WIDTH + 5
PAIRS_AT_ONCE = 2**15  # of a giant group
# Without links, the network doubts the pairs of large groups too much on unseen data. This is added to their logits.
_BY_LOG_SIZE = 0.4


class PairGraph(NamedTuple):
    """Groups with their compared pairs."""

    levels: Tensor
    inputs: Tensor
    pairs: Tensor
    node_group: Tensor
    groups: int


class JoinGraph(NamedTuple):
    """Clusters with their candidates for a join."""

    levels: Tensor
    inputs: Tensor
    rivalry: Tensor
    owner: Tensor
    clusters: int


class Round(nn.Module):
    """One round of message passing. A node is a record or a cluster, and pools its pairs."""

    def __init__(self) -> None:
        super().__init__()
        self.node, self.group = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH, bias=False)
        self.message, self.pair, self.update = nn.Linear(WIDTH, 2 * WIDTH), *(nn.Linear(WIDTH, WIDTH) for _ in range(2))

    def forward(self, state: Tensor, ends: Segments, node_group: Tensor | None = None, groups: int = 0) -> Tensor:
        nodes = self.node(ends.mean_and_max(state)).relu()
        if node_group is not None:
            nodes = nodes + self.group(scatter(at_least_float32(nodes), node_group, groups, "mean"))[node_group]
        added, opposed = (half.contiguous() for half in self.message(nodes).chunk(2, dim=1))
        updated = []
        for own, (a, *others) in zip(state.split(PAIRS_AT_ONCE), ends.owners.split(PAIRS_AT_ONCE, 1), strict=True):
            mixed = self.pair(own).add_(added.index_select(0, a))
            for b in others:  # by sum and distance, so that the order within a pair cannot matter
                mixed.add_(added.index_select(0, b)).add_(
                    (opposed.index_select(0, a) - opposed.index_select(0, b)).abs()
                )
            updated.append(self.update(mixed.relu_()).add_(own))
        return _joined(updated)


class Drafts(nn.Module):
    """Messages along any length of path, which a large entity needs: its far ends are hardly alike.

    The pairs that seem true so far are closed into draft entities, at several cuts. Each pair learns whether its
    records share one, and pools the other pairs between the same two drafts.
    """

    def __init__(self) -> None:
        super().__init__()
        self.message = nn.Linear(2 * WIDTH + 3 * len(_DRAFT_CUTS) + 1, WIDTH)

    def forward(self, state: Tensor, logits: Tensor, graph: PairGraph) -> Tensor:
        (a, b), count, found = (
            graph.pairs.cpu().numpy(),
            len(graph.node_group),
            at_least_float32(logits.detach()).cpu().numpy(),
        )
        drafts = np.array([components(a[found > cut], b[found > cut], count) for cut in _DRAFT_CUTS])
        one, other = drafts[0, a].astype(np.int64), drafts[0, b].astype(np.int64)
        block = codes_of(np.minimum(one, other) * count + np.maximum(one, other))
        pair = np.empty(block.max(initial=-1) + 1, np.int64)
        pair[block] = np.arange(len(block))
        sizes = np.log([np.bincount(draft)[draft] for draft in drafts])[:, [a[pair], b[pair]]]
        shape = [
            *(drafts[:, a[pair]] == drafts[:, b[pair]]),
            *sizes.min(axis=1),
            *sizes.max(axis=1),
            np.log(np.bincount(block)),
        ]
        blocks = torch.from_numpy(block).to(state.device)
        pooled = Segments.of(blocks[None], len(pair)).mean_and_max(state)
        described = torch.from_numpy(np.array(shape).T.clip(max=6) / 2).to(state)
        pieces = zip(pooled.split(PAIRS_AT_ONCE), described.split(PAIRS_AT_ONCE), strict=True)
        messages = [self.message(torch.cat(piece, dim=1)).relu_() for piece in pieces]
        del pooled, pieces  # in a giant group, most pairs are blocks of their own
        return _joined(messages).index_select(0, blocks).add_(state)


class GraphNetwork(nn.Module):
    """The pretrained part. Each pair's result is a row of terms, which add up to its logit."""

    def __init__(self) -> None:
        super().__init__()
        self.of_pairs, self.of_joins = nn.Linear(_PAIR_INPUTS, TABLE_WIDTH), nn.Linear(_JOIN_INPUTS, TABLE_WIDTH)
        self.narrow, self.of_rivalry = nn.Linear(TABLE_WIDTH, WIDTH), nn.Linear(RIVALRY_WIDTH, WIDTH)
        self.first, self.drafts, self.second = Round(), Drafts(), Round()
        heads = (nn.Parameter(torch.randn(WIDTH) / WIDTH) for _ in range(4))
        self.draft_head, self.pair_head, self.alone_head, self.join_head = heads
        self.group_head = nn.Sequential(nn.Linear(2 * WIDTH + 3, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 1))

    def keep_only_pairs(self) -> None:
        """For training, in which every parameter must get a gradient."""
        del self.of_joins, self.of_rivalry, self.alone_head, self.join_head

    def keep_only_joins(self) -> None:
        del self.of_pairs, self.drafts, self.draft_head, self.pair_head, self.group_head
        del self.first.group, self.second.group

    def pairs(self, table: Tensor, graph: PairGraph, added: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the pairs' terms, the groups' logits, and the pairs' logits after the first round."""
        state = self._embedded(table, graph, self.of_pairs, added)
        ends, pair_group = Segments.of(graph.pairs, len(graph.node_group)), graph.node_group[graph.pairs[0]]
        state = self.first(state, ends, graph.node_group, graph.groups)
        drafted = state.relu() @ self.draft_head
        state = self.drafts(state, drafted, graph)
        state = self.second(state, ends, graph.node_group, graph.groups)
        terms = state.relu_() * self.pair_head
        mean, worst, lowest = pooled_logits(at_least_float32(terms.sum(1)), graph)
        pooled = [
            Segments.of(pair_group[None], graph.groups).mean_and_max(state),
            torch.stack([mean, worst, lowest], 1),
        ]
        return terms, lowest + self.group_head(torch.cat(pooled, dim=1))[:, 0], drafted

    def joins(self, table: Tensor, graph: JoinGraph, added: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the candidates' terms, and their logits without the rivals in view."""
        state = self._embedded(table, graph, self.of_joins, added)
        alone, ends = state.relu() @ self.alone_head, Segments.of(graph.owner[None], graph.clusters)
        state = self.second(self.first(state + self.of_rivalry(graph.rivalry), ends), ends)
        return state.relu_() * self.join_head, alone

    def _embedded(self, table: Tensor, graph: PairGraph | JoinGraph, read: nn.Linear, added: Tensor | None) -> Tensor:
        pieces = [
            self.narrow(read(rows).add_(nn.functional.embedding_bag(found, table, mode="sum")).relu_())
            for found, rows in zip(graph.levels.split(PAIRS_AT_ONCE), graph.inputs.split(PAIRS_AT_ONCE), strict=True)
        ]
        return _joined(pieces) if added is None else _joined(pieces).add_(added)


def _joined(pieces: list[Tensor]) -> Tensor:
    return torch.cat(pieces) if len(pieces) > 1 else pieces[0]


def pooled_logits(logits: Tensor, graph: PairGraph) -> tuple[Tensor, Tensor, Tensor]:
    """For each group, the mean logit of its pairs, that of its worst record, and the lowest."""
    mean, lowest = (scatter(logits, graph.node_group[graph.pairs[0]], graph.groups, how) for how in ("mean", "min"))
    return mean, worst_record(logits, graph.pairs, graph.node_group, graph.groups), lowest


def worst_record(logits: Tensor, pairs: Tensor, node_group: Tensor, groups: int) -> Tensor:
    return scatter(scatter(logits.repeat(2), pairs.flatten(), len(node_group), "mean"), node_group, groups, "min")


class Adapted(nn.Module):
    """The network, with what was fitted to one data set."""

    table: Tensor
    correction: Tensor
    usual: Tensor  # the fields' features of a usual true pair, and the inverse of their spread

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        self.features, self.levels, self.network = features, levels.Levels(features), GraphNetwork()
        self.register_buffer("table", torch.zeros(self.levels.count, TABLE_WIDTH))
        self.register_buffer("correction", torch.zeros(1 + WIDTH + len(self.levels.names)))
        self.register_buffer("usual", torch.zeros(2, len(self.levels.names)))

    def corrected_by(self, terms: Tensor, compared: Tensor) -> Tensor:
        if not self.correction.any():
            return terms.new_zeros(len(terms))
        return self.correction[0] + terms @ self.correction[1 : 1 + WIDTH] + compared @ self.correction[1 + WIDTH :]


class Pretrained(Adapted, GroupNetwork):
    def __init__(self, features: FeatureState) -> None:
        super().__init__(features)
        self.standardize = nn.ModuleDict()

    def compared(self, features: Tensor) -> Tensor:
        return features[:, len(PAIR_FEATURES) :][:, : len(self.levels.names)]

    def graph(self, batch: GroupBatch) -> PairGraph:
        parts = [self._read(features) for features in batch.pair_features.split(PAIRS_AT_ONCE)]
        found, inputs = map(torch.cat, zip(*parts, strict=True))
        return PairGraph(found, inputs, batch.pairs, batch.node_group, len(batch.sizes))

    def forward(self, batch: GroupBatch) -> Prediction:
        terms, group_logits, _ = self.network.pairs(self.table, graph := self.graph(batch))
        moved = self.corrected_by(terms, self.compared(batch.pair_features))
        # The more parts of its group a sparse record could belong to, the less likely any one of them is.
        moved = moved - batch.pair_features[:, LOG_PARTS] * self.features.marks_bridges
        if self.features.evidence == "groups":
            moved = moved + (batch.pair_features[:, GROUP_SIZE] - math.log(5)).clamp(0, 3) * _BY_LOG_SIZE
        logits = terms.sum(1)
        if moved.any():
            before, after = (worst_record(each, *graph[2:]) for each in (logits, logits + moved))
            group_logits = group_logits + (after - before)
        return Prediction(group_logits, logits + moved)

    def _read(self, features: Tensor) -> levels.Reading:
        found, inputs = self.levels(self.compared(features), features[:, SCORE], features[:, LINKED] > 0)
        log_size, nothing = features[:, GROUP_SIZE], torch.zeros_like(features[:, 0])
        marked = [
            features[:, copy_place(self.features)] if self.features.marks_copies else nothing,
            features[:, BRIDGED] if self.features.marks_bridges else nothing,
            (log_size > 0).to(features.dtype),  # the Scorer may be given no links
        ]
        overlaps, logs = features[:, OVERLAP : OVERLAP + 2], features[:, OVERLAP + 2 : GROUP_SIZE + 1]
        shares = (logs[:, :2] - log_size[:, None]).exp()
        return levels.Reading(
            found, torch.cat([inputs, overlaps, logs.clamp(max=7) / 3, shares, torch.stack(marked, 1)], 1)
        )


class PretrainedJoin(Adapted):
    @property
    def size_caution(self) -> float:
        return SIZE_CAUTION if self.features.version > 5 else 0.5  # as those models were stored

    def compared(self, batch: JoinBatch) -> Tensor:
        return batch.pooled.chunk(2, dim=1)[0][:, 2:]

    def graph(self, batch: JoinBatch) -> JoinGraph:
        mean, highest = batch.pooled.chunk(2, dim=1)
        found, inputs = self.levels(mean[:, 2:], mean[:, 1] / mean[:, 0].clamp(min=1e-6), mean[:, 0] > 0)
        at_best = [(self.levels.units(highest[:, 2:]) / 2).asinh(), highest[:, -2:] * self.features.has_sketches]
        inputs = torch.cat([inputs, batch.shape.clamp(max=7) / 2, mean[:, :1], *at_best], dim=1)
        return JoinGraph(found, inputs, batch.rivalry / 2, batch.owner, batch.examples)

    def forward(self, batch: JoinBatch) -> Tensor:
        """Return two rows of logits, without and with the rivals."""
        terms, alone = self.network.joins(self.table, self.graph(batch))
        logits = torch.stack([alone, terms.sum(1)]) + self.corrected_by(terms, self.compared(batch))
        return batch.across_groups(logits)
