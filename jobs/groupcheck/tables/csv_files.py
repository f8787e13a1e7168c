"""Reading CSV and TSV files as people and spreadsheets save them.

The header may lie below a title, and each file may have its own order of columns. Arrow parses each block that is
plainly well formed. Python's csv module parses any other, and says what is wrong with it.
"""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice, zip_longest
from typing import IO, TYPE_CHECKING, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from groupcheck.config import column_key
from groupcheck.errors import InputError
from groupcheck.store import storage
from groupcheck.tables.input_files import naming, open_text

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
_HEADER_CHARACTERS = 2**20
MAX_CELL_CHARACTERS = 2**24
MAX_LINE = 2**27  # applies to JSON lines too
_BLOCK_CHARACTERS = 2**22
_AROUND_A_NAME = '"' + "".join(filter(str.isspace, map(chr, range(128))))
_QUOTE_OR_ESCAPE = re.compile(r'\\[\\"]|"')


class Header(NamedTuple):
    names: list[str]
    line: int
    delimiter: str
    padded: bool  # a space follows each delimiter
    title: Sequence[str] = ()  # the non-empty lines above the header

    def addressable_names(self) -> list[str]:
        """Return the names that a config can use. A column with no name is called "Unnamed: N", as in pandas."""
        return [name or f"Unnamed: {at}" for at, name in enumerate(self.names)]


def read_header(path: str, expected: Sequence[str]) -> Header | None:
    """Find the header: the first line with the most of the expected names. Return None if the file has no text."""
    with _open(path) as text:
        first = [line[:_HEADER_CHARACTERS] for line in islice(_lines(text, path), HEADER_WITHIN_LINES)]
    if (header := _find_header(first, expected)) is None:
        return None
    above = [line.strip(f"{header.delimiter} \r\n") for line in first[: header.line]]
    nearest = [next(csv.reader([line], delimiter=header.delimiter), []) for line in above[-2:]]
    if len(header.names) > 1 and [len(row) for row in nearest] == [len(header.names)] * 2:
        raise InputError(
            f"{path} has rows above its header, which is on line {header.line + 1}. Move the header to the top or, if "
            "they are a title, put an empty line below them."
        )
    return header._replace(title=list(filter(None, above)))


def header_end(path: str, header: Header) -> int:
    """Return the byte at which the header's line ends, or a little after."""
    with _open(path) as text:
        return len(BOM_UTF8) + sum(len(line.encode()) for line in islice(_lines(text, path), header.line + 1))


def reader_of(lines: Iterable[str], header: Header) -> "Reader":
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    return csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.padded, strict=True)


def read_batches(
    path: str, header: Header, escape: str | None, start: int = 0, end: int | None = None
) -> Iterator[pa.RecordBatch]:
    """Yield the rows below the header as text or null, skipping empty rows and repeats of the header.

    `start` and `end` are bytes at which rows begin. The line numbers in errors are right only if `start` is 0. Where
    rows end in a delimiter, a batch has one more column than the header.
    """
    doubled = _quote_doubler() if escape else str
    with _open(path, start, end) as text:
        lines = _lines(text, path)
        parser = _BlockParser(path, header, escape, map(doubled, lines))
        if not start:
            parser.line = len(list(islice(lines, header.line)))
            next(parser.rows([]))
        while block := text.read(_BLOCK_CHARACTERS):
            rest = next(lines, "")
            check_line(len(block) - 1 - max(map(block.rfind, "\r\n")) + len(rest), path)
            if len(batch := parser.parse(doubled(block + rest))):
                yield batch


