"""The pretrained network, trained further on labels. `pair-gnn` in a config leads here.

Levels hide detail that labels can make use of. So a small network of the data's own reads every comparison, and adds to
each pair's first state. It adds nothing until it is trained.
"""

import torch
from torch import Tensor, nn

from groupcheck.config.architectures import PairGnnConfig
from groupcheck.features.cluster_pairs import pooled_width
from groupcheck.features.compare import DISTANCES
from groupcheck.features.dataset import LOG_PARTS, pair_feature_fields
from groupcheck.features.state import FeatureState
from groupcheck.models.base import Standardize
from groupcheck.models.batch import GroupBatch, Prediction
from groupcheck.models.join_batch import SHAPE_WIDTH, JoinBatch
from groupcheck.models.link_evidence import GROUP_SIZE
from groupcheck.models.pretrained import PAIRS_AT_ONCE, WIDTH, Pretrained, PretrainedJoin
from groupcheck.resolve.joining import SIZE_CAUTION

# Labels say nothing of groups far larger than any labelled one, where chance makes many more look-alikes. So a logit
# loses this for each unit by which the log of the size is over so many standard deviations above the training mean.
_BY_UNSEEN_SIZE, _USUAL_SPREADS = 0.5, 4
_JOIN_JITTER, _STRANGE_LEVELS = 0.35, 0.3


def _of_the_data(inputs: int, config: PairGnnConfig) -> nn.Sequential:
    layers = nn.Sequential()
    for width in inputs, *[config.hidden] * (config.layers - 1):
        layers.extend([nn.Linear(width, config.hidden), nn.ReLU()])
    last = nn.Linear(config.hidden, WIDTH, bias=False)
    nn.init.zeros_(last.weight)
    return layers.append(last)


class FineTuned(Pretrained):
    feature_fields: Tensor

    def __init__(self, config: PairGnnConfig, features: FeatureState) -> None:
        super().__init__(features)
        self.network.keep_only_pairs()
        self.register_buffer("feature_fields", torch.tensor(pair_feature_fields(features)), persistent=False)
        self.config, self.own = config, _of_the_data(len(self.feature_fields), config)
        self.standardize["pair_features"] = Standardize(len(self.feature_fields))

    def forward(self, batch: GroupBatch) -> Prediction:
        """In training there is a second row of logits, since the drafts depend on those of the first round."""
        if self.training:
            batch = self._with_blanks(self._with_strangers(batch))
            shift = batch.pair_features.new_empty(batch.examples, len(self.feature_fields)).normal_()
            added = self.own(self.standardized(batch, "pair_features") + self.config.jitter * shift[batch.pair_group])
        else:
            pieces = self.raw_inputs(batch, "pair_features").split(PAIRS_AT_ONCE)
            added = torch.cat([self.own(self.standardize["pair_features"](piece)) for piece in pieces])
        terms, group_logits, drafted = self.network.pairs(self.table, self.graph(batch), added)
        if self.training:
            return Prediction(group_logits.expand(2, -1), torch.stack([terms.sum(1), drafted]))
        doubt = self._beyond_training(batch.sizes.to(terms.dtype).log()) * _BY_UNSEEN_SIZE
        return Prediction(
            group_logits - doubt, terms.sum(1) - doubt[batch.pair_group] - batch.pair_features[:, LOG_PARTS]
        )

    def _beyond_training(self, log_sizes: Tensor) -> Tensor:
        mean, scale = (self.standardize["pair_features"].get_buffer(name)[GROUP_SIZE] for name in ("mean", "scale"))
        return (log_sizes - mean - _USUAL_SPREADS / torch.where(scale > 0, scale, 1)).clamp(min=0)

    def _with_strangers(self, batch: GroupBatch) -> GroupBatch:
        """Let the false pairs of some groups disagree altogether in random fields.

        All of a matcher's pairs may agree on a field, such as its blocking key, and the network would forget the rest.
        It goes by whole groups, or a changed pair would tell its neighbours where the entities part.
        """
        features, measures = batch.pair_features.clone(), [name.rpartition(".")[2] for name in self.levels.names]
        compared = self.compared(features)
        apart = compared * compared.new_tensor([each in ("known", *DISTANCES) for each in measures])
        conflicts = [place for place, measure in enumerate(measures) if measure == "conflict"]
        apart[:, conflicts] += compared[:, [place - 1 for place in conflicts]]  # what was shared lies just before
        chances = features.new_empty(batch.examples, len(self.features.fields) + 2).uniform_()
        fields = (chances[:, :1] < 2 * self.config.dropout) & (chances[:, 1:] < 0.5)
        is_apart = (batch.pair_labels == 0)[:, None] & self.compared(fields[:, self.feature_fields])[batch.pair_group]
        compared[:] = torch.where(is_apart, apart, compared)
        return batch._replace(pair_features=features)

    def _with_blanks(self, batch: GroupBatch) -> GroupBatch:
        """Blank random fields, or the matcher's evidence.

        All pairs of a group get the same blanks and the same noise. The contrasts inside the group remain, but the
        network cannot memorise the group.
        """
        features = batch.pair_features.clone()
        kept = features.new_empty(batch.examples, len(self.features.fields) + 1).uniform_() >= self.config.dropout
        features[:, : len(self.feature_fields)] *= kept[:, self.feature_fields][batch.pair_group]
        return batch._replace(pair_features=features)


class FineTunedJoin(PretrainedJoin):
    """It also judges the parts of one group, starting from what splitting made of them."""

    size_caution = SIZE_CAUTION

    def __init__(self, features: FeatureState) -> None:
        super().__init__(features)
        self.network.keep_only_joins()
        widths = {"pooled": pooled_width(features), "shape": SHAPE_WIDTH}
        self.standardize = nn.ModuleDict({name: Standardize(width) for name, width in widths.items()})
        self.own = _of_the_data(sum(widths.values()), PairGnnConfig())

    def forward(self, batch: JoinBatch) -> Tensor:
        pooled, shape = (scale(getattr(batch, name)) for name, scale in self.standardize.items())
        graph = self.graph(batch)
        if self.training:  # all suitors of a cluster are disturbed alike, as are the pairs of a group
            pooled = pooled + pooled.new_empty(batch.examples, pooled.shape[1]).normal_(0, _JOIN_JITTER)[batch.owner]
            graph = graph._replace(levels=_with_strange_levels(graph.levels, batch))
        terms, alone = self.network.joins(self.table, graph, self.own(torch.cat([pooled, shape], dim=1)))
        return torch.stack([alone, terms.sum(1)]) + batch.prior * batch.in_one_group


def _with_strange_levels(levels: Tensor, batch: JoinBatch) -> Tensor:
    """Replace some levels with those of other suitors, so that a few hundred true joins cannot be memorised."""
    is_replaced = torch.rand(batch.examples, levels.shape[1], device=levels.device) < _STRANGE_LEVELS
    strangers = levels[torch.randperm(len(levels), device=levels.device)]
    return torch.where(is_replaced[batch.owner], strangers, levels)
