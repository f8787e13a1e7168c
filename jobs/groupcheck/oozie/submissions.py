"""Finds what a site submits to Oozie: each app with its properties, and each coordinator of a bundle."""

import hashlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from glob import escape, glob
from pathlib import Path

from groupcheck.errors import InputError
from groupcheck.oozie.app import App, find_apps
from groupcheck.oozie.app_files import (
    application_of,
    bundle_properties_file,
    entry_file,
    is_app_folder,
    job_properties,
    named_file,
    properties_file,
)
from groupcheck.oozie.bundle import Bundle
from groupcheck.oozie.errors import ExpressionError, Refused
from groupcheck.oozie.xml.document import MAX_FILE_BYTES, Element
from groupcheck.oozie.xml.paths import folder_of

_NAMES_AN_APP = re.compile(rb"^\s*oozie\.(wf|coord|bundle)\.application\.path", re.MULTILINE)
_LONGEST_ID = 200


@dataclass(frozen=True)
class Submission:
    folder: str  # that of the XML file that is submitted
    labels: tuple[str, ...]  # what tells it from others of that folder: a properties file, a bundle's coordinator
    load: Callable[[], App]
    file: str = ""  # the coordinator or workflow that it runs, where that is known
    config: str | None = None  # the properties file, unless it is the folder's own
    bundle_file: str = ""
    has_properties: bool = True  # whether a properties file is meant for it
    is_part: bool = False  # it has none, and other submissions run its file with theirs


def find_submissions(root: str, overrides: Mapping[str, str] | None = None) -> list[Submission]:
    """Return the submissions under a folder. Those of the apps' own folders come first."""
    root = os.path.abspath(root)
    return _submissions(root, find_apps(root), files_under(root, ".properties"), overrides or {})


def submissions_of(folder: str, config: str | None = None) -> list[Submission]:
    """Return the submissions that run the app in a folder. Properties and bundles beside that folder count too."""
    folder = os.path.abspath(folder)
    above = os.path.dirname(folder)
    if config:
        return list(_configured(folder, os.path.abspath(config)))
    near = [above, *sorted(glob(f"{escape(above)}/*/"))]
    bundles = [os.path.normpath(each) for each in near if os.path.isfile(f"{each}/bundle.xml")]
    configs = [
        *files_under(folder, ".properties"),
        *(path for each in near for path in sorted(glob(f"{escape(each)}/*.properties"))),
    ]
    folders = dict.fromkeys([folder] * is_app_folder(folder) + bundles)
    found = _submissions(above, folders, dict.fromkeys(map(os.path.normpath, configs)), {})
    return [each for each in found if folder in (each.folder, os.path.dirname(each.file)) and not each.is_part]


def dag_ids(root: str, submissions: Iterable[Submission]) -> dict[str, Submission]:
    """Name each submission by its folder's path and its labels, so that adding an app gives no id to another job."""
    named = [(_name(root, each), each) for each in submissions]
    uses = Counter(name for name, _ in named)
    return {
        f"oozie_{name}" + (f"-{_digest(_origin(root, each))}" if each.labels and uses[name] > 1 else ""): each
        for name, each in named
    }


def _name(root: str, submission: Submission) -> str:
    path = [*(Path(os.path.relpath(submission.folder, root)).parts or [Path(root).name]), *submission.labels]
    name = ".".join(re.sub(r"[^a-zA-Z0-9_-]", "_", part) for part in path)
    is_exact = name.split(".") == path and len(name) <= _LONGEST_ID
    return name if is_exact else f"{name[-_LONGEST_ID:]}-{_digest('/'.join(path))}"


def _origin(root: str, submission: Submission) -> str:
    return os.path.relpath(submission.config or submission.folder, root)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:6]


def names_an_app(config: str) -> bool:
    try:
        with open(config, "rb") as file:
            return bool(_NAMES_AN_APP.search(file.read(MAX_FILE_BYTES).removeprefix(b"\xef\xbb\xbf")))
    except OSError:
        return False


def files_under(root: str, suffix: str) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        yield from (f"{folder}/{name}" for name in sorted(names) if name.endswith(suffix))


