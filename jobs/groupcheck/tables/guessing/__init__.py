"""Guessing a config from the columns' names and first values.

Start with `guess.guess_config`. It finds the tables with `opening` and samples them with `peeking`. `several` makes one
sample of several tables of records, with `naming` and `stacking`. `roles` then decides what each column is for, with
help from `field_types`, `datasets` and `leaks`.
"""
