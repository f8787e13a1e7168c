"""What one rank does for a self-taught model, from sampling the dataset to the model file."""

from dataclasses import replace

import torch
from torch import nn

from groupcheck.config.architectures import PretrainedConfig
from groupcheck.console import log
from groupcheck.models.calibration import Calibration
from groupcheck.models.file import Join, ModelFile
from groupcheck.models.join_network import restore_join
from groupcheck.models.pretrained import PretrainedJoin
from groupcheck.resolve.splitting import NO_SPLITS
from groupcheck.store import tensorfile
from groupcheck.store.workdir import WorkDir
from groupcheck.training.groups.fit import measured_model, read_shards
from groupcheck.training.groups.held_out import HeldOut
from groupcheck.training.groups.plan import GroupPlan
from groupcheck.training.joins.fit import read_shard
from groupcheck.training.joins.plan import JoinPlan
from groupcheck.training.process_group import Ranks
from groupcheck.training.self_taught import answers
from groupcheck.training.self_taught.context import adapted
from groupcheck.training.self_taught.examples import sample_examples
from groupcheck.training.self_taught.likeness import FEWEST_EXAMPLES

_ALL_BUT_CERTAIN = 0.9999  # as a join cut. Unlike NO_JOINS, it still lets a curator be asked about joins.


@torch.no_grad()
def train(plan: GroupPlan, ranks: Ranks) -> ModelFile:
    assert isinstance(plan.model, PretrainedConfig)
    shards, work = read_shards(plan, ranks, ("validation", "test")), WorkDir(plan.working_path)
    examples = sample_examples(work, features := shards["test"].features, ranks)
    network = adapted(examples, features)
    weights = _weights(network)  # for the joins, which get a correction of their own
    counts = {"surePairs": len(examples.sure), "lookAlikes": len(examples.look_alikes)}
    counts["knownPairs"] = answers.correct_pairs(network.to(ranks.device), work, plan.verdicts, ranks)
    log.info(
        "adapting to {surePairs:,} sure pairs and {lookAlikes:,} look-alikes; "
        "verdicts or labels settle {knownPairs:,} compared pairs".format(**counts)
    )
    counts["hasLearnt"] = min(counts["surePairs"], counts["lookAlikes"]) >= FEWEST_EXAMPLES
    cut, join_cut = (plan.model.cut, plan.model.join_cut) if counts["hasLearnt"] else (NO_SPLITS, _ALL_BUT_CERTAIN)
    if not counts["hasLearnt"]:
        log.warning(f"warning: {FEWEST_EXAMPLES} of each are needed, so the model will leave the groups as they are")
    held_out = {split: HeldOut(network, shard, ranks) for split, shard in shards.items()}
    details = {"selfTaught": counts, "bestEpoch": 0, "history": []}
    model = measured_model(plan, network, _weights(network), held_out, Calibration(), cut, details, ranks)
    return replace(model, join=Join(weights, join_cut)) if plan.wants_joins else model


@torch.no_grad()
def correct_joins(plan: JoinPlan, model: ModelFile, ranks: Ranks) -> ModelFile:
    """Correct the joins with the clusters that verdicts or labels speak of."""
    joiner = restore_join(model)
    assert isinstance(joiner, PretrainedJoin) and model.join
    shard = read_shard(plan, ("train", "validation", "test"), model.features, ranks)
    known = answers.correct_joins(joiner, shard, ranks)
    log.info(f"verdicts or labels settle {known:,} candidates for joins")
    metrics = model.metrics | {"selfTaught": model.metrics["selfTaught"] | {"knownJoins": known}}
    return replace(model, join=model.join._replace(weights=_weights(joiner)), metrics=metrics)


def _weights(network: nn.Module) -> tensorfile.Arrays:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}
