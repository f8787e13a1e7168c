"""One spelling for each phone number, e-mail address, code and point, or "" for a value that is none.

Records keep their values as written, and are compared by these forms. Models are trained with them, so changing one
needs a new feature version.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType

from groupcheck.tables.whole_numbers import has_lost_digits

# Only the last digits count, so that a prefix which nothing marks, such as the 1 of 1-720-555-0180, does not.
_PHONE_DIGITS, _FEWEST_PHONE_DIGITS = 10, 5
_FEWEST_BEFORE_ANOTHER = 8  # with fewer digits before it, a slash ends an area code: 030/123456
_NOT_DIGITS = re.compile(r"[^0-9]+")
_PLAIN_PHONE = re.compile(r"[-+(). 0-9]+")
_BETWEEN_PHONES = re.compile(r"[/,;|\n]|\b(?:or|fax)\b")
_EXTENSION = re.compile(
    r"[,; (]{0,3}(?:(?<![a-z])(?:x|ext[a-z]*|poste|durchwahl|dw|ramal|доб)|#)[.:= ]*([0-9]{1,6})\b\)?"
)
_SPELT_ON_KEYS = re.compile(r"(?<=\b8[0-9]{2}[-.])[-a-z0-9]{7,}")  # 1-800-FLOWERS
_INTERNATIONAL = re.compile(r"[^0-9]*(?:\+|00|011[- ](?=(?:[^0-9]*[0-9]){11}))")

_ADDRESS = re.compile(r"(?<![\w.+'%&=#-])'?([\w.+'%&=#-]+)@([\w-]+(?:\.[\w-]+)*)")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")

_PART = r"[0-9]{1,2}(?:[.,][0-9]+)?"
_ANGLE = (
    r"(?:(?:lat|lon|lng)[a-z]*[\"']? ?[:=]? ?)?(?:(?P<before@>[nsew]) ?)?"
    r"([-+]?(?:[0-9]{1,3}(?:[.,][0-9]+)?|\.[0-9]+)(?:e-[0-9]+)?)"
    rf"""(?: ?°(?: ?({_PART}) ?'(?: ?({_PART}) ?(?:"|''))?)?)?(?(before@)|(?: ?([nsew]))?)"""
)
_POINT = re.compile(
    rf"(point ?|geo:)?[(\[]? ?{_ANGLE.replace('@', '1')}(?: ?[,;/|] ?| |(?<=[nsew])){_ANGLE.replace('@', '2')} ?[)\]]?"
)
_PLAIN_POINT = re.compile(r"(-?[0-8]?[0-9]\.[0-9]+), ?(-?[0-9]{1,3}\.[0-9]+)")
_MARKS = str.maketrans("\u2212\u00ba\u2032\u2019\u2033\u201d", "-°''\"\"")


def _lower(text: str) -> str:
    """In lower case, and with the usual forms of digits and of wide letters."""
    if text.isascii():
        return text.lower()
    return "".join(str(unicodedata.decimal(char, char)) for char in unicodedata.normalize("NFKC", text).casefold())


@cache
def _phonenumbers() -> ModuleType:
    import phonenumbers  # slow to import. Its parser is too slow for millions of values, so only its tables are used.

    return phonenumbers


def phones(text: str) -> str:
    """The national numbers, with spaces between them. An extension follows its number after an x."""
    if _PLAIN_PHONE.fullmatch(text):
        return _national(text)
    if has_lost_digits(text):
        return ""
    text = _SPELT_ON_KEYS.sub(lambda word: _phonenumbers().convert_alpha_characters_in_number(word[0]), _lower(text))
    found, pending = [], ""
    for part in _BETWEEN_PHONES.split(_EXTENSION.sub("\0\\1\0", text.replace("\0", ""))):
        number, extension = f"{part}\0".split("\0")[:2]
        pending += number
        if extension or sum(map(str.isdigit, pending)) >= _FEWEST_BEFORE_ANOTHER:
            found.append((_national(pending), extension))
            pending = ""
    found.append((_national(pending), ""))
    return " ".join(sorted({f"{number}x{extension}".rstrip("x") for number, extension in found if number}))


def _national(text: str) -> str:
    digits = _NOT_DIGITS.sub("", text)
    if prefix := _INTERNATIONAL.match(text):
        dialled = _NOT_DIGITS.sub("", text[prefix.end() :]).lstrip("0")
        digits = dialled[_country_digits(dialled[:3]) :]
    digits = digits[-_PHONE_DIGITS:].lstrip("0")
    return digits if len(digits) >= _FEWEST_PHONE_DIGITS and digits.strip(digits[0]) else ""


@cache
def _country_digits(start: str) -> int:
    known = _phonenumbers().COUNTRY_CODE_TO_REGION_CODE
    return next((length for length in range(1, len(start) + 1) if int(start[:length]) in known), 0)


def emails(text: str) -> str:
    """The addresses, with spaces between them."""
    found = set()
    for mailbox, domain in _ADDRESS.findall("@".join(map(str.strip, _lower(text).split("@")))):
        mailbox = mailbox.partition("+")[0] or mailbox
        if domain in ("gmail.com", "googlemail.com"):
            mailbox, domain = mailbox.replace(".", ""), "gmail.com"
        elif "xn--" in domain:
            with suppress(UnicodeError):
                domain = _lower(domain.encode().decode("idna"))
        found.add(f"{mailbox}@{domain}")
    return " ".join(sorted(found))


def code(text: str) -> str:
    """Its letters and digits. Digits alone lose their leading zeros, as they do in a spreadsheet."""
    kept = "" if "+" in text and has_lost_digits(text) else _NOT_ALPHANUMERIC.sub("", _lower(text))
    return kept.lstrip("0") or "0" if kept.isdigit() else kept


def point(text: str) -> str:
    """The latitude and the longitude, in millionths of a degree."""
    if plain := _PLAIN_POINT.fullmatch(text):  # several times as fast
        return _place(float(plain[1]), float(plain[2]))
    if not (found := _POINT.fullmatch(text := " ".join(_lower(text.translate(_MARKS)).split()))):
        return ""
    (first, side), (second, other_side) = _angle(*found.groups("")[1:6]), _angle(*found.groups("")[6:])
    is_reversed = side in ("e", "w") or other_side in ("n", "s") or text.lstrip("([ ").startswith(("p", "lo", "ln"))
    return _place(second, first) if is_reversed or abs(first) > 90 else _place(first, second)


def _place(latitude: float, longitude: float) -> str:
    if abs(latitude) > 90 or not -180 <= longitude <= 360 or latitude == longitude == 0:  # 0, 0 is a failed look-up
        return ""
    return f"{round(latitude * 1e6)} {(round(longitude * 1e6) + 180_000_000) % 360_000_000 - 180_000_000}"


def _angle(before: str, degrees: str, minutes: str, seconds: str, after: str) -> tuple[float, str]:
    whole, *parts = (float(part.replace(",", ".") or 0) for part in (degrees, minutes, seconds))
    size, side = abs(whole) + parts[0] / 60 + parts[1] / 3600, before or after
    return -size if degrees.startswith("-") or side in ("s", "w") else size, side


NORMAL_FORMS: dict[str, Callable[[str], str]] = {"phone": phones, "email": emails, "code": code, "coordinates": point}
