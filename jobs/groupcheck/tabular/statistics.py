"""Exact statistics of a table's columns, so that none depends on the partitions or on the order of the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groupcheck.compute.arrow import first_within, grouped, tuples_in, with_columns
from groupcheck.compute.hashing import mix, whole
from groupcheck.compute.job import Job
from groupcheck.compute.stage import PartitionNumber, Routed, Table, View

_SAMPLED = 1000  # values of a column, which cut it into ranges for the tasks
_COUNTS = pa.schema({"column": pa.string(), "text": pa.string(), "ordinal": pa.int64(), "count": pa.int64()})


class Summary(NamedTuple):
    """Of a column's values or, if those are lists, of their lengths. Text has only `filled`."""

    filled: int
    lowest: float = np.inf
    highest: float = -np.inf
    total: Fraction = Fraction()  # of the finite numbers


def summaries(job: Job, table: Table) -> dict[str, Summary]:
    parts = job.map(lambda rows: {name: _summary(rows[name].drop_null()) for name in rows.column_names}, table)
    found = {name: zip(*(part[name] for part in parts), strict=True) for name in parts[0]}
    return {
        name: Summary(sum(filled), min(low), max(high), sum(total, Fraction()))
        for name, (filled, low, high, total) in found.items()
    }


class ValueCounts:
    """How often each value occurs in each of some columns. The counts stay with the tasks."""

    def __init__(self, job: Job, table: Table, names: Sequence[str]) -> None:
        def counted(rows: pa.Table) -> pa.Table:
            return pa.concat_tables([_COUNTS.empty_table(), *(_counts(name, rows[name]) for name in names)])

        self._job = job
        self._counts = job.aggregate(View(counted, table), ["column", "text", "ordinal"], {"count": ("count", "sum")})

    def distinct(self, names: Sequence[str]) -> Counter[str]:
        return self._job.total(lambda rows: _sums(rows, "count"), self._of(names))

    def texts(self, names: Sequence[str]) -> dict[str, list[str]]:
        """All the distinct values, so ask `distinct` first."""
        found = self._job.collect(self._of(names))
        return {name: _of_column(found, name)["text"].to_pylist() for name in names}

    def modes(self, names: Sequence[str]) -> dict[str, str | float]:
        """Of values that are equally common, the smallest."""
        choose = partial(first_within, key=["column"], order=["-count", "text", "ordinal"])
        found = tuples_in(self._job.best(self._of(names), choose), ["column", "text", "ordinal"])
        return {name: _numbers([ordinal])[0] if text is None else text for name, text, ordinal in found}

    def at_ranks(self, ranks: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
        """The numbers at these ascending places, from 1, of each sorted column. Each task sorts one range of them."""
        job, counts = self._job, self._of(list(ranks))
        sample = job.best(counts, _sampled)
        cuts = {name: np.sort(_of_column(sample, name)["ordinal"].to_numpy()) for name in ranks}
        partitions = job.partitions

        def by_range(rows: pa.Table) -> Routed:
            parts = {name: _of_column(rows, name) for name in ranks}
            to = [
                cuts[name].searchsorted(part["ordinal"]) * partitions // (len(cuts[name]) + 1)
                for name, part in parts.items()
            ]
            return Routed(pa.concat_tables(parts.values()), np.concatenate(to))

        ranges = job.map(by_range, counts)
        numbers, sizes = job.map(lambda rows, number: (number, _sums(rows, "sum")), ranges, PartitionNumber())
        before = {name: np.cumsum([0, *(size.get(name, 0) for size in sizes)]) for name in ranks}

        def picked(rows: pa.Table, number: int) -> dict[str, list[float]]:
            found = {}
            for name, wanted in ranks.items():
                part, (start, end) = (
                    _of_column(rows, name).sort_by("ordinal"),
                    before[name][numbers.index(number) :][:2],
                )
                places = np.cumsum(part["count"]).searchsorted(wanted[(start < wanted) & (wanted <= end)] - start)
                found[name] = _numbers(part["ordinal"].to_numpy()[places])
            return found

        found = job.map(picked, ranges, PartitionNumber())
        return {name: [number for part in found for number in part[name]] for name in ranks}

    def _of(self, names: Sequence[str]) -> View:
        return View(lambda rows: rows.filter(pc.field("column").isin(pa.array(names, pa.string()))), self._counts)


def _summary(values: pa.ChunkedArray) -> Summary:
    if not len(values) or pa.types.is_string(values.type):
        return Summary(len(values))
    numbers = (pc.list_value_length(values) if pa.types.is_list(values.type) else values).to_numpy()
    return Summary(len(values), numbers.min().item(), numbers.max().item(), _exact_sum(numbers[np.isfinite(numbers)]))


def _exact_sum(numbers: np.ndarray) -> Fraction:
    """Add up the mantissas of each exponent, in halves that cannot overflow."""
    mantissas, exponents = np.frexp(numbers.astype(np.float64))
    high, low = np.divmod((mantissas * 2**53).astype(np.int64), 2**26)
    halves = pa.table({"exponent": exponents, "high": high, "low": low})
    sums = tuples_in(grouped(halves, ["exponent"], {"high": ("high", "sum"), "low": ("low", "sum")}))
    return sum(((upper * 2**26 + lower) * Fraction(2) ** (power - 53) for power, upper, lower in sums), Fraction())


def _counts(name: str, column: pa.ChunkedArray) -> pa.Table:
    values = whole(column).drop_null()
    is_text = pa.types.is_string(values.type)
    # Adding 0 turns -0.0 into 0.0.
    found, counts = pc.value_counts(values if is_text else _in_order((values.to_numpy() + 0).view(np.int64))).flatten()
    keys = [found, pa.repeat(0, len(found))] if is_text else [pa.nulls(len(found), pa.string()), found]
    return pa.table([pa.repeat(name, len(found)), *keys, counts], _COUNTS.names)


def _in_order(bits: np.ndarray) -> np.ndarray:
    """Turn the bits of floats into ordinals, which sort as the floats do and can be a shuffle's key, or back."""
    return bits ^ (bits >> 63 & 2**63 - 1)


def _numbers(ordinals: Sequence[int] | np.ndarray) -> list[float]:
    return _in_order(np.array(ordinals, np.int64)).view(np.float64).tolist()


def _sampled(counts: pa.Table) -> pa.Table:
    return first_within(
        with_columns(counts, {"draw": mix(counts["ordinal"].to_numpy())}), ["column"], ["draw"], _SAMPLED
    )


def _sums(counts: pa.Table, how: str) -> dict[str, int]:
    return dict(tuples_in(grouped(counts, ["column"], {"figure": ("count", how)})))


def _of_column(counts: pa.Table, name: str) -> pa.Table:
    return counts.filter(pc.equal(counts["column"], name))
