"""Runs the commands of an fs action and of <prepare>, and copies files in place of distcp, by Hadoop's rules."""

import fnmatch
import os
import re
import shutil
import stat
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from groupcheck.console import log
from groupcheck.oozie.errors import ActionError
from groupcheck.oozie.xml.paths import split
from groupcheck.store import storage
from groupcheck.store.publishing import copy_as_open

if TYPE_CHECKING:
    from groupcheck.store.hdfs import Hdfs

_GLOB = re.compile(r"[*?\[{]")
_MAX_ALTERNATIVES = 10_000


class Trash(Enum):
    """Whether a delete goes to the trash of HDFS."""

    SKIP = auto()
    IF_POSSIBLE = auto()
    REQUIRED = auto()  # the delete fails otherwise, as in Oozie with skip-trash="false"


@dataclass(frozen=True)
class FileCommand:
    name: str
    path: str
    argument: str = ""  # the target, permissions, group or number of replicas
    depth: int | None = 0  # how many levels below a folder are also changed; None means all
    trash: Trash = Trash.IF_POSSIBLE

    def words(self) -> list[str]:
        return [self.name, self.path, *filter(None, [self.argument])]

    def run(self) -> None:
        if self.name == "delete":
            check_deletable(self.path)
            for path in matches(self.path):
                _delete(path, self.trash)
        elif self.name == "mkdir":
            storage.make_folder(self.path)
        elif self.name == "touchz":
            _touch(self.path)
        elif self.name == "move":
            _move(_existing(self.path), self.argument)
        else:
            for path in _existing(self.path):
                self._change(path)

    def _change(self, path: str) -> None:
        value = f"{_mode(self.argument):o}" if self.name == "chmod" else self.argument
        if storage.is_object_store(path):  # it has no modes, groups or replicas, so Hadoop does nothing either
            return
        paths = _below(path, self.depth)
        if hdfs := storage.hdfs_of(path):
            for each in reversed(paths):
                self._change_on_hdfs(hdfs, split(each)[1], value)
            return
        for each in reversed(paths):
            if self.name == "chmod":
                os.chmod(each, int(value, 8))
            elif self.name == "chgrp":
                try:
                    shutil.chown(each, group=value)
                except LookupError:
                    raise ActionError(f"There is no group {value}.") from None

    def _change_on_hdfs(self, hdfs: "Hdfs", path: str, value: str) -> None:
        if self.name == "chmod":
            hdfs.chmod(path, int(value, 8))
        elif self.name == "chgrp":
            hdfs.chgrp(path, value)
        else:
            hdfs.setrep(path, int(value))


def check_sources(commands: list[FileCommand]) -> None:
    """Check that the commands' sources exist before any runs, so that nothing is deleted ahead of a move that fails."""
    for command in commands:
        if command.name not in ("delete", "mkdir", "touchz"):
            _existing(command.path)
        if command.name in ("mkdir", "touchz", "move"):  # these may create the sources of later commands
            break


def check_deletable(path: str) -> None:
    if "${" in path:
        raise ActionError(f"Refused to delete {path}, which holds an unresolved property.")
    top = split(path)[1].split("/")[1]
    if not top or _GLOB.search(top):
        raise ActionError(f"Refused to delete {path}, which is at the root of its file system.")


def matches(pattern: str) -> list[str]:
    """Return the existing paths that match a glob. A name that exists literally is not treated as a glob."""
    if not _GLOB.search(pattern) or storage.exists(pattern):
        return [pattern] if storage.exists(pattern) or os.path.islink(pattern) else []
    found: set[str] = set()
    for alternative in _alternatives(pattern):
        filesystem, inner = split(alternative)
        names = inner.split("/")[1:]
        # S3 keys for one prefix may not look at the folders above it.
        fixed = list(takewhile(lambda name: name not in ("", ".", "..") and not _GLOB.search(name), names[:-1]))
        paths = ["/".join([filesystem, *fixed])]
        for name in names[len(fixed) :]:
            paths = [f"{path}/{each}" for path in paths for each in _named(path, name)]
        found.update(path for path in paths if path != filesystem)
    return sorted(found)


def _alternatives(pattern: str) -> list[str]:
    """Expand every {a,b} in a glob."""
    patterns = [pattern]
    while True:
        cut = [re.split(r"\{([^{}]*)\}", each, maxsplit=1) for each in patterns]
        if all(len(parts) == 1 for parts in cut):
            return patterns
        patterns = [
            parts[0] + choice + "".join(parts[2:]) for parts in cut for choice in "".join(parts[1:2]).split(",")
        ]
        if len(patterns) > _MAX_ALTERNATIVES:
            raise ActionError(f"The pattern {pattern:.200} has over {_MAX_ALTERNATIVES:,} alternatives, the limit.")


