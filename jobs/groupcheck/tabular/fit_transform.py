"""Fits a transform spec to a table. Only statistics and a capped number of categories reach the driver."""

from typing import Any

import numpy as np
import pyarrow as pa

from groupcheck.compute.job import Job
from groupcheck.compute.stage import Table, View
from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.tables import values
from groupcheck.tabular.config import Data
from groupcheck.tabular.statistics import Summary, ValueCounts, summaries
from groupcheck.tabular.transform import TABLE_PARSING, Column
from groupcheck.tabular.transform_spec import MAX_CODES, Treatment


def fit_columns(
    job: Job, table: Table, treatments: dict[str, Treatment], fields: dict[str, FieldConfig], data: Data
) -> list[Column]:
    """Fit a Column for each of `fields`. `table` must hold those columns, already parsed as the fields say."""
    treatments = {name: treatments[name] for name in fields}

    def kept(rows: pa.Table) -> pa.Table:
        for name in (name for name, treatment in treatments.items() if treatment.omit):
            rows = rows.filter(rows[name].is_valid())
        return rows.select(list(fields))

    table = View(kept, table)
    if not sum(job.map(len, table)):
        raise InputError(f"{data.path} holds no rows, or data.transform.omit leaves none. Check the file.")
    summary = summaries(job, table)
    for name, field in fields.items():
        _check(name, treatments[name], field, summary[name])

    recoded = [name for name, treatment in treatments.items() if treatment.recode]
    by_mode = [name for name, each in treatments.items() if each.impute and each.impute.method == "global_mode"]
    ranks = {
        name: np.ceil(np.linspace(0, 1, treatment.bin.numbins + 1)[1:-1] * summary[name].filled).astype(np.int64)
        for name, treatment in treatments.items()
        if treatment.bin and treatment.bin.method == "equi-height"
    }
    counts = ValueCounts(job, table, list(dict.fromkeys([*recoded, *by_mode, *ranks])))
    categories = _categories(counts, recoded) if recoded else {}
    modes = counts.modes(by_mode) if by_mode else {}
    quantiles = counts.at_ranks(ranks) if ranks else {}

    columns = []
    for name, field in fields.items():
        treatment = treatments[name]
        impute = _imputed(name, treatment, field, summary[name], modes.get(name))
        fitted: dict[str, Any] = {
            "length": summary[name].highest if field.is_list else None,
            "categories": sorted({*categories[name], *([str(impute)] if impute else [])}) if treatment.recode else None,
            "edges": _edges(treatment, summary[name], quantiles.get(name)),
            "buckets": data.transform.k if treatment.hash else None,
        }
        columns.append(Column(name=name, dummycode=treatment.dummycode, omit=treatment.omit, impute=impute, **fitted))
    return columns


def _check(name: str, treatment: Treatment, field: FieldConfig, summary: Summary) -> None:
    if not summary.filled and not (treatment.impute and treatment.impute.value is not None and not treatment.bin):
        raise InputError(f'"{name}" is empty in every row. Leave it out of the input\'s columns.')
    if field.is_list and summary.lowest != summary.highest:
        raise InputError(
            f'"{name}" holds lists of {summary.lowest} to {summary.highest} numbers. Make them one length.'
        )
    if treatment.bin and not np.isfinite([summary.lowest, summary.highest]).all():
        raise InputError(f'"{name}" holds an infinite number. Fix it, or leave it empty.')


def _imputed(
    name: str, treatment: Treatment, field: FieldConfig, summary: Summary, mode: str | float | None
) -> str | float | None:
    if not treatment.impute:
        return None
    if (constant := treatment.impute.value) is not None:
        if not treatment.is_text and not isinstance(constant, str):
            return float(constant)
        key = f"data.transform.impute, for {name}"
        return values.parse(pa.array([str(constant)]), field, key, TABLE_PARSING)[0].as_py()
    usual = float(summary.total / summary.filled) if mode is None else mode
    # A row's split rests on its encoded values, and earlier releases kept 12 digits.
    return float(f"{usual:.12g}") if isinstance(usual, float) else usual


def _edges(treatment: Treatment, summary: Summary, quantiles: list[float] | None) -> list[float] | None:
    if not treatment.bin:
        return None
    inner = quantiles or np.linspace(summary.lowest, summary.highest, treatment.bin.numbins + 1)[1:-1].tolist()
    return [summary.lowest, *inner, summary.highest]


def _categories(counts: ValueCounts, names: list[str]) -> dict[str, list[str]]:
    distinct = counts.distinct(names)
    for name in names:
        if distinct[name] > MAX_CODES:
            raise InputError(
                f'"{name}" has {distinct[name]:,} categories, and recode takes {MAX_CODES:,} at most. Hash it instead.'
            )
    return counts.texts(names)
