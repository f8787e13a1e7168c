"""Telling whether an output is stale. The jobs and the DAGs both decide it here, and in no other way.

Each run of a step gets an id. An output's manifest holds its lineage: the id of the run that wrote it, and of every
run that it was made from. The output is stale once the working path holds another run of any of those steps.
"""

import uuid
from collections.abc import Sequence

from groupcheck.errors import InputError
from groupcheck.pipeline import OPTIONAL, STEPS, writer_of
from groupcheck.store import manifests
from groupcheck.store.outputs import DATASET, FOLDERS, KNOWLEDGE, PAIR_SCORES

Lineage = dict[str, str]  # the id of a run, by step


def of_new_run(root: str, step: str, run_id: str | None) -> Lineage:
    """The lineage for the outputs that `step` is about to publish in the working path `root`."""
    lineage: Lineage = {}
    for name in STEPS[step].reads:
        lineage |= of_output(root, name)
    return lineage | {step: run_id or uuid.uuid4().hex}


def of_output(root: str, name: str) -> Lineage:
    manifest = manifests.find(root, name)
    return manifest["lineage"] if manifest else {}


def why_stale(root: str, name: str) -> str | None:
    """A message that says why the output is stale and which step to run, or None if it is fresh.

    A step whose outputs are not in this working path makes nothing stale: a dataset may be copied on its own.
    """
    for step, run_id in of_output(root, name).items():
        main = STEPS[step].writes[:1]
        if main and (present := manifests.find(root, main[0])) and present["lineage"].get(step) != run_id:
            return f"{_shown(main[0])} and {_shown(name)} come from different runs. Run {writer_of(name)} again."
    return None


def check_fresh(root: str, names: Sequence[str]) -> None:
    """Refuse outputs that are missing, damaged or stale."""
    folders = [FOLDERS[name] for name in needed(root, names) if name in FOLDERS]
    # The last one first, so that a step that is run too early names the step just before it.
    for output in reversed(folders):
        manifests.verify(root, output)
    for name in needed(root, names):
        if problem := why_stale(root, name):
            raise InputError(problem)


def needed(root: str, names: Sequence[str]) -> list[str]:
    """`names`, without the outputs that this working path does not use.

    Those are the optional outputs that were not written; and the table of knowledge, for a dataset of format version 1
    or 2 and the scores that are made from one, as those hold the labels themselves.
    """
    joined_to = [manifests.find(root, output.name) for output in (DATASET, PAIR_SCORES) if output.name in names]
    is_spare = bool(joined_to) and all(manifest and manifest["holdsLabels"] for manifest in joined_to)
    names = [name for name in names if not (is_spare and name == KNOWLEDGE.name)]
    return [name for name in names if name not in OPTIONAL or _was_written(root, name)]


def _was_written(root: str, name: str) -> bool:
    return bool((manifests.find(root, STEPS[writer_of(name)].writes[0]) or {}).get(OPTIONAL[name]))


def _shown(name: str) -> str:
    return f"{name}/" if name in FOLDERS else name