def _named(folder: str, pattern: str) -> list[str]:
    """Return the names in `folder` that match one segment of a glob."""
    if pattern in ("", ".", ".."):  # {..,x} or {,x} expands to these after the whole path has been checked
        return []
    if storage.exists(f"{folder}/{pattern}"):
        return [pattern]
    if not _GLOB.search(pattern) or not is_folder(folder or "/"):
        return []
    return [name for name in storage.names_in(folder or "/") if fnmatch.fnmatchcase(name, pattern.replace("[^", "[!"))]


def is_folder(path: str) -> bool:
    return storage.exists(path) and not storage.is_file(path)


def size(path: str) -> int:
    return storage.sizes_and_times([path])[0][0]


def _existing(pattern: str) -> list[str]:
    if not (found := matches(pattern)):
        raise ActionError(f"There is nothing at {pattern}.")
    return found


def _below(path: str, depth: int | None) -> list[str]:
    if depth == 0 or not is_folder(path):
        return [path]
    inner = (f"{path}/{name}" for name in storage.names_in(path))
    return [
        path,
        *(each for child in inner if not os.path.islink(child) for each in _below(child, depth and depth - 1)),
    ]


def _delete(path: str, trash: Trash) -> None:
    hdfs = storage.hdfs_of(path)
    if hdfs and trash is not Trash.SKIP:
        try:
            log.info(f"Moved {path} to {hdfs.trash(split(path)[1])}")
            return
        except OSError as error:
            if trash is Trash.REQUIRED:
                raise ActionError(f"Cannot move {path} to the trash, so it is kept: {error}.") from None
            log.info(f"Deleting {path} for good, as it cannot go to the trash: {error}.")
    elif trash is Trash.REQUIRED:
        raise ActionError(f'Kept {path}: skip-trash="false" asks for the trash, which only HDFS has.')
    if os.path.islink(path):
        os.unlink(path)
    else:
        storage.delete(path)


def _touch(path: str) -> None:
    if is_folder(path) or (storage.exists(path) and size(path)):
        raise ActionError(f"touchz would overwrite {path}, which is not an empty file.")
    storage.make_folder(storage.parent(path))
    storage.write(path, b"")


def _move(sources: list[str], target: str) -> None:
    into = is_folder(target)
    if len(sources) > 1 and not into:
        raise ActionError(f"Several paths can only be moved into a folder, which {target} is not.")
    if not is_folder(storage.parent(target)):
        raise ActionError(f"Cannot move to {target}, as its parent folder does not exist.")
    targets = [f"{target}/{Path(source).name}" if into else target for source in sources]
    for source, destination in zip(sources, targets, strict=True):
        if split(source)[0] != split(destination)[0]:
            raise ActionError(f"Cannot move {source} to another file system. Use distcp.")
        if storage.exists(destination) or targets.count(destination) > 1 or destination.startswith(f"{source}/"):
            raise ActionError(f"Cannot move {source} to {destination}, which is taken or inside it.")
    for source, destination in zip(sources, targets, strict=True):
        if storage.is_object_store(source):
            storage.copy(source, destination)
            storage.delete(source)
        else:
            storage.move(source, destination)


def _mode(permissions: str) -> int:
    if re.fullmatch(r"[01]?[0-7]{3}", permissions):
        return int(permissions, 8)
    if not re.fullmatch(r"[-d]([r-][w-][x-]){2}[r-][w-][xtT-]", permissions):
        raise ActionError(f"The permissions {permissions!r} are neither like 755 nor like -rwxr-xr-x.")
    bits = int("".join("0" if mark in "-T" else "1" for mark in permissions[1:]), 2)
    return bits | (stat.S_ISVTX if permissions[-1] in "tT" else 0)


def copy(patterns: list[str], target: str, replaces: bool, keeps_access: bool) -> None:
    """Copy files as distcp does.

    `replaces` stands for -update or -overwrite, which replace existing files and copy a folder's content rather than
    the folder itself. `keeps_access` stands for -p, with which a copy must not be open to more readers.
    """
    sources = [path for pattern in patterns for path in _existing(pattern)]
    into = len(sources) > 1 or is_folder(target)
    for source in sources:
        destination = f"{target}/{Path(source).name}" if into and not (replaces and is_folder(source)) else target
        if f"{destination}/".startswith(f"{source}/"):
            raise ActionError(f"Cannot copy {source} into itself.")
        _copy(source, destination, replaces, copy_as_open if keeps_access else storage.copy)


def _copy(source: str, target: str, replaces: bool, copy_file: Callable[[str, str], None]) -> None:
    if is_folder(source):
        storage.make_folder(target)
        for name in storage.names_in(source):
            _copy(f"{source}/{name}", f"{target}/{name}", replaces, copy_file)
    elif replaces or not storage.exists(target):
        copy_file(source, target)
