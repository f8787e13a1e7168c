"""Telling local paths from URIs, and spelling each in one way."""

import os
import posixpath
import re
from collections.abc import Iterator

from groupcheck.errors import InputError
from groupcheck.store import hadoop_conf

# Hadoop also takes a single slash, as in hdfs:/data. Any other name before ":/" may be that of a local folder.
_URI = re.compile(r"(?:([a-z][\w+.-]*)://([^/]*)|(hdfs|viewfs|file|s3a?):(?=/))(.*)", re.DOTALL | re.IGNORECASE)


def split(path: str) -> tuple[str, str, str]:
    """A path's scheme, authority and the rest. The first two are empty for a local path."""
    if not (found := _URI.match(path)):
        return "", "", path
    return (found[1] or found[3]).lower(), found[2] or "", found[4]


def is_local(path: str) -> bool:
    return not _URI.match(path)


def absolute(path: str, start: str | None = None) -> str:
    """Make a path absolute. A relative path is taken from `start`, or else from the current folder."""
    scheme, authority, inner = split(path)
    if scheme == "file":
        path = inner if authority == "localhost" else authority + inner
    path = os.path.expanduser(path)
    if start and is_local(path):
        path = posixpath.join(start, path)
    scheme, authority, inner = split(path)
    if not scheme:
        return os.path.abspath(path)
    if scheme in ("s3", "s3a") and not authority:
        raise InputError(f"{path} names no bucket. Write it as {scheme}://bucket/path.")
    if scheme == "hdfs":
        authority = authority or hadoop_conf.default_hdfs()
    # Hadoop resolves . and .. and doubled slashes, so Spark and pyarrow would otherwise mean different places.
    return f"{scheme}://{authority}" + posixpath.normpath("/" + inner.lstrip("/")).rstrip("/")


def is_same(path: str, other: str) -> bool:
    """Whether two paths name the same place, following symbolic links."""
    return place(path) == place(other)


def lies_in(path: str, folder: str) -> bool:
    return f"{place(path)}/".startswith(f"{place(folder)}/")


def place(path: str) -> str:
    """A spelling that is the same for all the names of one place."""
    return os.path.realpath(path) if is_local(path) else re.sub(r"^s3a:", "s3:", absolute(path))


def parent(path: str) -> str:
    return posixpath.dirname(path)


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, as far as a remote store's root or a folder in the local one."""
    while split(path)[2].count("/") > is_local(path):
        yield (path := parent(path))


def s3_endpoint() -> str | None:
    """The store that s3:// means, unless that is AWS."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
