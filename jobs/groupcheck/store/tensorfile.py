"""Named arrays and a JSON description in one safetensors file, with a checksum. Nothing is pickled."""

import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy

# One metadata key, because safetensors writes several in a random order and equal models must be equal files.
_KEY = "groupcheck"
_CHECKSUM = "sha256"
Arrays = dict[str, np.ndarray]


class Damaged(ValueError):
    """The file is not as it was written."""


def pack(description: dict[str, Any], arrays: Arrays) -> bytes:
    description = dict(json.loads(json.dumps(description)))  # the checksum must see it as it will be read back
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}  # safetensors ignores strides
    return _saved(description | {_CHECKSUM: _checksum(description, arrays)}, arrays)


def digest(description: dict[str, Any], arrays: Arrays) -> bytes:
    """Hash the content. Datasets and checkpoints store this digest, so it must be the same in every release."""
    return hashlib.sha256(_saved(description, arrays)).digest()


def unpack(data: bytes) -> tuple[dict[str, Any], Arrays]:
    """Return a file's description and arrays. Raise ValueError if `pack` did not write it, or it has changed since."""
    try:
        arrays = safetensors.numpy.load(data)
        # safetensors gives the metadata only of a file on disk.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        description = json.loads(header["__metadata__"][_KEY])
    except safetensors.SafetensorError:
        raise ValueError("it is cut short, or is not a safetensors file") from None
    except KeyError:
        raise ValueError("another program wrote it") from None
    if not isinstance(description, dict):
        raise ValueError("another program wrote it")
    stored = description.pop(_CHECKSUM, None)
    # The first version of each format had no checksum.
    if (stored or description.get("formatVersion") in (2, 3)) and stored != _checksum(description, arrays):
        raise Damaged("its checksum does not match its content")
    return description, arrays


def _saved(description: dict[str, Any], arrays: Arrays) -> bytes:
    return safetensors.numpy.save(arrays, metadata={_KEY: json.dumps(description, sort_keys=True)})


def _checksum(description: dict[str, Any], arrays: Arrays) -> str:
    """Hash the content itself, so that the checksum does not depend on how safetensors lays a file out."""
    layout = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
    found = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        found.update(arrays[name].tobytes())
    return found.hexdigest()
