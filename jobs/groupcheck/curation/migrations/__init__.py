"""Alembic's migrations of curation.tables. A revision's id is the format version that it leads to."""
