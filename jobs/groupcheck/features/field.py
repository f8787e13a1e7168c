"""The fields of many records, prepared once for all the comparisons that need them.

Duplicates share most of their values, so each distinct value is tokenised, weighed and compared only once.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.hashing import mix, offsets_of, spans, whole
from groupcheck.config import FieldType
from groupcheck.features.encoder import encode
from groupcheck.features.state import FeatureState
from groupcheck.features.tokens import Values, bags, distinct_values
from groupcheck.store.schemas import field_column
from groupcheck.tables.normal_forms import NORMAL_FORMS


class View(NamedTuple):
    """One tokenisation of a field, such as its words or its trigrams. There is an entry for each row and token."""

    rows: np.ndarray  # ascending
    tokens: np.ndarray
    columns: np.ndarray  # each token's number among those of all the fields that were prepared together
    counts: np.ndarray  # how many records held it in training
    rarity: np.ndarray  # its inverse document frequency

    def take(self, entries: np.ndarray) -> "View":
        return View(*(column[entries] for column in self))


class Field(NamedTuple):
    kind: FieldType
    values: Values
    views: list[View]  # their rows are places in `values`
    cleaned: list[str]  # each value without case and punctuation, unless the values are lists
    # The rest have a row for each record.
    codes: np.ndarray  # its place in `values`
    present: np.ndarray
    hashes: np.ndarray  # equal for values that compare as equal, and 0 for an empty one
    vectors: np.ndarray | None  # a vector field's values, or the encoded text; zero where the value is empty

    def take(self, records: np.ndarray) -> "Field":
        vectors = None if self.vectors is None else self.vectors[records]
        by_record = self.codes[records], self.present[records], self.hashes[records], vectors
        return Field(self.kind, self.values, self.views, self.cleaned, *by_record)

    def summed(self, view: View, weights: np.ndarray | None = None) -> np.ndarray:
        """For each record, the total weight of its tokens, or their number."""
        return np.bincount(view.rows, weights, len(self.values.cells))[self.codes]

    def by_record(self, view: View, records: np.ndarray | None = None) -> View:
        """The view with records for rows: all of them, or these."""
        records = np.arange(len(self.codes)) if records is None else records
        sizes, codes = np.bincount(view.rows, minlength=len(self.values.cells)), self.codes[records]
        return view.take(spans(offsets_of(sizes)[codes], sizes[codes]))._replace(rows=records.repeat(sizes[codes]))

    @property
    def numbers(self) -> np.ndarray:
        """Each record's value in a field of numbers, or 0."""
        return self.values.cells.fill_null(0).to_numpy()[self.codes]


def fields_of(records: pa.Table, state: FeatureState, encoded: Mapping[str, np.ndarray] | None = None) -> list[Field]:
    """Prepare the model's fields of checked records. Texts are encoded, unless that is given."""
    return prepare_fields({name: whole(records[field_column(name)]) for name in state.fields}, state, encoded)


def prepare_fields(
    columns: Mapping[str, pa.Array], state: FeatureState, encoded: Mapping[str, np.ndarray] | None = None
) -> list[Field]:
    if encoded is None:
        encoded = {name: encode(encoder.source, columns[name]) for name, encoder in state.encoders.items()}
    kinds, real = {name: state.fields[name] for name in columns}, state.not_placeholders if state.version > 1 else None
    values = distinct_values(kinds, columns, real)
    found = bags(kinds, values, state.version)
    counts = state.counts_of(found.vocabulary)
    rarity, mixed, fields = state.rarity_of(counts), mix(found.vocabulary), []
    for name, kind in kinds.items():
        views = [View(rows, found.vocabulary[at], at, counts[at], rarity[at]) for rows, at in found.by_field[name]]
        cells, codes = values[name]
        filled = pc.is_valid(cells).to_numpy(zero_copy_only=False) if cells.null_count else np.ones(len(cells), bool)
        if kind in NORMAL_FORMS:  # a value that cannot be read is empty
            filled = np.fromiter(map(bool, found.cleaned[name]), bool, len(cells))
        present, vectors = filled[codes], _matrix(cells, filled) if kind == "vector" else None
        hashes = (_hashes(kind, cells, views, mixed, vectors) * filled)[codes]
        if name in encoded:
            vectors = encoded[name] * present[:, None]  # zeroes placeholders, which were encoded like any text
        fields.append(Field(kind, values[name], views, found.cleaned[name], codes, present, hashes, vectors))
    return fields


def _hashes(
    kind: FieldType, cells: pa.Array, views: list[View], mixed: np.ndarray, vectors: np.ndarray | None
) -> np.ndarray:
    """`mixed` holds each token of the vocabulary, scrambled."""
    hashes = np.zeros(len(cells), np.uint64)
    for view in views:
        np.add.at(hashes, view.rows, mixed[view.columns])
    if kind == "number":
        hashes += mix((cells.to_numpy(zero_copy_only=False) + 0.0).view(np.uint64))
    if vectors is not None:
        hashes += mix((vectors + 0.0).view(np.uint64) ^ mix(np.arange(vectors.shape[1]))).sum(axis=1)
    return hashes


def _matrix(vectors: pa.Array, present: np.ndarray) -> np.ndarray:
    flat = vectors.flatten().to_numpy()
    matrix = np.zeros((len(vectors), len(flat) // max(present.sum(), 1)))
    matrix[present] = flat.reshape(present.sum(), matrix.shape[1])
    return matrix
