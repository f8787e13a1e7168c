"""The network that judges whether two clusters are one entity: first by the two alone, then with their rivals in view.

An example is one cluster with all its suitors, which are the clusters that hold a candidate of one of its records.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from groupcheck.features.cluster_pairs import POOLED_TYPE, pooled_width
from groupcheck.features.hashing import ragged, utf8_bytes
from groupcheck.features.state import FeatureState
from groupcheck.models.base import Standardize
from groupcheck.models.calibration import check_finite_scores
from groupcheck.models.file import ModelFile
from groupcheck.models.pooling import Segments, at_least_float32
from groupcheck.models.weights import load_all
from groupcheck.resolve.joining import Suitors

HIDDEN, ENSEMBLE, JITTER = 32, 2, 0.35
# The logit starts this far above 0 if the group model kept the two together, and this far below if not.
PRIOR = 2.0
_SHAPE_WIDTH, _RIVALRY_WIDTH = 9, 3
_CLUSTERS_AT_ONCE = 4096


class JoinBatch(NamedTuple):
    """Several clusters with their suitors. All but the first and last have a row for each suitor."""

    counts: Tensor  # of each cluster's suitors
    owner: Tensor
    pooled: Tensor  # how the records of the two compare
    shape: Tensor  # their sizes, and what splitting made of them
    rivalry: Tensor  # how much competition the suitor has
    prior: Tensor
    same: Tensor
    weights: Tensor  # in the loss
    total_weight: Tensor  # in this step's batches on all ranks

    @property
    def examples(self) -> int:
        return len(self.counts)

    def pinned(self) -> "JoinBatch":
        return JoinBatch(*(tensor.pin_memory() for tensor in self))

    def to(self, device: torch.device) -> "JoinBatch":
        return self if device.type == "cpu" else JoinBatch(*(tensor.to(device, non_blocking=True) for tensor in self))


class JoinArrays:
    """Rows of schemas.SUITORS in flat arrays, from which a batch of any of them can be gathered."""

    def __init__(self, rows: pa.RecordBatch, features: FeatureState) -> None:
        self.suitors = suitors = Suitors(rows)
        self._starts = suitors.counts.cumsum() - suitors.counts
        pooled = utf8_bytes(suitors.entries.field("pooled"))[0].view(POOLED_TYPE)
        sizes, pairs, together = suitors.both("size"), suitors.column("pairs"), suitors.were_together
        involved = np.stack([suitors.column("own_records"), suitors.column("other_records")])
        logs = np.log([*sizes, *suitors.both("group_size") / sizes, pairs])
        shape = np.array([*logs, *involved / sizes, together, suitors.agree_on("group_id")], np.float32)
        all_pairs = np.bincount(suitors.owner, pairs)[suitors.owner]
        rivalry = [np.log(suitors.counts[suitors.owner]), np.log(all_pairs / sizes[0]), pairs / all_pairs]
        # A cluster of the training split learns nothing from a suitor that is held out.
        teaches = suitors.both("labelled").all(axis=0) & (
            suitors.agree_on("split") | (suitors.both("split")[0] != "train")
        )
        self._weights = teaches.astype(np.float32)
        self._columns = (
            pooled.reshape(len(pairs), pooled_width(features)),
            shape.T,
            np.array(rivalry).T,
            PRIOR * (2 * together - 1),
            suitors.agree_on("label"),
            self._weights,
        )

    def weights(self, chosen: np.ndarray) -> np.ndarray:
        return self._weights[self._entries(chosen)[1]].sum(keepdims=True, dtype=np.float64)

    def batch(self, chosen: np.ndarray, total_weight: np.ndarray | None = None) -> JoinBatch:
        owner, entries = self._entries(chosen)
        total = self.weights(chosen) if total_weight is None else total_weight
        numbers = (own.astype(np.float32) for own in (*(column[entries] for column in self._columns), total))
        return JoinBatch(*map(torch.from_numpy, (self.suitors.counts[chosen], owner, *numbers)))

    def _entries(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        owner, place = ragged(self.suitors.counts[chosen])
        return owner, self._starts[chosen][owner] + place


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


class _Member(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed, self.alone_head = _mlp(width, HIDDEN), nn.Linear(HIDDEN, 1)
        self.among_rivals, self.head = _mlp(3 * HIDDEN + 2 + _RIVALRY_WIDTH, HIDDEN), _mlp(HIDDEN, 1)

    def forward(self, features: Tensor, rivalry: Tensor, batch: JoinBatch, by_cluster: Segments) -> Tensor:
        state = self.embed(features)
        alone = at_least_float32(self.alone_head(state)) + batch.prior[:, None]
        best = scatter(alone, batch.owner, dim_size=batch.examples, reduce="max")[batch.owner]
        others = scatter(alone.sigmoid(), batch.owner, dim_size=batch.examples)[batch.owner] - alone.sigmoid()
        around = [by_cluster.mean_and_max(state)[batch.owner], alone - best, others.clamp(min=0).log1p(), rivalry]
        state = state + self.among_rivals(torch.cat([state, *around], dim=1))
        return torch.cat([alone, alone + self.head(state)], dim=1).T


class JoinNetwork(nn.Module):
    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        widths = {"pooled": pooled_width(features), "shape": _SHAPE_WIDTH, "rivalry": _RIVALRY_WIDTH}
        self.standardize = nn.ModuleDict({name: Standardize(width) for name, width in widths.items()})
        self.members = nn.ModuleList(_Member(widths["pooled"] + _SHAPE_WIDTH) for _ in range(ENSEMBLE))

    def forward(self, batch: JoinBatch) -> Tensor:
        """Return two rows of logits, without and with the rivals. In training there are two for each member."""
        pooled, shape, rivalry = (scale(getattr(batch, name)) for name, scale in self.standardize.items())
        by_cluster = Segments.of(batch.owner[None], batch.examples)
        each = []
        for member in self.members:
            # All suitors of a cluster get the same noise, which keeps their contrasts but prevents memorising.
            noise = pooled.new_empty(batch.examples, pooled.shape[1]).normal_(0, JITTER) if self.training else None
            own = pooled if noise is None else pooled + noise[batch.owner]
            each.append(member(torch.cat([own, shape], dim=1), rivalry, batch, by_cluster))
        return torch.stack(each) if self.training else torch.stack(each).mean(0)


def restore_join(model: ModelFile) -> JoinNetwork:
    assert model.join
    with torch.random.fork_rng(devices=[]):  # leaves the caller's random state untouched
        return load_all(JoinNetwork(model.features), model.join.weights)


@torch.inference_mode()
def join_logits(network: JoinNetwork, arrays: JoinArrays, device: torch.device) -> np.ndarray:
    """The logits of every suitor: a row without the rivals in view, and a row with them."""
    count = len(arrays.suitors.counts)
    parts = np.array_split(np.arange(count), max(-(-count // _CLUSTERS_AT_ONCE), 1))
    logits = torch.cat([network(arrays.batch(chosen).to(device)) for chosen in parts], dim=1).cpu().numpy()
    check_finite_scores(logits)
    return logits.astype(np.float64)
