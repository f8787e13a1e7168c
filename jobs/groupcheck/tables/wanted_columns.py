"""The description of a column to read, and finding it among a table's columns."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from groupcheck.config import FieldConfig, column_key
from groupcheck.errors import InputError, suggest


class WantedColumn(NamedTuple):
    """A column to read from an input table."""

    alias: str  # its name in the raw batches
    name: str | None  # its name in the input; None gives a column of nulls
    key: str  # the config key that names it, for messages
    is_list: bool = False
    optional: bool = False
    field: FieldConfig | None = None  # how its values will be parsed
    # An id names a record. A key, such as a label or a cluster, only says which records go together.
    # Documents are the JSON lists in OpenAIRE's export.
    role: Literal["id", "key", "documents"] | None = None
    markers: frozenset[str] = frozenset()  # the values, in lower case, that mean a record has no such key
    longitude_of: str | None = None  # the alias of the column of latitudes that this one completes

    def among(self, names: Sequence[str], path: str) -> str | None:
        """Return the one of `names` that means this column. If there is none, raise, unless the column is optional."""
        if self.name is None:
            return None
        found = match_column(self.name, names, path)
        if found is None and not self.optional:
            raise InputError(
                f'{path} has no column "{self.name}", which {self.key} names.{suggest(self.name, names)} '
                f"Its columns are {', '.join(map(repr, names[:40])) or 'none'}."
            )
        return found


def match_column(name: str, names: Sequence[str], path: str) -> str | None:
    """Find `name` among `names`: exactly if possible, or else ignoring case and spacing. Raise if several match."""
    found = [other for other in names if other == name]
    found = found or [other for other in names if column_key(other) == column_key(name)]
    if len(found) > 1:
        raise InputError(f'{path} has {len(found)} columns called "{name}": {", ".join(found)}. Rename all but one.')
    return found[0] if found else None
