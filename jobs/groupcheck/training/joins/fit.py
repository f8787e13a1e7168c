"""What one rank does for the joins, from reading its shard to the model file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow.compute as pc
import torch

from groupcheck.config.architectures import PretrainedConfig
from groupcheck.console import log
from groupcheck.features.state import FeatureState
from groupcheck.models.file import Join, ModelFile
from groupcheck.models.fine_tuned import FineTunedJoin
from groupcheck.models.join_batch import JoinArrays
from groupcheck.models.join_network import restore_join
from groupcheck.models.pretrained import PretrainedJoin
from groupcheck.models.weights import assign, weights_of
from groupcheck.resolve.joining import NO_JOINS
from groupcheck.store import schemas, storage
from groupcheck.store.outputs import JOIN_CHECKPOINTS
from groupcheck.store.workdir import WorkDir
from groupcheck.training.engine import create_engine
from groupcheck.training.joins.held_out import JoinTallies, choose_join_cut
from groupcheck.training.joins.plan import JoinPlan
from groupcheck.training.joins.task import JoinTask
from groupcheck.training.loader import Shard, Window
from groupcheck.training.loop import Trainer
from groupcheck.training.pieces import Selection, own_pieces
from groupcheck.training.process_group import Ranks
from groupcheck.training.self_taught.answers import correct_joins

FEWEST_EXAMPLES = 10  # of true suitors, and of false ones


def train(plan: JoinPlan, model: ModelFile, ranks: Ranks) -> ModelFile:
    """Train the model's pretrained joins further. If the labels are too few for that, they only correct them."""
    if model.is_self_taught:
        corrected, known = _corrected(plan, model, ranks)
        return replace(
            corrected, metrics=model.metrics | {"selfTaught": model.metrics["selfTaught"] | {"knownJoins": known}}
        )
    assert model.join
    settings = plan.training
    torch.manual_seed(settings.seed + ranks.rank)
    assign(network := FineTunedJoin(model.features), model.join.weights)
    task = JoinTask(network.to(ranks.device), read_shard(plan, ["train"], model.features, ranks), settings, ranks)
    metrics = {"candidates": plan.candidates, "examples": task.examples, "cut": model.join.cut}
    if min(task.examples.values()) < FEWEST_EXAMPLES:
        log.info(
            "the labels show {same:,} true and {different:,} false joins to train on".format(**task.examples)
            + f", and {FEWEST_EXAMPLES} of each are needed. So the joins stay those of the pretrained network."
        )
        return replace(_corrected(plan, model, ranks)[0], metrics=model.metrics | {"join": metrics})

    log.info(f"training the joins: workers {ranks.count}, device {ranks.device.type}")
    engine = create_engine(network, task.learning(), settings, ranks)
    Trainer.create(
        engine, task, WorkDir(plan.working_path), "join", {"name": "fine-tuned join"}, JOIN_CHECKPOINTS
    ).fit()
    held_out = {
        split: JoinTallies.of(network.eval(), read_shard(plan, [split], model.features, ranks), ranks)
        for split in ("validation", "test")
    }
    gains = held_out["validation"].gain_by_cut(plan.validation_records)
    cut = choose_join_cut(
        gains, held_out["validation"].clusters, PretrainedConfig.in_place_of(model.architecture).false_merge_cost
    )
    if cut == NO_JOINS:
        log.warning("warning: joining did harm on the validation split, so this model will join only by labels")
    metrics |= {"cut": cut, "validationGainByCut": {str(each): gain for each, gain in gains.items()}}
    metrics |= {split: tallies.figures(cut) for split, tallies in held_out.items()}
    return replace(model, join=Join(engine.all_weights(), cut), metrics=model.metrics | {"join": metrics})


@torch.no_grad()
def _corrected(plan: JoinPlan, model: ModelFile, ranks: Ranks) -> tuple[ModelFile, int]:
    joiner = restore_join(model)
    assert isinstance(joiner, PretrainedJoin) and model.join
    known = correct_joins(joiner, read_shard(plan, ("train", "validation", "test"), model.features, ranks), ranks)
    log.info(f"verdicts or labels settle {known:,} candidates for joins")
    return replace(model, join=model.join._replace(weights=weights_of(joiner))), known


def read_shard(plan: JoinPlan, splits: Sequence[str], features: FeatureState, ranks: Ranks) -> Shard:
    selection = Selection(pc.field("split").isin(splits), ["split"])
    pieces = list(own_pieces(storage.data_files(plan.suitors), selection, ranks.rank, ranks.count))
    arrays = partial(JoinArrays, features=features, votes=plan.votes)
    read = partial(Window.read, schema=schemas.SUITORS, key="order", arrays=arrays)
    return Shard(pieces, read, plan.training.buffer_mb * 2**20)
