"""Finding a table that no config describes yet, and working out the keys that it takes to read it."""

import codecs
import os
import re
from dataclasses import replace
from typing import NamedTuple

from groupcheck.config.database_urls import is_database_url, parsed, without_masks
from groupcheck.config.tables import Table
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.guessing.peeking import ROWS_TO_MATCH, Sample, peek
from groupcheck.tables.input_files import open_text
from groupcheck.tables.table_files import TableFiles

_WRITTEN_BY_SPARK = r"part-\d+-.*[-.]c\d+\.csv.*"
_WESTERN = "windows-1252"  # as Excel saves CSV in Western Europe and the Americas
_BLOCK_BYTES, _MOST_BLOCKS = 2**20, 2048  # past these, it is the run that names a file that is not UTF-8
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_WHERE_PASSWORDS_GO = {"postgresql": "Its driver reads the password from PGPASSWORD or ~/.pgpass."}


class Opened(NamedTuple):
    place: dict[str, str]  # the config's keys for the table: its path, and how it is stored
    source: TableFiles
    sample: Sample
    larger_sample: Sample
    shown: str
    notes: list[str]


def open_table(table: Table, key: str) -> Opened:
    if table.is_in_files and not storage.data_files(table.path):
        raise InputError(f"There is no file of {key} at {table.path}.")
    source, notes = TableFiles.find(table, key), []
    if source.format != "Parquet" and _is_in_another_encoding(source):
        table = table.model_copy(update={"encoding": _WESTERN})
        source = TableFiles.find(table, key)
        notes.append(
            f'{table.shown} is not UTF-8, so its "encoding" is {_WESTERN}. Change that unless the text is Western '
            "European."
        )
    if re.fullmatch(_WRITTEN_BY_SPARK, os.path.basename(source.files[0])):
        source = replace(source, escape="\\")
    place = table.model_dump(exclude_none=True) | ({"escape": source.escape} if source.escape else {})
    if is_database_url(table.path) and (url := without_masks(table.path)) != parsed(table.path):
        place["path"] = url.render_as_string()
        otherwise = "Give the password in the driver's own settings, such as an option file or an ODBC data source."
        notes.append(
            f"The config has {place['path']} without its secrets. "
            + _WHERE_PASSWORDS_GO.get(url.get_backend_name(), otherwise)
        )
    return Opened(place, source, peek(source), peek(source, ROWS_TO_MATCH), table.shown, notes)


def _is_in_another_encoding(source: TableFiles) -> bool:
    """Read on to the first byte that UTF-8 does not allow. Raise if the text up to there is mostly UTF-8."""
    blocks_left, accented = _MOST_BLOCKS, 0
    for file in source.files:
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        with open_text(file) as stream:
            block = stream.read(_BLOCK_BYTES)
            if block.startswith(codecs.BOM_UTF8) or b"\0" in block:  # it says what it is, or is no such text at all
                continue
            while block and (blocks_left := blocks_left - 1) > 0:
                following = stream.read(_BLOCK_BYTES)
                if not (text := decoder.decode(block, final=not following)).isascii():
                    stray = len(_STRAY_BYTE.findall(text))
                    accented += len(text) - len(text.encode("ascii", "ignore")) - stray
                    if accented >= stray > 0:
                        raise InputError(
                            f"{source.path} mixes UTF-8 with bytes of another encoding, first in {file}. Either "
                            "reading would garble some of its letters. Save all of it as UTF-8."
                        )
                    if stray:
                        return True
                block = following
    return False
