"""Guessing a config from the columns' names and first values.

Start with `guess.guess_config`. It samples the tables with `peeking`, and `roles` decides what each column is for,
with help from `field_types`, `datasets` and `leaks`.
"""
