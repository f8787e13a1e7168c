"""Opening one file of an input table, however it is packed or encoded."""

import codecs
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Protocol, Self, cast

import pyarrow as pa

from groupcheck.errors import InputError
from groupcheck.store import storage

_COMPRESSED = (".gz", ".bz2", ".lz4", ".zst", ".xz", ".zip")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: None,
}


class Scan(Protocol):
    """Typed rows that are more than what a Parquet file holds: those of a database, or of a lake table's file."""

    def schema(self) -> pa.Schema: ...

    def batches(self, names: Sequence[str] | None, part: int, parts: int) -> Iterator[pa.RecordBatch]:
        """One of `parts` shares of the rows, with at least these columns. None asks for all."""


class InputFile(str):
    """A file's path, with what it takes to read the file. A plain path stands for one that needs nothing."""

    encoding: str | None = None
    member: str | None = None  # of an archive
    text: bytes | None = None  # of a workbook's sheet, as CSV
    scan: Scan | None = None

    def having(self, **parts: object) -> Self:
        file = type(self)(self)
        vars(file).update(vars(self) | parts)
        return file


def described(file: str) -> InputFile:
    return file if isinstance(file, InputFile) else InputFile(file)


def can_be_split(file: str) -> bool:
    """Whether the text can be read from any byte."""
    if file.lower().endswith(_COMPRESSED) or described(file).encoding or described(file).text is not None:
        return False
    with naming(file), storage.open_stream(file) as stream:
        return not _encoding_of(stream.read(4), None)


@contextmanager
def open_text(file: str) -> Iterator[IO[bytes]]:
    """The file's text from its start, unpacked and in UTF-8. A byte-order mark outranks the configured encoding."""
    with naming(file), ExitStack() as opened:
        stream = io.BufferedReader(_unpacked(described(file), opened), 2**20)  # type: ignore[type-var]
        if encoding := _encoding_of(stream.peek(4), described(file).encoding):
            stream = io.BufferedReader(
                pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8"), 2**20
            )
        yield stream


def _unpacked(file: InputFile, opened: ExitStack) -> IO[bytes]:
    if file.text is not None:
        return io.BytesIO(file.text)
    if file.lower().endswith(".zip"):
        archive = opened.enter_context(zipfile.ZipFile(opened.enter_context(storage.open_file(file))))
        return opened.enter_context(archive.open(_member(archive, file)))
    stream = opened.enter_context(storage.open_stream(file))
    return cast(IO[bytes], opened.enter_context(lzma.open(stream))) if file.lower().endswith(".xz") else stream


def _encoding_of(start: bytes, configured: str | None) -> str | None:
    return next((name for mark, name in _MARKS.items() if start.startswith(mark)), configured)


def name_of_content(file: str) -> str:
    """The name that tells the format: that of the file in an archive, and without an ending such as .gz."""
    if file.lower().endswith(".zip"):
        with naming(file), storage.open_file(file) as source, zipfile.ZipFile(source) as archive:
            return _member(archive, described(file)).filename
    return file.rpartition(".")[0] if file.lower().endswith(_COMPRESSED) else file


def _member(archive: zipfile.ZipFile, file: InputFile) -> zipfile.ZipInfo:
    # macOS adds a folder __MACOSX, and files whose names start with a point.
    names = [each.filename for each in archive.infolist() if not (each.is_dir() or storage.is_hidden(each.filename))]
    found = archive.getinfo(one_of(names, file.member, file, "file"))
    if found.flag_bits & 1:
        raise InputError(f"{file} has a password. Unpack it, and give the file that it holds.")
    return found


def one_of(names: Sequence[str], wanted: str | None, file: str, kind: str) -> str:
    """Choose among the sheets, files or tables that one file holds."""
    found = [name for name in names if wanted in (None, name)]
    found = found or [name for name in names if wanted and name.casefold() == wanted.casefold()]
    if len(found) == 1:
        return found[0]
    if not names:
        raise InputError(f"{file} holds no {kind} with data. Check that it is the right file.")
    problem = f'has no {kind} "{wanted}"' if wanted else f"holds {len(names)} {kind}s"
    listed = ", ".join(map(repr, names[:20]))
    raise InputError(f'{file} {problem}. Name one of {listed} in "table" or, on the command line, after a #.')


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Turn a failure to read the file into an error that names it."""
    try:
        yield
    except UnicodeError as error:
        raise not_text(file, getattr(error, "encoding", "utf-16")) from None
    except (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise InputError(f"Cannot read {file}: {error}") from None


def not_text(file: str, encoding: str = "utf-8") -> InputError:
    if encoding.startswith("utf-8"):
        return InputError(
            f'{file} is not UTF-8 text. Name its encoding beside its path, such as "encoding": "windows-1252", '
            "or save it as UTF-8."
        )
    name = described(file).encoding or encoding
    return InputError(f'{file} is damaged, or is not {name} text. Check "encoding", or save it as UTF-8.')
