"""Handing the result back: the user's own records with their entity ids, in one file or table, without Spark.

Start with `exporting`. The user's values stay in Arrow, in a `spool` on the local disk, so they keep their types.
DuckDB, which spills to disk, sees only row numbers, ids and hashes.

- `request` and `destination` check what is asked for, and where it may be written.
- `record_places` finds the records, `reading` takes all their columns, and `record_table` makes one set of those.
- `matching` finds each row's entity, and what has changed since the run.
- `entity_rows` brings each entity's rows together, and `choosing` picks its values, with `real_values` and `recency`.
- `writers` writes Parquet, or CSV with the help of `texts`. From the Parquet file, `workbook` makes a sheet, and
  `database_table` a table with `sql_columns`.
- `scratch` guards the work, and puts the file in place.
"""
