"""Resolves the paths in an app, which now runs from a local folder and not from where it was deployed for Oozie."""

import os
import posixpath
import re
from dataclasses import dataclass

from groupcheck.oozie.errors import ActionError
from groupcheck.oozie.xml.properties import Properties
from groupcheck.store import storage

WORKFLOW_PATH, COORDINATOR_PATH = "oozie.wf.application.path", "oozie.coord.application.path"
BUNDLE_PATH = "oozie.bundle.application.path"
_PATH = re.compile(r"(?:([a-zA-Z][\w+.-]*):(?://([^/]*)|(?=/)))?(.*)", re.DOTALL)


def split(path: str) -> tuple[str, str]:
    """Split a path into its file system, such as hdfs://name or file://, and the rest. The first may be empty."""
    found = _PATH.fullmatch(path)
    assert found
    scheme, host, inner = found.groups()
    return (f"{scheme.lower()}://{host or ''}", inner or "/") if scheme else ("", inner)


def uri(path: str) -> str:
    """Put file:// before a local path, since Hadoop would look for it on its default file system."""
    return f"file://{path}" if path.startswith("/") else path


def folder_of(app_path: str) -> str:
    return storage.parent(app_path) if app_path.endswith(".xml") else app_path.rstrip("/")


def _from_root(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


@dataclass(frozen=True)
class PathResolver:
    """Turns the paths that an app names into paths that `storage` can open."""

    folder: str  # where the app is now
    deployed: str  # the folder of the application path in job.properties, or empty
    filesystem: str  # the default, for paths without a scheme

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
        """Return a resolver whose default file system is that of `name_node`, if it names one."""
        return PathResolver(self.folder, self.deployed, split(name_node)[0] or self.filesystem)

    def inside(self, folder: str) -> "PathResolver":
        """Return the resolver for another app of the same deployment, which is in `folder`."""
        deployed = self.deployed and posixpath.join(self.deployed, os.path.relpath(folder, self.folder))
        return PathResolver(folder, deployed, self.filesystem)

    def data(self, path: str) -> str:
        """Resolve the path of data, which must be absolute."""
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
        """Resolve the path of a script, jar or app, preferring a local copy. No remote file system is contacted."""
        filesystem, inner = split(path.strip())
        if not filesystem and not inner.startswith("/"):
            return os.path.normpath(os.path.join(self.folder, inner))
        return self.local_copy(path) or self.data(path)

    def local_xml(self, path: str, usual: str, may_be_here: bool = False) -> str | None:
        """Find an XML file that the DAG is built from. That happens before any run, so only local folders are searched.

        `usual` is the file's name if `path` is a folder. Short of a mirror of the deployed path, the longest ending of
        that path is taken that is in or beside the app's folder. Last, if `may_be_here`, comes that folder itself.
        """
        file = posixpath.basename(path) if path.endswith(".xml") else usual
        filesystem, inner = split(folder_of(path))
        names = [name for name in inner.split("/") if name not in ("", ".", "..")]
        endings = ("/".join(names[start:]) for start in range(len(names)))
        for folder in (
            self.local_copy(folder_of(path)),
            os.path.join(self.folder, inner) if filesystem in ("", "file://") else None,
            *(f"{base}/{ending}" for ending in endings for base in (self.folder, f"{self.folder}/..")),
            self.folder if may_be_here else None,
        ):
            if folder and os.path.isfile(found := os.path.normpath(f"{folder}/{file}")):
                return found
        return None

    def local_copy(self, path: str) -> str | None:
        """Return the local file or folder that mirrors a deployed path, or None if there is none."""
        if not self.deployed:
            return None
        inner, deployed = (_from_root(split(each.strip())[1]) for each in (path, self.deployed))
        relative = posixpath.relpath(inner, deployed)
        # If the path climbs above the app's parent folder, the folders that it leaves must match the deployed names.
        passed = slice(-max(relative.split("/").count(".."), 1), -1)
        if (
            posixpath.commonpath([inner, deployed]) == "/"
            or self.folder.split("/")[passed] != deployed.split("/")[passed]
        ):
            return None
        local = os.path.normpath(os.path.join(self.folder, relative))
        return local if os.path.exists(local) else None
