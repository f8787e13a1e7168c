"""Telling data sets apart by their records. Paths change from day to day, and two data sets may have the same ids.

A sample holds, for some records, a digest of each value. It has 16 bits, which is too few to give the value back.
"""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from statistics import mean
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.store import storage
from groupcheck.store.outputs import CHECKED_RECORDS
from groupcheck.store.parquet import open_part
from groupcheck.store.schemas import field_column

Sample = dict[str, list[int]]
_SIZE, _MOST_VALUES = 100, 50
_ENOUGH_FOUND = 20  # each further record could cost the reading of a whole row group


def digests_of(record_id: str, values: Iterable[Any]) -> list[int]:
    """They do not depend on the names or the order of the fields, nor on letter case and punctuation."""
    items = (item for value in values for item in (value if isinstance(value, list) else [value]) if item is not None)
    texts = {_plain(item) for item in items} - {"", _plain(record_id)}
    return sorted({zlib.crc32(text.encode()) & 0xFFFF for text in texts})[:_MOST_VALUES]


def _plain(value: Any) -> str:
    return "".join(filter(str.isalnum, str(value).casefold()))


class Records:
    """The checked records of a run, read without Spark and only as far as is needed."""

    def __init__(self, folder: str) -> None:
        self._files = storage.data_files(folder)

    @classmethod
    def of_run(cls, working_path: str) -> "Records | None":
        return cls(folder) if storage.exists(folder := f"{working_path}/{CHECKED_RECORDS}") else None

    def sample(self) -> Sample:
        return self._digests(None)

    def likeness(self, sample: Sample) -> float | None:
        """The share of the sample's values that the records of the same ids have here. None if there are none."""
        counts = Counter(digest for digests in sample.values() for digest in digests)
        # Such as the country, in which records of two data sets agree as well.
        common = {digest for digest, count in counts.items() if count > max(len(sample) / 4, 2)}
        both = [({*sample[record]} - common, {*now} - common) for record, now in self._digests(sample).items()]
        shares = [len(then & now) / min(len(then), len(now)) for then, now in both if then and now]
        return mean(shares) if shares else None

    def present(self, ids: Collection[str]) -> set[str]:
        return {record for rows in self._rows(ids, with_fields=False) for record in rows["record_id"].to_pylist()}

    def _digests(self, ids: Collection[str] | None) -> Sample:
        found: Sample = {}
        for rows in self._rows(ids, with_fields=True):
            for record, *values in zip(*rows.slice(0, _SIZE).to_pydict().values(), strict=True):
                found[record] = digests_of(record, values)
            if len(found) >= _ENOUGH_FOUND:
                break
        return found

    def _rows(self, ids: Collection[str] | None, with_fields: bool) -> Iterator[pa.Table]:
        wanted = None if ids is None else pa.array(list(ids), pa.string())
        for file in self._files:
            with open_part(file) as parquet:
                fields = [field.name for field in parquet.schema_arrow if with_fields and _is_digested(field)]
                for group in range(parquet.num_row_groups):
                    found = parquet.read_row_group(group, ["record_id"])["record_id"]
                    is_wanted = pc.is_valid(found) if wanted is None else pc.is_in(found, wanted)
                    if pc.any(is_wanted).as_py():
                        yield parquet.read_row_group(group, ["record_id", *fields]).filter(is_wanted)


def _is_digested(field: pa.Field) -> bool:
    is_vector = pa.types.is_list(field.type) and pa.types.is_floating(field.type.value_type)
    return field.name.startswith(field_column("")) and not is_vector
