"""Reading users' tables into Arrow, a file at a time. The jobs do it on executors, and nothing here needs Spark."""
