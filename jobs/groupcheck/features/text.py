"""Text as models with features of version 1 compare it. Their scores depend on it, so it never changes.

Plain Python: Arrow compiles a pattern anew for each call, which the Scorer cannot afford.
"""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
_SPACES = re.compile(r"[\t\n\f\r ]{2,}|[\t\n\f\r]")


class _PunctuationToSpace(dict[int, int]):
    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else ord(" ")
        return self[code]


PUNCTUATION_TO_SPACE = _PunctuationToSpace()


def fold(text: str) -> str:
    """Lower case, no accents, single spaces."""
    return _SPACES.sub(" ", _lower(text)).strip()


def plain(text: str) -> str:
    """Folded, with punctuation turned to spaces."""
    return " ".join(_lower(text).translate(PUNCTUATION_TO_SPACE).split())


def plain_name(name: str) -> str:
    """`Smith, John` and `John Smith` both become `john smith`."""
    parts = name.split(",")
    return plain(f"{parts[1]} {parts[0]}" if len(parts) == 2 else name)


def _lower(text: str) -> str:
    if not text.isascii():
        # A capital sigma has one small form here, wherever it stands in its word.
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).replace("\u03a3", "\u03c3")
    return text.lower()
