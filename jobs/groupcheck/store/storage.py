"""Files by absolute local path or by URI, through pyarrow.fs."""

import os
import posixpath
import re
import uuid
from functools import cache

import pyarrow as pa
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs

from groupcheck.errors import InputError

UNFINISHED = "_unfinished-"
_URI = re.compile(r"([a-zA-Z][\w+.-]*://[^/]*)(.*)", re.DOTALL)
# These cannot rename a folder, but they write each file atomically.
_OBJECT_STORES = ("s3", "gcs", "abfs")


def is_local(path: str) -> bool:
    return not _URI.match(path)


def absolute(path: str, start: str | None = None) -> str:
    """Make a path absolute. A relative path is taken from `start`, or else from the current folder."""
    path = os.path.expanduser(path.removeprefix("file://"))
    if start and is_local(path):
        path = posixpath.join(start, path)
    return os.path.abspath(path) if is_local(path) else path.rstrip("/")


def is_same(path: str, other: str) -> bool:
    """Whether two paths name the same place, following symbolic links."""
    return path == other or (is_local(path) and is_local(other) and os.path.realpath(path) == os.path.realpath(other))


def parent(path: str) -> str:
    return posixpath.dirname(path)


def locate(path: str) -> tuple[fs.FileSystem, str]:
    uri = _URI.match(path)
    if not uri:
        return fs.LocalFileSystem(), path
    try:
        # Only the authority is parsed as a URI, so the rest may hold spaces and glob characters.
        filesystem, root = _connect(uri[1])
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot open {path}: {error}") from None
    return filesystem, root.rstrip("/") + uri[2]


@cache
def _connect(authority: str) -> tuple[fs.FileSystem, str]:
    return fs.FileSystem.from_uri(re.sub(r"^s3a:", "s3:", authority))  # s3a is Hadoop's name for it


def is_object_store(path: str) -> bool:
    return locate(path)[0].type_name in _OBJECT_STORES


def _info(path: str) -> fs.FileInfo:
    filesystem, inner = locate(path)
    try:
        return filesystem.get_file_info(inner)
    except (OSError, pa.ArrowInvalid) as error:
        if not is_local(path):
            raise  # not an InputError, because a remote store may answer on a retry
        raise InputError(f"Cannot use the path {path!r:.300}: {str(error)[-200:]}") from None


def exists(path: str) -> bool:
    return _info(path).type != fs.FileType.NotFound


def is_file(path: str) -> bool:
    return _info(path).is_file


def open_stream(path: str) -> pa.NativeFile:
    """Open a file to read it from the start. It is decompressed if its name ends in .gz or the like."""
    filesystem, inner = locate(path)
    return filesystem.open_input_stream(inner)


def open_file(path: str) -> pa.NativeFile:
    """Open a file for random access."""
    filesystem, inner = locate(path)
    return filesystem.open_input_file(inner)


def read(path: str) -> bytes:
    with open_stream(path) as stream:
        return stream.read()


def write(path: str, data: bytes) -> None:
    """Write a file. It is compressed if its name ends in .gz or the like, unless it is empty."""
    filesystem, inner = locate(path)
    with filesystem.open_output_stream(inner, compression="detect" if data else None) as stream:
        stream.write(data)


def replace(path: str, data: bytes) -> None:
    """Write a file atomically: a reader finds the old content or the new, never a part."""
    if is_object_store(path):
        write(path, data)
        return
    unfinished = _beside(path)
    try:
        write(unfinished, data)
    except OSError:
        delete(unfinished)  # on a full disk, it would keep the last of the space
        raise
    move(unfinished, path)


def point(path: str, relative_target: str) -> None:
    """Atomically make `path` a symbolic link. A remote store has none, so there write a file that names the target."""
    if not is_local(path):
        replace(path, f"{parent(path)}/{relative_target}\n".encode())
        return
    unfinished = _beside(path)
    os.symlink(relative_target, unfinished)
    os.replace(unfinished, path)


def _beside(path: str) -> str:
    return f"{parent(path)}/{UNFINISHED}{uuid.uuid4().hex[:12]}"


def make_folder(path: str) -> None:
    filesystem, inner = locate(path)
    filesystem.create_dir(inner)


