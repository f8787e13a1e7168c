"""Reading CSV and TSV files as people and spreadsheets save them.

Spark's reader cannot find a header below a title or allow each file its own column order, and it turns a ragged row
into nulls. So each file, or each piece of a large one, is streamed through Python's csv module, on an executor.
"""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TextIO

from groupcheck.config import column_key
from groupcheck.errors import InputError
from groupcheck.store import storage

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 50
_HEADER_CHARACTERS = 2**20
MAX_CELL_CHARACTERS = 2**24
MAX_LINE = 2**27  # applies to JSON lines too
_BLOCK_CHARACTERS = 2**16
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


def read_rows(
    path: str, header: Header, escape: str | None = None, start: int = 0, end: int | None = None
) -> Generator[list[str], None, None]:
    """Yield the rows below the header, skipping empty rows and repeats of the header.

    `start` and `end` are bytes at which rows begin. The line numbers in errors are right only if `start` is 0.
    """
    width = len(header.names)
    # Concatenated files repeat their header. A header of one-letter names, as in `a,b`, could be data, so it is kept.
    keys = list(map(_header_key, header.names)) if any(len(name) > 1 for name in header.names) else []
    hint = "" if escape else r' If Spark wrote it, with \" for a quote, set "escape": "\\".'
    with _open(path, start, end) as text:
        lines: Iterator[str] = chain.from_iterable(_blocks(text, path))
        lines = _with_doubled_quotes(lines) if escape else lines
        reader, read = reader_of(lines if start else islice(lines, header.line, None), header), 1
        try:
            if not start:
                next(reader)
            for row in reader:
                read = reader.line_num
                if len(row) == width > 0 and row[0].strip() and _header_key(row[0]) not in keys:
                    yield row  # the usual row, which none of the checks below would stop
                    continue
                if not "".join(row).strip():
                    continue
                if _header_key(row[0]) in keys and set(keys) <= set(again := list(map(_header_key, row))):
                    if again[:width] == keys:
                        continue
                    raise InputError(
                        f"{path}, line {header.line + read}: a second header has other columns. Split the file there."
                    )
                if len(row) < width or "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, line {header.line + read}: {len(row)} cells where the header has {width}. Fix or "
                        f"remove the row; a value that holds {header.delimiter!r} must be in double quotes.{hint}"
                    )
                yield row
        except csv.Error as error:
            raise InputError(
                f"{path}, after line {header.line + read}: {error}. Check the double quotes there.{hint}"
            ) from None


def _header_key(cell: str) -> str:
    return cell.strip('\ufeff" ').casefold()


def _with_doubled_quotes(lines: Iterator[str]) -> Iterator[str]:
    """Rewrite Spark's backslash-escaped quotes as the doubled quotes of standard CSV.

    Spark escapes only inside quoted values, whereas the csv module's `escapechar` would drop backslashes everywhere.
    """
    quoted = False

    def doubled(found: re.Match[str]) -> str:
        nonlocal quoted
        quoted ^= found[0] == '"'
        return {'\\"': '""', "\\\\": "\\"}.get(found[0], found[0]) if quoted else found[0]

    return (_QUOTE_OR_ESCAPE.sub(doubled, line) for line in lines)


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
    # If no name matches, as when columns are given by position, take the first full line of the commonest width.
    ranked = (
        ((found, len(own.names) > 1, -own.line if found else 0, widths[width], len(own.names), -own.line), own)
        for found, width, own in candidates
    )
    return max(ranked, key=lambda candidate: candidate[0])[1] if candidates else None


@contextmanager
def _open(path: str, start: int = 0, end: int | None = None) -> Iterator[TextIO]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with naming(path), storage.open_file(path) if start or end else storage.open_stream(path) as file:
        stream = file.get_stream(start, (end or file.size()) - start) if start or end else file
        with io.TextIOWrapper(stream, encoding="utf-8" if start else "utf-8-sig", newline="") as text:
            yield text


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Turn a failure to read the file into an error that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from None


def _lines(text: TextIO, path: str) -> Iterator[str]:
    while line := text.readline(MAX_LINE + 1):
        check_line(len(line), path)
        yield line


def _blocks(text: TextIO, path: str) -> Iterator[list[str]]:
    """Yield the same lines as `_lines`, many at a time."""
    while block := text.read(_BLOCK_CHARACTERS) + text.readline(MAX_LINE + 1):
        lines = io.StringIO(block, newline="").readlines()
        check_line(len(lines[-1]), path)
        yield lines


def check_line(length: int, path: str) -> None:
    if length > MAX_LINE:
        raise InputError(f"{path} has a line of over {MAX_LINE // 2**20} MiB, the limit. Write one record per line.")
