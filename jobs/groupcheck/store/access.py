"""Who may read the input, so that what is made from it is open to nobody else."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from groupcheck.errors import InputError
from groupcheck.store import storage, uris

_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO
_READ, _ENTER = stat.S_IRGRP | stat.S_IROTH, stat.S_IXGRP | stat.S_IXOTH

Group = int | str  # a number on a local disk, and a name on HDFS


class _Barrier(NamedTuple):
    """A file or folder that keeps some users out."""

    path: str
    admits: Group | None  # besides its owner


@dataclass(frozen=True)
class Access:
    """The readers that some files have in common: everyone, one group, or only their owner."""

    barriers: frozenset[_Barrier] = frozenset()

    @classmethod
    def of(cls, paths: Iterable[str]) -> "Access":
        """Who may read all of these files, folders or globs. Where that cannot be told, as on S3, only their owner."""
        barriers: set[_Barrier] = set()
        for path in paths:
            try:
                barriers.update([_Barrier(path, None)] if storage.is_object_store(path) else _barriers_before(path))
            except (OSError, InputError):  # whoever reads the path says what is wrong with it
                barriers.add(_Barrier(path, None))
        return cls(frozenset(barriers))

    @classmethod
    def private(cls) -> "Access":
        return cls(frozenset([_Barrier("", None)]))

    def create(self, file: str) -> None:
        """Make a local file, unless it exists, that these readers at most can ever have opened."""
        groups = self._groups_at(file)
        with suppress(FileExistsError):
            os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600 if groups else 0o666))
            if len(groups) == 1 and _hand_to(file, *groups):
                os.chmod(file, 0o640)
        self.restrict(file)

    def make_folder(self, folder: str) -> None:
        """Make a folder that guards all that is then written in it, by whichever process and with whichever umask."""
        storage.make_folder(folder)
        self.restrict(folder)

    def restrict(self, path: str) -> None:
        """Close a file, or a folder with all that it holds, to all other users. Nothing is ever opened further."""
        if storage.is_object_store(path) or not (groups := self._groups_at(path)):
            return
        for entry in (path, *storage.paths_below(path)):
            # A file of another account, such as an executor's, cannot be changed. Its folder guards it.
            with suppress(PermissionError, FileNotFoundError):
                mode, group = _mode(entry), _group(entry)
                is_shared = len(groups) == 1 and group is not None and (group in groups or _hand_to(entry, *groups))
                if excess := mode & (_OTHERS if is_shared else _GROUP | _OTHERS):
                    _change_mode(entry, mode & ~excess)

    def _groups_at(self, path: str) -> set[Group | None]:
        """Whom each barrier admits, but for those that stand before `path` too."""
        shared = set(uris.folders_above(uris.place(path)))
        return {barrier.admits for barrier in self.barriers if barrier.path not in shared}


def _barriers_before(path: str) -> Iterator[_Barrier]:
    files = [uris.place(file) for file in storage.data_files(path)]
    folders = {folder for file in files for folder in uris.folders_above(file) if uris.split(folder)[2]}  # not the root
    needed = dict.fromkeys(folders, _ENTER) | dict.fromkeys(files, _READ)
    for entry, bits in needed.items():
        if (given := _mode(entry) & bits) != bits:
            yield _Barrier(entry, _group(entry) if given & _GROUP else None)


def _mode(path: str) -> int:
    hdfs = storage.hdfs_of(path)
    return stat.S_IMODE(hdfs.mode(storage.locate(path)[1]) if hdfs else os.stat(path).st_mode)


def _group(path: str) -> Group | None:
    """The group that the mode's middle digit is for. Under an access control list there is none: it is a ceiling."""
    if hdfs := storage.hdfs_of(path):
        return hdfs.group(storage.locate(path)[1])
    with suppress(OSError, AttributeError):  # there is no list, or the system has none
        os.getxattr(path, "system.posix_acl_access")
        return None
    return os.stat(path).st_gid


def _change_mode(path: str, mode: int) -> None:
    if hdfs := storage.hdfs_of(path):
        hdfs.chmod(storage.locate(path)[1], mode)
    else:
        os.chmod(path, mode)


def _hand_to(path: str, group: Group | None) -> bool:
    """Give a file to the input's group, and say whether that worked. It does only for a member, on the same store."""
    with suppress(OSError):
        if isinstance(group, str) and (hdfs := storage.hdfs_of(path)):
            hdfs.chgrp(storage.locate(path)[1], group)
            return True
        if isinstance(group, int) and storage.is_local(path):
            os.chown(path, -1, group)
            return True
    return False
