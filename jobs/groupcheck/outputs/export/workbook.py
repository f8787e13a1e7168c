"""Writing the rows as one sheet of an .xlsx file, in which no text runs and no value is rounded."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groupcheck.config import column_key
from groupcheck.errors import InputError
from groupcheck.outputs.export import scratch, writers
from groupcheck.outputs.export.texts import as_text, is_number

_MOST_COLUMNS = 16_384
_AUTHOR = "groupcheck export"
_ADVICE = "Export to .csv or .parquet."
_LONG_NUMBER = 10**11  # a spreadsheet shows it with an exponent
_CLOCK = r"\d\d:\d\d:\d\d(\.\d{3}0*)?"  # a spreadsheet keeps milliseconds, and no zone
_TIME, _DATE = re.compile(_CLOCK), re.compile(rf"\d{{4}}-\d\d-\d\d( {_CLOCK})?")
_FIRST_DAY = "1900-03-01"  # before it, spreadsheets number the days in different ways


class _InFull(float):
    """XlsxWriter formats a number with 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


def check_rows(rows: int) -> None:
    if rows >= writers.SPREADSHEET_ROWS:
        raise InputError(
            f"A sheet holds {writers.SPREADSHEET_ROWS - 1:,} rows below its header, and this export has more. {_ADVICE}"
        )


def write_xlsx(file: IO[bytes], rows: pq.ParquetFile, id_column: str) -> None:
    from xlsxwriter import Workbook

    _check_limits(rows)
    with scratch.private_folder() as folder:
        book = Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        book.set_properties({"author": _AUTHOR})
        sheet, heading = book.add_worksheet(), book.add_format({"bold": True, "num_format": "@"})
        as_written = book.add_format({"num_format": "@"})  # which stays text when somebody edits the cell
        cells = [_cell_writer(book, sheet, field, id_column) for field in rows.schema_arrow]
        sheet.freeze_panes(1, 0)
        sheet.set_column(0, len(cells) - 1, 20)  # a date that does not fit is shown as ####
        for place, name in enumerate(rows.schema_arrow.names):
            sheet.write_string(0, place, name, heading)
        for row, texts in enumerate(_texts(rows), 1):
            for place, (text, write_typed) in enumerate(zip(texts, cells, strict=True)):
                if text is not None and not (write_typed and write_typed(row, place, text)):
                    sheet.write_string(row, place, text, as_written)
        book.close()


def is_an_export(file: IO[bytes]) -> bool:
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(file) as book:
        return f">{_AUTHOR}<".encode() in book.read("docProps/core.xml")
    return False


def _texts(rows: pq.ParquetFile) -> Iterator[tuple[str | None, ...]]:
    for batch in writers.read_back(rows):
        yield from zip(*(as_text(column).to_pylist() for column in batch.columns), strict=True)


def _check_limits(rows: pq.ParquetFile) -> None:
    """XlsxWriter would leave out whatever does not fit."""
    names, most = rows.schema_arrow.names, writers.SPREADSHEET_CHARACTERS
    check_rows(rows.metadata.num_rows)
    if len(names) > _MOST_COLUMNS:
        raise InputError(f"A sheet holds {_MOST_COLUMNS:,} columns, and this export has {len(names):,}. {_ADVICE}")
    for batch in writers.read_back(rows):
        for name, texts in zip(names, map(as_text, batch.columns), strict=True):
            long = texts.filter(pc.greater(pc.binary_length(texts), most)).to_pylist()
            if any(len(text.encode("utf-16-le")) > 2 * most for text in (name, *long)):  # as Excel counts
                raise InputError(f'A cell holds {most:,} characters, too few for "{name:.100}". {_ADVICE}')


def _cell_writer(book: Any, sheet: Any, field: pa.Field, id_column: str) -> Callable[..., bool] | None:
    """For a column that is not text: a function that writes a value in its type, if a cell holds it exactly."""
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    parse: Callable[[str], object]
    if column_key(field.name) == column_key(id_column):
        return None
    if is_number(kind):
        parse, write, shown = partial(_number, is_float=pa.types.is_floating(kind)), sheet.write_number, "General"
    elif pa.types.is_boolean(kind):
        parse, write, shown = "true".__eq__, sheet.write_boolean, "General"
    elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        parse, write, shown = _date, sheet.write_datetime, "yyyy-mm-dd" + " hh:mm:ss" * pa.types.is_timestamp(kind)
    elif pa.types.is_time(kind):
        parse, write, shown = _time, sheet.write_datetime, "hh:mm:ss"
    else:
        return None
    style = book.add_format({"num_format": shown})
    return lambda row, place, text: (value := parse(text)) is not None and write(row, place, value, style) == 0


def _number(text: str, is_float: bool) -> float | None:
    number = _InFull(text)
    is_long = abs(number) >= _LONG_NUMBER and number.is_integer()
    is_in_range = number == 0 or 1e-307 < abs(number) < 1e308
    return (
        number
        if is_in_range and not is_long and (is_float or Decimal(f"{float(text):.15g}") == Decimal(text))
        else None
    )


def _date(text: str) -> datetime | None:
    return datetime.fromisoformat(text) if _DATE.fullmatch(text) and text >= _FIRST_DAY else None


def _time(text: str) -> time | None:
    return time.fromisoformat(text) if _TIME.fullmatch(text) else None
