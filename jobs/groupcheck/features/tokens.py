"""Turns field values into bags of hashed tokens.

Each field type is tokenised in a few ways, called views: by words, as a whole value, and so on.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from groupcheck.compute.arrow import flattened, sorted_distinct
from groupcheck.compute.hashing import distinct, hash_bytes, hash_strings, mix, offsets_of, spans
from groupcheck.config import FieldType
from groupcheck.features.folding import FOLDINGS, Folding, cleaned_all
from groupcheck.store.formats import FEATURE_VERSION
from groupcheck.tables.normal_forms import NORMAL_FORMS
from groupcheck.tables.placeholders import each_without_placeholders

# Trigrams are there to catch typing errors in short texts; in long ones they add cost and little else.
TRIGRAM_BYTES = 128
_LOCAL_DIGITS = 7  # of a phone number without its area code
# In millionths of a degree. Of three grids that are shifted by this step, one has any two such close points in a cell.
_GRID_STEP, _GRIDS = 1000, 3
_EXTENSION = re.compile(r"x\d+")


class Values(NamedTuple):
    cells: pa.Array  # the distinct values of a column. An empty one, or a placeholder, is null.
    codes: np.ndarray  # each record's place among them


class Bags(NamedTuple):
    vocabulary: np.ndarray  # the distinct tokens, sorted
    # For each field and view, the distinct (value, token) pairs, sorted, as places in the cells and the vocabulary.
    by_field: dict[str, list[tuple[np.ndarray, np.ndarray]]]
    cleaned: dict[str, list[str]]  # each field's values or list items, as they were tokenised


class _Texts(NamedTuple):
    """Texts, or parts of them, as stretches of UTF-8 bytes. There is a space before and after each whole text."""

    data: np.ndarray
    owners: np.ndarray  # the number of the text that each stretch is from
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> "_Texts":
        encoded = list(map(str.encode, texts))
        data = np.frombuffer(b" ".join([b"", *encoded, b""]), np.uint8)
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls(data, np.arange(len(lengths)), offsets_of(lengths + 1)[:-1] + 1, lengths)

    def take(self, chosen: np.ndarray) -> "_Texts":
        return _Texts(self.data, self.owners[chosen], self.starts[chosen], self.lengths[chosen])

    def joined(self) -> np.ndarray:
        return self.data.take(spans(self.starts, self.lengths))


Tokens = tuple[np.ndarray, np.ndarray]  # the number of each token's text, and the token's hash
_CHARACTER_BYTES = np.searchsorted([0, 0xC0, 0xE0, 0xF0], np.arange(256), "right")  # by the first of them


def _whole(texts: _Texts) -> Tokens:
    filled = texts.take(texts.lengths > 0)
    return filled.owners, hash_bytes(filled.joined(), filled.lengths)


def _split(texts: _Texts) -> _Texts:
    spaces = (texts.data == ord(" ")).nonzero()[0]
    starts = spaces[:-1] + 1
    begins_text = np.zeros(len(texts.data), bool)
    begins_text[texts.starts] = True
    return _Texts(texts.data, begins_text[starts].cumsum() - 1, starts, spaces[1:] - starts)


def _words(texts: _Texts) -> Tokens:
    return _whole(_split(texts))


def _spelled_out(texts: _Texts) -> Tokens:
    words = _split(texts)
    is_single = words.lengths == _CHARACTER_BYTES[words.data[words.starts]]
    is_initial = is_single.copy()
    is_initial[is_single] = list(map(str.isalpha, words.take(is_single).joined().tobytes().decode()))
    return _whole(words._replace(lengths=words.lengths * ~is_initial))


def _initials(texts: _Texts) -> Tokens:
    words = _split(texts)
    return _whole(words._replace(lengths=np.minimum(words.lengths, _CHARACTER_BYTES[words.data[words.starts]])))


def _trigrams(texts: _Texts) -> Tokens:
    data, counts = texts.data.astype(np.int64), np.minimum(texts.lengths, TRIGRAM_BYTES)
    at = spans(texts.starts, counts)
    return texts.owners.repeat(counts), mix(data[at - 1] << 16 | data[at] << 8 | data[at + 1])


def _grid_cells(texts: _Texts) -> Tokens:
    owners = texts.owners[texts.lengths > 0]
    points = np.array(texts.data.tobytes().split(), np.int64).reshape(-1, 2, 1)
    cells = (points // _GRID_STEP + np.arange(_GRIDS)) // _GRIDS
    return owners.repeat(_GRIDS), mix((cells[:, 0] << 32) + cells[:, 1] * _GRIDS + np.arange(_GRIDS)).ravel()


def _without_extensions(phones: str) -> str:
    return _EXTENSION.sub("", phones) if "x" in phones else phones


def _endings(phones: str) -> str:
    """The last digits of each number, and those again with any extension: only two extensions can conflict."""
    if phones.isdigit():
        return phones[-_LOCAL_DIGITS:]
    parts = (phone.partition("x") for phone in phones.split())
    return " ".join(f"{number[-_LOCAL_DIGITS:]} {number[-_LOCAL_DIGITS:]}{x}{rest}" for number, x, rest in parts)


def _mailboxes_and_domains(addresses: str) -> str:
    return addresses.replace(".", "").replace("_", "").replace("-", "").replace("@", " @")


def _initial_and_surname(name: str) -> str:
    return name[0] + name[name.rindex(" ") :] if " " in name else name


class _View(NamedTuple):
    cut: Callable[[_Texts], Tokens]
    rewrite: Callable[[str], str] | None = None  # each cleaned text, before it is cut


def _views(folding: Folding) -> dict[FieldType, tuple[Callable[[str], str], dict[str, _View]]]:
    """Return, for each field type, the function that cleans a value or list item, and its views."""
    fold, plain, plain_name = folding
    return {
        "name": (plain_name, {"value": _View(_whole), "words": _View(_spelled_out), "initials": _View(_initials)}),
        "names": (plain_name, {"items": _View(_whole), "surnames": _View(_whole, _initial_and_surname)}),
        "text": (plain, {"words": _View(_words), "trigrams": _View(_trigrams)}),
        "set": (fold, {"items": _View(_whole), "words": _View(_words, plain)}),
        "category": (fold, {"value": _View(_whole)}),
        "date": (fold, {"value": _View(_whole)}),
        "phone": (
            NORMAL_FORMS["phone"],
            {"value": _View(_words, _without_extensions), "endings": _View(_words, _endings)},
        ),
        "email": (NORMAL_FORMS["email"], {"value": _View(_words), "parts": _View(_words, _mailboxes_and_domains)}),
        "code": (NORMAL_FORMS["code"], {"value": _View(_whole), "trigrams": _View(_trigrams)}),
        "coordinates": (NORMAL_FORMS["coordinates"], {"cells": _View(_grid_cells), "value": _View(_whole)}),
    }


_VIEWS = {version: _views(folding) for version, folding in FOLDINGS.items()}


class _Cells(NamedTuple):
    """One view of one field, before it is cut. A cell is a distinct value or list item."""

    field: str
    view: str
    texts: list[str]
    rows: np.ndarray  # each occurrence's value,
    places: np.ndarray  # and its cell


def view_names(kind: FieldType) -> list[str]:
    views = _VIEWS[FEATURE_VERSION]
    return list(views[kind][1]) if kind in views else []


def distinct_values(
    fields: Mapping[str, FieldType], columns: Mapping[str, pa.Array], real: Mapping[str, Sequence[str]] | None
) -> dict[str, Values]:
    """`real` are the fields' notPlaceholders. Without them, no value is taken for a placeholder."""
    cells, codes = [], []
    for column in map(columns.__getitem__, fields):
        encoded = None if pa.types.is_nested(column.type) else column.dictionary_encode(null_encoding="encode")
        cells.append(column if encoded is None else encoded.dictionary)
        codes.append(np.arange(len(column)) if encoded is None else encoded.indices.to_numpy().astype(np.int64))
    if real is not None:
        cells = each_without_placeholders(cells, list(fields.values()), [real.get(name, ()) for name in fields])
    return dict(zip(fields, map(Values, cells, codes), strict=True))


