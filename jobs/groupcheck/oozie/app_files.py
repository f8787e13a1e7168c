"""Finds an app's files in a local folder: its properties, and the XML file that they name."""

import getpass
import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from groupcheck.errors import InputError
from groupcheck.oozie.errors import Refused
from groupcheck.oozie.xml.paths import BUNDLE_PATH, COORDINATOR_PATH, WORKFLOW_PATH, folder_of, split
from groupcheck.oozie.xml.properties import Properties, read_properties

_PATHS = {"bundle": BUNDLE_PATH, "coordinator": COORDINATOR_PATH, "workflow": WORKFLOW_PATH}


def is_app_folder(folder: str) -> bool:
    return any(os.path.isfile(f"{folder}/{kind}.xml") for kind in _PATHS)


def properties_file(folder: str) -> str | None:
    """Return the properties file of the coordinator or workflow in a folder."""
    candidates, above = [f"{folder}/job.properties"], os.path.dirname(folder)
    if not is_app_folder(above):  # otherwise the file belongs to that app
        candidates.append(f"{above}/job.properties")
    if os.path.isfile(f"{folder}/coordinator.xml"):
        candidates.insert(0, f"{folder}/coordinator.properties")
    else:
        candidates.append(f"{folder}/workflow.properties")
    return next(filter(os.path.isfile, candidates), None)


def bundle_properties_file(folder: str) -> str | None:
    candidates, above = [f"{folder}/bundle.properties", f"{folder}/job.properties"], os.path.dirname(folder)
    candidates += [f"{above}/bundle.properties"] * (not os.path.isfile(f"{above}/bundle.xml"))
    candidates += [f"{above}/job.properties"] * (not is_app_folder(above))
    return next(filter(os.path.isfile, candidates), None)


def job_properties(config: str | None, overrides: Mapping[str, str], folder: str = "") -> Properties:
    """Read the properties of a job, with `overrides` in the place of `oozie job -D`.

    A file that serves several app folders below it may leave the folder to -D, as in .../${period}/bundle.xml. That
    property then is the name of `folder`.
    """
    properties = Properties(
        {"user.name": getpass.getuser()} | (read_properties(config) if config else {}) | dict(overrides)
    )
    if config and os.path.dirname(config) == os.path.dirname(folder) and (application := application_of(properties)):
        unset = re.search(r"/\$\{([\w.-]+)\}$", folder_of(application[1]))
        return properties.with_defaults({unset[1]: os.path.basename(folder)} if unset else {})
    return properties


def application_of(properties: Properties) -> tuple[str, str] | None:
    """Return the kind of app that the properties name, and its deployed path."""
    return next(((kind, path) for kind, name in _PATHS.items() if (path := properties.get(name, "").strip())), None)


def entry_file(folder: str, properties: Properties) -> str:
    """Return the XML file that defines the app: the one that the properties name, or else one with a usual name."""
    named = properties.get(COORDINATOR_PATH) or properties.get(WORKFLOW_PATH, "")
    only_workflow = WORKFLOW_PATH in properties and COORDINATOR_PATH not in properties
    usual = ["workflow.xml", "coordinator.xml"] if only_workflow else ["coordinator.xml", "workflow.xml"]
    for name in [posixpath.basename(named)] * named.endswith(".xml") + usual + ["bundle.xml"]:
        if os.path.isfile(path := f"{folder}/{name}"):
            return path
    raise InputError(f"{folder} has no workflow.xml and no coordinator.xml. Give the folder that holds one.")


def named_file(config: str, properties: Properties, root: str) -> str:
    """Return the local copy, under `root`, of the XML file that a properties file names.

    It is the file that shares the longest ending with the deployed path, seen from the properties file's folder or from
    one above it. A bare name counts only beside the properties, or above a folder that holds no XML, such as conf/.
    """
    if not (application := application_of(properties)):
        raise Refused([f"{config}: it sets none of {', '.join(_PATHS.values())}."])
    kind, path = application
    names = [name for name in split(path)[1].split("/") if name not in ("", ".", "..")]
    names += [] if path.endswith(".xml") else [f"{kind}.xml"]
    own = Path(config).parent
    if Path(config).stem in ("job", kind) and (own / names[-1]).is_file():  # a copied app may still name the original
        return str(own / names[-1])
    folders = [own, *(each for each in own.parents if each.is_relative_to(root))]
    nearest = folders[: 1 if any(own.glob("*.xml")) else 2]
    for start in range(len(names)):
        for folder in folders if start < len(names) - 1 else nearest:
            if os.path.isfile(found := os.path.join(folder, *names[start:])):
                return found
    raise Refused([f"{config}: the {kind} {path} is not in the apps' folder. Copy it beside this file."])
