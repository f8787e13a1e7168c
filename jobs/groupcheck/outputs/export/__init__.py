"""Handing the result back: the user's own records with their entity ids, in one file. Nothing here needs Spark.

Start with `exporting`. The user's values stay in Arrow, in a `spool` on the local disk, so they keep their types.
DuckDB, which spills to disk, sees only row numbers, ids and hashes.

- `request` and `destination` check what is asked for, and where it may be written.
- `reading` takes every column of the record table from `tables`, and `record_table` gives its files one set of columns.
- `matching` finds each row's entity, and what has changed since the run.
- `entity_rows` brings each entity's rows together, and `choosing` picks its values, with `real_values` and `recency`.
- `writers` writes Parquet, or CSV with the help of `texts`. `scratch` guards the work, and puts the file in place.
"""
