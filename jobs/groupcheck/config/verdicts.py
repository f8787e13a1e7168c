"""The `verdicts` section of a config: where curators' answers are kept."""

import re
from typing import Literal, Self
from urllib.parse import unquote

from pydantic import Field, model_validator

from groupcheck.config.masking import MASK, masked, secrets_in
from groupcheck.config.sections import Section
from groupcheck.errors import InputError
from groupcheck.store import storage

_SQLITE_FILE = re.compile(r"(sqlite(?:\+\w+)?:///)(?!file:)([^?]+)(.*)")


class VerdictSource(Section):
    path: str | None = Field(None, min_length=1)
    escape: Literal["\\"] | None = None
    database: str | None = Field(None, min_length=1)  # an SQLAlchemy URL
    table: str = Field("verdicts", min_length=1)
    order_by: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is None) == (self.database is None):
            raise ValueError("give either path or database.")
        if self.path and self.order_by:
            raise ValueError("orderBy is for a database. In a file, the lower row is the later verdict.")
        return self

    @property
    def shown(self) -> str:
        return masked("", self.path or self.database or "")

    def located(self, folder: str) -> Self:
        """Return a copy in which a relative path, or that of an SQLite file, is resolved against `folder`."""
        if self.path:
            return self.model_copy(update={"path": storage.absolute(self.path, folder)})
        if found := _SQLITE_FILE.fullmatch(self.database or ""):
            start = folder.replace("%", "%25").replace("?", "%3F")
            return self.model_copy(update={"database": found[1] + storage.absolute(found[2], start) + found[3]})
        return self

    def without_password(self) -> Self:
        """Return the copy to keep in a manifest, which anyone who reads the outputs can see."""
        return self.model_copy(update={"database": self.database and self.shown})

    def url_to_read(self) -> str:
        assert self.database
        if MASK in secrets_in("", self.database):
            raise InputError(f"The password of {self.database} is not kept in the working path. Give --config.")
        found = _SQLITE_FILE.fullmatch(self.database)
        if found and not storage.is_file(path := unquote(found[2])):  # SQLite would create an empty one
            raise InputError(f"There is no database at {path}. Fix verdicts.database.")
        return self.database
