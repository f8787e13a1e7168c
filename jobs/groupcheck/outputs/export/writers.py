"""Writing the rows as one file: Parquet, or CSV that a spreadsheet opens safely."""

import codecs
import csv
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.config import column_key
from groupcheck.console import log
from groupcheck.outputs.export.record_table import Column
from groupcheck.outputs.export.texts import as_text
from groupcheck.tables.formulas import defused_row, defused_rows
from groupcheck.tables.raw_batches import BATCH_ROWS

SPREADSHEET_ROWS, SPREADSHEET_CHARACTERS = 1_048_576, 32_767
_TAKEN_FOR_ANOTHER_NUMBER = r"^-?(0[0-9]+|[0-9]{12,})$"

# Each part is the columns that groupcheck adds, and the user's columns for the same rows.
Parts = Iterable[tuple[pa.Table, pa.Table]]


def write_parquet(file: IO[bytes], added: Sequence[str], columns: Sequence[Column], parts: Parts) -> int:
    """Return the number of rows."""
    names = _without_repeats([*added, *_own_names(added, columns)])
    tables = (
        pa.table([*ours.columns, *map(Column.converted, columns, own.columns)], names=names) for ours, own in parts
    )
    first, rows = next(tables), 0
    with pq.ParquetWriter(file, first.schema, write_page_checksum=True) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def write_csv(file: IO[bytes], added: Sequence[str], columns: Sequence[Column], parts: Parts, delimiter: str) -> int:
    """Return the number of rows."""
    names, rows = [*added, *_own_names(added, columns)], 0
    header = [*added, *("" if own.is_unnamed else name for own, name in zip(columns, names[len(added) :], strict=True))]
    too_long, with_codes = dict[str, None](), dict[str, None]()
    writer = csv.writer(codecs.getwriter("utf-8-sig")(file), delimiter=delimiter)  # the mark tells Excel the encoding
    writer.writerow(defused_row(header))
    for ours, own in parts:
        for batch in pa.table([*ours.columns, *own.columns], names=names).to_batches(BATCH_ROWS):
            texts = list(map(as_text, batch.columns))
            for name, column in zip(names, texts, strict=True):
                if (pc.max(pc.utf8_length(column)).as_py() or 0) > SPREADSHEET_CHARACTERS:
                    too_long[name] = None
                if name not in with_codes and pc.match_substring_regex(column, _TAKEN_FOR_ANOTHER_NUMBER).true_count:
                    with_codes[name] = None
            writer.writerows(defused_rows(texts))
            rows += len(batch)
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


def _own_names(added: Sequence[str], columns: Sequence[Column]) -> list[str]:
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


def _without_repeats(names: list[str]) -> list[str]:
    """Few programs read Parquet with two columns of one name. The second is renamed as pandas would: name.1."""
    unique: list[str] = []
    for name in names:
        numbered = (own for number in count(1) if (own := f"{name}.{number}") not in (*names, *unique))
        unique.append(next(numbered) if name in unique else name)
    return unique


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
