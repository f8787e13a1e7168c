"""The work of build_groups and `groupcheck check` for an input so small that starting Spark would take far longer.

`raw_tables` reads the input, or gives up at a fixed size. `builder` mirrors steps.build_groups.Builder, and `figures`
mirrors the queries of `check`. The readers, parsers and messages are those of Spark's path, in groupcheck.inputs, and
tests/test_in_memory.py holds the two paths to the same results.
"""
