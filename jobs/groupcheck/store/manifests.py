"""An output is its manifest, which lists its files and row counts and is written last. A reader trusts nothing else.

A folder holds its own manifest. An output that is a single file has one under _manifests/.
"""

import posixpath
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.store.formats import Stored, file_digest, read_json
from groupcheck.store.outputs import (
    DATASET,
    ENTITIES,
    FILE_MANIFESTS,
    FOLDERS,
    GROUPS,
    KNOWLEDGE,
    MANIFEST,
    MANIFEST_VERSION,
    Output,
    completed,
)
from groupcheck.store.parquet import open_part

_FOOTERS_AT_ONCE = 16  # on a remote store, each is a round trip


def read(root: str, output: Output) -> Stored:
    """The manifest of a folder in the working path `root`, upgraded to the present version."""
    return completed(output, as_written(root, output))


def as_written(root: str, output: Output) -> Stored:
    """The same, without the keys that are filled in for a reader."""
    path = f"{root}/{output.name}/{MANIFEST}"
    if not storage.is_file(path):
        raise InputError(f"{root} has no {output.name}/. Run {output.step} with this --workingPath first.")
    return read_json(path, output.version, output.upgrades)


def find(root: str, name: str) -> Stored | None:
    """The manifest of any output, or None if it has none.

    A file has none if an earlier release wrote it, or if someone has put another file in its place.
    """
    if name in FOLDERS:
        return read(root, FOLDERS[name]) if storage.is_file(f"{root}/{name}/{MANIFEST}") else None
    if not (storage.is_file(f"{root}/{name}") and storage.is_file(path := f"{root}/{of_file(name)}")):
        return None
    manifest = read_json(path, MANIFEST_VERSION)
    return manifest if manifest["sha256"] == file_digest(f"{root}/{name}") else None


def of_file(name: str) -> str:
    """Where the manifest of a single file lies, within the working path."""
    return f"{FILE_MANIFESTS}/{name}.json"


def verify(root: str, output: Output) -> Stored:
    """Check that a folder holds exactly what its manifest lists, and return the manifest."""
    manifest = read(root, output)
    # Version 1 did not count the rows of entities/. There are as many as in the groups/ that it came from.
    if output == ENTITIES and manifest["files"] is None and (groups := find(root, GROUPS.name)):
        is_same_input = groups["lineage"].items() <= manifest["lineage"].items()
        manifest["tableRows"] = groups["tableRows"] if is_same_input else {}
    if problem := mismatch(f"{root}/{output.name}", manifest):
        raise InputError(f"{root}/{output.name} is not whole: {problem}. Restore it, or run {output.step} again.")
    return manifest


def label_counts(root: str) -> dict[str, dict[str, int]]:
    """How many groups the labels prove correct or wrong, or leave unknown, in each split."""
    dataset = read(root, DATASET)
    return (dataset if dataset["holdsLabels"] else read(root, KNOWLEDGE))["groups"]


def contents(folder: str) -> Stored:
    """List a folder for its manifest: the bytes and rows of each file, and the rows of each table ("" is the top)."""
    return _with_rows(folder, _sizes(folder))


def count_rows(folder: str) -> int:
    """Count the rows of a table from the footers of its files."""
    return sum(contents(folder)["tableRows"].values())


def mismatch(folder: str, manifest: Stored) -> str | None:
    """Say how the folder differs from its manifest, or return None if it does not."""
    sizes, listed = _sizes(folder), manifest["files"]
    if listed is not None:
        if lost := sorted(listed.keys() - sizes.keys()):
            return f"it lacks {len(lost):,} of its {len(listed):,} files, such as {lost[0]}"
        if added := sorted(sizes.keys() - listed.keys()):
            return f"it holds {added[0]}, which was not written with it"
        for name, size in sizes.items():
            if size != listed[name]["bytes"]:
                return f"{name} has {size:,} bytes, and was written with {listed[name]['bytes']:,}"
    found = _with_rows(folder, sizes)["tableRows"]
    for table, rows in manifest["tableRows"].items():
        if found.get(table, 0) != rows:
            return f"{table or 'it'} has {found.get(table, 0):,} rows, and was written with {rows:,}"
    return None


def _sizes(folder: str) -> dict[str, int]:
    """The bytes of each file, without those that Hadoop and file managers add, such as _SUCCESS and .DS_Store."""
    found = storage.sizes_below(folder)
    return {
        name: size
        for name, size in sorted(found.items())
        if not storage.is_hidden(name) or (name.startswith("_") and name.endswith(".safetensors"))
    }


def _with_rows(folder: str, sizes: dict[str, int]) -> Stored:
    def count(name: str) -> int:
        with open_part(f"{folder}/{name}") as part:
            return part.metadata.num_rows

    parts = [name for name in sizes if name.endswith(".parquet")]
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        rows = dict(zip(parts, pool.map(count, parts), strict=True))
    files, tables = {name: {"bytes": size} for name, size in sizes.items()}, Counter[str]()
    for name, own in rows.items():
        files[name]["rows"] = own
        tables[posixpath.dirname(name)] += own
    return {"files": files, "tableRows": dict(tables)}
