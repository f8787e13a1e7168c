"""Alembic's migrations of store.review_tables. A revision's id is the format version that it leads to."""
