"""What the paths in an app mean, now that the app is in a local folder and not where it was deployed."""

import os
import posixpath
import re
from dataclasses import dataclass

from groupcheck.oozie.errors import ActionError
from groupcheck.oozie.properties import Properties
from groupcheck.store import storage

WORKFLOW_PATH, COORDINATOR_PATH = "oozie.wf.application.path", "oozie.coord.application.path"
_PATH = re.compile(r"(?:([a-zA-Z][\w+.-]*):(?://([^/]*)|(?=/)))?(.*)", re.DOTALL)


def split(path: str) -> tuple[str, str]:
    """The file system, such as hdfs://name or file://, or nothing, and the path within it."""
    found = _PATH.fullmatch(path)
    assert found
    scheme, host, inner = found.groups()
    return (f"{scheme.lower()}://{host or ''}", inner or "/") if scheme else ("", inner)


def uri(path: str) -> str:
    """For Hadoop, which looks for a bare path on its default file system."""
    return f"file://{path}" if path.startswith("/") else path


def folder_of(app_path: str) -> str:
    return storage.parent(app_path) if app_path.endswith(".xml") else app_path.rstrip("/")


def _from_root(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


@dataclass(frozen=True)
class PathResolver:
    folder: str
    deployed: str  # the same folder as job.properties names it, if it does
    filesystem: str  # of paths that name none

    @classmethod
    def of(cls, folder: str, properties: Properties) -> "PathResolver":
        deployed = folder_of(properties.get(COORDINATOR_PATH) or properties.get(WORKFLOW_PATH, ""))
        return (
            cls(folder, deployed, "file://")
            .on(properties.get("nameNode", ""))
            .on(deployed)
            .on(properties.get("fs.defaultFS", ""))
        )

    def on(self, name_node: str) -> "PathResolver":
        return PathResolver(self.folder, self.deployed, split(name_node)[0] or self.filesystem)

    def inside(self, folder: str) -> "PathResolver":
        """For another app of the same deployment."""
        deployed = self.deployed and posixpath.join(self.deployed, os.path.relpath(folder, self.folder))
        return PathResolver(folder, deployed, self.filesystem)

    def data(self, path: str) -> str:
        """As `storage` takes it."""
        filesystem, inner = split(path.strip())
        if not inner.startswith("/"):
            raise ActionError(f"The path {path!r} must be absolute." if inner else "A path is empty.")
        if not filesystem or (filesystem.endswith("//") and self.filesystem.startswith(filesystem)):
            filesystem = self.filesystem
        inner = _from_root(inner)
        if filesystem in ("file://", "file://localhost"):
            return inner
        if filesystem.startswith("file:"):
            raise ActionError(f"The path {path} names a host. A local path starts with file:///.")
        return filesystem + inner

    def resource(self, path: str) -> str:
        """A script, jar or app. The copy in the local folder comes before the deployed one. It contacts nothing."""
        filesystem, inner = split(path.strip())
        if not filesystem and not inner.startswith("/"):
            return os.path.normpath(os.path.join(self.folder, inner))
        return self.local_copy(path) or self.data(path)

    def local_copy(self, path: str) -> str | None:
        if not self.deployed:
            return None
        inner, deployed = (_from_root(split(each.strip())[1]) for each in (path, self.deployed))
        relative = posixpath.relpath(inner, deployed)
        # Past the app's neighbours, the local folders must have the deployed ones' names.
        passed = slice(-max(relative.split("/").count(".."), 1), -1)
        if (
            posixpath.commonpath([inner, deployed]) == "/"
            or self.folder.split("/")[passed] != deployed.split("/")[passed]
        ):
            return None
        local = os.path.normpath(os.path.join(self.folder, relative))
        return local if os.path.exists(local) else None