def move(source: str, target: str) -> None:
    filesystem, inner = locate(source)
    filesystem.move(inner, locate(target)[1])


def move_folder(source: str, target: str, marker: str) -> None:
    """Move a folder, in which the file `marker` shows that the folder is complete.

    An object store moves one file at a time. The marker goes last, so at every moment at least one of the two folders
    has it, and any folder that has it is complete.
    """
    if not is_object_store(source):
        move(source, target)
        return
    for name in sorted(names_in(source), key=lambda name: name == marker):
        copy(f"{source}/{name}", f"{target}/{name}")
    delete(f"{source}/{marker}")
    delete(source)


def retire_folder(path: str, aside: str, marker: str) -> None:
    """Remove a folder in such a way that a half-deleted one is never taken for complete.

    It is renamed to `aside`, which the caller then deletes. On an object store, its `marker` is deleted first.
    """
    if is_object_store(path):
        delete(f"{path}/{marker}")
        delete(path)
    else:
        move(path, aside)


def copy(source: str, target: str) -> None:
    """Copy a file, or a folder with all that it holds."""
    (filesystem, inner), (target_filesystem, target_inner) = locate(source), locate(target)
    make_folder(parent(target) if is_file(source) else target)
    fs.copy_files(inner, target_inner, source_filesystem=filesystem, destination_filesystem=target_filesystem)


def delete(path: str) -> None:
    """Delete a file, or a folder with all that it holds. A missing path is not an error."""
    filesystem, inner = locate(path)
    if is_file(path):
        filesystem.delete_file(inner)
    elif exists(path):
        filesystem.delete_dir(inner)


def names_in(folder: str) -> list[str]:
    filesystem, inner = locate(folder)
    return sorted(info.base_name for info in filesystem.get_file_info(fs.FileSelector(inner, allow_not_found=True)))


def sizes_and_times(files: list[str]) -> list[tuple[int, int]]:
    """Return the size and modification time of each file. All must be on one file system."""
    filesystem, inner = locate(files[0])
    prefix = files[0].removesuffix(inner)
    return [(info.size, info.mtime_ns) for info in filesystem.get_file_info([f.removeprefix(prefix) for f in files])]


def stamps(files: list[str]) -> list[tuple[int, ...]]:
    """Return a stamp for each file, which changes when the file is rewritten or replaced.

    On a local disk it includes the inode, to notice even a replacement with the same size and time.
    """
    if not files or not is_local(files[0]):
        return list(sizes_and_times(files)) if files else []
    return [(own.st_size, own.st_mtime_ns, own.st_ino) for own in map(os.stat, files)]


def sizes_below(folder: str) -> dict[str, int]:
    """Return the size of every file at any depth, by its path within the folder."""
    filesystem, inner = locate(folder)
    below = filesystem.get_file_info(fs.FileSelector(inner, allow_not_found=True, recursive=True))
    return {info.path.removeprefix(inner).lstrip("/"): info.size for info in below if info.is_file}


def fixed_part(path: str) -> str:
    """The folder that a glob starts from. Any other path is returned as it is."""
    return path if exists(path) else re.sub(r"/[^/]*[*?\[].*", "", path, flags=re.DOTALL)


def data_files(path: str) -> list[str]:
    """The files that a file, folder or glob names, sorted.

    As in Hadoop, names in a folder that start with `_` or `.` are not data, and no wildcard matches them.
    """
    filesystem, inner = locate(path)
    prefix = path.removesuffix(inner)
    if exists(path):
        matches = [inner]
    else:
        spelled_out = set(inner.split("/"))
        matches = [
            match
            for match in ArrowFSWrapper(filesystem).glob(inner)
            if not any(map(is_hidden, set(match.split("/")) - spelled_out))
        ]
    files = set()
    for match in filesystem.get_file_info(matches):
        if match.is_file:
            files.add(match.path)
            continue
        below = filesystem.get_file_info(fs.FileSelector(match.path, recursive=True))
        files.update(info.path for info in below if info.is_file and not is_hidden(info.path.removeprefix(match.path)))
    return sorted(prefix + file for file in files)


def is_hidden(relative_path: str) -> bool:
    """Whether any part of the path starts with `.` or `_`. A partition folder such as _day=1 does not count."""
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in relative_path.split("/"))
