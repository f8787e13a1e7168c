"""Text normalisation for features of version 1; `folding` has the current version.

Stored models' scores depend on this code, so it must never change. It is plain Python because Arrow compiles a pattern
again on each call, which is too slow for the Scorer.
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
    """Lower-case the text, remove accents and collapse spaces."""
    return _SPACES.sub(" ", _lower(text)).strip()


def plain(text: str) -> str:
    """Fold the text, and turn punctuation into spaces."""
    return " ".join(_lower(text).translate(PUNCTUATION_TO_SPACE).split())


def plain_name(name: str) -> str:
    """`Smith, John` and `John Smith` both become `john smith`."""
    parts = name.split(",")
    return plain(f"{parts[1]} {parts[0]}" if len(parts) == 2 else name)


def _lower(text: str) -> str:
    if not text.isascii():
        # Always lower-case a capital sigma to the same letter. str.lower() would use another at the end of a word.
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).replace("\u03a3", "\u03c3")
    return text.lower()
