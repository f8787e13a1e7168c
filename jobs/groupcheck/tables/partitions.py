"""Columns that are kept in the names of folders, as in block=007/, the way that Hive and Spark write them."""

from urllib.parse import unquote

PartitionValues = dict[str, str | None]
_EMPTY = ("__HIVE_DEFAULT_PARTITION__", "")


def values_in_path(file: str) -> PartitionValues:
    folders = (folder.partition("=") for folder in file.split("/")[:-1])
    return {
        unquote(name): None if text in _EMPTY else unquote(text) for name, equals, text in folders if name and equals
    }
