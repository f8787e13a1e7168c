"""Writing the rows as one file: Parquet, or CSV that a spreadsheet opens safely."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, count
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.config import column_key
from groupcheck.console import log
from groupcheck.outputs.export.record_table import Column
from groupcheck.outputs.export.texts import as_text
from groupcheck.outputs.export.threads import in_threads
from groupcheck.tables.arrow_text import joined_bytes, matching
from groupcheck.tables.formulas import defused_column

SPREADSHEET_ROWS, SPREADSHEET_CHARACTERS = 1_048_576, 32_767
_TAKEN_FOR_ANOTHER_NUMBER = r"^-?(0[0-9]+|[0-9]{12,})$"
_DIGITS = b"0123456789"

# Each part is the columns that groupcheck adds, and the user's columns for the same rows.
Parts = Iterable[tuple[pa.Table, pa.Table]]


def write_parquet(file: IO[bytes], added: Sequence[str], columns: Sequence[Column], parts: Parts) -> int:
    """Return the number of rows."""
    names = without_repeats([*added, *_users_names(added, columns)])
    tables = (
        pa.table([*ours.columns, *map(Column.converted, columns, theirs.columns)], names=names)
        for ours, theirs in parts
    )
    first, rows = next(tables), 0
    with pq.ParquetWriter(file, first.schema, write_page_checksum=True) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def read_back(rows: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    """Workbooks and tables are made from the Parquet file, which tells the size and the types beforehand."""
    for group in range(rows.num_row_groups):
        yield from rows.iter_batches(20_000, [group])


def write_csv(file: IO[bytes], added: Sequence[str], columns: Sequence[Column], parts: Parts, delimiter: str) -> int:
    """Return the number of rows."""
    names, rows = [*added, *_users_names(added, columns)], 0
    header = [
        *added,
        *("" if column.is_unnamed else name for column, name in zip(columns, names[len(added) :], strict=True)),
    ]
    too_long, with_codes = dict[str, None](), dict[str, None]()
    # The mark tells Excel the encoding.
    file.write(codecs.BOM_UTF8 + _lines([pa.array([name], pa.string()) for name in header], delimiter))

    def written(batch: pa.RecordBatch) -> tuple[int, bytes, list[str], list[str]]:
        texts = list(map(as_text, batch.columns))
        named = list(zip(names, texts, strict=True))
        long = [name for name, column in named if _is_too_long(column)]
        codes = [name for name, column in named if matching(column, _TAKEN_FOR_ANOTHER_NUMBER, _DIGITS).true_count]
        return len(batch), _lines(texts, delimiter), long, codes

    tables = (pa.table([*ours.columns, *theirs.columns], names=names) for ours, theirs in parts)
    for length, lines, long, codes in in_threads(written, (batch for table in tables for batch in table.to_batches())):
        file.write(lines)
        rows, too_long, with_codes = rows + length, too_long | dict.fromkeys(long), with_codes | dict.fromkeys(codes)
    if rows >= SPREADSHEET_ROWS:
        log.warning(
            f"warning: a spreadsheet opens only {SPREADSHEET_ROWS - 1:,} rows below a header, and this file has "
            f"{rows:,}. Other programs read it whole."
        )
    if too_long:
        log.warning(
            f"warning: Excel holds {SPREADSHEET_CHARACTERS:,} characters in a cell, too few for {_listed(too_long)}"
        )
    if with_codes:
        log.info(f"In a spreadsheet, import {_listed(with_codes)} as text, to keep leading zeros and long numbers.")
    return rows


def _lines(columns: Sequence[pa.Array], delimiter: str) -> bytes:
    """The rows as the csv module would write them."""
    cells, special = [], f'"\r\n{delimiter}'
    for place, column in enumerate(columns):
        texts = defused_column(column.fill_null(""), starts_line=place == 0)
        if (is_special := matching(texts, f"[{re.escape(special)}]", special.encode())).true_count:
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
            texts = pc.if_else(is_special, quoted, texts)
        cells.append(texts)
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\r\n", "")
    return joined_bytes(pc.binary_join_element_wise(*cells, delimiter))


def _is_too_long(texts: pa.Array) -> bool:
    lengths = (pc.binary_length, pc.utf8_length)  # the first is far quicker, and never smaller
    return all((pc.max(length(texts)).as_py() or 0) > SPREADSHEET_CHARACTERS for length in lengths)


def _users_names(added: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """The user's names. One that groupcheck needs for a column of its own gets a prefix."""
    names, taken = [], {*added, *(column_key(column.name) for column in columns)}
    for column in columns:
        name = column.name
        if column_key(name) in added:
            while column_key(name) in taken:
                name = f"input_{name}"
            log.info(f'Your own column "{column.name}" is written as "{name}".')
        names.append(name)
    return names


def without_repeats(names: list[str], key: Callable[[str], str] = str) -> list[str]:
    """Few programs read a table with two columns of one name. The second is renamed as pandas would: name.1."""
    given, unique = set(map(key, names)), dict[str, str]()
    for name in names:
        numbered = (other for number in count(1) if key(other := f"{name}.{number}") not in {*given, *unique})
        written = next(numbered) if key(name) in unique else name
        unique[key(written)] = written
    return list(unique.values())


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
