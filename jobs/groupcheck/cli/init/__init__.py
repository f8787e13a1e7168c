"""`groupcheck init`: a config guessed from the names and first values of the columns, without Spark."""
