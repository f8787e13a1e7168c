"""Reading verdicts from a database: from a table of the user's own, or from those of the review app."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sql

from groupcheck.config.verdicts import DEFAULT_TABLE, VerdictSource
from groupcheck.errors import InputError
from groupcheck.inputs.table_files import WantedColumn
from groupcheck.store.formats import check_version
from groupcheck.store.review_tables import IN_EFFECT, VERSION, VERSION_TABLE

Rows = list[tuple[Any, ...]]


@contextmanager
def errors_as_messages(source: VerdictSource, action: str = "read") -> Iterator[None]:
    try:
        yield
    except sql.exc.NoSuchTableError:
        raise InputError(f'{source.shown} has no table "{source.table}". Name it in verdicts.table.') from None
    except ImportError as error:
        raise InputError(f"{source.shown} needs a driver: {error}. Install it with pip.") from None
    except (sql.exc.SQLAlchemyError, ValueError) as error:
        reason = " ".join(str(getattr(error, "orig", error)).split())
        raise InputError(f"Cannot {action} the verdicts in {source.shown}: {reason}") from None


def own_rows(source: VerdictSource, wanted: Sequence[WantedColumn], limit: int) -> Rows:
    """The rows of the user's table, earliest first. A database that only the review app writes to has no such table."""
    with _connected(source) as connection:
        if source.table == DEFAULT_TABLE and _has_no_table_of_verdicts(connection):
            return []
        schema, _, name = source.table.rpartition(".")
        table = sql.Table(name, sql.MetaData(), schema=schema or None, autoload_with=connection)
        columns: dict[str, Any] = {column.name: column for column in table.columns}
        # As they are stored. By its declared type, SQLite's "false" in a BOOLEAN column would be read as true.
        names = (want.among(list(columns), source.shown) or "" for want in wanted)
        chosen = [sql.type_coerce(columns[own], sql.types.NullType()) for own in names]
        order = WantedColumn("order", source.order_by, "verdicts.orderBy").among(list(columns), source.shown)
        keys: list[Any] = [key for key in table.primary_key if isinstance(key.type, sql.Integer)]
        if len(table.primary_key) != 1 or not keys:
            keys = [sql.literal_column("rowid")] if connection.dialect.name == "sqlite" and not order else []
        if order is None and not keys:
            raise InputError(
                f"Nothing in {source.shown} says which verdict is the later one. "
                "Name a column of times or numbers in verdicts.orderBy."
            )
        by = keys if order is None else [columns[order].is_not(None), columns[order], *keys]
        return list(map(tuple, connection.execute(sql.select(*chosen).order_by(*by).limit(limit))))


def review_rows(source: VerdictSource) -> Rows:
    """The rows of review_tables.IN_EFFECT, or none if the app has never used this database."""
    with _connected(source) as connection:
        return list(map(tuple, connection.execute(IN_EFFECT))) if review_version(connection, source) else []


def review_version(connection: sql.Connection, source: VerdictSource) -> int | None:
    if not sql.inspect(connection).has_table(VERSION_TABLE):
        return None
    found = connection.scalar(sql.select(sql.table(VERSION_TABLE, sql.column("version_num")))) or ""
    check_version(source.shown, int(found) if found.isdecimal() else None, VERSION)
    return int(found)


@contextmanager
def _connected(source: VerdictSource) -> Iterator[sql.Connection]:
    with errors_as_messages(source), sql.create_engine(source.url_to_read(), poolclass=sql.NullPool).connect() as found:
        yield found


def _has_no_table_of_verdicts(connection: sql.Connection) -> bool:
    """Any other table with a column of verdicts may be one that the user forgot to name."""
    inspector = sql.inspect(connection)
    if inspector.has_table(DEFAULT_TABLE):
        return False
    tables = inspector.get_multi_columns(kind=sql.engine.ObjectKind.ANY).items()
    others = (columns for (_, name), columns in tables if not name.startswith("groupcheck_"))
    return not any(column["name"].casefold() == "verdict" for columns in others for column in columns)
