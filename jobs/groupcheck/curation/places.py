"""Where the SQLite file of decisions may lie, unless the config names a database."""

import os
from collections.abc import Iterator, Sequence

import psutil

from groupcheck.errors import InputError
from groupcheck.store import storage

FILE_NAME = "groupcheck-decisions.sqlite"
OLD_NAME = "review.sqlite"  # release 0.2 kept one in each working path
_NETWORK = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "afs", "9p"}
_NETWORK |= {"ceph", "lustre", "gpfs", "beegfs", "glusterfs"}
# FUSE file systems over a network, of which none passes locks on to other machines.
_WITHOUT_LOCKS = {"sshfs", "s3fs", "gcsfuse", "rclone", "goofys", "mountpoint-s3", "blobfuse", "blobfuse2", "fuse_dfs"}
_LOCKS_KEPT_LOCAL = {"nolock", "nolocks", "locallocks", "local_lock=all", "local_lock=posix"}
_LOCKS_KEPT_LOCAL |= {"nobrl", "localflock", "noflock"}


def default_file(configs: Sequence[str], lasting: str | None) -> str | None:
    """Beside the first config that allows it. Or else beside the working path `lasting`, or in it as a last resort."""
    folders = _folders(configs, lasting)
    usable = (folder for folder in folders if os.access(folder, os.W_OK | os.X_OK) and not is_on_a_network(folder))
    return next((f"{folder}/{FILE_NAME}" for folder in usable), None)


def existing_files(configs: Sequence[str], lasting: str | None) -> list[str]:
    """The files that `default_file` may have given at some time."""
    beside_configs = [f"{storage.parent(config)}/{FILE_NAME}" for config in configs if storage.is_local(config)]
    others = [f"{folder}/{FILE_NAME}" for folder in _folders((), lasting)]
    # The folder above a working path may be one in which anyone can leave a file, such as /tmp.
    owned = [file for file in others if os.path.isfile(file) and os.stat(file).st_uid == os.geteuid()]
    return [file for file in (*beside_configs, *owned) if os.path.isfile(file) and os.access(file, os.R_OK)]


def is_old(file: str) -> bool:
    return os.path.basename(file) == OLD_NAME


def old_file(lasting: str) -> str | None:
    if not storage.is_file(file := f"{lasting}/{OLD_NAME}"):
        return None
    if not storage.is_local(file):  # it came with a copy of a local working path, and its verdicts must not go unread
        raise InputError(
            f"SQLite cannot use {file}. Move it to a local disk and name it in verdicts.database, "
            "or export its verdicts and import them into another database."
        )
    return file


def is_on_a_network(path: str) -> bool:
    return bool(_mount_of(path) & (_NETWORK | _WITHOUT_LOCKS))


def check_locks(file: str) -> None:
    """Two machines that write to an SQLite file damage it, unless each sees the other's locks."""
    if found := _mount_of(file) & (_WITHOUT_LOCKS | _LOCKS_KEPT_LOCAL):
        raise InputError(
            f"{file} is on a network disk that shares no file locks ({min(found)}), where SQLite can lose decisions. "
            "Name a file on a local disk, or a server, in verdicts.database."
        )


def _folders(configs: Sequence[str], lasting: str | None) -> Iterator[str]:
    is_local = lasting is not None and os.path.isdir(lasting)
    is_of_the_dags = bool(lasting) and any(storage.exists(f"{lasting}/runs/{kind}") for kind in ("train", "audit"))
    if lasting is None or not is_local:
        yield from () if is_of_the_dags else map(storage.parent, filter(os.path.isfile, configs))
        return
    for folder in map(storage.parent, filter(os.path.isfile, configs)):
        # Airflow's parts are only sure to share the working path's disk. A config may be in each one's own image.
        if not is_of_the_dags or os.stat(folder).st_dev == os.stat(lasting).st_dev:
            yield folder
    if not (is_of_the_dags or os.path.ismount(lasting)):
        yield storage.parent(lasting)
    yield lasting


def _mount_of(path: str) -> set[str]:
    """The type and the options of the file system that holds the path."""
    inside = f"{os.path.realpath(path)}/"
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if inside.startswith(f"{mount.mountpoint.rstrip('/')}/")
    ]
    # A later mount hides an earlier one at the same point.
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return {mount.fstype.removeprefix("fuse."), *mount.opts.split(",")} if mount else set()
