"""Turns field values into bags of hashed tokens.

Each field type is tokenised in a few ways, called views: by words, as a whole value, and so on.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import flattened, sorted_distinct
from groupcheck.compute.hashing import distinct, hash_strings, mix, offsets_of, ragged, spans
from groupcheck.config import FieldType
from groupcheck.features.folding import FOLDINGS, Folding
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.tables.placeholders import without_placeholders

# Trigrams are there to catch typing errors in short texts; in long ones they add cost and little else.
TRIGRAM_BYTES = 128


class Values(NamedTuple):
    cells: pa.Array  # the distinct values of a column. An empty one, or a placeholder, is null.
    codes: np.ndarray  # each record's place among them


class Bags(NamedTuple):
    vocabulary: np.ndarray  # the distinct tokens, sorted
    # For each field and view, the distinct (value, token) pairs, sorted, as places in the cells and the vocabulary.
    by_field: dict[str, list[tuple[np.ndarray, np.ndarray]]]
    cleaned: dict[str, list[str]]  # each field's values or list items, as they were tokenised


def _whole(text: str) -> list[str]:
    return [text] if text else []


def _spelled_out(name: str) -> list[str]:
    return [word for word in name.split() if len(word) > 1 or not word.isalpha()]


def _initials(name: str) -> list[str]:
    return [word[0] for word in name.split()]


def _initial_and_surname(name: str) -> list[str]:
    return [name[0] + name[name.rindex(" ") :]] if " " in name else _whole(name)


def _views(folding: Folding) -> dict[FieldType, tuple[Callable[[str], str], dict[str, Callable[[str], list[str]]]]]:
    """Return, for each field type, the function that cleans a value or list item, and the tokeniser of each view.

    A trigram view returns the text uncut, and `_hashed` cuts it.
    """
    fold, plain, plain_name = folding
    return {
        "name": (plain_name, {"value": _whole, "words": _spelled_out, "initials": _initials}),
        "names": (plain_name, {"items": _whole, "surnames": _initial_and_surname}),
        "text": (plain, {"words": str.split, "trigrams": _whole}),
        "set": (fold, {"items": _whole, "words": lambda item: plain(item).split()}),
        "category": (fold, {"value": _whole}),
        "date": (fold, {"value": _whole}),
    }


_VIEWS = {version: _views(folding) for version, folding in FOLDINGS.items()}


def view_names(kind: FieldType) -> list[str]:
    views = _VIEWS[FEATURE_VERSION]
    return list(views[kind][1]) if kind in views else []


def distinct_values(
    fields: Mapping[str, FieldType], columns: Mapping[str, pa.Array], real: Mapping[str, Sequence[str]] | None
) -> dict[str, Values]:
    """`real` are the fields' notPlaceholders. Without them, no value is taken for a placeholder."""
    found = {}
    for name, kind in fields.items():
        cells, codes = columns[name], np.arange(len(columns[name]))
        if not pa.types.is_nested(cells.type):
            encoded = cells.dictionary_encode(null_encoding="encode")
            cells, codes = encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)
        found[name] = Values(cells if real is None else without_placeholders(cells, kind, real.get(name, ())), codes)
    return found


def bags(fields: Mapping[str, FieldType], values: Mapping[str, Values], version: int = FEATURE_VERSION) -> Bags:
    """Tokenise every view of each field, hashing all tokens at once.

    Each view salts its hashes, so one table can count the tokens of all views without mixing them up.
    """
    found = Bags(np.empty(0, np.int64), {name: [] for name in fields}, {name: [] for name in fields})
    names: list[tuple[str, str]] = []
    cells: list[list[str]] = []  # a cell holds the tokens of one distinct value, or list item, in one view
    cell_counts, owners, owned, starts = [], [], [], [0]  # an owner is one value in one view, with a cell for each item
    for name, kind in fields.items():
        if kind in _VIEWS[version]:
            clean, views = _VIEWS[version][kind]
            items, rows, places = _items(values[name].cells)
            cleaned = found.cleaned[name] = [clean(item) if item else "" for item in items]
            for view, tokenize in views.items():
                owners.append(rows + starts[-1])
                owned.append(places + len(cells))
                names.append((name, view))
                starts.append(starts[-1] + len(values[name].cells))
                cell_counts.append(len(cleaned))
                cells += map(tokenize, cleaned)
    if not names:
        return found
    salts, of_trigrams = (traits.repeat(cell_counts) for traits in _traits(tuple(map("/".join, names))))
    holders, hashes = _hashed(cells, of_trigrams)
    vocabulary, ranks = distinct((hashes ^ salts[holders]).view(np.int64))
    sizes, cell = np.bincount(holders, minlength=len(cells)), np.concatenate(owned)
    # One integer for each pair sorts many times faster than two.
    keys = np.concatenate(owners).repeat(sizes[cell]) << 32 | ranks[spans(offsets_of(sizes)[cell], sizes[cell])]
    owner, tokens = (keys := sorted_distinct(keys)) >> 32, keys & 2**32 - 1
    for (name, _), start, (first, end) in zip(names, starts, pairwise(owner.searchsorted(starts)), strict=False):
        found.by_field[name].append((owner[first:end] - start, tokens[first:end]))
    return found._replace(vocabulary=vocabulary)


def _items(cells: pa.Array) -> tuple[list[str | None], np.ndarray, np.ndarray]:
    """Return the values, or the distinct list items. Also each occurrence's row, and its place among them."""
    if not pa.types.is_nested(cells.type):
        return cells.to_pylist(), np.arange(len(cells)), np.arange(len(cells))
    items, offsets = flattened(cells)
    encoded = items.dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), np.arange(len(cells)).repeat(np.diff(offsets)), encoded.indices.to_numpy()


@lru_cache(maxsize=64)
def _traits(views: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return each view's salt, and whether it is a trigram view."""
    return hash_strings(pa.array(views)), np.array([view.endswith("/trigrams") for view in views])


def _hashed(cells: list[list[str]], of_trigrams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell number and the hash of every token, in the order of the cells."""
    owners = np.arange(len(cells)).repeat(list(map(len, cells)))
    strings = np.array(list(chain.from_iterable(cells)), object)
    cut = of_trigrams[owners]
    texts, trigrams = _trigrams(strings[cut].tolist())
    whole = hash_strings(pa.array(strings[~cut], pa.large_string()))
    owners = np.concatenate([owners[~cut], owners[cut][texts]])
    order = owners.argsort(kind="stable")  # only merges two sorted runs
    return owners[order], np.concatenate([whole, trigrams])[order]


def _trigrams(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    padded = [f" {text[: TRIGRAM_BYTES + 1]} ".encode()[: TRIGRAM_BYTES + 2] for text in texts]
    data = np.frombuffer(b"".join(padded), np.uint8).astype(np.int64)
    owners = ragged(np.array([len(own) - 2 for own in padded], np.int64))[0]
    starts = np.arange(len(owners)) + 2 * owners
    return owners, mix(data[starts] << 16 | data[starts + 1] << 8 | data[starts + 2])
