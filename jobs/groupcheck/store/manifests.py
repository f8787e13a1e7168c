"""An output is its manifest: the files and row counts, written last. A reader holds the folder to them."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.store.formats import Stored

_FOOTERS_AT_ONCE = 16  # on a remote store, each is a round trip


@contextmanager
def open_part(file: str, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    """A Parquet file of an output, with the checksum of each page verified as it is read."""
    with storage.open_file(file) as source:
        try:
            yield pq.ParquetFile(source, metadata=footer, page_checksum_verification=True)
        except (OSError, pa.ArrowInvalid) as error:
            if isinstance(error, OSError) and not storage.is_local(file) and "CRC" not in str(error):
                raise  # a store may answer when it is asked again
            reason = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{file} is damaged: {reason}. Run the step that wrote it again.") from None


def contents(folder: str) -> Stored:
    """`files` has each file's bytes and rows. `tableRows` has the rows in each folder, where "" is this one."""
    return _with_rows(folder, _sizes(folder))


def mismatch(folder: str, manifest: Stored) -> str | None:
    """How the folder differs from its manifest, if it does."""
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
    """What Hadoop and file managers leave in a folder, such as _SUCCESS and .DS_Store, does not count."""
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
