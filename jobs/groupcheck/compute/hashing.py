"""64-bit hashes that are the same on every machine and in every release: model files store them."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pyarrow as pa
from xxhash import xxh64_intdigest

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB))


def mix(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers with the output function of SplitMix64."""
    values = values.astype(np.uint64)
    values += _GOLDEN
    for shift, factor in _ROUNDS:
        values ^= values >> shift
        values *= factor
    values ^= values >> np.uint64(31)
    return values


_OF_FIRST_BYTES = mix(np.arange(256 << 8))


def ragged(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each element's row and its position in that row, for rows of these lengths laid end to end."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, spans(0, lengths)


def spans(starts: np.ndarray | int, lengths: np.ndarray) -> np.ndarray:
    """Concatenate range(start, start + length) for each start and length."""
    places = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    places += np.arange(len(places))
    return places


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where each row starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def pairs_within(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each element with every element of its row, itself included, for rows of these lengths laid end to end."""
    rows = ragged(lengths)[0]
    one, place = ragged(lengths[rows])
    return one, (np.cumsum(lengths) - lengths)[rows[one]] + place


def numbered(integers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct 64-bit integers in the order in which they first occur, and each one's place among them."""
    # For a few values, pa.array and to_numpy would take longer than the work itself.
    given = pa.Array.from_buffers(pa.int64(), len(integers), [None, pa.py_buffer(np.ascontiguousarray(integers))])
    encoded = given.dictionary_encode()
    _, codes = encoded.buffers()
    found = encoded.dictionary
    return np.frombuffer(found.buffers()[1], integers.dtype, len(found)), np.frombuffer(codes, np.int32, len(given))


def distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct hashes and each one's place among them, like np.unique, but sort only the distinct."""
    found, codes = numbered(hashes)
    order, places = found.argsort(), np.empty(len(found), np.int64)
    places[order] = np.arange(len(found))
    return found[order], places[codes]


def utf8_bytes(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of all strings end to end, and each string's length. A null counts as empty."""
    strings = strings if strings.type == pa.large_string() else strings.cast(pa.large_binary())
    strings = strings.fill_null("") if strings.null_count else strings
    if len(strings) == 0:
        return np.empty(0, np.uint8), np.empty(0, np.int64)
    _, offset_buffer, data = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset : strings.offset + len(strings) + 1]
    return np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], offsets[1:] - offsets[:-1]


def hash_each(strings: pa.Array) -> np.ndarray:
    return hash_bytes(*utf8_bytes(strings))


def hash_bytes(data: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Hash strings that lie end to end. Summing a hash of each byte and its position needs no loop over the strings."""
    running, offsets = np.zeros(len(data) + 1, np.uint64), offsets_of(lengths)
    bytes_in_place = spans(0, lengths)
    bytes_in_place <<= 8
    bytes_in_place |= data
    is_short = lengths.max(initial=0) << 8 <= len(_OF_FIRST_BYTES)
    np.add.accumulate(_OF_FIRST_BYTES.take(bytes_in_place) if is_short else mix(bytes_in_place), out=running[1:])
    totals = running[offsets]
    return mix(totals[1:] - totals[:-1])


def hash_strings(strings: pa.Array) -> np.ndarray:
    """As `hash_each`, for strings that may repeat."""
    encoded = strings.dictionary_encode(null_encoding="encode")
    return hash_each(encoded.dictionary)[encoded.indices.to_numpy()]


def hash_rows(columns: Iterable[pa.Array | pa.ChunkedArray]) -> np.ndarray:
    """One hash for each row of these columns of text or integers."""
    hashes = np.zeros(1, np.uint64)
    for column in map(whole, columns):
        is_number = pa.types.is_integer(column.type)
        hashes = mix(hashes ^ (column.fill_null(0).to_numpy().astype(np.uint64) if is_number else hash_strings(column)))
    return hashes


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def xxhash64(value: str | float | np.ndarray | list, seed: int = 42) -> int:
    """Spark's hash of a value, on which the held-out splits and the data summaries in stored models rest."""
    if isinstance(value, str):
        return xxh64_intdigest(value.encode(), seed)
    if isinstance(value, float | np.floating):
        return xxh64_intdigest(np.add(value, 0).tobytes(), seed)  # adding 0 turns -0.0 into 0.0
    return reduce(lambda hashed, item: xxhash64(item, hashed), value, seed)


def signed(hashed: int) -> int:
    return hashed - 2**64 * (hashed >= 2**63)
