"""The `verdicts` section of a config: where curators' answers are kept."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, PrivateAttr, model_serializer, model_validator

from groupcheck.config import database_urls
from groupcheck.config.masking import MASK, masked
from groupcheck.config.sections import Section
from groupcheck.config.tables import CATALOG
from groupcheck.errors import InputError
from groupcheck.store import storage

if TYPE_CHECKING:
    from sqlalchemy import URL

    from groupcheck.config import Config

DEFAULT_TABLE = "verdicts"
_SQLITE_FILE = re.compile(r"(sqlite(?:\+\w+)?:///)(?!file:)([^?]+)(.*)")


class VerdictSource(Section):
    path: str | None = Field(None, min_length=1)
    escape: Literal["\\"] | None = None
    encoding: str | None = None
    database: str | None = Field(None, min_length=1)  # an SQLAlchemy URL
    table: str = Field(DEFAULT_TABLE, min_length=1)  # or a workbook's sheet, or an archive's file
    order_by: str | None = Field(None, min_length=1)
    data_set: str | None = Field(None, min_length=1, max_length=200)  # by default, its records tell which it is
    config_file: str | None = None  # set by load_config, as the decisions lie beside it
    _stored_config: "Config | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.path and self.database:
            raise ValueError("give either path or database.")
        if self.path and self.order_by:
            raise ValueError("orderBy is for a database. In a file, the lower row is the later verdict.")
        if self.path and (database_urls.is_database_url(self.path) or self.path.startswith(CATALOG)):
            raise ValueError('path is for files. Give the URL of a database in "database".')
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A config without an encoding is stored as it always was, and so keeps its outputs fresh."""
        return {key: value for key, value in dump(self).items() if value or key != "encoding"}

    def stored_in(self, config: "Config") -> Self:
        """Return a copy that knows the config of a manifest, whose file may have changed or be gone."""
        copy = self.model_copy()
        copy._stored_config = config
        return copy

    @property
    def stored_config(self) -> "Config | None":
        return self._stored_config

    @classmethod
    def of_sqlite(cls, path: str) -> Self:
        return cls(database=f"sqlite:///{_in_a_url(path)}")

    @property
    def names_a_table(self) -> bool:
        return bool(self.path or self.database)

    @property
    def sqlite_file(self) -> str | None:
        found = _SQLITE_FILE.fullmatch(self.database or "")
        return unquote(found[2]) if found else None

    @property
    def shown(self) -> str:
        """The path or URL, without any secret."""
        if not self.database:
            return masked("", self.path or "")
        self._url()
        return database_urls.without_secrets(self.database)

    def located(self, folder: str) -> Self:
        """Return a copy in which a relative path, or that of an SQLite file, is resolved against `folder`."""
        if self.path:
            return self.model_copy(update={"path": storage.absolute(self.path, folder)})
        if found := _SQLITE_FILE.fullmatch(self.database or ""):
            path = storage.absolute(found[2], _in_a_url(folder))
            return self.model_copy(update={"database": found[1] + path + found[3]})
        return self

    def without_password(self) -> Self:
        """Return the copy to keep in a manifest, which anyone who reads the outputs can see."""
        return self.model_copy(update={"database": self.database and self.shown})

    def url_to_read(self) -> str:
        assert self.database
        if MASK in (self._url().password, *self._url().query.values()):
            raise InputError(f"The password of {self.database} is not kept in the working path. Give --config.")
        if (path := self.sqlite_file) and not storage.is_local(path):
            raise InputError(f"SQLite cannot use {path}. Name a local file or a server in verdicts.database.")
        if path and not storage.is_file(path):  # SQLite would create an empty one
            raise InputError(f"There is no database at {path}. Fix verdicts.database, or start with an empty file.")
        return self.database

    def _url(self) -> "URL":
        try:
            return database_urls.parsed(self.database or "")
        except ValueError as error:
            raise InputError(f"verdicts.database {error}") from None


def _in_a_url(path: str) -> str:
    return path.replace("%", "%25").replace("?", "%3F")
