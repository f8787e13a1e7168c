"""A run's outputs, copied into one SQLite file in which any record, entity or group is found at once.

`building` writes the file, by `copying` the tables and each record's `words`. `lookups` and `search` read it.
"""
