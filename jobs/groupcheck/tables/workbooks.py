"""Reading a sheet of a workbook as the text of a CSV file, so that titles, totals and empty rows are found alike."""

import csv
import io
import re
import zipfile
from datetime import datetime, time
from functools import partial
from typing import Any

from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.input_files import naming, one_of

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_UNPACKED_BYTES, MOST_CELLS = 2**31, 50_000_000  # a sheet is read whole
_EXACT_BELOW = 1e15  # a spreadsheet keeps 15 digits
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


def sheet_as_csv(file: str, wanted: str | None) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with naming(file):
        data = io.BytesIO(storage.read(file))
        if (
            zipfile.is_zipfile(data)
            and sum(each.file_size for each in zipfile.ZipFile(data).infolist()) > MOST_UNPACKED_BYTES
        ):
            raise InputError(f"{file} unpacks to over {MOST_UNPACKED_BYTES // 2**30} GiB, the limit. Save it as CSV.")
    try:
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        sheet_of = partial(book.get_sheet_by_name, load_merged_cells=False)
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        if wanted:
            sheet = sheet_of(one_of(names, wanted, file, "sheet"))
        else:
            shown = (each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
            filled = {name: found for name in shown if name in names and (found := sheet_of(name)).height}
            sheet = filled[one_of(list(filled), None, file, "sheet")]
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook {file}: {error}. It may be damaged, or have a password.") from None
    if sheet.height * sheet.width > MOST_CELLS:
        raise InputError(
            f"{file} has {sheet.height:,} rows of {sheet.width:,} cells, and the limit is {MOST_CELLS:,} cells. "
            "Delete any stray cell beyond the table, or save it as CSV."
        )
    text = io.StringIO()
    rows = sheet.iter_rows() if sheet.height else ()
    csv.writer(text).writerows([cell if type(cell) is str else _written(cell) for cell in row] for row in rows)
    return text.getvalue().encode()


def _written(cell: Any) -> str:
    if type(cell) is float:
        if cell.is_integer():
            return str(int(cell)) if abs(cell) < _EXACT_BELOW else f"{cell:.14E}"  # which is refused as an id
        return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text := repr(cell)) else text
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
