"""Finding the files of verdicts, and reading them in order."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from groupcheck.config.sections import parse_section
from groupcheck.config.tables import Table
from groupcheck.config.verdicts import DEFAULT_TABLE, VerdictSource
from groupcheck.curation.matcher_labels import (
    TELLING_COLUMNS,
    GivenTable,
    Row,
    dedupe_training,
    reader_for,
    with_numbers,
)
from groupcheck.errors import InputError
from groupcheck.tables.file_splits import whole_file
from groupcheck.tables.findings import review
from groupcheck.tables.raw_batches import Findings
from groupcheck.tables.required_columns import first_column_names
from groupcheck.tables.table_files import TableFiles
from groupcheck.tables.wanted_columns import WantedColumn


def find_files(source: VerdictSource) -> TableFiles:
    """Every stored config names the default table, so that name counts only where there are several to choose from."""
    table = parse_section(Table, source.model_dump(include={"path", "escape", "encoding", "table"}), "verdicts")
    if source.table != DEFAULT_TABLE:
        return TableFiles.find(table, "verdicts")
    try:
        return TableFiles.find(table.model_copy(update={"table": None}), "verdicts")
    except InputError:
        with suppress(InputError):
            return TableFiles.find(table, "verdicts")
        raise


def tables_in(source: TableFiles, expected: Sequence[WantedColumn]) -> Iterator[GivenTable]:
    """Each run of files that are of one kind is a table, so a folder may hold a matcher's labels beside verdicts."""
    headers = [*(column.alias for column in expected), *TELLING_COLUMNS]
    files = sorted(source.files, key=with_numbers)
    training = {file: dedupe_training(file) for file in files if source.format == "JSON lines"}
    names = {
        file: first_column_names(replace(source, files=[file]), headers) for file in files if not training.get(file)
    }
    for kind, run in groupby(files, lambda file: training.get(file) or reader_for(names[file])):
        if not isinstance(kind, GivenTable):
            alike = list(run)
            columns = list(dict.fromkeys(name for file in alike for name in names[file]))
            yield GivenTable(source.path, columns, partial(_rows, source, alike))
        elif kind.names:
            yield kind
    source.check_unchanged()


def _rows(source: TableFiles, files: Sequence[str], wanted: Sequence[WantedColumn]) -> Iterator[Row]:
    findings = Findings()
    for file in files:
        for batch in whole_file(source, file).read(wanted, findings):
            yield from zip(*batch.to_pydict().values(), strict=True)
    review(findings, wanted, source.path)
