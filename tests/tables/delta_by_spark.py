"""Writes delta_by_spark.zip: tiny tables that Delta for Spark changed, each with the rows that it then read.

Run it with a folder that holds the jars of Delta for Spark, and of the Spark that it was built for if PySpark's is
another. The zip is of Delta 4.4.1 on Spark 4.2.0. The tests need no jar.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql import SparkSession

VECTORS = "'delta.enableDeletionVectors' = true"
PEOPLE = """SELECT /*+ COALESCE(1) */ int(id) id, concat('n', id) name, concat('o', id) other,
    element_at(array('a b', 'São/%20+#?', NULL), int(id % 3) + 1) block, date'2020-01-01' + int(id % 2) day,
    if(id = 4, NULL, named_struct('city', concat('c', id), 'zip', int(id))) home,
    if(id = 5, NULL, array(named_struct('kind', 'k', 'number', int(id)), NULL)) phones,
    if(id = 6, NULL, map('k', named_struct('v', int(id)))) tags, timestamp'9999-12-31 01:02:03' until
    FROM range(12)"""
RENAMING = [
    "ALTER TABLE {t} RENAME COLUMN name TO `full name`",
    "ALTER TABLE {t} RENAME COLUMN other TO name",
    "ALTER TABLE {t} RENAME COLUMN block TO swapped",
    "ALTER TABLE {t} RENAME COLUMN day TO block",
    "ALTER TABLE {t} RENAME COLUMN swapped TO day",
    "ALTER TABLE {t} RENAME COLUMN home.city TO town",
    "ALTER TABLE {t} RENAME COLUMN phones.element.number TO digits",
    "ALTER TABLE {t} RENAME COLUMN tags.value.v TO w",
    "ALTER TABLE {t} DROP COLUMNS (name, home.zip)",
    "ALTER TABLE {t} ADD COLUMNS (name string, home.zip string)",
    "INSERT INTO {t} (id, name, day, home) VALUES (12, 'new', 'a b', named_struct('town', 't', 'zip', '007'))",
    "DELETE FROM {t} WHERE id = 1",
]
TABLES = {
    "vectors": [
        f"CREATE TABLE {{t}} USING delta PARTITIONED BY (block) TBLPROPERTIES ({VECTORS}) AS {PEOPLE}",
        "DELETE FROM {t} WHERE id IN (0, 1, 2)",
        "UPDATE {t} SET name = 'changed' WHERE id IN (3, 7)",
        "ALTER TABLE {t} ADD COLUMN later string",
    ],
    "row_groups": [
        f"CREATE TABLE {{t}} USING delta TBLPROPERTIES ({VECTORS}, 'delta.checkpointPolicy' = 'v2', "
        "'delta.checkpointInterval' = 2, 'delta.enableRowTracking' = true) "
        "AS SELECT /*+ COALESCE(1) */ id, concat('n', id) name FROM range(650)",
        "DELETE FROM {t} WHERE id % 7 = 0 AND id < 500",
        "UPDATE {t} SET name = 'changed' WHERE id BETWEEN 95 AND 205",
    ],
    "by_name": [
        f"CREATE TABLE {{t}} USING delta PARTITIONED BY (block, day) TBLPROPERTIES ({VECTORS}) AS {PEOPLE}",
        "ALTER TABLE {t} SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
        *RENAMING,
    ],
    "by_id": [
        "CREATE TABLE {t} USING delta PARTITIONED BY (block, day) "
        f"TBLPROPERTIES ('delta.columnMapping.mode' = 'id') AS {PEOPLE}",
        *RENAMING,
    ],
    "widened": [
        f"CREATE TABLE {{t}} USING delta TBLPROPERTIES ({VECTORS}, 'delta.enableTypeWidening' = true, "
        "'delta.feature.timestampNtz' = 'supported') AS "
        "SELECT /*+ COALESCE(1) */ int(id) id, float(id / 10) share, cast(id / 4 AS decimal(4, 2)) price, int(id) n, "
        "date'2020-01-01' day, array(smallint(id)) codes, named_struct('zip', int(id)) home, int(id) m FROM range(4)",
        *(
            f"ALTER TABLE {{t}} ALTER COLUMN {change}"
            for change in (
                *("id TYPE bigint", "share TYPE double", "price TYPE decimal(12, 4)", "n TYPE decimal(11, 1)"),
                *("day TYPE timestamp_ntz", "codes.element TYPE int", "home.zip TYPE bigint", "m TYPE double"),
            )
        ),
        "INSERT INTO {t} VALUES (5000000000, 0.1, 1.2345, 0.5, timestamp_ntz'2020-01-01 01:02:03', array(70000), "
        "named_struct('zip', 5000000000), 0.5)",
        "DELETE FROM {t} WHERE id = 2",
    ],
}


def write(jars, folder):
    settings = {
        "spark.driver.extraClassPath": f"{jars}/*",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": f"{folder}/.warehouse",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 1,
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.hadoop.parquet.block.size": 1,  # a row group for every 100 rows
        "spark.ui.enabled": False,
    }
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    for name, statements in TABLES.items():
        table = f"delta.`{folder}/{name}`"
        for statement in statements:
            spark.sql(statement.format(t=table))
        pq.write_table(spark.table(table).toArrow(), folder / f"{name}.parquet")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as made,
        zipfile.ZipFile(Path(__file__).with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        write(sys.argv[1], Path(made))
        for file in sorted(Path(made).rglob("*")):
            if file.is_file() and file.suffix != ".crc":
                archive.write(file, file.relative_to(made))
