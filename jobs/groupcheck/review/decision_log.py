"""The database of decisions. A call that writes returns only once its transaction has been committed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sql
from alembic import command
from alembic.config import Config

from groupcheck.config.verdicts import VerdictSource
from groupcheck.errors import GroupcheckError, InputError
from groupcheck.inputs.verdict_databases import errors_as_messages, review_version
from groupcheck.inputs.verdicts import Entry, Verdict
from groupcheck.store.review_tables import DECISIONS, IN_EFFECT, VERDICTS, VERSION

_WAIT_SECONDS = 15  # for another writer, or for a server that does not answer
_MIGRATION_LOCK = 0x67726F7570  # any number that no other program is likely to use


class Unavailable(GroupcheckError):
    """The database has failed, so a retry may succeed."""


class Revision(NamedTuple):
    """It changes with every decision and every undo, in whatever order they are committed."""

    made: int
    undone: int
    last: int  # the highest id


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class DecisionLog:
    def __init__(self, source: VerdictSource) -> None:
        self.source = source
        with errors_as_messages(source, "keep"):
            url = sql.make_url(source.url_to_read())
            waiting = {"sqlite": "timeout", "postgresql": "connect_timeout"}.get(url.get_backend_name())
            options = {waiting: _WAIT_SECONDS} if waiting else {}
            self._engine = sql.create_engine(url, pool_pre_ping=True, connect_args=options)
            self._migrate()

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        """A clash of keys is left for the caller, as it only means that someone else came first."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.IntegrityError:
            raise
        except sql.exc.SQLAlchemyError as error:
            reason = " ".join(str(getattr(error, "orig", error)).split()).rstrip(".")
            raise Unavailable(f"The database of verdicts has failed: {reason}.") from None

    def rows(self, query: sql.Executable) -> Sequence[Any]:
        with self.transaction() as connection:
            return connection.execute(query).all()

    def revision(self) -> Revision:
        last = sql.func.coalesce(sql.func.max(DECISIONS.c.id), 0)
        return Revision(*self.rows(sql.select(sql.func.count(), sql.func.count(DECISIONS.c.undone_at), last))[0])

    def entries(self, after: int = 0) -> list[Entry]:
        """Those of the decisions in effect whose id is above `after`."""
        rows = self.rows(IN_EFFECT.where(VERDICTS.c.decision > after))
        return [Entry(Verdict(a, b, said), withdraws, decision) for a, b, said, withdraws, decision in rows]

    def find(self, key: str) -> int | None:
        return next((own for (own,) in self.rows(sql.select(DECISIONS.c.id).where(DECISIONS.c.key == key))), None)

    def decisions(self, ids: Iterable[int | None]) -> dict[int, Any]:
        wanted = set(ids) - {None}
        rows = self.rows(sql.select(DECISIONS).where(DECISIONS.c.id.in_(wanted))) if wanted else ()
        return {row.id: row for row in rows}

    def save(self, key: str, kind: str, curator: str, note: str, entries: Sequence[Entry]) -> int:
        """Returns the decision's id. A key that was saved before saves nothing more."""
        values = {"key": key, "kind": kind, "curator": curator, "made_at": now(), "note": note}
        try:
            with self.transaction() as connection:
                inserted: Any = connection.execute(DECISIONS.insert().values(values))
                decision = inserted.inserted_primary_key.id
                rows = [own.said._asdict() | {"decision": decision, "withdraws": own.withdraws} for own in entries]
                connection.execute(VERDICTS.insert(), rows)
        except sql.exc.IntegrityError:
            if (decision := self.find(key)) is None:
                raise
        return decision

    def undo(self, decision: int, curator: str) -> None:
        if not self.decisions([decision]):
            raise InputError(f"There is no decision {decision}.")
        still_in_effect = (DECISIONS.c.id == decision) & DECISIONS.c.undone_at.is_(None)
        with self.transaction() as connection:
            connection.execute(DECISIONS.update().where(still_in_effect).values(undone_by=curator, undone_at=now()))

    def _migrate(self) -> None:
        with self._engine.connect() as connection:
            if review_version(connection, self.source) == VERSION:
                return
        # In one transaction that keeps other servers out. A kill then leaves all of the tables or none.
        with self._engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif connection.dialect.name == "postgresql":
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            command.upgrade(config, str(VERSION))
