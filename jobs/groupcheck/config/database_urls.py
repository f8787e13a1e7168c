"""SQLAlchemy URLs, and keeping their secrets out of what is stored or shown."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from groupcheck.config.masking import MASK, secrets_in

if TYPE_CHECKING:
    from sqlalchemy import URL

_NOT_DATABASES = ("file", "hdfs", "viewfs", "s3", "s3a", "gs", "gcs", "abfs", "abfss", "http", "https", "catalog")


def is_database_url(path: str) -> bool:
    """Also one that `parsed` refuses, such as JDBC's. Taken for a file's path, it would be shown with its password."""
    found = re.match(r"\s*(?:jdbc:|([a-z]\w*)(?:\+\w+)?:(?://|/?[^/@]*:[^/]*@))", path, re.IGNORECASE)
    return found is not None and (found[1] or "").lower() not in _NOT_DATABASES


def parsed(url: str) -> "URL":
    from sqlalchemy import exc, make_url  # only now, as it is slow to import

    with suppress(exc.ArgumentError, ValueError):
        # After a first @ in a password, its rest would be taken for the host, the database or the query.
        if not re.match("[^:]*://[^:/]*:[^@]*@.*@", url) and "@" not in f"{(found := make_url(url)).host}":
            return found
    # The message must not quote it, as there is no telling which part is the password.
    raise ValueError("is no SQLAlchemy URL, such as sqlite:///v.db. Write @ in a password as %40.")


def without_secrets(url: str) -> str:
    found = parsed(url)
    hidden = {
        name: MASK for name, value in found.query.items() if name == "odbc_connect" or secrets_in(name, str(value))
    }
    return found.update_query_dict(hidden).render_as_string(hide_password=True)


def without_masks(url: str) -> "URL":
    """Leave the secrets that were masked to the driver, which may find them in the environment."""
    found = parsed(url)
    found = found.difference_update_query([name for name, value in found.query.items() if value == MASK])
    return found._replace(password=None) if found.password == MASK else found
