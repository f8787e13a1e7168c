"""`groupcheck pack`: this Python and all its packages in one archive, for machines that have neither.

venv-pack leaves the interpreter out, and the nodes of a Hadoop cluster seldom have this version of it.

bin/python   starts the interpreter below, wherever the archive was unpacked
python/      the interpreter and its standard library
packages/    groupcheck and all else that is installed
"""

import io
import json
import os
import site
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Collection, Iterator
from importlib.metadata import distributions
from pathlib import Path

import groupcheck
from groupcheck import assets
from groupcheck.compute.spark import shipping
from groupcheck.console import log
from groupcheck.errors import InputError
from groupcheck.store import storage

_LAUNCHER = """#!/bin/sh
if [ "${{{variable}:-{digest}}}" != {digest} ]; then
    echo "{other_code}" >&2
    exit 1
fi
home=$(CDPATH= cd -- "$(dirname -- "$0")/.." && pwd)
export PYTHONHOME="$home/python" PYTHONNOUSERSITE=1
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$home/packages"
export LD_LIBRARY_PATH="$home/python/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
exec "$home/python/bin/python" "$@"
"""
_NOT_OF_THE_STANDARD_LIBRARY = ("site-packages", "dist-packages", "test")
_LEFT_OUT = ("packages/pyspark/jars",)  # the cluster's Spark has its own


def pack(target: str) -> None:
    target = storage.absolute(target)
    if not target.endswith((".tar.gz", ".tgz", ".tar")):
        raise InputError(f"The name of the archive must end in .tar.gz or .tar. It is {target}.")
    if storage.exists(target):
        raise InputError(f"{target} exists, and running jobs may be using it. Choose a new name, or delete it first.")
    try:
        storage.make_folder(storage.parent(target))
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error}") from None
    for name in _editable_packages():
        log.warning(f"warning: {name} is left out, as it is installed with pip install -e. Install it without -e.")
    log.info(f"Packing Python {sysconfig.get_python_version()} and its packages. That takes a few minutes.")
    with tempfile.NamedTemporaryFile(prefix="groupcheck-") as file:
        if target.endswith(".tar"):
            archive = tarfile.TarFile(fileobj=file, mode="w")
        else:
            archive = tarfile.TarFile.gzopen(None, "w", file, compresslevel=1)
        with archive:
            _add_all(archive)
        file.flush()
        storage.copy_whole(file.name, target)
        log.info(f"Wrote {target}, {file.tell() / 10**9:.1f} GB. Name it as environment in the settings file.")


def _add_all(archive: tarfile.TarFile) -> None:
    def kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.mode |= 0o555 if entry.mode & 0o100 else 0o444  # containers may run as another user
        entry.mtime = int(entry.mtime)  # a fraction would take an extra header for each file
        return None if entry.name in _LEFT_OUT else entry

    text = _LAUNCHER.format(
        variable=shipping.CODE_VARIABLE, digest=shipping.code_digest(), other_code=shipping.OTHER_CODE
    )
    launcher = tarfile.TarInfo("bin/python")
    launcher.size, launcher.mode = len(text), 0o755
    archive.addfile(launcher, io.BytesIO(text.encode()))
    archive.dereference = True  # a link's target may lie outside the archive
    for name, path in (dict(_interpreter()) | dict(_packages())).items():
        if path.exists():
            archive.add(path, name, filter=kept)


def _interpreter() -> Iterator[tuple[str, Path]]:
    base, library = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    yield "python/bin/python", Path(sys.executable)
    yield from _entries(library, f"python/{library.relative_to(base)}", _NOT_OF_THE_STANDARD_LIBRARY)
    # A Python that the system did not install keeps libraries of its own, such as conda's OpenSSL.
    own = [] if base == Path("/usr") else list(base.glob("lib/*.so.*"))
    if sysconfig.get_config_var("Py_ENABLE_SHARED"):
        own.insert(0, Path(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME")))
    yield from ((f"python/lib/{file.name}", file) for file in own)


def _packages() -> Iterator[tuple[str, Path]]:
    """Where two folders have a package of one name, the one that Python imports comes last."""
    installed = {os.path.realpath(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())}
    for folder in reversed(sys.path):
        if os.path.realpath(folder) in installed and os.path.isdir(folder):
            yield from _entries(Path(folder), "packages")
    package = Path(groupcheck.__file__).resolve().parent
    yield "packages/groupcheck", package
    if not assets.PARAMS.is_relative_to(package):  # in a checkout
        yield "packages/groupcheck/_assets/params", assets.PARAMS


def _entries(folder: Path, name: str, left_out: Collection[str] = ()) -> Iterator[tuple[str, Path]]:
    return ((f"{name}/{own.name}", own) for own in sorted(folder.iterdir()) if own.name not in left_out)


def _editable_packages() -> list[str]:
    origins = {own.name: json.loads(own.read_text("direct_url.json") or "{}") for own in distributions()}
    return [name for name, own in origins.items() if own.get("dir_info", {}).get("editable") and name != "groupcheck"]
