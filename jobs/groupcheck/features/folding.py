"""Normalises text for comparison: removes letter case, accents, and the vowel marks that a script may leave out.

Nothing is romanised, since 张 and 章 are two surnames though both are Zhang. Marks that change the word are kept too:
the vowel signs of Indic scripts and Thai, and the voicing marks of kana.
"""

import unicodedata
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import regex
from anyascii import anyascii

from groupcheck.features import text as version_1

_OPTIONAL = regex.compile(
    r"(?V1)[\p{Default_Ignorable_Code_Point}\p{ccc=Nukta}\N{ARABIC TATWEEL}"
    r"[\p{Mn}&&[\p{Inherited}\p{Cyrillic}\p{Arabic}\p{Hebrew}\p{Syriac}\p{Samaritan}\p{Mandaic}\p{Ethiopic}]"
    r"--\p{ccc=Kana_Voicing}]]"
)
# Replaced by ASCII: dashes, apostrophes, and Latin letters that Unicode does not decompose, such as ł and ø.
_HAS_AN_ASCII_FORM = regex.compile(r"[\p{Latin}\p{Pd}\u02b9-\u02bf\u2018\u2019]")
# Arabic and Persian keyboards give different code points for yeh, kaf, heh and alef.
_SAME_LETTER = {"\u06cc": "\u064a", "\u0649": "\u064a", "\u06a9": "\u0643", "\u06d5": "\u0647", "\u0671": "\u0627"}

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc"  # scripts with no spaces between words
_UNSPACED_CHARACTER = regex.compile(rf"[{_UNSPACED}]")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])")
_GAP_IN_NAME = regex.compile(rf"(?<=[{_UNSPACED}\p{{Hangul}}])[\s\p{{P}}]+(?=[{_UNSPACED}\p{{Hangul}}])")
_RARE_WORD = "q7zx0j"


class _BaseLetters(dict[int, str]):
    def __missing__(self, code: int) -> str:
        letter = chr(code)
        if _OPTIONAL.match(letter):
            letter = ""
        elif _HAS_AN_ASCII_FORM.match(letter):
            letter = anyascii(letter).lower() or letter
        self[code] = _SAME_LETTER.get(letter, letter)
        return self[code]


_BASE_LETTERS = _BaseLetters()


def fold(text: str) -> str:
    """Remove letter case and accents, and collapse spaces."""
    spaced = " ".join(_caseless(text).split())
    return spaced if spaced.isascii() else _SPACE_IN_UNSPACED.sub("", spaced)


def plain(text: str) -> str:
    """Fold the text, and turn punctuation into spaces. In a script with no spaces, each character becomes a word."""
    text = _caseless(text)
    return _words(text if text.isascii() else _UNSPACED_CHARACTER.sub(r" \g<0> ", text))


def plain_name(name: str) -> str:
    """`Smith, John` and `John Smith` both become `john smith`. A Chinese, Japanese or Korean name is one word."""
    name = _caseless(name)
    parts = (name if name.isascii() else _GAP_IN_NAME.sub("", name)).split(",")
    return _words(" ".join(parts[::-1] if len(parts) == 2 else parts))


def cleaned_all(clean: Callable[[str], str], texts: list[str]) -> list[str]:
    """Apply one of the functions above to many texts, several times faster than one by one.

    Plain ASCII is cleaned word by word, so all such texts go through as one, with a rare word between them.
    """
    is_plain = [text.isascii() and "," not in text for text in texts]
    together = clean(f" {_RARE_WORD} ".join(compress(texts, is_plain))).split(_RARE_WORD)
    if len(together) != sum(is_plain):
        return list(map(clean, texts))
    parts = map(str.strip, together)
    return [next(parts) if plain else clean(text) for text, plain in zip(texts, is_plain, strict=True)]


def _words(text: str) -> str:
    return " ".join(text.translate(version_1.PUNCTUATION_TO_SPACE).split())


def _caseless(text: str) -> str:
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", apart.translate(_BASE_LETTERS))


class Folding(NamedTuple):
    """The text normalisers of one feature version."""

    fold: Callable[[str], str]
    plain: Callable[[str], str]
    plain_name: Callable[[str], str]


FOLDINGS = {
    1: Folding(version_1.fold, version_1.plain, version_1.plain_name),
    **dict.fromkeys((2, 3, 4, 5, 6), Folding(fold, plain, plain_name)),
}
