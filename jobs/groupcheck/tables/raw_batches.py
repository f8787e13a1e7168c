"""The form that every file reader produces: Arrow batches of the wanted columns, as text or lists.

Ids are checked and keys are normalised here, but fields stay unparsed ("raw") until `values` gets them. Anything worth
reporting is counted in `Findings`, for `findings.review`.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import NoneType
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.tables import identifiers
from groupcheck.tables.arrow_text import array_of, matching
from groupcheck.tables.cells import HoldsObjects, dotted_paths, find_cell, find_cells, raw_cells, text_of
from groupcheck.tables.partitions import PartitionValues
from groupcheck.tables.values import joined_point, split_lists, stripped
from groupcheck.tables.wanted_columns import WantedColumn
from groupcheck.tables.whole_numbers import FLOAT_MARKS, FLOAT_SPELLING

NAMES_SHOWN = 40
# A key that may be a float or have a thousands mark, or that Arrow and Python may lower in different ways.
_UNUSUAL_KEY = r"^-?[0-9].*[.,+]|[^\x00-\x7f]"

Finding = Literal["found", "other column", "marker", "thousands", "float ids", "totals"]
# Counts keyed by (kind, column, value), with "" for a part that does not apply. It stays small however large the table.
Findings = Counter[tuple[Finding, str, str]]


class Rows(NamedTuple):
    """Some rows of a file."""

    raw: pa.RecordBatch  # the wanted columns
    written: pa.RecordBatch | list[dict[str, Any]]  # as the file has them; JSON that Arrow cannot hold is objects
    unnamed: Collection[int] = ()  # the places of the CSV columns that have no name in the header


def field_of(want: WantedColumn) -> FieldConfig:
    return want.field or FieldConfig(type="set" if want.is_list else "text")


def raw_type(want: WantedColumn) -> pa.DataType:
    if not want.is_list:
        return pa.string()
    return pa.list_(pa.float64() if field_of(want).type == "vector" else pa.string())


def raw_schema(wanted: Sequence[WantedColumn]) -> pa.Schema:
    return pa.schema({want.alias: raw_type(want) for want in wanted})


class RawColumns:
    """Builds the raw batches of one file.

    `origin` names the file in messages, and `outer` holds the values of its partition columns.
    """

    def __init__(self, wanted: Sequence[WantedColumn], origin: str, outer: PartitionValues, findings: Findings) -> None:
        self.wanted, self.origin, self.outer, self.findings = wanted, origin, outer, findings
        self._schema = raw_schema(wanted)
        self._spellings: dict[str, set[str]] = {want.alias: set() for want in wanted}
        self._has_listed_names = False

    def of_rows(self, rows: Sequence[Mapping[str, Any]]) -> pa.RecordBatch:
        if rows:
            self.list_names(dotted_paths(rows[0]))
        keys = set[str]().union(*rows)
        return self.batch([self._from_rows(rows, keys, want) for want in self.wanted], len(rows))

    def batch(self, columns: Sequence[pa.Array | None], rows: int) -> pa.RecordBatch:
        """Assemble a raw batch from one array per wanted column, each of its raw type or of text.

        None stands for a column that the file lacks, which is filled with the partition value of that name, or else
        with nulls.
        """
        finished = []
        for want, column in zip(self.wanted, columns, strict=True):
            folder, value = find_cell(self.outer, want.name) if column is None and want.name else (None, None)
            if column is not None or folder:
                self.findings["found", want.alias, ""] = 1
            column = pa.repeat(pa.scalar(value, pa.string()), rows) if column is None else column
            finished.append(self._finished(column, want))
        for want, column in zip(self.wanted, finished, strict=True):
            if want.longitude_of:
                place = self._schema.get_field_index(want.longitude_of)
                points = map(joined_point, finished[place].to_pylist(), column.to_pylist())
                finished[place] = pa.array(points, pa.string())
        return pa.record_batch(finished, schema=self._schema)

    def list_names(self, names: Any) -> None:
        """Note the file's column names, to list in the error if a wanted column turns out to be in no file."""
        if not self._has_listed_names:
            self._has_listed_names = True
            self.findings.update(("other column", name, "") for name in list(names)[:NAMES_SHOWN])

    def of_cells(self, cells: Sequence[Any], want: WantedColumn) -> pa.Array:
        field = field_of(want)
        with self._naming(want):
            if want.role == "documents":
                raw: Sequence = [
                    cell if cell is None or type(cell) is str else json.dumps(cell, default=text_of) for cell in cells
                ]
            elif want.role and not set(map(type, cells)) <= {str, int, NoneType}:
                raw = [cell if type(cell) is str else identifiers.id_text(cell, want.key) for cell in cells]
            else:
                raw = raw_cells(cells, field)
        return array_of(raw, raw_type(want))

    def holds_objects(self, want: WantedColumn, key: Any) -> InputError:
        example = f', such as "{want.name}.{key}"' if key else ""
        return InputError(
            f'"{want.name}" in {self.origin} holds objects. In {want.key}, name one of their keys{example}.'
        )

    @contextmanager
    def _naming(self, want: WantedColumn) -> Iterator[None]:
        try:
            yield
        except HoldsObjects as error:
            raise self.holds_objects(want, error.key) from None
        except ValueError as error:
            raise InputError(f"{want.key}: {error}") from None

    def _from_rows(self, rows: Sequence[Mapping[str, Any]], keys: Collection, want: WantedColumn) -> pa.Array | None:
        if want.name is None or (found := find_cells(rows, keys, want.name)) is None:
            return None
        spelled, cells = found
        spellings = self._spellings[want.alias]
        spellings |= spelled
        if len(spellings) > 1:  # they could be two different columns, each missing from some rows
            first, second, *_ = sorted(spellings, key=lambda name: (name != want.name, name))
            raise InputError(
                f'In {self.origin}, some rows have "{first}" and others "{second}". Spell them all one way.'
            )
        return self.of_cells(cells, want)

    def _finished(self, column: pa.Array, want: WantedColumn) -> pa.Array:
        if want.is_list and column.type == pa.string():
            if field_of(want).type != "vector":
                return split_lists(column, field_of(want))
            encoded = column.dictionary_encode()
            return self.of_cells(encoded.dictionary.to_pylist(), want).take(encoded.indices)
        if want.role == "key":
            return self._keys(column, want)
        if want.role == "id":
            for float_id in column.filter(matching(column, f"^{FLOAT_SPELLING}$", FLOAT_MARKS)).unique().to_pylist():
                identifiers.id_text(float_id, want.key)
                self.findings["float ids", "", ""] = 1
        # Trim now, so that the search for the decimal mark or the date order sees the same text as the parser.
        return pc.utf8_trim_whitespace(column) if field_of(want).type in ("number", "date") else column

    def _keys(self, column: pa.Array, want: WantedColumn) -> pa.Array:
        encoded, keys = column.dictionary_encode(), list[str | None]()
        trimmed = stripped(encoded.dictionary)
        unusual = pc.or_(
            pc.match_substring_regex(trimmed, _UNUSUAL_KEY),
            pc.is_in(pc.ascii_lower(trimmed), pa.array([*want.markers, ""])),
        )
        counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(trimmed))[np.asarray(unusual)]
        for written, count in zip(encoded.dictionary.filter(unusual).to_pylist(), counts.tolist(), strict=True):
            key = identifiers.key_text(written, want.key)
            if shape := identifiers.thousands_shape(written.strip()):
                self.findings["thousands", want.alias, shape] = 1
            if is_marker := key.lower() in want.markers and bool(key):
                self.findings["marker", want.alias, key] += count
            keys.append(None if is_marker else key or None)
        return pc.replace_with_mask(trimmed, unusual, pa.array(keys, pa.string())).take(encoded.indices)
