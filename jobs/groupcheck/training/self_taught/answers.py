"""Teaching the adapted network with verdicts and labels, by a linear correction of its logits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from groupcheck.compute.hashing import mix
from groupcheck.features.members import LOW_BITS
from groupcheck.models.batch import make_batch
from groupcheck.models.pretrained import WIDTH, Adapted, Pretrained, PretrainedJoin
from groupcheck.resolve.correction import correction
from groupcheck.resolve.knowledge import Knowledge
from groupcheck.resolve.truth import UNKNOWN, with_truth
from groupcheck.store import schemas
from groupcheck.store.outputs import KNOWLEDGE
from groupcheck.store.workdir import WorkDir
from groupcheck.training.adapting.examples import Sample, own_groups, pair_hashes
from groupcheck.training.loader import Shard
from groupcheck.training.process_group import Ranks

# How far answers may move the bias, each of the network's terms in proportion, and the sum of the fields' terms.
_BIAS_SPREAD, _TERM_SPREAD, _FIELDS_SPREAD = 0.5, 0.2, 1.0


class Known:
    """Collects the pairs that a verdict or the labels settle. Each row has the terms, fields, truth and weight."""

    def __init__(self, network: Adapted) -> None:
        self._network = network
        self.by_verdicts, self.by_labels = (Sample(len(network.correction) + 1) for _ in range(2))

    def teach(self, ranks: Ranks) -> int:
        """Set the network's correction, and return the number of pairs that it rests on."""
        rows = np.r_[self.by_verdicts.of_all(ranks), self.by_labels.of_all(ranks)].astype(np.float64)
        if not len(rows):
            return 0
        terms, fields, (same, weights) = rows[:, :WIDTH], rows[:, WIDTH:-2], rows[:, -2:].T
        # Measured from a usual true pair, so that answers on odd pairs, such as twins, leave the usual ones alone.
        centre, scale = self._network.usual.cpu().numpy()
        spreads = np.r_[_BIAS_SPREAD, [_TERM_SPREAD] * WIDTH, scale * _FIELDS_SPREAD / np.sqrt(max(len(scale), 1))]
        found = correction(
            terms.sum(axis=1), np.c_[np.ones(len(rows)), terms, fields - centre], same > 0, weights, spreads
        )
        found[0] -= found[1 + WIDTH :] @ centre
        self._network.correction.copy_(torch.tensor(found))
        return len(rows)


def correct_pairs(network: Pretrained, work: WorkDir, verdicts: pa.Table, ranks: Ranks) -> int:
    """`verdicts` are rows of schemas.KNOWLEDGE."""
    known, knowledge = Known(network), Knowledge(work.path(KNOWLEDGE))
    for rows in own_groups(work, ranks) if len(verdicts) or work.manifest(KNOWLEDGE)["tableRows"].get("") else ():
        labels, rows = knowledge.about(rows), rows.select(schemas.GROUP_FEATURES.names).cast(schemas.GROUP_FEATURES)
        answered, labelled = with_truth(rows, verdicts), with_truth(rows, labels)
        teaches = pc.equal(rows["split"], "train").to_numpy() & (labelled["known_pairs"].to_numpy() > 0)
        if not (is_kept := teaches | (answered["known_pairs"].to_numpy() > 0)).any():
            continue
        answered, labelled, keys = answered.filter(is_kept), labelled.filter(is_kept), pair_hashes(rows.filter(is_kept))
        batch = make_batch(answered.combine_chunks().to_batches()[0], network.features).to(ranks.device)
        pairs = _inputs(
            network.network.pairs(network.table, network.graph(batch))[0], network.compared(batch.pair_features)
        )
        answers, truth = (pc.list_flatten(each["pair_truth"]).to_numpy() for each in (answered, labelled))
        known.by_verdicts.add(np.c_[pairs, answers, np.ones(len(pairs))], keys, answers != UNKNOWN)
        # Labels on n records settle about n squared pairs, but say only as much as n - 1 answers.
        shares = (labelled["labelled"].to_numpy() - 1) / np.maximum(labelled["known_pairs"].to_numpy(), 1)
        weights = (np.minimum(shares, 1) * teaches[is_kept])[batch.pair_group.cpu().numpy()]
        known.by_labels.add(
            np.c_[pairs, truth, weights], keys, (truth != UNKNOWN) & (answers == UNKNOWN) & (weights > 0)
        )
    return known.teach(ranks)


def correct_joins(joiner: PretrainedJoin, shard: Shard, ranks: Ranks) -> int:
    known = Known(joiner)
    for rows, arrays in shard.windows():
        batch, suitors = arrays.batch(np.arange(len(rows))), arrays.suitors
        inputs = _inputs(joiner.network.joins(joiner.table, joiner.graph(batch))[0], joiner.compared(batch))
        found = np.c_[inputs, batch.same, batch.weights]
        teaches = (batch.weights > 0).numpy() & suitors.may_join(False) & ~suitors.agree_on("group_id")
        own, other = mix(suitors.both("order") >> LOW_BITS)
        keys = mix(own ^ other << np.uint64(1))
        known.by_verdicts.add(found, keys, teaches & arrays.answered)
        known.by_labels.add(found, keys, teaches & ~arrays.answered & (suitors.both("split")[0] == "train"))
    return known.teach(ranks)


def _inputs(terms: Tensor, compared: Tensor) -> np.ndarray:
    return torch.cat([terms, compared], dim=1).cpu().numpy()
