"""Keep data sets apart, keep who gave an imported verdict, and limit what a withdrawal covers."""

import sqlalchemy as sql
from alembic import op

revision, down_revision = "2", "1"


def upgrade() -> None:
    op.create_table(
        "groupcheck_data_sets",
        sql.Column("name", sql.String(200), primary_key=True),
        sql.Column("config", sql.Text),
    )
    op.create_table(
        "groupcheck_samples",
        sql.Column("id", sql.Integer, primary_key=True),
        sql.Column("data_set", sql.String(200), nullable=False, index=True),
        sql.Column("record_id", sql.Text, nullable=False),
        sql.Column("digests", sql.JSON, nullable=False),
    )
    op.add_column("groupcheck_decisions", sql.Column("data_set", sql.String(200)))
    op.add_column("groupcheck_verdicts", sql.Column("covers", sql.Integer))
    op.add_column("groupcheck_verdicts", sql.Column("kind", sql.String(16)))
    op.add_column("groupcheck_verdicts", sql.Column("curator", sql.Text))
    op.add_column("groupcheck_verdicts", sql.Column("made_at", sql.DateTime))
    op.add_column("groupcheck_verdicts", sql.Column("note", sql.Text))
