"""Running a model's join network. `FromScratchJoin` is the one that releases 0.2 and 0.3 trained on labels."""

import numpy as np
import torch
from torch import Tensor, nn

from groupcheck.features.cluster_pairs import pooled_width
from groupcheck.features.state import FeatureState
from groupcheck.models.base import Standardize, as_weights_of
from groupcheck.models.calibration import check_finite_scores
from groupcheck.models.file import ModelFile
from groupcheck.models.fine_tuned import FineTunedJoin
from groupcheck.models.join_batch import RIVALRY_WIDTH, SHAPE_WIDTH, JoinArrays, JoinBatch
from groupcheck.models.pooling import Segments, scatter
from groupcheck.models.pretrained import PretrainedJoin
from groupcheck.models.self_taught import SelfTaughtJoin
from groupcheck.models.weights import load_all
from groupcheck.resolve.joining import SIZE_CAUTION

HIDDEN, ENSEMBLE = 32, 2
_CLUSTERS_AT_ONCE = 512


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


class _Member(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed, self.alone_head = _mlp(width, HIDDEN), nn.Linear(HIDDEN, 1)
        self.among_rivals, self.head = _mlp(3 * HIDDEN + 2 + RIVALRY_WIDTH, HIDDEN), _mlp(HIDDEN, 1)

    def forward(self, features: Tensor, rivalry: Tensor, batch: JoinBatch, by_cluster: Segments) -> Tensor:
        state = self.embed(features)
        alone = self.alone_head(state) + batch.prior[:, None]
        best = scatter(alone, batch.owner, dim_size=batch.examples, reduce="max")[batch.owner]
        others = scatter(alone.sigmoid(), batch.owner, dim_size=batch.examples)[batch.owner] - alone.sigmoid()
        around = [by_cluster.mean_and_max(state)[batch.owner], alone - best, others.clamp(min=0).log1p(), rivalry]
        state = state + self.among_rivals(torch.cat([state, *around], dim=1))
        return torch.cat([alone, alone + self.head(state)], dim=1).T


class FromScratchJoin(nn.Module):
    size_caution = SIZE_CAUTION

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        widths = {"pooled": pooled_width(features), "shape": SHAPE_WIDTH, "rivalry": RIVALRY_WIDTH}
        self.standardize = nn.ModuleDict({name: Standardize(width) for name, width in widths.items()})
        self.members = nn.ModuleList(_Member(widths["pooled"] + SHAPE_WIDTH) for _ in range(ENSEMBLE))

    def forward(self, batch: JoinBatch) -> Tensor:
        """Return two rows of logits, without and with the rivals."""
        pooled, shape, rivalry = (scale(getattr(batch, name)) for name, scale in self.standardize.items())
        by_cluster = Segments.of(batch.owner[None], batch.examples)
        features = torch.cat([pooled, shape], dim=1)
        return torch.stack([member(features, rivalry, batch, by_cluster) for member in self.members]).mean(0)


def restore_join(model: ModelFile) -> FromScratchJoin | PretrainedJoin | SelfTaughtJoin:
    assert model.join
    kinds = {"pretrained": PretrainedJoin, "fine-tuned": FineTunedJoin, "self-taught": SelfTaughtJoin}
    with torch.random.fork_rng(devices=[]):  # leaves the caller's random state untouched
        return load_all(kinds.get(model.join_kind, FromScratchJoin)(model.features), model.join.weights)


@torch.inference_mode()
def join_logits(network: nn.Module, arrays: JoinArrays, device: torch.device) -> np.ndarray:
    """The logits of every suitor: a row without the rivals in view, and a row with them."""
    count = len(arrays.suitors.counts)
    parts = np.array_split(np.arange(count), max(-(-count // _CLUSTERS_AT_ONCE), 1))
    logits = (
        torch.cat([network(as_weights_of(network, arrays.batch(chosen).to(device))) for chosen in parts], dim=1)
        .float()
        .cpu()
        .numpy()
    )
    check_finite_scores(logits)
    return logits.astype(np.float64)
