"""Create the tables."""

import sqlalchemy as sql
from alembic import op

revision, down_revision = "1", None


def upgrade() -> None:
    op.create_table(
        "groupcheck_decisions",
        sql.Column("id", sql.Integer, primary_key=True),
        sql.Column("key", sql.String(64), nullable=False, unique=True),
        sql.Column("kind", sql.String(16), nullable=False),
        sql.Column("curator", sql.Text, nullable=False),
        sql.Column("made_at", sql.DateTime, nullable=False),
        sql.Column("note", sql.Text, nullable=False),
        sql.Column("undone_by", sql.Text),
        sql.Column("undone_at", sql.DateTime),
    )
    op.create_table(
        "groupcheck_verdicts",
        sql.Column("id", sql.Integer, primary_key=True),
        sql.Column("decision", sql.Integer, sql.ForeignKey("groupcheck_decisions.id"), nullable=False, index=True),
        sql.Column("source", sql.Text, nullable=False),
        sql.Column("target", sql.Text, nullable=False),
        sql.Column("verdict", sql.String(16), nullable=False),
        sql.Column("withdraws", sql.Boolean, nullable=False),
    )
    op.create_table(
        "groupcheck_claims",
        sql.Column("pair", sql.String(64), primary_key=True),
        sql.Column("tab", sql.String(64), nullable=False),
        sql.Column("until", sql.DateTime, nullable=False),
    )
    op.create_table(
        "groupcheck_rounds",
        sql.Column("id", sql.Integer, primary_key=True),
        sql.Column("run", sql.String(64), nullable=False),
        sql.Column("last_decision", sql.Integer, nullable=False),
        sql.Column("questions", sql.JSON, nullable=False),
    )
