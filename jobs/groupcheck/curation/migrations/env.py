from alembic import context

from groupcheck.curation.tables import VERSION_TABLE

# Its own version table, as the database may be shared with another user of Alembic, such as Airflow.
context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