def bags(fields: Mapping[str, FieldType], values: Mapping[str, Values], version: int = FEATURE_VERSION) -> Bags:
    """Tokenise every view of each field, hashing all tokens at once.

    Each view salts its hashes, so one table can count the tokens of all views without mixing them up.
    """
    found = Bags(np.empty(0, np.int64), {name: [] for name in fields}, {name: [] for name in fields})
    by_cut = defaultdict[Callable, list[_Cells]](list)  # a small group then pays for few calls
    for name, kind in fields.items():
        if kind in _VIEWS[version]:
            clean, views = _VIEWS[version][kind]
            items, *occurrences = _items(values[name].cells)
            texts = [item or "" for item in items]
            cleaned = found.cleaned[name] = (
                list(map(clean, texts)) if kind in NORMAL_FORMS else cleaned_all(clean, texts)
            )
            for view, (cut, rewrite) in views.items():
                by_cut[cut].append(
                    _Cells(name, view, list(map(rewrite, cleaned)) if rewrite else cleaned, *occurrences)
                )
    if not (all_cells := list(chain.from_iterable(by_cut.values()))):
        return found
    cell_counts = np.array([len(cells.texts) for cells in all_cells])
    holders, hashes = _hashed(by_cut)
    salts = _salts(tuple(f"{cells.field}/{cells.view}" for cells in all_cells)).repeat(cell_counts)
    vocabulary, ranks = distinct((hashes ^ salts[holders]).view(np.int64))
    # An owner is one value in one view, and has a cell for each item.
    starts = offsets_of(np.array([len(values[cells.field].cells) for cells in all_cells]))
    owners = np.concatenate([cells.rows + start for cells, start in zip(all_cells, starts, strict=False)])
    cell = np.concatenate(
        [cells.places + start for cells, start in zip(all_cells, offsets_of(cell_counts), strict=False)]
    )
    sizes = np.bincount(holders, minlength=len(salts))
    # One integer for each pair sorts many times faster than two.
    keys = sorted_distinct(owners.repeat(sizes[cell]) << 32 | ranks[spans(offsets_of(sizes)[cell], sizes[cell])])
    owners, tokens = keys >> 32, keys & 2**32 - 1
    bounds = zip(all_cells, starts, pairwise(owners.searchsorted(starts)), strict=False)
    by_view = {cells[:2]: (owners[first:end] - start, tokens[first:end]) for cells, start, (first, end) in bounds}
    by_field = {name: [by_view[name, view] for view in view_names(kind)] for name, kind in fields.items()}
    return Bags(vocabulary, by_field, found.cleaned)


def _items(cells: pa.Array) -> tuple[list[str | None], np.ndarray, np.ndarray]:
    """Return the values, or the distinct list items. Also each occurrence's row, and its place among them."""
    if not pa.types.is_nested(cells.type):
        return cells.to_pylist(), np.arange(len(cells)), np.arange(len(cells))
    items, offsets = flattened(cells)
    encoded = items.dictionary_encode(null_encoding="encode")
    rows = np.arange(len(cells)).repeat(offsets[1:] - offsets[:-1])
    return encoded.dictionary.to_pylist(), rows, encoded.indices.to_numpy()


@lru_cache(maxsize=64)
def _salts(views: tuple[str, ...]) -> np.ndarray:
    return hash_strings(pa.array(views))


def _hashed(by_cut: Mapping[Callable, list[_Cells]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell number and the hash of every token, in the order of the cells."""
    holders, hashes, start = [], [], 0
    for cut, of_views in by_cut.items():
        texts = _Texts.of(chain.from_iterable(cells.texts for cells in of_views))
        owners, tokens = cut(texts)
        holders.append(owners + start)
        hashes.append(tokens)
        start += len(texts.owners)
    return np.concatenate(holders), np.concatenate(hashes)