def _submissions(
    root: str, folders: Iterable[str], configs: Iterable[str], overrides: Mapping[str, str]
) -> list[Submission]:
    plain, bundles, taken = [], {}, set()
    for folder in folders:
        if os.path.isfile(f"{folder}/bundle.xml"):
            bundles[f"{folder}/bundle.xml"] = bundle_properties_file(folder)
        if any(os.path.isfile(f"{folder}/{name}.xml") for name in ("workflow", "coordinator")):
            config = properties_file(folder)
            plain.append(_plain(root, folder, config, overrides))
            taken.add((plain[-1].file, config))
    taken |= bundles.items()
    defaults, named, files = {config for _, config in taken}, [], set()
    for config in filter(names_an_app, configs):
        path = ""
        try:
            properties = job_properties(config, overrides)
            path = (application_of(properties) or ("", ""))[1]
            file = named_file(config, properties, root)
        except InputError as error:
            is_template = "${" in posixpath.basename(folder_of(path))  # a build or the command line names the app
            if not is_template and config not in defaults:
                named.append(replace(_refused(os.path.dirname(config), (Path(config).stem,), error), config=config))
            continue
        files.add(file)
        if (file, config) not in taken:
            steps = Path(os.path.relpath(config, os.path.dirname(file))).with_suffix("").parts
            labels = tuple(step for step in steps if step != "..")
            named += [replace(each, config=config) for each in _from_file(file, config, labels, overrides)]
    for file, config in bundles.items():
        if config or file not in files:
            named += _from_bundle(file, config, (), overrides)
    used = {each.file for each in named} | {f"{os.path.dirname(file)}/coordinator.xml" for file in bundles}
    return [replace(each, is_part=not each.has_properties and each.file in used) for each in plain] + named


def _plain(root: str, folder: str, config: str | None, overrides: Mapping[str, str]) -> Submission:
    is_own = config is not None and not os.path.isfile(f"{folder}/bundle.xml")  # unless the file says otherwise
    submission = Submission(folder, (), partial(App.load, folder, None, overrides), has_properties=is_own)
    try:
        properties = job_properties(config, overrides)
        submission = replace(submission, file=entry_file(folder, properties))
        if config and application_of(properties):
            is_named = named_file(config, properties, root) == submission.file
            return replace(submission, has_properties=is_named)
    except InputError:
        pass  # loading it says why
    return submission


def _configured(folder: str, config: str) -> Iterator[Submission]:
    properties = job_properties(config, {})
    kind = (application_of(properties) or ("", ""))[0]
    if not is_app_folder(folder):
        yield from _from_file(named_file(config, properties, folder), config, (), {})
    elif kind == "bundle" and os.path.isfile(f"{folder}/bundle.xml"):
        yield from _from_bundle(f"{folder}/bundle.xml", config, (), {})
    elif (file := entry_file(folder, properties)).endswith("/bundle.xml"):
        yield from _from_bundle(file, config, (), {})
    else:
        yield Submission(folder, (), partial(App.load, folder, config), file)


def _from_file(file: str, config: str, labels: tuple[str, ...], overrides: Mapping[str, str]) -> list[Submission]:
    properties = job_properties(config, overrides)
    if (application_of(properties) or ("", ""))[0] == "bundle":
        return _from_bundle(file, config, labels, overrides)
    return [Submission(os.path.dirname(file), labels, partial(App.of, file, properties), file)]


def _from_bundle(
    file: str, config: str | None, labels: tuple[str, ...], overrides: Mapping[str, str]
) -> list[Submission]:
    folder, found, labels = os.path.dirname(file), [], (*labels, "bundle")
    try:
        bundle = Bundle.load(file, job_properties(config, overrides, folder))
        coordinators = bundle.coordinators()
    except InputError as error:
        return [
            _refused(folder, labels, Refused([f"{file}: {error}"]) if isinstance(error, ExpressionError) else error)
        ]
    for name, element in coordinators.items():
        try:
            found.append(
                Submission(folder, (*labels, name), partial(_member, bundle, element), bundle.file_of(element))
            )
        except InputError as error:
            found.append(_refused(folder, (*labels, name), error))
    return [replace(each, bundle_file=file) for each in found]


def _member(bundle: Bundle, coordinator: Element) -> App:
    app = App.of(bundle.file_of(coordinator), bundle.properties_of(coordinator))
    kick_off, lacking = bundle.kick_off()
    return replace(app, bundle=bundle.name, kick_off=kick_off, kick_off_lacks=lacking)


def _refused(folder: str, labels: tuple[str, ...], error: InputError) -> Submission:
    def load() -> App:
        raise error

    return Submission(folder, labels, load)
