"""The part of `groupcheck check` that lists each field's placeholders, and values common enough to be placeholders."""

from collections.abc import Callable
from typing import NamedTuple

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from groupcheck.config import Config, FieldConfig
from groupcheck.console import log
from groupcheck.features.state import FeatureState
from groupcheck.store.schemas import field_column
from groupcheck.tables import placeholders
from groupcheck.tables.whole_numbers import as_whole_number

LISTED = 6  # how many of a field's commonest placeholders are looked at, and how many of its other values
SHOWN_CHARACTERS = 60
# A value is unusually common if it is in at least _FEWEST_GROUPS groups, and _TIMES as many as the last value listed.
_FEWEST_GROUPS, _TIMES = 10, 5
KNOWN_PLACEHOLDERS = frozenset([*placeholders.ANY_CASE, *placeholders.DATES])


class CommonValue(NamedTuple):
    field: int  # its position
    value: str
    records: int
    groups: int


def report_common_values(
    find: Callable[[dict[str, FieldConfig]], list[CommonValue]], config: Config, model: FeatureState | None
) -> None:
    fields = {name: field for name, field in config.fields.items() if field.type != "vector"}
    rows = find(fields) if fields else []
    real = model.not_placeholders if model else config.not_placeholders
    for position, (name, field) in enumerate(fields.items()):
        is_placeholder = placeholders.placeholder_test(field.type, real.get(name, ()))
        of_field = sorted((row for row in rows if row.field == position), key=lambda row: (-row.groups, row.value))
        if known := [row for row in of_field if is_placeholder(row.value)]:
            listed = ", ".join(f"{row.value!r} in {row.records:,} records" for row in known)
            if model and model.version == 1:
                log.warning(
                    f"warning: this older model takes the placeholders in {name} for values: {listed}. "
                    f"Train again, or list them in fields.{name}.placeholders."
                )
            else:
                log.info(f"  {name}: placeholders, compared as empty: {listed}")
        if field.placeholders:
            log.info(f"  {name}: declared placeholders, read as empty: {', '.join(map(repr, field.placeholders))}")
        others = [row for row in of_field if row not in known][:LISTED]
        # A column of few values, such as a gender, has no such thing as an unusually common one.
        least = max(_FEWEST_GROUPS, _TIMES * others[-1].groups) if len(others) == LISTED else None
        if least and field.type != "category" and (common := [row for row in others if row.groups >= least]):
            listed = ", ".join(f"{as_whole_number(row.value)!r} in {row.records:,} records" for row in common)
            log.warning(
                f"warning: {name} has unusually common values: {listed}. "
                f"If one stands for a missing value, list it in fields.{name}.placeholders."
            )


def commonest(members: DataFrame, fields: dict[str, FieldConfig]) -> list[CommonValue]:
    """Find each field's commonest values.

    They are ranked by groups, not records, because the records of one large entity rightly share their values.
    """
    lists = [
        F.array_distinct(field_column(name)) if field.is_list else F.array(F.col(field_column(name)).cast("string"))
        for name, field in fields.items()
    ]
    cells = members.select("group_id", F.posexplode(F.array(*lists)).alias("field", "items"))
    cells = cells.select("group_id", "field", F.explode(F.array_compact("items")).alias("value"))
    counts = cells.groupBy("field", "value").agg(
        F.count("*").alias("records"), F.count_distinct("group_id").alias("groups")
    )
    is_known = F.lower("value").isin(*sorted(KNOWN_PLACEHOLDERS))
    place = F.row_number().over(Window.partitionBy("field", is_known).orderBy(F.desc("groups"), "value"))
    listed = counts.withColumn("place", place).where(F.col("place") <= LISTED)
    shown = listed.select("field", F.substring("value", 1, SHOWN_CHARACTERS), "records", "groups")
    return [CommonValue(*row) for row in shown.collect()]
