"""HDFS as a pyarrow file system, through hdfs-native.

pyarrow's own client needs libhdfs, a JVM and Hadoop's class path on every machine, and it reports any I/O error as a
missing file. hdfs-native speaks HDFS's protocol itself, with name services, Kerberos and delegation tokens.

Each call is repeated while HDFS is unavailable, so a file is written whole, from a buffer. hdfs-native cannot leave out
a dead DataNode that the NameNode still offers, and on a small cluster every pipeline would hold it. So after a failed
write, files go to one DataNode for a while, and the NameNode is asked to make the other replicas.
"""

import io
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, TypeVar

import pyarrow as pa
from hdfs_native import Client, FileStatus, TrashNotEnabledError, WriteOptions
from pyarrow import fs

from groupcheck.errors import GroupcheckError, InputError, StoreUnavailable
from groupcheck.store import hadoop_conf

WAIT_VARIABLE, _WAIT_SECONDS = "GROUPCHECK_HDFS_WAIT_SECONDS", 120
_DEFAULT_PORT = 8020
_DEGRADED_SECONDS = 630  # by default, a NameNode takes this long to count a DataNode as dead
_IN_MEMORY_BYTES = 4 * 2**20
# The client tries each NameNode a few times. The waiting is done here, for DataNodes too.
_QUICK_FAILOVER = {"dfs.client.failover.max.attempts": "5", "dfs.client.failover.sleep.max.millis": "200"}
# hdfs-native raises RuntimeError for most failures, with the kind in its text.
_NOT_SIGNED_IN = re.compile(r"GSSAPIError|SASLError|NoSASLMechanism|InvalidToken|SaslException|SIMPLE authentication")
_PASSING = re.compile(
    r"StandbyException|SafeModeException|RetriableException|NotReplicatedYet|LeaseExpired|could only be written to"
    r"|^(DataTransferError|OperationFailed|BlocksNotFound|InternalError|FatalRPCError)"
)
_REMOTE_MESSAGE = re.compile(r'RPCError\("(?:\w+\.)*(\w+)", "(.*)', re.DOTALL)

Result = TypeVar("Result")


