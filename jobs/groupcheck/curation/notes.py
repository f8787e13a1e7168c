"""The note, in a working path and beside a config, that says where their decisions are and how many there were.

It lets a later run find them, and notice if they are gone. It holds no decision itself.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from groupcheck.errors import InputError
from groupcheck.store import manifests, storage
from groupcheck.store.access import Access
from groupcheck.store.formats import Stored, read_json, to_json
from groupcheck.store.outputs import DATASET, GROUPS
from groupcheck.store.review_file import lasting_folder

FORMAT_VERSION = 1
_CONFIG_PLACE = "configPlace"  # a key of the manifest of groups/
_Spellings = dict[str, str]


class Note(NamedTuple):
    config: str | None
    first_config: str | None  # of the runs that followed one another. The decisions are kept beside it.
    files: list[str]
    database: str | None  # the config's, without its password
    rows: int  # of verdicts and decisions in that database, whatever their data set
    data_sets: list[str]
    decisions: int  # of those data sets, undone or not. The number never falls.

    @classmethod
    def read(cls, path: str) -> "Note | None":
        if not storage.is_file(path):
            return None
        try:
            stored, folder = read_json(path, FORMAT_VERSION), storage.parent(path)
            config, first = (stored[key] and _found(stored[key], folder) for key in ("config", "firstConfig"))
            files = [_found(file, folder) for file in stored["files"]]
            rest = (stored[key] for key in ("database", "rows", "dataSets", "decisions"))
            return cls(config, first, files, *rest)
        except (KeyError, TypeError, OSError) as error:
            raise InputError(f"Cannot read {path}, which says where the curators' decisions are: {error}") from None

    def write(self, path: str, access: Access) -> None:
        folder = storage.parent(path)
        stored = {
            "formatVersion": FORMAT_VERSION,
            "config": self.config and _spellings(self.config, folder),
            "firstConfig": self.first_config and _spellings(self.first_config, folder),
            "files": [_spellings(file, folder) for file in self.files],
            "database": self.database,
            "rows": self.rows,
            "dataSets": self.data_sets,
            "decisions": self.decisions,
        }
        with suppress(OSError, InputError):  # a config's folder may be read-only, and so may a run that is reviewed
            if not storage.is_file(path) or storage.read(path) != to_json(stored):
                storage.replace(path, to_json(stored), access)


class Trail:
    """The notes that bear on a run. `folders` are its lasting folder, and then that of the run that it follows."""

    def __init__(self, config: str | None, built_with: str | None, folders: Sequence[str]) -> None:
        paths = [f"{folder}/_decisions.json" for folder in folders]
        own, *earlier = list(map(Note.read, paths)) or [None]
        config = config or built_with
        self._in_working_path = paths[0] if paths else None
        self._beside_config = f"{config}.decisions" if config else ""
        of_config = Note.read(self._beside_config) if config else None
        found = zip([self._beside_config, *paths], [of_config, own, *earlier], strict=False)
        self.config, self.notes = config, {path: note for path, note in found if note}
        # With another config, the working path may have been used for other data.
        self.followed = list(filter(None, (*earlier, of_config, own if own and own.config == config else None)))
        firsts = (note.first_config for note in self.followed if note.first_config)
        self.first_config = next(filter(storage.is_file, firsts), config)
        self.configs = list(filter(None, (self.first_config, config)))
        noted = (path for note in self.notes.values() for path in (note.first_config, note.config))
        self.all_configs = list(dict.fromkeys(filter(None, (*self.configs, built_with, *noted))))

    def leave(
        self, files: list[str], database: str | None, rows: int, data_sets: list[str], decisions: int, access: Access
    ) -> None:
        note = Note(self.config, self.first_config, files, database, rows, data_sets, decisions)
        earlier = next((each for each in self.followed if each.data_sets and each.database == database), None)
        if earlier and not (data_sets or decisions):  # one day's garbled input must not lose the way to them
            note = earlier._replace(config=self.config, rows=rows)
        if self._in_working_path:
            note.write(self._in_working_path, access)
        is_needed = note.data_sets or note.rows or self._beside_config in self.notes
        if is_needed and self.config and storage.is_file(self.config):
            note.write(self._beside_config, access)


def config_behind(working_path: str) -> str | None:
    """Where the config that the run was built from is now. Release 0.2 did not keep it."""
    try:
        built = next(filter(None, (manifests.find(working_path, output.name) for output in (GROUPS, DATASET))), None)
    except InputError:  # whoever needs the manifest says what is wrong with it
        return None
    if not built or not (path := (built["config"].get("verdicts") or {}).get("configFile")):
        return None
    return _found(built.get(_CONFIG_PLACE, {"absolute": path}), lasting_folder(working_path))


def place_of_config(config: str, working_path: str) -> Stored:
    """What a manifest keeps, so that `config_behind` follows a project that is moved or copied."""
    return {_CONFIG_PLACE: _spellings(storage.absolute(config), lasting_folder(working_path))}


def _spellings(path: str, folder: str) -> _Spellings:
    if not (storage.is_local(path) and storage.is_local(folder)):
        return {"absolute": path}
    above = os.path.relpath(os.path.realpath(storage.parent(path)), os.path.realpath(folder))
    return {"absolute": path, "relative": f"{above}/{os.path.basename(path)}"}


def _found(spellings: _Spellings, folder: str) -> str:
    """A project that was moved or copied whole has its own files. A working path that went alone has the old ones."""
    path = spellings["absolute"]
    if "relative" in spellings and storage.is_local(folder):
        near = os.path.normpath(os.path.join(os.path.realpath(folder), spellings["relative"]))
        return near if os.path.isfile(near) and not storage.is_same(near, path) else path
    return path
