"""Reading a world as the network sees it, with the truth beside each pair."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from scipy.sparse import csr_array
from torch import Tensor

from groupcheck.compute.arrow import flattened
from groupcheck.features.dataset import copy_place
from groupcheck.features.state import FILE_NAME, FeatureState
from groupcheck.features.structure import PAIR_FEATURES
from groupcheck.models.batch import make_batch
from groupcheck.models.join_batch import JoinArrays
from groupcheck.models.pretrained import JoinGraph, PairGraph, Pretrained, PretrainedJoin
from groupcheck.store import schemas
from groupcheck.store.outputs import DATASET
from groupcheck.store.parquet import read_whole
from groupcheck.store.workdir import WorkDir
from groupcheck.training.adapting.context import describe_levels
from groupcheck.training.adapting.examples import sample_examples
from groupcheck.training.process_group import Ranks
from pretraining.worlds import CLUSTERS, SUITORS, entities_of

_WITHOUT_LINKS = 0.02  # the share of groups whose links are hidden, as the Scorer's may be


class World(NamedTuple):
    """Each weight is about what the decision means to B-cubed, in records."""

    descriptions: Tensor  # of the levels that occur
    pairs: PairGraph
    pair_truth: Tensor
    pair_weights: Tensor
    group_truth: Tensor
    joins: JoinGraph
    join_truth: Tensor
    join_weights: Tensor


@torch.no_grad()
def read_world(folder: Path) -> World:
    work = WorkDir(str(folder / "work"))
    features = FeatureState.from_bytes(Path(work.path(DATASET), FILE_NAME).read_bytes())
    network, joiner = Pretrained(features), PretrainedJoin(features)
    examples = sample_examples(work, features, work.manifest(DATASET)["config"], Ranks.alone())
    descriptions = describe_levels(network, examples, features)
    joiner.levels = network.levels

    rows = _one_batch(work.path(DATASET), schemas.GROUP_FEATURES)
    batch, entity = make_batch(rows, features), torch.tensor(entities_of(flattened(rows["record_ids"])[0]))
    is_hidden = torch.tensor(np.random.default_rng(0).random(len(rows)) < _WITHOUT_LINKS)
    batch.pair_features[is_hidden[batch.pair_group], : len(PAIR_FEATURES)] = 0
    same = (entity[batch.pairs[0]] == entity[batch.pairs[1]]).float()
    is_correct = torch.bincount(batch.pair_group, 1 - same, len(rows)) == 0
    weights = (batch.sizes / torch.bincount(batch.pair_group))[batch.pair_group]
    weights *= 1 - 0.9 * batch.pair_features[:, copy_place(features)]  # these stay together whatever it says

    arrays = JoinArrays(_one_batch(str(folder / SUITORS), schemas.SUITORS), features)
    suitors, clusters = arrays.suitors, read_whole(str(folder / CLUSTERS), schemas.ENTITIES)
    names, cluster = np.unique(clusters["entity_id"].to_numpy(), return_inverse=True)
    shares = csr_array((1 / np.bincount(cluster)[cluster], (cluster, entities_of(clusters["record_id"]))))
    own, other = (shares[names.searchsorted(ids)] for ids in suitors.both("id"))
    true_share = (own * other).sum(axis=1)  # of the pairs of records that the join would make
    stake = suitors.both("size").min(axis=0) ** 0.7 * ~suitors.agree_on("group_id") / 2

    pairs, joins = network.graph(batch), joiner.graph(arrays.batch(np.arange(len(suitors.counts))))
    used, places = torch.cat([pairs.levels, joins.levels]).unique(return_inverse=True)
    of_pairs, of_joins = places.short().split([len(pairs.levels), len(joins.levels)])
    pairs = pairs._replace(levels=of_pairs, inputs=pairs.inputs.half(), pairs=pairs.pairs.short())
    joins = joins._replace(levels=of_joins, inputs=joins.inputs.half(), owner=joins.owner.short())
    of_joins = (torch.tensor(each, dtype=torch.float32) for each in (true_share, stake))
    return World(descriptions[used], pairs, same, weights, is_correct.float(), joins, *of_joins)


def _one_batch(folder: str, schema: pa.Schema) -> pa.RecordBatch:
    table = read_whole(folder, schema).combine_chunks()
    return table.to_batches()[0] if len(table) else pa.RecordBatch.from_pylist([], schema)
