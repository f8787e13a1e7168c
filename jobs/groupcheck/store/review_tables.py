"""The review app's tables. The migrations in review/migrations create them, and the pipeline only reads them."""

import sqlalchemy as sql

VERSION, VERSION_TABLE = 1, "groupcheck_version"
METADATA = sql.MetaData()

# One thing that a curator did. A row is never deleted.
DECISIONS = sql.Table(
    "groupcheck_decisions",
    METADATA,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("key", sql.String(64), nullable=False, unique=True),  # from the page, so that a retry saves only once
    sql.Column("kind", sql.String(16), nullable=False),
    sql.Column("curator", sql.Text, nullable=False),
    sql.Column("made_at", sql.DateTime, nullable=False),  # all times are UTC
    sql.Column("note", sql.Text, nullable=False),
    sql.Column("undone_by", sql.Text),
    sql.Column("undone_at", sql.DateTime),
)
VERDICTS = sql.Table(
    "groupcheck_verdicts",
    METADATA,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("decision", sql.Integer, sql.ForeignKey(DECISIONS.c.id), nullable=False, index=True),
    sql.Column("source", sql.Text, nullable=False),
    sql.Column("target", sql.Text, nullable=False),
    sql.Column("verdict", sql.String(16), nullable=False),
    sql.Column("withdraws", sql.Boolean, nullable=False),  # it takes back the earlier verdicts that equal it
)
# The questions that are on someone's screen.
CLAIMS = sql.Table(
    "groupcheck_claims",
    METADATA,
    sql.Column("pair", sql.String(64), primary_key=True),  # a digest of the two ids
    sql.Column("tab", sql.String(64), nullable=False),
    sql.Column("until", sql.DateTime, nullable=False),
)
# The questions that Learn now has put in the place of a run's own.
ROUNDS = sql.Table(
    "groupcheck_rounds",
    METADATA,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("run", sql.String(64), nullable=False),
    sql.Column("last_decision", sql.Integer, nullable=False),  # that it learnt from
    sql.Column("questions", sql.JSON, nullable=False),
)

IN_EFFECT = (
    sql.select(VERDICTS.c.source, VERDICTS.c.target, VERDICTS.c.verdict, VERDICTS.c.withdraws, VERDICTS.c.decision)
    .join(DECISIONS)
    .where(DECISIONS.c.undone_at.is_(None))
    .order_by(VERDICTS.c.decision, VERDICTS.c.id)
)
