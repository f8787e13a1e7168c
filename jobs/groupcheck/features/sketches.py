"""Two comparisons that tokens by field cannot make: of the numbers in a value, and of the words in a whole record.

"Fund II" and "Fund III" differ no more than a typing error does, but their numbers contradict each other. And two
records whose values lie in the wrong fields still have the same words. Both sets are sketched as a few hashed bits,
which are quick to intersect.
"""

from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import flattened, marks
from groupcheck.compute.hashing import hash_each, offsets_of, ragged
from groupcheck.config import FieldType
from groupcheck.features.field import Field
from groupcheck.features.pairs import Pairs
from groupcheck.features.state import FeatureState

OF_RECORDS = ("words.overlap", "words.jaccard")
_KINDS = ("name", "text", "category")
_UP_TO_NINE = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_ORDINALS = pa.array([*_UP_TO_NINE[1:], *(f"x{ones}" for ones in _UP_TO_NINE), "xx", "jr", "sr"])
_LANES = 4  # of 64 bits, for a record's words
_LEADING_WORDS = 24  # of each value: a long text would fill the sketch


def of_field(kind: FieldType, state: FeatureState) -> tuple[str, ...]:
    return ("numbers.shared", "numbers.conflict") if state.has_sketches and kind in _KINDS else ()


def feature_names(state: FeatureState) -> list[str]:
    by_field = [f"{name}.{feature}" for name, kind in state.fields.items() for feature in of_field(kind, state)]
    return [*by_field, *OF_RECORDS * state.has_sketches]


def compare(fields: list[Field], pairs: Pairs, ends: list[Pairs], into: np.ndarray) -> None:
    """Fill the leading columns of `into`, which has a row for each pair, with `feature_names`."""
    ends = [of_field for field, of_field in zip(fields, ends, strict=True) if field.kind in _KINDS]
    fields = [field for field in fields if field.kind in _KINDS]
    into[:, : 2 * len(fields) + len(OF_RECORDS)] = 0
    if not fields:
        return
    numbers, words = _sketched(list(chain.from_iterable(field.cleaned for field in fields)))
    starts = offsets_of(np.array([len(field.cleaned) for field in fields]))
    values = np.array([field.codes + start for field, start in zip(fields, starts, strict=False)])
    for place, held in enumerate(numbers[values]):
        if held.any():
            shared, fewer, _ = _intersected(held[None], ends[place])
            into[:, 2 * place], into[:, 2 * place + 1] = np.log1p(np.array([shared, fewer - shared], np.float32))
    shared, fewer, total = _intersected(np.bitwise_or.reduce(words[:, values], axis=1), pairs)
    into[:, 2 * len(fields)], into[:, 2 * len(fields) + 1] = shared / fewer.clip(1), shared / (total - shared).clip(1)


def _sketched(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each text, a sketch of its numbers, and a column with the lanes of a sketch of its words."""
    words, offsets = flattened(pc.split_pattern(pa.array(texts, pa.large_string()), " "))
    (owners, places), hashes, lengths = ragged(np.diff(offsets)), hash_each(words), pc.binary_length(words).to_numpy()
    of_numbers, of_words = np.zeros(len(texts), np.uint64), np.zeros((_LANES, len(texts)), np.uint64)
    kept = (places < _LEADING_WORDS) & (lengths > 0)
    np.bitwise_or.at(of_words, (hashes[kept] // 64 % _LANES, owners[kept]), 1 << hashes[kept] % 64)

    # By the digits alone, so that "DSLR-A300" agrees with "DSLRA300".
    at = np.flatnonzero(kept & (~marks(pc.utf8_is_alpha(words)) | marks(pc.is_in(words, _ORDINALS))))
    digits = pc.replace_substring_regex(words.take(at), r"^[^1-9]+|\D", "")
    hashes = np.where(pc.binary_length(digits).to_numpy() > 0, hash_each(digits), hashes[at])
    np.bitwise_or.at(of_numbers, owners[at], 1 << hashes % 64)
    return of_numbers, of_words


def _intersected(lanes: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bits that the two records share, those of the one with fewer, and those of both."""
    shared = sum(np.bitwise_count(lane[pairs.a] & lane[pairs.b]).astype(np.int16) for lane in lanes)
    sizes = np.bitwise_count(lanes).sum(axis=0, dtype=np.int16)
    return np.asarray(shared), np.minimum(a := sizes[pairs.a], b := sizes[pairs.b]), a + b
