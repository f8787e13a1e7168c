"""`groupcheck init`, which guesses a config from the columns' names and first values, without Spark.

Start with `command.write_config`. It samples the tables with `peeking`, and `roles` decides what each column is for,
with help from `field_types`, `datasets` and `leaks`.
"""
