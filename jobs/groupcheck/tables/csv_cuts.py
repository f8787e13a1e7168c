"""Finding where a CSV file can be cut, without reading it from the top.

A line break ends a row unless it is inside a quoted value, and that depends on all the text before it. So the text
before a wanted cut is parsed twice: as if it began inside quotes, and as if outside. A line break is a safe cut once
each reading has either ended a row there or failed. If the true reading is one that failed, the file is malformed, and
an earlier piece refuses it.
"""

import csv

from groupcheck.store import storage
from groupcheck.tables import csv_files
from groupcheck.tables.csv_files import Header
from groupcheck.tables.input_files import naming

_PARSED_BYTES = 2**16  # how much is parsed both ways


def cut_between(path: str, header: Header, low: int, high: int) -> int | None:
    """Return a byte above `low`, and at most `high`, at which a row begins. Return None if none can be proved to."""
    low = max(low, csv_files.header_end(path, header))  # a title need not be valid CSV
    longest = csv_files.MAX_CELL_CHARACTERS
    with naming(path), storage.open_file(path) as file:
        for reach in (_PARSED_BYTES, longest + longest // 8, high - low):
            start = max(high - reach, low)
            data = file.read_at(high - start, start) if start < high else b""
            first, last = data.find(b"\n") + 1, data.rfind(b"\n") + 1
            if (cut := _last_cut(data[first:last], header)) is not None:
                return start + first + cut
            if start == low:
                break
    return None


def _last_cut(lines: bytes, header: Header) -> int | None:
    # Two quotes in a row neither open a value nor close one.
    doubled = lines.count(b'""') if b'"' in lines else 0
    last_quote = lines.replace(b'""', b"  ", doubled).rfind(b'"')
    if last_quote < 0:  # a quoted value would have to hold all of these lines
        is_too_long = len(lines.decode(errors="ignore")) - doubled > csv_files.MAX_CELL_CHARACTERS
        return len(lines) if is_too_long else None
    at = lines.rfind(b"\n", 0, max(last_quote - _PARSED_BYTES, 0)) + 1
    may_be_quoted, cut = {False, True}, None
    for line in lines[at : lines.index(b"\n", last_quote) + 1].splitlines(keepends=True):
        at += len(line)
        if b'"' in line:
            text = line.decode(errors="replace")
            after = (_ends_in_quotes(text, quoted, header) for quoted in may_be_quoted)
            may_be_quoted = {quoted for quoted in after if quoted is not None}
        if may_be_quoted == {False}:
            cut = at
    return len(lines) if cut == at else cut


def _ends_in_quotes(line: str, begins_in_quotes: bool, header: Header) -> bool | None:
    """Return None if the line cannot be read from that state."""
    # The reader goes on to the closing quote only if the line leaves a value open.
    reader = csv_files.reader_of(['"' * begins_in_quotes + line, '"'], header)
    try:
        next(reader)
    except csv.Error:
        return None
    return reader.line_num > 1
