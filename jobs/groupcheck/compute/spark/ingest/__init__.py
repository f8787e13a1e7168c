"""Reading users' files on Spark into checked records, links and groups, mainly for the build_groups step.

Start with `raw_tables.InputReader`, which reads every table through `scan` and matches up ids with `float_ids`. Then
`record_cleaning`, `link_cleaning` and `given_groups` check the tables, and `parsing` converts their text to types.
`common_values` reports placeholders for `groupcheck check`, and `inferred_schema` reads a table whose columns the
config does not list. The file readers themselves are in groupcheck.tables.
"""
