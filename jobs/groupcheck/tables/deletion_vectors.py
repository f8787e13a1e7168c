"""The rows that a Delta table has deleted from a file. delta-rs does not give them for a table with widened types."""

import base64
import string
import zlib
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID

import numpy as np

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.input_files import naming

_MAGIC = (1681511377).to_bytes(4, "little")
# The log has Z85, which is Python's base 85 with another alphabet.
_FROM_Z85 = str.maketrans(
    string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#", string.ascii_letters.swapcase() + "!#$%&()*+-;<=>?@^_`{|}~"
)


class DeletionVector(NamedTuple):
    root: str  # of the table
    logged: dict[str, Any]  # the protocol's descriptor

    def row_numbers(self) -> np.ndarray:
        from pyroaring import BitMap64

        try:
            data = self._bytes()
            if not data.startswith(_MAGIC):
                raise ValueError("it is in no known format")
            return np.asarray(BitMap64.deserialize(data[4:]).to_array())
        except ValueError as error:
            raise InputError(f"A deletion vector of the Delta table {self.root} is damaged: {error}.") from None

    def _bytes(self) -> bytes:
        kind, text, size = self.logged["storageType"], self.logged["pathOrInlineDv"], self.logged["sizeInBytes"]
        if kind == "i":
            return _decoded(text)[:size]
        if kind == "u":
            text = f"./{text[:-20]}/deletion_vector_{UUID(bytes=_decoded(text[-20:]))}.bin"
        file = storage.absolute(unquote(text), self.root)
        if not file.startswith(f"{self.root}/"):
            raise InputError(f"The Delta table {self.root} keeps {file} elsewhere. Make a deep clone, and give that.")
        with naming(file), storage.open_file(file) as source:
            source.seek((self.logged["offset"] or 0) + 4)  # past the size
            data, checksum = source.read(size), source.read(4)
        if zlib.crc32(data).to_bytes(4, "big") != checksum:
            raise ValueError(f"{file} fails its checksum")
        return data


def _decoded(text: str) -> bytes:
    return base64.b85decode(text.translate(_FROM_Z85))
