"""Named arrays and a JSON description in one safetensors file. Nothing is pickled."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

# One metadata key, because safetensors writes several in a random order and equal models must be equal files.
_KEY = "groupcheck"
Arrays = dict[str, np.ndarray]


def pack(description: dict[str, Any], arrays: Arrays) -> bytes:
    return safetensors.numpy.save(arrays, metadata={_KEY: json.dumps(description, sort_keys=True)})


def unpack(data: bytes) -> tuple[dict[str, Any], Arrays]:
    """Raises ValueError for a file that `pack` did not write."""
    try:
        arrays = safetensors.numpy.load(data)
        # safetensors gives the metadata only of a file on disk.
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return json.loads(header["__metadata__"][_KEY]), arrays
    except safetensors.SafetensorError:
        raise ValueError("it is cut short, or is not a safetensors file") from None
    except KeyError:
        raise ValueError("another program wrote it") from None
