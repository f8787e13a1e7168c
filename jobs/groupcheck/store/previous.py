"""The entities of an earlier run, which --previous names."""

from typing import Any, NamedTuple

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.store.formats import read_json
from groupcheck.store.outputs import ENTITIES, MANIFEST, PREVIOUS_ENTITIES, completed
from groupcheck.store.workdir import WorkDir


class Previous(NamedTuple):
    """The entities/ of an earlier run."""

    path: str
    generation: int  # how many runs in a row have handed their entity ids on, this one included

    @classmethod
    def find(cls, folder: str, following: WorkDir | None = None) -> "Previous":
        """Find the entities at `folder`, which is the earlier run's working path or its entities/.

        `following` is the new run's working path. If the two are the same folder and the last run there was killed,
        this returns the entities that the killed run started from.
        """
        folder = storage.absolute(folder)
        for work in _working_paths_meant_by(folder):
            is_own = following is not None and storage.is_same(work.root, following.root)
            for output in (PREVIOUS_ENTITIES, ENTITIES) if is_own else (ENTITIES,):
                if storage.is_file(f"{work.path(output)}/{MANIFEST}"):
                    return cls(work.path(output), work.verify(output)["generation"])
        raise InputError(f"{folder} has no {ENTITIES.name}/. Give --previous the working path of a finished run.")

    @staticmethod
    def lies_in(folder: str, work: WorkDir) -> bool:
        return any(storage.is_same(own.root, work.root) for own in _working_paths_meant_by(storage.absolute(folder)))

    def manifest(self) -> dict[str, Any]:
        return completed(ENTITIES, read_json(f"{self.path}/{MANIFEST}", ENTITIES.version, ENTITIES.upgrades))


def _working_paths_meant_by(folder: str) -> list[WorkDir]:
    return [WorkDir(folder), WorkDir(folder.removesuffix(f"/{ENTITIES.name}"))]
