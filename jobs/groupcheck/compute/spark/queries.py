"""Small helpers for querying a DataFrame: blank values, named aggregates, and example rows for messages."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from groupcheck.grouping.faults import EXAMPLES, examples_text


def is_blank(name: str) -> Column:
    return F.coalesce(F.col(name), F.lit("")) == ""


def aggregate(frame: DataFrame, figures: dict[str, Column]) -> dict:
    """Compute several aggregates in one query, and return their values by name."""
    return dict(zip(figures, frame.agg(*figures.values()).collect()[0], strict=True))


def as_dict(frame: DataFrame) -> dict:
    """Collect a small table of keys and values."""
    return {row[0]: row[1] for row in frame.collect()}


def examples(frame: DataFrame) -> str:
    """Describe the rows for an error message: how many there are, and the first few in sorted order."""
    return examples_text(frame.count(), frame.orderBy(frame.columns).take(EXAMPLES))
