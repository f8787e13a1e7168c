"""What one rank does for a self-taught model, from sampling the dataset to the model file."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from groupcheck.compute.hashing import mix
from groupcheck.console import log
from groupcheck.features.dataset import field_feature_names
from groupcheck.features.members import LOW_BITS
from groupcheck.features.state import FeatureState
from groupcheck.features.structure import PAIR_FEATURES
from groupcheck.models.base import Standardize
from groupcheck.models.calibration import Calibration
from groupcheck.models.file import Join, ModelFile
from groupcheck.models.join_network import restore_join
from groupcheck.models.self_taught import Correctable, SelfTaught, SelfTaughtJoin
from groupcheck.resolve.correction import correction
from groupcheck.store import tensorfile
from groupcheck.store.workdir import WorkDir
from groupcheck.training.groups.fit import measured_model, read_shards
from groupcheck.training.groups.held_out import HeldOut
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.groups.tuning import USUAL_CUT
from groupcheck.training.joins.fit import read_shard
from groupcheck.training.joins.plan import JoinPlan
from groupcheck.training.process_group import Ranks
from groupcheck.training.self_taught.examples import Examples, Known, Sample, group_weights, sample_examples
from groupcheck.training.self_taught.likeness import FEWEST_EXAMPLES, Unit, closeness, distrust_of_joins, fit_unit

JOIN_CUT = 0.5
# Answers move the pairs' logits to where splitting needs them. The group's logit follows by only this share.
_FOLLOWED_BY_GROUPS = 0.25


@torch.no_grad()
def train(plan: GroupPlan, ranks: Ranks) -> ModelFile:
    shards = read_shards(plan, ranks, ("validation", "test"))
    features = shards["test"].features
    examples = sample_examples(WorkDir(plan.working_path), features, plan.verdicts, ranks)
    counts = {"surePairs": len(examples.sure), "lookAlikes": len(examples.look_alikes)}
    counts["knownPairs"] = len(examples.known.same)
    log.info(
        "self-teaching from {surePairs:,} sure pairs and {lookAlikes:,} look-alikes; "
        "verdicts or labels settle {knownPairs:,} compared pairs".format(**counts)
    )
    counts["hasLearnt"] = min(counts["surePairs"], counts["lookAlikes"]) >= FEWEST_EXAMPLES
    if not counts["hasLearnt"]:
        log.warning(
            f"warning: {FEWEST_EXAMPLES} of each are needed, so only verdicts and labels will change the groups"
        )
    network, joiner = teach(examples, features)
    network.to(ranks.device)
    held_out = {split: HeldOut(network, shard, ranks) for split, shard in shards.items()}
    details = {"selfTaught": counts, "bestEpoch": 0, "history": []}
    model = measured_model(plan, network, _weights(network), held_out, Calibration(), USUAL_CUT, details, ranks)
    return replace(model, join=Join(_weights(joiner), JOIN_CUT)) if plan.wants_joins else model


@torch.no_grad()
def teach(examples: Examples, features: FeatureState) -> tuple[SelfTaught, SelfTaughtJoin]:
    network, joiner, names = SelfTaught(features), SelfTaughtJoin(features), field_feature_names(features)
    judge = network.pairs
    if len(examples.missed) < FEWEST_EXAMPLES:  # the matcher linked every pair of each group
        examples = examples._replace(missed=examples.sure)
    in_groups = (own[:, len(PAIR_FEATURES) :][:, : len(names)] for own in examples[:3])
    raw = [torch.tensor(own, dtype=torch.float32) for own in (*in_groups, examples.look_alikes)]
    for own in (judge, joiner):
        own.standardize.fit(Standardize.moments(raw[0]) + Standardize.moments(raw[-1]))
    typical, sure, missed, look_alikes = (judge.standardize(own).numpy() for own in raw)

    unlinked = look_alikes[~examples.weakly_linked]
    likeness = fit_unit(missed, group_weights(examples.missed), unlinked, np.ones(len(unlinked)), names)
    close = closeness(likeness.logits(unlinked), likeness.logits(typical)) if len(typical) else np.empty(0)
    _assign(judge.likeness, likeness, fit_unit(sure, group_weights(examples.sure), unlinked, close, names))
    _assign(joiner.likeness, likeness)
    joiner.head[0] -= distrust_of_joins(likeness.logits(missed), likeness.logits(look_alikes))

    before = judge.head.clone()
    correct(judge, examples.known._replace(inputs=judge.inputs(torch.tensor(examples.known.inputs)).numpy()))
    if len(examples.sure):
        moved = (judge.inputs(torch.tensor(examples.sure)) @ (judge.head - before)).numpy()
        network.group_head[0] -= (1 - _FOLLOWED_BY_GROUPS) * np.average(moved, weights=group_weights(examples.sure))
    return network, joiner


@torch.no_grad()
def correct_joins(plan: JoinPlan, model: ModelFile, ranks: Ranks) -> ModelFile:
    """Correct the join network with the clusters that verdicts or labels speak of."""
    joiner = restore_join(model)
    assert isinstance(joiner, SelfTaughtJoin)
    by_verdicts, by_labels = Sample(len(joiner.head) + 2), Sample(len(joiner.head) + 2)
    for rows, arrays in read_shard(plan, ("train", "validation", "test"), model.features, ranks).windows():
        batch, suitors = arrays.batch(np.arange(len(rows))), arrays.suitors
        found = np.c_[joiner.inputs(batch), batch.same, batch.weights]
        teaches = (batch.weights > 0).numpy() & suitors.may_join(False) & ~suitors.agree_on("group_id")
        keys = mix(
            mix(suitors.both("order")[0] >> LOW_BITS) ^ mix(suitors.both("order")[1] >> LOW_BITS) << np.uint64(1)
        )
        by_verdicts.add(found, keys, teaches & arrays.answered)
        by_labels.add(found, keys, teaches & ~arrays.answered & (suitors.both("split")[0] == "train"))
    known = Known.from_rows(np.r_[by_verdicts.of_all(ranks), by_labels.of_all(ranks)])
    log.info(f"verdicts or labels settle {len(known.same):,} candidates for joins")
    correct(joiner, known)
    metrics = model.metrics | {"selfTaught": model.metrics["selfTaught"] | {"knownJoins": len(known.same)}}
    return replace(model, join=Join(_weights(joiner), JOIN_CUT), metrics=metrics)


def correct(network: Correctable, known: Known) -> None:
    """`known` must hold the inputs of the network's head."""
    moved = correction(known.inputs @ network.head.detach().numpy(), *known, np.array(network.spreads))
    network.head.data += torch.tensor(moved, dtype=torch.float32)


def _assign(layer: nn.Linear, *units: Unit) -> None:
    layer.weight.copy_(torch.tensor(np.array([unit.weights for unit in units])))
    layer.bias.copy_(torch.tensor([unit.bias for unit in units]))


def _weights(network: nn.Module) -> tensorfile.Arrays:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
