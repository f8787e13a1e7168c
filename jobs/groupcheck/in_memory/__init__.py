"""The steps' work on an input so small that starting Spark and its Python workers would take far longer.

`raw_tables` reads the input, or gives up at a fixed size, and `builder` closes its links. `dataset`, `scores` and
`splits` write the next outputs, and `figures` answers `groupcheck check`. The readers, features and messages are
those of Spark's path. Only its queries are mirrored here, and tests/test_in_memory.py holds both to the same results.
"""
