"""Reading any input table as a run does, to compare it with the same data in Parquet."""

import pickle
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq

from groupcheck.config.tables import Table
from groupcheck.tables.file_splits import pieces_of
from groupcheck.tables.parquet import column_paths
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn


def pieces(path, **keys):
    """As a task in another process gets them."""
    return pickle.loads(pickle.dumps(pieces_of(TableFiles.find(Table(path=str(path), **keys), "records"))))


def rows(path, *names, **keys):
    wanted = [WantedColumn(name, name, name) for name in names]
    batches = (batch for piece in pieces(path, **keys) for batch in piece.read(wanted, Counter()))
    return sorted((tuple(row.values()) for batch in batches for row in batch.to_pylist()), key=str)


def whole_rows(path, **keys):
    """Every column with its own type, as the export gets it, and in the order of the ids."""
    found = (row for piece in pieces(path, **keys) for some in piece.read_all([]) for row in some.written.to_pylist())
    return sorted(found, key=lambda row: row["id"])


def assert_reads_as(expected, folder, path, **keys):
    """Compare the text of every column that a config can name."""
    pq.write_table(expected, twin := folder / "twin.parquet")
    paths = column_paths(pa.struct(expected.schema))
    names = [name for name in paths if not any(other.startswith(f"{name}.") for other in paths)]
    assert rows(path, *names, **keys) == rows(twin, *names)