class Hdfs(fs.FileSystemHandler):
    def __init__(self, authority: str) -> None:
        """`authority` is hdfs://name or viewfs://name."""
        self.authority, self._has_given_up = authority, False
        self._umask = _umask(hadoop_conf.setting("fs.permissions.umask-mode") or "022")
        self._client = _connect(authority)
        self._degraded_until, self._replicas = 0.0, 1

    def call(self, operation: Callable[..., Result], *arguments: Any) -> Result:
        """Make a call that is safe to repeat, and repeat it while HDFS is unavailable.

        Once one call has waited in vain, the next ones do not wait, so that cleaning up does not delay the error.
        """
        patience = 0 if self._has_given_up else float(os.environ.get(WAIT_VARIABLE, _WAIT_SECONDS))
        deadline, pause = time.monotonic() + patience, 0.05
        while True:
            try:
                result = operation(*arguments)
            except (OSError, RuntimeError) as error:
                if lasting := self._lasting(error):
                    raise lasting from None
                if time.monotonic() >= deadline or "failed to lookup address" in str(error):
                    self._has_given_up = True
                    raise StoreUnavailable(self.authority, _reason(error)) from None
                time.sleep(pause := min(1.5 * pause, 3))
            else:
                self._has_given_up = False
                return result

    def _lasting(self, error: OSError | RuntimeError) -> Exception | None:
        """The error to raise, or None if the same call may succeed later."""
        if isinstance(error, FileNotFoundError | FileExistsError | IsADirectoryError | _Lasting):
            return type(error)(_reason(error))
        if _NOT_SIGNED_IN.search(str(error)):
            advice = "Get a Kerberos ticket with kinit, and check that HADOOP_CONF_DIR holds the cluster's settings."
            return GroupcheckError(f"Cannot sign in to {self.authority}: {_reason(error)}. {advice}")
        if isinstance(error, OSError) or _PASSING.search(str(error)):
            return None
        if "(is not a directory)" in str(error):  # which the NameNode reports as a lack of permission
            return NotADirectoryError(_reason(error))
        return (PermissionError if "AccessControlException" in str(error) else OSError)(_reason(error))

    def get_type_name(self) -> str:
        return "hdfs"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return [self._info(path) for path in paths]

    def _info(self, path: str) -> fs.FileInfo:
        try:
            return _described(self.call(self._client.get_file_info, path or "/"))
        except (FileNotFoundError, NotADirectoryError):
            return fs.FileInfo(path, fs.FileType.NotFound)

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        folder = selector.base_dir or "/"
        try:
            found = self.call(lambda: list(self._client.list_status(folder, selector.recursive)))
        except FileNotFoundError:
            if selector.allow_not_found and self._info(folder).type == fs.FileType.NotFound:
                return []
            raise
        return [_described(own) for own in found if own.path != folder]  # HDFS lists a file as its own content

    def create_dir(self, path: str, recursive: bool) -> None:
        self.call(self._client.mkdirs, path or "/", 0o777 & ~self._umask, recursive)

    def delete_dir(self, path: str) -> None:
        self.call(self._client.delete, path, True)

    def delete_file(self, path: str) -> None:
        self.call(self._client.delete, path, False)

    def trash(self, path: str) -> str:
        """Move a file or folder to the user's trash, and return its path there. Raise OSError if it is not moved."""

        def move() -> str | None:
            try:
                return self._client.trash(path)
            except TrashNotEnabledError:
                raise _Lasting("the trash is off, as fs.trash.interval is 0") from None

        if not (target := self.call(move)):
            raise OSError("it is in the trash already")
        return target

    def delete_dir_contents(self, path: str, missing_dir_ok: bool = False) -> None:
        for own in self.get_file_info_selector(fs.FileSelector(path, allow_not_found=missing_dir_ok)):
            self.delete_dir(own.path)

    def delete_root_dir_contents(self) -> None:
        raise OSError(f"Refused to empty {self.authority}.")

    def move(self, src: str, dest: str, overwrite: bool = True) -> None:
        """Rename atomically. As on a local disk, that replaces a file or an empty folder."""
        tries = 0

        def rename() -> None:
            nonlocal tries
            tries += 1
            try:
                self._client.rename(src, dest, overwrite)
            except FileNotFoundError:
                if tries == 1:
                    raise
                self._client.get_file_info(dest)  # if it is there, an earlier try succeeded and its answer was lost

        self.call(rename)

    def copy_file(self, src: str, dest: str) -> None:
        with self.open_input_file(src) as source:
            self.upload(source, dest)

    def open_input_file(self, path: str) -> pa.NativeFile:
        def opened() -> pa.NativeFile:
            status, file = self._client.get_file_info(path), self._client.read(path)
            if len(file) <= _IN_MEMORY_BYTES:
                return pa.BufferReader(file.read())
            return pa.PythonFile(_Reader(self, self._client, status, file), "r")

        return self.call(opened)

    open_input_stream = open_input_file

    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        return pa.PythonFile(_Writer(self, path), "w")

    def open_append_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        raise OSError("groupcheck does not append to files on HDFS.")

    def upload(self, source: IO[bytes], path: str) -> None:
        def write() -> None:
            source.seek(0)
            is_degraded = time.monotonic() < self._degraded_until
            options = WriteOptions(permission=0o666 & ~self._umask, overwrite=True)
            options.replication = 1 if is_degraded else None
            file = self._client.create(path, options)
            try:
                shutil.copyfileobj(source, file, _IN_MEMORY_BYTES)
                file.close()
            except (OSError, RuntimeError) as error:
                if not (is_degraded or self._lasting(error)):
                    self._replicas = self._client.get_file_info(path).replication or 1
                    self._degraded_until = time.monotonic() + _DEGRADED_SECONDS
                self._client.delete(path)  # or closing it, as Python will, waits 15 s for a block that no node has
                raise
            if is_degraded:
                self._client.set_replication(path, self._replicas)

        self.call(write)

    def mode(self, path: str) -> int:
        return self.call(self._client.get_file_info, path).permission

    def group(self, path: str) -> str | None:
        """The group that owns the path, or None if an access control list decides."""
        with suppress(OSError):  # the cluster has turned those lists off
            if any(entry.scope == "access" for entry in self.call(self._client.get_acl_status, path).entries):
                return None
        return self.call(self._client.get_file_info, path).group

    def chmod(self, path: str, mode: int) -> None:
        self.call(self._client.set_permission, path, mode)

    def chgrp(self, path: str, group: str) -> None:
        self.call(self._client.set_owner, path, None, group)

    def setrep(self, path: str, replicas: int) -> None:
        self.call(self._client.set_replication, path, replicas)


