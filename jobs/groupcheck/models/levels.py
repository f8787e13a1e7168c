"""Reads a pair as a few levels, whatever its fields are: one for each field, and one for each of some overall scores.

As in Fellegi and Sunter's model, what a level says depends on how common it is among true and false pairs of the data
at hand. So the pretrained network looks each level up in a table, which `train` fills for that data.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from groupcheck.features.dataset import field_feature_names, measures_by_field
from groupcheck.features.state import FeatureState

# A field's level combines four steps: similarity, rarity of what is shared, of what conflicts, and the numbers.
FIELD_STEPS = (12, 3, 3, 4)
FIELD_LEVELS = math.prod(FIELD_STEPS) + 1  # the last is for a missing value
SCORES = ("likeness", "closeLikeness", "similarity", "words", "link")
SCORE_LEVELS = 25  # its quantiles, and the last for no score
INPUTS = 10
# In shares of the rarity of a unique token.
_SHARED_STEPS, _CONFLICT_STEPS = (0.45, 1.0), (1e-3, 0.75)
_WEAK_SIGNS = ("initials.cosine", "jaroWinkler")  # unrelated names score high on these


class Reading(NamedTuple):
    """Each has a row for each pair."""

    levels: Tensor  # rows of the table
    inputs: Tensor  # the scores themselves, which order the pairs of one level


class Levels(nn.Module):
    """Its buffers are fitted to the data by training.adapting."""

    likeness: Tensor  # two linear units on the fields' features, with the bias last
    edges: Tensor  # between the levels of each of SCORES
    link_range: Tensor  # a low and a high score of the links, and 1 if they look like probabilities

    def __init__(self, features: FeatureState) -> None:
        super().__init__()
        self.names, self._unique = field_feature_names(features), math.log(features.record_count + 1)
        self._measures, self._has_words = measures_by_field(features), features.has_sketches
        self.count = len(features.fields) * FIELD_LEVELS + len(SCORES) * SCORE_LEVELS
        self.register_buffer("likeness", torch.zeros(2, len(self.names) + 1))
        self.register_buffer("edges", torch.zeros(len(SCORES), SCORE_LEVELS - 2))
        self.register_buffer("link_range", torch.tensor([0.0, 1.0, 0.0]))

    def forward(self, compared: Tensor, link: Tensor, is_linked: Tensor) -> Reading:
        """`compared` has the fields' features, or their means over several pairs. `link` is the arcsinh of a score."""
        with torch.autocast(link.device.type, enabled=False):  # bfloat16 would put pairs in other levels
            by_field, scores, known = self.scores(compared, link)
        low, high, is_probability = self.link_range
        probability = link.sinh().clamp(1e-6, 1 - 1e-6)
        of_link = [((link - low) / (high - low + 1e-3)).asinh().clamp(-4, 4), probability * is_probability]
        of_link.append(probability.logit() * is_probability / 8)
        overlap = compared[:, -2] if self._has_words else scores[3]
        inputs = [*(scores[:2] / 2).asinh(), *scores[2:4], overlap, known, *(torch.stack(of_link) * is_linked)]
        return Reading(self.rows(by_field, scores, is_linked), torch.stack([*inputs, is_linked.to(link.dtype)], dim=1))

    def rows(self, by_field: Tensor, scores: Tensor, is_linked: Tensor) -> Tensor:
        by_score = torch.searchsorted(self.edges, scores)
        by_score[-1] = torch.where(is_linked, by_score[-1], SCORE_LEVELS - 1)
        starts = [FIELD_LEVELS] * len(by_field) + [SCORE_LEVELS] * len(SCORES)
        return torch.cat([by_field, by_score]).T + by_score.new_tensor([0, *starts[:-1]]).cumsum(0)

    def scores(self, compared: Tensor, link: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """A row of levels for each field, a row for each of SCORES, and the share of the fields that both have."""
        rows, total, known = compared.T.contiguous(), torch.zeros_like(link), torch.zeros_like(link)
        by_field = link.new_empty(len(self._measures), len(link), dtype=torch.long)
        for place, measures in enumerate(self._measures):
            share = rows[measures["known"]]
            similarity, by_field[place] = self._level({name: rows[at] for name, at in measures.items()}, share)
            total, known = total + similarity * share, known + share
        words = rows[-1] if self._has_words else torch.zeros_like(link)
        scores = [*self.units(compared).T, total / known.clamp(min=1e-6), words, link]
        return by_field, torch.stack(scores), known / max(len(by_field), 1)

    def units(self, compared: Tensor) -> Tensor:
        return nn.functional.linear(compared, self.likeness[:, :-1], self.likeness[:, -1])

    def _level(self, measured: Mapping[str, Tensor], known: Tensor) -> tuple[Tensor, Tensor]:
        """Measures are 0 for a missing value, so a mean over several pairs is divided by the share that is `known`."""
        similarity = _similarity(measured, known.clamp(min=1e-6)).clamp(0, 1)
        level = (similarity * (FIELD_STEPS[0] - 1) + 0.02).long()
        views = [name.removesuffix(".cosine") for name in measured if name.endswith(".cosine")]
        view = "words" if "words" in views and "items" not in views else next(iter(views), None)
        for measure, steps in ("shared", _SHARED_STEPS), ("conflict", _CONFLICT_STEPS):
            level = level * (len(steps) + 1)
            for step in steps if view else ():
                level += measured[f"{view}.{measure}"] > known * math.log1p(step * self._unique)
        for measure in "numbers.conflict", "numbers.shared":
            level = level * 2 + (measured[measure] > known * 0.4 if measure in measured else 0)
        return similarity, torch.where(known > 0, level, FIELD_LEVELS - 1)


def _similarity(measured: Mapping[str, Tensor], known: Tensor) -> Tensor:
    """From 0 to 1, and 1 only for equal values."""
    names = [name for name in measured if name.endswith(("cosine", "editSimilarity", "jaroWinkler"))]
    if len(names) > 1:  # an encoder's cosine is high for any two texts, so only the likeness units read it
        names = [name for name in names if name != "cosine"]
    if names:
        best = torch.stack([measured[name] for name in names if name not in _WEAK_SIGNS]).amax(dim=0)
        return (best + sum(measured[name] for name in names) / len(names)) / (2 * known)
    if "relativeGap" in measured:
        near = (measured["relativeGap"] / known + 1e-9).log10() / -6
    else:
        near = 1 - measured["gap"] / known / 12
    return torch.where(measured["gap"] > 0, near.clamp(max=0.95), 1)
