"""A run's outputs, copied into one SQLite file in which any record, entity or group is found at once.

`building` writes the file, `lookups` reads it, and `search` has both halves of the full-text search.
"""
