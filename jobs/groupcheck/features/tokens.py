"""Turns field values into bags of hashed tokens.

Each field type is tokenised in a few ways, called views: by words, as a whole value, and so on.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.config import FieldType
from groupcheck.features.folding import FOLDINGS, Folding
from groupcheck.features.hashing import distinct, hash_strings, mix, ragged
from groupcheck.store.formats import FEATURE_VERSION

# Trigrams are there to catch typing errors in short texts; in long ones they add cost and little else.
TRIGRAM_BYTES = 128


class Bag(NamedTuple):
    """The distinct (row, token) pairs of one view of a column, sorted."""

    rows: np.ndarray
    tokens: np.ndarray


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


def bags(fields: Mapping[str, FieldType], columns: Mapping[str, pa.Array], version: int = FEATURE_VERSION) -> list[Bag]:
    """Return a Bag for each view of each field, hashing all tokens at once.

    Each view salts its hashes, so one table can count the tokens of all views without mixing them up.
    """
    names: list[str] = []
    cells: list[list[str]] = []  # a cell holds the tokens of one distinct value, or list item, in one view
    cell_counts, owners, owned, count = [], [], [], 0  # an owner is one row in one view, and has a cell for each item
    for name, kind in fields.items():
        if kind in _VIEWS[version]:
            clean, views = _VIEWS[version][kind]
            items, rows, places = _items(columns[name])
            cleaned, count = list(map(clean, items)), len(columns[name])
            for view, tokenize in views.items():
                owners.append(rows + len(names) * count)
                owned.append(places + len(cells))
                names.append(f"{name}/{view}")
                cell_counts.append(len(cleaned))
                cells += map(tokenize, cleaned)
    if not cells:
        return [Bag(np.empty(0, np.int64), np.empty(0, np.int64)) for _ in names]
    salts, of_trigrams = (own.repeat(cell_counts) for own in _traits(tuple(names)))
    holders, hashes = _hashed(cells, of_trigrams)
    sizes = np.bincount(holders, minlength=len(cells))
    owner, tokens = _tokens_by_owner(np.concatenate(owners), np.concatenate(owned), sizes, hashes ^ salts[holders])
    rows, bounds = owner % count, np.searchsorted(owner, np.arange(len(names) + 1) * count).tolist()
    return [Bag(rows[start:end], tokens[start:end]) for start, end in pairwise(bounds)]


def _items(column: pa.Array) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the distinct values or list items. For each occurrence, also return its row and its place among them."""
    items: list[str | None] = column.to_pylist()
    rows = np.arange(len(items))
    if pa.types.is_nested(column.type):
        rows = rows.repeat([len(own or ()) for own in items])
        items = list(chain.from_iterable(filter(None, items)))
    numbers: dict = {None: -1}
    places = np.array([numbers.setdefault(item, len(numbers) - 1) for item in items], np.int64)
    return list(numbers)[1:], rows[places >= 0], places[places >= 0]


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


def _tokens_by_owner(
    owners: np.ndarray, cells: np.ndarray, sizes: np.ndarray, hashes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct (owner, token) pairs, sorted. `hashes` holds all cells, of these `sizes`, end to end."""
    vocabulary, ranks = distinct(hashes.view(np.int64))
    item, place = ragged(sizes[cells])
    # One integer for each pair sorts many times faster than two.
    keys = np.sort(owners[item] * len(vocabulary) + ranks[(sizes.cumsum() - sizes)[cells][item] + place])
    owners, ranks = np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(vocabulary))
    return owners, vocabulary[ranks]
