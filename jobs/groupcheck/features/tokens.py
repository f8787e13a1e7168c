"""A field's values as bags of hashed tokens. Each type has a few views: words, whole values, and so on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import FieldType
from groupcheck.features.hashing import hash_strings, mix, ragged, utf8_bytes

# Trigrams are there to catch typing errors in short texts; in long ones they add cost and little else.
TRIGRAM_BYTES = 128


class Bag(NamedTuple):
    """The distinct (row, token) pairs of a column, sorted."""

    rows: np.ndarray
    tokens: np.ndarray


def fold(text: pa.Array) -> pa.Array:
    """Lower case, no accents, single spaces."""
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKD"), r"[\x{0300}-\x{036f}]", "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(pc.utf8_lower(text), r"\s+", " "))


def plain(text: pa.Array) -> pa.Array:
    """Folded, with punctuation turned to spaces."""
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(fold(text), r"[^\pL\pN\pM]+", " "))


def plain_name(names: pa.Array) -> pa.Array:
    """`Smith, John` and `John Smith` both become `john smith`."""
    return plain(pc.replace_substring_regex(names, r"^([^,]+),([^,]+)$", r"\2 \1"))


Tokens = tuple[np.ndarray, np.ndarray]  # rows and hashes, in any order and with repeats


def _whole(text: pa.Array) -> Tokens:
    rows = np.flatnonzero(pc.binary_length(text).fill_null(0).to_numpy())
    return rows, hash_strings(text.take(rows))


def _in_items(lists: pa.Array, tokenize: Callable[[pa.Array], Tokens]) -> Tokens:
    item_rows = ragged(pc.list_value_length(lists).fill_null(0).to_numpy())[0]
    items, hashes = tokenize(lists.flatten())
    return item_rows[items], hashes


def _words(text: pa.Array) -> Tokens:
    return _in_items(pc.split_pattern(text, " "), _whole)


def _trigrams(text: pa.Array) -> Tokens:
    data, lengths = utf8_bytes(pc.replace_substring_regex(text, r"^(.+)$", r" \1 "))
    rows, positions = ragged(lengths)
    starts = np.flatnonzero(positions < np.minimum(lengths[rows] - 2, TRIGRAM_BYTES))
    first, second, third = (data[starts + step].astype(np.int64) for step in range(3))
    return rows[starts], mix(first << 16 | second << 8 | third)


def _spelled_out(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, r"(^| )(\pL( |$))+", " ")


def _initials(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, r"(\S)\S*", r"\1")


def _initial_and_surname(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(names, r"^(\S).* (\S+)$", r"\1 \2")


# For each type: how values are cleaned, and the views of the cleaned values.
_VIEWS: dict[FieldType, tuple[Callable[[pa.Array], pa.Array], dict[str, Callable[[pa.Array], Tokens]]]] = {
    "name": (
        plain_name,
        {
            "value": _whole,
            "words": lambda names: _words(_spelled_out(names)),
            "initials": lambda names: _words(_initials(names)),
        },
    ),
    "names": (plain_name, {"items": _whole, "surnames": lambda names: _whole(_initial_and_surname(names))}),
    "text": (plain, {"words": _words, "trigrams": _trigrams}),
    "set": (fold, {"items": _whole, "words": lambda items: _words(plain(items))}),
    "category": (fold, {"value": _whole}),
    "date": (fold, {"value": _whole}),
}


def view_names(kind: FieldType) -> list[str]:
    return list(_VIEWS[kind][1]) if kind in _VIEWS else []


def bags(name: str, kind: FieldType, values: pa.Array) -> dict[str, Bag]:
    """Each view of one field. Hashes are salted with field and view, so that one table can count them all."""
    if kind not in _VIEWS:
        return {}
    clean, views = _VIEWS[kind]
    if kind in ("names", "set"):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        owners, cleaned = ragged(lengths)[0], clean(values.flatten())
    else:
        owners, cleaned = np.arange(len(values)), clean(values)
    found = {}
    for view, tokenize in views.items():
        items, hashes = tokenize(cleaned)
        salt = hash_strings(pa.array([f"{name}/{view}"]))
        found[view] = _distinct(owners[items], (hashes ^ salt).view(np.int64))
    return found


def _distinct(rows: np.ndarray, tokens: np.ndarray) -> Bag:
    order = np.lexsort((tokens, rows))
    rows, tokens = rows[order], tokens[order]
    first = np.ones(len(rows), bool)
    first[1:] = (rows[1:] != rows[:-1]) | (tokens[1:] != tokens[:-1])
    return Bag(rows[first], tokens[first])
