"""Where an input table lies and how it is stored: the keys that `records`, `links` and `groups` have in common."""

import codecs
import re
from collections.abc import Callable
from typing import Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, PrivateAttr, field_validator, model_serializer, model_validator

from groupcheck.config.database_urls import is_database_url, without_secrets
from groupcheck.config.sections import Section, parse_section
from groupcheck.errors import InputError
from groupcheck.store import storage

CATALOG, SPARK_CATALOG = "catalog://", "catalog://spark"
TABLE_NAME_COLUMN = "source_dataset"  # as Splink calls it
_DATABASE_FILE = re.compile(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+)")
_SINCE_0_4 = ("encoding", "table", "query", "tables")


class Table(Section):
    path: str = Field(min_length=1)  # of files, or the URL of a database or catalog, with its secrets masked
    escape: Literal["\\"] | None = None
    encoding: str | None = None
    table: str | None = Field(None, min_length=1)  # or a workbook's sheet, or an archive's file
    query: str | None = Field(None, min_length=1)
    _url: str | None = PrivateAttr(None)  # is in no dump, and so in no manifest, model or log

    @model_validator(mode="wrap")
    @classmethod
    def _keep_the_password_apart(cls, values: Any, build: Callable[[Any], Self]) -> Self:
        path = values.get("path") if isinstance(values, dict) else None
        if not (isinstance(path, str) and is_database_url(path)):
            return build(values)
        if file := _DATABASE_FILE.match(path):
            return build(values | {"path": unquote(file[1])})
        table = build(values | {"path": without_secrets(path)})
        table._url = path
        return table

    @field_validator("encoding")
    @classmethod
    def _know_the_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError):
            raise ValueError(f'unknown encoding "{name}". Give one such as utf-8, windows-1252 or utf-16.') from None
        return None if name is None or codecs.lookup(name).name in ("utf-8", "utf-8-sig") else name

    @model_validator(mode="after")
    def _check_the_place(self) -> Self:
        if self.table and self.query:
            raise ValueError("give either table or query.")
        if self.path.startswith(CATALOG) and not (self.table or (self.query and self.path == SPARK_CATALOG)):
            raise ValueError(f'name the table of {self.path} in "table" or, on the command line, after a #.')
        if is_database_url(self.path) and not (self.table or self.query):
            raise ValueError(f'{self.path} needs "table" or "query" or, on the command line, a table after a #.')
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A config that uses none of them is stored as it always was, and so keeps its outputs fresh."""
        return {key: value for key, value in dump(self).items() if value or key not in _SINCE_0_4}

    @classmethod
    def named(cls, argument: str) -> "Table":
        """From a command line, where a table or a sheet follows a #, as in book.xlsx#People."""
        if is_database_url(argument) and re.search("#.*@", argument):  # the password's end would be shown as a table
            raise InputError("Write # in a password as %23, and name the table after a # at the URL's end.")
        path, mark, table = argument.rpartition("#")
        is_on_a_server = is_database_url(argument) or argument.startswith(CATALOG)
        has_table = mark and (is_on_a_server or not storage.exists(storage.absolute(argument)))
        return parse_section(
            cls, {"path": path, "table": table} if has_table else {"path": argument}, "the arguments"
        ).located(".")

    @property
    def is_in_files(self) -> bool:
        return not (is_database_url(self.path) or self.path.startswith(CATALOG))

    @property
    def shown(self) -> str:
        return self.path + (f"#{self.table}" if self.table else "#query" if self.query else "")

    @property
    def url(self) -> str:
        """Of a database. It has the password, unless this table comes from a manifest."""
        return self._url or self.path

    def located(self, folder: str) -> Self:
        """Return a copy in which a relative path is resolved against `folder`."""
        return self.model_copy(update={"path": storage.absolute(self.path, folder)}) if self.is_in_files else self


class RecordTable(Table):
    """One of several tables of records."""

    # This table's own name for a column that the config names, or None if it lacks that column.
    columns: dict[str, str | None] = Field({})
