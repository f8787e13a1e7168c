"""Fits a transform spec to a table on Spark. Only statistics and a capped number of categories reach the driver."""

from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from groupcheck.compute.spark.queries import aggregate
from groupcheck.config import FieldConfig
from groupcheck.errors import InputError
from groupcheck.store.schemas import field_column
from groupcheck.tables import values
from groupcheck.tabular.config import Data
from groupcheck.tabular.transform import TABLE_PARSING, Column
from groupcheck.tabular.transform_spec import MAX_CODES, Treatment


def fit_columns(
    table: DataFrame, treatments: dict[str, Treatment], fields: dict[str, FieldConfig], data: Data
) -> list[Column]:
    """Fit a Column for each of `fields`. `table` must hold those columns, already parsed as the fields say."""
    for name in fields:
        if treatments[name].omit:
            table = table.where(F.col(field_column(name)).isNotNull())
    figures = {
        f"{key} {name}": figure
        for name, field in fields.items()
        for key, figure in _figures(F.col(field_column(name)), treatments[name], field).items()
    }
    statistics = aggregate(table, figures | {"rows": F.count("*")})
    if not statistics["rows"]:
        raise InputError(f"{data.path} holds no rows, or data.transform.omit leaves none. Check the file.")
    categories = _categories(table, [name for name in fields if treatments[name].recode])

    columns = []
    for name, field in fields.items():
        treatment = treatments[name]
        figure: dict[str, Any] = {key: statistics.get(f"{key} {name}") for key in _KEYS}
        if not figure["filled"] and not (treatment.impute and treatment.impute.value is not None and not treatment.bin):
            raise InputError(f'"{name}" is empty in every row. Leave it out of the input\'s columns.')
        if field.is_list and figure["lowest"] != figure["highest"]:
            raise InputError(
                f'"{name}" holds lists of {figure["lowest"]} to {figure["highest"]} numbers. Make them one length.'
            )
        if treatment.bin and not np.isfinite([figure["lowest"], figure["highest"]]).all():
            raise InputError(f'"{name}" holds an infinite number. Fix it, or leave it empty.')
        impute = _imputed(name, treatment, field, figure["usual"])
        fitted = {
            "length": figure["highest"] if field.is_list else None,
            "categories": sorted({*categories[name], *([str(impute)] if impute else [])}) if treatment.recode else None,
            "edges": _edges(treatment, figure),
            "buckets": data.transform.k if treatment.hash else None,
        }
        columns.append(Column(name=name, dummycode=treatment.dummycode, omit=treatment.omit, impute=impute, **fitted))
    return columns


_KEYS = ("filled", "lowest", "highest", "quantiles", "usual")


def _figures(column: SparkColumn, treatment: Treatment, field: FieldConfig) -> dict[str, SparkColumn]:
    figures = {"filled": F.count(column)}
    if field.is_list or treatment.bin:
        measured = F.array_size(column) if field.is_list else column
        figures |= {"lowest": F.min(measured), "highest": F.max(measured)}
    if treatment.bin and treatment.bin.method == "equi-height":
        figures["quantiles"] = F.percentile_approx(column, np.linspace(0, 1, treatment.bin.numbins + 1).tolist())
    if treatment.impute and treatment.impute.method != "constant":
        figures["usual"] = (
            F.avg(column) if treatment.impute.method == "global_mean" else F.mode(column, deterministic=True)
        )
    return figures


def _imputed(name: str, treatment: Treatment, field: FieldConfig, usual: Any) -> str | float | None:
    if treatment.impute and treatment.impute.value is not None:
        constant = treatment.impute.value
        if not treatment.is_text and not isinstance(constant, str):
            return float(constant)
        key = f"data.transform.impute, for {name}"
        return values.parse(pa.array([str(constant)]), field, key, TABLE_PARSING)[0].as_py()
    # The last digits of a mean depend on the order of its sum, and a resumed run must find the same data.
    return float(f"{usual:.12g}") if isinstance(usual, float) else usual


def _edges(treatment: Treatment, figure: dict[str, Any]) -> list[float] | None:
    if not treatment.bin:
        return None
    inner = figure["quantiles"] or np.linspace(figure["lowest"], figure["highest"], treatment.bin.numbins + 1).tolist()
    return [figure["lowest"], *inner[1:-1], figure["highest"]]


def _categories(table: DataFrame, names: list[str]) -> dict[str, list[str]]:
    if not names:
        return {}
    cells = table.select(F.posexplode(F.array(*map(field_column, names)))).dropna().distinct()
    for at, count in sorted(cells.groupBy("pos").count().collect()):
        if count > MAX_CODES:
            raise InputError(
                f'"{names[at]}" has {count:,} categories, and recode takes {MAX_CODES:,} at most. Hash it instead.'
            )
    found = dict(map(tuple, cells.groupBy("pos").agg(F.collect_list("col")).collect()))
    return {name: found.get(at, []) for at, name in enumerate(names)}