class _BlockParser:
    """Parses blocks of whole lines. A row that a block leaves open is finished from the lines `below` it."""

    def __init__(self, path: str, header: Header, escape: str | None, below: Iterator[str]) -> None:
        self.line = 0  # how many lines have been parsed
        self._path, self._header, self._below, self._width = path, header, below, len(header.names)
        self._hint = "" if escape else r' If Spark wrote it, with \" for a quote, set "escape": "\\".'
        # Concatenated files repeat their header. One of one-letter names, as in `a,b`, could be data, so it is kept.
        self._keys = list(map(_header_key, header.names)) if any(len(name) > 1 for name in header.names) else []

    def parse(self, block: str) -> pa.RecordBatch:
        if (batch := self._by_arrow(block)) is not None:
            self.line += block.count("\n") + (block.count("\r") - block.count("\r\n") if "\r" in block else 0)
            return batch
        rows = [
            row[: self._width + 1]
            for row in self.rows(io.StringIO(block, newline="").readlines())
            if self._holds_data(row)
        ]
        columns = [pa.array([cell or None for cell in cells], pa.string()) for cells in zip_longest(*rows)]
        return pa.record_batch(columns, names=list(map(str, range(len(columns)))))

    def rows(self, lines: list[str]) -> Iterator[list[str]]:
        reader, first = reader_of(chain(lines, self._below), self._header), self.line
        try:
            for row in reader:
                self.line = first + reader.line_num
                yield row
                if reader.line_num >= len(lines):
                    return
        except csv.Error as error:
            line = max(self.line, self._header.line + 1)
            raise InputError(
                f"{self._path}, after line {line}: {error}. Check the double quotes there.{self._hint}"
            ) from None

    def _holds_data(self, row: list[str]) -> bool:
        if self._is_usual(row):
            return True
        if not "".join(row).strip():
            return False
        if self._is_a_header(row):
            if list(map(_header_key, row[: self._width])) == self._keys:
                return False
            raise InputError(
                f"{self._path}, line {self.line}: a second header has other columns. Split the file there."
            )
        if len(row) < self._width or "".join(row[self._width :]).strip():
            raise InputError(
                f"{self._path}, line {self.line}: {len(row)} cells where the header has {self._width}. Fix or remove "
                f"the row; a value that holds {self._header.delimiter!r} must be in double quotes.{self._hint}"
            )
        return True

    def _is_usual(self, row: Sequence[str]) -> bool:
        return len(row) == self._width and any(map(str.strip, row)) and not self._is_a_header(row)

    def _is_a_header(self, row: Sequence[str]) -> bool:
        return _header_key(row[0]) in self._keys and set(self._keys) <= set(map(_header_key, row))

    def _by_arrow(self, block: str) -> pa.RecordBatch | None:
        """Return None unless every row is usual. Arrow would drop a byte-order mark, and forgive stray quotes."""
        mark, data = self._header.delimiter, block.encode()
        if self._header.padded or not self._width or len(block) > MAX_CELL_CHARACTERS or data.startswith(BOM_UTF8):
            return None
        end = rf"{re.escape(mark)}\r\n"
        cells = rf'^(("([^"]|"")*"|[^"{end}][^{end}]*)?[{end}])*$'
        if '"' in block and not pc.match_substring_regex(data + b"\n", cells).as_py():
            return None
        types = dict.fromkeys(map(str, range(self._width)), pa.string())
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(types)),
                pyarrow.csv.ParseOptions(delimiter=mark, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
            )
            first = pc.ascii_lower(pc.ascii_trim(table[0].fill_null(""), _AROUND_A_NAME))
            names = pa.array([key.strip(_AROUND_A_NAME) for key in ["", *self._keys]])
            doubtful = table.filter(pc.or_(pc.is_in(first, names), pc.invert(pc.string_is_ascii(first))))
            if len(table) and all(map(self._is_usual, rows_of(doubtful))):
                return table.combine_chunks().to_batches()[0]
        return None


def rows_of(batch: pa.RecordBatch | pa.Table) -> Iterator[tuple[str, ...]]:
    return zip(*(column.fill_null("").to_pylist() for column in batch.columns), strict=True)


def _header_key(cell: str) -> str:
    return cell.strip('\ufeff" ').casefold()


def _quote_doubler() -> Callable[[str], str]:
    """Return a function that rewrites Spark's backslash-escaped quotes as doubled ones, in each part of a text in turn.

    Spark escapes only inside quoted values, whereas the csv module's `escapechar` would drop backslashes everywhere.
    """
    quoted = False

    def doubled(found: re.Match[str]) -> str:
        nonlocal quoted
        quoted ^= found[0] == '"'
        return {'\\"': '""', "\\\\": "\\"}.get(found[0], found[0]) if quoted else found[0]

    return lambda text: _QUOTE_OR_ESCAPE.sub(doubled, text)


def _find_header(lines: list[str], expected: Sequence[str]) -> Header | None:
    wanted = set(map(column_key, expected))
    candidates, widths = [], Counter[tuple[str, int]]()
    for number, line in enumerate(lines):
        for delimiter in DELIMITERS if line.strip() else ():
            padded = line.count(delimiter) == line.count(f"{delimiter} ") > 0
            names = [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            width = delimiter, len(names)
            widths[width] += 1
            while names and not names[-1]:
                names.pop()
            header = Header(names, number, delimiter, padded)
            # Only the first line may match "Unnamed: N", or any row with empty cells would pass for a header.
            found = len(wanted & set(map(column_key, names if number else [*names, *header.addressable_names()])))
            candidates.append((found, width, header))

    def rank(found: int, width: tuple[str, int], header: Header) -> tuple[int, ...]:
        """If no name matches, as with columns given by position, the first full line of the commonest width wins."""
        count, earliness = len(header.names), -header.line
        return found, count > 1, earliness if found else 0, widths[width], count, earliness

    return max(candidates, key=lambda candidate: rank(*candidate))[2] if candidates else None


@contextmanager
def _open(path: str, start: int = 0, end: int | None = None) -> Iterator[TextIO]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with naming(path), _span(path, start, end) if start or end else open_text(path) as stream:
        yield io.TextIOWrapper(stream, encoding="utf-8" if start else "utf-8-sig", newline="")


@contextmanager
def _span(path: str, start: int, end: int | None) -> Iterator[IO[bytes]]:
    with storage.open_file(path) as file:
        yield file.get_stream(start, (end or file.size()) - start)


def _lines(text: TextIO, path: str) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        check_line(len(line), path)
        yield line


def check_line(length: int, path: str) -> None:
    if length > MAX_LINE:
        raise InputError(f"{path} has a line of over {MAX_LINE // 2**20} MiB, the limit. Write one record per line.")
