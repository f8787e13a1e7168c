"""Listing a table's columns, for when no config says which to read."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from groupcheck.tables import csv_files, parquet
from groupcheck.tables.file_splits import FilePiece, pieces_of
from groupcheck.tables.table_files import TableFiles


def table_columns(
    source: TableFiles, expected: Sequence[str], map_pieces: Callable[..., Iterable[set]]
) -> tuple[list[str], set[str]]:
    """Return the names of the columns, without those of key=value folders, and the names of those that hold lists.

    The `expected` names help to find the header of CSV. JSON lines are read to the end, by the tasks of `map_pieces`,
    and their keys are sorted.
    """
    if source.format == "CSV":
        header = csv_files.read_header(source.files[0], expected)
        return header.names if header else [], set()
    if source.format == "Parquet":
        types = {field.name: field.type for file in source.files for field in parquet.schema_of(file)}
        return list(types), {name for name, kind in types.items() if parquet.is_list(kind)}
    found = set().union(*map_pieces(lambda piece: set(_json_keys(piece)), pieces_of(source)))
    return sorted({key for key, _ in found}), {key for key, is_list in found if is_list and (key, False) not in found}


def declared_columns(source: TableFiles, file: str) -> list[str]:
    """Return the names in one file's header or schema. JSON lines have neither."""
    if source.format == "CSV" and (header := csv_files.read_header(file, [])):
        return header.addressable_names()
    return parquet.schema_of(file).names if source.format == "Parquet" else []


def _json_keys(piece: FilePiece) -> Iterator[tuple[str, bool | None]]:
    """Yield keys, each with whether a value of it is a list, or with None for a null."""
    for _, written, _ in piece.read_all([]):
        if isinstance(written, list):
            cells = (item for row in written for item in row.items())
            yield from ((key, None if value is None else isinstance(value, list)) for key, value in cells)
        else:
            for name, column in zip(written.schema.names, written.columns, strict=True):
                yield name, None if column.null_count == len(column) else parquet.is_list(column.type)