class _Lasting(OSError):
    """An error that repeating the call cannot mend."""


class _Reader(io.RawIOBase):
    """A large file. After a failed read it asks the NameNode again where the blocks are."""

    def __init__(self, hdfs: Hdfs, client: Client, status: FileStatus, file: Any) -> None:
        self._hdfs, self._client, self._status, self._file = hdfs, client, status, file
        self._size, self._position = len(file), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._position, 0)
        data = self._hdfs.call(self._read, left if size < 0 else min(size, left)) if left and size else b""
        self._position += len(data)
        return data

    def _read(self, size: int) -> bytes:
        file, self._file = self._file, None
        if file is None:
            file, now = self._client.read(self._status.path), self._client.get_file_info(self._status.path)
            if (len(file), now.modification_time) != (self._size, self._status.modification_time):
                raise _Lasting(f"{now.path} changed while it was being read")
        data, self._file = file.read_range(self._position, size), file
        return data


class _Writer(tempfile.SpooledTemporaryFile):
    def __init__(self, hdfs: Hdfs, path: str) -> None:
        super().__init__(_IN_MEMORY_BYTES)
        self._hdfs, self._path = hdfs, path

    def close(self) -> None:
        try:
            if not self.closed:
                self._hdfs.upload(self, self._path)
        finally:
            super().close()


def _connect(authority: str) -> Client:
    if authority == "hdfs://":
        raise InputError(
            "hdfs:/// means the default file system, and fs.defaultFS names no HDFS here. "
            "Set HADOOP_CONF_DIR, or name the NameNode, as in hdfs://name:8020/path."
        )
    if "SPARK_USER" in os.environ:  # act for the job's owner, as Spark does, and not for the account that runs YARN
        os.environ.setdefault("HADOOP_USER_NAME", os.environ["SPARK_USER"])
    try:
        with suppress(RuntimeError):  # unless it is a name service, a name without a port is that of a NameNode
            return Client(authority, _QUICK_FAILOVER, hadoop_conf.conf_folder())
        has_port = re.search(r":\d*$", authority) or authority.startswith("viewfs:")
        url = authority if has_port else f"{authority}:{_DEFAULT_PORT}"
        return Client(url, _QUICK_FAILOVER, hadoop_conf.conf_folder())
    except RuntimeError as error:
        raise InputError(f"Cannot open {authority}: {_reason(error)}. Check the path and HADOOP_CONF_DIR.") from None


def _umask(setting: str) -> int:
    """Hadoop takes the mask in octal, or the permissions to give, as in u=rwx,g=rx,o=."""
    if re.fullmatch(r"[0-7]+", setting):
        return int(setting, 8)
    given = {
        who: modes for whom, modes in re.findall(r"([ugoa]+)=([rwx]*)", setting) for who in whom.replace("a", "ugo")
    }
    return int("".join("0" if mode in given.get(who, "") else "1" for who in "ugo" for mode in "rwx"), 2)


def _described(status: FileStatus) -> fs.FileInfo:
    kind, size = (fs.FileType.Directory, None) if status.isdir else (fs.FileType.File, status.length)
    return fs.FileInfo(status.path, kind, size=size, mtime_ns=status.modification_time * 10**6)


def _reason(error: Exception) -> str:
    """The error's first line, without the NameNode's stack trace."""
    text = "{}: {}".format(*found.groups()) if (found := _REMOTE_MESSAGE.search(str(error))) else str(error)
    return re.split(r"\n|\\n", text)[0].replace('\\"', '"').rstrip(".")[:400]
